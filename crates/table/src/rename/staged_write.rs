//! A write that holds the target's lock and a staging directory.

use std::{
    io,
    path::{Path, PathBuf},
};

use tdferry_core::{Context, Error, Result};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::Location;

use super::{
    assembly::{Assembler, AssemblyPlan, AssemblyResult},
    journal::{Journal, commit_journal},
    locked_target::{CheckpointPolicy, LockedTarget, delete_stale_staging},
    workspace::STAGING_PREFIX,
};
use crate::{
    format::{CHECKPOINT_FILE, CommitRequest, StagingChoice, TargetLocation, UnacknowledgedCommit, WriteRequest},
    metastore::Registration,
    write_spec::WriteSpec,
};

/// The part of a transaction that all rename-based table formats share. Dropping it deletes the staged files.
pub(crate) struct StagedWrite<'a> {
    target: LockedTarget<'a>,
    job_identity: String,
    /// The columns, format and partitioning of the staged files.
    pub spec: WriteSpec,
    /// The directory in which workers create their files.
    pub staging_directory: Location,
}

impl<'a> StagedWrite<'a> {
    /// Opens the staging directory that `request.staging` selects.
    pub fn open(mut target: LockedTarget<'a>, request: &WriteRequest<'_>) -> Result<Self> {
        let staging_path = match request.staging {
            StagingChoice::New => create_staging_directory(&mut target)?,
            StagingChoice::Resume(is_resumable) => match resume_staging_directory(&target, is_resumable)? {
                Some(staging_path) => staging_path,
                None => create_staging_directory(&mut target)?,
            },
            StagingChoice::Attach(staging_path) => {
                check_staging_exists(target.file_system(), staging_path)?;
                staging_path.to_owned()
            }
        };
        target.workspace.owned_staging = Some(staging_path.clone());

        let staging_directory = Location { cluster: target.location.table.cluster.clone(), path: staging_path };
        Ok(Self {
            target,
            job_identity: request.job_identity.to_owned(),
            spec: request.spec.clone(),
            staging_directory,
        })
    }

    /// Returns the environment in which the write was started.
    pub fn environment(&self) -> &'a HadoopEnvironment {
        self.target.environment
    }

    /// Returns the table and partition that are locked.
    pub fn location(&self) -> &TargetLocation {
        &self.target.location
    }

    /// Arranges the staged files under their final names. Nothing outside the staging directory changes.
    pub fn assemble_files(&self, request: &CommitRequest<'_>, plan: &AssemblyPlan<'_>) -> Result<AssemblyResult> {
        Assembler { target: &self.target, spec: &self.spec, staging_path: &self.staging_directory.path, request }
            .assemble_files(plan)
    }

    /// Stores and executes the journal that moves the files of `assembly` into the table and applies `registration`.
    pub fn commit_files(
        self,
        assembly: AssemblyResult,
        registration: Option<Registration>,
    ) -> Result<UnacknowledgedCommit> {
        let journal = Journal {
            run_id: assembly.record.run_id.clone(),
            job_identity: self.job_identity,
            staging_name: self.staging_directory.path.file_name().unwrap_or_default().into(),
            steps: assembly.steps,
            registration,
        };
        commit_journal(&journal, &self.target.workspace, self.target.environment)?;

        Ok(self.target.into_commit(assembly.record, assembly.added_files))
    }

    /// Releases the lock and keeps the staging directory.
    pub fn suspend_write(mut self) {
        self.target.workspace.owned_staging = None;
    }
}

/// Fails unless the suspended staging directory at `staging_path` still has its checkpoint.
pub fn check_staging_exists(storage: &dyn tdferry_storage::Storage, staging_path: &Path) -> Result<()> {
    if storage.exists(&staging_path.join(CHECKPOINT_FILE))? {
        return Ok(());
    }

    Err(Error::new_failed(format!(
        "the plan's staging directory {} no longer exists, or is not accessible from this host",
        staging_path.display()
    ))
    .with_hint("Another job on the target, or a failed publish, deletes that directory. Run tdferry plan again."))
}

/// Creates an empty staging directory, and deletes those of earlier runs.
fn create_staging_directory(target: &mut LockedTarget<'_>) -> Result<PathBuf> {
    delete_stale_staging(&target.workspace, CheckpointPolicy::Delete)?;

    // The workspace takes ownership first, so that a directory is cleaned up even if its creation reports an error.
    let staging_path = target.workspace.generate_staging_path();
    target.workspace.owned_staging = Some(staging_path.clone());

    create_with_target_permissions(target, &staging_path)
        .context(|| format!("cannot stage files for {}", target.location.get_load_directory()))?;
    Ok(staging_path)
}

/// Creates `staging_path` with the permissions of `target`, because files inherit their directory's group and ACL.
fn create_with_target_permissions(target: &LockedTarget<'_>, staging_path: &Path) -> io::Result<()> {
    let file_system = target.file_system();
    file_system.create_directory(staging_path)?;

    for template in [target.location.get_load_directory(), &target.location.table] {
        if !file_system.exists(&template.path)? {
            continue;
        }

        return match file_system.copy_permissions(&template.path, staging_path) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            result => result,
        };
    }
    Ok(())
}

/// Renames the first suspended staging directory that `is_resumable` accepts, and returns its new path.
fn resume_staging_directory(
    target: &LockedTarget<'_>,
    is_resumable: &dyn Fn(&Path) -> Result<bool>,
) -> Result<Option<PathBuf>> {
    for old_path in target.workspace.list_entries(STAGING_PREFIX)? {
        if !is_resumable(&old_path)? {
            continue;
        }

        let new_path = target.workspace.generate_staging_path();
        target
            .file_system()
            .rename(&old_path, &new_path)
            .context(|| format!("cannot resume the staging directory {}", old_path.display()))?;
        return Ok(Some(new_path));
    }
    Ok(None)
}
