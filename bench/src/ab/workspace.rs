//! Manages the input and output files of the cases, in one temporary directory.

use crate::cases::{Case, Input, Storage, get_value_name};
use crate::output_arguments::find_output_arguments;
use crate::slow_storage::SlowStorage;
use anyhow::{Context, Result, ensure};
use h5trav_bench::shapes::Change;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, io, iter};
use tempfile::TempDir;

/// Returns `path` if it is a file. If it is a directory, searches it recursively for HDF5 files.
pub fn find_input_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        ensure!(path.is_file(), "{path:?} is not a file");
        return Ok(vec![path.to_owned()]);
    }
    let mut hdf5_paths = Vec::new();
    for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
        hdf5_paths.extend(Some(entry?.into_path()).filter(|path| path.is_file() && has_hdf5_signature(path)));
    }
    ensure!(!hdf5_paths.is_empty(), "the directory {path:?} contains no HDF5 file");
    Ok(hdf5_paths)
}

/// Checks the offsets 0, 512, 1024, 2048 and so on, because the signature may follow a user block.
fn has_hdf5_signature(path: &Path) -> bool {
    let (Ok(file), mut buffer) = (File::open(path), [0; 8]) else { return false };
    let offsets = iter::successors(Some(0), |offset| Some(512.max(offset * 2)));
    offsets
        .map_while(|offset| file.read_exact_at(&mut buffer, offset).ok().map(|()| buffer))
        .any(|signature| signature == *b"\x89HDF\r\n\x1a\n")
}

/// The arguments and paths of one run.
pub struct Invocation {
    pub arguments: Vec<OsString>,
    /// libhdf5 also searches the working directory for external files and virtual dataset sources, so a
    /// copy of the input file still resolves them.
    pub working_directory: PathBuf,
    /// The temporary files that the tool may write.
    pub output_paths: Vec<PathBuf>,
}

pub struct Workspace {
    // Fields drop in declaration order, so the unmount precedes the removal of `directory`.
    slow_storage: Option<SlowStorage>,
    directory: TempDir,
    /// The file that was last copied for h5diff.
    last_copy_source: Option<PathBuf>,
}

impl Workspace {
    pub fn new(parent: &Path) -> Result<Self> {
        let create_directory = || {
            fs::create_dir_all(parent)
                .and_then(|()| TempDir::with_prefix_in("h5trav-ab-", path::absolute(parent)?))
        };
        Ok(Self {
            slow_storage: None,
            last_copy_source: None,
            directory: create_directory()
                .with_context(|| format!("cannot create a temporary directory in {parent:?}"))?,
        })
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn create_empty_directory(&self, name: &str) -> Result<PathBuf> {
        let directory = self.get_path(name);
        if directory.exists() {
            fs::remove_dir_all(&directory)?;
        }
        fs::create_dir(&directory)?;
        Ok(directory)
    }

    /// Moves `directory` out of the temporary directory, and returns its new path.
    pub fn persist_directory(&self, directory: &Path) -> Result<PathBuf> {
        let destination =
            TempDir::with_prefix_in("h5trav-ab-difference-", self.directory.path().with_file_name(""))?
                .keep();
        fs::rename(directory, &destination)?;
        Ok(destination)
    }

    /// Builds the arguments for one run of `case` on `input`. Each output path is replaced with a temporary
    /// one, so that no file of the user's is written.
    pub fn prepare_invocation(&mut self, case: &Case, input: &Input) -> Result<Invocation> {
        let mut arguments = case.tool.build_arguments();
        let mut working_directory = env::current_dir()?;
        let output_directory = self.create_empty_directory("output")?;
        let mut unchanged_input = input.clone();
        if let Input::Generated { change, .. } = &mut unchanged_input {
            *change = Change::None;
        }
        let mut input_indexes = Vec::new();
        if let Some(first_path) = self.resolve_input(&unchanged_input)? {
            working_directory = first_path.with_file_name("");
            let second_path = match case.tool.program {
                "h5diff" if unchanged_input != *input => self.resolve_input(input)?,
                "h5diff" => Some(self.copy_for_h5diff(&first_path)?),
                "h5repack" => Some(output_directory.clone()),
                _ => None,
            };
            for path in iter::once(first_path).chain(second_path) {
                input_indexes.push(arguments.len());
                arguments.push(path.into());
            }
        } else {
            input_indexes.extend(0..arguments.len());
        }
        let mut output_paths = Vec::new();
        for (index, value_offset) in find_output_arguments(case.tool.program, &arguments)? {
            let (option, original_path) = arguments[index].as_bytes().split_at(value_offset);
            let output_path = output_directory.join(format!("{}.h5", output_paths.len()));
            if case.tool.program == "h5format_convert" {
                copy_file(Path::new(OsStr::from_bytes(original_path)), &output_path)?;
            }
            arguments[index] =
                OsStr::from_bytes(&[option, output_path.as_os_str().as_bytes()].concat()).to_owned();
            output_paths.push(output_path);
        }
        for index in input_indexes {
            let path = PathBuf::from(&arguments[index]);
            // The slow file system is read-only.
            if path.is_file()
                && (case.storage != Storage::Slow
                    || !output_paths.contains(&path)
                    || case.tool.arguments.contains(&"-n".into()))
            {
                arguments[index] = self.prepare_storage(case.storage, &path)?.into();
            }
        }
        Ok(Invocation { arguments, working_directory, output_paths })
    }

    /// Returns the path of `input`. A generated file is created on first use.
    fn resolve_input(&self, input: &Input) -> Result<Option<PathBuf>> {
        match input {
            Input::InArguments {} => Ok(None),
            Input::UserFile { path } => Ok(Some(path::absolute(path)?)),
            Input::Generated { shape, objects, format, change } => {
                let change = get_value_name(change);
                let arguments = [
                    get_value_name(shape),
                    objects.to_string(),
                    get_value_name(format),
                    format!("--change={change}"),
                ];
                let path = self.get_path(&format!("{}-{change}.h5", arguments[..3].join("-")));
                if !path.exists() {
                    let mut generator = Command::new(env::current_exe()?.with_file_name("h5trav-gen"));
                    let status =
                        generator.args(arguments).arg(&path).status().context("cannot run h5trav-gen")?;
                    ensure!(status.success(), "h5trav-gen failed to write {path:?} ({status})");
                    File::open(&path)?.sync_all()?;
                }
                Ok(Some(path))
            }
        }
    }

    /// Returns a copy of `source` with the same file name, because its external links may use that name.
    fn copy_for_h5diff(&mut self, source: &Path) -> Result<PathBuf> {
        let destination = self.get_path("copy").join(source.file_name().unwrap_or_default());
        if self.last_copy_source.replace(source.to_owned()).is_none_or(|previous| previous != source) {
            self.create_empty_directory("copy")?;
            copy_file(source, &destination)?;
        }
        Ok(destination)
    }

    /// Puts the file `path` into the cache state of `storage`, and returns the path that the tool must open.
    fn prepare_storage(&mut self, storage: Storage, path: &Path) -> Result<PathBuf> {
        let mut file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
        if storage != Storage::Cold {
            io::copy(&mut file, &mut io::sink())?;
        }
        match storage {
            Storage::Warm => Ok(path.to_owned()),
            Storage::Cold => {
                rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
                Ok(path.to_owned())
            }
            Storage::Slow => {
                let slow_storage = match self.slow_storage.take() {
                    Some(slow_storage) => slow_storage,
                    None => SlowStorage::mount(&self.get_path("slow"))?,
                };
                Ok(self.slow_storage.insert(slow_storage).register_file(path))
            }
        }
    }
}

/// Copies the contents of `source` to a new, writable file `destination`.
fn copy_file(source: &Path, destination: &Path) -> Result<()> {
    let mut destination_file = File::create(destination)?;
    File::open(source)
        .and_then(|mut source_file| io::copy(&mut source_file, &mut destination_file))
        .with_context(|| format!("cannot copy {source:?} to {destination:?}"))?;
    // Otherwise the writeback would happen during the timed run.
    Ok(destination_file.sync_all()?)
}
