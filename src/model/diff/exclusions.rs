//! What `--exclude-path`, `--exclude-attribute`, `--ignore-path` and `--ignore-attribute` leave out.

use super::pattern::Pattern;
use crate::model::text::Escaped;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

/// Literal paths, each with whether it has matched.
#[derive(Default)]
pub struct PathSet(BTreeMap<Vec<u8>, Cell<bool>>);

impl PathSet {
    pub fn insert(&mut self, path: &[u8]) {
        self.0.insert(path.to_vec(), Cell::new(false));
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.keys().map(Vec::as_slice)
    }

    fn matches_path(&self, path: &[u8]) -> bool {
        self.0.get(path).inspect(|has_matched| has_matched.set(true)).is_some()
    }

    fn contains_descendant(&self, group_path: &[u8]) -> bool {
        let group_path = group_path.trim_suffix(b"/");
        let mut suffixes = self
            .0
            .range::<[u8], _>((Included(group_path), Unbounded))
            .map_while(|(path, _)| path.strip_prefix(group_path));
        suffixes.any(|suffix| suffix.len() > 1 && suffix[0] == b'/')
    }

    fn describe_unmatched(&self, option: &str) -> impl Iterator<Item = String> {
        let unmatched = self.0.iter().filter(|(_, has_matched)| !has_matched.get());
        unmatched.map(move |(path, _)| format!("{option} \"{}\"", Escaped(path)))
    }
}

#[derive(Default)]
pub struct Exclusions {
    /// `--exclude-path`: as in upstream, matched against the path relative to the start object.
    pub object_paths: PathSet,
    /// `--exclude-attribute`: matched against the absolute path in the first file.
    pub attribute_paths: PathSet,
    /// `--ignore-path`: matched against the absolute path in the first file.
    pub path_patterns: Vec<Pattern>,
    /// `--ignore-attribute`.
    pub attribute_patterns: Vec<Pattern>,
}

impl Exclusions {
    pub fn can_exclude_objects(&self) -> bool {
        !self.object_paths.0.is_empty() || !self.path_patterns.is_empty()
    }

    /// Every exclusion is evaluated, so that each one records its match.
    pub fn excludes_object(&self, absolute_path: &[u8], relative_path: &[u8]) -> bool {
        let is_listed = self.object_paths.matches_path(relative_path);
        self.path_patterns
            .iter()
            .fold(is_listed, |is_excluded, pattern| is_excluded | pattern.matches_path(absolute_path))
    }

    /// Whether the object at the absolute `path` is excluded from a comparison that starts at the root group.
    pub fn excludes_path_or_ancestor(&self, path: &[u8]) -> bool {
        let lengths = (1..=path.len()).filter(|&length| path.get(length).is_none_or(|&byte| byte == b'/'));
        self.can_exclude_objects()
            && lengths.into_iter().any(|length| self.excludes_object(&path[..length], &path[..length]))
    }

    pub fn excludes_attributes(&self, absolute_path: &[u8]) -> bool {
        self.attribute_paths.matches_path(absolute_path)
    }

    pub fn ignores_attribute(&self, name: &[u8]) -> bool {
        self.attribute_patterns.iter().filter(|pattern| pattern.matches_name(name)).count() > 0
    }

    /// Whether any literal path matches a descendant of the group with these paths.
    pub fn excludes_descendant(&self, absolute_path: &[u8], relative_path: &[u8]) -> bool {
        self.object_paths.contains_descendant(relative_path)
            || self.attribute_paths.contains_descendant(absolute_path)
    }

    /// Returns the option and the value of each exclusion that has matched nothing.
    pub fn describe_unmatched(&self) -> impl Iterator<Item = String> {
        let patterns = self
            .path_patterns
            .iter()
            .chain(&self.attribute_patterns)
            .filter(|pattern| !pattern.has_matched());
        (self.object_paths.describe_unmatched("--exclude-path"))
            .chain(self.attribute_paths.describe_unmatched("--exclude-attribute"))
            .chain(patterns.map(|pattern| pattern.description().to_owned()))
    }
}
