//! The journal: the renames and the registration that commit a write, stored before the first of them is executed.

use std::{
    collections::BTreeSet,
    fmt, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::{
    FileSystem, create_missing_directories, ignore_not_found, is_data_name,
    versioned_json::{self, VersionedFormat},
};

use super::workspace::Workspace;
use crate::{
    manifest::{MANIFEST_FILE, Manifest},
    metastore::Registration,
    run_id::RunId,
};

/// The complete description of one commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub run_id: RunId,
    /// Distinguishes a retry of this job from another job on the same target.
    #[serde(rename = "job")]
    pub job_identity: String,
    /// The name of the staging directory in the workspace.
    #[serde(rename = "staging")]
    pub staging_name: PathBuf,
    /// The renames, in the order of execution.
    pub steps: Vec<RenameStep>,
    /// The metastore changes that follow the renames.
    pub registration: Option<Registration>,
}

impl VersionedFormat for Journal {
    const VERSION: u32 = 1;
}

/// One rename between the staging directory and the table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RenameStep {
    pub action: RenameAction,
    /// A path relative to the staging directory.
    #[serde(rename = "staged")]
    pub staged_path: PathBuf,
    /// A path relative to the table's directory, or an absolute path for a partition outside it.
    #[serde(rename = "live")]
    pub table_path: PathBuf,
}

/// The direction of a [`RenameStep`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RenameAction {
    /// Move from the staging directory into the table.
    #[serde(rename = "place")]
    MoveIn,
    /// Move from the table into the staging directory.
    #[serde(rename = "retire")]
    MoveOut,
    /// Swap two directories atomically.
    #[serde(rename = "exchange")]
    Exchange,
}

/// The source of an error that occurred after the commit point, and whose effects could not be undone.
#[derive(Debug)]
pub(crate) struct IncompleteCommitError(Error);

impl fmt::Display for IncompleteCommitError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message())
    }
}

impl std::error::Error for IncompleteCommitError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

/// Stores and executes `journal`. After an error, the table is unchanged or the source is [`IncompleteCommitError`].
pub(super) fn commit_journal(journal: &Journal, workspace: &Workspace, environment: &HadoopEnvironment) -> Result<()> {
    let mut execution = JournalExecution::new(journal, workspace, environment);

    // `temporary_path` is in the staging directory, so a run that has lost its lock cannot store its journal.
    let temporary_path = execution.staging_path.join("journal");
    workspace.file_system.write_file(&temporary_path, &versioned_json::encode_json(journal)?)?;

    let Err(error) = execution.store_and_execute(&temporary_path) else {
        return Ok(());
    };
    if !execution.is_irreversible && execution.roll_back().is_ok() {
        return Err(error);
    }

    Err(Error::from_source(tdferry_core::ErrorKind::Failed, IncompleteCommitError(error)).with_hint(
        "The job has committed, and some of its files may be in the target. Rerun the command to complete the commit.",
    ))
}

/// Finishes the commit of a run that exited after storing its journal. Returns false if `workspace` has no journal.
pub(super) fn replay_pending_journal(workspace: &Workspace, environment: &HadoopEnvironment) -> Result<bool> {
    let Some(journal) = versioned_json::read_json::<Journal>(&*workspace.file_system, &workspace.get_journal_path())?
    else {
        return Ok(false);
    };
    tracing::info!("Finishing run {}, which committed and was then interrupted.", journal.run_id);

    if let Err(error) = JournalExecution::new(&journal, workspace, environment).resume_commit() {
        let mut hint = error.hint().map(|hint| format!("{hint} ")).unwrap_or_default();
        hint += &format!(
            "The run's files are in {}. To abort the run, remove that directory and check the table's files.",
            workspace.directory.display()
        );
        return Err(error.with_hint(hint));
    }
    Ok(true)
}

/// Executes, resumes or rolls back one journal.
struct JournalExecution<'a> {
    journal: &'a Journal,
    workspace: &'a Workspace,
    environment: &'a HadoopEnvironment,
    file_system: &'a dyn FileSystem,
    staging_path: PathBuf,
    /// Set once the metastore may have changed or replaced data may have been deleted.
    is_irreversible: bool,
}

impl<'a> JournalExecution<'a> {
    fn new(journal: &'a Journal, workspace: &'a Workspace, environment: &'a HadoopEnvironment) -> Self {
        Self {
            journal,
            workspace,
            environment,
            file_system: &*workspace.file_system,
            staging_path: workspace.directory.join(&journal.staging_name),
            is_irreversible: false,
        }
    }

    fn store_and_execute(&mut self, temporary_path: &Path) -> Result<()> {
        self.file_system.rename(temporary_path, &self.workspace.get_journal_path())?;
        self.file_system.sync_directory(&self.workspace.directory)?;

        self.execute_from(0)
    }

    /// Resumes the commit after the last completed step.
    fn resume_commit(&mut self) -> Result<()> {
        if let Some(registration) = &self.journal.registration
            && let Some(conflict) = registration.find_conflict(self.environment)?
        {
            return self.abort_commit_if_table_is_empty(&conflict);
        }

        // The search runs backwards, because `is_step_done` can return false for a step after later steps have run.
        let steps = &self.journal.steps;
        let mut first_pending_index = steps.len();
        while first_pending_index > 0 && !self.is_step_done(&steps[first_pending_index - 1])? {
            first_pending_index -= 1;
        }

        self.execute_from(first_pending_index)
    }

    fn abort_commit_if_table_is_empty(&self, conflict: &Error) -> Result<()> {
        let entries = ignore_not_found(self.file_system.list_directory(&self.workspace.table_location.path))?;
        if entries.iter().flatten().any(|entry| entry.is_data()) {
            return Err(Error::new_failed(conflict.message()));
        }

        tracing::warn!("Aborting run {}, because its table has been dropped.", self.journal.run_id);
        self.file_system.delete_recursively(&self.workspace.get_journal_path())?;
        Ok(())
    }

    fn execute_from(&mut self, first_step_index: usize) -> Result<()> {
        for step in &self.journal.steps[first_step_index..] {
            self.execute_step(step)?;
        }
        self.sync_changed_directories()?;

        if let Some(registration) = &self.journal.registration {
            registration.apply_changes(self.environment, &mut self.is_irreversible)?;
        }

        self.is_irreversible = true;
        self.move_replaced_data_to_trash()?;

        let unacknowledged_path = self.workspace.get_unacknowledged_path(&self.journal.run_id);
        self.file_system.delete_recursively(&unacknowledged_path)?;
        self.file_system.rename(&self.workspace.get_journal_path(), &unacknowledged_path)?;

        // After a power failure, the journal must not reappear while its staging directory stays deleted.
        self.file_system.sync_directory(&self.workspace.directory)?;
        Ok(())
    }

    fn execute_step(&self, step: &RenameStep) -> io::Result<()> {
        let staged_path = self.resolve_staged_path(step);
        let table_path = self.resolve_table_path(step);

        let result = match step.action {
            RenameAction::MoveIn => self.file_system.rename(&staged_path, &table_path),
            RenameAction::MoveOut => self.file_system.rename(&table_path, &staged_path),
            RenameAction::Exchange => self.file_system.exchange_directories(&staged_path, &table_path),
        };
        let error = match result {
            Err(error) if error.kind() == io::ErrorKind::NotFound => error,
            other => return other,
        };

        if step.action == RenameAction::MoveOut {
            return if self.file_system.exists(&table_path)? { Err(error) } else { Ok(()) };
        }

        // This is the first partition below its parent, or another process has deleted the destination directory.
        create_missing_directories(self.file_system, table_path.parent().unwrap_or(&table_path))?;
        self.file_system.rename(&staged_path, &table_path)
    }

    fn sync_changed_directories(&self) -> io::Result<()> {
        let changed_directories: BTreeSet<PathBuf> = self
            .journal
            .steps
            .iter()
            .filter_map(|step| self.resolve_table_path(step).parent().map(Path::to_owned))
            .collect();

        for directory in changed_directories {
            self.file_system.sync_directory(&directory)?;
        }
        Ok(())
    }

    fn move_replaced_data_to_trash(&self) -> io::Result<()> {
        for step in &self.journal.steps {
            let staged_path = self.resolve_staged_path(step);
            let is_replaced_data =
                step.action == RenameAction::MoveOut && step.table_path.file_name().is_none_or(is_data_name);

            if is_replaced_data && self.file_system.exists(&staged_path)? {
                self.file_system.move_to_trash(&staged_path, &self.resolve_table_path(step))?;
            }
        }
        Ok(())
    }

    /// Reverts the completed steps. Inspects the file system, because a failed call may have taken effect.
    fn roll_back(&self) -> Result<()> {
        // If the staging directory is missing, this run has lost its lock and the journal belongs to another run.
        if !self.file_system.exists(&self.staging_path)? {
            return Err(Error::new_cancelled());
        }

        for step in self.journal.steps.iter().rev() {
            if !self.is_step_done(step)? {
                continue;
            }

            let staged_path = self.resolve_staged_path(step);
            let table_path = self.resolve_table_path(step);
            match step.action {
                RenameAction::MoveIn => self.file_system.rename(&table_path, &staged_path)?,
                RenameAction::MoveOut => self.file_system.rename(&staged_path, &table_path)?,
                RenameAction::Exchange => self.file_system.exchange_directories(&staged_path, &table_path)?,
            }
        }

        self.file_system.delete_recursively(&self.workspace.get_journal_path())?;
        Ok(())
    }

    fn is_step_done(&self, step: &RenameStep) -> io::Result<bool> {
        let staged_path = self.resolve_staged_path(step);

        match step.action {
            RenameAction::MoveIn => Ok(!self.file_system.exists(&staged_path)?),
            RenameAction::MoveOut => self.file_system.exists(&staged_path),
            RenameAction::Exchange => Ok(!self.contains_new_data(&staged_path)?),
        }
    }

    /// Returns true if the manifest in `directory` lists this run. The old manifest may be corrupt or missing.
    fn contains_new_data(&self, directory: &Path) -> io::Result<bool> {
        let Some(bytes) =
            ignore_not_found(versioned_json::read_json_bytes(self.file_system, &directory.join(MANIFEST_FILE)))?
        else {
            return Ok(false);
        };

        let manifest = versioned_json::decode_json::<Manifest>(&bytes);
        Ok(manifest.is_ok_and(|manifest| manifest.find_commit(&self.journal.run_id).is_some()))
    }

    fn resolve_staged_path(&self, step: &RenameStep) -> PathBuf {
        self.staging_path.join(&step.staged_path)
    }

    fn resolve_table_path(&self, step: &RenameStep) -> PathBuf {
        self.workspace.table_location.join(&step.table_path).path
    }
}
