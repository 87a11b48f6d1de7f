//! h5repack: parse the command line, open the input, copy it, verify the copy, and rename it to the output path.
//!
//! Arguments are validated before the copy starts. Each module of the copy calls only those listed after it:
//! `references` writes the values that contain references, `objects` traverses the input, `datasets` and
//! `attributes` create datasets and attributes, and `values` writes a dataset's values. All of them share a
//! `CopyContext`.

mod attributes;
mod context;
mod datasets;
mod log;
mod object_map;
mod objects;
mod output;
mod paths;
mod read_back;
mod references;
mod requests;
mod storage;
mod types;
mod user_block;
mod values;
mod warnings;

use super::diff::copy_changes::CopyChanges;
use super::diff::verify::verify_copy;
use super::exit_status::{Completion, Delegation, ExitStatus, check_inputs_and_output};
use super::state::ThreadState;
use crate::hdf5::datatype::memory_type::MemoryTypeCache;
use crate::hdf5::file::File;
use crate::hdf5::file::access::{self, LIBVER_V18};
use crate::hdf5::object::location::IterationOrder;
use crate::hdf5::{suppress_error_output, sys};
use crate::host::diagnostics::{print_diagnostic, report_error};
use crate::host::staging::{self, Inode, StagedOutput};
use crate::host::{inputs, settings, terminal};
use crate::model::repack::command_line::{self, ADDITIONAL_HELP, RepackCommand};
use crate::model::repack::options::RepackOptions;
use crate::model::repack::requests::StorageRequest;
use crate::model::text::format_size;
use crate::model::{Error, Result};
use crate::upstream::{file_access, tools_library};
use context::CopyContext;
use log::VerboseLog;
use object_map::ObjectMap;
use objects::MergeState;
use output::Output;
use paths::{add_file_context, to_name, to_path};
use std::ffi::OsString;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::{fs, io};
use storage::ScratchFile;
use user_block::UserBlock;
use warnings::{Warning, Warnings};

pub fn main(state: &ThreadState, command_line: &[OsString]) -> Completion {
    tools_library::initialize();
    let options = match command_line::parse(command_line, &|name| fs::read(name)) {
        Ok(RepackCommand::Copy(options)) => options,
        Ok(RepackCommand::PrintInformation(index)) => {
            let is_help =
                command_line.get(index).is_none_or(|argument| argument == "-h" || argument == "--help");
            let epilogue = if is_help { ADDITIONAL_HELP } else { "" };
            return Completion::Delegated(Delegation { first_argument: Some(index), epilogue });
        }
        Err(message) => {
            print_diagnostic(format_args!("{message}"));
            terminal::print_bytes(b"Error occurred while parsing command-line options\n");
            return Completion::Finished(ExitStatus::Failure);
        }
    };
    if !tools_library::is_known_release()
        && (options.output.has_plugin() || !file_access::can_open_without_tools_library(&options.input))
    {
        print_diagnostic(format_args!(
            "delegating the copy to upstream h5repack: the files may need a file driver, and this HDF5 release is unknown to this library."
        ));
        return Completion::Delegated(Delegation::default());
    }
    settings::get_buffer_size().inspect(|&bytes| tools_library::set_buffer_size(bytes));
    tools_library::set_error_stack_level(options.error_stack_level);
    if let Err(error) = repack_file(state, &options) {
        report_error(&error);
        // A changed input is the likely cause of a read error.
        inputs::check_files_unchanged().unwrap_or_else(|error| report_error(&error));
        terminal::print_bytes(b"Error occurred while repacking\n");
        return Completion::Finished(ExitStatus::Failure);
    }
    Completion::Finished(ExitStatus::Success)
}

/// Opens the input. Also returns the inodes of the files on disk that make it up.
fn open_input(options: &RepackOptions) -> Result<(File, Vec<Inode>)> {
    let input_name = &options.input.name;
    let access_properties =
        file_access::create_access_properties(&options.input, |option| format!("--src-{option}"))?;
    options.page_buffer_size.map_or(Ok(()), |bytes| access_properties.set_page_buffer_size(bytes))?;
    let previously_open_files = staging::list_open_files();
    let input = file_access::open_file(input_name, &options.input, &access_properties)
        .map_err(add_file_context("open", input_name))?;
    let new_inodes = staging::list_open_files()
        .into_iter()
        .filter(|file| !previously_open_files.contains(file))
        .map(|(_, inode)| inode);
    Ok((input, new_inodes.chain(staging::find_inode(to_path(input_name))).collect()))
}

fn root_needs_dense_storage(input: &File) -> Result<bool> {
    let root = input.open_object(c"/")?;
    output::needs_dense_storage(*root, &root.list_attributes()?)
}

/// Copies the input to the output. After a failure the output is deliberately not closed: closing makes
/// libhdf5 write to it again, which can crash.
fn repack_file(state: &ThreadState, options: &RepackOptions) -> Result<()> {
    let output_name = &options.output.name;
    let add_output_context = add_file_context("write", output_name);
    let convert_write_error = |error: io::Error| add_output_context(Error::from_write_error(error));
    let log = VerboseLog::new(options.verbosity_level);
    let [default_low_bound, latest_version] = access::get_default_format_bounds()?;
    let format_bounds = options.file.get_version_bounds(default_low_bound, latest_version);
    state.process.set_iteration_order(IterationOrder {
        index_type: if options.sorts_by_name { sys::H5_INDEX_NAME } else { sys::H5_INDEX_CRT_ORDER },
        direction: if options.sorts_descending { sys::H5_ITER_DEC } else { sys::H5_ITER_INC },
    });

    let access_properties =
        file_access::create_access_properties(&options.output, |option| format!("--dst-{option}"))?;
    access_properties.set_options(&options.file, format_bounds)?;
    let (input, input_files) = open_input(options)?;
    let scratch_file = ScratchFile::new(format_bounds);
    let mut memory_types = MemoryTypeCache::default();
    memory_types.uses_earliest_version = format_bounds[1] < latest_version;
    let named_requests =
        requests::resolve_named_requests(state, &input, options, &scratch_file, &memory_types, &log)?;
    let user_block = UserBlock::new(&input, options, &log)?;
    let creation_properties =
        access::build_file_creation_properties(&input, &options.file, user_block.size())
            .map_err(add_file_context("read", &options.input.name))?;

    log.print_line(&[b"Making new file ..."]);
    let mut staging = if access_properties.uses_native_files()? {
        StagedOutput::new(to_path(output_name)).map_err(convert_write_error)?
    } else {
        None
    };
    let temporary_name =
        staging.as_ref().map_or(output_name.clone(), |staging| to_name(&staging.get_temporary_path()));
    // A read error is ignored here: the copy encounters it again, and reports it with the object path.
    if format_bounds[0] < LIBVER_V18 && root_needs_dense_storage(&input).is_ok_and(|is_needed| is_needed) {
        access_properties.set_options(&options.file, [LIBVER_V18, format_bounds[1]])?;
    }
    let output = ManuallyDrop::new(
        access_properties
            .create_file(&temporary_name, Some(*creation_properties))
            .map_err(&add_output_context)?,
    );
    staging
        .as_mut()
        .map_or(Ok(()), |staging| staging.lock_targets(&input_files))
        .map_err(convert_write_error)?;
    [&input, &output].into_iter().for_each(File::disable_threads_under_mpi);

    log.print_heading();
    // The progress display monitors process output to detect a listing, and would mistake writes to the
    // output file for one.
    let progress = if log.is_enabled() && terminal::may_stdout_reach_terminal() {
        state.start_task()
    } else {
        state.start_silent_task()
    };
    let mut context = ManuallyDrop::new(CopyContext {
        state,
        options,
        named_requests,
        scratch_file: &scratch_file,
        input: *input,
        output: Output::new(
            &output,
            &input,
            format_bounds,
            staging.as_ref().map_or_default(StagedOutput::list_replaced_inodes),
        )?,
        objects: ObjectMap::new(*input)?,
        memory_types,
        log: &log,
        warnings: Warnings::new(log.is_enabled()),
        deferred_work: Vec::new(),
        lossy_datasets: Default::default(),
    });
    let input_bytes = suppress_error_output(|| input.get_size()).unwrap_or(0);
    state.start_phase("copy", input_bytes);
    copy_objects(&mut context)?;
    let CopyContext { lossy_datasets, warnings, .. } = { ManuallyDrop::into_inner(context) };
    let output_bytes = suppress_error_output(|| output.get_size()).unwrap_or(0);
    if options.requests.iter().any(StorageRequest::adds_compression)
        && !options.merges_external_links
        && !warnings.contains(Warning::StoresVirtualValues)
    {
        warn_if_larger([input_bytes, output_bytes], options, format_bounds);
    }
    ManuallyDrop::into_inner(output).close().map_err(&add_output_context)?;
    user_block.write_to_file(to_path(&temporary_name)).map_err(convert_write_error)?;

    let mut lossy_count = None;
    if options.verifies_output {
        lossy_count = Some(lossy_datasets.len());
        let changes = CopyChanges {
            merges_links: options.merges_external_links,
            prunes_links: options.prunes_external_links,
            lossy_datasets,
            output_path: output_name.to_bytes().to_vec(),
            input_files: input_files.clone(),
            ..CopyChanges::default()
        };
        let open_copy =
            |path: &Path| file_access::open_file(&to_name(path), &options.output, &access_properties);
        let copy = match &staging {
            Some(staging) => staging.open_beside_output(open_copy).map_err(convert_write_error)?,
            None => open_copy(to_path(output_name)),
        };
        state.start_phase("verify", input_bytes);
        copy.and_then(|copy| verify_copy(state, [&input, &copy], &changes))
            .map_err(add_file_context("verify", output_name))?;
    }
    drop(progress);
    check_inputs_and_output()?;
    staging
        .map_or(Ok(()), |staging| staging.commit(&input_files, user_block.size(), options.verifies_output))
        .map_err(convert_write_error)?;
    lossy_count.inspect(|&count| log.print_verification([&options.input.name, output_name], count));
    Ok(())
}

/// `sizes` are those of the input and the output.
fn warn_if_larger(sizes: [u64; 2], options: &RepackOptions, [low_bound, _]: [i32; 2]) {
    if sizes[1] > sizes[0] && sizes[0] > 0 {
        let [input_size, output_size] = sizes.map(format_size);
        let hints = [
            (options.file.file_space_page_size.is_some(), "a smaller -G needs less padding"),
            (options.min_dataset_bytes == 0, "-m 64K leaves small datasets unchanged"),
            (low_bound <= LIBVER_V18, "--low=2 makes chunk indexes smaller"),
        ];
        let hints = String::from_iter(hints.iter().filter(|hint| hint.0).flat_map(|hint| ["; ", hint.1]));
        print_diagnostic(format_args!(
            "the copy ({output_size}) is larger than the input ({input_size}) despite compression{hints}"
        ));
    }
}

fn copy_objects(context: &mut CopyContext) -> Result<()> {
    let mut merge_state = MergeState::new();
    objects::copy_tree(context, &mut merge_state, context.input, c"/")?;
    references::finish_deferred_work(context, &mut merge_state)?;
    merge_state.check_dangling_links(context)?;
    (!inputs::has_recorded_any(&context.output.replaced_files))
        .ok_or_else(|| Error::unreadable("the output would overwrite a file that the input links to"))?;
    context.warnings.print_warnings();
    Ok(())
}
