//! Benchmark cases. Each case becomes one row of the report.

use crate::tool_command::ToolCommand;
use clap::ValueEnum;
use h5trav_bench::shapes::{Change, Shape};
use h5trav_bench::writer::Format;
use serde::{Serialize, Serializer};
use std::fmt;
use std::path::{Path, PathBuf};

/// Returns the command-line name of `variant`.
pub fn get_value_name(variant: &impl ValueEnum) -> String {
    variant.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Input {
    /// A file from `h5trav-gen`. `change` applies only to h5diff's second file.
    Generated { shape: Shape, objects: usize, format: Format, change: Change },
    /// A file from `--file` or `--real`.
    UserFile {
        #[serde(serialize_with = "serialize_path_lossy")]
        path: PathBuf,
    },
    /// The file paths are among the command's arguments.
    InArguments {},
}

fn serialize_path_lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Generated { shape, objects, format, change } => {
                write!(formatter, "{} {objects} {}", get_value_name(shape), get_value_name(format))?;
                if *change == Change::None {
                    Ok(())
                } else {
                    write!(formatter, ", {} changed", get_value_name(change))
                }
            }
            Self::UserFile { path } => write!(formatter, "{}", path.display()),
            Self::InArguments {} => formatter.write_str("the command's files"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Storage {
    /// In the page cache
    Warm,
    /// Dropped from the page cache before each run
    Cold,
    /// Cold, behind a FUSE file system that adds 1 ms to each read
    Slow,
}

/// The baseline that h5trav-rs is compared with.
#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Baseline {
    /// A stock build, against the same build with the CMake shim
    Original,
    /// Installed tools, against themselves with the library preloaded
    Peer,
    /// Installed tools, against themselves with the library preloaded and H5TRAV_THREADS=1
    OneThread,
    /// h5trav-rs with H5TRAV_READAHEAD=0
    NoReadahead,
    /// h5trav-rs on a tenth of the objects
    Tenth,
}

impl Baseline {
    pub fn is_stock(self) -> bool {
        matches!(self, Self::Original | Self::Peer | Self::OneThread)
    }
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Case {
    pub tool: ToolCommand,
    pub input: Input,
    pub storage: Storage,
    pub versus: Baseline,
}
