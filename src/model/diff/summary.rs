//! Statistics about the differences between two sets of values.

use super::limit::{WideFloat, subtract_wide};
use super::number_columns::ColumnExtremes;
use super::plan::FormatPair;
use crate::model::datatype::numbers::Number;
use crate::model::format::decimal;

/// The largest difference, and the first pair of numbers that has it.
#[derive(Clone, Debug, PartialEq)]
pub struct MaxDifference {
    pub difference: f64,
    pub position: Vec<u64>,
    pub numbers: [Number; 2],
    pub are_integers: [bool; 2],
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DifferenceSummary {
    /// The number of elements that differ in at least one field.
    pub element_count: u64,
    /// The number of pairs of numbers of which exactly one is NaN.
    pub nan_count: u64,
    /// The number of other unequal pairs with an infinity.
    pub infinity_count: u64,
    /// The largest absolute and the largest relative difference of finite numbers, also of those within the
    /// tolerance. A pair whose first number is 0 has no relative difference.
    pub maxima: [Option<MaxDifference>; 2],
}

/// Returns the results of [`compute_differences`] to within a few ULPs, unless that needs big integers.
pub fn estimate_differences(numbers: [Number; 2]) -> Option<[f64; 2]> {
    let [first, second] = numbers.map(WideFloat::from_number);
    let difference = subtract_wide::<true>(first, second);
    let absolute = difference.high.abs();
    (absolute.is_normal() && difference.error <= absolute * f64::EPSILON)
        .then(|| [absolute, absolute / (first.high + first.low).abs()])
}

/// Returns the absolute difference of two numbers, and their difference relative to the first.
pub fn compute_differences([first, second]: [Number; 2]) -> [f64; 2] {
    estimate_differences([first, second]).unwrap_or_else(|| {
        match (first.abs_diff(second), first.to_abs_ratio()) {
            _ if first == second || (first.is_zero() && second.is_zero()) => [0.0; 2],
            (Some(difference), _) if first.is_zero() => [difference.to_f64(), f64::INFINITY],
            (Some(difference), Some(magnitude)) => {
                [difference.to_f64(), difference.divide_by(&magnitude).to_f64()]
            }
            _ => [f64::INFINITY; 2],
        }
    })
}

/// Replaces `maximum` if `difference` is larger, or is equal and has an earlier position.
fn update_maximum(
    maximum: &mut Option<MaxDifference>,
    difference: f64,
    create_candidate: impl FnOnce() -> MaxDifference,
) {
    if difference > 0.0 && maximum.as_ref().is_none_or(|maximum| difference >= maximum.difference) {
        let candidate = create_candidate();
        if maximum
            .as_ref()
            .is_none_or(|maximum| difference > maximum.difference || candidate.position < maximum.position)
        {
            *maximum = Some(candidate);
        }
    }
}

impl DifferenceSummary {
    /// Records two numbers, whether or not they are within the tolerance.
    pub(super) fn record_numbers(
        &mut self,
        formats: FormatPair,
        numbers: [Number; 2],
        get_position: impl Fn() -> Vec<u64>,
    ) {
        let [first, second] = numbers;
        if first.is_nan() || second.is_nan() {
            self.nan_count += u64::from(first.is_nan() != second.is_nan());
        } else if !first.is_finite() || !second.is_finite() {
            self.infinity_count += u64::from(first != second);
        } else {
            let are_integers = formats.0.map(|format| !format.is_float());
            let maximum_count = if first.is_zero() { 1 } else { 2 };
            for (maximum, difference) in
                self.maxima.iter_mut().zip(compute_differences(numbers)).take(maximum_count)
            {
                update_maximum(maximum, difference, || MaxDifference {
                    difference,
                    position: get_position(),
                    numbers,
                    are_integers,
                });
            }
        }
    }

    pub(super) fn record_extremes(
        &mut self,
        formats: FormatPair,
        extremes: ColumnExtremes,
        get_numbers: impl Fn(usize) -> [Number; 2],
        get_position: impl Fn(usize) -> Vec<u64>,
    ) {
        self.nan_count += extremes.nan_count;
        self.infinity_count += extremes.infinity_count;
        let are_integers = formats.0.map(|format| !format.is_float());
        for (maximum, (difference, index)) in self.maxima.iter_mut().zip(extremes.maxima) {
            update_maximum(maximum, difference, || MaxDifference {
                difference,
                position: get_position(index),
                numbers: get_numbers(index),
                are_integers,
            });
        }
        for index in extremes.unmeasured_indexes {
            self.record_numbers(formats, get_numbers(index), || get_position(index));
        }
    }

    /// Turns the summary of one element into that of `count` elements with the same values.
    pub fn repeat_element(&mut self, count: u64) {
        for total in [&mut self.element_count, &mut self.nan_count, &mut self.infinity_count] {
            *total = total.saturating_mul(count);
        }
    }

    pub fn merge_summary(&mut self, other: Self) {
        self.element_count = self.element_count.saturating_add(other.element_count);
        self.nan_count = self.nan_count.saturating_add(other.nan_count);
        self.infinity_count = self.infinity_count.saturating_add(other.infinity_count);
        for (maximum, other_maximum) in self.maxima.iter_mut().zip(other.maxima) {
            if let Some(candidate) = other_maximum {
                update_maximum(maximum, candidate.difference, || candidate);
            }
        }
    }

    /// Returns a message suffix with the maximum differences and the numbers of NaN and infinity mismatches.
    /// It is empty if no numbers differ.
    pub fn format_details(&self) -> String {
        let maxima = ["absolute", "relative"].into_iter().zip(&self.maxima).filter_map(|(label, maximum)| {
            let MaxDifference { difference, position, .. } = maximum.as_ref()?;
            let mut text = format!("maximum {label} difference ").into_bytes();
            decimal::write_general(&mut text, *difference, 6);
            Some(format!("{} at {position:?}", String::from_utf8_lossy(&text)))
        });
        let counts = [("NaN", self.nan_count), ("infinity", self.infinity_count)];
        let counts = counts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(label, count)| format!("{label} mismatches: {count}"));
        maxima
            .chain(counts)
            .enumerate()
            .map(|(index, part)| format!("{} {part}", if index == 0 { ';' } else { ',' }))
            .collect()
    }
}
