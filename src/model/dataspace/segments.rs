//! Any hyperslab selection, as a sequence of regular selections.
//!
//! libhdf5 orders the elements of a selection by their coordinates, in row-major order. The *ordinal* of an
//! element is its position in that order. A *segment* is a regular selection whose ordinals are consecutive.
//! Two blocks that lie side by side interleave, so each of their rows is a segment:
//!
//! ```text
//! 0 1 . . 2      segments: {0 1} {2} {3 4} {5} {6 7 8 9}
//! 3 4 . . 5
//! . 6 7 . .
//! . 8 9 . .
//! ```

use super::selection::{Hyperslab, Selection};
use super::tiles::{Tile, count_elements};
use crate::model::{OutOfMemory, TryGrow};

#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub first_ordinal: u64,
    pub selection: Selection,
}

impl Segment {
    /// Returns the ordinal that follows the last element.
    pub fn get_end_ordinal(&self) -> u64 {
        self.first_ordinal.saturating_add(count_elements(self.selection.dims()))
    }
}

pub fn number_segments(selections: impl IntoIterator<Item = Selection>) -> Vec<Segment> {
    let segments = selections.into_iter().scan(0, |next_ordinal, selection| {
        let segment = Segment { first_ordinal: *next_ordinal, selection };
        *next_ordinal = segment.get_end_ordinal();
        Some(segment)
    });
    segments.collect()
}

/// Returns the segments of the union of `blocks`, which must be disjoint and have the same rank.
pub fn split_into_segments(blocks: &[Tile]) -> Result<Vec<Segment>, OutOfMemory> {
    let hyperslabs = split_axis(blocks.iter().collect(), 0)?;
    Ok(number_segments(hyperslabs.iter().map(|per_axis| Selection::from_hyperslabs(per_axis))))
}

/// Returns the hyperslabs of each segment of `blocks`, for the axes from `axis` on.
fn split_axis(mut blocks: Vec<&Tile>, axis: usize) -> Result<Vec<Vec<Hyperslab>>, OutOfMemory> {
    if blocks.first().is_some_and(|block| axis == block.start.len()) {
        return Ok(vec![Vec::new()]);
    }
    let get_end = |block: &Tile| block.start[axis].saturating_add(block.shape[axis]);
    let mut boundaries = Vec::from_iter(blocks.iter().flat_map(|block| [block.start[axis], get_end(block)]));
    boundaries.sort_unstable();
    boundaries.dedup();
    blocks.sort_by_key(|block| block.start[axis]);
    let mut pending_blocks = blocks.into_iter().peekable();
    let (mut active_blocks, mut segments) = (Vec::<&Tile>::new(), Vec::new());
    for &[start, end] in boundaries.array_windows() {
        active_blocks.retain(|block| get_end(block) > start);
        active_blocks
            .extend(std::iter::from_fn(|| pending_blocks.next_if(|block| block.start[axis] == start)));
        if active_blocks.is_empty() {
            continue;
        }
        let inner_segments = split_axis(active_blocks.clone(), axis + 1)?;
        let step = if inner_segments.len() == 1 { end - start } else { 1 };
        for row_start in (start..end).step_by(step as usize) {
            for inner in &inner_segments {
                segments.try_push([&[[row_start, 1, step, 1]], &inner[..]].concat())?;
            }
        }
    }
    Ok(segments)
}
