//! h5diff's options.

use super::exclusions::Exclusions;
use super::tolerance_rules::ToleranceRules;
use crate::model::dataspace::selection::Subset;

/// The options that select what is printed.
#[derive(Clone, Copy, Default)]
pub struct Verbosity {
    pub is_quiet: bool,
    /// `--report`.
    pub is_report_mode: bool,
    pub is_verbose: bool,
    /// The level of `-v1`, `-v2` or `-v3`.
    pub level: u64,
    /// `--compare`.
    pub is_compare_mode: bool,
    /// `H5TRAV_SUMMARY`.
    pub prints_summary: bool,
    /// `--json`, which implies `is_quiet`.
    pub prints_json: bool,
}

impl Verbosity {
    pub fn new_quiet() -> Self {
        Self { is_quiet: true, ..Self::default() }
    }

    pub fn reports_findings(&self) -> bool {
        self.prints_summary || self.prints_json
    }

    /// Whether each difference is printed, with the name of each dataset and attribute.
    pub fn lists_values(&self) -> bool {
        self.is_verbose || self.is_report_mode
    }

    pub fn lists_incomparable(&self) -> bool {
        self.is_verbose || self.is_compare_mode
    }
}

#[derive(Default)]
pub struct DiffOptions {
    pub verbosity: Verbosity,
    pub tolerances: ToleranceRules,
    pub exclusions: Exclusions,
    /// `--count`: the maximum number of differences to count in each dataset or attribute.
    pub max_difference_count: Option<u64>,
    pub follows_links: bool,
    pub rejects_dangling_links: bool,
    pub subsets: [Option<Subset>; 2],
}

impl DiffOptions {
    /// Returns upstream's error message if mutually exclusive options are set.
    pub fn find_conflict(&self) -> Option<&'static str> {
        if self.verbosity.is_quiet && self.verbosity.lists_values() {
            return Some("-q (quiet mode) cannot be added to verbose or report modes");
        }
        (self.rejects_dangling_links && !self.follows_links)
            .then_some("--no-dangling-links must be used along with --follow-symlinks option.")
    }

    /// Returns the option and the value of each exclusion and tolerance whose path has matched nothing.
    pub fn describe_unmatched(&self) -> impl Iterator<Item = String> {
        let patterns = self.tolerances.iter_patterns().filter(|pattern| !pattern.has_matched());
        self.exclusions.describe_unmatched().chain(patterns.map(|pattern| pattern.description().to_owned()))
    }

    pub fn has_subsets(&self) -> bool {
        self.subsets.iter().any(Option::is_some)
    }
}
