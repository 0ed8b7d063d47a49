//! Tables as sets of data files: scanning them, writing partitioned files, and committing those files atomically.
//!
//! [`TableFormat`] and [`TableTransaction`] are the interface. A plain directory and a Hive table implement it, and
//! both commit by journalled renames.

mod commit_record;
#[cfg(test)]
mod contract;
mod directory;
mod format;
mod hive;
mod manifest;
pub mod metastore;
pub mod partitioning;
mod rename;
mod run_id;
pub mod scan;
mod target;
pub mod write;
mod write_spec;

pub use commit_record::{CommitRecord, Watermark};
pub use directory::DirectoryFormat;
pub use format::{
    BeginOutcome, CHECKPOINT_FILE, CommitBase, CommitRequest, HiddenFile, StagingChoice, TableFormat, TableTransaction,
    TargetLocation, TargetPartition, UnacknowledgedCommit, WriteRequest,
};
pub use hive::HiveFormat;
pub use rename::check_staging_exists;
pub use run_id::RunId;
pub use target::{TableSource, TargetSpec};
pub use write_spec::{WriteMode, WriteSpec};
