//! h5repack's command line.

use super::option_file;
use super::options::RepackOptions;
use crate::model::command_line::{
    OptionTable, ParseResult, ParsedOption, parse_byte_count, parse_integer, parse_keyword, take_level,
    to_c_string,
};
use crate::model::text::Escaped;
use lexopt::{Arg, Parser};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// Printed after upstream's help text.
pub const ADDITIONAL_HELP: &str = "\
Additions of h5trav-rs:

  --verify                 Read the output back, compare it with the input, and sync it to
                           disk, before the temporary file is renamed to the output path
  -f [<objects>:]ZSTD=<n>  Compress with Zstandard, at a level of up to 22
  -f [<objects>:]LZF       Compress with LZF
  -f [<objects>:]LZ4[=BLOCK=<size>]
                           Compress with LZ4
  -f [<objects>:]BSHUF[=LZ4|ZSTD|NONE][,LEVEL=<n>][,BLOCK=<elements>]
                           Bitshuffle, by default with LZ4. LEVEL is for ZSTD (default 3)
  -f [<objects>:]BLOSC[=LZ4|LZ4HC|ZSTD|ZLIB|BLOSCLZ][,LEVEL=<0-9>][,SHUFFLE=NONE|BYTE|BIT]
                           Blosc, by default LZ4,LEVEL=5,SHUFFLE=BYTE
  -f <objects>:NONE        Store these without filters, even if another -f applies to all
                           datasets. A virtual dataset stays virtual

  A size may have a unit, as in -G 4M. A filter makes chunks of about 1 MiB, unless -l is given.

";

#[rustfmt::skip]
const OPTIONS: OptionTable = &[
    ("alignment", Some('a')), ("block", Some('b')), ("compact", Some('c')), ("dst-vfd-info", Some('Z')),
    ("dst-vfd-name", Some('Y')), ("dst-vfd-value", Some('0')), ("dst-vol-info", Some('6')),
    ("dst-vol-name", Some('5')), ("dst-vol-value", Some('4')), ("enable-error-stack", Some('E')),
    ("file", Some('e')), ("filter", Some('f')), ("fs_pagesize", Some('G')), ("fs_persist", Some('P')),
    ("fs_strategy", Some('S')), ("fs_threshold", Some('T')), ("help", Some('h')), ("high", Some('k')),
    ("indexed", Some('d')), ("infile", Some('i')), ("latest", Some('L')), ("layout", Some('l')),
    ("low", Some('j')), ("merge", Some('X')), ("metadata_block_size", Some('M')), ("minimum", Some('m')),
    ("native", Some('n')), ("outfile", Some('o')), ("page-buffer-size", Some('K')), ("prune", Some('W')),
    ("sort_by", Some('q')), ("sort_order", Some('z')), ("src-vfd-info", Some('9')),
    ("src-vfd-name", Some('8')), ("src-vfd-value", Some('7')), ("src-vol-info", Some('3')),
    ("src-vol-name", Some('2')), ("src-vol-value", Some('1')), ("ssize", Some('s')), ("threshold", Some('t')),
    ("ublock", Some('u')), ("verbose", Some('v')), ("verify", None), ("version", Some('V')),
];

#[derive(Debug, PartialEq)]
pub enum RepackCommand {
    Copy(Box<RepackOptions>),
    /// Upstream's parser prints the help or the version when it starts at this argument index. If the index
    /// equals the argument count, it reports the missing file names and prints the help.
    PrintInformation(usize),
}

/// Reads the option file of `-e`.
type ReadFile<'a> = &'a dyn Fn(&OsStr) -> io::Result<Vec<u8>>;

/// Returns `None` for 0, which selects the default.
fn parse_optional_size(value: &[u8]) -> ParseResult<Option<u64>> {
    Ok(Some(parse_byte_count(value, 0..=u64::MAX)?).filter(|&size| size > 0))
}

impl RepackOptions {
    fn apply_option_file(&mut self, text: &[u8]) -> ParseResult {
        let mut parser =
            Parser::from_args(option_file::split_arguments(text)?.into_iter().map(OsString::from_vec));
        while let Some(argument) = parser.next().map_err(|error| error.to_string())? {
            let option = ParsedOption::from_argument(OPTIONS, &argument)?;
            matches!(option.name, "filter" | "layout")
                .ok_or_else(|| format!("expected only -f and -l in the file, got {}", option.spelling))?;
            let value = parser.value().map_err(|error| error.to_string())?.into_vec();
            self.requests
                .add_option(option.name == "filter", &value)
                .map_err(|cause| option.describe_error(&value, &cause))?;
        }
        Ok(())
    }

    /// Parses `--ssize`: a minimum size for all shared message types, or `size:type` for one type.
    fn set_shared_message_size(&mut self, value: &[u8]) -> ParseResult {
        let Some(colon_index) = value.iter().position(|&byte| byte == b':') else {
            return parse_integer(value, 0..=u32::MAX)
                .map(|size| self.file.min_shared_message_sizes = [size; 5]);
        };
        // Upstream's help has brackets around `:type`, and its parser accepts literal brackets.
        let message_types = ["dspace", "dtype", "fill", "pline", "attr"];
        let type_index = parse_keyword(value[colon_index + 1..].trim_suffix(b"]"), &message_types)?;
        self.file.min_shared_message_sizes[type_index] =
            parse_integer(value[..colon_index].trim_suffix(b"["), 0..=u32::MAX)?;
        Ok(())
    }

    /// Sets an option that has a value.
    fn set_option(&mut self, name: &str, value: &[u8], read_file: ReadFile) -> ParseResult {
        let file = &mut self.file;
        match name {
            "infile" | "outfile" => {
                let access = if name == "infile" { &mut self.input } else { &mut self.output };
                access.name.is_empty().ok_or("this option is specified more than once")?;
                access.name = to_c_string(value);
            }
            "filter" | "layout" => self.requests.add_option(name == "filter", value)?,
            "file" => self.apply_option_file(
                &read_file(OsStr::from_bytes(value)).map_err(|error| error.to_string())?,
            )?,
            "minimum" => self.min_dataset_bytes = parse_byte_count(value, 1..=u64::MAX)?,
            "verbose" => {
                self.verbosity_level = parse_integer(value, 0..=u8::MAX)
                    .map(|level| if level == 2 { 2 } else { level.min(1) })?;
            }
            "enable-error-stack" => self.error_stack_level = parse_integer(value, 0..=i32::MAX)?,
            "sort_by" => self.sorts_by_name = parse_keyword(value, &["creation_order", "name"])? == 1,
            "sort_order" => self.sorts_descending = parse_keyword(value, &["ascending", "descending"])? == 1,
            "page-buffer-size" => {
                self.page_buffer_size = parse_optional_size(value)?.map(|size| size as usize)
            }
            "low" => file.low_version_bound = Some(parse_integer(value, 0..=i32::MAX)?),
            "high" => file.high_version_bound = Some(parse_integer(value, 0..=i32::MAX)?),
            "compact" | "indexed" => {
                let link_count = parse_integer(value, 0..=u16::MAX)?;
                file.link_phase_change.get_or_insert_default()[usize::from(name == "indexed")] =
                    link_count.into();
            }
            "ssize" => self.set_shared_message_size(value)?,
            "ublock" => file.user_block_path = Some(to_c_string(value)),
            "block" => file.user_block_size = parse_optional_size(value)?,
            "metadata_block_size" => file.metadata_block_size = parse_optional_size(value)?,
            "alignment" => file.alignment = Some(parse_byte_count(value, 1..=u64::MAX)?),
            "threshold" => file.alignment_threshold = parse_optional_size(value)?,
            "fs_strategy" => {
                file.file_space_strategy =
                    Some(parse_keyword(value, &["FSM_AGGR", "PAGE", "AGGR", "NONE"])? as u32)
            }
            "fs_persist" => file.persists_free_space = Some(parse_keyword(value, &["0", "1"])? == 1),
            "fs_threshold" => file.free_space_threshold = Some(parse_byte_count(value, 0..=u64::MAX)?),
            "fs_pagesize" => file.file_space_page_size = Some(parse_byte_count(value, 1..=u64::MAX)?),
            _ => match name.split_once('-').expect("all other options start with src- or dst-") {
                ("src", option) => self.input.set_option(option, value)?,
                (_, option) => self.output.set_option(option, value)?,
            },
        }
        Ok(())
    }

    fn validate_options(&mut self) -> ParseResult {
        let file = &mut self.file;
        file.link_phase_change.take_if(|thresholds| *thresholds == [0; 2]);
        file.link_phase_change
            .is_none_or(|[compact, indexed]| indexed <= compact)
            .ok_or("--indexed must not exceed --compact")?;
        (file.alignment_threshold.is_none() || file.alignment.is_some())
            .ok_or("--threshold requires --alignment")?;
        for access in [&self.input, &self.output] {
            let is_valid = (access.connector_info.is_none() || access.connector.is_some())
                && (access.driver_info.is_none() || access.driver.is_some());
            is_valid.ok_or(
                "a --*-vol-info or --*-vfd-info option requires the matching -name or -value option",
            )?;
        }
        Ok(())
    }
}

/// `arguments[0]` is the program name.
pub fn parse(arguments: &[OsString], read_file: ReadFile) -> ParseResult<RepackCommand> {
    let mut options = RepackOptions::default();
    let mut parser = Parser::from_iter(arguments);
    let mut file_names = Vec::new();
    while let Some(argument) = parser.next().map_err(|error| error.to_string())? {
        if let Arg::Value(file_name) = argument {
            file_names.push(file_name.into_vec());
            continue;
        }
        let option = ParsedOption::from_argument(OPTIONS, &argument)?;
        match option.name {
            "help" | "version" => {
                let index = arguments.iter().position(|argument| *argument == *option.spelling);
                return Ok(RepackCommand::PrintInformation(index.unwrap_or(arguments.len())));
            }
            "native" => options.uses_native_types = true,
            "latest" => options.file.uses_latest_format = true,
            "merge" => options.merges_external_links = true,
            "prune" => options.prunes_external_links = true,
            "verify" => options.verifies_output = true,
            name => {
                let value = match name {
                    "verbose" | "enable-error-stack" => take_level(&mut parser).unwrap_or("1".into()),
                    _ => parser.value().map_err(|error| error.to_string())?,
                };
                let value = value.as_bytes();
                options
                    .set_option(name, value, read_file)
                    .map_err(|cause| option.describe_error(value, &cause))?;
            }
        }
    }
    match (&mut file_names[..], [&options.input, &options.output].map(|access| access.name.is_empty())) {
        ([] | [_], [true, true]) => return Ok(RepackCommand::PrintInformation(arguments.len())),
        ([], [false, false]) => {}
        ([input, output], [true, true]) => {
            [options.input.name, options.output.name] = [input, output].map(|name| to_c_string(name.clone()))
        }
        ([_, _, extra, ..], _) => return Err(format!("unexpected third file name \"{}\"", Escaped(extra))),
        _ => {
            return Err(
                "specify the input and output files either with both -i and -o, or as two operands".into()
            );
        }
    }
    options.validate_options().map(|()| RepackCommand::Copy(options.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_line(line: &str) -> ParseResult<RepackCommand> {
        let arguments: Vec<_> = ["h5repack"].into_iter().chain(line.split(' ')).map(OsString::from).collect();
        parse(&arguments, &|_| Ok(b"-f a:GZIP=1\r\n--layout=b:CHUNK=2x3".to_vec()))
    }

    #[test]
    fn equivalent_command_lines_parse_equally() {
        let expected = parse_line("-v -f a:GZIP=1 -l b:CHUNK=2x3 in out");
        assert!(matches!(expected, Ok(RepackCommand::Copy(_))));
        for line in [
            "-e file in out -v",
            "--verbose=1 -fa:gzip=1 --layout b:CHUNK=2x3 -o out -i in",
            "-v 1 --file=x -- in out",
        ] {
            assert_eq!(parse_line(line), expected, "{line}");
        }
    }

    #[test]
    fn each_option_is_handled_and_named_in_its_error() {
        let flags = ["help", "version", "native", "latest", "merge", "prune", "verify"];
        for (name, _) in OPTIONS.iter().filter(|(name, _)| !flags.contains(name)) {
            let accepts_any_string =
                ["file", "ublock", "-name", "-info"].iter().any(|suffix| name.ends_with(suffix));
            let is_rejected = parse_line(&format!("--{name}=1x in out"))
                .is_err_and(|cause| cause.starts_with(&format!("--{name} \"1x\"")));
            assert_eq!(is_rejected, !accepts_any_string, "{name}");
        }
    }

    #[test]
    fn invalid_or_ineffective_options_are_rejected() {
        for line in [
            "-t 5",
            "-d 3",
            "-f GZIP=1 -l CONTI",
            "-l CONTI -l COMPA",
            "-f SHUF -f a:SHUF",
            "-f GZIP=10",
            "-f UD=1,0,2,5",
            "-x",
            "third",
        ] {
            assert!(parse_line(&format!("{line} in out")).is_err(), "{line}");
        }
        assert_eq!(parse_line("-f LZF --help in out"), Ok(RepackCommand::PrintInformation(3)));
        assert_eq!(parse_line("in"), Ok(RepackCommand::PrintInformation(2)));
    }
}
