//! Identifies the tool that this process runs, and handles its startup, shutdown and exit status.
//!
//! Every tool's `main` calls `h5tools_setprogname` first and `h5tools_close` last. h5diff, h5repack and h5stat
//! run entirely inside the first call. The other tools run upstream's `main`, which calls our traversal and
//! printing functions.

use super::exit_status::{Completion, Delegation, ExitStatus, check_inputs_and_output};
use super::state::ThreadState;
use super::{diff, ls, repack, stat};
use crate::hdf5::file::external_links;
use crate::host::diagnostics::report_error;
use crate::host::{exit, limits, settings, terminal};
use crate::model::Result;
use crate::model::format::options::DumpOptions;
use crate::model::ls::LsOptions;
use crate::upstream::{error_handler, mpi, tools_library};
use std::sync::OnceLock;
use std::{env, process};

pub enum Tool {
    Diff,
    Dump(DumpOptions),
    FormatConvert,
    Ls(LsOptions),
    Repack,
    Stat,
}

static TOOL: OnceLock<Tool> = OnceLock::new();
static DELEGATION: OnceLock<Delegation> = OnceLock::new();

impl Tool {
    /// Sets the current tool from `program_name`. A later fatal error exits with that tool's failure status.
    pub fn select(program_name: &[u8]) {
        let get_arguments = || Vec::from_iter(env::args_os());
        let tool = match program_name {
            b"h5diff" => Self::Diff,
            b"h5dump" => Self::Dump(DumpOptions::parse(&get_arguments())),
            b"h5format_convert" => Self::FormatConvert,
            b"h5ls" => Self::Ls(LsOptions::parse(&get_arguments())),
            b"h5repack" => Self::Repack,
            b"h5stat" => Self::Stat,
            _ => return,
        };
        exit::set_fatal_status(TOOL.get_or_init(|| tool).get_exit_code(ExitStatus::Failure));
    }

    /// Returns the current tool. `None` in any other program, and with `H5TRAV_RS_SCOPE=h5trav`.
    pub fn current() -> Option<&'static Self> {
        TOOL.get()
    }

    fn get_exit_code(&self, status: ExitStatus) -> i32 {
        match (self, status) {
            (_, ExitStatus::Success) => 0,
            // For h5diff, 1 means that the files differ.
            (Self::Diff, ExitStatus::Failure) => 2,
            _ => 1,
        }
    }

    /// Runs inside `h5tools_setprogname`. If it returns, upstream's `main` continues.
    pub fn start(&self, state: &ThreadState) {
        // h5dump keeps the target file of each external link open.
        limits::raise_open_file_limit();
        if matches!(self, Self::Dump(_) | Self::Ls(_)) {
            // Reject an invalid H5TOOLS_BUFSIZE before any output is printed.
            settings::get_buffer_size();
        }
        if !matches!(self, Self::FormatConvert)
            && let Err(error) = external_links::register_link_class()
        {
            exit::exit_with_message(format_args!("{error}"));
        }
        let main = match self {
            Self::Diff => diff::main,
            Self::Repack => repack::main,
            Self::Stat => stat::main,
            _ => return,
        };
        match main(state, &Vec::from_iter(env::args_os())) {
            Completion::Finished(status) => self.exit(state, self.compute_final_status(status)),
            Completion::Delegated(delegation) => {
                delegation.first_argument.inspect(|&index| tools_library::set_first_argument(index));
                DELEGATION.get_or_init(|| delegation);
            }
        }
    }

    /// Installs the handler that reports the read errors that upstream's code ignores. Must run after
    /// upstream has set libhdf5's error handler.
    pub fn install_error_handler(&self) -> Result<()> {
        match self {
            Self::Diff | Self::Repack => Ok(()),
            _ => error_handler::install_error_handler(matches!(self, Self::Ls(_))),
        }
    }

    /// Runs inside `h5tools_close`, and exits if the status is not success. Otherwise h5ls and ph5diff would
    /// exit with 0 even after an error.
    pub fn finish(&self, state: &ThreadState) {
        let mut status = ExitStatus::Success;
        if let Some(delegation) = DELEGATION.get() {
            terminal::print_bytes(delegation.epilogue.as_bytes());
        }
        if let Self::Ls(options) = self
            && (ls::check_operands(options).inspect_err(report_error).is_err() || tools_library::has_failed())
        {
            status = ExitStatus::Failure;
        }
        match self.compute_final_status(status) {
            ExitStatus::Success => {}
            status => self.exit(state, status),
        }
    }

    /// Returns `Failure` after a failure that the tool has not noticed, and otherwise `status`.
    fn compute_final_status(&self, status: ExitStatus) -> ExitStatus {
        if matches!(self, Self::Repack) && status != ExitStatus::Success {
            return status;
        }
        check_inputs_and_output().inspect_err(report_error).map_or(ExitStatus::Failure, |()| status)
    }

    fn exit(&self, state: &ThreadState, status: ExitStatus) -> ! {
        if matches!(self, Self::Repack) && status != ExitStatus::Success {
            // Closing libhdf5 would write to the incomplete output file again, which can crash.
            exit::exit_immediately();
        }
        state.stop_timer();
        tools_library::close();
        // After a delegation, upstream's `main` finalizes MPI.
        if DELEGATION.get().is_none() {
            mpi::finalize();
        }
        process::exit(self.get_exit_code(status))
    }
}
