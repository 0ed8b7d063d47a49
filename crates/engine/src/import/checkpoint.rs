//! The file in a staging directory from which `--resume` continues an interrupted run.

use std::{path::Path, time::SystemTime};

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result};
use tdferry_storage::{
    Storage,
    versioned_json::{self, VersionedFormat},
};
use tdferry_table::{CHECKPOINT_FILE, RunId};

use super::plan::ImportPlan;

/// The maximum age of a resumable checkpoint. A nightly job with `--resume` must not resume the previous night's run.
const MAX_AGE_SECONDS: u64 = 12 * 3600;

/// The plan of a run, stored in the staging directory with the run's split results.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    #[serde(rename = "job")]
    job_identity: String,
    pub run_id: RunId,
    #[serde(rename = "started")]
    start_unix_seconds: u64,
    pub plan: ImportPlan,
}

impl VersionedFormat for Checkpoint {
    const VERSION: u32 = 1;
}

impl Checkpoint {
    /// Returns the checkpoint of a run that starts now.
    pub fn new(job_identity: &str, run_id: &RunId, plan: &ImportPlan) -> Self {
        Self {
            job_identity: job_identity.into(),
            run_id: run_id.clone(),
            start_unix_seconds: get_unix_seconds(),
            plan: plan.clone(),
        }
    }

    /// Reads the checkpoint in `staging_path`. Returns `None` if the file is missing or incomplete.
    pub fn read_from(storage: &dyn Storage, staging_path: &Path) -> Option<Self> {
        versioned_json::read_json(storage, &staging_path.join(CHECKPOINT_FILE)).ok().flatten()
    }

    /// Stores the checkpoint in `staging_path`.
    pub fn write_to(&self, storage: &dyn Storage, staging_path: &Path) -> Result<()> {
        storage.write_file(&staging_path.join(CHECKPOINT_FILE), &versioned_json::encode_json(self)?)?;
        Ok(())
    }

    /// Deletes the checkpoint in `staging_path`. This must happen before the staged files are moved or merged.
    pub fn delete_from(storage: &dyn Storage, staging_path: &Path) -> Result<()> {
        storage.delete_recursively(&staging_path.join(CHECKPOINT_FILE))?;
        Ok(())
    }

    /// Returns true if a run with `plan` may resume this checkpoint, and false if it has expired or its run id differs
    /// from `explicit_run_id`.
    ///
    /// Fails if the checkpoint belongs to this run but `job_identity` or `plan` has changed.
    pub fn is_resumable(&self, job_identity: &str, explicit_run_id: Option<&RunId>, plan: &ImportPlan) -> Result<bool> {
        let is_same_run = match explicit_run_id {
            Some(run_id) => *run_id == self.run_id,
            None => get_unix_seconds().saturating_sub(self.start_unix_seconds) < MAX_AGE_SECONDS,
        };
        if !is_same_run {
            let max_age_hours = MAX_AGE_SECONDS / 3600;
            tracing::info!("Run {} is over {max_age_hours} hours old, or does not match --run-id.", self.run_id);
            return Ok(false);
        }

        if let Some(difference) = self.find_difference(job_identity, plan) {
            return Err(Error::new_failed(format!("cannot resume run {}: {difference}", self.run_id))
                .with_hint("Repeat the original command, or omit --resume to restart the import."));
        }
        Ok(true)
    }

    fn find_difference(&self, job_identity: &str, plan: &ImportPlan) -> Option<&'static str> {
        let old_spec = &self.plan.write_spec;
        let new_spec = &plan.write_spec;

        let has_same_source_columns = old_spec.columns.len() == new_spec.columns.len()
            && old_spec.columns.iter().zip(&new_spec.columns).all(|(old, new)| {
                old.source.name == new.source.name && old.source.source_type == new.source.source_type
            });
        if !has_same_source_columns {
            return Some("the source's columns have changed");
        }
        if self.job_identity != job_identity || old_spec.columns != new_spec.columns {
            return Some("the job's source, filter, types or format have changed");
        }
        if old_spec != new_spec {
            return Some("the job's format or partitions have changed");
        }
        if !has_same_commit(&self.plan, plan) {
            return Some("the job's target or write mode has changed");
        }
        None
    }
}

/// Returns true if both plans change the target in the same way.
fn has_same_commit(first: &ImportPlan, second: &ImportPlan) -> bool {
    let get_table_change = |plan: &ImportPlan| plan.target.as_hive().map(|hive| hive.change);
    let get_check_column = |plan: &ImportPlan| {
        plan.source.window.as_ref().map(|window| window.watermark.as_ref().map(|watermark| watermark.column.clone()))
    };

    first.mode == second.mode
        && first.merge_key_indices == second.merge_key_indices
        && get_table_change(first) == get_table_change(second)
        && get_check_column(first) == get_check_column(second)
}

fn get_unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
