//! h5stat's command line.

use crate::model::command_line::{
    OptionTable, ParseResult, ParsedOption, parse_integer, take_level, to_c_string,
};
use crate::model::file_access::FileAccess;
use lexopt::{Arg, Parser};
use std::ffi::{CString, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

pub const ADDITIONAL_HELP: &str = "
Additions of h5trav-rs:
     file...               Reports each of several files
     --largest[=N]         Lists the N datasets with the most stored bytes (default 20)
     --du[=DEPTH]          Lists the space of each group down to DEPTH (default 1)
     --json                Prints one JSON document, with sizes in bytes
";

#[rustfmt::skip]
const OPTIONS: OptionTable = &[
    ("attribute", Some('A')), ("dims", Some('m')), ("dset", Some('d')), ("dsetmetadata", Some('D')),
    ("dtypemetadata", Some('T')), ("enable-error-stack", Some('E')), ("file", Some('f')), ("filemetadata", Some('F')),
    ("freespace", Some('s')), ("group", Some('g')), ("groupmetadata", Some('G')), ("help", Some('h')),
    ("links", Some('l')), ("numattrs", Some('a')), ("page-buffer-size", Some('K')), ("summary", Some('S')),
    ("version", Some('V')),
    ("vfd-info", None), ("vfd-name", None), ("vfd-value", None), ("vol-info", None), ("vol-name", None), ("vol-value", None),
    ("object", Some('O')), ("s3-cred", Some('w')), ("hdfs-attrs", Some('H')), ("endpoint-url", None),
    ("du", None), ("json", None), ("largest", None),
];

/// A part of upstream's report. The parts are printed in this order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Section {
    File,
    FileMetadata,
    Groups,
    GroupMetadata,
    Datasets,
    Datatypes,
    DatasetMetadata,
    Attributes,
    FreeSpace,
    Summary,
}

/// The sections of a run without options. `FileMetadata` includes the other two kinds of metadata.
const DEFAULT_SECTIONS: [Section; 8] = {
    use Section::*;
    [File, FileMetadata, Groups, Datasets, Datatypes, Attributes, FreeSpace, Summary]
};

/// The bounds of the values that the report lists one by one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thresholds {
    pub link_count: u64,
    pub dimension_size: u64,
    pub attribute_count: u64,
}

#[derive(Debug, PartialEq)]
pub struct StatOptions {
    pub file_names: Vec<CString>,
    /// The connector and the driver of every file.
    pub access: FileAccess,
    pub sections: Vec<Section>,
    pub thresholds: Thresholds,
    pub largest_count: Option<usize>,
    pub usage_depth: Option<usize>,
    pub prints_json: bool,
    pub page_buffer_size: Option<usize>,
    pub error_stack_level: i32,
}

#[derive(Debug, PartialEq)]
pub enum StatCommand {
    Report(Box<StatOptions>),
    /// Upstream prints the help text or the version for the argument at this index.
    PrintInformation {
        argument_index: usize,
        is_help: bool,
    },
    /// Upstream runs the whole command line: it has `-O`, remote storage, or an error that upstream reports.
    Delegate,
}

/// `arguments[0]` is the program name.
pub fn parse(arguments: &[OsString]) -> ParseResult<StatCommand> {
    let mut options = StatOptions {
        file_names: Vec::new(),
        access: FileAccess::default(),
        sections: Vec::new(),
        thresholds: Thresholds { link_count: 10, dimension_size: 10, attribute_count: 10 },
        largest_count: None,
        usage_depth: None,
        prints_json: false,
        page_buffer_size: None,
        error_stack_level: 0,
    };
    // Error messages for invalid arguments, and for options that only upstream implements.
    let mut messages = Vec::new();
    let mut parser = Parser::from_iter(arguments);
    while let Some(argument) = parser.next().transpose() {
        let option = match argument {
            Ok(Arg::Value(name)) => {
                if name.as_bytes().starts_with(b"s3://") {
                    messages.push(
                        "an s3:// file must be the only file, without --largest, --du or --json".into(),
                    );
                }
                options.file_names.push(to_c_string(name.into_vec()));
                continue;
            }
            Ok(argument) => ParsedOption::from_argument(OPTIONS, &argument),
            Err(error) => Err(error.to_string()),
        };
        match option {
            Ok(ParsedOption { name: name @ ("help" | "version"), spelling }) if messages.is_empty() => {
                let Some(argument_index) = arguments.iter().position(|argument| *argument == *spelling)
                else {
                    return Ok(StatCommand::Delegate);
                };
                return Ok(StatCommand::PrintInformation { argument_index, is_help: name == "help" });
            }
            option => {
                messages.extend(option.and_then(|option| options.apply_option(&option, &mut parser)).err())
            }
        }
    }
    let has_usage_report = options.largest_count.is_some() || options.usage_depth.is_some();
    messages.extend(options.file_names.is_empty().then(|| "missing file name".to_owned()));
    if let Some(message) = messages.into_iter().next() {
        let is_upstream_command = options.file_names.len() <= 1
            && !arguments.iter().any(|argument| {
                ["--du", "--json", "--largest"]
                    .iter()
                    .any(|name| argument.as_bytes().starts_with(name.as_bytes()))
            });
        return if is_upstream_command { Ok(StatCommand::Delegate) } else { Err(message) };
    }
    if options.sections.is_empty() && !has_usage_report {
        options.sections = DEFAULT_SECTIONS.into();
    }
    options.sections.sort();
    options.sections.dedup();
    Ok(StatCommand::Report(options.into()))
}

impl StatOptions {
    fn apply_option(&mut self, option: &ParsedOption, parser: &mut Parser) -> ParseResult {
        let value = match option.name {
            "enable-error-stack" => take_level(parser),
            "du" | "largest" => parser.optional_value(),
            "dims" | "links" | "numattrs" | "page-buffer-size" | "object" | "s3-cred" | "hdfs-attrs"
            | "endpoint-url" | "vfd-info" | "vfd-name" | "vfd-value" | "vol-info" | "vol-name"
            | "vol-value" => Some(parser.value().map_err(|error| error.to_string())?),
            _ => None,
        };
        let value = value.map(OsString::into_vec);
        self.set_option(option.name, value.as_deref())
            .map_err(|cause| option.describe_error(&value.unwrap_or_default(), &cause))
    }

    fn set_option(&mut self, name: &str, value: Option<&[u8]>) -> ParseResult {
        let text = value.unwrap_or_default();
        let parse_threshold = || parse_integer(text, 1..=i32::MAX as u64);
        let parse_count =
            |default, min| value.map_or(Ok(default), |_| parse_integer(text, min..=usize::MAX)).map(Some);
        match name {
            "attribute" => self.sections.push(Section::Attributes),
            "dset" => self.sections.push(Section::Datasets),
            "dsetmetadata" => self.sections.push(Section::DatasetMetadata),
            "dtypemetadata" => self.sections.push(Section::Datatypes),
            "file" => self.sections.push(Section::File),
            "filemetadata" => self.sections.push(Section::FileMetadata),
            "freespace" => self.sections.push(Section::FreeSpace),
            "group" => self.sections.push(Section::Groups),
            "groupmetadata" => self.sections.push(Section::GroupMetadata),
            "summary" => self.sections.push(Section::Summary),
            "dims" => self.thresholds.dimension_size = parse_threshold()?,
            "links" => self.thresholds.link_count = parse_threshold()?,
            "numattrs" => self.thresholds.attribute_count = parse_threshold()?,
            "du" => self.usage_depth = parse_count(1, 0)?,
            "largest" => self.largest_count = parse_count(20, 1)?,
            "json" => self.prints_json = true,
            "enable-error-stack" => {
                self.error_stack_level = value.map_or(Ok(1), |_| parse_integer(text, 0..=i32::MAX))?
            }
            "page-buffer-size" => self.page_buffer_size = parse_count(0, 0)?.filter(|&size| size > 0),
            name if name.starts_with('v') && name != "version" => self.access.set_option(name, text)?,
            _ => {
                return Err(
                    "this option works only with one file, and without --largest, --du or --json".into()
                );
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_line(line: &str) -> ParseResult<StatCommand> {
        parse(&Vec::from_iter(["h5stat"].into_iter().chain(line.split_whitespace()).map(OsString::from)))
    }

    #[test]
    fn usage_reports_replace_the_default_sections() {
        let Ok(StatCommand::Report(options)) = parse_line("a.h5 --du=2 --largest b.h5") else { panic!() };
        assert_eq!((options.usage_depth, options.largest_count), (Some(2), Some(20)));
        assert_eq!((options.file_names.len(), options.sections.len()), (2, 0));
        let Ok(StatCommand::Report(options)) = parse_line("-Sgl 3 -g a.h5") else { panic!() };
        assert_eq!(
            (options.sections, options.thresholds.link_count),
            (vec![Section::Groups, Section::Summary], 3)
        );
    }

    #[test]
    fn upstream_runs_only_its_own_command_lines() {
        for line in ["", "-O /g a.h5", "-l 0 a.h5", "--unknown a.h5", "s3://bucket/a.h5"] {
            assert_eq!(parse_line(line), Ok(StatCommand::Delegate), "{line}");
        }
        for line in ["--json", "-O /g a.h5 b.h5", "--largest=0 a.h5", "--du=x a.h5", "--du s3://bucket/a.h5"]
        {
            assert!(parse_line(line).is_err(), "{line}");
        }
    }
}
