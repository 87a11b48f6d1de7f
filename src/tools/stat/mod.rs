//! h5stat: parse the command line, and for each file open it, read its objects, and report.

mod collector;

use super::exit_status::{Completion, Delegation, ExitStatus, check_inputs_and_output};
use super::state::ThreadState;
use super::traverse::{Walk, parallel};
use crate::hdf5::file::File;
use crate::hdf5::object::location::IterationOrder;
use crate::hdf5::statistics::read_file_metadata;
use crate::hdf5::traverse::graph::HeaderDetail;
use crate::host::diagnostics::{self, report_error};
use crate::host::terminal::{self, print_parts};
use crate::host::{exit, inputs};
use crate::model::file_access::FileAccess;
use crate::model::json::Name;
use crate::model::stat::command_line::{self, ADDITIONAL_HELP, StatCommand, StatOptions};
use crate::model::stat::objects::FileMetadata;
use crate::model::stat::report;
use crate::model::stat::statistics::{SpaceSummary, Statistics};
use crate::model::stat::usage::{self, DatasetUsage, GroupUsage};
use crate::model::text::Escaped;
use crate::model::{Error, ErrorKind, Result};
use crate::upstream::{file_access, tools_library};
use collector::Collector;
use serde::Serialize;
use std::ffi::{CStr, OsString};

#[derive(Serialize)]
struct FileReport {
    file: Name,
    space: SpaceSummary,
    format: FileMetadata,
    statistics: Statistics,
    #[serde(skip_serializing_if = "Option::is_none")]
    largest: Option<Vec<DatasetUsage>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    du: Option<Vec<GroupUsage>>,
}

fn print_json_report(files: Vec<FileReport>) {
    #[derive(Serialize)]
    struct Document {
        files: Vec<FileReport>,
        errors: Vec<String>,
    }
    terminal::print_json(&Document { files, errors: diagnostics::take_recorded_errors() });
}

pub fn main(state: &ThreadState, command_line: &[OsString]) -> Completion {
    let prints_json =
        command_line.iter().take_while(|&argument| argument != "--").any(|argument| argument == "--json");
    if prints_json {
        diagnostics::start_recording_errors();
        exit::set_fatal_error_hook(|| print_json_report(Vec::new()));
    }
    let (mut reports, mut status) = (Vec::new(), ExitStatus::Success);
    match command_line::parse(command_line) {
        Ok(StatCommand::PrintInformation { argument_index, is_help }) => {
            let epilogue = if is_help { ADDITIONAL_HELP } else { "" };
            return Completion::Delegated(Delegation { first_argument: Some(argument_index), epilogue });
        }
        Ok(StatCommand::Delegate) => return Completion::Delegated(Delegation::default()),
        Ok(StatCommand::Report(options))
            if options.access.has_plugin() && !tools_library::is_known_release() =>
        {
            diagnostics::print_diagnostic(format_args!(
                "delegating to upstream h5stat: a file driver or VOL connector is selected, and this HDF5 release is unknown to this library."
            ));
            return Completion::Delegated(Delegation::default());
        }
        Ok(StatCommand::Report(options)) => {
            tools_library::initialize();
            tools_library::set_error_stack_level(options.error_stack_level);
            for name in &options.file_names {
                match report_file(state, &options, name) {
                    Some(report) => reports.extend(prints_json.then_some(report)),
                    None => status = ExitStatus::Failure,
                }
            }
        }
        Err(message) => {
            report_error(&Error::new(
                ErrorKind::InvalidArgument,
                format_args!("{message}. See h5stat --help"),
            ));
            status = ExitStatus::Failure;
        }
    }
    let status = check_inputs_and_output().inspect_err(report_error).map_or(ExitStatus::Failure, |()| status);
    if prints_json {
        print_json_report(reports);
    }
    Completion::Finished(status)
}

/// Reads the file `name`, and prints its report unless that is JSON. Returns `None` after a reported failure.
fn report_file(state: &ThreadState, options: &StatOptions, name: &CStr) -> Option<FileReport> {
    if !options.prints_json {
        print_parts(&[b"Filename: ", name.to_bytes(), b"\n"]);
    }
    let print_failure = |action: &[u8]| {
        tools_library::print_tool_error("h5stat", &[b"unable to ", action, b" \"", name.to_bytes(), b"\""])
    };
    let report_cause = |action: &str, error: Error| {
        report_error(&error.add_operation_context(format_args!("{action} \"{}\"", Escaped(name.to_bytes()))))
    };
    let file = match open_file(options, name) {
        Ok(file) => file,
        Err(error) => {
            // Upstream's message says enough about a file that does not exist.
            if options.prints_json || file_access::is_regular_file(name) || options.access.has_plugin() {
                report_cause("open", error);
            }
            print_failure(b"open file");
            return None;
        }
    };
    let format = read_file_metadata(&file).map_err(|error| report_cause("read the superblock of", error));
    let mut collector = Collector::new(options);
    let walk = Walk::for_whole_file(*file, IterationOrder::BY_NAME, HeaderDetail::ObjectType);
    let walk_result = parallel::run_task(state, &walk, &mut collector).map_err(|error| {
        // The traversal reports each unreadable object itself.
        if !error.kind().is_recoverable() && error.operation().is_empty() {
            report_cause("read", error);
        }
        print_failure(b"traverse objects/links in file")
    });
    let recorded_bytes = inputs::sum_recorded_sizes();
    inputs::check_files_unchanged().inspect_err(report_error).ok()?;
    let format = walk_result.and(format).ok()?;
    // The split and multi drivers spread their members over the address space, and report its end as the size.
    let file_bytes = if format.file_bytes > 1 << 60 { recorded_bytes } else { format.file_bytes };
    let Collector { statistics, largest_datasets, group_sizes, .. } = collector;
    let report = FileReport {
        file: Name(name.to_bytes().to_vec()),
        space: statistics.summarize_space(&format, file_bytes),
        format,
        statistics,
        largest: largest_datasets.map(usage::LargestDatasets::into_sorted),
        du: group_sizes.map(usage::GroupSizes::into_sorted),
    };
    if !options.prints_json {
        print_text_report(&report, options);
    }
    Some(report)
}

fn open_file(options: &StatOptions, name: &CStr) -> Result<File> {
    let access = FileAccess { name: name.into(), ..options.access.clone() };
    let properties = file_access::create_access_properties(&access, |option| format!("--{option}"))?;
    options.page_buffer_size.map_or(Ok(()), |size| properties.set_page_buffer_size(size))?;
    file_access::open_file(name, &access, &properties)
}

fn print_text_report(
    FileReport { space, format, statistics, largest, du, .. }: &FileReport,
    options: &StatOptions,
) {
    let parts = [
        (!options.sections.is_empty())
            .then(|| report::format_report(format, statistics, &options.sections, options.thresholds)),
        largest.as_deref().map(usage::format_largest_datasets),
        du.as_deref().map(|groups| usage::format_group_sizes(groups, format.count_metadata_bytes(), space)),
    ];
    print_parts(&[Vec::from_iter(parts.into_iter().flatten()).join("\n").as_bytes()]);
}
