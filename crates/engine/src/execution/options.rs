//! The context and the options that all jobs share.

use std::{fmt, path::PathBuf};

use tdferry_core::{CancellationToken, Error, Result};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_table::RunId;

use super::yarn::YarnOptions;
use crate::{limits::ResourceLimits, progress::Progress};

/// The services that a running job uses.
#[derive(Clone, Copy)]
pub struct JobContext<'a> {
    /// The cluster's configuration and connections.
    pub environment: &'a HadoopEnvironment,
    /// The counters that the job updates.
    pub progress: &'a Progress,
    /// The token that cancels the job.
    pub cancellation: &'a CancellationToken,
}

/// The execution options of an import or an export.
#[derive(Debug, Clone)]
pub struct RunOptions {
    /// The runner that executes the splits.
    pub runner: Runner,
    /// The limits on sessions, memory, retries and bad rows.
    pub limits: ResourceLimits,
    /// The local directory for spilled rows, keys and rejected rows.
    pub temp_directory: PathBuf,
    /// The directory that receives rejected rows.
    pub reject_directory: Option<String>,
    /// The id of this run.
    pub run_id: RunId,
    /// True if the user specified `run_id`, so that a rerun with the same id loads nothing.
    pub has_explicit_run_id: bool,
}

impl RunOptions {
    /// Returns the run id if the user specified it.
    pub(crate) fn get_explicit_run_id(&self) -> Option<&RunId> {
        self.has_explicit_run_id.then_some(&self.run_id)
    }
}

/// The backend that executes the splits of a job.
#[derive(Debug, Clone, Default)]
pub enum Runner {
    /// On threads of this process.
    #[default]
    Local,
    /// In the tasks of a Hadoop Streaming job.
    Yarn(YarnOptions),
    /// In `tdferry run-split` processes that another scheduler starts.
    External,
}

impl Runner {
    /// Returns true if the splits run in this process.
    pub(crate) fn is_local(&self) -> bool {
        matches!(self, Self::Local)
    }
}

/// A property of a job that prevents its splits from running on other machines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LocalExecutionReason {
    TptStream,
    NoPermanentStagingTable,
    /// The job's files are local. Another scheduler's machines may share a file system, so only YARN is excluded.
    LocalFiles,
    /// The command reads files only, and has no splits to distribute.
    NoSplits,
}

impl fmt::Display for LocalExecutionReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::TptStream => "TPT transfers the rows as a single stream",
            Self::NoPermanentStagingTable => "the export has no permanent staging table created by tdferry",
            Self::LocalFiles => "the job's files are not on HDFS",
            Self::NoSplits => "only imports and exports can be distributed",
        })
    }
}

/// Returns the runner that a job with `local_reason` uses in place of `requested`. YARN falls back to this process.
pub(crate) fn select_runner(requested: &Runner, local_reason: Option<LocalExecutionReason>) -> Result<Runner> {
    match (requested, local_reason) {
        (Runner::Yarn(_), Some(local_reason)) => {
            tracing::info!("The job runs on this machine and not on YARN, because {local_reason}.");
            Ok(Runner::Local)
        }
        (Runner::External, Some(local_reason)) if local_reason != LocalExecutionReason::LocalFiles => {
            Err(Error::new_usage(format!("this job cannot be run in steps, because {local_reason}"))
                .with_hint("Run the job without tdferry plan."))
        }
        _ => Ok(requested.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yarn_falls_back_to_threads_for_any_local_execution_reason() {
        let yarn = Runner::Yarn(YarnOptions::default());

        assert!(!select_runner(&yarn, None).unwrap().is_local());
        assert!(select_runner(&yarn, Some(LocalExecutionReason::LocalFiles)).unwrap().is_local());
    }

    #[test]
    fn external_runner_accepts_local_files_and_rejects_other_reasons() {
        assert!(select_runner(&Runner::External, Some(LocalExecutionReason::LocalFiles)).is_ok());
        assert!(select_runner(&Runner::External, Some(LocalExecutionReason::TptStream)).is_err());
    }
}
