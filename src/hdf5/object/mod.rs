//! Operations common to all object types: headers, properties, attributes, links and references.

pub mod attribute;
pub mod creation;
pub mod header;
pub mod location;
pub mod properties;
pub mod reference;
pub mod tokens;
