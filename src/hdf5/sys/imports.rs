//! Macros that call through the import tables in `glue.c`.

use crate::host::exit::exit_with_message;

/// Evaluates to a libhdf5 function, or a pointer to a libhdf5 variable. Exits if the symbol is not linked.
macro_rules! import {
    ($name:ident) => {
        $crate::hdf5::sys::imports::Import::get($crate::hdf5::sys::glue_libhdf5.$name)
            .unwrap_or_else(|| $crate::hdf5::sys::imports::exit_for_missing_libhdf5())
    };
}

/// Like `import!`, for a symbol of the tools library.
macro_rules! tools {
    ($name:ident) => {
        $crate::hdf5::sys::imports::Import::get($crate::hdf5::sys::glue_tools.$name)
            .unwrap_or_else(|| $crate::hdf5::sys::imports::exit_for_missing_tools_library())
    };
}

/// Calls a libhdf5 function without checking its status.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => { import!($function)($($argument),*) };
}

/// Calls a libhdf5 function, and converts a negative status into an error.
macro_rules! check {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::hdf5::error::check_status(|| call!($function($($argument),*)))
    };
}

/// An entry of an import table. It is null if the symbol is not linked.
pub(crate) trait Import {
    type Symbol;
    fn get(self) -> Option<Self::Symbol>;
}

impl<F> Import for Option<F> {
    type Symbol = F;
    fn get(self) -> Option<F> {
        self
    }
}

impl<T> Import for *mut T {
    type Symbol = Self;
    fn get(self) -> Option<Self> {
        (!self.is_null()).then_some(self)
    }
}

#[cold]
pub(crate) fn exit_for_missing_libhdf5() -> ! {
    exit_with_message(format_args!(
        "libh5trav.so requires a shared libhdf5, but none is loaded. With a static libhdf5, link libh5trav.a."
    ))
}

#[cold]
pub(crate) fn exit_for_missing_tools_library() -> ! {
    exit_with_message(format_args!(
        "this function requires HDF5's tools library: link the shared libhdf5_tools."
    ))
}
