//! h5diff and ph5diff: parse the command line, open the files, pair their objects, compare each pair, and report.
//!
//! Each module calls only those listed after it: `rows` takes the paths from `traversal`, `objects` compares
//! one row (a path and its link target in each file), `references` compares reference targets, and `datasets`
//! and `attributes` compare values, using `counting` and `listing`. All of them share a `DiffContext` and
//! print through its `Reporter`.

mod attributes;
mod comparability;
mod context;
pub mod copy_changes;
pub mod counting;
mod datasets;
mod json;
mod listing;
mod objects;
mod references;
mod regions;
mod report;
mod rows;
mod start;
mod traversal;
mod trees;
pub mod verify;
mod workers;

use super::exit_status::{Completion, Delegation, ExitStatus, check_inputs_and_output};
use super::state::ThreadState;
use super::traverse::parallel::create_process_pool;
use crate::hdf5::file::File;
use crate::hdf5::traverse::graph::HeaderDetail;
use crate::host::diagnostics::{print_diagnostic, record_error, report_error};
use crate::host::terminal::print_parts;
use crate::host::workers::serve_requests;
use crate::host::{exit, settings};
use crate::model::diff::command_line::{self, DiffArguments, DiffCommand, UsageError};
use crate::model::diff::options::{DiffOptions, Verbosity};
use crate::model::json::Name;
use crate::model::traverse::eviction::CacheSharing;
use crate::model::{Error, ErrorKind, Result};
use crate::upstream::mpi::MpiWorld;
use crate::upstream::{file_access, tools_library};
use context::DiffContext;
use report::{Outcome, Reporter};
use rows::RowComparer;
use start::StartKind;
use std::ffi::{CString, OsString};
use std::mem;
use workers::PairComparer;

/// The entry point of h5diff. Under ph5diff, every MPI rank calls it.
pub fn main(state: &ThreadState, command_line: &[OsString]) -> Completion {
    let mut world = match MpiWorld::detect() {
        Ok(world) => world,
        Err(error) => exit::exit_with_message(format_args!("{error}")),
    };
    let is_parent = world.as_ref().is_none_or(|world| world.rank == 0);
    let command = command_line::parse(command_line);
    let prints_json = match &command {
        Ok(command) => {
            matches!(command, DiffCommand::Compare(arguments) if arguments.options.verbosity.prints_json)
        }
        Err(_) => command_line.iter().any(|argument| argument == "--json"),
    };
    let mut reporter = Reporter::default();
    if prints_json && is_parent {
        json::start_report();
    }
    let is_known_release = tools_library::is_known_release();
    let status = match command {
        Ok(DiffCommand::PrintVersion) => {
            let first_argument =
                command_line.iter().position(|argument| argument == "-V" || argument == "--version");
            return Completion::Delegated(Delegation { first_argument, ..Delegation::default() });
        }
        Err(UsageError { is_unknown_option: true, .. }) if !is_known_release && !prints_json => {
            return Completion::Delegated(Delegation::default());
        }
        Ok(DiffCommand::PrintHelp) => {
            is_parent.then(|| print_parts(&[command_line::HELP.as_bytes()]));
            ExitStatus::Success
        }
        Err(UsageError { message, .. }) => {
            is_parent.then(|| {
                report_error(&Error::new(
                    ErrorKind::InvalidArgument,
                    format_args!("{message}. See h5diff --help"),
                ))
            });
            ExitStatus::Failure
        }
        Ok(DiffCommand::Compare(arguments))
            if !is_known_release
                && !prints_json
                && !arguments.files.iter().all(file_access::can_open_without_tools_library) =>
        {
            print_diagnostic(format_args!(
                "delegating the comparison to upstream h5diff: the files may need a file driver, and this HDF5 release is unknown to this library."
            ));
            return Completion::Delegated(Delegation::default());
        }
        Ok(DiffCommand::Compare(mut arguments)) => {
            settings::get_buffer_size().inspect(|&bytes| tools_library::set_buffer_size(bytes));
            tools_library::initialize();
            tools_library::set_error_stack_level(arguments.error_stack_level);
            arguments.options.verbosity.prints_summary = settings::get().is_summary_enabled;
            reporter = Reporter::new(arguments.options.verbosity);
            reporter.json_report.files =
                Vec::from_iter(arguments.files.iter().map(|file| Name(file.name.to_bytes().into())));
            let result = match &mut world {
                Some(world) if !is_parent => serve_parent(state, &arguments, world),
                world => compare_and_report(state, &mut arguments, &mut reporter, world.as_mut()),
            };
            result.inspect_err(report_error).unwrap_or(ExitStatus::Failure)
        }
    };
    let status = check_inputs_and_output().inspect_err(report_error).map_or(ExitStatus::Failure, |()| status);
    if prints_json && is_parent {
        json::print_report(reporter.json_report, status);
    }
    // If another rank exited with a failure first, mpirun would kill rank 0 before its output is flushed.
    Completion::Finished(if is_parent { status } else { ExitStatus::Success })
}

/// Runs on MPI ranks 1 and above. Open errors are suppressed, because rank 0 reports them.
fn serve_parent(state: &ThreadState, arguments: &DiffArguments, world: &mut MpiWorld) -> Result<ExitStatus> {
    let files = crate::hdf5::suppress_error_output(|| {
        start::open_file(arguments, 0).ok().zip(start::open_file(arguments, 1).ok())
    });
    let mut context = files
        .as_ref()
        .and_then(|(first, second)| create_context(state, &arguments.options, [first, second]).ok());
    serve_requests(&mut PairComparer { context: context.as_mut(), max_dataset_bytes: u64::MAX }, world)
        .map(|()| ExitStatus::Success)
}

fn create_context<'a>(
    state: &'a ThreadState,
    options: &'a DiffOptions,
    files: [&File; 2],
) -> Result<DiffContext<'a>> {
    DiffContext::new(state, options, files.map(|file| **file), HeaderDetail::Open, CacheSharing::Exclusive)
}

fn compare_and_report(
    state: &ThreadState,
    arguments: &mut DiffArguments,
    reporter: &mut Reporter,
    mut world: Option<&mut MpiWorld>,
) -> Result<ExitStatus> {
    if world.as_ref().is_some_and(|world| world.rank_count == 1) {
        eprintln!("Only 1 task available...doing serial diff");
    }
    let result = compare_files(state, arguments, reporter, world.as_deref_mut());
    world.map_or(Ok(()), |world| world.stop_workers())?;
    result?;
    let outcome = reporter.outcome;
    if outcome.has_failed {
        return Ok(ExitStatus::Failure);
    }
    print_final_messages(arguments.options.verbosity, outcome);
    Ok(if outcome.has_differences() { ExitStatus::Difference } else { ExitStatus::Success })
}

fn compare_files(
    state: &ThreadState,
    arguments: &mut DiffArguments,
    reporter: &mut Reporter,
    world: Option<&mut MpiWorld>,
) -> Result<()> {
    if let Some(message) = arguments.options.find_conflict() {
        reporter.print_unless_json(&[b"Error: ", message.as_bytes(), b"\n"]);
        record_error(format_args!("{message}"));
        reporter.outcome.has_failed = true;
        return Ok(());
    }
    let files = &start::open_files(arguments, reporter)?;
    start::resolve_operands(arguments, files)?;
    let options = &arguments.options;
    let start_paths = arguments.start_paths.each_ref().map(CString::as_c_str);
    let start_kind = start::check_start_objects(arguments, files, reporter)?;
    if let StartKind::Finished = start_kind {
        return Ok(());
    }

    let _progress = state.start_task();
    let mut fits_in_cache = [false; 2];
    if options.verbosity.is_verbose && matches!(start_kind, StartKind::Groups) {
        if options.verbosity.level > 2 {
            let [first, second] = arguments.files.each_ref().map(|file| file.name.to_bytes());
            print_parts(&[b"file1: ", first, b"\nfile2: ", second, b"\n"]);
        }
        let mut context = DiffContext::new(
            state,
            options,
            files.each_ref().map(|file| **file),
            HeaderDetail::ObjectType,
            CacheSharing::SecondPass,
        )?;
        rows::print_path_table(&mut context, start_paths)?;
        fits_in_cache = context.trees.sides.each_ref().map(|tree| tree.graph.cache.fits_default_cache());
    }

    let mut context = create_context(state, options, files.each_ref())?;
    for (tree, _) in context.trees.sides.iter_mut().zip(fits_in_cache).filter(|&(_, fits)| fits) {
        tree.graph.cache.disable_tuning();
    }
    let mut comparer = RowComparer::new(start_paths, &options.exclusions);
    // Workers do not know the paths of their objects.
    if matches!(start_kind, StartKind::Groups)
        && !options.exclusions.can_exclude_objects()
        && !options.tolerances.depends_on_path()
        && !options.has_subsets()
    {
        if let Some(world) = world.filter(|world| world.rank_count > 1) {
            workers::mark_equal_pairs(&mut context, start_paths, world, false)?;
        } else if let mut pool = create_process_pool(&files.each_ref().map(|file| **file))
            && pool.can_grow()
        {
            workers::mark_equal_pairs(&mut context, start_paths, &mut pool, true)?;
        }
    }
    context.reporter = mem::take(reporter);
    comparer.compare_all_objects(&mut context);
    *reporter = context.reporter;
    if reporter.has_traversal_failed {
        reporter.print_unless_json(&[b"Error: Could not get file contents\n"]);
    } else if !reporter.outcome.has_failed {
        options
            .describe_unmatched()
            .for_each(|option| reporter.report_warning(format!("{option} matches nothing")));
    }
    Ok(())
}

fn print_final_messages(verbosity: Verbosity, outcome: Outcome) {
    if verbosity.is_quiet {
        return;
    }
    if outcome.is_incomparable && !verbosity.is_compare_mode {
        let separator = "-".repeat(32);
        let detail = if verbosity.is_verbose { " without details of differences" } else { "" };
        let text = format!(
            "{separator}\nSome objects are not comparable\n{separator}\nUse -c for a list of objects{detail}.\n"
        );
        print_parts(&[text.as_bytes()]);
    }
    // Upstream prints this from HDF5 2.1 on.
    if outcome.has_unpaired_names
        && !verbosity.is_verbose
        && crate::hdf5::get_library_version() >= Some([2, 1, 0])
    {
        print_parts(&[b"Files do not have the same set of objects.\nUse -v for a list of objects.\n"]);
    }
}
