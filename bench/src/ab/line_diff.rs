//! Compares the output of two runs line by line.

use anyhow::Result;
use regex::bytes::Regex;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

/// Longer lines are read in several parts, because a child's peak memory includes this process's.
const MAX_LINE_BYTES: u64 = 1 << 16;

/// Output that varies between runs, with or without h5trav-rs: the pointer that h5dump and h5ls print
/// for a reference nested in another datatype, and the timings of `h5repack --verbose=2`.
static NONDETERMINISTIC_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"((?:DATASET|GROUP|DATATYPE)[ -](?:\d+:)?)\d{9,}|( )\d\.\d{6}e[-+]\d+/\d\.\d{6}e[-+]\d+")
        .expect("the pattern is valid")
});

/// Output of h5dump that varies between two copies of a file: the file name, and the object addresses
/// that serve as names of anonymous datatypes.
static COPY_SPECIFIC_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(DATATYPE +"/?#)\d+|^(HDF5 ").*"#).expect("the pattern is valid"));

/// Output that docs/differences.md lists: the long escape of a byte above 127, the file number of `h5ls -v`, the closing
/// quote of `h5ls -s`, and h5diff's lines about datasets that were never written.
static DOCUMENTED_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"\\(?:377777776|2)([0-7]{2})|(\\)(?:377777777|3)([0-7]{2})",
        r#"Location: +\d+|"\n|\n"#,
        r"^(?:Not comparable: .* is an empty dataset|-{32}|Some objects are not comparable|Use -c for a list .*)\n",
    ];
    Regex::new(&patterns.join("|")).expect("the pattern is valid")
});

/// The text that a comparison ignores.
#[derive(Clone, Copy, PartialEq)]
pub enum Ignored {
    Nondeterministic,
    /// What is nondeterministic or documented.
    Documented,
    CopySpecific,
}

/// Reads the next line that is not ignored entirely into `line`, and returns it without the ignored text.
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>, ignored: Ignored) -> Result<Vec<u8>> {
    loop {
        line.clear();
        reader.take(MAX_LINE_BYTES).read_until(b'\n', line)?;
        let pattern =
            if ignored == Ignored::CopySpecific { &COPY_SPECIFIC_PATTERN } else { &NONDETERMINISTIC_PATTERN };
        let mut text = pattern.replace_all(line, b"$1$2").into_owned();
        if ignored == Ignored::Documented {
            text = DOCUMENTED_PATTERN.replace_all(&text, b"$1$2$3").into_owned();
        }
        if line.is_empty() || !text.is_empty() {
            return Ok(text);
        }
    }
}

/// Returns the number and both versions of the first line at which the files in `paths` differ.
pub fn find_first_difference(paths: [&Path; 2], ignored: Ignored) -> Result<Option<String>> {
    let mut readers = [BufReader::new(File::open(paths[0])?), BufReader::new(File::open(paths[1])?)];
    let mut lines = [Vec::new(), Vec::new()];
    for line_number in 1.. {
        if read_line(&mut readers[0], &mut lines[0], ignored)?
            != read_line(&mut readers[1], &mut lines[1], ignored)?
        {
            let [stock, ours] = lines.map(|line| match &line[..] {
                [] => "(end of file)".to_owned(),
                line => line[..line.len().min(200)].trim_ascii_end().escape_ascii().to_string(),
            });
            return Ok(Some(format!("line {line_number}\n\n      stock: {stock}\n      ours:  {ours}")));
        }
        if lines[0].is_empty() {
            break;
        }
    }
    Ok(None)
}
