//! Shared parts of the tools' command-line parsers.

use super::text::Escaped;
use lexopt::{Arg, Parser};
use std::ffi::{CString, OsStr, OsString};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;

/// The error value is a message for the user.
pub type ParseResult<T = ()> = Result<T, String>;

/// Each long option of a tool, with its short option if it has one.
pub type OptionTable = &'static [(&'static str, Option<char>)];

/// An option on a command line.
pub struct ParsedOption {
    /// The long name, without dashes.
    pub name: &'static str,
    /// As the user typed it, such as `-f` or `--filter`.
    pub spelling: String,
}

impl ParsedOption {
    /// Looks up `argument` in `table`. Fails for an unknown option or a positional argument.
    pub fn from_argument(table: OptionTable, argument: &Arg) -> ParseResult<Self> {
        let (entry, spelling) = match *argument {
            Arg::Short(short) => (table.iter().find(|entry| entry.1 == Some(short)), format!("-{short}")),
            Arg::Long(long) => (table.iter().find(|entry| entry.0 == long), format!("--{long}")),
            Arg::Value(ref value) => {
                return Err(format!("unexpected positional argument \"{}\"", Escaped(value.as_bytes())));
            }
        };
        let spelling = Escaped(spelling.as_bytes()).to_string();
        match entry {
            Some(&(name, _)) => Ok(Self { name, spelling }),
            None => Err(format!("unknown option {spelling}")),
        }
    }

    /// Formats the error message for an invalid `value` of this option.
    pub fn describe_error(&self, value: &[u8], cause: &str) -> String {
        format!("{} \"{}\": {cause}", self.spelling, Escaped(value))
    }
}

/// Parses a decimal integer, or a hexadecimal integer with the prefix `0x`, that must be in `range`.
pub fn parse_integer<T>(value: &[u8], range: RangeInclusive<T>) -> ParseResult<T>
where
    T: TryFrom<u64> + PartialOrd + Display,
{
    let text = String::from_utf8_lossy(value.trim_ascii());
    let parsed =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    let number =
        parsed.ok().and_then(|number| T::try_from(number).ok()).filter(|number| range.contains(number));
    number.ok_or_else(|| format!("expected an integer from {} to {}", range.start(), range.end()))
}

/// Parses a size that must be in `range`: an integer, or a number with a binary unit, such as `4M`.
pub fn parse_byte_count(value: &[u8], range: RangeInclusive<u64>) -> ParseResult<u64> {
    parse_integer(value, range.clone()).or_else(|message| {
        let text = String::from_utf8_lossy(value.trim_ascii());
        let size = super::buffer_size::parse_size(&text);
        size.filter(|size| range.contains(size) && text.ends_with(char::is_alphabetic))
            .ok_or(message + ", or a size with a unit, such as 4M")
    })
}

/// Returns the index of `value` in `keywords`, ignoring letter case.
pub fn parse_keyword(value: &[u8], keywords: &[&str]) -> ParseResult<usize> {
    let index =
        keywords.iter().position(|keyword| keyword.as_bytes().eq_ignore_ascii_case(value.trim_ascii()));
    index.ok_or_else(|| format!("expected one of {}", keywords.join(", ")))
}

pub fn to_c_string(argument: impl Into<Vec<u8>>) -> CString {
    CString::new(argument).expect("a command-line argument cannot contain NUL")
}

/// Consumes the optional level of an option such as `--enable-error-stack`: either the attached value, or the
/// next argument if that is a single digit.
pub fn take_level(parser: &mut Parser) -> Option<OsString> {
    let is_digit = |argument: &OsStr| matches!(argument.as_bytes(), [b'0'..=b'9']);
    parser.optional_value().or_else(|| parser.try_raw_args()?.next_if(is_digit))
}
