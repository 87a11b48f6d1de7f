//! What the JSON reports of the tools share.

use serde::ser::{Serialize, SerializeMap, Serializer};

/// An HDF5 name or a file name: a string if it is UTF-8, and otherwise `{"text": ..., "hex": ...}`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Name(pub Vec<u8>);

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(&self.0) {
            return serializer.serialize_str(text);
        }
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("text", &String::from_utf8_lossy(&self.0))?;
        map.serialize_entry("hex", &String::from_iter(self.0.iter().map(|byte| format!("{byte:02x}"))))?;
        map.end()
    }
}
