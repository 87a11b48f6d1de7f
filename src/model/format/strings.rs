//! Quotes and escapes strings.

use crate::model::datatype::descriptor::{TypeClass, ValueSlice};
use std::io::Write;

#[derive(Clone, Copy, Debug, Default)]
pub struct Quoting {
    /// Whether quotes and control characters are escaped with a backslash.
    pub uses_escapes: bool,
    /// A longer run of one character is printed as `'c' repeats N times`. 0 disables this.
    pub max_run_length: usize,
}

impl Quoting {
    #[inline]
    pub fn write_character(self, output: &mut Vec<u8>, byte: u8) {
        match b"\"\\\x08\x0c\n\r\t".iter().position(|&special| special == byte) {
            Some(index) if self.uses_escapes => output.extend([b'\\', b"\"\\bfnrt"[index]]),
            Some(_) if b"\n\r".contains(&byte) => output.extend([byte].into_iter().chain([b' '; 11])),
            None if !(b' '..=b'~').contains(&byte) => _ = write!(output, "\\{byte:03o}"),
            _ => output.push(byte),
        }
    }

    /// Appends `string` to `output` in quotes.
    pub fn write_string(self, output: &mut Vec<u8>, string: &[u8]) {
        let start = output.len();
        let mut is_quote_open = false;
        for run in string.chunk_by(|left, right| left == right) {
            let is_abbreviated = (1..run.len()).contains(&self.max_run_length);
            if is_abbreviated || !is_quote_open {
                output.extend(is_quote_open.then_some(b'"'));
                output.extend((output.len() > start).then_some(b' '));
                output.push(if is_abbreviated { b'\'' } else { b'"' });
            }
            is_quote_open = !is_abbreviated;
            run.iter()
                .take(if is_abbreviated { 1 } else { run.len() })
                .for_each(|&byte| self.write_character(output, byte));
            if is_abbreviated {
                _ = write!(output, "' repeats {} times", run.len() - 1);
            }
        }
        output.extend_from_slice(if string.is_empty() {
            b"\"\""
        } else if is_quote_open {
            b"\""
        } else {
            b""
        });
    }
}

/// Whether any string or one-byte integer in `slice` has a byte above 127.
pub fn has_non_ascii_bytes<'a>(slice: impl ValueSlice<'a>) -> bool {
    let mut values = (0..slice.len()).map(|index| slice.get_value(index));
    match slice.descriptor().class() {
        TypeClass::FixedString(_) => !slice.bytes().is_ascii(),
        TypeClass::Number(format) => format.size() == 1 && !slice.bytes().is_ascii(),
        TypeClass::VariableString => values.any(|value| !value.get_string().is_ascii()),
        TypeClass::Array(..) | TypeClass::Sequence(_) => {
            values.any(|value| has_non_ascii_bytes(value.get_elements()))
        }
        TypeClass::Compound(members) => {
            values.any(|value| (0..members.len()).any(|index| has_non_ascii_bytes(value.get_member(index))))
        }
        _ => false,
    }
}

/// Returns `text` with each 11-digit octal escape shortened to 3 digits. Upstream's code prints 11 digits
/// for a byte above 127, which it sign-extends to a negative `int`.
pub fn shorten_octal_escapes(mut text: &[u8]) -> Vec<u8> {
    let mut output = Vec::new();
    while let [byte, remainder @ ..] = text {
        output.push(*byte);
        text = remainder;
        if let (b'\\', Some([digit @ (b'6' | b'7'), remainder @ ..])) =
            (byte, remainder.strip_prefix(b"37777777"))
        {
            output.push(digit - 4);
            text = remainder;
        }
    }
    output
}

/// Returns `text` with an octal escape for each byte that is not part of a character that XML allows, or `None` if
/// there is no such byte. Byte 1 remains: upstream uses it to mark an optional line break.
pub fn escape_invalid_xml_bytes(text: &[u8]) -> Option<Vec<u8>> {
    let is_allowed =
        |character| matches!(character, '\x01' | '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    if str::from_utf8(text).is_ok_and(|text| text.chars().all(is_allowed)) {
        return None;
    }
    let escape = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("\\{byte:03o}")));
    let mut escaped = String::new();
    for part in text.utf8_chunks() {
        for character in part.valid().chars() {
            match is_allowed(character) {
                true => escaped.push(character),
                false => escaped += &escape(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        escaped += &escape(part.invalid());
    }
    Some(escaped.into_bytes())
}
