//! Formats the results as Markdown.

use crate::cases::{Baseline, Storage, get_value_name};
use crate::compare::{Measurement, Row, Timing};
use crate::suites::MAIN_COMMANDS;
use crate::tool_command::quote_arguments;
use std::collections::BTreeSet;
use std::{env, fs, thread};

/// The maximum factor by which the run time may grow for ten times the objects.
const MAX_GROWTH_RATIO: f64 = 12.0;

type GetMetric = fn(&Measurement) -> Option<f64>;

/// The name of each cost, and the ratio to stock's and the difference from it that must both be exceeded before the
/// summary lists it.
const COST_METRICS: [(&str, GetMetric, f64, f64); 3] = [
    ("time", |measurement| Some(measurement.median_seconds), 1.1, 0.01),
    ("memory", |measurement| Some(measurement.peak_bytes as f64), 1.1, 10e6),
    ("bytes read", |measurement| Some(measurement.read_bytes? as f64), 2.0, 10e6),
];

/// Returns the start of the report: the machine, `toolset_descriptions`, the command, and the table header.
pub fn format_heading(toolset_descriptions: &BTreeSet<String>) -> String {
    let read_field = |path, name| {
        let text = fs::read_to_string(path).unwrap_or_default();
        text.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
    };
    let processor = read_field("/proc/cpuinfo", "model name").unwrap_or(env::consts::ARCH.to_owned());
    let memory_kib = read_field("/proc/meminfo", "MemTotal")
        .and_then(|text| text.strip_suffix(" kB")?.parse::<f64>().ok());
    let memory = memory_kib.map(|kib| format!(", {:.0} GiB", kib / f64::from(1 << 20))).unwrap_or_default();
    let core_count = thread::available_parallelism().map_or(1, usize::from);
    let uname = rustix::system::uname();
    let system = uname.sysname().to_string_lossy();
    let kernel = uname.release().to_string_lossy();
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let command = escape_markdown(&quote_arguments(arguments.iter().map(|argument| argument.as_os_str())));
    let toolset_lines: String =
        toolset_descriptions.iter().map(|description| format!("- Compared: {description}\n")).collect();
    format!(
        "### h5trav-rs {} against stock HDF5\n\n\
         - Machine: {processor}, {core_count} cores{memory}, {system} {kernel}\n{toolset_lines}\
         - Command: h5trav-ab {command}\n\n\
         | Command | File | Against | Stock time | Our time | Speed-up | CPU seconds, stock → ours \
         | Peak memory in MB, stock → ours | MB read, stock → ours | Our time outside h5trav-rs | Results |\n\
         | --- | --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | --- |",
        env!("CARGO_PKG_VERSION")
    )
}

/// Escapes Markdown syntax and terminal control characters in the user-supplied `text`.
pub fn escape_markdown(text: &str) -> String {
    let escape_char = |c: char| match c {
        '|' | '`' | '<' | '[' | '*' | '\\' | '&' => format!("\\{c}"),
        _ if c.is_control() => c.escape_debug().to_string(),
        _ => c.to_string(),
    };
    text.chars().map(escape_char).collect()
}

impl Timing {
    pub fn as_measurement(&self) -> Option<&Measurement> {
        if let Self::Measured(measurement) = self { Some(measurement) } else { None }
    }

    fn format_cell(&self) -> String {
        match self {
            Self::Measured(Measurement { median_seconds, runs: 1, .. }) => {
                format!("{} s, once", format_number(*median_seconds))
            }
            Self::Measured(Measurement { median_seconds, spread, .. }) => {
                format!("{} s ±{:.0}%", format_number(*median_seconds), 50.0 * spread)
            }
            Self::TimedOut { more_than_seconds } => format!("more than {more_than_seconds} s"),
        }
    }
}

/// Formats `value` with three significant digits.
fn format_number(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 5.0) as usize)
}

impl Row {
    /// Describes the signal or the failure status in `timing`, if it has one.
    fn describe_failure(&self, timing: &Timing) -> Option<String> {
        let Measurement { exit_status, signal, .. } = *timing.as_measurement()?;
        let failure_status = exit_status.filter(|&status| self.case.tool.is_failure_status(status));
        signal
            .map(|signal| format!("crashed with signal {signal}"))
            .or(failure_status.map(|status| format!("failed with status {status}")))
    }

    fn has_failed(&self) -> bool {
        self.describe_failure(&self.stock).or(self.describe_failure(&self.ours)).is_some()
    }

    fn has_run_without_library(&self) -> bool {
        self.tool_share.is_none() && self.ours.as_measurement().is_some() && !self.has_failed()
    }

    pub fn has_unexplained_difference(&self) -> bool {
        self.agree == Some(false) && !self.is_documented
    }

    /// Whether this row makes the runner exit with status 1.
    pub fn is_error(&self) -> bool {
        self.has_unexplained_difference()
            || self.has_run_without_library()
            || self.describe_failure(&self.ours).is_some()
    }

    /// Returns our value of a metric, divided by stock's.
    fn compute_ratio(&self, get_metric: impl Fn(&Measurement) -> Option<f64>) -> Option<f64> {
        (!self.has_failed())
            .then_some(get_metric(self.ours.as_measurement()?)? / get_metric(self.stock.as_measurement()?)?)
    }

    fn compute_time_ratio(&self) -> Option<f64> {
        self.compute_ratio(|measurement| Some(measurement.median_seconds))
    }

    fn compute_memory_ratio(&self) -> Option<f64> {
        self.compute_ratio(|measurement| Some(measurement.peak_bytes as f64))
    }

    fn format_baseline(&self) -> String {
        match self.case.versus {
            Baseline::Original | Baseline::Peer => self.release.clone(),
            Baseline::OneThread => format!("{}, on one thread", self.release),
            baseline => get_value_name(&baseline),
        }
    }

    fn format_speedup(&self) -> String {
        match (&self.stock, self.ours.as_measurement(), self.compute_time_ratio()) {
            _ if self.has_failed() || self.has_run_without_library() => "-".to_owned(),
            (_, _, Some(ratio)) if self.case.versus == Baseline::Tenth => {
                format!("grows {}x", format_number(ratio))
            }
            (_, _, Some(ratio)) => format!("{}x", format_number(1.0 / ratio)),
            (&Timing::TimedOut { more_than_seconds }, Some(ours), _) => {
                format!("more than {}x", (f64::from(more_than_seconds) / ours.median_seconds).floor())
            }
            _ => "-".to_owned(),
        }
    }

    fn format_outcome(&self) -> String {
        match (self.describe_failure(&self.stock), self.describe_failure(&self.ours), self.agree) {
            (Some(stock), Some(ours), _) if stock == ours => format!("both {ours}"),
            (_, Some(ours), _) => format!("ours {ours}"),
            (Some(stock), _, _) => format!("stock {stock}"),
            _ if self.has_run_without_library() => "h5trav-rs did not run".to_owned(),
            (_, _, Some(true)) => match self.size_ratio.filter(|ratio| (ratio - 1.0).abs() >= 0.005) {
                Some(ratio) if self.case.tool.program == "h5repack" => format!("same, {ratio:.2}x the size"),
                _ => "same".to_owned(),
            },
            (_, _, Some(false)) if self.is_documented => "documented difference".to_owned(),
            (_, _, Some(false)) => "DIFFER".to_owned(),
            (_, _, None) => "not compared".to_owned(),
        }
    }

    fn format_title(&self) -> String {
        escape_markdown(&format!(
            "{} on {}, against {}",
            self.case.tool,
            self.case.input,
            self.format_baseline()
        ))
    }
}

pub fn format_row(row: &Row) -> String {
    let input_description = match row.case.storage {
        Storage::Warm => row.case.input.to_string(),
        storage => format!("{}, {}", row.case.input, get_value_name(&storage)),
    };
    let format_metric_pair = |get_metric: fn(&Measurement) -> Option<f64>| {
        [&row.stock, &row.ours]
            .map(|timing| timing.as_measurement().and_then(get_metric).map_or("-".to_owned(), format_number))
            .join(" → ")
    };
    format!(
        "| {:20} | {:24} | {:6} | {:>14} | {:>14} | {:>6} | {:>15} | {:>11} | {:>11} | {:>4} | {} |",
        escape_markdown(&row.case.tool.to_string()),
        escape_markdown(&input_description),
        row.format_baseline(),
        row.stock.format_cell(),
        row.ours.format_cell(),
        row.format_speedup(),
        format_metric_pair(|measurement| Some(measurement.cpu_seconds)),
        format_metric_pair(|measurement| Some(measurement.peak_bytes as f64 / 1e6)),
        format_metric_pair(|measurement| Some(measurement.read_bytes? as f64 / 1e6)),
        row.tool_share.map_or("-".to_owned(), |share| format!("{:.0}%", 100.0 * share)),
        row.format_outcome(),
    )
}

/// Returns the end of the report: the mean ratios for each input that ran all of [`MAIN_COMMANDS`], the
/// rows that exceed a maximum ratio, and the notes.
pub fn format_summary(rows: &[Row]) -> String {
    let mut lines = Vec::new();
    let is_same_group = |a: &Row, b: &Row| (&a.case.input, a.case.versus) == (&b.case.input, b.case.versus);
    for group in rows.chunk_by(is_same_group).filter(|group| group[0].case.versus != Baseline::Tenth) {
        let main_rows = group.iter().filter(|row| MAIN_COMMANDS.contains(&&*row.case.tool.to_string()));
        let ratios: Vec<_> =
            main_rows.filter_map(|row| row.compute_time_ratio().zip(row.compute_memory_ratio())).collect();
        if ratios.len() == MAIN_COMMANDS.len() {
            let row_count = ratios.len() as f64;
            let speedup = ratios.iter().map(|(time, _)| time).product::<f64>().powf(-1.0 / row_count);
            let memory_ratio = ratios.iter().map(|(_, memory)| memory).sum::<f64>() / row_count;
            let input = escape_markdown(&group[0].case.input.to_string());
            let baseline = group[0].format_baseline();
            lines.push(format!(
                "{input}, against {baseline}: geometric mean {speedup:.2}x, mean memory {memory_ratio:.2}x"
            ));
        }
    }
    for row in rows {
        if row.case.versus == Baseline::Tenth
            && !row.has_failed()
            && row.compute_time_ratio().is_none_or(|ratio| ratio > MAX_GROWTH_RATIO)
        {
            lines.push(format!(
                "grows over {MAX_GROWTH_RATIO}x or timed out: {}: {}",
                row.format_title(),
                row.format_speedup()
            ));
        }
        for (metric_name, get_metric, max_ratio, min_excess) in COST_METRICS {
            let excess = row
                .stock
                .as_measurement()
                .and_then(get_metric)
                .zip(row.ours.as_measurement().and_then(get_metric));
            if let Some(ratio) = row.compute_ratio(get_metric).filter(|&ratio| ratio > max_ratio)
                && excess.is_some_and(|(stock, ours)| ours - stock > min_excess)
                && row.case.versus.is_stock()
            {
                lines.push(format!("{ratio:.2}x stock's {metric_name}: {}", row.format_title()));
            }
        }
        lines.extend(row.note.as_ref().map(|note| format!("{}: {note}", row.format_title())));
    }
    lines
        .iter()
        .enumerate()
        .map(|(index, line)| format!("{}- {line}\n", if index == 0 { "\n" } else { "" }))
        .collect()
}
