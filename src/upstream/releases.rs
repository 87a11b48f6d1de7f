//! The supported HDF5 releases and their ABIs. The build script, the launcher, the benchmarks and the header
//! generator also include this file.
#![allow(dead_code, reason = "each crate that includes this file uses only some items")]

use std::ops::Range;

/// A major, a minor and a patch version.
pub type Release = [u32; 3];

/// The releases whose private structs and functions match the declarations in `tools_library.h`. Earlier 1.14
/// releases lack `h5tools_set_fapl_vfd`, and 2.0 is untested.
const KNOWN_RELEASES: [Range<Release>; 2] = [[1, 14, 5]..[1, 15, 0], [2, 1, 0]..[2, 4, 0]];

/// One of upstream's two traversal ABIs. `capi/h5trav/abi.rs` and `capi/h5trav/table.rs` define the types
/// that differ.
pub struct Abi {
    /// The number in the library's soname, and the value of `H5TRAV_ABI`.
    pub number: u32,
    /// The first release that has this ABI.
    pub first: Release,
    /// The range of releases that have this ABI, as text for messages.
    pub releases: &'static str,
}

pub const ABIS: [Abi; 2] = [
    Abi { number: 1, first: [1, 14, 0], releases: "1.14 to 2.1" },
    Abi { number: 2, first: [2, 2, 0], releases: "2.2 and later" },
];

/// Parses the first three numbers of a version string such as "1.14.5" or "1.14.4-3".
pub fn parse(version: &str) -> Option<Release> {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

/// Returns the ABI of `release`, or `None` if it is older than 1.14.
pub fn find_abi(release: Release) -> Option<&'static Abi> {
    ABIS.iter().rfind(|abi| abi.first <= release)
}

pub fn is_known(release: Release) -> bool {
    KNOWN_RELEASES.iter().any(|range| range.contains(&release))
}

/// Returns whether the `h5trav.h` of `release` matches one of `ABIS`. A release newer than `KNOWN_RELEASES`
/// may have a different ABI.
pub fn has_known_traversal_abi(release: Release) -> bool {
    find_abi(release).is_some() && KNOWN_RELEASES.iter().any(|range| release < range.end)
}

/// Returns whether `release` has a known public libhdf5 API, which changes only with the major version.
pub fn has_known_api(release: Release) -> bool {
    find_abi(release).is_some() && KNOWN_RELEASES.iter().any(|range| release[0] == range.start[0])
}
