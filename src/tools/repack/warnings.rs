//! Warnings about unexpected differences between the input and the output. They are printed at the end: one line for
//! each kind, or with `-v` for each object.

use crate::host::diagnostics::print_diagnostic;
use crate::model::text::Escaped;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Warning {
    RemainsVirtual,
    StoresVirtualValues,
    DanglingLink,
    CopiedAsRawChunks,
    RequestNotApplied,
    KeepsDatatype,
    BrokenReference,
}

impl Warning {
    fn get_description(self) -> &'static str {
        match self {
            Self::RemainsVirtual => "remains a virtual dataset",
            Self::StoresVirtualValues => "is a virtual dataset, but the copy stores its values",
            Self::DanglingLink => "is an external link that dangles in the copy",
            Self::CopiedAsRawChunks => "is copied as raw chunks",
            Self::RequestNotApplied => "is copied without some of the requested -f and -l settings",
            Self::BrokenReference => "has a reference that is written as null",
            Self::KeepsDatatype => "keeps its datatype despite -n",
        }
    }
}

#[derive(Default)]
struct Occurrences {
    messages: Vec<String>,
    last_path: Vec<u8>,
    omitted_count: u64,
}

pub struct Warnings {
    occurrences: BTreeMap<Warning, Occurrences>,
    lists_every_object: bool,
}

impl Warnings {
    pub fn new(lists_every_object: bool) -> Self {
        Self { occurrences: BTreeMap::new(), lists_every_object }
    }

    /// Records `warning` for the object at `path`, unless that was also the last object with this warning.
    pub fn record_warning(&mut self, warning: Warning, path: Vec<u8>, cause: &str) {
        let occurrences = self.occurrences.entry(warning).or_default();
        if occurrences.messages.is_empty() || (self.lists_every_object && occurrences.last_path != path) {
            occurrences.messages.push(format!(
                "\"{}\" {}: {cause}",
                Escaped(&path),
                warning.get_description()
            ));
        } else {
            occurrences.omitted_count += u64::from(occurrences.last_path != path);
        }
        occurrences.last_path = path;
    }

    pub fn contains(&self, warning: Warning) -> bool {
        self.occurrences.contains_key(&warning)
    }

    pub fn print_warnings(&self) {
        for Occurrences { messages, omitted_count, .. } in self.occurrences.values() {
            let suffix = (*omitted_count > 0).then(|| format!(" (and {omitted_count} more, which -v lists)"));
            messages.iter().for_each(|message| {
                print_diagnostic(format_args!("{message}{}", suffix.as_deref().unwrap_or("")))
            });
        }
    }
}
