//! Finds the arguments of a command line that name the tool's output files.
//!
//! The tools stop parsing options at the first operand, and ignore extra operands.

use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// The index of an argument, and the byte offset in that argument at which a value starts.
pub type ValuePosition = (usize, usize);

/// A tool's option syntax. An option that is in none of the first three lists requires a value.
struct OptionSyntax {
    /// Short options without a value.
    short_flags: &'static str,
    /// Short options that take the next argument as their value, unless it is an option or the last one.
    short_with_optional_value: &'static str,
    /// Long options that take a value only after `=`.
    long_flags: &'static [&'static str],
    /// Options whose value is an output file.
    output_options: &'static [&'static str],
}

const REPACK_SYNTAX: OptionSyntax = OptionSyntax {
    short_flags: "hnLVWX",
    short_with_optional_value: "vE",
    long_flags: &["help", "native", "verbose", "enable-error-stack", "latest", "version", "merge", "prune"],
    output_options: &["o", "outfile"],
};
const FORMAT_CONVERT_SYNTAX: OptionSyntax = OptionSyntax {
    short_flags: "hnvV",
    short_with_optional_value: "",
    long_flags: &["help", "noop", "verbose", "enable-error-stack", "version"],
    output_options: &[],
};
/// `long_flags` is incomplete. At worst an operand is parsed as the value of a long option, which is
/// harmless because h5dump writes to no operand.
const DUMP_SYNTAX: OptionSyntax = OptionSyntax {
    short_flags: "ehipruvxyBCHRV",
    short_with_optional_value: "bnoAEO",
    long_flags: &["output", "ddl"],
    output_options: &["o", "O", "output", "ddl"],
};

impl OptionSyntax {
    /// Returns the positions of the values of `output_options`, and the index of the first operand.
    fn parse_options(&self, arguments: &[&[u8]]) -> (Vec<ValuePosition>, usize) {
        let mut outputs = Vec::new();
        let mut index = 0;
        while let Some([b'-', option @ ..]) = arguments.get(index).filter(|argument| argument.len() > 1) {
            let next_value = arguments
                .get(index + 1)
                .is_some_and(|argument| !argument.starts_with(b"-"))
                .then_some((index + 1, 0));
            let (name, value) = match option {
                b"-" => return (outputs, index + 1),
                [b'-', long @ ..] => match long.iter().position(|&byte| byte == b'=') {
                    Some(name_end) => (&long[..name_end], Some((index, name_end + 3))),
                    None => (
                        long,
                        next_value.filter(|_| !self.long_flags.iter().any(|flag| flag.as_bytes() == long)),
                    ),
                },
                short => match short.iter().position(|byte| !self.short_flags.as_bytes().contains(byte)) {
                    None => (short, None),
                    Some(offset) if self.short_with_optional_value.as_bytes().contains(&short[offset]) => {
                        (&short[offset..=offset], next_value.filter(|_| index + 2 < arguments.len()))
                    }
                    Some(offset) if offset + 1 < short.len() => {
                        (&short[offset..=offset], Some((index, offset + 2)))
                    }
                    Some(offset) => {
                        (&short[offset..], (index + 1 < arguments.len()).then_some((index + 1, 0)))
                    }
                },
            };
            outputs
                .extend(value.filter(|_| self.output_options.iter().any(|option| option.as_bytes() == name)));
            index = value.map_or(index, |position| position.0) + 1;
        }
        (outputs, index)
    }
}

/// Returns the position in `arguments` of each path that `program` writes to.
pub fn find_output_arguments(program: &str, arguments: &[OsString]) -> Result<Vec<ValuePosition>> {
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.as_bytes()).collect();
    let (syntax, operand_count, operand_description) = match program {
        "h5dump" => return Ok(DUMP_SYNTAX.parse_options(&arguments).0),
        "h5repack" => (REPACK_SYNTAX, 2, "the input file and the output file"),
        "h5format_convert" => (FORMAT_CONVERT_SYNTAX, 1, "exactly one file"),
        _ => return Ok(Vec::new()),
    };
    let (outputs, first_operand_index) = syntax.parse_options(&arguments);
    let expected_operand_count = if outputs.is_empty() { operand_count } else { 0 };
    ensure!(
        arguments.len() - first_operand_index == expected_operand_count,
        "{program} takes its options first, and then {operand_description}"
    );
    Ok(if outputs.is_empty() { vec![(arguments.len() - 1, 0)] } else { outputs })
}
