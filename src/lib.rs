//! The object traversal, comparison, copying and output of the HDF5 tools, behind upstream's C ABI.
//!
//! Each layer imports only from the layers after it in this list: `capi`, `tools`, `upstream`, `hdf5`,
//! `host`, `model`. docs/architecture.md describes them.

cfg_select! {
    all(feature = "hdf5", not(test)) => {
        #[macro_use]
        mod hdf5;

        mod capi;
        mod host;
        mod model;
        mod tools;
        mod upstream;
    }
    _ => {
        #[allow(dead_code, unused_imports, reason = "used only by the layers that this configuration omits")]
        mod model;
    }
}
