//! Locks a target directory and recovers the state left by interrupted runs.

use std::{
    io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use tdferry_core::{Context, ErrorKind, Result};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::{FileMetadata, FileSystem, Location, TRASH_DIRECTORY, ignore_not_found};

use super::{
    journal::replay_pending_journal,
    workspace::{PARTITION_PREFIX, STAGING_PREFIX, WORKSPACE_NAME, Workspace},
};
use crate::{
    commit_record::CommitRecord,
    format::{CHECKPOINT_FILE, CommitBase, TargetLocation, UnacknowledgedCommit},
    manifest::Manifest,
    run_id::RunId,
};

/// The timeout for acquiring the table lock in a single-partition write. Other such writes hold it only briefly.
const TABLE_LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const TABLE_LOCK_RETRY_MILLIS: std::ops::Range<u64> = 20..200;

/// A locked and recovered target directory, which need not exist yet.
pub(crate) struct LockedTarget<'a> {
    pub(super) environment: &'a HadoopEnvironment,
    pub(super) workspace: Workspace,
    pub(super) location: TargetLocation,
    /// True if lock acquisition replayed the journal of an earlier run.
    pub has_replayed_journal: bool,
}

/// Whether recovery keeps the staging directories that contain a checkpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CheckpointPolicy {
    Keep,
    Delete,
}

impl<'a> LockedTarget<'a> {
    /// Locks the table or partition at `location`, and finishes any commit that an earlier run left incomplete.
    pub fn acquire_lock(environment: &'a HadoopEnvironment, location: &TargetLocation) -> Result<Self> {
        let table_workspace = lock_table_workspace(&environment.file_system(&location.table)?, location)?;
        let mut has_replayed_journal = false;

        let workspace = if let Some(partition) = &location.partition {
            has_replayed_journal |= recover_workspace(&table_workspace, environment, CheckpointPolicy::Delete)?;

            let partition_workspace = table_workspace.lock_partition(&partition.name)?;
            drop(table_workspace);
            has_replayed_journal |= recover_workspace(&partition_workspace, environment, CheckpointPolicy::Keep)?;
            partition_workspace
        } else {
            has_replayed_journal |= recover_workspace(&table_workspace, environment, CheckpointPolicy::Keep)?;

            let nested_paths = table_workspace
                .list_entries(PARTITION_PREFIX)
                .context(|| format!("cannot write to {}", location.table))?;
            for nested_path in nested_paths {
                let partition_workspace = table_workspace.lock_nested(nested_path)?;
                has_replayed_journal |= recover_workspace(&partition_workspace, environment, CheckpointPolicy::Delete)?;
            }
            table_workspace
        };

        Ok(Self { environment, workspace, location: location.clone(), has_replayed_journal })
    }

    /// Returns true if the target is in the state `base`. An unreadable manifest is treated as having no commits.
    pub fn is_at_base(&self, base: CommitBase<'_>) -> bool {
        let CommitBase::LatestRun(expected_run_id) = base else {
            return true;
        };

        let commits = self.read_commits().unwrap_or_default();
        commits.last().map(|commit| &commit.run_id) == expected_run_id
    }

    /// Returns true if the run `run_id` committed to the target.
    pub fn has_committed(&self, run_id: &RunId) -> Result<bool> {
        if self.is_unacknowledged(run_id) {
            return Ok(true);
        }

        Ok(self.read_commits()?.iter().any(|commit| commit.run_id == *run_id))
    }

    /// Transfers the lock to the commit of an earlier run.
    pub fn into_earlier_commit(self, record: CommitRecord) -> UnacknowledgedCommit {
        let was_acknowledged = !self.is_unacknowledged(&record.run_id);

        UnacknowledgedCommit { was_acknowledged, ..self.into_commit(record, Vec::new()) }
    }

    /// Transfers the lock to the commit that this run has just completed.
    pub(super) fn into_commit(self, record: CommitRecord, added_files: Vec<String>) -> UnacknowledgedCommit {
        let workspace = self.workspace;
        let run_id = record.run_id.clone();
        let on_acknowledge = Box::new(move || workspace.acknowledge_commit(&run_id));

        UnacknowledgedCommit { record, added_files, was_acknowledged: false, on_acknowledge }
    }

    fn is_unacknowledged(&self, run_id: &RunId) -> bool {
        self.file_system().exists(&self.workspace.get_unacknowledged_path(run_id)).unwrap_or(false)
    }

    /// Lists `directory` without the workspace and an encryption zone's trash. Returns `None` if it does not exist.
    pub(super) fn list_contents(&self, directory: &Location) -> Result<Option<Vec<FileMetadata>>> {
        let entries = ignore_not_found(self.file_system().list_directory(&directory.path))
            .context(|| format!("cannot read {directory}"))?;
        let Some(mut entries) = entries else {
            return Ok(None);
        };

        entries.retain(|entry| entry.name != WORKSPACE_NAME && entry.name != TRASH_DIRECTORY);
        Ok(Some(entries))
    }

    pub(super) fn read_commits(&self) -> Result<Vec<CommitRecord>> {
        Manifest::read_commits(self.file_system(), &self.location.get_load_directory().path)
    }

    pub(super) fn file_system(&self) -> &dyn FileSystem {
        &*self.workspace.file_system
    }
}

fn lock_table_workspace(file_system: &Arc<dyn FileSystem>, location: &TargetLocation) -> Result<Workspace> {
    let start_time = Instant::now();

    loop {
        let result = Workspace::lock_table(file_system.clone(), &location.table);
        let is_busy = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Transient);
        if !is_busy || location.partition.is_none() || start_time.elapsed() >= TABLE_LOCK_TIMEOUT {
            return result;
        }

        thread::sleep(Duration::from_millis(fastrand::u64(TABLE_LOCK_RETRY_MILLIS)));
    }
}

/// Replays a pending journal and deletes stale staging directories. Returns true if a journal was replayed.
fn recover_workspace(
    workspace: &Workspace,
    environment: &HadoopEnvironment,
    checkpoints: CheckpointPolicy,
) -> Result<bool> {
    let has_replayed_journal = replay_pending_journal(workspace, environment)
        .context(|| format!("cannot finish the interrupted job on {}", workspace.table_location))?;

    delete_stale_staging(workspace, checkpoints)?;
    Ok(has_replayed_journal)
}

/// Deletes the staging directories that earlier runs left in `workspace`.
pub(super) fn delete_stale_staging(workspace: &Workspace, checkpoints: CheckpointPolicy) -> Result<()> {
    delete_staging_directories(workspace, checkpoints)
        .context(|| format!("cannot delete the files that an earlier job staged for {}", workspace.table_location))
}

fn delete_staging_directories(workspace: &Workspace, checkpoints: CheckpointPolicy) -> io::Result<()> {
    for staging_path in workspace.list_entries(STAGING_PREFIX)? {
        if checkpoints == CheckpointPolicy::Keep && workspace.file_system.exists(&staging_path.join(CHECKPOINT_FILE))? {
            continue;
        }
        workspace.file_system.delete_recursively(&staging_path)?;
    }
    Ok(())
}
