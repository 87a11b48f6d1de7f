//! h5ls. Upstream's `main` parses the options and opens each file, and this module lists each group.
//!
//! `plain` writes the default listing. For options such as `-v`, `-d` and `--follow-symlinks`, `detailed` runs
//! upstream's callbacks. Both use worker processes.

mod checks;
mod detailed;
mod plain;

pub use checks::{check_operands, observe_text};

use super::state::ThreadState;
use super::traverse::callbacks::Callbacks;
use super::traverse::{Walk, parallel};
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::sys;
use crate::hdf5::traverse::graph::{HeaderDetail, ReadOptions};
use crate::model::Result;
use crate::model::ls::LsOptions;
use crate::upstream::tools_library;
use detailed::DetailedListing;
use plain::PlainListing;

/// Lists the group at which `walk` starts.
pub fn list_group(
    state: &ThreadState,
    options: &LsOptions,
    mut walk: Walk,
    callbacks: &dyn Callbacks,
) -> Result<()> {
    let attribute_fields = if options.lists_attributes { sys::H5O_INFO_NUM_ATTRS } else { 0 };
    let fields = walk.read_options.header_detail.info_fields() | attribute_fields;
    walk.read_options.header_detail = HeaderDetail::Fields(fields);
    let mut listing = DetailedListing::new(options, walk.location, callbacks);
    if options.lists_attributes
        || options.prints_values
        || options.follows_links
        || !tools_library::is_known_release()
        || tools_library::is_error_stack_enabled()
        || Connector::from_location(walk.location) != Connector::Native
    {
        return parallel::run_task(state, &walk, &mut listing);
    }
    walk.read_options = ReadOptions {
        recursive: walk.read_options.recursive,
        records_all_paths: true,
        ..ReadOptions::new(walk.read_options.order, HeaderDetail::ObjectType)
    };
    parallel::run_task(state, &walk, &mut PlainListing::new(listing, walk.start, fields)?)
}
