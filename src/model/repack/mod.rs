//! h5repack's options.

pub mod command_line;
pub mod filter_syntax;
pub mod listing;
pub mod option_file;
pub mod options;
pub mod requests;
