//! h5diff's command line.

use super::options::DiffOptions;
use super::pattern::Pattern;
use super::tolerance::{Decimal, Tolerance};
use super::tolerance_rules::{ToleranceRule, ToleranceRules};
use crate::model::command_line::{
    OptionTable, ParseResult, ParsedOption, parse_integer, take_level, to_c_string,
};
use crate::model::dataspace::selection::Subset;
use crate::model::file_access::FileAccess;
use crate::model::text::Escaped;
use lexopt::{Arg, Parser};
use std::ffi::{CStr, CString, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

pub const HELP: &str = include_str!("help.txt");

#[rustfmt::skip]
const OPTIONS: OptionTable = &[
    ("compare", Some('c')), ("count", Some('n')), ("delta", Some('d')), ("enable-error-stack", Some('S')),
    ("exclude-attribute", Some('A')), ("exclude-path", Some('E')), ("follow-symlinks", Some('l')), ("help", Some('h')),
    ("nan", Some('N')), ("no-compact-subset", Some('C')), ("no-dangling-links", Some('x')),
    ("page-buffer-size", Some('K')), ("quiet", Some('q')), ("relative", Some('p')), ("report", Some('r')),
    ("use-system-epsilon", Some('e')), ("verbose", Some('v')), ("version", Some('V')),
    ("vfd-info-1", None), ("vfd-name-1", None), ("vfd-value-1", None), ("vol-info-1", None), ("vol-name-1", None),
    ("vol-value-1", None), ("vfd-info-2", None), ("vfd-name-2", None), ("vfd-value-2", None), ("vol-info-2", None),
    ("vol-name-2", None), ("vol-value-2", None),
    ("atol", None), ("rtol", None), ("ignore-attribute", None), ("ignore-path", None), ("json", None),
];

/// The parsed command line of a comparison.
#[derive(Default)]
pub struct DiffArguments {
    pub files: [FileAccess; 2],
    /// The absolute path in each file at which the comparison starts.
    pub start_paths: [CString; 2],
    pub options: DiffOptions,
    /// The object operands that have a subset, as absolute paths with the brackets included.
    literal_paths: [Option<CString>; 2],
    pub page_buffer_size: Option<usize>,
    pub error_stack_level: i32,
}

pub enum DiffCommand {
    Compare(Box<DiffArguments>),
    PrintHelp,
    PrintVersion,
}

#[derive(Debug, PartialEq)]
pub struct UsageError {
    pub message: String,
    /// A later HDF5 release may support the option.
    pub is_unknown_option: bool,
}

impl<T: Into<String>> From<T> for UsageError {
    fn from(message: T) -> Self {
        Self { message: message.into(), is_unknown_option: false }
    }
}

/// The options that define the [`ToleranceRules`].
#[derive(Default)]
struct ToleranceOptions {
    absolute: Option<Decimal>,
    relative: Decimal,
    uses_epsilon: bool,
    compares_nan_bits: bool,
    rules: Vec<ToleranceRule>,
}

impl ToleranceOptions {
    fn into_rules(self) -> ParseResult<ToleranceRules> {
        // Upstream ignores a relative tolerance below `DBL_EPSILON`, so that is no conflict.
        let are_set = [
            self.absolute.is_some(),
            self.relative.to_f64() >= f64::EPSILON,
            self.uses_epsilon,
            !self.rules.is_empty(),
        ];
        (are_set.into_iter().filter(|&is_set| is_set).count() <= 1).ok_or(
            "-d, -p and --use-system-epsilon cannot be combined with each other, or with --atol and --rtol. \
             Use --atol with --rtol for both an absolute and a relative tolerance",
        )?;
        let (absolute, compares_nan_bits) = (self.absolute.unwrap_or_default(), self.compares_nan_bits);
        let default_tolerance = match (absolute.is_zero(), self.relative.is_zero()) {
            (false, _) => Tolerance::from_upstream_options(&absolute, &Decimal::default()),
            (_, false) => Tolerance::from_upstream_options(&absolute, &self.relative),
            _ if self.uses_epsilon => Tolerance::Epsilon { compares_nan_bits },
            _ => Tolerance::Identical { compares_nan_bits },
        };
        Ok(ToleranceRules::new(default_tolerance, self.rules))
    }

    fn set_option(&mut self, option: &ParsedOption, value: &[u8]) -> ParseResult {
        match option.name {
            "delta" => self.absolute = Some(parse_tolerance(value)?),
            "relative" => self.relative = parse_tolerance(value)?,
            name => {
                // A path may contain colons, but a number cannot.
                let colon_index = value.iter().rposition(|&byte| byte == b':');
                self.rules.push(ToleranceRule {
                    pattern: colon_index
                        .map(|index| Pattern::for_paths(&option.spelling, &value[..index]))
                        .transpose()?,
                    is_relative: name == "rtol",
                    value: parse_tolerance(&value[colon_index.map_or(0, |index| index + 1)..])?,
                });
            }
        }
        Ok(())
    }
}

fn parse_tolerance(value: &[u8]) -> ParseResult<Decimal> {
    let number = str::from_utf8(value.trim_ascii()).ok().and_then(Decimal::parse);
    Ok(number.ok_or("not a valid tolerance: expected a non-negative number, such as 0.01 or 1.5e-6")?)
}

fn parse_count(value: &[u8]) -> ParseResult<u64> {
    let is_valid = matches!(value, [b'1'..=b'9', ..]) && value.iter().all(u8::is_ascii_digit);
    Ok(is_valid.then(|| parse_leading_integer(value)).ok_or("expected a positive integer")?)
}

/// Parses the digits at the start of `text`, saturating at `u64::MAX`. Returns 0 if there are none.
fn parse_leading_integer(text: &[u8]) -> u64 {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold(0, |number: u64, digit| number.saturating_mul(10).saturating_add((digit - b'0').into()))
}

/// Splits `name[start;stride;count;block]`, in which each of the four fields is a list of integers. Any other
/// operand is only a name.
fn split_subset(operand: &[u8]) -> Option<(&[u8], Subset)> {
    let bracket_index = operand.iter().rposition(|&byte| byte == b'[')?;
    let fields = operand[bracket_index + 1..].strip_suffix(b"]")?;
    let mut lists = fields.split(|&byte| byte == b';').map(|list| {
        let numbers = list.split(|byte| b", ".contains(byte)).filter(|digits| !digits.is_empty());
        numbers.map(parse_leading_integer).collect()
    });
    let subset = Subset(std::array::from_fn(|_| lists.next().unwrap_or_default()));
    let is_valid = fields.iter().any(u8::is_ascii_digit)
        && fields.iter().all(|byte| byte.is_ascii_digit() || b";, ".contains(byte))
        && lists.all(|list| list.is_empty());
    is_valid.then_some((&operand[..bracket_index], subset))
}

impl DiffArguments {
    fn set_option(&mut self, option: &ParsedOption, value: &[u8]) -> ParseResult {
        let exclusions = &mut self.options.exclusions;
        match option.name {
            "exclude-path" => exclusions.object_paths.insert(value),
            "exclude-attribute" => exclusions.attribute_paths.insert(value),
            "ignore-path" => exclusions.path_patterns.push(Pattern::for_paths(&option.spelling, value)?),
            "ignore-attribute" => {
                exclusions.attribute_patterns.push(Pattern::for_names(&option.spelling, value)?)
            }
            "count" => self.options.max_difference_count = Some(parse_count(value)?),
            "enable-error-stack" => self.error_stack_level = parse_integer(value, 0..=i32::MAX)?,
            "page-buffer-size" => {
                self.page_buffer_size = Some(parse_integer(value, 0..=usize::MAX)?).filter(|&size| size > 0);
            }
            name => {
                let (option, file_number) = name.rsplit_once('-').expect("all other options end in -1 or -2");
                self.files[usize::from(file_number == "2")].set_option(option, value)?;
            }
        }
        Ok(())
    }

    fn set_operands(&mut self, operands: &[Vec<u8>], allows_subsets: bool) -> Result<(), UsageError> {
        let [first_file, second_file, objects @ ..] = operands else {
            return Err("expected two file names".into());
        };
        for (side, file_name) in [first_file, second_file].into_iter().enumerate() {
            // A single object name applies to both files.
            let object = objects.get(side).or(objects.first()).map_or(&b"/"[..], Vec::as_slice);
            let (path, subset) = split_subset(object)
                .filter(|_| allows_subsets)
                .map_or((object, None), |(path, subset)| (path, Some(subset)));
            self.files[side].name = to_c_string(file_name.clone());
            let to_absolute_path = |path: &[u8]| to_c_string([b"/", path.trim_prefix(b"/")].concat());
            self.start_paths[side] = to_absolute_path(path);
            self.literal_paths[side] = subset.as_ref().map(|_| to_absolute_path(object));
            self.options.subsets[side] = subset;
        }
        Ok(())
    }

    /// Takes an operand such as `ch[1]` as a name, and not as a subset, if a file has a link of that name.
    /// `has_link` receives the index of a file and a path.
    pub fn prefer_literal_names<E>(
        &mut self,
        has_link: impl Fn(usize, &CStr) -> Result<bool, E>,
    ) -> Result<(), E> {
        let is_shared = self.literal_paths[0] == self.literal_paths[1];
        for (side, path) in self.literal_paths.iter().enumerate() {
            if let Some(path) = path
                && (has_link(side, path)? || (is_shared && has_link(1 - side, path)?))
            {
                (self.start_paths[side], self.options.subsets[side]) = (path.clone(), None);
            }
        }
        Ok(())
    }
}

/// `arguments[0]` is the program name. As in upstream, the options end at the first file name.
pub fn parse(arguments: &[OsString]) -> Result<DiffCommand, UsageError> {
    let mut parsed = DiffArguments::default();
    let mut tolerance = ToleranceOptions::default();
    let mut allows_subsets = true;
    let mut operands = Vec::new();
    let mut parser = Parser::from_iter(arguments);
    while let Some(argument) =
        parser.next().map_err(|error| Escaped(error.to_string().as_bytes()).to_string())?
    {
        if let Arg::Value(first_operand) = argument {
            let remaining = parser.try_raw_args().into_iter().flatten();
            operands = [first_operand].into_iter().chain(remaining).map(OsString::into_vec).collect();
            break;
        }
        let option = ParsedOption::from_argument(OPTIONS, &argument)
            .map_err(|message| UsageError { message, is_unknown_option: true })?;
        let verbosity = &mut parsed.options.verbosity;
        match option.name {
            "help" => return Ok(DiffCommand::PrintHelp),
            "version" => return Ok(DiffCommand::PrintVersion),
            "json" => verbosity.prints_json = true,
            "quiet" => verbosity.is_quiet = true,
            "report" => verbosity.is_report_mode = true,
            "compare" => verbosity.is_compare_mode = true,
            "verbose" => {
                verbosity.is_verbose = true;
                verbosity.level =
                    parse_leading_integer(&parser.optional_value().unwrap_or_default().into_vec());
            }
            "follow-symlinks" => parsed.options.follows_links = true,
            "no-dangling-links" => parsed.options.rejects_dangling_links = true,
            "no-compact-subset" => allows_subsets = false,
            "nan" => tolerance.compares_nan_bits = true,
            "use-system-epsilon" => tolerance.uses_epsilon = true,
            name => {
                let value = match name {
                    "enable-error-stack" => take_level(&mut parser).unwrap_or("1".into()),
                    _ => parser.value().map_err(|_| format!("{} needs a value", option.spelling))?,
                };
                match name {
                    "delta" | "relative" | "atol" | "rtol" => tolerance.set_option(&option, value.as_bytes()),
                    _ => parsed.set_option(&option, value.as_bytes()),
                }
                .map_err(|cause| option.describe_error(value.as_bytes(), &cause))?;
            }
        }
    }
    let verbosity = &mut parsed.options.verbosity;
    if verbosity.prints_json {
        (!verbosity.lists_values()).ok_or("--json cannot be combined with -r or -v")?;
        (verbosity.is_quiet, verbosity.is_compare_mode) = (true, false);
    }
    // Upstream would take such an option for an object name, or ignore it.
    if let Some(option) = operands.iter().skip(2).find(|operand| operand.starts_with(b"--")) {
        return Err(format!("the option \"{}\" must precede the file names", Escaped(option)).into());
    }
    parsed.options.tolerances = tolerance.into_rules()?;
    parsed.set_operands(&operands, allows_subsets)?;
    Ok(DiffCommand::Compare(parsed.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_line(line: &str) -> Result<DiffArguments, UsageError> {
        match parse(&Vec::from_iter(["h5diff"].into_iter().chain(line.split(' ')).map(OsString::from)))? {
            DiffCommand::Compare(arguments) => Ok(*arguments),
            _ => panic!("expected a comparison for {line}"),
        }
    }

    #[test]
    fn tolerance_must_be_a_non_negative_number() {
        for line in
            ["-p 1% a b", "-rd1,5e-6 a b", "--delta=nan a b", "-n 3 -d -1 a b", "--atol=/x:-1e-999 a b"]
        {
            assert!(
                parse_line(line).is_err_and(|error| error.message.contains("not a valid tolerance")),
                "{line}"
            );
        }
        for line in ["-p 0 -d .5 a b", "--exclude-path -d a b", "a b -d x"] {
            assert!(parse_line(line).is_ok(), "{line}");
        }
    }

    #[test]
    fn detects_the_usage_errors_that_upstream_reports() {
        for line in ["a", "-d", "-d 1 -p 0.1 a b", "-e -d 0 a b", "-n 0 a b", "-n 0x1 a b", "--quiet=1 a b"] {
            assert!(parse_line(line).is_err_and(|error| !error.is_unknown_option), "{line}");
        }
        assert!(parse_line("-z a b").is_err_and(|error| error.is_unknown_option));
    }

    #[test]
    fn each_option_is_handled() {
        for (name, _) in OPTIONS.iter().filter(|(name, _)| !["help", "version"].contains(name)) {
            assert!(parse_line(&format!("--{name} 1 a b")).is_ok(), "{name}");
            assert!(HELP.contains(&format!("--{}", name.trim_end_matches(['1', '2']))), "{name}");
        }
    }

    #[test]
    fn single_object_with_a_subset_applies_to_both_files() {
        let arguments = parse_line("-v2 a b g/d[1,2;;3]").unwrap();
        assert_eq!(arguments.start_paths, [c"/g/d"; 2].map(CString::from));
        assert_eq!(arguments.options.subsets[1].as_ref().unwrap().0, [vec![1, 2], vec![], vec![3], vec![]]);
        assert_eq!(arguments.options.verbosity.level, 2);
        for name in ["/d[:]", "/d[]", "/d[", "/d[0]x", "/d[x]", "/d[-1]", "/d[0;1;1;1;1]"] {
            assert_eq!(parse_line(&format!("a b {name}")).unwrap().start_paths[0].to_str(), Ok(name));
        }
        assert_eq!(parse_line("-C a b d[1]").unwrap().start_paths[0].as_c_str(), c"/d[1]");
    }
}
