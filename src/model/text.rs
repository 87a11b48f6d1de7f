//! Text for messages: sizes, and names that are escaped for safe output on a terminal.

use std::fmt::{self, Write};

/// Displays printable UTF-8 unchanged, and escapes control characters and invalid bytes.
pub struct Escaped<'a>(pub &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '\'' => formatter.write_char(character)?,
                    _ => write!(formatter, "{}", character.escape_debug())?,
                }
            }
            write!(formatter, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// Formats `byte_count` with a binary unit, such as `1.5 MiB`.
pub fn format_size(byte_count: u64) -> String {
    bytesize::ByteSize(byte_count).display().iec().to_string()
}

/// Escapes `path` and returns the longest suffix that is at most `max_columns` wide.
pub fn escape_path_suffix(path: &[u8], max_columns: usize) -> String {
    let text = Escaped(&path[path.len().saturating_sub(4 * max_columns)..]).to_string();
    let mut width = 0;
    let last_omitted = text.char_indices().rev().find(|(_, character)| {
        // No character is wider than two columns.
        width += if character.is_ascii() { 1 } else { 2 };
        width > max_columns
    });
    text[last_omitted.map_or(0, |(offset, character)| offset + character.len_utf8())..].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_control_characters_and_invalid_bytes() {
        assert_eq!(Escaped(b"/a\x1b[2J\n\xff%n").to_string(), r"/a\u{1b}[2J\n\xff%n");
        assert_eq!(Escaped("/größe's\u{202e}".as_bytes()).to_string(), r"/größe's\u{202e}");
    }

    #[test]
    fn truncates_path_to_max_columns() {
        assert_eq!(escape_path_suffix(b"/group/data", 5), "/data");
        assert_eq!(escape_path_suffix("/温度計".as_bytes(), 5), "度計");
        assert_eq!(escape_path_suffix(b"/a", 80), "/a");
    }
}
