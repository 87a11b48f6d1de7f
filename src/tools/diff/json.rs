//! Prints the document of `--json`.

use crate::host::{diagnostics, exit, terminal};
use crate::model::diff::findings::JsonReport;
use crate::tools::exit_status::ExitStatus;

/// Starts to collect errors, and makes a fatal one print a document too.
pub fn start_report() {
    diagnostics::start_recording_errors();
    exit::set_fatal_error_hook(|| print_report(JsonReport::default(), ExitStatus::Failure));
}

pub fn print_report(mut report: JsonReport, status: ExitStatus) {
    (report.verdict, report.exit_status) = match status {
        ExitStatus::Success => ("equal", 0),
        ExitStatus::Difference => ("different", 1),
        ExitStatus::Failure => ("error", 2),
    };
    report.errors.extend(diagnostics::take_recorded_errors());
    terminal::print_json(&report);
}
