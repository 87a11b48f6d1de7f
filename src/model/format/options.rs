//! h5dump's command line. Upstream's `main` validates it, so only the options that we need are parsed.

use lexopt::{Arg, Parser};
use std::ffi::OsString;

/// The rest of the argument is the value of such an option, as in `-d/matrix`.
const SHORT_OPTIONS_WITH_VALUE: &str = "abcdfgklmnoqstwzADEFGKLMNOSX";

#[derive(Debug, Default, PartialEq)]
pub struct DumpOptions {
    /// Whether upstream's code may read values without our printer: for XML output, and for the targets of
    /// region references.
    pub reads_values_upstream: bool,
    pub is_xml: bool,
}

impl DumpOptions {
    /// `arguments[0]` is the program name.
    pub fn parse(arguments: &[OsString]) -> Self {
        let mut options = Self::default();
        let mut parser = Parser::from_iter(arguments);
        while let Some(argument) = parser.next().transpose() {
            if matches!(argument, Ok(Arg::Short(letter)) if SHORT_OPTIONS_WITH_VALUE.contains(letter)) {
                parser.optional_value();
                continue;
            }
            options.is_xml |= matches!(argument, Ok(Arg::Short('x' | 'u') | Arg::Long("xml" | "use-dtd")));
            options.reads_values_upstream |=
                options.is_xml || matches!(argument, Ok(Arg::Short('R') | Arg::Long("region")));
        }
        options
    }
}
