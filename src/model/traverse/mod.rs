//! Traversal of a graph of groups, and the tables that a traversal builds.

pub mod eviction;
pub mod files;
pub mod followed_links;
pub mod index;
pub mod links;
pub mod lookahead;
pub mod object_set;
pub mod objects;
pub mod paths;
pub mod read_ahead;
pub mod row_index;
pub mod walker;
