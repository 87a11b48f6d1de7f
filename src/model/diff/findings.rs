//! What h5diff has found for each object. `--json` and `H5TRAV_SUMMARY` both print these.

use super::summary::{DifferenceSummary, MaxDifference};
use crate::model::json::Name;
use crate::model::text::Escaped;
use serde::Serialize;
use serde_json::Number as JsonNumber;

/// An object, a link or an attribute.
#[derive(Clone, Debug, Serialize)]
pub struct Subject {
    pub path: Name,
    /// The path in the second file, if it is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_path: Option<Name>,
    pub attribute: Option<Name>,
}

impl Subject {
    pub fn new(paths: [&[u8]; 2], attribute: Option<&[u8]>) -> Self {
        let to_name = |name: &[u8]| Name(name.to_vec());
        Self {
            path: to_name(paths[0]),
            second_path: (paths[0] != paths[1]).then(|| to_name(paths[1])),
            attribute: attribute.map(to_name),
        }
    }

    fn format_names(&self) -> String {
        let names =
            [&self.path].into_iter().chain(&self.second_path).map(|Name(path)| match &self.attribute {
                Some(Name(attribute)) => format!("\"{} of <{}>\"", Escaped(attribute), Escaped(path)),
                None => format!("\"{}\"", Escaped(path)),
            });
        Vec::from_iter(names).join(" and ")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Values,
    Shape,
    /// The datatypes, or the object types.
    Type,
    /// The targets of two links.
    Link,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    /// The subject exists only in the file with this index.
    OnlyIn(usize),
    /// The values were not compared.
    Mismatch(Reason),
    /// The values were compared. They may all be within the tolerance.
    Compared { summary: Box<DifferenceSummary>, total_count: u64 },
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub subject: Subject,
    pub verdict: Verdict,
}

impl Finding {
    /// Returns the line of `H5TRAV_SUMMARY`, which has none for values within the tolerance.
    pub fn format_summary(&self) -> Option<String> {
        let text = match &self.verdict {
            Verdict::OnlyIn(side) => ["only in the first file", "only in the second file"][*side].to_owned(),
            Verdict::Mismatch(Reason::Link) => "the links differ".to_owned(),
            Verdict::Mismatch(_) => "not comparable".to_owned(),
            Verdict::Compared { summary, .. } if summary.element_count == 0 => return None,
            Verdict::Compared { summary, total_count } => {
                format!(
                    "{} of {total_count} elements differ{}",
                    summary.element_count,
                    summary.format_details()
                )
            }
        };
        Some(format!("{}: {text}", self.subject.format_names()))
    }
}

#[derive(Serialize)]
struct MaxDifferenceEntry {
    difference: f64,
    position: Vec<u64>,
    first: Option<JsonNumber>,
    second: Option<JsonNumber>,
}

impl MaxDifferenceEntry {
    /// JSON has no infinity, so a number beyond the range of doubles becomes the largest double.
    fn new(MaxDifference { difference, position, numbers, are_integers }: MaxDifference) -> Self {
        let [first, second] = [0, 1].map(|side| {
            let number = numbers[side];
            let magnitude = number.to_abs_integer().and_then(|magnitude| i128::try_from(magnitude).ok());
            let integer = magnitude
                .filter(|_| are_integers[side])
                .map(|value| if number.is_negative { -value } else { value });
            integer
                .and_then(JsonNumber::from_i128)
                .or_else(|| JsonNumber::from_f64(number.to_f64().clamp(f64::MIN, f64::MAX)))
        });
        Self { difference: difference.min(f64::MAX), position, first, second }
    }
}

#[derive(Serialize)]
struct ComparisonEntry {
    #[serde(flatten)]
    subject: Subject,
    reason: Reason,
    count: Option<u64>,
    total_count: Option<u64>,
    nan_mismatches: u64,
    infinity_mismatches: u64,
    max_absolute: Option<MaxDifferenceEntry>,
    max_relative: Option<MaxDifferenceEntry>,
}

/// The document that `--json` prints. docs/h5diff.md describes it.
#[derive(Default, Serialize)]
pub struct JsonReport {
    pub verdict: &'static str,
    pub exit_status: i32,
    pub files: Vec<Name>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    only_in_first: Vec<Subject>,
    only_in_second: Vec<Subject>,
    differences: Vec<ComparisonEntry>,
    within_tolerance: Vec<ComparisonEntry>,
}

impl JsonReport {
    pub fn add_finding(&mut self, Finding { subject, verdict }: Finding) {
        let (reason, summary, total_count) = match verdict {
            Verdict::OnlyIn(0) => return self.only_in_first.push(subject),
            Verdict::OnlyIn(_) => return self.only_in_second.push(subject),
            Verdict::Mismatch(reason) => (reason, DifferenceSummary::default(), None),
            Verdict::Compared { summary, total_count } => (Reason::Values, *summary, Some(total_count)),
        };
        let count = total_count.map(|_| summary.element_count);
        let [max_absolute, max_relative] = summary.maxima.map(|maximum| maximum.map(MaxDifferenceEntry::new));
        let entries = if count == Some(0) { &mut self.within_tolerance } else { &mut self.differences };
        entries.push(ComparisonEntry {
            subject,
            reason,
            count,
            total_count,
            nan_mismatches: summary.nan_count,
            infinity_mismatches: summary.infinity_count,
            max_absolute,
            max_relative,
        });
    }
}
