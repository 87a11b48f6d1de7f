//! A traversal whose objects are read in advance by worker processes.
//!
//! A worker opens each object of a batch once, by its token. It returns a *record*: the object's header, its links
//! if it is a group, and the tool's own output. The walker then takes the records in traversal order. The parent
//! reads each object that has no record itself, so the result does not depend on the number of workers.

use super::{Visit, VisitedObject, Walk};
use crate::hdf5::file::File;
use crate::hdf5::object::header::ObjectHeader;
use crate::hdf5::object::location::Location;
use crate::hdf5::object::tokens::Connector;
use crate::hdf5::run_probe;
use crate::hdf5::sys::{H5L_info2_t, H5O_INFO_BASIC};
use crate::hdf5::traverse::graph::{FileGraph, HeaderDetail, OpenGroup};
use crate::hdf5::traverse::listing::{decode_links, encode_links};
use crate::host::processes::ProcessPool;
use crate::host::workers::{Dispatcher, JobResult, JobRunner};
use crate::model::Result;
use crate::model::traverse::links::LinkStack;
use crate::model::traverse::lookahead::{LinkPosition, Listing, Lookahead, Prediction};
use crate::model::traverse::objects::{FileNumber, ObjectIdentity, Token};
use crate::model::traverse::paths::ObjectPath;
use crate::model::traverse::walker::{Graph, Prefetcher, Visitor};
use crate::tools::state::ThreadState;
use crate::upstream::error_handler::with_reporting_paused;
use crate::upstream::{mpi, tools_library};
use ahash::AHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::rc::Rc;

/// A smaller batch would take less time than sending it.
const MIN_BATCH_LENGTH: usize = 8;
/// Bounds the records that wait for an earlier, slow batch.
const MAX_BATCHES_PER_WORKER: usize = 8;

/// Returns a pool for reading the `files`. It has no workers if they could not use the files, or if each error
/// stack must be printed.
pub fn create_process_pool(files: &[Location]) -> ProcessPool {
    let is_safe_to_fork = |&file| File::from_object(file).is_ok_and(|file| file.is_safe_to_fork());
    ProcessPool::new(
        !mpi::is_initialized()
            && !tools_library::is_error_stack_enabled()
            && files.iter().all(is_safe_to_fork),
    )
}

/// What a tool does for each link of a traversal.
pub trait ObjectTask {
    type Output: Serialize + DeserializeOwned;

    /// The number of objects that take a few milliseconds. No worker starts for a file with fewer.
    const BATCH_LENGTH: usize;
    /// Whether the output depends on the object's path.
    const NEEDS_PATHS: bool;
    const NEEDS_FIRST_PATHS: bool;

    /// Runs in a worker, for the open `location`. Returns `None` to leave the object to the parent.
    fn compute_output(
        &mut self,
        location: Location,
        path: &[u8],
        object: VisitedObject,
    ) -> Option<Self::Output>;

    /// See [`JobRunner::count_output_bytes`].
    fn count_output_bytes(_output: &Self::Output) -> usize {
        0
    }

    /// See [`JobRunner::take_side_effects`].
    fn take_side_effects(&mut self) -> bool {
        false
    }

    /// Runs in the parent, in traversal order. The group of `visit` may not be open.
    fn visit_object(
        &mut self,
        visit: Visit,
        object: VisitedObject,
        output: Option<Self::Output>,
    ) -> Result<()>;

    /// Returns whether the link's target was read.
    fn visit_link(&mut self, visit: Visit, link: &H5L_info2_t) -> Result<bool>;
}

#[derive(Deserialize, Serialize)]
struct ObjectRecord<Output> {
    header: ObjectHeader,
    listing: Option<Rc<Listing>>,
    output: Option<Output>,
}

/// The path that a worker has assumed for an object, and its result.
type WorkerResult<Output> = (Vec<u8>, JobResult<ObjectRecord<Output>>);

/// The state of a worker.
struct RecordReader<'a, T> {
    task: &'a mut T,
    walk: &'a Walk<'a>,
    file_number: FileNumber,
    graph: Option<FileGraph>,
}

impl<T: ObjectTask> JobRunner for RecordReader<'_, T> {
    type Job = Prediction;
    type Output = ObjectRecord<T::Output>;

    fn run_job(&mut self, job: &Prediction, later_jobs: &[Prediction]) -> Option<Self::Output> {
        let (&Walk { location: file, ref read_options, .. }, file_number) = (self.walk, self.file_number);
        let graph = self.graph.get_or_insert_with(|| FileGraph::new(file, file_number, read_options.clone()));
        let (mut object, header) = with_reporting_paused(|| {
            let handle = graph.open_by_token(file, job.token, later_jobs.iter().map(|job| job.token)).ok()?;
            let header = match read_options.header_detail {
                HeaderDetail::Fields(fields) => ObjectHeader::new(&handle.get_info(fields).ok()?),
                _ => ObjectHeader::from_object_type(handle.get_object_type()),
            };
            Some((OpenGroup::new(handle, Connector::Native, file_number), header))
        })?;
        let mut listing = None;
        if read_options.recursive && FileGraph::is_group(&header) {
            let mut links = LinkStack::default();
            graph.list_links(&mut object, &mut links).ok()?;
            listing = Some(encode_links(&links, 0..links.len()).into());
        }
        let identity = ObjectIdentity { file_number, token: job.token };
        let visited_object = VisitedObject { identity, info: header, is_new: true, first_path: None };
        let output = self.task.compute_output(object.location, &job.path, visited_object);
        (output.is_some() || listing.is_some()).then_some(ObjectRecord { header, listing, output })
    }

    fn count_output_bytes(record: &Self::Output) -> usize {
        record.output.as_ref().map_or(0, T::count_output_bytes)
    }

    fn take_side_effects(&mut self) -> bool {
        self.task.take_side_effects()
    }
}

struct ParallelVisitor<'a, T: ObjectTask> {
    reader: RecordReader<'a, T>,
    /// `None` once no more workers will be used.
    lookahead: Option<Lookahead>,
    dispatcher: Dispatcher<'a, (Prediction, LinkPosition)>,
    /// The objects that were sent to a worker and not visited yet. A value is `None` until the worker responds.
    records: AHashMap<Token, Option<WorkerResult<T::Output>>>,
    /// The record of the object that is being visited.
    current_record: Option<(Vec<u8>, ObjectRecord<T::Output>)>,
    listed_link_count: usize,
    has_followed_link: bool,
}

impl<T: ObjectTask> ParallelVisitor<'_, T> {
    /// Sends a batch to each idle worker. `ignores_record_limit` lifts the bound on the waiting records.
    fn send_batches(&mut self, ignores_record_limit: bool) -> Result<()> {
        while let Some(lookahead) = &mut self.lookahead
            && lookahead.link_count >= MIN_BATCH_LENGTH
            && self.listed_link_count >= T::BATCH_LENGTH
        {
            let busy_count = self.dispatcher.busy_count();
            let max_length = self.dispatcher.estimate_batch_length().clamp(1, T::BATCH_LENGTH);
            if !ignores_record_limit
                && self.records.len() > MAX_BATCHES_PER_WORKER * max_length * (busy_count + 1)
            {
                break;
            } else if !self.dispatcher.is_within_decline_limit(self.listed_link_count)
                || !self.dispatcher.ensure_idle_worker(&mut self.reader)
            {
                self.lookahead.take_if(|_| busy_count == 0);
                break;
            }
            let length = (lookahead.link_count / (busy_count + 2)).max(MIN_BATCH_LENGTH).min(max_length);
            let batch = lookahead.predict_objects(length)?;
            self.records.extend(batch.iter().map(|(job, _)| (job.token, None)));
            self.dispatcher.send_batch(batch, |(job, _)| job)?;
        }
        Ok(())
    }

    fn receive_batch(&mut self) -> Result<()> {
        for ((Prediction { token, path }, position), result) in self.dispatcher.receive_batch()? {
            if let (Some(lookahead), JobResult::Completed(ObjectRecord { listing: Some(listing), .. })) =
                (&mut self.lookahead, &result)
            {
                lookahead.add_group(listing.clone(), Some(&position), T::NEEDS_PATHS.then_some(&path));
            }
            self.records.insert(token, Some((path, result)));
        }
        Ok(())
    }
}

impl<T: ObjectTask> Prefetcher<FileGraph> for ParallelVisitor<'_, T> {
    fn take_info(&mut self, ObjectIdentity { token, .. }: ObjectIdentity) -> Result<Option<ObjectHeader>> {
        if !self.records.contains_key(&token) {
            self.send_batches(true)?;
        }
        while let Some(None) = self.records.get(&token) {
            self.receive_batch()?;
            self.send_batches(false)?;
        }
        self.current_record = match self.records.remove(&token).flatten() {
            Some((path, JobResult::Completed(record))) => Some((path, record)),
            Some((_, JobResult::Failed(error))) => return Err(error),
            _ => {
                self.lookahead.as_mut().map(|lookahead| lookahead.claim_object(token)).transpose()?;
                None
            }
        };
        Ok(self.current_record.as_ref().map(|(_, record)| record.header))
    }

    fn take_links(&mut self, links: &mut LinkStack<H5L_info2_t>) -> Result<Option<bool>> {
        let listing = self.current_record.take().and_then(|(_, record)| record.listing);
        listing.map(|listing| decode_links(&listing, links).map(|()| listing.has_symbolic_links)).transpose()
    }

    fn add_links(
        &mut self,
        group: ObjectIdentity,
        path: ObjectPath,
        links: &LinkStack<H5L_info2_t>,
        range: Range<usize>,
    ) -> Result<()> {
        self.listed_link_count += range.len();
        // Behind an external link, tokens refer to another file than the one that workers read.
        self.lookahead.take_if(|_| group.file_number != self.reader.file_number);
        if let Some(lookahead) = &mut self.lookahead {
            lookahead.claim_object(group.token)?;
            lookahead.add_group(
                encode_links(links, range).into(),
                None,
                T::NEEDS_PATHS.then_some(path.as_bytes()),
            );
        }
        Ok(())
    }
}

impl<T: ObjectTask> Visitor<FileGraph> for ParallelVisitor<'_, T> {
    fn visit_object(&mut self, visit: Visit, object: VisitedObject) -> Result<()> {
        let record =
            self.current_record.as_mut().filter(|(path, _)| !T::NEEDS_PATHS || path == visit.path.as_bytes());
        let output = record.and_then(|(_, record)| record.output.take()).filter(|_| object.is_new);
        self.reader.task.visit_object(visit, object, output)
    }

    fn visit_link(&mut self, visit: Visit, link: &H5L_info2_t) -> Result<()> {
        let result = self.reader.task.visit_link(visit, link);
        self.has_followed_link = result != Ok(false);
        result.map(drop)
    }

    fn has_followed_link(&self) -> bool {
        self.has_followed_link
    }

    fn needs_first_paths(&self) -> bool {
        T::NEEDS_FIRST_PATHS
    }

    fn get_prefetcher(&mut self) -> Option<&mut dyn Prefetcher<FileGraph>> {
        Some(self)
    }
}

/// Runs `walk`, which must be in name order, for `task`.
pub fn run_task(state: &ThreadState, walk: &Walk, task: &mut impl ObjectTask) -> Result<()> {
    let file_number = run_probe(|| walk.location.get_info(H5O_INFO_BASIC))?.map(|root| root.fileno);
    let mut pool = create_process_pool(&[walk.location]);
    let mut visitor = ParallelVisitor {
        reader: RecordReader { task, walk, file_number: file_number.unwrap_or_default(), graph: None },
        lookahead: (pool.can_grow() && file_number.is_some()).then(Lookahead::default),
        dispatcher: Dispatcher::new(&mut pool),
        records: AHashMap::new(),
        current_record: None,
        listed_link_count: 0,
        has_followed_link: false,
    };
    walk.run(state, &mut visitor)
}
