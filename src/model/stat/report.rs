//! Formats h5stat's statistics in upstream's text format.

use super::command_line::{Section, Thresholds};
use super::objects::{FileMetadata, IndexSize};
use super::statistics::{Histogram, ObjectTotals, Statistics};
use std::fmt::Display;
use std::ops::RangeBounds;

const SMALL_SECTION_BYTES: u64 = 10;
/// The names of the filters with the identifiers from 0.
const FILTER_NAMES: [&str; 7] = ["NO", "GZIP", "SHUFFLE", "FLETCHER32", "SZIP", "NBIT", "SCALEOFFSET"];

struct ReportWriter<'a> {
    file: &'a FileMetadata,
    statistics: &'a Statistics,
    thresholds: Thresholds,
    text: String,
}

pub fn format_report(
    file: &FileMetadata,
    statistics: &Statistics,
    sections: &[Section],
    thresholds: Thresholds,
) -> String {
    let mut writer = ReportWriter { file, statistics, thresholds, text: String::new() };
    for section in sections {
        match section {
            Section::File => writer.write_object_counts(),
            Section::FileMetadata => writer.write_file_metadata(),
            Section::Groups => writer.write_groups(),
            Section::GroupMetadata => {
                writer.write_object_metadata("groups", &statistics.groups, "B-tree/List")
            }
            Section::Datasets if statistics.datasets.count > 0 => writer.write_datasets(),
            Section::Datatypes if statistics.datasets.count > 0 => writer.write_datatypes(),
            Section::Datasets | Section::Datatypes => {}
            Section::DatasetMetadata => {
                writer.write_object_metadata("datasets", &statistics.datasets, "Index for Chunked datasets")
            }
            Section::Attributes => writer.write_attributes(),
            Section::FreeSpace => writer.write_free_space(),
            Section::Summary => writer.write_summary(),
        }
    }
    writer.text
}

fn format_header_sizes(totals: &ObjectTotals) -> String {
    format!("{}/{}", totals.header_bytes, totals.unused_header_bytes)
}

/// Formats the range of the bin that starts at `start`, a power of ten.
fn format_bin(start: u64) -> String {
    format!("{start} - {}", (u128::from(start) * 10).saturating_sub(1))
}

impl ReportWriter<'_> {
    fn write_line(&mut self, indent: usize, line: impl Display) {
        self.text += &format!("{:\t<indent$}{line}\n", "");
    }

    fn write_value(&mut self, indent: usize, label: impl Display, value: impl Display) {
        self.write_line(indent, format_args!("{label}: {value}"));
    }

    /// Writes a line for each value of `histogram` in `range`. Returns the sum of the counts.
    fn write_counts(
        &mut self,
        indent: usize,
        histogram: &Histogram,
        range: impl RangeBounds<u64>,
        format_label: impl Fn(u64) -> String,
    ) -> u64 {
        let mut total_count = 0;
        for (&value, count) in histogram.0.range(range) {
            self.write_value(indent, format_args!("# of {}", format_label(value)), count);
            total_count += count;
        }
        total_count
    }

    fn write_index_size(&mut self, size: IndexSize) {
        self.write_value(2, "B-tree/List", size.index_bytes);
        self.write_value(2, "Heap", size.heap_bytes);
    }

    fn write_object_counts(&mut self) {
        let statistics = self.statistics;
        self.write_line(0, "File information");
        for (label, count) in [
            ("# of unique groups", statistics.groups.count),
            ("# of unique datasets", statistics.datasets.count),
            ("# of unique named datatypes", statistics.committed_datatypes.count),
            ("# of unique links", statistics.symbolic_link_count),
            ("# of unique other", statistics.other_count),
            ("Max. # of links to object", statistics.max_hard_link_count),
            ("Max. # of objects in group", statistics.groups_by_member_count.get_max()),
        ] {
            self.write_value(1, label, count);
        }
    }

    fn write_file_metadata(&mut self) {
        let Self { file, statistics, .. } = *self;
        self.write_line(0, "File space information for file metadata (in bytes):");
        self.write_value(1, "Superblock", file.superblock_bytes);
        self.write_value(1, "Superblock extension", file.superblock_extension_bytes);
        self.write_value(1, "User block", file.user_block_bytes);
        self.write_line(1, "Object headers: (total/unused)");
        self.write_value(2, "Groups", format_header_sizes(&statistics.groups));
        self.write_value(2, "Datasets(exclude compact data)", format_header_sizes(&statistics.datasets));
        self.write_value(2, "Datatypes", format_header_sizes(&statistics.committed_datatypes));
        self.write_line(1, "Groups:");
        self.write_index_size(statistics.groups.index);
        self.write_line(1, "Attributes:");
        self.write_index_size(statistics.attributes);
        self.write_line(1, "Chunked datasets:");
        self.write_value(2, "Index", statistics.datasets.index.index_bytes);
        self.write_line(1, "Datasets:");
        self.write_value(2, "Heap", statistics.datasets.index.heap_bytes);
        self.write_line(1, "Shared Messages:");
        self.write_value(2, "Header", file.shared_message_header_bytes);
        self.write_index_size(file.shared_messages);
        self.write_line(1, "Free-space managers:");
        self.write_value(2, "Header", file.free_space_manager_bytes);
        self.write_value(2, "Amount of free space", file.free_bytes);
    }

    fn write_object_metadata(&mut self, objects: &str, totals: &ObjectTotals, index_label: &str) {
        self.write_line(0, format_args!("File space information for {objects}' metadata (in bytes):"));
        self.write_value(1, "Object headers (total/unused)", format_header_sizes(totals));
        self.write_value(1, index_label, totals.index.index_bytes);
        self.write_value(1, "Heap", totals.index.heap_bytes);
    }

    fn write_groups(&mut self) {
        let (groups, limit) = (&self.statistics.groups_by_member_count, self.thresholds.link_count);
        self.write_line(0, format_args!("Small groups (with 0 to {} links):", limit - 1));
        let count = self.write_counts(1, groups, ..limit, |count| format!("groups with {count} link(s)"));
        self.write_value(1, "Total # of small groups", count);
        self.write_line(0, "Group bins:");
        let count = self.write_counts(1, &groups.group_by_decade(), .., |start| match start {
            0 => "groups with 0 link".to_owned(),
            _ => format!("groups with {} links", format_bin(start)),
        });
        self.write_value(1, "Total # of groups", count);
    }

    fn write_dataset_sizes(&mut self) {
        let (sizes, limit) =
            (&self.statistics.one_dimensional_datasets_by_size, self.thresholds.dimension_size);
        self.write_line(0, "1-D Dataset information:");
        self.write_value(1, "Max. dimension size of 1-D datasets", sizes.get_max());
        self.write_line(1, format_args!("Small 1-D datasets (with dimension sizes 0 to {}):", limit - 1));
        let count =
            self.write_counts(2, sizes, ..limit, |size| format!("datasets with dimension sizes {size}"));
        self.write_value(2, "Total # of small datasets", count);
        if !sizes.0.is_empty() {
            self.write_line(1, "1-D Dataset dimension bins:");
            let count = self.write_counts(2, &sizes.group_by_decade(), .., |start| {
                format!(
                    "datasets with dimension size {}",
                    if start == 0 { "0".into() } else { format_bin(start) }
                )
            });
            self.write_value(2, "Total # of datasets", count);
        }
    }

    fn write_datasets(&mut self) {
        let statistics = self.statistics;
        self.write_line(0, "Dataset dimension information:");
        self.write_value(1, "Max. rank of datasets", statistics.datasets_by_rank.get_max());
        self.write_line(1, "Dataset ranks:");
        self.write_counts(2, &statistics.datasets_by_rank, .., |rank| format!("dataset with rank {rank}"));
        self.write_dataset_sizes();
        self.write_line(0, "Dataset storage information:");
        self.write_value(1, "Total raw data size", statistics.data_bytes);
        self.write_value(1, "Total external raw data size", statistics.external_data_bytes);
        self.write_line(0, "Dataset layout information:");
        for (layout, name) in (0..).zip(["COMPACT", "CONTIG", "CHUNKED", "VIRTUAL"]) {
            let count = statistics.datasets_by_layout.get_count(layout);
            self.write_value(1, format_args!("Dataset layout counts[{name}]"), count);
        }
        self.write_value(1, "Number of external files ", statistics.external_file_count);
        self.write_line(0, "Dataset filters information:");
        self.write_line(1, "Number of datasets with:");
        for (id, name) in (0..).zip(FILTER_NAMES) {
            self.write_value(2, format_args!("{name} filter"), statistics.datasets_by_filter.get_count(id));
        }
        let other_filters = statistics.datasets_by_filter.0.range(FILTER_NAMES.len() as u64..);
        self.write_value(2, "USER-DEFINED filter", other_filters.map(|(_, count)| count).sum::<u64>());
    }

    fn write_datatypes(&mut self) {
        let statistics = self.statistics;
        self.write_line(0, "Dataset datatype information:");
        self.write_value(1, "# of unique datatypes used by datasets", statistics.datatypes.len());
        for (index, datatype) in statistics.datatypes.iter().enumerate() {
            self.write_line(1, format_args!("Dataset datatype #{index}:"));
            self.write_line(
                2,
                format_args!(
                    "Count (total/named) = ({}/{})",
                    datatype.dataset_count, datatype.committed_count
                ),
            );
            self.write_line(
                2,
                format_args!("Size (desc./elmt) = ({}/{})", datatype.encoded_bytes, datatype.element_bytes),
            );
        }
        self.write_value(1, "Total dataset datatype count", statistics.datasets.count);
    }

    fn write_attributes(&mut self) {
        let (objects, limit) = (&self.statistics.objects_by_attribute_count, self.thresholds.attribute_count);
        self.write_line(0, format_args!("Small # of attributes (objects with 1 to {limit} attributes):"));
        let count =
            self.write_counts(1, objects, 1..=limit, |count| format!("objects with {count} attributes"));
        self.write_value(1, "Total # of objects with small # of attributes", count);
        self.write_line(0, "Attribute bins:");
        let count = self.write_counts(1, &objects.group_by_decade(), 1.., |start| {
            format!("objects with {} attributes", format_bin(start))
        });
        self.write_value(1, "Total # of objects with attributes", count);
        self.write_value(1, "Max. # of attributes to objects", objects.get_max());
    }

    fn write_free_space(&mut self) {
        let file = self.file;
        let mut sections = Histogram::default();
        file.free_section_sizes.iter().for_each(|&size| sections.add_value(size));
        self.write_value(
            0,
            "Free-space persist",
            if file.is_free_space_persistent { "TRUE" } else { "FALSE" },
        );
        self.write_line(
            0,
            format_args!("Free-space section threshold: {} bytes", file.free_section_threshold),
        );
        self.write_line(0, format_args!("Small size free-space sections (< {SMALL_SECTION_BYTES} bytes):"));
        let count =
            self.write_counts(1, &sections, ..SMALL_SECTION_BYTES, |size| format!("sections of size {size}"));
        self.write_value(1, "Total # of small size sections", count);
        self.write_line(0, "Free-space section bins:");
        let count = self.write_counts(1, &sections.group_by_decade(), 1.., |start| {
            format!("sections of size {}", format_bin(start))
        });
        self.write_value(1, "Total # of sections", count);
    }

    fn write_summary(&mut self) {
        let Self { file, statistics, .. } = *self;
        let space = statistics.summarize_space(file, file.file_bytes);
        let free_percent = space.free_bytes as f64 / space.file_bytes as f64 * 100.0;
        self.write_value(0, "File space management strategy", file.free_space_strategy);
        self.write_line(0, format_args!("File space page size: {} bytes", file.page_bytes));
        self.write_line(0, "Summary of file space information:");
        self.write_line(0, format_args!("  File metadata: {} bytes", space.metadata_bytes));
        self.write_line(0, format_args!("  Raw data: {} bytes", space.data_bytes));
        self.write_line(
            0,
            format_args!(
                "  Amount/Percent of tracked free space: {} bytes/{free_percent:.1}%",
                space.free_bytes
            ),
        );
        let excess_bytes = (-space.unaccounted_bytes).max(0);
        if excess_bytes > 0 {
            self.write_line(
                0,
                format_args!("  ??? File has {excess_bytes} more bytes accounted for than its size! ???"),
            );
        } else {
            self.write_line(0, format_args!("  Unaccounted space: {} bytes", space.unaccounted_bytes));
        }
        // Upstream counts an excess twice.
        self.write_line(
            0,
            format_args!("Total space: {} bytes", space.file_bytes.wrapping_add((2 * excess_bytes) as u64)),
        );
        if statistics.external_file_count > 0 {
            self.write_line(0, format_args!("External raw data: {} bytes", statistics.external_data_bytes));
        }
    }
}
