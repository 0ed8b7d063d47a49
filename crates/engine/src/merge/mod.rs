//! Merges by key: the result contains the new rows, and the old rows whose keys are absent from the new rows.

mod command;
mod merger;

pub use command::{MergeJob, run_merge};
pub(crate) use merger::{FileMerger, find_key_indices};
