//! Selects the two sets of tools that a case compares.

use crate::cases::{Baseline, Case, Input};
use crate::releases;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::process::Command;

#[derive(clap::Args)]
pub struct ToolsetOptions {
    /// The bin directory of a stock HDF5 build
    #[arg(long, requires = "shim")]
    original: Option<PathBuf>,
    /// The bin directory of the same build with the CMake shim
    #[arg(long, requires = "original")]
    shim: Option<PathBuf>,
    /// The bin directory of installed tools [default without --shim: the one on PATH]
    #[arg(long)]
    peer: Option<PathBuf>,
    /// The library to preload into the tools of --peer [default: the installed one]
    #[arg(long)]
    library: Option<PathBuf>,
}

/// A directory of tools, and the environment variables that they run with.
#[derive(Clone)]
pub struct Toolset {
    bin_directory: PathBuf,
    environment: Vec<(&'static str, OsString)>,
}

pub struct ToolsetPair {
    /// The HDF5 release of `stock`.
    pub release: String,
    /// Describes both toolsets, for the report's heading.
    pub description: String,
    pub stock: Toolset,
    pub ours: Toolset,
}

impl Toolset {
    fn new(bin_directory: &PathBuf) -> Result<Self> {
        Ok(Self { bin_directory: path::absolute(bin_directory)?, environment: Vec::new() })
    }

    fn with_variable(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.environment.push((name, value.into()));
        self
    }

    pub fn build_command(&self, program: &str) -> Command {
        let mut command = Command::new(self.bin_directory.join(program));
        command.env_remove("LD_PRELOAD").env_remove("H5TRAV_STATS").envs(self.environment.clone());
        command
    }

    /// Returns the release that `h5dump --version` prints, and whether h5trav-rs ran.
    fn query_version(&self) -> Result<(String, bool)> {
        let output = self
            .build_command("h5dump")
            .arg("--version")
            .env("H5TRAV_STATS", "1")
            .output()
            .with_context(|| format!("cannot run h5dump in {:?}", self.bin_directory))?;
        let release =
            String::from_utf8_lossy(&output.stdout).split_whitespace().last().unwrap_or("?").to_owned();
        Ok((release, output.stderr.starts_with(b"h5trav-rs")))
    }

    /// Returns the release of the tools. Fails if they are not stock.
    fn query_release(&self) -> Result<String> {
        let (release, has_h5trav) = self.query_version()?;
        ensure!(
            !has_h5trav,
            "the tools in {:?} have h5trav-rs compiled in: set --peer to a directory of stock tools",
            self.bin_directory
        );
        Ok(release)
    }

    /// Returns these tools without h5trav-rs. `make install-tools` and the conda package load it before HDF5's own tools
    /// library, so preloading that library restores the stock functions.
    fn bypass_h5trav(&self) -> Result<Self> {
        let listing = self.build_command("h5dump").env("LD_TRACE_LOADED_OBJECTS", "1").output()?.stdout;
        let listing = String::from_utf8_lossy(&listing);
        let path = listing
            .lines()
            .find_map(|line| line.trim().strip_prefix("libhdf5_tools.so => ")?.rsplit_once(" ("));
        let Some((path, _)) = path else { return Ok(self.clone()) };
        Ok(self.clone().with_variable("LD_PRELOAD", h5trav_run::get_preload_path(path.as_ref())?))
    }
}

impl ToolsetOptions {
    /// Pairs each of `cases` with its toolsets. Cases without toolsets are skipped, with a message on stderr.
    pub fn assign_toolsets(&self, cases: Vec<Case>) -> Result<Vec<(Case, ToolsetPair)>> {
        let built = match (&self.original, &self.shim) {
            (Some(original), Some(shim)) => Some((Toolset::new(original)?, Toolset::new(shim)?)),
            _ => None,
        };
        let installed = self.find_installed_toolsets()?;
        let query_release = |toolsets: &Option<(Toolset, Toolset)>| {
            toolsets.as_ref().map(|(stock, _)| stock.query_release()).transpose()
        };
        let built = query_release(&built)?.zip(built);
        let installed = query_release(&installed)?.zip(installed);

        let mut assigned_cases = Vec::new();
        let mut skip_messages = BTreeSet::new();
        for case in cases {
            let toolsets = match case.versus {
                Baseline::Original => built.clone().ok_or("the comparisons that need --original and --shim"),
                Baseline::Peer | Baseline::OneThread => {
                    installed.clone().ok_or("the comparisons that need --peer")
                }
                Baseline::NoReadahead | Baseline::Tenth => {
                    installed.clone().or(built.clone()).ok_or("all comparisons")
                }
            };
            let has_program = |(_, (stock, _)): &(String, (Toolset, Toolset))| {
                stock.bin_directory.join(case.tool.program).is_file()
            };
            match toolsets {
                // A user's file or command is measured with whichever toolsets are available.
                Err(_) if !matches!(case.input, Input::Generated { .. }) => {}
                Err(message) => skip_messages.extend([message.to_owned()]),
                Ok(toolsets) if !has_program(&toolsets) => {
                    skip_messages.extend([format!("{}, which HDF5 {} lacks", case.tool.program, toolsets.0)])
                }
                Ok((release, (stock, ours))) => {
                    let our_description = match &built {
                        Some((release, (_, shim))) if ours.bin_directory == shim.bin_directory => {
                            format!("HDF5 {release} built with the CMake shim")
                        }
                        _ if ours.environment.is_empty() => {
                            format!("HDF5 {release} installed with h5trav-rs")
                        }
                        _ => format!("HDF5 {release} with h5trav-rs preloaded"),
                    };
                    let description = match case.versus {
                        Baseline::NoReadahead => format!("{our_description}, without and with read-ahead"),
                        Baseline::Tenth => format!("{our_description}, on a tenth of the objects and on all"),
                        _ => format!("stock HDF5 {release}, and {our_description}"),
                    };
                    let stock = match case.versus {
                        Baseline::Original | Baseline::Peer | Baseline::OneThread => stock,
                        Baseline::NoReadahead => ours.clone().with_variable("H5TRAV_READAHEAD", "0"),
                        Baseline::Tenth => ours.clone(),
                    };
                    let ours = if case.versus == Baseline::OneThread {
                        ours.with_variable("H5TRAV_THREADS", "1")
                    } else {
                        ours
                    };
                    assigned_cases.push((case, ToolsetPair { release, description, stock, ours }));
                }
            }
        }
        skip_messages.iter().for_each(|message| eprintln!("Skipped: {message}."));
        Ok(assigned_cases)
    }

    /// Returns the installed tools, without and with the library preloaded.
    fn find_installed_toolsets(&self) -> Result<Option<(Toolset, Toolset)>> {
        let bin_directory = match &self.peer {
            Some(directory) => directory.clone(),
            None if self.shim.is_some() => return Ok(None),
            None => which::which("h5dump").context("h5dump is not on PATH: set --peer")?.with_file_name(""),
        };
        let stock = Toolset::new(&bin_directory)?;
        if stock.query_version()?.1 {
            return Ok(Some((stock.bypass_h5trav()?, stock)));
        }
        let library = match &self.library {
            Some(library) => library.clone(),
            None => {
                let release = stock.query_release()?;
                let abi = releases::parse(&release).and_then(releases::find_abi);
                let abi = abi.with_context(|| format!("h5trav-rs does not support HDF5 {release}"))?;
                env::current_exe()?.with_file_name(format!("../lib/libh5trav.so.{}", abi.number))
            }
        };
        ensure!(library.is_file(), "{library:?} does not exist: set --library");
        Ok(Some((stock.clone(), stock.with_variable("LD_PRELOAD", h5trav_run::get_preload_path(&library)?))))
    }
}
