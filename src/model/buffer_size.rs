//! The parser for the environment variable `H5TOOLS_BUFSIZE`.

const MIB: u64 = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum BufferSize {
    Unset,
    Bytes(u64),
    /// A number without a unit that is too large to mean MiB, and is interpreted as bytes.
    UnitlessBytes(u64),
    Invalid,
}

/// Parses `value` as a size with an optional unit. The default unit is MiB.
pub fn parse_buffer_size(value: &[u8]) -> BufferSize {
    let Ok(value) = str::from_utf8(value).map(str::trim) else { return BufferSize::Invalid };
    if value.is_empty() {
        return BufferSize::Unset;
    }
    let value = value.trim_prefix('+');
    // No allocation can exceed isize::MAX.
    let parse_bytes =
        |text: &str| parse_size(text).filter(|&bytes| bytes > 0 && isize::try_from(bytes).is_ok());
    let is_unitless = value.ends_with(|last: char| last.is_ascii_digit());
    match parse_bytes(value) {
        Some(bytes) if is_unitless && bytes >= MIB => BufferSize::UnitlessBytes(bytes),
        _ if is_unitless => {
            parse_bytes(&format!("{value} MiB")).map_or(BufferSize::Invalid, BufferSize::Bytes)
        }
        bytes => bytes.map_or(BufferSize::Invalid, BufferSize::Bytes),
    }
}

/// Parses a size such as `1.5 GiB`. Upstream's "MB" is 1024 × 1024, so every unit is binary.
pub fn parse_size(text: &str) -> Option<u64> {
    // parse-size overflows when it rounds a number with more digits than a `u64` holds.
    let is_short = text.bytes().filter(u8::is_ascii_digit).count() < 20;
    is_short.then(|| parse_size::Config::new().with_binary().parse_size(text).ok())?
}

#[cfg(test)]
mod tests {
    use super::BufferSize::*;
    use super::*;

    #[test]
    fn too_many_digits_are_invalid() {
        assert_eq!(parse_size("184467440737095516159"), None);
    }

    #[test]
    fn parses_numbers_and_units() {
        let cases = [
            ("64", 64),
            (" 64\r\n", 64),
            ("+064", 64),
            ("1048575", 1048575),
            ("512M", 512),
            ("64mb", 64),
            ("1 GiB", 1024),
            ("1.5g", 1536),
            ("2048K", 2),
            ("1048576B", 1),
        ];
        for (text, expected_mib) in cases {
            assert_eq!(parse_buffer_size(text.as_bytes()), Bytes(expected_mib * MIB), "{text:?}");
        }
        assert_eq!(parse_buffer_size(b"0.5"), Bytes(MIB / 2));
        assert_eq!(parse_buffer_size(b"1048576"), UnitlessBytes(MIB));
        assert_eq!(parse_buffer_size(b"536870912"), UnitlessBytes(512 * MIB));
        assert_eq!(parse_buffer_size(b" "), Unset);
    }

    #[test]
    fn rejects_invalid_sizes() {
        for text in ["0", "0G", "-1", "abc", "G", "12 apples", "1,5G", "0x40", "99999999999999999999", "9EiB"]
        {
            assert_eq!(parse_buffer_size(text.as_bytes()), Invalid, "{text:?}");
        }
        assert_eq!(parse_buffer_size(b"6\xff"), Invalid);
    }
}
