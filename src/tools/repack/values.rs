//! Copies a dataset's values. Only allocated chunks are copied, and each is decoded about once.

use super::context::{CopyContext, Transfer};
use super::log::IoTimes;
use super::types::TypeChange;
use crate::hdf5::dataset::Dataset;
use crate::hdf5::dataset::reader::DatasetReader;
use crate::hdf5::dataset::stored_reader::ReadMode;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::object::location::Location;
use crate::model::dataset::allocation::{Allocation, ChunkSet, list_covering_tiles};
use crate::model::dataset::chunks::{ChunkCodec, PositionedChunk};
use crate::model::dataset::storage::validate_pipeline;
use crate::model::dataspace::tiles::Tile;
use crate::model::filter::codec::StoredChunk;
use crate::model::traverse::objects::ObjectId;
use crate::model::{Error, Result};
use crate::tools::pipeline::{Pipeline, Source, TileBuffers, Tiles};
use std::sync::Arc;

/// Remaps the references in a buffer to the copies of their targets, and calls its last argument to write the
/// buffer.
pub type ReferenceRewriter<'a> = &'a mut dyn FnMut(
    &mut CopyContext,
    &mut ValueBuffer,
    &mut dyn FnMut(&ValueBuffer) -> Result<()>,
) -> Result<()>;

/// The chunks of the copy that must be written.
struct OutputChunks<'a> {
    /// The chunk dimensions. `None` if the copy is not chunked.
    chunk_dims: Option<&'a [u64]>,
    /// `None` means all chunks.
    chunks_to_write: Option<ChunkSet>,
}

impl OutputChunks<'_> {
    fn list_chunks_in_tile(&self, tile: &Tile) -> impl Iterator<Item = Tile> {
        let chunks = tile.split_into_tiles(self.chunk_dims.expect("the copy is chunked"));
        chunks.filter(|chunk| {
            self.chunks_to_write.as_ref().is_none_or(|chunks_to_write| chunks_to_write.contains(&chunk.start))
        })
    }

    fn write_tile(&self, copy: &Dataset, tile: &Tile, values: &ValueBuffer) -> Result<()> {
        match self.chunks_to_write {
            Some(_) => self.list_chunks_in_tile(tile).try_for_each(|chunk| copy.write(tile, &chunk, values)),
            None => copy.write(tile, tile, values),
        }
    }

    /// Returns tiles that are aligned to the chunks of the copy.
    fn plan_tiles(&self, pipeline: &Pipeline<1>) -> Tiles<'static> {
        let dims = pipeline.dims();
        let mut shape = pipeline.choose_tile_shape(self.chunk_dims);
        for ((length, &chunk_length), &dim) in
            shape.iter_mut().zip(self.chunk_dims.unwrap_or_default()).zip(dims)
        {
            if *length < dim {
                *length = ((*length / chunk_length).max(1) * chunk_length).min(dim);
            }
        }
        let tile_list =
            self.chunks_to_write.as_ref().map(|chunks| list_covering_tiles(dims, &shape, chunks.iter()));
        let mut tiles = Tiles::new(dims, &shape, tile_list);
        tiles.min_shape = self.chunk_dims.map(<[_]>::to_vec);
        tiles
    }
}

/// Copies the values of `original` to `copy`. Returns whether the copy must be read back, because a filter or
/// a conversion could have changed a value.
pub fn copy_values(
    context: &mut CopyContext,
    id: ObjectId,
    (original, copy): (&Dataset, Location),
    types: &TypeChange,
    transfer: Transfer,
    times: &mut IoTimes,
    mut rewrite_references: Option<ReferenceRewriter>,
) -> Result<bool> {
    let path = context.get_progress_path(id)?;
    let input_properties = original.get_creation_properties()?;
    let copy = Dataset::new(copy)?;
    let output_properties = copy.get_creation_properties()?;
    let output_storage = &output_properties.storage;
    let write_chunk = copy.create_chunk_writer(&output_properties)?;
    let has_same_encoding = input_properties.storage.has_same_encoding(output_storage)
        && types.input_type == types.output_type
        && types.input_type.descriptor().is_plain();
    if transfer.has_missing_filter
        || (has_same_encoding && context.output.is_native && !output_storage.filters.is_empty())
    {
        let allocation = original.get_allocation(&input_properties)?;
        (has_same_encoding || allocation == Allocation::NONE).ok_or_else(|| {
            Error::unreadable("raw chunks cannot be copied: a filter is not available, and has more parameters than libhdf5 returns")
        })?;
        let full_extent = Tile::from_dims(original.extent().dims());
        let chunk_dims = output_storage.get_chunk_dims().expect("a filtered dataset is chunked");
        let chunk_count = allocation
            .iter_regions()
            .map_or(full_extent.count_tiles(chunk_dims), |chunks| chunks.count() as u64);
        for (index, chunk) in allocation
            .iter_regions()
            .unwrap_or_else(|| Box::new(full_extent.split_into_tiles(chunk_dims)))
            .enumerate()
        {
            context.state.update_object_progress(&path, index as u64, chunk_count);
            let raw_chunk = times.measure_read(|| original.read_chunk(&chunk.start))?;
            times.measure_write(|| write_chunk(&chunk.start, &raw_chunk))?;
        }
        return Ok(transfer.has_request);
    }

    let reader =
        DatasetReader::new(original, input_properties, types.input_type.clone(), ReadMode::Allocated)?;
    if original.extent().element_count() == 0
        || (*reader.allocation() == Allocation::NONE && !transfer.writes_unallocated)
    {
        return Ok(false);
    }
    validate_pipeline(&output_storage.filters, Some(types.output_type.descriptor().size())).map_err(
        |reason| {
            Error::unreadable(format_args!(
                "the dataset's filters cannot encode new chunks: {reason}. Replace them with -f"
            ))
        },
    )?;
    // Only chunks are skipped: unwritten regions of other storage layouts may not read as the fill value.
    let chunks_to_write = output_storage
        .get_chunk_dims()
        .zip(reader.allocation().iter_regions())
        .filter(|_| !transfer.writes_unallocated);
    let chunks_to_write = chunks_to_write
        .map(|(chunk_dims, regions)| ChunkSet::from_regions(original.extent().dims(), chunk_dims, regions));
    let chunks = OutputChunks {
        chunk_dims: output_storage.get_chunk_dims(),
        chunks_to_write: chunks_to_write.transpose()?,
    };
    let mut pipeline = Pipeline::new(context.state, [Source::select_all(&reader)], &path);
    pipeline.element_size = pipeline.element_size.max(types.output_type.descriptor().size() as u64);
    let encoder = copy.create_chunk_codec(&output_properties, &types.output_type)?;
    let is_lossless = output_storage.filters.iter().all(|filter| filter.is_known_lossless(encoder.is_some()));
    if pipeline.is_pointer_free() {
        copy_plain_values(&pipeline, &chunks, (&copy, &write_chunk), encoder, types, times)?;
    } else {
        pipeline.read_tiles(chunks.plan_tiles(&pipeline), |tile, [mut values]| {
            context.output.cache.add_expected_bytes(48 * values.len());
            let mut write =
                |values: &ValueBuffer| times.measure_write(|| chunks.write_tile(&copy, tile, values));
            match &mut rewrite_references {
                Some(rewrite) => rewrite(context, &mut values, &mut write),
                None => write(&values),
            }
            .map(|()| true)
        })?;
    }
    times.add_read_time(pipeline.read_time.get());
    // All sources existed when the copy was created.
    reader.describe_missing_source().map_or(Ok(()), |message| Err(Error::unreadable(message)))?;
    Ok(!is_lossless || types.input_type != types.output_type)
}

/// Copies values without variable-length data or references. The thread pool converts them and, given an
/// `encoder`, compresses them.
fn copy_plain_values(
    pipeline: &Pipeline<1>,
    chunks: &OutputChunks,
    (copy, write_chunk): (&Dataset, impl Fn(&[u64], &StoredChunk) -> Result<()>),
    encoder: Option<ChunkCodec>,
    types: &TypeChange,
    times: &mut IoTimes,
) -> Result<()> {
    enum OutputTile {
        Encoded(Vec<PositionedChunk>),
        Values(Tile, Vec<u8>),
    }
    let conversion = types.plan_conversion();
    let encode_tile = |tile: Tile, [buffer]: TileBuffers<1>, thread_pool| {
        let values = match &conversion {
            Some(conversion) => conversion.convert_values(&{ buffer })?,
            None => Arc::unwrap_or_clone(buffer),
        };
        let Some(encoder) = &encoder else { return Ok(OutputTile::Values(tile, values)) };
        let chunk_offsets = chunks.list_chunks_in_tile(&tile).map(|chunk| chunk.start).collect();
        encoder.encode_tile(&tile, values, chunk_offsets, &thread_pool).map(OutputTile::Encoded)
    };
    pipeline.transform_tiles(
        chunks.plan_tiles(pipeline),
        encoder.is_some() || conversion.is_some(),
        encode_tile,
        |tile| {
            let result = times.measure_write(|| match tile {
                OutputTile::Encoded(encoded_chunks) => {
                    encoded_chunks.iter().try_for_each(|(offset, chunk)| write_chunk(offset, chunk))
                }
                OutputTile::Values(tile, values) => {
                    chunks.write_tile(copy, &tile, &ValueBuffer::from_plain_bytes(&types.output_type, values))
                }
            });
            result.map(|()| true)
        },
    )
}
