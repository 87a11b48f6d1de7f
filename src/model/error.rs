//! The error type: a kind, a cause, and the operation and object that failed.

use super::OutOfMemory;
use super::text::Escaped;
use std::fmt::{self, Display};
use std::io;

/// The error categories that callers distinguish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// libhdf5 failed on an object, because the object is corrupt or the request is invalid for it.
    /// A traversal skips the object and continues.
    Unreadable,
    /// Neither libhdf5 nor a plugin provides a filter in a dataset's pipeline.
    MissingFilter,
    OutOfMemory,
    OutOfDescriptors,
    /// The disk is full, or a disk quota or the file size limit is exceeded.
    OutOfSpace,
    /// Writing the output failed for a reason other than `OutOfSpace`.
    WriteFailed,
    /// An argument is invalid, such as a nonexistent start path or an index type that a group does not have.
    InvalidArgument,
    /// A caller's callback aborted the traversal.
    Aborted,
    /// A callback called an exported function and ignored the error that the function reported.
    CallbackIgnoredError,
}

impl ErrorKind {
    /// Returns the kind for `error` if it reports resource exhaustion, and otherwise `None`.
    pub fn from_io_error(error: &io::Error) -> Option<Self> {
        use io::ErrorKind::{FileTooLarge, OutOfMemory, QuotaExceeded, StorageFull};
        // No stable `ErrorKind` corresponds to ENFILE and EMFILE.
        const DESCRIPTOR_ERRORS: [Option<i32>; 2] = [Some(23), Some(24)];
        match error.kind() {
            OutOfMemory => Some(Self::OutOfMemory),
            StorageFull | QuotaExceeded | FileTooLarge => Some(Self::OutOfSpace),
            _ => DESCRIPTOR_ERRORS.contains(&error.raw_os_error()).then_some(Self::OutOfDescriptors),
        }
    }

    /// Returns whether the process ran out of a resource, which does not imply that the file is corrupt.
    pub fn is_resource_exhaustion(self) -> bool {
        matches!(self, Self::OutOfMemory | Self::OutOfDescriptors | Self::OutOfSpace)
    }

    /// Returns whether the error affects one object only, so that other objects may still be readable.
    pub fn is_recoverable(self) -> bool {
        matches!(self, Self::Unreadable | Self::MissingFilter)
    }

    fn get_default_message(self) -> &'static str {
        match self {
            Self::Unreadable => "a libhdf5 call failed",
            Self::MissingFilter => "a required filter is not available (see HDF5_PLUGIN_PATH)",
            Self::OutOfMemory => "out of memory",
            Self::OutOfDescriptors => "too many open files (see ulimit -n)",
            Self::OutOfSpace => {
                "no space left on device, or disk quota or file size limit exceeded (see ulimit -f)"
            }
            Self::WriteFailed => "writing the output failed",
            Self::InvalidArgument => "invalid argument",
            Self::Aborted => "a callback returned an error",
            Self::CallbackIgnoredError => "a callback ignored an error",
        }
    }
}

/// An error kind with optional context, displayed as `cannot read "/a" in "x.h5": the cause`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    /// `None` for an error without context, so that reporting `OutOfMemory` needs no allocation.
    details: Option<Box<ErrorDetails>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct ErrorDetails {
    /// The operation that failed, including the object path and the file name.
    operation: Option<String>,
    cause: Option<String>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// `cause` is printed verbatim, so names in it must already be escaped.
    pub fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self {
            kind,
            details: Some(Box::new(ErrorDetails { operation: None, cause: Some(cause.to_string()) })),
        }
    }

    pub fn unreadable(cause: impl Display) -> Self {
        Self::new(ErrorKind::Unreadable, cause)
    }

    /// Converts an error from writing the output. The result is never recoverable.
    pub fn from_write_error(error: io::Error) -> Self {
        ErrorKind::from_io_error(&error).map_or_else(|| Self::new(ErrorKind::WriteFailed, error), Self::from)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn cause(&self) -> &str {
        self.details
            .as_ref()
            .and_then(|details| details.cause.as_deref())
            .unwrap_or(self.kind.get_default_message())
    }

    /// Returns the operation that failed, or an empty string if no context has been added.
    pub fn operation(&self) -> &str {
        self.details.as_ref().and_then(|details| details.operation.as_deref()).unwrap_or_default()
    }

    /// Sets the operation that failed, unless one is set already: the innermost context is the most specific.
    pub fn add_operation_context(mut self, operation: impl Display) -> Self {
        self.details.get_or_insert_default().operation.get_or_insert_with(|| operation.to_string());
        self
    }

    /// Sets the operation to `action` on the object `path` in `file_name`, unless one is set already.
    pub fn add_object_context(self, action: &str, path: &[u8], file_name: &[u8]) -> Self {
        self.add_operation_context(format_args!(
            "{action} \"{}\" in \"{}\"",
            Escaped(path),
            Escaped(file_name)
        ))
    }

    /// Prefixes the cause of a recoverable error with the attribute `name`.
    pub fn add_attribute_context(mut self, name: &[u8]) -> Self {
        if self.kind.is_recoverable() {
            let cause = format!("attribute \"{}\": {}", Escaped(name), self.cause());
            self.details.get_or_insert_default().cause = Some(cause);
        }
        self
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if !self.operation().is_empty() {
            write!(formatter, "cannot {}: ", self.operation())?;
        }
        formatter.write_str(self.cause())
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self { kind, details: None }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        ErrorKind::from_io_error(&error).map_or_else(|| Self::unreadable(error), Self::from)
    }
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        ErrorKind::OutOfMemory.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_has_innermost_object_and_cause() {
        let error = Error::unreadable("bad heap")
            .add_attribute_context(b"unit")
            .add_object_context("read", b"/a\n", b"in.h5");
        let error = error.add_object_context("copy", b"/", b"other.h5");
        assert_eq!(error.to_string(), r#"cannot read "/a\n" in "in.h5": attribute "unit": bad heap"#);
    }

    #[test]
    fn only_read_errors_are_recoverable() {
        let [eio, enomem, emfile, enospc] = [5, 12, 24, 28].map(io::Error::from_raw_os_error);
        assert_eq!(Error::from(enomem).kind(), ErrorKind::OutOfMemory);
        assert_eq!(Error::from(emfile).kind(), ErrorKind::OutOfDescriptors);
        assert_eq!(Error::from_write_error(enospc).kind(), ErrorKind::OutOfSpace);
        assert!(!Error::from_write_error(io::Error::from_raw_os_error(5)).kind().is_recoverable());
        assert!(Error::from(eio).kind().is_recoverable());
    }

    #[test]
    fn context_preserves_resource_exhaustion() {
        let error =
            Error::from(ErrorKind::OutOfSpace).add_attribute_context(b"unit").add_operation_context("write");
        assert!(
            error.kind().is_resource_exhaustion() && error.to_string().starts_with("cannot write: no space")
        );
    }
}
