//! Generates the benchmark files. A [`Shape`] selects the structure and the contents of a file.

use crate::writer::{FileFeature, Format, Handle, StorageLayout};
use clap::ValueEnum;
use serde::Serialize;
use std::fs;
use std::path::Path;

/// Every generated file has this dataset and this group, for options that take an object path.
pub const PROBE_DATASET: &str = "/probe/data";
pub const PROBE_GROUP: &str = "/probe";
const OBJECTS_PER_GROUP: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// Small datasets in groups of 1,000
    Plain,
    /// Like `plain`, with a second hard link to each dataset
    Hard,
    /// Small datasets in one group
    Huge,
    /// Like `huge`, created in random order
    Shuffled,
    /// Empty groups in groups of 1,000
    Groups,
    /// A chain of nested groups
    Deep,
    /// Small datasets, each with a soft link
    Soft,
    /// External links, each to a separate file
    External,
    /// Small datasets, with one committed datatype for every ten
    Types,
    /// Small datasets, and a reference to each
    References,
    /// Groups with one 32 KiB chunked dataset each, so that the object headers are far apart
    Scattered,
    /// A table of this many rows of strings, written by column, after 300 small datasets
    Columns,
    /// Five datasets with this many attributes in total, after 300 small datasets
    Dense,
    /// Small datasets in one group, named by sensor and time step, and written in time order
    Logger,
    /// Small datasets in one group, with random names of 1,000 bytes
    Long,
    /// Like `long`, in groups of 1,000
    LongGroups,
    /// Small datasets, and a metadata cache image
    Image,
    /// Small datasets with shared object header messages
    SharedMessages,
    /// Small datasets with one string attribute each, added in random order
    Notes,
    /// Datasets of 100 tiny chunks each
    Chunks,
    /// Small datasets with five attributes each
    Attributes,
    /// One dataset with this many attributes
    Annotated,
    /// Groups with a dataset and its dimension scale each
    Scales,
    /// References to one dataset of 8 MB
    Citations,
    /// Soft links to one dataset of 32 MB
    Shortcuts,
    /// Groups with one dataset and two hard links to random groups each
    Mesh,
    /// A dataset of this many MiB, with only one chunk allocated
    Sparse,
    /// This many variable-length strings
    Strings,
    /// This many MiB of floats
    Contiguous,
    /// Like `contiguous`, in deflated chunks of 1 MiB
    Deflated,
    /// Like `contiguous`, with a compound type of four floats
    Rows,
    /// A contiguous cube of this many slices of 512×512 floats
    Cube,
    /// Like `cube`, with one deflated chunk for each slice
    Slices,
    /// Like `cube`, in deflated chunks of 32×32 that span all slices
    Pillars,
    /// Small datasets with three string attributes each
    Described,
    /// This many frames of 512×512 detector counts, with one chunk for each frame
    Counts,
    /// Like `counts`, deflated
    DeflatedCounts,
    /// Like `counts`, in chunks of 32×32
    CountsInSmallChunks,
    /// Like `counts`, in one chunk
    CountsInOneChunk,
    /// Like `counts`, with random bits as values
    Noise,
    /// This many MiB of noisy floats, in chunks of 1 MiB
    Noisy,
    /// Like `noisy`, deflated
    DeflatedNoisy,
    /// This many rows of eight noisy floats, in chunks
    Table,
    /// This many rows of 1,000 floats
    Wide,
    /// This many datasets of ten floats, each in a deflated chunk of 8 MiB
    Roomy,
}

impl Shape {
    /// The shapes that vary the number of objects and the links between them.
    pub const TRAVERSAL_SHAPES: [Self; 11] = {
        use Shape::*;
        [Plain, Hard, Huge, Shuffled, Groups, Deep, Soft, External, Types, References, Scattered]
    };
    /// The shapes on which a tool's callbacks make large or repeated reads, each with its object count.
    pub const CALLBACK_SHAPES: [(Self, usize); 13] = {
        use Shape::*;
        [
            (Columns, 20_000),
            (Dense, 5000),
            (Logger, 30_000),
            (Long, 5000),
            (LongGroups, 20_000),
            (Image, 20_000),
            (SharedMessages, 10_000),
            (Notes, 10_000),
            (Chunks, 1000),
            (Attributes, 8000),
            (Scales, 500),
            (Types, 4000),
            (Deep, 500),
        ]
    };
}

/// How a generated file differs from the unmodified file of the same shape and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    None,
    /// In the last value of a large dataset, or in the last link of a mesh
    Last,
    /// In every value of the large dataset, or of the small ones
    All,
    /// In the last bit of every float
    Slightly,
}

/// Returns values that resemble a measured signal: smooth, with noise in the low bits.
fn generate_signal(element_count: u64, change: Change) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(1);
    let offset = f32::from(change == Change::All);
    let mut values: Vec<_> = (0..element_count)
        .map(|index| (index / 64 % 1000) as f32 + f32::from(rng.u8(..4)) + offset)
        .collect();
    if let (Change::Last, Some(last)) = (change, values.last_mut()) {
        *last += 1.0;
    }
    if change == Change::Slightly {
        // Zeros are skipped, because any change to 0 exceeds every relative tolerance.
        values.iter_mut().filter(|value| **value != 0.0).for_each(|value| *value = value.next_up());
    }
    values
}

/// Returns the values of [`generate_signal`], with noise throughout the mantissa.
fn generate_noisy_signal(element_count: u64, change: Change) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(2);
    generate_signal(element_count, change).into_iter().map(|value| value * (1.0 + rng.f32() / 64.0)).collect()
}

/// Returns a photon count for each pixel, binomially distributed with 48 trials of probability 1/16.
fn generate_photon_counts(pixel_count: u64) -> Vec<u16> {
    let mut rng = fastrand::Rng::with_seed(3);
    (0..pixel_count)
        .map(|_| (0..4).fold((1u64 << 48) - 1, |bits, _| bits & rng.u64(..)).count_ones() as u16)
        .collect()
}

fn generate_name(rng: &mut fastrand::Rng, length: usize) -> String {
    (0..length).map(|_| rng.alphanumeric()).collect()
}

fn generate_permutation(length: usize) -> Vec<usize> {
    let mut indexes = Vec::from_iter(0..length);
    fastrand::Rng::with_seed(1).shuffle(&mut indexes);
    indexes
}

fn format_item_name(index: usize) -> String {
    format!("item{index:07}")
}

fn format_dataset_path(index: usize) -> String {
    format!("/data{:04}/{}", index / OBJECTS_PER_GROUP, format_item_name(index))
}

/// Calls `add_item` for each index below `count`, with a new group after every [`OBJECTS_PER_GROUP`] calls.
fn populate_groups(file: &Handle, prefix: &str, count: usize, mut add_item: impl FnMut(&Handle, usize)) {
    for start in (0..count).step_by(OBJECTS_PER_GROUP) {
        let group = file.create_group(format!("{prefix}{:04}", start / OBJECTS_PER_GROUP));
        (start..count.min(start + OBJECTS_PER_GROUP)).for_each(|index| add_item(&group, index));
    }
}

/// Writes a file of `count` objects to `path`. [`Shape::External`] also creates a sibling directory.
pub fn generate_file(path: &Path, shape: Shape, count: usize, format: Format) -> std::io::Result<()> {
    generate_file_with_change(path, shape, count, format, Change::None)
}

pub fn generate_file_with_change(
    path: &Path,
    shape: Shape,
    count: usize,
    format: Format,
    change: Change,
) -> std::io::Result<()> {
    use StorageLayout::{Chunked, Contiguous, Deflated};
    fs::File::create(path)?;
    let feature = match shape {
        Shape::Image => FileFeature::CacheImage,
        Shape::SharedMessages => FileFeature::SharedMessages,
        _ => FileFeature::None,
    };
    let file = Handle::create_file_with_feature(path, format, feature);
    let mut rng = fastrand::Rng::with_seed(1);
    let size = count as u64;
    let write_small_dataset = |group: &Handle, index: usize| {
        group
            .write_i32_dataset(format_item_name(index), &[index as i32 + i32::from(change == Change::All); 4])
    };
    let write_signal = |dims: &[u64], layout: StorageLayout| {
        file.write_f32_dataset("data", dims, layout, dims, &generate_signal(dims.iter().product(), change))
    };
    let write_frames = |layout: StorageLayout, values: Vec<u16>| {
        file.write_u16_dataset("data", &[size, 512, 512], layout, &values)
    };
    file.create_group(PROBE_GROUP);
    file.write_i32_dataset(PROBE_DATASET, &[1, 2, 3]);
    match shape {
        Shape::Plain
        | Shape::Hard
        | Shape::Soft
        | Shape::References
        | Shape::Image
        | Shape::SharedMessages
        | Shape::Notes
        | Shape::Described
        | Shape::Attributes => populate_groups(&file, "data", count, write_small_dataset),
        Shape::Columns | Shape::Dense => populate_groups(&file, "data", 300, write_small_dataset),
        _ => {}
    }
    match shape {
        Shape::Plain | Shape::Image | Shape::SharedMessages => {}
        Shape::Hard => populate_groups(&file, "links", count, |group, index| {
            group.create_hard_link(format_item_name(index), format_dataset_path(index))
        }),
        Shape::Soft => populate_groups(&file, "links", count, |group, index| {
            group.create_soft_link(&format_item_name(index), &format_dataset_path(index))
        }),
        Shape::References => file.write_reference_dataset("references", (0..count).map(format_dataset_path)),
        Shape::Huge => {
            let group = file.create_group("data");
            (0..count).for_each(|index| write_small_dataset(&group, index));
        }
        Shape::Shuffled => {
            let group = file.create_group("data");
            generate_permutation(count).into_iter().for_each(|index| write_small_dataset(&group, index));
        }
        Shape::Groups => populate_groups(&file, "data", count, |group, index| {
            drop(group.create_group(format_item_name(index)))
        }),
        Shape::Deep => {
            let deepest_group = (1..count)
                .fold(file.create_group("g"), |group, _| group.create_group("g").reopen_without_path());
            write_small_dataset(&deepest_group, 0);
        }
        Shape::External => {
            let directory = path.with_extension("parts");
            fs::create_dir_all(&directory)?;
            let directory_name = directory.file_name().unwrap_or_default().to_string_lossy();
            populate_groups(&file, "links", count, |group, index| {
                let name = format_item_name(index);
                let file_name = format!("{name}.h5");
                write_small_dataset(&Handle::create_file(&directory.join(&file_name), format), index);
                group.create_external_link(&name, &format!("{directory_name}/{file_name}"), &name);
            });
        }
        Shape::Types => {
            let mut datatype = file.commit_i32_type(None);
            populate_groups(&file, "data", count, |group, index| {
                group.write_dataset_with_type(format_item_name(index), &[index as i32; 4], &datatype);
                if index % 10 == 0 {
                    datatype = group.commit_i32_type(Some(&format!("type{index:07}")));
                }
            });
        }
        Shape::Scattered => (0..count).for_each(|index| {
            file.create_group(format_item_name(index))
                .write_single_chunk_dataset("data", &[index as i32; 8192])
        }),
        Shape::Columns => {
            file.write_string_dataset("table", 4, &Vec::from_iter((0..count).map(|row| format!("s{row}"))))
        }
        Shape::Strings => file.write_string_dataset(
            "data",
            1,
            &Vec::from_iter(generate_signal(size, change).iter().map(|value| format!("sample {value}"))),
        ),
        Shape::Dense | Shape::Annotated => {
            let dataset_count = if shape == Shape::Dense { 5 } else { 1 };
            for index in 0..dataset_count {
                write_small_dataset(&file, index);
                let dataset = file.open_object(&format_item_name(index));
                (0..count / dataset_count)
                    .for_each(|_| dataset.write_i32_attribute(&generate_name(&mut rng, 30), 1));
            }
        }
        Shape::Logger => (0..count).for_each(|index| {
            file.write_i32_dataset(format!("sensor_{:05}_step_{:04}", index % 1500, index / 1500), &[0])
        }),
        Shape::Long => (0..count).for_each(|_| file.write_i32_dataset(generate_name(&mut rng, 1000), &[0])),
        Shape::LongGroups => populate_groups(&file, "data", count, |group, _| {
            group.write_i32_dataset(generate_name(&mut rng, 1000), &[0])
        }),
        Shape::Notes => {
            for index in generate_permutation(count) {
                file.open_object(&format_dataset_path(index))
                    .write_string_attribute("note", &generate_name(&mut rng, 40));
            }
        }
        Shape::Chunks => {
            let values = generate_signal(400, change);
            populate_groups(&file, "data", count, |group, index| {
                group.write_f32_dataset(&format_item_name(index), &[400], Chunked(&[4]), &[400], &values)
            });
        }
        Shape::Attributes => {
            for dataset in (0..count).map(|index| file.open_object(&format_dataset_path(index))) {
                ["gain", "offset", "rate", "channel", "trial"]
                    .into_iter()
                    .for_each(|name| dataset.write_i32_attribute(name, 1));
            }
        }
        Shape::Scales => populate_groups(&file, "data", count, |group, index| {
            let subgroup = group.create_group(format_item_name(index));
            ["signal", "time"]
                .into_iter()
                .for_each(|name| subgroup.write_i32_dataset(name, &[index as i32; 16]));
            subgroup.attach_scale("signal", "time");
        }),
        Shape::Citations => {
            write_signal(&[2_000_000], Contiguous);
            file.write_reference_dataset("references", (0..count).map(|_| "data".to_owned()));
        }
        Shape::Shortcuts => {
            write_signal(&[8_000_000], Contiguous);
            populate_groups(&file, "links", count, |group, index| {
                group.create_soft_link(&format_item_name(index), "/data")
            });
        }
        Shape::Mesh => {
            (0..count).for_each(|index| {
                file.create_group(format_item_name(index)).write_i32_dataset("value", &[index as i32])
            });
            for (index, link_name) in (0..count).flat_map(|index| [(index, "left"), (index, "right")]) {
                file.create_hard_link(
                    format!("{}/{link_name}", format_item_name(index)),
                    format_item_name(rng.usize(..count)),
                );
            }
            if let Some(target_index) = count.checked_sub(1 + usize::from(change != Change::None)) {
                file.create_hard_link("last", format_item_name(target_index));
            }
        }
        Shape::Sparse => file.write_f32_dataset(
            "data",
            &[size, 512, 512],
            Chunked(&[1, 256, 256]),
            &[1; 3],
            &generate_signal(1, change),
        ),
        Shape::Contiguous => write_signal(&[size << 18], Contiguous),
        Shape::Deflated => write_signal(&[size << 18], Deflated(&[1 << 18])),
        Shape::Rows => {
            file.write_compound_dataset("data", 4, Contiguous, &generate_signal(size << 18, change))
        }
        Shape::Table => file.write_compound_dataset(
            "data",
            8,
            Chunked(&[size.min(16384)]),
            &generate_noisy_signal(8 * size, change),
        ),
        Shape::Wide => {
            file.write_compound_dataset("data", 1000, Contiguous, &generate_signal(1000 * size, change))
        }
        Shape::Roomy => (0..count).for_each(|index| {
            let values = generate_signal(10, change);
            file.write_f32_dataset(&format_item_name(index), &[10], Deflated(&[2 << 20]), &[10], &values)
        }),
        Shape::Noisy | Shape::DeflatedNoisy => {
            let create_layout = if shape == Shape::Noisy { Chunked } else { Deflated };
            file.write_f32_dataset(
                "data",
                &[size, 512, 512],
                create_layout(&[1, 512, 512]),
                &[size, 512, 512],
                &generate_noisy_signal(size << 18, change),
            );
        }
        Shape::Counts => write_frames(Chunked(&[1, 512, 512]), generate_photon_counts(size << 18)),
        Shape::DeflatedCounts => write_frames(Deflated(&[1, 512, 512]), generate_photon_counts(size << 18)),
        Shape::CountsInSmallChunks => write_frames(Chunked(&[1, 32, 32]), generate_photon_counts(size << 18)),
        Shape::CountsInOneChunk => {
            write_frames(Chunked(&[size, 512, 512]), generate_photon_counts(size << 18))
        }
        Shape::Noise => write_frames(Chunked(&[1, 512, 512]), Vec::from_fn(count << 18, |_| rng.u16(..))),
        Shape::Described => {
            for (index, dataset) in
                (0..count).map(|index| (index, file.open_object(&format_dataset_path(index))))
            {
                [("units", "m"), ("long_name", &format_item_name(index)), ("source", "run 7")]
                    .into_iter()
                    .for_each(|(name, value)| dataset.write_string_attribute(name, value));
            }
        }
        Shape::Cube => write_signal(&[size, 512, 512], Contiguous),
        Shape::Slices => write_signal(&[size, 512, 512], Deflated(&[1, 512, 512])),
        Shape::Pillars => write_signal(&[size, 512, 512], Deflated(&[size, 32, 32])),
    }
    Ok(())
}
