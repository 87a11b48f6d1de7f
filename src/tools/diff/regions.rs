//! Compares the dataspace selections of two region references.

use super::report::Reporter;
use super::trees::LinkTarget;
use crate::hdf5::dataspace::Region;
use crate::hdf5::object::tokens;
use crate::hdf5::sys;
use crate::model::Result;

fn format_point(coordinates: &[u64]) -> String {
    format!("({})", coordinates.iter().map(u64::to_string).collect::<Vec<_>>().join(","))
}

/// Counts and lists the differing coordinates as upstream does. Returns `None` if the regions cannot be
/// compared by coordinates: their selection types, ranks or entry counts differ, or the selections are
/// unlimited.
pub fn compare_regions(
    reporter: &Reporter,
    [first, second]: [Region; 2],
    targets: &mut [LinkTarget; 2],
) -> Result<Option<u64>> {
    if first == second {
        return Ok(Some(0));
    } else if first.selection_type == sys::H5S_SEL_N
        || (first.selection_type, first.rank, first.coordinates.len())
            != (second.selection_type, second.rank, second.coordinates.len())
    {
        return Ok(None);
    }
    let rank = first.rank;
    let is_hyperslab = first.selection_type == sys::H5S_SEL_HYPERSLABS;
    let coordinates_per_entry = if is_hyperslab { 2 * rank } else { rank };
    let entry_pairs =
        first.coordinates.chunks(coordinates_per_entry).zip(second.coordinates.chunks(coordinates_per_entry));
    if reporter.verbosity.is_verbose {
        let mut text = "Region points\n".to_owned();
        if is_hyperslab {
            let [first_token, second_token] = [
                tokens::format_token(targets[0].open_object()?)?,
                tokens::format_token(targets[1].open_object()?)?,
            ];
            text = format!(
                "Referenced dataset      {first_token}            {second_token}\n{:-<60}\nRegion blocks\n",
                ""
            );
        }
        for (index, (first_entry, second_entry)) in entry_pairs
            .clone()
            .enumerate()
            .filter(|(_, (first_entry, second_entry))| is_hyperslab || first_entry != second_entry)
        {
            let format_block = |corners: &[u64]| {
                format!("{:11}{}-{}", "", format_point(&corners[..rank]), format_point(&corners[rank..]))
            };
            text += &match is_hyperslab {
                true => {
                    format!("block #{index}{}{}\n", format_block(first_entry), format_block(second_entry))
                }
                false => format!(
                    "point #{index}{0:14}{1}{0:14}{2}\n",
                    "",
                    format_point(first_entry),
                    format_point(second_entry)
                ),
            };
        }
        reporter.print_if_verbose(&[text.as_bytes()]);
    }
    let count_differing_dims = |(first_entry, second_entry): (&[u64], &[u64])| {
        (0..rank)
            .filter(|&axis| {
                (axis..coordinates_per_entry)
                    .step_by(rank)
                    .any(|offset| first_entry[offset] != second_entry[offset])
            })
            .count()
    };
    Ok(Some((entry_pairs.map(count_differing_dims).sum::<usize>() / rank).max(1) as u64))
}
