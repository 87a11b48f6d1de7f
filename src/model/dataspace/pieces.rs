//! Splits a tile into pieces whose size can change from one piece to the next.

use super::tiles::{Tile, count_elements};

/// A position in a tile that is divided into a grid of cells.
pub struct PieceCursor<'a> {
    tile: &'a Tile,
    cell_shape: &'a [u64],
    /// The number of cells along each axis.
    grid_dims: Vec<u64>,
    /// The row-major index of the next cell.
    cell_index: u64,
}

impl<'a> PieceCursor<'a> {
    pub fn new(tile: &'a Tile, cell_shape: &'a [u64]) -> Self {
        let grid_dims =
            Vec::from_iter(tile.shape.iter().zip(cell_shape).map(|(length, &step)| length.div_ceil(step)));
        Self { tile, cell_shape, grid_dims, cell_index: 0 }
    }

    /// Returns the next cells in row-major order: as many as form a tile of at most `max_length` elements, but at
    /// least one.
    pub fn take_piece(&mut self, max_length: u64) -> Option<Tile> {
        let mut remaining_factor = (max_length / count_elements(self.cell_shape)).max(1);
        let (mut piece, mut index, mut cell_count) = (self.tile.clone(), self.cell_index, 1);
        for (axis, &grid_length) in self.grid_dims.iter().enumerate().rev() {
            let position = index.checked_rem(grid_length)?;
            let length = remaining_factor.min(grid_length - position);
            remaining_factor = if length == grid_length { remaining_factor / length } else { 1 };
            (index, cell_count) = (index / grid_length, cell_count * length);
            let offset = position * self.cell_shape[axis];
            piece.start[axis] += offset;
            piece.shape[axis] = (length * self.cell_shape[axis]).min(self.tile.shape[axis] - offset);
        }
        self.cell_index += cell_count;
        (index == 0).then_some(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::create_seeded_config;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(create_seeded_config(256))]
        #[test]
        fn pieces_cover_the_cells_in_order(
            axes in prop::collection::vec((0..9u64, 1..9u64, 1..4u64), 0..4),
            max_lengths in prop::collection::vec(1..200u64, 1..5),
        ) {
            let (start, shape, cell_shape): (Vec<_>, Vec<_>, Vec<_>) = axes.into_iter().collect();
            let tile = Tile { start, shape };
            let (mut cursor, mut cells) = (PieceCursor::new(&tile, &cell_shape), Vec::new());
            for &max_length in max_lengths.iter().cycle() {
                let Some(piece) = cursor.take_piece(max_length) else { break };
                prop_assert!(count_elements(&piece.shape) <= max_length.max(count_elements(&cell_shape)));
                cells.extend(piece.split_into_tiles(&cell_shape));
            }
            prop_assert_eq!(cells, Vec::from_iter(tile.split_into_tiles(&cell_shape)));
        }
    }
}
