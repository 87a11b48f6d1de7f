//! The benchmark suites, and the cases that each consists of.

use crate::cases::{Baseline, Case, Input, Storage};
use crate::tool_command::ToolCommand;
use clap::ValueEnum;
use h5trav_bench::shapes::{Change, Shape};
use h5trav_bench::writer::Format;
use std::path::PathBuf;

/// A tool's command line, without the file operands.
type CommandLine<'a> = &'a str;

/// The commands that the report's geometric mean covers.
pub const MAIN_COMMANDS: [CommandLine; 7] =
    ["h5ls -r", "h5stat", "h5dump -n", "h5dump -d", "h5diff", "h5repack", "h5format_convert -n"];
const C_API_COMMANDS: [CommandLine; 3] = ["h5trav-walk visit", "h5trav-walk gettable", "h5trav-walk getinfo"];
const EXTRA_COMMANDS: [CommandLine; 12] = [
    "h5dump",
    "h5dump -H",
    "h5dump -A",
    "h5dump -x",
    "h5dump -g",
    "h5dump -N",
    "h5ls -r -v",
    "h5ls -r -d",
    "h5ls -r --follow-symlinks",
    "h5diff -v",
    "h5diff --follow-symlinks",
    "h5repack -f GZIP=1",
];

/// Each option that makes a tool's traversal callback read more of the file.
const CALLBACK_COMMANDS: [CommandLine; 14] = [
    "h5ls -r",
    "h5ls -r -v",
    "h5ls -r -d",
    "h5ls -r -v -a",
    "h5ls -r --follow-symlinks",
    "h5stat",
    "h5dump -n",
    "h5dump -n 1",
    "h5dump -N",
    "h5dump -p",
    "h5format_convert",
    "h5diff",
    "h5diff -v",
    "h5repack",
];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Suite {
    /// A small sample of cases that runs in a few minutes
    Quick,
    /// Common tasks: list, dump, compare, copy, compress and rechunk
    Jobs,
    /// The cases in which upstream is quadratic
    Quadratic,
    /// Plain and hard-linked files of 20,000 and 500,000 objects
    Ordinary,
    /// Every shape in both formats, and a file of ten objects
    Shapes,
    /// Cold and slow storage, and the overhead of read-ahead
    Storage,
    /// The run time with h5trav-rs on every shape with every option, at one size and at ten times that
    Growth,
    /// Run time against object count, for --plot
    Scaling,
    /// The files and options with which a tool's callbacks read the most
    Callbacks,
    /// h5diff on objects, on data, and on files that differ
    Diff,
    /// h5repack on objects and on data
    Repack,
    /// Compressing and decompressing, with one thread and with all cores
    Codecs,
    /// h5dump and h5ls printing dataset values
    Printing,
}

const STOCK_BASELINES: [Baseline; 2] = [Baseline::Original, Baseline::Peer];
const FORMATS: [Format; 2] = [Format::Earliest, Format::Latest];

/// Returns the object count at which `shape` takes about as long as `plain_count` plain datasets.
fn scale_object_count(shape: Shape, plain_count: usize) -> usize {
    match shape {
        Shape::Deep => plain_count / 20,
        Shape::External => plain_count / 2,
        Shape::References | Shape::Scattered | Shape::Types => plain_count / 5,
        _ => plain_count,
    }
}

#[derive(Default)]
pub struct CaseList(pub Vec<Case>);

impl CaseList {
    fn add_cases(&mut self, input: &Input, tools: &[CommandLine], baselines: &[Baseline], storage: Storage) {
        for &baseline in baselines {
            let commands = tools.iter().flat_map(|tool| {
                ToolCommand::parse_list(tool).expect("each command line is built in or was already validated")
            });
            self.0.extend(commands.map(|tool| Case {
                tool,
                input: input.clone(),
                storage,
                versus: baseline,
            }));
        }
    }

    /// Adds cases on generated files that are in the page cache.
    fn add_generated(
        &mut self,
        (shape, objects): (Shape, usize),
        formats: &[Format],
        tools: &[CommandLine],
        baselines: &[Baseline],
    ) {
        for &format in formats {
            self.add_cases(
                &Input::Generated { shape, objects, format, change: Change::None },
                tools,
                baselines,
                Storage::Warm,
            );
        }
    }

    /// Adds h5diff cases whose second file differs from the first by `change`.
    fn add_diff_cases(
        &mut self,
        (shape, objects): (Shape, usize),
        change: Change,
        tools: &[CommandLine],
        baselines: &[Baseline],
    ) {
        self.add_cases(
            &Input::Generated { shape, objects, format: Format::Earliest, change },
            tools,
            baselines,
            Storage::Warm,
        );
    }

    /// Adds cases for a command whose arguments include its files.
    pub fn add_command(&mut self, tool: ToolCommand) {
        self.0.extend(STOCK_BASELINES.map(|baseline| Case {
            tool: tool.clone(),
            input: Input::InArguments {},
            storage: Storage::Warm,
            versus: baseline,
        }));
    }

    /// Adds cases for the file `path`. It has no probe dataset, so `h5dump -H` replaces `h5dump -d`.
    pub fn add_user_file(&mut self, path: PathBuf, tools: &[CommandLine]) {
        let default_tools = MAIN_COMMANDS.map(|tool| if tool == "h5dump -d" { "h5dump -H" } else { tool });
        self.add_cases(
            &Input::UserFile { path },
            if tools.is_empty() { &default_tools } else { tools },
            &STOCK_BASELINES,
            Storage::Warm,
        );
    }

    /// Adds the cases of `suite`. A non-empty `tools` replaces the default commands of the suites `shapes`,
    /// `growth` and `callbacks`.
    pub fn add_suite(&mut self, suite: Suite, real_file: Option<PathBuf>, tools: &[CommandLine]) {
        use {Baseline::*, Format::*, Shape::*};
        let select_commands = |default: &[CommandLine<'static>]| {
            if tools.is_empty() { default.to_vec() } else { tools.to_vec() }
        };
        let real_input = real_file.map(|path| Input::UserFile { path });
        match suite {
            Suite::Quick => {
                self.add_generated(
                    (Hard, 5000),
                    &[Earliest],
                    &[&MAIN_COMMANDS[..], &["h5dump -H"]].concat(),
                    &STOCK_BASELINES,
                );
                self.add_generated((Plain, 5000), &[Latest], &MAIN_COMMANDS, &STOCK_BASELINES);
                self.add_generated(
                    (Soft, 10_000),
                    &[Latest],
                    &["h5ls -r --follow-symlinks"],
                    &STOCK_BASELINES,
                );
                self.add_generated((References, 500), &[Earliest], &["h5dump"], &STOCK_BASELINES);
                if let Some(real_input) = real_input {
                    self.add_cases(
                        &real_input,
                        &["h5ls -r", "h5stat", "h5dump -H", "h5diff"],
                        &STOCK_BASELINES,
                        Storage::Warm,
                    );
                }
            }
            Suite::Jobs => {
                let metadata_commands = ["h5ls -r", "h5stat", "h5dump -n", "h5diff", "h5repack"];
                for shape in [Plain, Hard] {
                    self.add_generated((shape, 20_000), &[Earliest], &metadata_commands, &[Peer]);
                }
                self.add_generated(
                    (Attributes, 20_000),
                    &[Earliest],
                    &["h5ls -r -v", "h5diff", "h5repack"],
                    &[Peer],
                );
                self.add_generated((Noisy, 8), &[Earliest], &["h5dump"], &[Peer]);
                self.add_generated((Table, 200_000), &[Earliest], &["h5dump"], &[Peer]);
                self.add_diff_cases((Contiguous, 100), Change::Slightly, &["h5diff -p 1e-5"], &[Peer]);
                self.add_diff_cases((DeflatedNoisy, 100), Change::None, &["h5diff"], &[Peer]);
                self.add_generated((Counts, 200), &[Earliest], &["h5repack -f GZIP=6"], &[Peer]);
                self.add_generated((Slices, 256), &[Earliest], &["h5repack -l CHUNK=256x16x16"], &[Peer]);
            }
            Suite::Quadratic => {
                self.add_generated(
                    (Hard, 40_000),
                    &[Earliest],
                    &["h5stat", "h5repack", "h5ls -r"],
                    &[Original],
                );
                self.add_generated((Hard, 20_000), &[Earliest], &["h5dump -H"], &[Peer]);
                self.add_generated((Groups, 20_000), &[Earliest], &["h5dump -H"], &[Peer]);
                self.add_generated((Soft, 40_000), &[Earliest], &["h5ls -r --follow-symlinks"], &[Peer]);
                self.add_generated((Plain, 100_000), &[Earliest], &["h5dump -n", "h5dump -d"], &[Peer]);
                self.add_generated((Deep, 2000), &[Earliest], &["h5trav-walk visit"], &[Peer]);
                if let Some(real_input) = real_input {
                    self.add_cases(&real_input, &["h5dump"], &[Peer], Storage::Warm);
                }
                self.add_generated(
                    (Hard, 500_000),
                    &[Earliest],
                    &["h5stat", "h5repack", "h5ls -r"],
                    &[Tenth],
                );
            }
            Suite::Ordinary => {
                for file_spec in [(Plain, 20_000), (Hard, 20_000), (Plain, 500_000), (Hard, 500_000)] {
                    self.add_generated(
                        file_spec,
                        &FORMATS,
                        &[&C_API_COMMANDS[..], &MAIN_COMMANDS].concat(),
                        &[Peer],
                    );
                }
            }
            Suite::Shapes => {
                self.add_generated((Plain, 10), &FORMATS, &select_commands(&MAIN_COMMANDS), &STOCK_BASELINES);
                for shape in Shape::TRAVERSAL_SHAPES {
                    self.add_generated(
                        (shape, scale_object_count(shape, 20_000)),
                        &FORMATS,
                        &select_commands(&MAIN_COMMANDS),
                        &STOCK_BASELINES,
                    );
                }
            }
            Suite::Storage => {
                for format in FORMATS {
                    let input =
                        Input::Generated { shape: Scattered, objects: 4000, format, change: Change::None };
                    self.add_cases(&input, &["h5ls -r", "h5stat"], &[Peer], Storage::Slow);
                    self.add_cases(&input, &["h5ls -r", "h5stat"], &[Peer], Storage::Cold);
                }
                self.add_generated(
                    (Plain, 20_000),
                    &[Earliest],
                    &["h5trav-walk visit", "h5ls -r"],
                    &[NoReadahead],
                );
            }
            Suite::Growth => {
                let tools = select_commands(&[&MAIN_COMMANDS[..], &EXTRA_COMMANDS].concat());
                for shape in Shape::TRAVERSAL_SHAPES {
                    // h5dump keeps every external file open, and prints every value.
                    let objects = scale_object_count(
                        shape,
                        if matches!(shape, External | Scattered) { 4000 } else { 20_000 },
                    );
                    self.add_generated((shape, objects), &FORMATS, &tools, &[Tenth]);
                }
            }
            Suite::Callbacks => {
                for file_spec in Shape::CALLBACK_SHAPES {
                    self.add_generated(file_spec, &FORMATS, &select_commands(&CALLBACK_COMMANDS), &[Peer]);
                }
            }
            Suite::Diff => {
                let object_files = [(Plain, 20_000), (Hard, 20_000), (Attributes, 8000)];
                let data_files =
                    [(Deflated, 256), (Rows, 32), (Contiguous, 512), (Strings, 1_000_000), (Citations, 2000)];
                object_files
                    .into_iter()
                    .chain(data_files)
                    .for_each(|file_spec| self.add_generated(file_spec, &[Earliest], &["h5diff"], &[Peer]));
                self.add_generated((Annotated, 4000), &[Latest], &["h5diff"], &[Peer]);
                self.add_generated((Shortcuts, 200), &[Earliest], &["h5diff --follow-symlinks"], &[Peer]);
                let mut add_diff = |file_spec, change, tools: &[CommandLine]| {
                    self.add_diff_cases(file_spec, change, tools, &[Peer])
                };
                add_diff((Contiguous, 100), Change::Slightly, &["h5diff -p 1e-5"]);
                add_diff((Table, 2_000_000), Change::Slightly, &["h5diff -p 1e-5"]);
                [(Described, 20_000), (Wide, 5000), (Roomy, 100)]
                    .into_iter()
                    .for_each(|file_spec| add_diff(file_spec, Change::None, &["h5diff"]));
                for file_spec in
                    [(Pillars, 256), (Contiguous, 512), (Contiguous, 128), (Deflated, 128), (Rows, 32)]
                {
                    add_diff(file_spec, Change::Last, &["h5diff", "h5diff -r"]);
                }
                for file_spec in
                    [(Plain, 20_000), (Contiguous, 512), (Deflated, 128), (Rows, 32), (Strings, 1_000_000)]
                {
                    add_diff(file_spec, Change::All, &["h5diff"]);
                }
                if let Some(real_input) = real_input {
                    self.add_cases(&real_input, &["h5diff"], &[Peer], Storage::Warm);
                }
            }
            Suite::Repack => {
                let baselines = &[Peer];
                let default_repack = &["h5repack"];
                let object_files = [
                    (Plain, 20_000),
                    (Hard, 20_000),
                    (Described, 20_000),
                    (Attributes, 8000),
                    (Scales, 2500),
                ];
                object_files.into_iter().for_each(|file_spec| {
                    self.add_generated(file_spec, &[Earliest], default_repack, baselines)
                });

                self.add_generated((Annotated, 4000), &[Latest], default_repack, baselines);
                if let Some(real_input) = real_input {
                    self.add_cases(&real_input, default_repack, baselines, Storage::Warm);
                }
                self.add_generated((Slices, 256), &[Earliest], &["h5repack -l CHUNK=256x16x16"], baselines);
                self.add_generated(
                    (Cube, 256),
                    &[Earliest],
                    &["h5repack -l CHUNK=256x512x512 -f GZIP=1"],
                    baselines,
                );
                let commands = ["h5repack", "h5repack -f GZIP=2", "h5repack -l CONTI"];
                for file_spec in [
                    (Plain, 5000),
                    (Chunks, 500),
                    (Strings, 500_000),
                    (Contiguous, 64),
                    (Deflated, 64),
                    (Rows, 32),
                ] {
                    self.add_generated(file_spec, &[Earliest], &commands, &[Peer]);
                }
                for file_spec in [(References, 40_000), (Scales, 25_000), (Types, 40_000), (Deep, 20_000)] {
                    self.add_generated(file_spec, &[Earliest], default_repack, &[Tenth]);
                }
            }
            Suite::Codecs => {
                let baselines = &[Peer, OneThread];
                self.add_generated(
                    (Counts, 200),
                    &[Earliest],
                    &["h5repack -f GZIP=6", "h5repack -f GZIP=1"],
                    baselines,
                );
                self.add_generated((Noisy, 100), &[Earliest], &["h5repack -f SHUF -f GZIP=4"], baselines);
                self.add_generated(
                    (Table, 2_000_000),
                    &[Earliest],
                    &["h5repack -f SHUF -f GZIP=6"],
                    baselines,
                );
                self.add_generated((DeflatedCounts, 200), &[Earliest], &["h5repack -f NONE"], baselines);
                self.add_diff_cases((DeflatedNoisy, 100), Change::Slightly, &["h5diff -d 0.01"], baselines);
                self.add_diff_cases((DeflatedNoisy, 100), Change::None, &["h5diff"], baselines);
                for shape in [CountsInSmallChunks, CountsInOneChunk, Noise] {
                    self.add_generated((shape, 50), &[Earliest], &["h5repack -f GZIP=4"], &[Peer]);
                }
                if let Some(real_input) = real_input {
                    self.add_cases(&real_input, &["h5repack -f GZIP=4"], &[Peer], Storage::Warm);
                }
            }
            Suite::Printing => {
                self.add_generated(
                    (Noisy, 8),
                    &[Earliest],
                    &["h5dump", "h5ls -d", "h5dump -y -m %.9g"],
                    &[Peer],
                );
                self.add_generated((Counts, 8), &[Earliest], &["h5dump"], &[Peer]);
                self.add_generated((Table, 200_000), &[Earliest], &["h5dump"], &[Peer]);
                self.add_generated(
                    (DeflatedNoisy, 100),
                    &[Earliest],
                    &["h5dump -d data -b LE -o values.bin"],
                    &[Peer],
                );
                let full_and_subset_commands =
                    ["h5dump -d data -y", "h5dump -d data -s 0,0,0 -c 8,500,500 -y"];
                self.add_generated((Pillars, 8), &[Earliest], &full_and_subset_commands, &[Peer]);
                self.add_generated((Plain, 20_000), &[Earliest], &["h5dump"], &[Peer]);
            }
            Suite::Scaling => {
                for objects in [1000, 3000, 10_000, 30_000, 100_000, 300_000] {
                    self.add_generated(
                        (Hard, objects),
                        &[Earliest],
                        &["h5stat", "h5dump -H"],
                        &STOCK_BASELINES,
                    );
                }
            }
        }
    }
}
