//! Selections of a dataspace, and their division into tiles.

pub mod overlap;
pub mod pieces;
pub mod segments;
pub mod selection;
pub mod tiles;
