//! The intended differences between h5repack's input and output, which `--verify` must accept.

use crate::hdf5::dataset::reader::{DatasetReader, ValueSource};
use crate::host::staging::{Inode, find_inode};
use crate::model::traverse::objects::ObjectIdentity;
use crate::model::{Error, Result};
use ahash::AHashSet;
use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct CopyChanges {
    pub merges_links: bool,
    pub prunes_links: bool,
    /// The input datasets whose values a lossy filter has changed.
    pub lossy_datasets: AHashSet<ObjectIdentity>,
    /// The final path of the output file.
    pub output_path: Vec<u8>,
    /// The files on disk that make up the input.
    pub input_files: Vec<Inode>,
    /// The first source file of the copy that is in the input's directory, and not in the output's.
    pub source_beside_input: OnceCell<PathBuf>,
}

fn is_same_source(pair: (&ValueSource, &ValueSource)) -> bool {
    match pair {
        (ValueSource::Missing(first), ValueSource::Missing(second)) => first == second,
        // The traversal compares such a source.
        (ValueSource::OwnFile, ValueSource::OwnFile) => true,
        (ValueSource::OtherFile(first_path, first), ValueSource::OtherFile(second_path, second)) => {
            first == second
                && find_inode(first_path).is_some_and(|inode| find_inode(second_path) == Some(inode))
        }
        _ => false,
    }
}

fn is_in_directory_of(path: &Path, file_name: &[u8]) -> bool {
    let directory = Path::new(".").join(OsStr::from_bytes(file_name)).with_file_name("").canonicalize();
    path.canonicalize().is_ok_and(|path| directory.is_ok_and(|directory| path.starts_with(directory)))
}

impl CopyChanges {
    /// Whether a virtual dataset and its copy, `readers`, have the same mappings and open the same sources, so that
    /// their values need no comparison. Fails if the copy, at the final output path, misses a source file that the
    /// original finds, or needs the input file.
    pub fn have_same_sources(&self, readers: &[DatasetReader; 2]) -> Result<bool> {
        let [original, copy] = readers.each_ref().map(|reader| reader.creation_properties());
        let input_name = readers[0].dataset().location().get_file_name()?;
        let is_found_from_input = original.list_cwd_independent_sources(&input_name)?;
        let is_found_from_output = copy.list_cwd_independent_sources(&self.output_path)?;
        if is_found_from_input.into_iter().zip(is_found_from_output).any(|is_found| is_found == (true, false))
        {
            return Err(Error::unreadable(
                "the virtual dataset would not find its source files from the output path; copy them first, or use -l CONTI to store its values",
            ));
        }
        let sources = [readers[0].list_value_sources()?, readers[1].list_value_sources()?];
        for source in &sources[1] {
            let ValueSource::OtherFile(path, _) = source else { continue };
            if find_inode(path).is_some_and(|inode| self.input_files.contains(&inode)) {
                return Err(Error::unreadable(
                    "the virtual dataset would depend on the input file as a source; use -l CONTI to store its values",
                ));
            } else if is_in_directory_of(path, &input_name) && !is_in_directory_of(path, &self.output_path) {
                self.source_beside_input.get_or_init(|| path.clone());
            }
        }
        Ok(sources[0].len() == sources[1].len()
            && sources[0].iter().zip(&sources[1]).all(is_same_source)
            && original.list_virtual_mappings()? == copy.list_virtual_mappings()?)
    }
}
