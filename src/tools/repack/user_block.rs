//! The user block: the bytes before the output's superblock.

use super::log::VerboseLog;
use super::paths::{add_file_context, to_path};
use crate::hdf5::file::{File, access};
use crate::model::repack::options::RepackOptions;
use crate::model::{Error, Result};
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

pub struct UserBlock {
    size: u64,
    /// The contents, which are padded with zeros to `size`.
    bytes: Vec<u8>,
}

impl UserBlock {
    /// Reads the user block from the `--ublock` file, or else from `input`.
    pub fn new(input: &File, options: &RepackOptions, log: &VerboseLog) -> Result<Self> {
        const DEFAULT_SIZE: u64 = 1024;
        let input_block_size = input.get_user_block_size()?;
        let (file_name, read_limit, size) =
            match (&options.file.user_block_path, options.file.user_block_size) {
                (Some(file_name), Some(size)) => (file_name, size.saturating_add(1), size),
                (Some(file_name), None) => {
                    log.print_line(&[
                        b"Warning: user block size missing for file ",
                        file_name.to_bytes(),
                        b". Assigning a default size of 1024...",
                    ]);
                    (file_name, DEFAULT_SIZE + 1, DEFAULT_SIZE)
                }
                (None, Some(size)) => {
                    log.print_line(&[format!(
                        "Warning: user block file name missing. Reserving a size of {size}..."
                    )
                    .as_bytes()]);
                    (&options.input.name, input_block_size, size)
                }
                (None, None) => (&options.input.name, input_block_size, input_block_size),
            };
        let mut bytes = Vec::new();
        if read_limit > 0 {
            fs::File::open(to_path(file_name))
                .and_then(|file| file.take(read_limit).read_to_end(&mut bytes))
                .map_err(add_file_context("read the user block from", file_name))?;
        }
        if options.file.user_block_path.is_none() {
            bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last_index| last_index + 1));
        }
        let create_size_error = || {
            Error::unreadable(format_args!(
                "the data exceeds the user block size of {size} bytes; use a larger --block"
            ))
        };
        (bytes.len() as u64 <= size)
            .ok_or_else(create_size_error)
            .map_err(add_file_context("copy the user block from", file_name))?;
        // libhdf5 requires a power of two that is a multiple of the page size, or else of the alignment.
        let alignment =
            access::get_output_page_size(input, &options.file)?.or(options.file.alignment).unwrap_or(1);
        (size == 0 || alignment.is_power_of_two()).ok_or_else(|| {
            Error::unreadable(format_args!(
                "the page size or alignment is {alignment}, which is not a power of two"
            ))
            .add_operation_context("write a user block")
        })?;
        Ok(Self { size: if size > 0 { size.max(alignment) } else { 0 }, bytes })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Writes the user block to `output_path`, which libhdf5 must have closed.
    pub fn write_to_file(&self, output_path: &Path) -> io::Result<()> {
        if self.bytes.is_empty() {
            Ok(())
        } else {
            fs::File::options().write(true).open(output_path)?.write_all_at(&self.bytes, 0)
        }
    }
}
