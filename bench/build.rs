//! Sets the RPATH of `h5trav-gen`, so that it loads the libhdf5 that it was built against.

fn main() {
    println!("cargo::rerun-if-env-changed=HDF5_DIR");
    if let Ok(prefix) = std::env::var("HDF5_DIR") {
        println!("cargo::rustc-link-arg-bin=h5trav-gen=-Wl,-rpath,{prefix}/lib");
    }
}
