//! The file contents listing of `h5dump -n`.

use crate::hdf5::object::location::{IterationOrder, Location};
use crate::hdf5::object::properties::TrackingProperties;
use crate::hdf5::sys::{self, H5L_info2_t};
use crate::hdf5::traverse::graph::{FileGraph, HeaderDetail};
use crate::host::terminal;
use crate::model::traverse::walker::Visitor;
use crate::model::{Result, TryGrow};
use crate::tools::state::ThreadState;
use crate::tools::traverse::{Visit, VisitedObject, Walk, index};
use std::sync::atomic::Ordering::Relaxed;

/// Prints one line on stdout for each path in `file`.
pub fn print_contents(state: &ThreadState, file: Location) -> Result<()> {
    let order = state.process.iteration_order();
    let attribute_order = state.process.lists_attributes.load(Relaxed).then_some(order);
    // Without a type index, only the link counts in the object headers show which first paths to store.
    // Listing attributes reads every header anyway.
    let type_index = index::get_type_index(state, file)?;
    let detail = if type_index.is_some() && attribute_order.is_none() {
        HeaderDetail::ObjectType
    } else {
        HeaderDetail::Fields(sys::H5O_INFO_BASIC)
    };
    let mut walk = Walk::for_whole_file(file, order, detail);
    walk.read_options.type_index = type_index;
    walk.run(state, &mut ContentsPrinter { line: Vec::new(), attribute_order })
}

struct ContentsPrinter {
    line: Vec<u8>,
    /// The order in which to list attributes, or `None` to omit them.
    attribute_order: Option<IterationOrder>,
}

impl ContentsPrinter {
    fn print_line(&mut self, label: &str, parts: &[&[u8]]) -> Result<()> {
        let padding = &b"           "[label.len().min(10)..];
        self.line.clear();
        for part in [b" ", label.as_bytes(), padding].iter().chain(parts) {
            self.line.try_extend(part)?;
        }
        self.line.try_push(b'\n')?;
        terminal::print_bytes(&self.line);
        Ok(())
    }
}

impl Visitor<FileGraph> for ContentsPrinter {
    fn needs_first_paths(&self) -> bool {
        true
    }

    fn visit_object(&mut self, visit: Visit, object: VisitedObject) -> Result<()> {
        let path = visit.path.as_bytes();
        let label = match object.info.object_type {
            sys::H5O_TYPE_GROUP => "group",
            sys::H5O_TYPE_DATASET => "dataset",
            sys::H5O_TYPE_NAMED_DATATYPE => "datatype",
            _ => "unknown object type",
        };
        if let Some(first_path) = object.first_path {
            return self.print_line(label, &[path, b" -> ", first_path.as_bytes()]);
        }
        self.print_line(label, &[path])?;
        let Some(order) = self.attribute_order else { return Ok(()) };
        let object_path = if visit.is_start { &[] } else { path };
        let result = visit.group.location.for_each_attribute(Some(visit.name), order, |name, _| {
            self.print_line("attribute", &[object_path, b"/", name.to_bytes()])
        });
        match result {
            // libhdf5 rejects creation order for an object that does not track it. Upstream ignores that
            // error, so it counts only if the attributes are damaged.
            Err(error) if error.kind().is_recoverable() && order.index_type == sys::H5_INDEX_CRT_ORDER => {
                let object = visit.group.location.open_object(visit.name)?;
                (TrackingProperties::from_object(*object)?.attribute_order_flags == 0).ok_or(error)?;
                object.for_each_attribute(None, IterationOrder::NATIVE, |_, _| Ok(()))
            }
            result => result,
        }
    }

    fn visit_link(&mut self, visit: Visit, link: &H5L_info2_t) -> Result<()> {
        let path = visit.path.as_bytes();
        if !matches!(link.type_, sys::H5L_TYPE_SOFT | sys::H5L_TYPE_EXTERNAL) {
            return self.print_line("unknown type of UD link", &[path, b" -> ???"]);
        }
        let value = visit.group.location.get_link_value(visit.name, link)?;
        match value.file_name() {
            Some(file_name) => self.print_line(
                "ext link",
                &[path, b" -> ", file_name.to_bytes(), b" ", value.path().to_bytes()],
            ),
            None => self.print_line("link", &[path, b" -> ", value.path().to_bytes()]),
        }
    }
}
