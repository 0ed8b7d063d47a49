//! The commit protocol for file systems with an atomic rename.
//!
//! Files are staged in a hidden workspace, and one journal entry commits the write. Before that entry exists, the next
//! run deletes the staged files. Once it exists, the next run finishes the recorded renames and the registration. The
//! entry is kept until the commit is acknowledged, so that a retry is not mistaken for a new load.

mod assembly;
mod journal;
mod locked_target;
mod preconditions;
mod staged_write;
mod workspace;

pub(crate) use assembly::{AssemblyPlan, LoadedDirectory, PartitionFiles, group_by_partition};
pub(crate) use locked_target::LockedTarget;
pub(crate) use staged_write::StagedWrite;
pub use staged_write::check_staging_exists;
pub(crate) use workspace::has_pending_commit;
#[cfg(test)]
pub(crate) use {
    journal::{IncompleteCommitError, Journal},
    preconditions::UnacknowledgedAppendError,
};
