//! The implementation of each tool, in safe code. The entry point is [`tool`].
#![forbid(unsafe_code)]

mod diff;
pub mod dump;
mod exit_status;
pub mod ls;
mod pipeline;
mod repack;
mod stat;
pub mod state;
pub mod tool;
pub mod traverse;
