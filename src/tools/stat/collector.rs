//! Reads the objects of one file for h5stat, and adds them up.

use crate::hdf5::datatype::distinct::{DatatypeMap, EncodedDatatype};
use crate::hdf5::object::location::Location;
use crate::hdf5::statistics::read_object_metadata;
use crate::hdf5::sys::{self, H5L_info2_t};
use crate::model::Result;
use crate::model::stat::command_line::StatOptions;
use crate::model::stat::objects::{ObjectKind, ObjectMetadata};
use crate::model::stat::statistics::{DatatypeTotals, Statistics};
use crate::model::stat::usage::{GroupSizes, LargestDatasets};
use crate::tools::traverse::parallel::ObjectTask;
use crate::tools::traverse::{Visit, VisitedObject};
use ahash::AHashMap;

/// An object's metadata, with the datatype if it is a dataset.
type ObjectSummary = (ObjectMetadata, Option<EncodedDatatype>);

pub struct Collector {
    /// The encoding and the size of each datatype that this process has read. Comparing is faster than encoding.
    encodings: DatatypeMap<(EncodedDatatype, usize)>,
    /// Indexes into the datatypes of `statistics`. Equal datatypes can have several encodings.
    indexes_by_encoding: AHashMap<EncodedDatatype, usize>,
    indexes_by_datatype: DatatypeMap<usize>,
    pub statistics: Statistics,
    pub largest_datasets: Option<LargestDatasets>,
    pub group_sizes: Option<GroupSizes>,
}

impl Collector {
    pub fn new(options: &StatOptions) -> Self {
        Self {
            encodings: DatatypeMap::new(),
            indexes_by_encoding: AHashMap::new(),
            indexes_by_datatype: DatatypeMap::new(),
            statistics: Statistics::default(),
            largest_datasets: options.largest_count.map(LargestDatasets::new),
            group_sizes: options.usage_depth.map(GroupSizes::new),
        }
    }

    fn read_object(&mut self, object: Location) -> Result<ObjectSummary> {
        let mut encoded_datatype = None;
        let metadata = read_object_metadata(object, |dataset| {
            let datatype = dataset.get_datatype()?;
            let is_committed = datatype.is_committed()?;
            let (encoding, size) = self
                .encodings
                .get_or_try_insert(datatype, |datatype, size| Ok((EncodedDatatype::new(datatype)?, size)))?;
            encoded_datatype = Some(encoding.clone());
            Ok((*size, is_committed))
        })?;
        Ok((metadata, encoded_datatype))
    }

    fn count_datatype(&mut self, encoding: EncodedDatatype, is_committed: bool) -> Result<()> {
        let datatypes = &mut self.statistics.datatypes;
        let index = match self.indexes_by_encoding.get(&encoding) {
            Some(&index) => index,
            None => {
                let index =
                    *self.indexes_by_datatype.get_or_try_insert(encoding.decode()?, |_, element_bytes| {
                        let encoded_bytes = encoding.count_bytes();
                        datatypes.push(DatatypeTotals {
                            dataset_count: 0,
                            committed_count: 0,
                            encoded_bytes,
                            element_bytes,
                        });
                        Ok(datatypes.len() - 1)
                    })?;
                self.indexes_by_encoding.insert(encoding, index);
                index
            }
        };
        datatypes[index].dataset_count += 1;
        datatypes[index].committed_count += u64::from(is_committed);
        Ok(())
    }

    fn add_object(&mut self, path: &[u8], (metadata, encoding): ObjectSummary) -> Result<()> {
        self.statistics.add_object(&metadata);
        self.group_sizes.iter_mut().for_each(|sizes| sizes.add_object(path, &metadata));
        if let (ObjectKind::Dataset(dataset), Some(encoding)) = (metadata.kind, encoding) {
            self.count_datatype(encoding, dataset.has_committed_datatype)?;
            if let Some(largest_datasets) = &mut self.largest_datasets {
                largest_datasets.add_dataset(path, dataset);
            }
        }
        Ok(())
    }
}

impl ObjectTask for Collector {
    type Output = ObjectSummary;

    const BATCH_LENGTH: usize = 256;
    const NEEDS_PATHS: bool = false;
    const NEEDS_FIRST_PATHS: bool = false;

    fn compute_output(&mut self, location: Location, _: &[u8], _: VisitedObject) -> Option<ObjectSummary> {
        self.read_object(location).ok()
    }

    fn visit_object(
        &mut self,
        visit: Visit,
        object: VisitedObject,
        output: Option<ObjectSummary>,
    ) -> Result<()> {
        if !object.is_new {
            return Ok(());
        }
        let summary = output
            .map_or_else(|| self.read_object(*visit.group.open_member(visit.name, object.identity)?), Ok)?;
        self.add_object(visit.path.as_bytes(), summary)
    }

    fn visit_link(&mut self, _: Visit, link: &H5L_info2_t) -> Result<bool> {
        match link.type_ {
            sys::H5L_TYPE_SOFT | sys::H5L_TYPE_EXTERNAL => self.statistics.symbolic_link_count += 1,
            _ => self.statistics.other_count += 1,
        }
        Ok(false)
    }
}
