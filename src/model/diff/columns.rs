//! Compares a block of plain values column by column: one field of all values at a time.

use super::number_columns::{NumberColumn, find_extremes, mark_differences};
use super::plan::{BLOCK_LENGTH, FormatPair, PlanNode};
use super::summary::DifferenceSummary;
use super::tolerance::Tolerance;
use crate::model::datatype::descriptor::{Member, PlainSlice, TypeClass, TypeDescriptor};

/// One field of several values, which are `stride` bytes apart. The first field starts at `bytes[0]`.
#[derive(Clone, Copy)]
struct Column<'a> {
    descriptor: &'a TypeDescriptor,
    bytes: &'a [u8],
    stride: usize,
}

impl<'a> Column<'a> {
    fn get_field(&self, index: usize) -> PlainSlice<'a> {
        PlainSlice(self.descriptor, &self.bytes[index * self.stride..][..self.descriptor.size()])
    }
}

/// Which values of the block the fields of a column belong to.
#[derive(Clone, Copy)]
struct Rows {
    length: usize,
    /// Set if all fields are elements of one value. Otherwise field `n` belongs to value `n`.
    value_index: Option<usize>,
}

/// Maps the index of a value in the block to its position in the dataset.
pub type GetPosition<'a> = &'a dyn Fn(usize) -> Vec<u64>;

pub(super) struct BlockComparison<'a> {
    tolerance: &'a Tolerance,
    summary: Option<(&'a mut DifferenceSummary, GetPosition<'a>)>,
    pub difference_count: u64,
    /// 1 for each value that differs in any field.
    pub value_verdicts: [u8; BLOCK_LENGTH],
}

impl<'a> BlockComparison<'a> {
    /// Compares `blocks`, and adds their differences to `summary` if it is given.
    pub fn compare_blocks(
        node: &PlanNode,
        blocks: [PlainSlice; 2],
        tolerance: &'a Tolerance,
        summary: Option<(&'a mut DifferenceSummary, GetPosition<'a>)>,
    ) -> Self {
        let mut comparison =
            Self { tolerance, summary, difference_count: 0, value_verdicts: [0; BLOCK_LENGTH] };
        let columns = blocks.map(|PlainSlice(descriptor, bytes)| Column {
            descriptor,
            bytes,
            stride: descriptor.size(),
        });
        comparison.compare_columns(
            node,
            columns,
            Rows { length: blocks[0].1.len() / columns[0].stride, value_index: None },
        );
        if let Some((summary, _)) = &mut comparison.summary {
            summary.element_count += count_marks(&comparison.value_verdicts);
        }
        comparison
    }

    fn mark_values(&mut self, verdicts: &[u8], rows: Rows) {
        match rows.value_index {
            Some(index) => self.value_verdicts[index] |= u8::from(verdicts.contains(&1)),
            None => self.value_verdicts.iter_mut().zip(verdicts).for_each(|(any, verdict)| *any |= verdict),
        }
    }

    /// Compares the numbers at `offsets` in the fields of `columns`, and returns the verdict for each.
    fn compare_numbers(
        &mut self,
        formats: FormatPair,
        columns: [Column; 2],
        offsets: [usize; 2],
        rows: Rows,
    ) -> [u8; BLOCK_LENGTH] {
        let columns = [0, 1].map(|side| NumberColumn {
            format: formats.0[side],
            bytes: &columns[side].bytes[offsets[side]..],
            stride: columns[side].stride,
        });
        let mut verdicts = [0; BLOCK_LENGTH];
        mark_differences(
            columns,
            self.tolerance.build_test(formats.get_epsilon()),
            &mut verdicts[..rows.length],
        );
        if let Some((summary, get_position)) = &mut self.summary {
            let get_numbers = |index| columns.map(|column| column.get_number(index));
            let get_position = |index| get_position(rows.value_index.unwrap_or(index));
            summary.record_extremes(formats, find_extremes(columns, rows.length), get_numbers, get_position);
        }
        verdicts
    }

    fn compare_arrays(
        &mut self,
        node: &PlanNode,
        columns: [Column; 2],
        element_types: [&TypeDescriptor; 2],
        rows: Rows,
    ) {
        let array_length = columns[0].descriptor.size() / element_types[0].size();
        let get_elements = |side: usize, row_index: usize, element_index: usize, stride| Column {
            descriptor: element_types[side],
            bytes: &columns[side].bytes
                [row_index * columns[side].stride + element_index * element_types[side].size()..],
            stride,
        };
        // Longer columns are faster, so use either each array, or one element of all arrays, as a column.
        if array_length < rows.length {
            for index in 0..array_length {
                self.compare_columns(
                    node,
                    [0, 1].map(|side| get_elements(side, 0, index, columns[side].stride)),
                    rows,
                );
            }
            return;
        }
        for row_index in 0..rows.length {
            for start in (0..array_length).step_by(BLOCK_LENGTH) {
                let elements =
                    [0, 1].map(|side| get_elements(side, row_index, start, element_types[side].size()));
                let length = BLOCK_LENGTH.min(array_length - start);
                self.compare_columns(
                    node,
                    elements,
                    Rows { length, value_index: rows.value_index.or(Some(row_index)) },
                );
            }
        }
    }

    fn compare_columns(&mut self, node: &PlanNode, columns: [Column; 2], rows: Rows) {
        let mut verdicts = [0; BLOCK_LENGTH];
        match (node, columns.map(|column| column.descriptor.class())) {
            (PlanNode::Numbers(formats), _) => {
                verdicts = self.compare_numbers(*formats, columns, [0; 2], rows);
                self.difference_count += count_marks(&verdicts);
            }
            (PlanNode::Complex(formats), _) => {
                let [real, imaginary] = [[0; 2], formats.0.map(|format| format.size())]
                    .map(|offsets| self.compare_numbers(*formats, columns, offsets, rows));
                verdicts = std::array::from_fn(|index| real[index] | imaginary[index]);
                self.difference_count += count_marks(&verdicts);
            }
            (PlanNode::Members(nodes), [TypeClass::Compound(first), TypeClass::Compound(second)]) => {
                for (first_member, (second_index, node)) in first.iter().zip(nodes) {
                    let members: [&Member; 2] = [first_member, &second[*second_index]];
                    let member_columns = [0, 1].map(|side| Column {
                        descriptor: &members[side].descriptor,
                        bytes: &columns[side].bytes[members[side].offset..],
                        ..columns[side]
                    });
                    self.compare_columns(node, member_columns, rows);
                }
            }
            (PlanNode::Elements(plan), [TypeClass::Array(first, _), TypeClass::Array(second, _)]) => {
                self.compare_arrays(&plan.node, columns, [first, second], rows)
            }
            _ => {
                let is_same_type = columns[0].descriptor == columns[1].descriptor;
                for (index, verdict) in verdicts[..rows.length].iter_mut().enumerate() {
                    let pair = columns.map(|column| column.get_field(index));
                    if !is_same_type || pair[0].1 != pair[1].1 {
                        let count = node
                            .compare_value(pair, self.tolerance, 0, &mut ())
                            .expect("plain values have no references");
                        self.difference_count += count;
                        *verdict = u8::from(count > 0);
                    }
                }
            }
        }
        self.mark_values(&verdicts[..rows.length], rows);
    }
}

fn count_marks(verdicts: &[u8; BLOCK_LENGTH]) -> u64 {
    verdicts.iter().map(|&verdict| u16::from(verdict)).sum::<u16>().into()
}
