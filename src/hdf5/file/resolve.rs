//! Distinguishes a path that does not exist from a path whose target is unreadable.
//!
//! libhdf5 reports both in the same way. So libhdf5 opens the path first, and only after a failure is
//! the path resolved one component at a time.

use super::search::{FileOpener, Referrer};
use crate::hdf5::object::location::{Handle, Location};
use crate::hdf5::{suppress_error_output, sys};
use crate::model::{Error, Result};
use std::cell::RefCell;
use std::ffi::{CStr, CString};

/// A path that traverses more soft or external links than this is treated as a cycle. libhdf5's limit is 16.
const MAX_LINK_COUNT: usize = 256;

/// Why our traversal of an external link has failed.
pub(crate) enum TraversalFailure {
    Dangling,
    Unreadable(Error),
}

thread_local! {
    static LAST_FAILURE: RefCell<Option<TraversalFailure>> = const { RefCell::new(None) };
    /// The errors that no caller of [`Location::open_if_exists`] has received.
    static UNREPORTED_ERRORS: RefCell<Vec<Error>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn record_traversal_failure(failure: TraversalFailure) {
    if let TraversalFailure::Unreadable(error) = &failure {
        UNREPORTED_ERRORS
            .with_borrow_mut(|errors| errors.extend((errors.last() != Some(error)).then(|| error.clone())));
    }
    LAST_FAILURE.set(Some(failure));
}

/// Returns the failures to follow an external link that callers have taken for a dangling link.
pub fn take_unreported_link_errors() -> Vec<Error> {
    UNREPORTED_ERRORS.take()
}

/// Opens `path` one component at a time, and returns `None` if a component does not exist.
/// `link_count` accumulates the number of soft and external links traversed.
fn resolve_stepwise(start: Location, path: &CStr, link_count: &mut usize) -> Result<Option<Handle>> {
    let mut current = start.open_object(if path.to_bytes().starts_with(b"/") { c"/" } else { c"." })?;
    for name in path.to_bytes().split(|&byte| byte == b'/').filter(|name| !matches!(name, [] | [b'.'])) {
        let name = CString::new(name).expect("a component of a C string has no interior NUL");
        if current.get_object_type() != sys::H5O_TYPE_GROUP || !current.has_link(&name)? {
            return Ok(None);
        }
        let link = current.get_link_info(&name)?;
        let next = if matches!(link.type_, sys::H5L_TYPE_SOFT | sys::H5L_TYPE_EXTERNAL) {
            *link_count += 1;
            let value = current.get_link_value(&name, &link)?;
            match value.file_name() {
                _ if *link_count > MAX_LINK_COUNT => None,
                None => resolve_stepwise(*current, value.path(), link_count)?,
                Some(file_name) => {
                    match FileOpener::new(Referrer::ExternalLink, *current)?
                        .find_and_open(file_name.to_bytes())?
                    {
                        Some((_, external_file)) => {
                            resolve_stepwise(*external_file, value.path(), link_count)?
                        }
                        None => None,
                    }
                }
            }
        } else {
            Some(current.open_object(&name)?)
        };
        let Some(next) = next else { return Ok(None) };
        current = next;
    }
    Ok(Some(current))
}

impl Location {
    /// Opens the object at `path`. Returns `None` only if the object does not exist.
    pub fn open_if_exists(self, path: &CStr) -> Result<Option<Handle>> {
        self.open_with_access_if_exists(path, Self(sys::GLUE_DEFAULT))
    }

    /// Like [`Self::open_if_exists`], with a link or dataset access property list.
    pub(crate) fn open_with_access_if_exists(
        self,
        path: &CStr,
        access_properties: Self,
    ) -> Result<Option<Handle>> {
        LAST_FAILURE.set(None);
        // SAFETY: the only pointer argument is a live NUL-terminated string.
        let open = || unsafe { check!(H5Oopen(self.id(), path.as_ptr(), access_properties.id())) };
        suppress_error_output(|| match (open(), LAST_FAILURE.take()) {
            (Ok(id), _) => Ok(Some(Handle::new(id))),
            (_, Some(TraversalFailure::Dangling)) => Ok(None),
            (_, Some(TraversalFailure::Unreadable(error))) => {
                UNREPORTED_ERRORS.with_borrow_mut(|errors| errors.retain(|other| *other != error));
                Err(Error::new(error.kind(), error.cause()))
            }
            (Err(error), _) if error.kind().is_resource_exhaustion() => Err(error),
            (Err(error), _) => resolve_stepwise(self, path, &mut 0)?.map_or(Ok(None), |_| Err(error)),
        })
    }
}
