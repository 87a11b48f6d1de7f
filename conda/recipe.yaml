context:
  # The directory of a Rust toolchain to use instead of conda-forge's. `make conda` sets it.
  rust_sysroot: ${{ env.get("H5TRAV_RUST", default="") }}

package:
  name: h5trav-rs
  version: 0.4.0

# A feedstock has the `url` and `sha256` of a release here.
source:
  path: ..

build:
  number: 0
  skip: not (linux and x86_64)
  script:
    file: build.sh
    env:
      OWN_RUST: ${{ rust_sysroot }}
  dynamic_linking:
    # bind.sh has set the RPATHs, and our libraries import no symbol from the dependencies that it adds.
    binary_relocation: false

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - if: rust_sysroot == ""
      then: ${{ compiler("rust") }}
    - clang
    - libclang
    - cmake
  host:
    - hdf5 2.2.* nompi_*
  run:
    # The tools library's private structs can change in any minor release.
    - hdf5 2.2.* nompi_*

tests:
  - script:
      - H5TRAV_STATS=1 h5ls --version 2>&1 | grep "^h5trav-rs"
      - h5mkgrp one.h5 /group && h5repack --verify one.h5 two.h5 && h5diff one.h5 two.h5

about:
  summary: Faster h5dump, h5ls, h5diff, h5repack, h5stat and h5format_convert
  description: |
    Makes the tools of the hdf5 package use h5trav-rs to find, compare, copy, compress and print
    objects. It changes no file of that package, and removing it restores the stock tools.
  license: BSD-3-Clause
  license_file: built/licences/
