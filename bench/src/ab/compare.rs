//! Measures one case: interleaves the runs of its two toolsets, and compares their results.

use crate::cases::{Baseline, Case, Input};
use crate::line_diff::{Ignored, find_first_difference};
use crate::process::{RunResult, run_with_timeout};
use crate::report::escape_markdown;
use crate::toolsets::{Toolset, ToolsetPair};
use crate::workspace::Workspace;
use anyhow::Result;
use serde::Serialize;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct RunLimits {
    /// The number of runs of each toolset. A fast case is repeated until it has run for half a second
    #[arg(long = "runs", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    run_count: u16,
    /// The total run time after which a toolset starts no further run of a case
    #[arg(long = "budget", default_value_t = 30)]
    budget_seconds: u32,
    /// The timeout of one run
    #[arg(long = "limit", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout_seconds: u32,
}

/// Statistics over the runs of one toolset. The field names are keys of the JSON report.
#[derive(Serialize)]
pub struct Measurement {
    pub median_seconds: f64,
    /// The interquartile range of the run times, divided by their median.
    pub spread: f64,
    pub cpu_seconds: f64,
    /// The main thread's fraction of the CPU time in the last run.
    pub calling_thread_share: Option<f64>,
    pub peak_bytes: u64,
    pub read_bytes: Option<u64>,
    pub runs: usize,
    pub exit_status: Option<i32>,
    pub signal: Option<i32>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Timing {
    Measured(Measurement),
    TimedOut { more_than_seconds: u32 },
}

/// The result of one case. The field names are keys of the JSON report.
#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub case: Case,
    pub release: String,
    pub stock: Timing,
    pub ours: Timing,
    /// The fraction of our run time that was spent outside the library. `None` if the library did not run.
    pub tool_share: Option<f64>,
    /// The size of our output file, divided by the size of stock's.
    pub size_ratio: Option<f64>,
    /// Whether stdout, the exit status and the output files match. `None` if they were not compared.
    pub agree: Option<bool>,
    /// Whether the results differ only as docs/differences.md describes.
    pub is_documented: bool,
    /// The first difference, or the first stderr line of a failed command.
    pub note: Option<String>,
}

/// The completed runs of one toolset.
struct RunSeries<'a> {
    toolset: &'a Toolset,
    input: Input,
    runs: Vec<RunResult>,
    has_timed_out: bool,
    /// The common path prefix of the first run's stdout log and output files.
    result_prefix: PathBuf,
    /// The output files of the first run.
    output_paths: Vec<PathBuf>,
    working_directory: PathBuf,
}

pub fn measure_case(
    case: Case,
    toolsets: &ToolsetPair,
    workspace: &mut Workspace,
    limits: &RunLimits,
) -> Result<Row> {
    let mut stock_input = case.input.clone();
    let timeout = Duration::from_secs(limits.timeout_seconds.into());
    if let (Baseline::Tenth, Input::Generated { objects, .. }) = (case.versus, &mut stock_input) {
        *objects /= 10;
    }
    let result_directory = workspace.create_empty_directory("results")?;
    let mut series_pair =
        [("stock", &toolsets.stock, stock_input), ("ours", &toolsets.ours, case.input.clone())].map(
            |(name, toolset, input)| RunSeries {
                toolset,
                input,
                runs: Vec::new(),
                has_timed_out: false,
                result_prefix: result_directory.join(name),
                output_paths: Default::default(),
                working_directory: Default::default(),
            },
        );
    for round in 0.. {
        let is_below_min_time = series_pair.iter().all(|series| series.sum_wall_seconds() < 0.5);
        let has_failed = series_pair.iter().any(|series| series.find_failed_run(&case).is_some());
        let should_run = series_pair.each_ref().map(|series| {
            let needs_more_runs = (round < limits.run_count || is_below_min_time)
                && series.sum_wall_seconds() < limits.budget_seconds.into();
            round == 0 || (needs_more_runs && !series.has_timed_out && !has_failed)
        });
        if !should_run.contains(&true) {
            break;
        }
        for index in
            if round % 2 == 0 { [0, 1] } else { [1, 0] }.into_iter().filter(|&index| should_run[index])
        {
            series_pair[index].add_run(&case, workspace, timeout)?;
        }
    }
    let [stock, ours] = series_pair;
    let output_sizes =
        [&stock, &ours].map(|series| Some(series.output_paths.first()?.metadata().ok()?.len()));
    let is_compared = case.versus != Baseline::Tenth && !stock.runs.is_empty() && !ours.runs.is_empty();
    let difference = if is_compared { compare_results(&case, [&stock, &ours], timeout)? } else { None };
    let error_message = ours
        .find_failed_run(&case)
        .or(stock.find_failed_run(&case))
        .and_then(|run| run.first_stderr_line.as_deref())
        .map(escape_markdown);
    let is_documented = matches!(difference, Some(Some(_))) && is_difference_documented([&stock, &ours])?;
    let note = match &difference {
        Some(Some(difference)) if is_documented => Some(format!("a documented difference: {difference}")),
        Some(Some(difference)) => {
            let error_message = error_message.map(|line| format!("{line}\n\n  ")).unwrap_or_default();
            let saved_directory = workspace.persist_directory(&result_directory)?;
            Some(format!("{error_message}{difference}\n\n  Both outputs are in {saved_directory:?}."))
        }
        None if is_compared => {
            Some(format!("comparing the two output files exceeded --limit ({} s)", limits.timeout_seconds))
        }
        _ => error_message,
    };
    Ok(Row {
        release: toolsets.release.clone(),
        stock: stock.compute_timing(&case, limits),
        ours: ours.compute_timing(&case, limits),
        tool_share: ours.runs.first().and_then(|run| Some(1.0 - run.library_seconds? / run.wall_seconds)),
        size_ratio: output_sizes[1].zip(output_sizes[0]).map(|(ours, stock)| ours as f64 / stock as f64),
        agree: difference.map(|difference| difference.is_none()),
        is_documented,
        note,
        case,
    })
}

/// Compares the first runs of `series_pair`. Returns `Some(None)` if they match, the first difference if
/// they do not, and `None` if reading the output files exceeds `timeout`.
fn compare_results(
    case: &Case,
    series_pair: [&RunSeries; 2],
    timeout: Duration,
) -> Result<Option<Option<String>>> {
    let stdout_paths = series_pair.map(|series| series.result_prefix.with_extension("txt"));
    let statuses = series_pair.map(|series| series.runs[0].status);
    if let Some(line) =
        find_first_difference([&stdout_paths[0], &stdout_paths[1]], Ignored::Nondeterministic)?
    {
        return Ok(Some(Some(format!("stdout differs at {line}"))));
    } else if statuses[0] != statuses[1] {
        return Ok(Some(Some(format!("stock ended with {}, and ours with {}", statuses[0], statuses[1]))));
    } else if series_pair[0].find_failed_run(case).is_some() {
        return Ok(Some(None));
    }
    let path_pairs = series_pair[0].output_paths.iter().zip(&series_pair[1].output_paths);
    for (stock_path, our_path) in path_pairs.filter(|paths| paths.0.exists() || paths.1.exists()) {
        let difference = if !stock_path.exists() || !our_path.exists() {
            Some(Some("only one of the two tools wrote an output file".to_owned()))
        } else if case.tool.program != "h5dump" {
            compare_hdf5_files(series_pair[1], [stock_path, our_path], timeout)?
        } else {
            Some(
                find_first_difference([stock_path, our_path], Ignored::Nondeterministic)?
                    .map(|line| format!("the output files differ at {line}")),
            )
        };
        if difference != Some(None) {
            return Ok(difference);
        }
    }
    Ok(Some(None))
}

/// Returns whether the first runs of `series_pair` wrote no file, and differ only in documented ways.
fn is_difference_documented(series_pair: [&RunSeries; 2]) -> Result<bool> {
    let [stock_path, our_path] = series_pair.map(|series| series.result_prefix.with_extension("txt"));
    let has_expected_status = match series_pair.map(|series| series.runs[0].status.code()) {
        // Stock h5diff exits 0 for objects that are not comparable.
        [Some(0), Some(1)] => fs::read(&our_path)?.windows(14).any(|text| text == b"not comparable"),
        [stock, ours] => stock == ours,
    };
    Ok(has_expected_status
        && series_pair[0].output_paths.is_empty()
        && find_first_difference([&stock_path, &our_path], Ignored::Documented)?.is_none())
}

/// Compares the files in `paths` with our h5dump and h5diff, because the addresses and timestamps in two
/// copies of a file differ. The return value is as for [`compare_results`].
fn compare_hdf5_files(
    ours: &RunSeries,
    paths: [&Path; 2],
    timeout: Duration,
) -> Result<Option<Option<String>>> {
    let run_tool = |program, arguments: &[&Path], stdout_path: &Path| {
        let mut command = ours.toolset.build_command(program);
        run_with_timeout(command.args(arguments).current_dir(&ours.working_directory), timeout, stdout_path)
    };
    let dump_paths = paths.map(|path| path.with_extension("ddl"));
    for (path, dump_path) in paths.iter().zip(&dump_paths) {
        if run_tool("h5dump", &["-H".as_ref(), path], dump_path)?.is_none() {
            return Ok(None);
        }
    }
    if let Some(line) = find_first_difference([&dump_paths[0], &dump_paths[1]], Ignored::CopySpecific)? {
        return Ok(Some(Some(format!("h5dump -H of the two output files differs at {line}"))));
    }
    let stdout_path = ours.result_prefix.with_file_name("h5diff.txt");
    let Some(h5diff_run) = run_tool("h5diff", &paths, &stdout_path)? else { return Ok(None) };
    if h5diff_run.status.success() {
        return Ok(Some(None));
    }
    let stdout = fs::read(&stdout_path)?;
    let first_line = stdout.split(|&byte| byte == b'\n').next().unwrap_or_default().escape_ascii();
    Ok(Some(Some(format!("h5diff reports that the two output files differ: {first_line}"))))
}

impl RunSeries<'_> {
    fn sum_wall_seconds(&self) -> f64 {
        self.runs.iter().map(|run| run.wall_seconds).sum()
    }

    fn find_failed_run(&self, case: &Case) -> Option<&RunResult> {
        self.runs
            .iter()
            .find(|run| run.status.code().is_none_or(|status| case.tool.is_failure_status(status)))
    }

    fn add_run(&mut self, case: &Case, workspace: &mut Workspace, timeout: Duration) -> Result<()> {
        let invocation = workspace.prepare_invocation(case, &self.input)?;
        let is_first_run = self.runs.is_empty();
        let mut command = self.toolset.build_command(case.tool.program);
        command.args(&invocation.arguments).current_dir(&invocation.working_directory);
        command.env("H5TRAV_STATS", if is_first_run { "1" } else { "0" });
        let stdout_path = if is_first_run {
            self.result_prefix.with_extension("txt")
        } else {
            workspace.get_path("stdout.txt")
        };
        let run = run_with_timeout(&mut command, timeout, &stdout_path)?;
        for (index, path) in invocation.output_paths.iter().enumerate().filter(|_| is_first_run) {
            self.output_paths.push(self.result_prefix.with_file_name(format!(
                "{}-{index}.out",
                self.result_prefix.file_name().unwrap_or_default().display()
            )));
            if path.exists() {
                fs::rename(path, &self.output_paths[index])?;
            }
        }
        self.has_timed_out = run.is_none();
        self.working_directory = invocation.working_directory;
        self.runs.extend(run);
        Ok(())
    }

    fn compute_timing(&self, case: &Case, limits: &RunLimits) -> Timing {
        if self.has_timed_out {
            return Timing::TimedOut { more_than_seconds: limits.timeout_seconds };
        }
        let collect_sorted = |get_metric: fn(&RunResult) -> f64| {
            let mut values: Vec<f64> = self.runs.iter().map(get_metric).collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let wall_times = collect_sorted(|run| run.wall_seconds);
        let last_index = self.runs.len() - 1;
        let compute_median = |sorted: &[f64]| sorted[last_index / 2].midpoint(sorted[last_index.div_ceil(2)]);
        let status = self.find_failed_run(case).unwrap_or(&self.runs[0]).status;
        Timing::Measured(Measurement {
            median_seconds: compute_median(&wall_times),
            spread: (wall_times[last_index - last_index / 4] - wall_times[last_index / 4])
                / compute_median(&wall_times),
            cpu_seconds: compute_median(&collect_sorted(|run| run.cpu_seconds)),
            calling_thread_share: self.runs[last_index]
                .calling_thread_seconds
                .map(|seconds| seconds / self.runs[last_index].cpu_seconds),
            peak_bytes: self.runs.iter().map(|run| run.peak_bytes).max().unwrap_or_default(),
            read_bytes: self.runs.iter().filter_map(|run| run.read_bytes).max(),
            runs: wall_times.len(),
            exit_status: status.code(),
            signal: status.signal(),
        })
    }
}
