//! Shared configuration of the property tests.

use proptest::test_runner::{Config, RngSeed};

/// Returns a configuration with a fixed seed, `case_count` × `H5TRAV_TEST_MORE` cases and no regression
/// files.
pub fn create_seeded_config(case_count: u32) -> Config {
    let multiplier: u32 = std::env::var("H5TRAV_TEST_MORE")
        .map_or(1, |text| text.parse().expect("H5TRAV_TEST_MORE must be an integer"));
    Config {
        cases: case_count * multiplier,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    }
}
