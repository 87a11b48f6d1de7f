//! `h5trav-ab`: runs the HDF5 tools with and without h5trav-rs, and compares them.

mod cases;
mod compare;
mod line_diff;
mod output_arguments;
mod plot;
mod process;
#[path = "../../../src/upstream/releases.rs"]
mod releases;
mod report;
mod slow_storage;
mod suites;
mod tool_command;
mod toolsets;
mod workspace;

use anyhow::{Context, Result, ensure};
use cases::{Baseline, Case, Input, Storage};
use clap::Parser;
use h5trav_bench::shapes::Shape;
use h5trav_bench::writer::Format;
use indicatif::{ProgressBar, ProgressStyle};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};
use suites::{CaseList, Suite};
use tool_command::ToolCommand;
use workspace::{Workspace, find_input_files};

const SUITE_HEADING: &str = "Built-in suites";

/// Runs the HDF5 tools with and without h5trav-rs, and compares their time, memory, bytes read and results.
///
/// To measure your own files, which are never modified:
///
///   h5trav-ab --file my.h5
///   h5trav-ab --file data/ --tool "h5repack -f GZIP=4"
///   h5trav-ab -- h5diff -r old.h5 new.h5
///
/// Exits 1 if a tool fails with h5trav-rs, or if results differ in a way that is not known to be documented.
#[derive(Parser)]
#[command(name = "h5trav-ab", version, args_override_self = true, verbatim_doc_comment)]
struct Options {
    /// Measure this complete command line of a tool instead of a suite
    #[arg(trailing_var_arg = true, conflicts_with_all = ["file", "tool"])]
    command: Vec<OsString>,
    /// Measure this file, or each HDF5 file in this directory, instead of a suite. May be repeated
    #[arg(long)]
    file: Vec<PathBuf>,
    /// Measure only these commands, given without file operands. h5diff compares a file with a copy
    #[arg(long)]
    tool: Vec<String>,
    /// Measure generated files
    #[arg(long, value_delimiter = ',', default_value = "quick", help_heading = SUITE_HEADING)]
    suite: Vec<Suite>,
    /// Only these shapes
    #[arg(long, value_delimiter = ',', help_heading = SUITE_HEADING)]
    shape: Vec<Shape>,
    /// Only this file format
    #[arg(long, help_heading = SUITE_HEADING)]
    format: Option<Format>,
    /// Only these baselines
    #[arg(long = "versus", value_delimiter = ',', help_heading = SUITE_HEADING)]
    baselines: Vec<Baseline>,
    /// Override the size of the generated files
    #[arg(long = "objects", help_heading = SUITE_HEADING)]
    object_count: Option<usize>,
    /// Override the storage that the files are read from
    #[arg(long)]
    storage: Option<Storage>,
    #[command(flatten)]
    limits: compare::RunLimits,
    #[command(flatten)]
    toolsets: toolsets::ToolsetOptions,
    /// A real-world file for the suites `quick`, `quadratic`, `diff`, `repack` and `codecs`
    #[arg(long = "real", help_heading = SUITE_HEADING)]
    real_file: Option<PathBuf>,
    /// The parent of the temporary directory for generated files and copies
    #[arg(long = "work", default_value_os_t = env::temp_dir())]
    work_directory: PathBuf,
    /// Also write the results to this file
    #[arg(long)]
    json: Option<PathBuf>,
    /// Plot run time against object count into this SVG file
    #[arg(long)]
    plot: Option<PathBuf>,
}

impl Options {
    fn select_cases(&self) -> Result<Vec<Case>> {
        let tool_lines: Vec<_> = self.tool.iter().map(String::as_str).collect();
        let commands =
            tool_lines.iter().map(|line| ToolCommand::parse_list(line)).collect::<Result<Vec<_>>>()?.concat();
        let mut candidates = CaseList::default();
        if !self.command.is_empty() {
            candidates.add_command(ToolCommand::new(&self.command)?);
        } else if self.file.is_empty() {
            self.suite
                .iter()
                .for_each(|&suite| candidates.add_suite(suite, self.real_file.clone(), &tool_lines));
        }
        for path in &self.file {
            find_input_files(path)?.into_iter().for_each(|path| candidates.add_user_file(path, &tool_lines));
        }
        /// An empty `filter` matches every value.
        fn matches_filter<T: PartialEq>(filter: &[T], value: &T) -> bool {
            filter.is_empty() || filter.contains(value)
        }
        let mut cases = Vec::new();
        for mut case in candidates.0 {
            case.storage = self.storage.unwrap_or(case.storage);
            let is_input_selected = match &mut case.input {
                Input::Generated { shape, objects, format, .. } => {
                    *objects = self.object_count.unwrap_or(*objects);
                    matches_filter(&self.shape, shape) && matches_filter(self.format.as_slice(), format)
                }
                Input::UserFile { .. } | Input::InArguments {} => self.shape.is_empty(),
            };
            if is_input_selected
                && matches_filter(&commands, &case.tool)
                && matches_filter(&self.baselines, &case.versus)
                && !cases.contains(&case)
            {
                cases.push(case);
            }
        }
        Ok(cases)
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let cases = options.toolsets.assign_toolsets(options.select_cases()?)?;
    ensure!(!cases.is_empty(), "no benchmark case matches the options");
    let mut workspace = Workspace::new(&options.work_directory)?;

    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {wide_msg}")?;
    let progress = ProgressBar::new(cases.len() as u64).with_style(style);
    progress.enable_steady_tick(Duration::from_secs(1));
    let mut rows = Vec::new();
    let descriptions = cases.iter().map(|(_, toolsets)| toolsets.description.clone()).collect();
    println!("{}", report::format_heading(&descriptions));
    for (case, toolsets) in cases {
        let label = format!("{} on {}", case.tool, case.input);
        progress.set_message(label.clone());
        let row = compare::measure_case(case, &toolsets, &mut workspace, &options.limits).context(label)?;
        progress.suspend(|| println!("{}", report::format_row(&row)));
        progress.inc(1);
        rows.push(row);
    }
    progress.finish_and_clear();
    print!("{}", report::format_summary(&rows));

    if let Some(path) = &options.json {
        fs::write(path, serde_json::to_string_pretty(&rows)?)
            .with_context(|| format!("cannot write {path:?}"))?;
    }
    if let Some(path) = &options.plot {
        plot::write_plot(&rows, path).with_context(|| format!("cannot write the plot {path:?}"))?;
    }
    let has_differences = rows.iter().any(|row| row.has_unexplained_difference());
    ensure!(!has_differences, "some results differ; docs/differences.md lists the intentional differences");
    ensure!(!rows.iter().any(|row| row.is_error()), "some commands failed, or ran without h5trav-rs");
    Ok(())
}
