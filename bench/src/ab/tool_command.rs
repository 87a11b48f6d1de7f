//! Parses and formats the command line of a tool.

use anyhow::{Context, Result};
use h5trav_bench::shapes::{PROBE_DATASET, PROBE_GROUP};
use serde::{Serialize, Serializer};
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;

const PROGRAMS: [&str; 7] =
    ["h5dump", "h5ls", "h5diff", "h5repack", "h5stat", "h5format_convert", "h5trav-walk"];

#[derive(Clone, PartialEq)]
pub struct ToolCommand {
    pub program: &'static str,
    pub arguments: Vec<OsString>,
}

impl ToolCommand {
    pub fn new(argv: &[OsString]) -> Result<Self> {
        let name = argv.first().and_then(|path| Path::new(path).file_name()).unwrap_or_default();
        let program = PROGRAMS.into_iter().find(|program| *program == name);
        let program =
            program.with_context(|| format!("{name:?} is not one of {}", PROGRAMS[..6].join(", ")))?;
        Ok(Self { program, arguments: argv[1..].to_vec() })
    }

    /// Splits `text` by shell quoting rules. A comma followed by a program name starts a new command.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let is_separator = |offset: &usize| {
            PROGRAMS.iter().any(|program| text[offset + 1..].trim_start().starts_with(program))
        };
        let mut start = 0;
        let ends = text.match_indices(',').map(|(offset, _)| offset).filter(is_separator).chain([text.len()]);
        let lines = ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]);
        let parse_line = |line| {
            let argv = shlex::split(line).with_context(|| format!("unterminated quote in {line:?}"))?;
            Self::new(&Vec::from_iter(argv.into_iter().map(OsString::from)))
        };
        lines.map(parse_line).collect()
    }

    /// Returns the arguments that precede the file operands. If h5dump's only argument is `-d`, `-N` or
    /// `-g`, the path of the generator's probe object is appended.
    pub fn build_arguments(&self) -> Vec<OsString> {
        let object_path = match (self.program, &self.arguments[..]) {
            ("h5dump", [option]) if option == "-d" || option == "-N" => Some(PROBE_DATASET),
            ("h5dump", [option]) if option == "-g" => Some(PROBE_GROUP),
            _ => None,
        };
        self.arguments.iter().cloned().chain(object_path.map(OsString::from)).collect()
    }

    /// Whether `exit_status` indicates a failure. For h5diff, 1 means that the files differ.
    pub fn is_failure_status(&self, exit_status: i32) -> bool {
        exit_status > i32::from(self.program == "h5diff")
    }
}

/// Joins `arguments` into a command line, with shell quoting where it is needed.
pub fn quote_arguments<'a>(arguments: impl IntoIterator<Item = &'a OsStr>) -> String {
    let quote_argument = |argument: &OsStr| {
        let text = argument.to_string_lossy();
        let is_shell_safe =
            !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "-_./=:,+@%".contains(c));
        if is_shell_safe {
            text.into_owned()
        } else {
            shlex::try_quote(&text).unwrap_or_default().into_owned()
        }
    };
    Vec::from_iter(arguments.into_iter().map(quote_argument)).join(" ")
}

impl fmt::Display for ToolCommand {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&quote_arguments(
            [self.program.as_ref()].into_iter().chain(self.arguments.iter().map(OsString::as_os_str)),
        ))
    }
}

impl Serialize for ToolCommand {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
