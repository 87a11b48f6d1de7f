//! h5repack's `--verify`: a silent comparison of the input with its copy.

use super::context::DiffContext;
use super::copy_changes::CopyChanges;
use super::rows::RowComparer;
use crate::hdf5::file::{File, search};
use crate::hdf5::traverse::graph::HeaderDetail;
use crate::host::diagnostics::print_diagnostic;
use crate::model::diff::options::{DiffOptions, Verbosity};
use crate::model::diff::tolerance::Tolerance;
use crate::model::diff::tolerance_rules::ToleranceRules;
use crate::model::text::Escaped;
use crate::model::traverse::eviction::CacheSharing;
use crate::model::{Error, Result};
use crate::tools::state::ThreadState;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Fails unless `copy` is fully readable and equals `input` apart from `changes`.
pub fn verify_copy(state: &ThreadState, [input, copy]: [&File; 2], changes: &CopyChanges) -> Result<()> {
    let options = DiffOptions {
        verbosity: Verbosity::new_quiet(),
        tolerances: ToleranceRules::new(Tolerance::EXACT, Vec::new()),
        follows_links: changes.merges_links,
        ..DiffOptions::default()
    };
    let mut context =
        DiffContext::new(state, &options, [**input, **copy], HeaderDetail::Open, CacheSharing::Exclusive)?;
    context.copy_changes = Some(changes);
    let mut comparer = RowComparer::new([c"/"; 2], &options.exclusions);
    let output_path = Path::new(OsStr::from_bytes(&changes.output_path));
    search::with_file_at_path(copy, output_path, || comparer.compare_all_objects(&mut context));
    if let Some(path) = changes.source_beside_input.get() {
        print_diagnostic(format_args!(
            "the copy still reads \"{}\" from the input's directory; keep that file, or use -l CONTI to store its values",
            Escaped(path.as_os_str().as_bytes())
        ));
    }
    let outcome = context.reporter.outcome;
    match comparer.first_differing_path {
        _ if outcome.has_failed => {
            Err(Error::unreadable("some objects of the output could not be compared with the input"))
        }
        None if !outcome.has_differences() => Ok(()),
        path => Err(Error::unreadable(format_args!(
            "the output differs from the input at \"{}\"",
            Escaped(&path.unwrap_or_default())
        ))),
    }
}
