//! h5repack's output about each object, in upstream's formats.

use crate::host::terminal::print_parts;
use crate::model::dataset::storage::Filter;
use crate::model::format::decimal;
use crate::model::text::Escaped;
use std::ffi::CStr;
use std::time::{Duration, Instant};

pub fn print_pruned_link(path: &[u8]) {
    print_parts(&[b"Pruned ", path, b".\n"]);
}

/// The time spent reading and writing, which `--verbose=2` prints.
#[derive(Default)]
pub struct IoTimes(Option<[Duration; 2]>);

impl IoTimes {
    fn measure_time<T>(&mut self, index: usize, operation: impl FnOnce() -> T) -> T {
        let Some(times) = &mut self.0 else { return operation() };
        let start_time = Instant::now();
        let result = operation();
        times[index] += start_time.elapsed();
        result
    }

    pub fn add_read_time(&mut self, time: Duration) {
        if let Some([read_time, _]) = &mut self.0 {
            *read_time += time;
        }
    }

    pub fn measure_read<T>(&mut self, operation: impl FnOnce() -> T) -> T {
        self.measure_time(0, operation)
    }

    pub fn measure_write<T>(&mut self, operation: impl FnOnce() -> T) -> T {
        self.measure_time(1, operation)
    }

    /// Formats the timing column, which is printed between the object type and the name.
    fn format_column(&self) -> String {
        let format_seconds = |time: Duration| {
            let mut text = Vec::new();
            decimal::write_scientific(&mut text, time.as_secs_f64(), 6);
            String::from_utf8_lossy_owned(text)
        };
        self.0.map_or(" ".to_owned(), |[read_time, write_time]| {
            format!("  {}/{}   ", format_seconds(read_time), format_seconds(write_time))
        })
    }
}

pub struct VerboseLog {
    level: u8,
}

impl VerboseLog {
    pub fn new(level: u8) -> Self {
        Self { level }
    }

    pub fn is_enabled(&self) -> bool {
        self.level > 0
    }

    pub fn create_io_times(&self) -> IoTimes {
        IoTimes((self.level == 2).then(Default::default))
    }

    fn print_entry(&self, prefix: String, name: &[u8]) {
        self.print_line(&[prefix.as_bytes(), name]);
    }

    pub fn print_text(&self, text: &[u8]) {
        if self.is_enabled() {
            print_parts(&[text]);
        }
    }

    pub fn print_heading(&self) {
        let (width, timing_heading) =
            if self.level == 2 { (65, "   Timing read/write    ") } else { (41, "") };
        self.print_text(
            format!(
                "{0:-<width$}\n Type     Filter (Compression)     {timing_heading}Name\n{0:-<width$}\n",
                ""
            )
            .as_bytes(),
        );
    }

    pub fn print_line(&self, parts: &[&[u8]]) {
        if self.is_enabled() {
            print_parts(parts);
            print_parts(&[b"\n"]);
        }
    }

    /// Records that `--verify` has passed for the input and the output `names`.
    pub fn print_verification(&self, names: [&CStr; 2], lossy_dataset_count: usize) {
        let [input_name, output_name] = names.map(|name| Escaped(name.to_bytes()));
        let exception = (lossy_dataset_count > 0)
            .then(|| format!(", except for {lossy_dataset_count} datasets with a lossy filter"));
        self.print_line(&[format!(
            "Verified: \"{output_name}\" equals \"{input_name}\"{}.",
            exception.unwrap_or_default()
        )
        .as_bytes()]);
    }

    pub fn print_object(&self, label: &str, path: &[u8]) {
        self.print_entry(format!(" {label:27}{:1$}", "", if self.level == 2 { 30 } else { 1 }), path);
    }

    pub fn print_attribute(&self, name: &[u8], times: &IoTimes) {
        if self.is_enabled() {
            self.print_entry(format!("  {:27}{}", "attr", times.format_column()), name);
        }
    }

    /// Prints the line for the dataset at `path`. `filter_summary` holds the copy's filters and the
    /// compression ratio: the input storage size divided by the output storage size.
    pub fn print_dataset(&self, path: &[u8], filter_summary: Option<(&[Filter], f64)>, times: &IoTimes) {
        const FILTER_NAMES: [&str; 7] =
            ["NONE ", "GZIP ", "SHUF ", "FLET ", "SZIP ", "NBIT ", "SCALEOFFSET "];
        let label = filter_summary.map_or("dset".to_owned(), |(filters, ratio)| {
            let names: String = filters
                .iter()
                .map(|filter| *FILTER_NAMES.get(filter.id as usize).unwrap_or(&"UD "))
                .collect();
            format!("dset     {names}  ({ratio:.3}:1)")
        });
        self.print_entry(format!(" {label:27}{}", times.format_column()), path);
    }
}
