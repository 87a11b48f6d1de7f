//! `h5trav-gen`. It is a separate program because the peak memory reported for a child process includes
//! its parent's, so the runner's own memory use must stay low.

use anyhow::Context;
use clap::Parser;
use h5trav_bench::shapes::{Change, Shape, generate_file_with_change};
use h5trav_bench::writer::Format;
use std::path::PathBuf;

/// Writes an HDF5 file of a given shape and size.
#[derive(Parser)]
#[command(name = "h5trav-gen", version)]
struct Options {
    shape: Shape,
    objects: usize,
    format: Format,
    /// The output file, which is overwritten if it exists
    output: PathBuf,
    #[arg(long, default_value = "none")]
    change: Change,
}

fn main() -> anyhow::Result<()> {
    let Options { shape, objects, format, output, change } = Options::parse();
    generate_file_with_change(&output, shape, objects, format, change)
        .with_context(|| format!("cannot write {output:?}"))
}
