//! h5ls's command line. Upstream's `main` validates it, so only the options that our code needs are parsed.

pub mod line;

use lexopt::{Arg, Parser};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

#[derive(Debug, Default, PartialEq)]
pub struct LsOptions {
    pub lists_attributes: bool,
    pub prints_values: bool,
    pub shows_full_names: bool,
    /// Whether a group on the command line is listed itself, instead of its members.
    pub shows_group_itself: bool,
    pub follows_links: bool,
    /// Each operand is a file name, optionally followed by an object path.
    pub operands: Vec<Vec<u8>>,
}

impl LsOptions {
    /// `arguments[0]` is the program name.
    pub fn parse(arguments: &[OsString]) -> Self {
        let mut options = Self::default();
        let mut parser = Parser::from_iter(arguments);
        // The only error is an unconsumed option value, as in `--vfd=core`.
        while let Some(argument) = parser.next().transpose() {
            match argument {
                Ok(Arg::Short('v') | Arg::Long("verbose")) => options.lists_attributes = true,
                Ok(Arg::Short('d') | Arg::Long("data")) => options.prints_values = true,
                Ok(Arg::Short('f' | 'r') | Arg::Long("full" | "recursive")) => {
                    options.shows_full_names = true
                }
                Ok(Arg::Short('g') | Arg::Long("group")) => options.shows_group_itself = true,
                Ok(Arg::Short('E') | Arg::Long("external" | "follow-symlinks")) => {
                    options.follows_links = true
                }
                Ok(Arg::Short('w') | Arg::Long("width")) => _ = parser.value(),
                Ok(Arg::Value(first_operand)) => {
                    let remaining = parser.try_raw_args().into_iter().flatten();
                    options.operands =
                        [first_operand].into_iter().chain(remaining).map(OsString::into_vec).collect();
                }
                _ => {}
            }
        }
        options
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn option_values_are_not_operands_and_options_end_at_the_first_operand() {
        let arguments = ["h5ls", "-rv", "-w", "80", "--vfd=gv", "a.h5/x", "-g"].map(OsString::from);
        let operands = vec![b"a.h5/x".to_vec(), b"-g".to_vec()];
        assert_eq!(
            LsOptions::parse(&arguments),
            LsOptions { lists_attributes: true, shows_full_names: true, operands, ..LsOptions::default() }
        );
    }
}
