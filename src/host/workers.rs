//! Sends batches of jobs to worker processes, which are forked children or MPI ranks.
//!
//! A worker has at most one batch at a time, so neither side can block while the other is also writing.
#![forbid(unsafe_code)]

use crate::model::{Error, Result};
use ahash::AHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The intended size of a response.
const BATCH_BYTES: usize = 128 << 10;
/// A worker declines the rest of a batch once its outputs have this size.
const MAX_BATCH_BYTES: usize = 4 * BATCH_BYTES;

pub enum Response {
    Complete(Vec<u8>),
    /// The worker has terminated during the job at `job_index` of its batch.
    Terminated {
        job_index: usize,
        cause: String,
    },
}

/// The parent's ends of the channels to its workers.
pub trait WorkerChannels {
    /// Returns the index of another worker, or `None` if there can be no more. A forked worker runs `serve`.
    fn add_worker(&mut self, serve: &mut dyn FnMut(&mut dyn ParentChannel) -> Result<()>) -> Option<usize>;

    /// Sends `request` to the worker at `worker_index`, which must be idle.
    fn send_request(&mut self, worker_index: usize, request: &[u8]) -> Result<()>;

    /// Blocks until a busy worker responds. Returns that worker's index and its response.
    fn receive_response(&mut self) -> Result<(usize, Response)>;
}

/// A worker's end of the channel to its parent.
pub trait ParentChannel {
    /// Returns `None` if the worker must stop.
    fn receive_request(&mut self) -> Result<Option<Vec<u8>>>;

    fn send_response(&mut self, response: &[u8]) -> Result<()>;

    /// Publishes the index of the job that starts now, which the parent reads if the worker terminates.
    fn set_job_index(&mut self, _: usize) {}

    /// Returns whether the jobs since the last call have done something that only the parent may do.
    fn take_side_effects(&mut self) -> bool {
        false
    }
}

/// The work that a worker does.
pub trait JobRunner {
    type Job: Serialize + DeserializeOwned;
    type Output: Serialize + DeserializeOwned;

    /// Returns `None` to decline `job`. The parent then does it, so that only the parent reports errors.
    fn run_job(&mut self, job: &Self::Job, later_jobs: &[Self::Job]) -> Option<Self::Output>;

    /// Returns the size of `output`, if it can be large.
    fn count_output_bytes(_output: &Self::Output) -> usize {
        0
    }

    /// Called before and after each batch. If it returns true afterwards, the whole batch is declined.
    fn take_side_effects(&mut self) -> bool {
        false
    }
}

pub enum JobResult<Output> {
    Completed(Output),
    Declined,
    /// The worker has terminated during this job.
    Failed(Error),
}

fn encode_message(message: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(message).expect("a message is serializable")
}

fn decode_message<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(bytes).expect("the parent and its workers run the same program")
}

/// Runs each batch from `channel` with `runner`, until the parent stops the worker.
pub fn serve_requests<R: JobRunner>(runner: &mut R, channel: &mut dyn ParentChannel) -> Result<()> {
    runner.take_side_effects();
    while let Some(request) = channel.receive_request()? {
        let jobs: Vec<R::Job> = decode_message(&request);
        let mut byte_count = 0;
        let mut outputs = Vec::from_iter(jobs.iter().enumerate().map(|(job_index, job)| {
            channel.set_job_index(job_index);
            let output =
                (byte_count < MAX_BATCH_BYTES).then(|| runner.run_job(job, &jobs[job_index + 1..]))??;
            byte_count += R::count_output_bytes(&output);
            Some(output)
        }));
        if runner.take_side_effects() | channel.take_side_effects() {
            outputs.fill_with(|| None);
        }
        channel.send_response(&encode_message(&outputs))?;
    }
    Ok(())
}

/// Tracks which batch each worker has. `Item` is a job with the caller's data about it.
pub struct Dispatcher<'a, Item> {
    channels: &'a mut dyn WorkerChannels,
    idle_workers: Vec<usize>,
    /// The batch of each busy worker.
    batches: AHashMap<usize, Vec<Item>>,
    /// The number of declined jobs minus that of completed jobs.
    excess_declined_count: i64,
    /// The mean size of an output in the last response.
    output_bytes: usize,
}

impl<'a, Item> Dispatcher<'a, Item> {
    pub fn new(channels: &'a mut dyn WorkerChannels) -> Self {
        Self {
            channels,
            idle_workers: Vec::new(),
            batches: AHashMap::new(),
            excess_declined_count: 0,
            output_bytes: BATCH_BYTES,
        }
    }

    pub fn busy_count(&self) -> usize {
        self.batches.len()
    }

    /// Returns false if the workers decline so many jobs that the parent is faster alone. A declined job is done
    /// twice, so only a small share of the `known_job_count` jobs may be.
    pub fn is_within_decline_limit(&self, known_job_count: usize) -> bool {
        self.excess_declined_count <= 16 + known_job_count as i64 / 64
    }

    /// Returns the number of jobs whose response is expected to have [`BATCH_BYTES`].
    pub fn estimate_batch_length(&self) -> usize {
        BATCH_BYTES / self.output_bytes
    }

    /// Returns whether a worker is idle. If none is, tries to add one, which gets a copy of `runner`.
    pub fn ensure_idle_worker(&mut self, runner: &mut impl JobRunner) -> bool {
        if self.idle_workers.is_empty() {
            self.idle_workers
                .extend(self.channels.add_worker(&mut |channel| serve_requests(runner, channel)));
        }
        !self.idle_workers.is_empty()
    }

    /// Sends `batch` to the worker that [`ensure_idle_worker`](Self::ensure_idle_worker) has found.
    pub fn send_batch<Job: Serialize>(
        &mut self,
        batch: Vec<Item>,
        get_job: impl Fn(&Item) -> &Job,
    ) -> Result<()> {
        let worker_index = self.idle_workers.pop().expect("a worker is idle");
        let request = encode_message(&Vec::from_iter(batch.iter().map(get_job)));
        self.batches.insert(worker_index, batch);
        self.channels.send_request(worker_index, &request)
    }

    /// Blocks until a batch is complete. Returns each of its items with the result.
    pub fn receive_batch<Output: DeserializeOwned>(&mut self) -> Result<Vec<(Item, JobResult<Output>)>> {
        let (worker_index, response) = self.channels.receive_response()?;
        let batch = self.batches.remove(&worker_index).expect("only a busy worker responds");
        let job_count = batch.len();
        let results = match response {
            Response::Complete(bytes) => {
                self.idle_workers.push(worker_index);
                let outputs: Vec<Option<Output>> = decode_message(&bytes);
                let declined_count = outputs.iter().filter(|output| output.is_none()).count();
                self.output_bytes = bytes.len().div_ceil((job_count - declined_count).max(1));
                self.excess_declined_count += 2 * declined_count as i64 - job_count as i64;
                Vec::from_iter(
                    outputs
                        .into_iter()
                        .map(|output| output.map_or(JobResult::Declined, JobResult::Completed)),
                )
            }
            Response::Terminated { job_index, cause } => Vec::from_fn(job_count, |index| {
                if index == job_index {
                    JobResult::Failed(Error::unreadable(&cause))
                } else {
                    JobResult::Declined
                }
            }),
        };
        Ok(batch.into_iter().zip(results).collect())
    }
}
