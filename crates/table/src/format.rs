//! The interface of a table format: scans, commit history and write transactions.

use std::path::{Path, PathBuf};

use tdferry_core::Result;
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::Location;

use crate::{
    commit_record::{CommitRecord, Watermark},
    run_id::RunId,
    scan::{PartitionFilter, TableScan},
    write::StagedFile,
    write_spec::{WriteMode, WriteSpec},
};

/// A suspended staging directory is kept for [`StagingChoice::Resume`] only while it contains a file with this name.
pub const CHECKPOINT_FILE: &str = "plan.json";

/// A table, together with the rules by which its files are listed and changed.
///
/// Every implementation must pass the contract suite in this crate, which injects a fault at each storage and catalog
/// call and requires that running the same write again leaves each row in the table exactly once.
pub trait TableFormat {
    /// Returns the table's directory and, for a write to a single partition, that partition.
    fn location(&self) -> &TargetLocation;

    /// Lists the data files in the partitions that match `filter`.
    fn plan_scan(&self, environment: &HadoopEnvironment, filter: &PartitionFilter) -> Result<TableScan>;

    /// Returns the table's commit records, oldest first. Takes no lock.
    fn load_history(&self, environment: &HadoopEnvironment) -> Result<Vec<CommitRecord>>;

    /// Finishes a commit that was interrupted after its commit point, if there is one.
    fn recover(&self, environment: &HadoopEnvironment) -> Result<()>;

    /// Recovers the table, and returns true if the run `run_id` committed to it.
    fn has_committed(&self, environment: &HadoopEnvironment, run_id: &RunId) -> Result<bool>;

    /// Locks and recovers the table, checks that `request` may be applied, and starts a transaction for it.
    ///
    /// Fails with a transient error if another job holds the lock.
    fn begin_write<'a>(
        &self,
        environment: &'a HadoopEnvironment,
        request: &WriteRequest<'_>,
    ) -> Result<BeginOutcome<'a>>;
}

/// A write in progress. Readers see none of its files until it commits. Dropping it deletes the staged files.
pub trait TableTransaction {
    /// Returns the directory in which workers create their files.
    fn staging_directory(&self) -> &Location;

    /// Commits the files of `request` to the table. This is the only commit point of a write.
    ///
    /// After an error, either the table is unchanged or the next [`TableFormat::begin_write`] finishes the commit.
    fn commit_files(self: Box<Self>, request: &CommitRequest<'_>) -> Result<UnacknowledgedCommit>;

    /// Releases the lock and keeps the staged files for a later transaction to resume or attach to.
    fn suspend_write(self: Box<Self>);
}

/// The directory of a table and the part of it that a write locks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TargetLocation {
    /// The table's directory.
    pub table: Location,
    /// The only partition that the write changes. Writes to other single partitions may then run concurrently.
    pub partition: Option<TargetPartition>,
}

/// One partition of a table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TargetPartition {
    /// The partition's name, such as `year=2020/month=1`.
    pub name: String,
    /// The partition's directory, which need not be below the table's.
    pub location: Location,
}

impl TargetLocation {
    /// Returns the location for a write to the whole table at `table_location`.
    pub fn new_whole_table(table_location: Location) -> Self {
        Self { table: table_location, partition: None }
    }

    /// Returns the directory that a write loads: the partition directory if `partition` is set, otherwise `table`.
    pub fn get_load_directory(&self) -> &Location {
        self.partition.as_ref().map_or(&self.table, |partition| &partition.location)
    }
}

/// The parameters of [`TableFormat::begin_write`].
#[derive(Clone, Copy)]
pub struct WriteRequest<'a> {
    /// The columns, format and partitioning of the files to write.
    pub spec: &'a WriteSpec,
    /// The handling of existing rows.
    pub mode: WriteMode,
    /// A stored string that is equal for two runs of the same command, and is used to detect a retry.
    pub job_identity: &'a str,
    /// The user-specified run id. If the table has a load with this id, the write is already committed.
    pub explicit_run_id: Option<&'a RunId>,
    /// True if repeating the write creates no duplicate rows, as for an incremental load or a merge.
    pub is_idempotent: bool,
    /// The state of the table on which the write was planned.
    pub base: CommitBase<'a>,
    /// The staging directory to use.
    pub staging: StagingChoice<'a>,
}

impl WriteRequest<'_> {
    /// Returns true if this request can result in [`BeginOutcome::StalePlan`].
    pub fn can_be_replanned(&self) -> bool {
        !matches!(self.staging, StagingChoice::Attach(_))
    }
}

/// The state of a table that a write depends on.
#[derive(Debug, Clone, Copy)]
pub enum CommitBase<'a> {
    /// The write does not depend on earlier loads.
    Any,
    /// The write is valid only if the table's latest load is this run, or if there is still no load.
    LatestRun(Option<&'a RunId>),
}

/// The staging directory of a new transaction.
#[derive(Clone, Copy)]
pub enum StagingChoice<'a> {
    /// An empty directory. Suspended directories are deleted.
    New,
    /// The first suspended directory that the predicate accepts, or else an empty one. The directory is renamed, so
    /// that a stalled earlier run can no longer write to it.
    Resume(&'a dyn Fn(&Path) -> Result<bool>),
    /// The suspended directory at this path, written by other processes. Such a write cannot be planned again,
    /// so it is never stale: any commit since its planning has deleted the directory.
    Attach(&'a Path),
}

/// The result of [`TableFormat::begin_write`].
#[expect(clippy::large_enum_variant, reason = "a write creates one value and matches it at once")]
pub enum BeginOutcome<'a> {
    /// The write may proceed.
    Started(Box<dyn TableTransaction + 'a>),
    /// An earlier run committed this write, so the caller must skip the load.
    AlreadyCommitted(UnacknowledgedCommit),
    /// The table changed after the write was planned. The caller must plan it again.
    StalePlan,
}

/// The parameters of [`TableTransaction::commit_files`].
#[derive(Clone, Copy)]
pub struct CommitRequest<'a> {
    /// The id under which the load is recorded.
    pub run_id: &'a RunId,
    /// The watermark to record with the load.
    pub watermark: Option<&'a Watermark>,
    /// The handling of existing rows. A merge begins as an append and commits as an overwrite.
    pub mode: WriteMode,
    /// True if `data_files` include the retained rows of the replaced files, so earlier commit records stay valid.
    pub is_merge: bool,
    /// The staged data files.
    pub data_files: &'a [StagedFile],
    /// Staged files that readers of the table must ignore, such as rejected rows.
    pub hidden_files: &'a [HiddenFile],
}

/// A staged file that is committed with the data files but contains no table data.
#[derive(Debug, Clone)]
pub struct HiddenFile {
    /// The file's path in the staging directory.
    pub staged_path: PathBuf,
    /// The file's name in the target, without the `_` prefix that marks it as hidden.
    pub name: String,
}

/// A commit that has not been reported to the user yet. The table stays locked until this value is dropped.
pub struct UnacknowledgedCommit {
    /// The record of the load.
    pub record: CommitRecord,
    /// The data files that this run committed, as paths relative to the load directory.
    pub added_files: Vec<String>,
    /// True if an earlier run both committed and acknowledged the load.
    pub was_acknowledged: bool,
    pub(crate) on_acknowledge: Box<dyn FnOnce() -> Result<()>>,
}

impl UnacknowledgedCommit {
    /// Records that the commit was reported to the user. Until then, a rerun of the command is treated as a retry.
    pub fn acknowledge_commit(self) -> Result<()> {
        (self.on_acknowledge)()
    }
}
