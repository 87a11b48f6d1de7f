# The values that conda-forge's global pinning supplies. glibc 2.17 is the oldest that conda-forge and Rust support.
c_compiler: [gcc]
c_stdlib: [sysroot]
c_stdlib_version: ["2.17"]
rust_compiler: [rust]
rust_compiler_version: ["1.100"]
