//! The exit status of a tool, and the delegation of a run to upstream's `main`.

use crate::hdf5::file::resolve;
use crate::host::diagnostics::report_error;
use crate::host::inputs;
use crate::model::Result;
use crate::upstream::tools_library;

/// Fails after an event that libhdf5 and upstream's code ignore: an input has changed, an external link could not
/// be followed, or a write to an output stream has failed. Flushes those streams.
pub fn check_inputs_and_output() -> Result<()> {
    let mut errors = resolve::take_unreported_link_errors();
    errors.extend(inputs::check_files_unchanged().err());
    errors.extend(
        tools_library::flush_output().err().map(|error| error.add_operation_context("write the output")),
    );
    let last_error = errors.pop();
    errors.iter().for_each(report_error);
    last_error.map_or(Ok(()), Err)
}

#[derive(Clone, Copy, PartialEq)]
pub enum ExitStatus {
    Success,
    /// h5diff found a difference.
    Difference,
    Failure,
}

/// The result of a tool whose `main` we replace.
pub enum Completion {
    Finished(ExitStatus),
    /// Upstream's `main` continues.
    Delegated(Delegation),
}

/// A request to let upstream's `main` continue. It prints the help text and the version, and handles the
/// command lines that this library cannot run under an unknown HDF5 release.
#[derive(Default)]
pub struct Delegation {
    /// The index of the argument at which upstream's parser starts, or `None` for the first argument.
    pub first_argument: Option<usize>,
    /// Text to print after upstream's output.
    pub epilogue: &'static str,
}
