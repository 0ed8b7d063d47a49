//! A file in the state directory which records that rows are about to be inserted.
//!
//! A volatile or user-provided staging table does not record whether its rows were committed. Without a marker or a run
//! id, a retry would insert duplicate rows.

use std::{io, path::Path, sync::Arc};

use tdferry_core::{Context, Error, Result};
use tdferry_database::load::{LoadMode, StagingKind};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::{FileSystem, Location, ignore_not_found};

use super::plan::ExportPlan;
use crate::state_directory::{STATE_DIRECTORY, get_local_state_directory};

/// A marker contains a row count in decimal digits.
const MAX_MARKER_BYTES: u64 = 32;

/// The marker of one job, which exists from just before its commit until that commit is acknowledged.
pub(super) struct CommitMarker {
    file_system: Arc<dyn FileSystem>,
    location: Location,
    target_name: String,
}

impl CommitMarker {
    /// Returns the marker of `plan`, or `None` if duplicates are allowed, impossible or detected by other means.
    pub fn from_plan(plan: &ExportPlan<'_>, environment: &HadoopEnvironment) -> Result<Option<Self>> {
        let job = plan.job;
        let is_detected_in_database = plan.staging.kind == StagingKind::Managed || job.options.has_explicit_run_id;
        if is_detected_in_database || plan.mode != LoadMode::Insert || job.allows_duplicates {
            return Ok(None);
        }

        // A job on a cluster may be retried on another machine, and its user may have no home directory on this one.
        let state_directory = match &job.state_directory {
            Some(directory) => directory.clone(),
            None if plan.scan.files.iter().any(|file| file.location.cluster.is_some()) => STATE_DIRECTORY.into(),
            None => get_local_state_directory()?,
        };
        let location =
            environment.resolve_location(&state_directory)?.join("exports").join(format!("{:016x}", plan.fingerprint));

        let file_system = environment.file_system(&location)?;
        Ok(Some(Self { file_system, location, target_name: plan.staging.target.name.to_string() }))
    }

    /// Deletes the marker if its row count equals a nonzero `staged_row_count`: a commit empties the staging table.
    pub fn delete_if_uncommitted(&self, staged_row_count: u64) -> Result<()> {
        if staged_row_count > 0 && self.read_content()? == Some(staged_row_count.to_string().into_bytes()) {
            self.delete_marker()?;
        }
        Ok(())
    }

    /// Fails if the marker of an earlier run exists, or if the marker is not writable.
    pub fn check_absent(&self) -> Result<()> {
        self.file_system.prepare_directory(self.get_directory()).map_err(|error| self.build_write_error(error))?;
        if self.read_content()?.is_none() {
            return Ok(());
        }

        Err(Error::new_failed(format!(
            "an earlier run was stopped while it moved these rows into {}, so the table has all of them or none",
            self.target_name
        ))
        .with_hint(format!(
            "Check the table, and delete {}. Run again only if the rows are missing. \
             With --run-id, a rerun detects the commit automatically.",
            self.location
        )))
    }

    /// Records durably that `row_count` rows are about to be committed.
    pub fn write_marker(&self, row_count: u64) -> Result<()> {
        let to_error = |error| self.build_write_error(error);

        self.file_system.write_file(&self.location.path, row_count.to_string().as_bytes()).map_err(to_error)?;
        self.file_system.sync_directory(self.get_directory()).map_err(to_error)
    }

    /// Deletes the marker, if it exists.
    pub fn delete_marker(&self) -> Result<()> {
        self.file_system.delete_recursively(&self.location.path).context(|| format!("cannot delete {}", self.location))
    }

    fn read_content(&self) -> Result<Option<Vec<u8>>> {
        ignore_not_found(self.file_system.read_range(&self.location.path, 0..MAX_MARKER_BYTES))
            .context(|| format!("cannot read {}", self.location))
    }

    fn get_directory(&self) -> &Path {
        self.location.path.parent().unwrap_or(&self.location.path)
    }

    fn build_write_error(&self, error: io::Error) -> Error {
        Error::from(error)
            .with_context(format!("cannot write {}", self.location))
            .with_hint("Specify --state-dir, or --run-id.")
    }
}
