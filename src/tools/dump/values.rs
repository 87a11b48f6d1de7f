//! Prints the values of a dataset or an attribute, for h5dump and h5ls.
//!
//! Values are read in tiles that are aligned to the chunks. Common datatypes are formatted on the thread
//! pool, directly from their stored representation. For other datatypes, upstream's code formats each value.

use super::worker_budget;
use crate::hdf5::dataset::Dataset;
use crate::hdf5::dataset::reader::DatasetReader;
use crate::hdf5::dataset::stored_reader::ReadMode;
use crate::hdf5::datatype::memory_type::MemoryType;
use crate::hdf5::datatype::values::ValueBuffer;
use crate::hdf5::file::File;
use crate::hdf5::object::attribute::Attribute;
use crate::hdf5::object::location::Location;
use crate::host::threads::{MIN_PARALLEL_BYTES, Threads};
use crate::model::dataspace::selection::Selection;
use crate::model::dataspace::tiles::{self, Tile, count_elements};
use crate::model::datatype::conversion::Conversion;
use crate::model::datatype::descriptor::{PlainSlice, TypeDescriptor, ValueSlice};
use crate::model::datatype::numbers::ByteOrder;
use crate::model::format::cells::Formatter;
use crate::model::format::lines::{LineStyle, LineWriter, OutputBlocks};
use crate::model::format::{FormattedValues, binary};
use crate::model::{Error, Result};
use crate::tools::pipeline::{Pipeline, Source, TileBuffers, Tiles};
use crate::tools::state::ThreadState;
use crate::upstream::printer::{BinaryForm, Printer};
use crate::upstream::tools_library;
use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// The number of bytes of values that are formatted in one batch.
const BATCH_BYTES: u64 = 64 << 10;

/// Converts values that contain no pointers to text or binary output. It can run on any thread.
enum Renderer {
    Text(Formatter),
    /// An optional conversion, the datatype after that conversion, and the output byte order.
    Binary(Option<Conversion>, TypeDescriptor, Option<ByteOrder>),
}

enum Rendered {
    Text(FormattedValues),
    Bytes(Vec<u8>),
}

impl Renderer {
    fn render_values(&self, values: Cow<[u8]>) -> Result<Rendered> {
        let (conversion, descriptor, byte_order) = match self {
            Self::Text(formatter) => return Ok(Rendered::Text(formatter.format_values(&values))),
            Self::Binary(conversion, descriptor, byte_order) => (conversion, descriptor, *byte_order),
        };
        let values = conversion
            .as_ref()
            .map_or(Ok(None), |conversion| conversion.convert_values(&values).map(Some))?
            .map_or(values, Cow::Owned);
        if binary::is_unchanged(descriptor, byte_order) {
            return Ok(Rendered::Bytes(values.into_owned()));
        }
        let mut bytes = Vec::new();
        binary::write_values(&mut bytes, PlainSlice(descriptor, &values), byte_order)
            .map(|()| Rendered::Bytes(bytes))
    }
}

/// How the values of one datatype are read and converted to output.
struct RenderPlan {
    /// The memory datatype for reading the values.
    memory_type: Rc<MemoryType>,
    /// `None` if the values must be rendered on the calling thread.
    renderer: Option<Renderer>,
    binary_form: Option<BinaryForm>,
}

fn get_byte_order(binary_form: BinaryForm) -> Option<ByteOrder> {
    if let BinaryForm::WithByteOrder(byte_order) = binary_form { Some(byte_order) } else { None }
}

impl RenderPlan {
    fn new(printer: &Printer, stored_type: &Rc<MemoryType>) -> Result<Self> {
        let binary_form = Printer::get_binary_form();
        let descriptor = stored_type.descriptor();
        let plan_for_stored_type =
            |renderer| Ok(Self { memory_type: stored_type.clone(), renderer, binary_form });
        match binary_form {
            Some(binary_form) if descriptor.is_plain() => {
                let native_type = if binary_form == BinaryForm::Native {
                    stored_type.get_exact_native_type()?
                } else {
                    None
                };
                let output_descriptor = native_type.as_ref().unwrap_or(stored_type).descriptor();
                return plan_for_stored_type(Some(Renderer::Binary(
                    Conversion::new(descriptor, output_descriptor)
                        .filter(|_| descriptor != output_descriptor),
                    output_descriptor.clone(),
                    get_byte_order(binary_form),
                )));
            }
            Some(BinaryForm::File | BinaryForm::WithByteOrder(_)) => return plan_for_stored_type(None),
            None if printer.is_raw() => return plan_for_stored_type(None),
            None if let Some(formatter) =
                printer.get_value_style().and_then(|style| style.build_formatter(descriptor)) =>
            {
                return plan_for_stored_type(Some(Renderer::Text(formatter)));
            }
            _ => {}
        }
        let native_type = stored_type
            .get_native_type()?
            .ok_or_else(|| Error::unreadable("libhdf5 has no native memory type for the datatype"))?;
        Ok(Self { memory_type: native_type, renderer: None, binary_form })
    }
}

/// Writes values to the output stream. They must arrive in row-major order.
struct ValueWriter<'a, 'p> {
    printer: &'a mut Printer<'p>,
    line_writer: LineWriter<'a>,
    text_buffer: Vec<u8>,
}

impl ValueWriter<'_, '_> {
    fn write_rendered(&mut self, rendered: Rendered) -> Result<()> {
        match rendered {
            Rendered::Bytes(bytes) => self.printer.write_bytes(&bytes),
            Rendered::Text(_) if !self.printer.has_stream() => Ok(()),
            Rendered::Text(formatted_values) => {
                self.text_buffer.clear();
                self.line_writer.write_values(&formatted_values, &mut self.text_buffer);
                self.printer.set_cursor(self.line_writer.cursor);
                self.printer.write_bytes(&self.text_buffer)
            }
        }
    }

    fn write_values(
        &mut self,
        plan: &RenderPlan,
        container: Location,
        mut values: ValueBuffer,
        threads: Threads,
    ) -> Result<()> {
        worker_budget::reserve_bytes(|| values.as_slice().count_heap_bytes() as u64)?;
        let element_size = values.descriptor().size();
        let mut ranges = split_into_batches(values.len(), element_size);
        match (&plan.renderer, plan.binary_form) {
            (Some(renderer), _) => {
                let batches = ranges.map(|range| {
                    Ok(&values.as_plain_bytes()[range.start * element_size..range.end * element_size])
                });
                threads.map_in_order(
                    u64::MAX,
                    batches,
                    |bytes| renderer.render_values(bytes.into()),
                    |rendered| self.write_rendered(rendered).map(|()| true),
                )
            }
            (None, Some(binary_form)) => {
                let mut bytes = Vec::new();
                binary::write_values(&mut bytes, values.as_slice(), get_byte_order(binary_form))?;
                self.write_rendered(Rendered::Bytes(bytes))
            }
            (None, None) => ranges.try_for_each(|range| {
                let formatted_values = self.printer.format_values(container, &mut values, range)?;
                self.write_rendered(Rendered::Text(formatted_values))
            }),
        }
    }
}

/// Splits `element_count` elements into index ranges of about [`BATCH_BYTES`] each.
fn split_into_batches(element_count: usize, element_size: usize) -> impl Iterator<Item = Range<usize>> {
    let batch_length = (BATCH_BYTES as usize / element_size).max(1);
    (0..element_count).step_by(batch_length).map(move |start| start..element_count.min(start + batch_length))
}

/// Prints all values of `attribute`, whose datatype in the file is `stored_type`.
pub fn print_attribute(
    printer: &mut Printer,
    style: &LineStyle,
    attribute: Attribute,
    stored_type: &Rc<MemoryType>,
) -> Result<()> {
    let attribute = attribute.into_sized()?;
    let dims = attribute.extent().dims();
    worker_budget::reserve_bytes(|| {
        count_elements(dims).saturating_mul(stored_type.descriptor().size() as u64)
    })?;
    let plan = RenderPlan::new(printer, stored_type)?;
    let selection = Selection::from_dims(dims);
    let line_writer =
        LineWriter::new(style, dims, &selection, OutputBlocks::Hyperslabs(dims.to_vec()), printer.cursor());
    ValueWriter { printer, line_writer, text_buffer: Vec::new() }.write_values(
        &plan,
        attribute.location(),
        attribute.read(&plan.memory_type)?,
        Threads::NONE,
    )
}

/// Fails if `dataset` is virtual and has a source that exists but is unreadable.
pub fn check_virtual_sources(dataset: &Dataset, stored_type: &Rc<MemoryType>) -> Result<()> {
    let creation_properties = dataset.get_creation_properties()?;
    if creation_properties.storage.is_virtual() {
        DatasetReader::new(dataset, creation_properties, stored_type.clone(), ReadMode::Selection)?
            .check_sources()?;
    }
    Ok(())
}

/// Prints the values of the dataset at `location`, or the subset that `printer` selects. `stored_type` is the
/// datatype in the file.
pub fn print_dataset(
    state: &ThreadState,
    printer: &mut Printer,
    style: &LineStyle,
    location: Location,
    stored_type: &Rc<MemoryType>,
) -> Result<()> {
    let dataset = Dataset::new(location)?;
    let dims = dataset.extent().dims();
    let subset = printer.get_subset().filter(|_| !dims.is_empty());
    let selection =
        subset.as_ref().map_or(Ok(Selection::from_dims(dims)), |subset| subset.to_selection(dims))?;
    if dataset.extent().element_count() == 0 || count_elements(selection.dims()) == 0 {
        // An unlimited virtual dataset is also empty if libhdf5 has failed to open its sources.
        return check_virtual_sources(&dataset, stored_type);
    }
    let plan = RenderPlan::new(printer, stored_type)?;
    let element_size = plan.memory_type.descriptor().size() as u64;
    worker_budget::reserve_bytes(|| count_elements(dims).saturating_mul(element_size))?;
    let hyperslab_bytes = tools_library::get_buffer_sizes().0;
    // Upstream sizes its hyperslabs by the native datatype, which is at most twice as large as the stored
    // one.
    let is_single_hyperslab = count_elements(dims).saturating_mul(2 * element_size) <= hyperslab_bytes / 4;
    let native_type =
        if is_single_hyperslab || printer.is_raw() { None } else { stored_type.get_native_type()? };
    let hyperslab_shape = tiles::choose_slab_shape(
        dims,
        hyperslab_bytes
            / native_type.map_or(element_size, |native_type| native_type.descriptor().size() as u64),
    );
    let line_writer = LineWriter::new(
        style,
        dims,
        &selection,
        if subset.is_some() { OutputBlocks::Rows } else { OutputBlocks::Hyperslabs(hyperslab_shape) },
        printer.cursor(),
    );
    let mut writer = ValueWriter { printer, line_writer, text_buffer: Vec::new() };
    if let Some(values) = subset.is_none().then(|| dataset.read_if_small(&plan.memory_type)).flatten() {
        return writer.write_values(&plan, location, values, Threads::NONE);
    }

    let creation_properties = dataset.get_creation_properties()?;
    // For a small selection, iterating over the whole chunk index would take longer than reading the chunks.
    let is_small_selection = creation_properties.storage.get_chunk_dims().is_some_and(|chunk_dims| {
        Tile::from_dims(selection.dims()).count_tiles(&selection.estimate_chunk_span(chunk_dims))
            < Tile::from_dims(dims).count_tiles(chunk_dims) / 64
    });
    let mode = match stored_type.descriptor().is_plain() {
        true if is_small_selection || plan.memory_type != *stored_type => ReadMode::Libhdf5,
        _ => ReadMode::Selection,
    };
    let reader = DatasetReader::new(&dataset, creation_properties, plan.memory_type.clone(), mode)?;
    let total_bytes = count_elements(selection.dims()).saturating_mul(element_size);
    let _progress = (total_bytes > BATCH_BYTES).then(|| {
        if writer.printer.may_reach_terminal() { state.start_task() } else { state.start_silent_task() }
    });
    if total_bytes >= MIN_PARALLEL_BYTES {
        File::from_object(location)?.disable_threads_under_mpi();
    }
    let path = if state.is_progress_active() && total_bytes > BATCH_BYTES {
        location.get_path()?
    } else {
        Vec::new()
    };
    let pipeline = Pipeline::new(state, [Source { reader: &reader, selection: selection.clone() }], &path);
    let tile_shape = pipeline.choose_row_major_shape(if plan.binary_form.is_some() {
        8 * BATCH_BYTES
    } else {
        BATCH_BYTES
    });
    let tiles = Tiles::from_covering_tiles(
        selection.dims(),
        &tile_shape,
        selection.split_into_slabs(&tile_shape, reader.get_chunk_dims()),
    );
    // Text needs several times the memory of the binary values, so a larger tile is rendered in batches.
    let max_tile_bytes = if plan.binary_form.is_some() { 128 * BATCH_BYTES } else { 2 * BATCH_BYTES };
    match &plan.renderer {
        Some(renderer) if count_elements(&tile_shape).saturating_mul(element_size) <= max_tile_bytes => {
            let render =
                |_, [buffer]: TileBuffers<1>, _| renderer.render_values(Arc::unwrap_or_clone(buffer).into());
            pipeline.transform_tiles(tiles, true, render, |rendered| {
                writer.write_rendered(rendered).map(|()| true)
            })
        }
        renderer => {
            let threads =
                if renderer.is_some() { Threads::select_for_byte_count(total_bytes) } else { Threads::NONE };
            pipeline.read_tiles(tiles, |_, [values]| {
                writer.write_values(&plan, location, values, threads).map(|()| true)
            })
        }
    }
}
