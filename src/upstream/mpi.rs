//! Communication between the MPI ranks of ph5diff, whose `main` has already initialized MPI.

use crate::hdf5::sys;
use crate::hdf5::sys::imports::Import;
use crate::host::threads;
use crate::host::workers::{ParentChannel, Response, WorkerChannels};
use crate::model::fallible::allocate_zeroed;
use crate::model::{Error, ErrorKind, Result};
use std::ffi::c_int;

pub struct MpiWorld {
    pub rank: usize,
    pub rank_count: usize,
    used_worker_count: usize,
}

fn check_status(operation: &str, status: c_int) -> Result<c_int> {
    (status >= 0)
        .then_some(status)
        .ok_or_else(|| Error::new(ErrorKind::Aborted, format_args!("MPI {operation} failed")))
}

pub fn is_initialized() -> bool {
    let [mut rank, mut rank_count] = [0; 2];
    // SAFETY: both pointers are valid for writing one `c_int`.
    unsafe { sys::glue_mpi_get_world(&mut rank, &mut rank_count) > 0 }
}

/// Finalizes MPI if it is initialized. That also closes libhdf5, so the tools library must be closed first.
pub fn finalize() {
    if is_initialized() {
        // SAFETY: MPI is initialized.
        unsafe { sys::glue_mpi_finalize() };
    }
}

impl MpiWorld {
    /// Returns this process's rank and the size of `MPI_COMM_WORLD`, or `None` if MPI is not initialized.
    pub fn detect() -> Result<Option<Self>> {
        let [mut rank, mut rank_count] = [0; 2];
        // SAFETY: both pointers are valid for writing one `c_int`.
        if check_status("rank query", unsafe { sys::glue_mpi_get_world(&mut rank, &mut rank_count) })? == 0 {
            // SAFETY: the pointer is null or points to the tools library's variable, which ph5diff has set.
            let has_multiple_ranks =
                unsafe { sys::glue_tools.g_nTasks.get().is_some_and(|count| *count > 1) };
            let cause = "ph5diff needs a libh5trav that was built with HDF5_DIR set to its parallel HDF5";
            return if has_multiple_ranks {
                Err(Error::new(ErrorKind::InvalidArgument, cause))
            } else {
                Ok(None)
            };
        }
        if rank_count > 1 {
            threads::disable_thread_pool();
        }
        Ok(Some(Self { rank: rank as usize, rank_count: rank_count as usize, used_worker_count: 0 }))
    }

    /// Sends each other rank an empty request, which is the stop message.
    pub fn stop_workers(&self) -> Result<()> {
        (1..self.rank_count).try_for_each(|rank| self.send_message(rank, &[]))
    }

    fn send_message(&self, rank: usize, message: &[u8]) -> Result<()> {
        let length = c_int::try_from(message.len()).expect("an MPI message is shorter than c_int::MAX bytes");
        // SAFETY: `message` is valid for reading `length` bytes.
        check_status("send", unsafe { sys::glue_mpi_send(rank as c_int, message.as_ptr().cast(), length) })
            .map(drop)
    }

    /// Blocks until a message arrives from any rank. Returns the sender's rank and the message.
    fn receive_message(&self) -> Result<(usize, Vec<u8>)> {
        let mut sender_rank = 0;
        // SAFETY: `sender_rank` is valid for writes.
        let length = check_status("probe", unsafe { sys::glue_mpi_probe(&mut sender_rank) })?;
        let mut message = allocate_zeroed::<u8>(length as usize)?;
        // SAFETY: `message` is valid for writing `length` bytes.
        check_status("receive", unsafe {
            sys::glue_mpi_receive(sender_rank, message.as_mut_ptr().cast(), length)
        })?;
        Ok((sender_rank as usize, message))
    }
}

/// Rank 0 is the parent, and worker n is rank n + 1.
impl WorkerChannels for MpiWorld {
    fn add_worker(&mut self, _: &mut dyn FnMut(&mut dyn ParentChannel) -> Result<()>) -> Option<usize> {
        let worker_index = Some(self.used_worker_count).filter(|index| index + 1 < self.rank_count)?;
        self.used_worker_count += 1;
        Some(worker_index)
    }

    fn send_request(&mut self, worker_index: usize, request: &[u8]) -> Result<()> {
        self.send_message(worker_index + 1, request)
    }

    fn receive_response(&mut self) -> Result<(usize, Response)> {
        self.receive_message().map(|(rank, response)| (rank - 1, Response::Complete(response)))
    }
}

impl ParentChannel for MpiWorld {
    fn receive_request(&mut self) -> Result<Option<Vec<u8>>> {
        self.receive_message().map(|(_, request)| (!request.is_empty()).then_some(request))
    }

    fn send_response(&mut self, response: &[u8]) -> Result<()> {
        self.send_message(0, response)
    }
}
