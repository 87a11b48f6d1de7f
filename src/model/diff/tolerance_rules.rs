//! Selects the tolerance for a path, from `--atol` and `--rtol`.

use super::pattern::Pattern;
use super::tolerance::{Decimal, Tolerance};
use std::cell::RefCell;
use std::rc::Rc;

/// One `--atol` or `--rtol` option.
pub struct ToleranceRule {
    /// `None` matches every path.
    pub pattern: Option<Pattern>,
    pub is_relative: bool,
    pub value: Decimal,
}

/// Identifies a tolerance among those of one [`ToleranceRules`].
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ToleranceId(u32);

/// The indexes of the absolute rule and of the relative rule that apply to a path.
type RuleIndexes = [Option<usize>; 2];

pub struct ToleranceRules {
    rules: Vec<ToleranceRule>,
    /// The tolerances that have been selected, starting with the one for paths that no rule matches.
    tolerances: RefCell<Vec<(RuleIndexes, Rc<Tolerance>)>>,
}

impl Default for ToleranceRules {
    fn default() -> Self {
        Self::new(Tolerance::default(), Vec::new())
    }
}

impl ToleranceRules {
    pub fn new(default_tolerance: Tolerance, rules: Vec<ToleranceRule>) -> Self {
        Self { rules, tolerances: RefCell::new(vec![([None; 2], default_tolerance.into())]) }
    }

    pub fn iter_patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.rules.iter().filter_map(|rule| rule.pattern.as_ref())
    }

    pub fn depends_on_path(&self) -> bool {
        self.iter_patterns().next().is_some()
    }

    /// Returns the tolerance for the object at the absolute `path`, and for its attributes.
    pub fn select_tolerance(&self, path: &[u8]) -> (ToleranceId, Rc<Tolerance>) {
        let mut rule_indexes = [None; 2];
        for (index, rule) in self.rules.iter().enumerate() {
            if rule.pattern.as_ref().is_none_or(|pattern| pattern.matches_path(path)) {
                rule_indexes[usize::from(rule.is_relative)] = Some(index);
            }
        }
        let mut tolerances = self.tolerances.borrow_mut();
        let position =
            tolerances.iter().position(|(indexes, _)| *indexes == rule_indexes).unwrap_or_else(|| {
                let [absolute, relative] =
                    rule_indexes.map(|index| index.map_or_default(|index| self.rules[index].value.clone()));
                tolerances.push((rule_indexes, Tolerance::from_decimals(&absolute, &relative).into()));
                tolerances.len() - 1
            });
        (ToleranceId(position as u32), tolerances[position].1.clone())
    }
}
