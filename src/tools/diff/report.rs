//! h5diff's output about objects, and the accumulated outcome of the comparison.

use crate::host::diagnostics::{print_diagnostic, report_error};
use crate::host::terminal::print_parts;
use crate::model::diff::findings::{Finding, JsonReport, Subject, Verdict};
use crate::model::diff::options::Verbosity;
use crate::model::text::Escaped;
use crate::model::{Error, Result};
use std::ffi::{CStr, CString};
use std::mem;

#[derive(Clone, Copy, Default)]
pub struct Outcome {
    /// The number of differing elements, links and committed datatypes.
    pub difference_count: u64,
    /// Whether a path or an attribute exists in only one file.
    pub has_unpaired_names: bool,
    /// Whether two objects differ in object type, dimensions or datatype class.
    pub has_mismatch: bool,
    /// Whether any pair was reported as "not comparable".
    pub is_incomparable: bool,
    /// Whether any read failed.
    pub has_failed: bool,
}

impl Outcome {
    pub fn has_differences(&self) -> bool {
        self.difference_count > 0 || self.has_unpaired_names || self.has_mismatch
    }
}

#[derive(Default)]
pub struct Reporter {
    /// The verbosity from the options, except during a silent comparison.
    pub verbosity: Verbosity,
    pub outcome: Outcome,
    /// The number of diagnostics: all that `-v` would print, apart from object names and difference counts.
    pub diagnostic_count: u64,
    /// The number of pairs that are "not comparable".
    pub mismatch_count: u64,
    /// Whether a group or an object header could not be read.
    pub has_traversal_failed: bool,
    last_failed_path: Option<CString>,
    /// The findings and warnings so far, with `--json`.
    pub json_report: JsonReport,
}

/// The state of a [`Reporter`] before a silent comparison.
pub struct SavedReporter(Verbosity, Outcome, [u64; 2]);

impl Reporter {
    pub fn new(verbosity: Verbosity) -> Self {
        Self { verbosity, ..Self::default() }
    }

    pub fn enter_silent_mode(&mut self) -> SavedReporter {
        let verbosity = mem::replace(&mut self.verbosity, Verbosity::new_quiet());
        SavedReporter(verbosity, mem::take(&mut self.outcome), [self.diagnostic_count, self.mismatch_count])
    }

    /// Restores the saved state, and returns the outcome of the silent comparison. Only `has_failed` carries
    /// over to this reporter's outcome.
    pub fn exit_silent_mode(&mut self, SavedReporter(verbosity, outcome, counts): SavedReporter) -> Outcome {
        let silent_outcome = mem::replace(&mut self.outcome, outcome);
        self.outcome.has_failed |= silent_outcome.has_failed;
        self.verbosity = verbosity;
        [self.diagnostic_count, self.mismatch_count] = counts;
        silent_outcome
    }

    pub fn add_differences(&mut self, count: u64) {
        self.outcome.difference_count = self.outcome.difference_count.saturating_add(count);
    }

    pub fn record_incomparable_pair(&mut self) {
        self.outcome.is_incomparable = true;
        self.outcome.has_mismatch = true;
        self.diagnostic_count += 1;
        self.mismatch_count += 1;
    }

    /// Records an incomparable pair. With `-c` or `-v`, prints a line that ends with `reason`.
    pub fn report_incomparable_pair(&mut self, reason: &[&[u8]]) {
        if self.verbosity.lists_incomparable() {
            print_parts(&[b"Not comparable: ", &reason.concat(), b"\n"]);
        }
        self.record_incomparable_pair();
    }

    /// Reports the object at `path`, or its `attribute`, which exists only in the file `side`.
    pub fn report_unpaired_name(&mut self, side: usize, path: &CStr, attribute: Option<&CStr>) {
        self.outcome.has_unpaired_names = true;
        self.report_finding([path; 2], attribute, Verdict::OnlyIn(side));
    }

    /// Reports `error` if it affects only the object at `path`, and propagates it otherwise.
    pub fn report_error(&mut self, path: &CStr, error: Error) -> Result<()> {
        if !error.kind().is_recoverable() {
            return Err(error);
        }
        self.outcome.has_failed = true;
        self.diagnostic_count += 1;
        // An object that cannot be opened fails twice, for its values and for its attributes. Report it once.
        if self.last_failed_path.as_deref() != Some(path) {
            self.last_failed_path = Some(path.to_owned());
            report_error(&error);
        }
        Ok(())
    }

    /// Passes a finding about the objects at `paths`, or their `attribute`, to `H5TRAV_SUMMARY` and `--json`.
    pub fn report_finding(&mut self, paths: [&CStr; 2], attribute: Option<&CStr>, verdict: Verdict) {
        if !self.verbosity.reports_findings() {
            return;
        }
        let finding = Finding {
            subject: Subject::new(paths.map(CStr::to_bytes), attribute.map(CStr::to_bytes)),
            verdict,
        };
        if let Some(line) = finding.format_summary().filter(|_| self.verbosity.prints_summary) {
            print_diagnostic(format_args!("{line}"));
        }
        if self.verbosity.prints_json {
            self.json_report.add_finding(finding);
        }
    }

    /// Fails the comparison for the link at `path`, because of `--no-dangling-links`.
    pub fn reject_dangling_link(&mut self, path: &[u8]) {
        self.outcome.has_failed = true;
        let message = format!("\"{}\" is a dangling link", Escaped(path));
        if self.verbosity.prints_json && self.json_report.errors.last() != Some(&message) {
            self.json_report.errors.push(message);
        }
    }

    pub fn report_warning(&mut self, message: String) {
        print_diagnostic(format_args!("{message}"));
        self.json_report.warnings.push(message);
    }

    /// Prints a line that upstream prints even with `-q`.
    pub fn print_unless_json(&self, parts: &[&[u8]]) {
        if !self.verbosity.prints_json {
            print_parts(parts);
        }
    }

    pub fn print_if_verbose(&self, parts: &[&[u8]]) {
        if self.verbosity.is_verbose {
            print_parts(parts);
        }
    }

    /// Prints a line such as `dataset: </a> and </b>`.
    pub fn print_names(&self, label: &str, names: [&CStr; 2]) {
        let separator = if self.verbosity.level >= 1 && label != "attribute" { "\n" } else { "" };
        let prefix = format!("{separator}{label:7}: <");
        print_parts(&[prefix.as_bytes(), names[0].to_bytes(), b"> and <", names[1].to_bytes(), b">\n"]);
    }

    /// Prints the names before values are compared, if the differences will be listed under them.
    pub fn print_values_header(&self, label: &str, names: [&CStr; 2]) {
        if self.verbosity.lists_values() {
            self.print_names(label, names);
        }
    }

    /// Prints `difference_count` after values were compared, preceded by `names` unless they were already
    /// printed.
    pub fn print_values_footer(&self, label: &str, names: [&CStr; 2], difference_count: u64) {
        if self.verbosity.lists_values() {
            print_count(difference_count);
        } else if difference_count > 0 && !self.verbosity.is_quiet {
            self.print_names(label, names);
            print_count(difference_count);
        }
    }

    /// Prints the result for groups, committed datatypes or links. Only `-v` prints `difference_count`.
    pub fn print_result(&self, label: &str, paths: [&CStr; 2], difference_count: u64) {
        if self.verbosity.is_verbose || (difference_count > 0 && !self.verbosity.is_quiet) {
            self.print_names(label, paths);
        }
        if self.verbosity.is_verbose {
            print_count(difference_count);
        }
    }
}

pub fn print_count(difference_count: u64) {
    print_parts(&[format!("{difference_count} differences found\n").as_bytes()]);
}

/// Prints a row of a `-v` table: `name`, and which files contain it.
pub fn print_table_row(name: &[u8], is_present: [bool; 2]) {
    let [first, second] = is_present.map(|is_present| if is_present { b"x" } else { b" " });
    print_parts(&[
        b"    ",
        first,
        b"      ",
        second,
        b"    ",
        name,
        &[b' '; 15][name.len().min(15)..],
        b"\n",
    ]);
}
