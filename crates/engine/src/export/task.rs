//! The per-split task of an export: reads the split's rows, and inserts them into the staging table.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result, threads::map_in_parallel};
use tdferry_database::{
    ConnectionConfig, Session,
    load::{Inserter, RowOrigin, StagingTable},
};
use tdferry_storage::{MAX_CONCURRENT_CALLS, versioned_json};

use super::{
    attempt::{ExportAttempt, ExportSplitResult},
    input_mapping::InputMapping,
    plan::{ExportPlan, FileSplit},
};
use crate::{
    execution::{
        DistributedPlan, JobContext, LazySession, SplitAttempt, SplitTask, WorkerSpec, build_output_path,
        put_json_if_absent, worker::Worker,
    },
    rejects::csv::RejectBuffer,
};

/// The parameters with which a worker process executes the splits of an export.
#[derive(Serialize, Deserialize)]
pub(crate) struct ExportTaskSpec {
    #[serde(rename = "recipe")]
    input_mapping: InputMapping,
    pub(super) staging: StagingTable,
    /// The label of all sessions of the run.
    #[serde(rename = "label")]
    pub(super) session_label: String,
}

impl ExportTaskSpec {
    /// The key under which a plan directory stores this spec.
    pub const TASK_TYPE: &str = "export";

    /// Reads the spec of `distributed_plan`, which must be the plan of an export.
    pub(super) fn read_from(distributed_plan: &DistributedPlan) -> Result<Self> {
        distributed_plan.parse_task(Self::TASK_TYPE)?.ok_or_else(|| {
            Error::new_failed(format!("{} contains no export plan", distributed_plan.directory.location))
        })
    }

    /// Executes the splits `split_indices`, and returns how many of them this process was the first to finish.
    pub fn run_splits(
        self,
        distributed_plan: &DistributedPlan,
        split_indices: &[usize],
        connection: &ConnectionConfig,
        temp_directory: &Path,
        context: JobContext<'_>,
    ) -> Result<usize> {
        let task = ExportTask {
            input_mapping: &self.input_mapping,
            staging: &self.staging,
            session_label: self.session_label.clone(),
            temp_directory,
            context,
            is_stopped: AtomicBool::new(false),
        };

        let session = LazySession::new(Some(&connection.to_load_config(&self.session_label)), context.cancellation);
        let max_retries = self.input_mapping.limits.max_retries;
        Worker { task: &task, plan: distributed_plan, session, max_retries, context }.run_splits(split_indices)
    }
}

/// Loads splits into the staging table. Workers store their results in the plan directory.
pub(super) struct ExportTask<'a> {
    pub input_mapping: &'a InputMapping,
    pub staging: &'a StagingTable,
    session_label: String,
    pub temp_directory: &'a Path,
    pub context: JobContext<'a>,
    /// Stops the attempts without cancelling the job, whose control session must still clean up or retry.
    pub is_stopped: AtomicBool,
}

impl<'a> ExportTask<'a> {
    /// Returns the task of the coordinator that built `plan`.
    pub fn new(plan: &'a ExportPlan<'_>, session_label: &str, context: JobContext<'a>) -> Self {
        Self {
            input_mapping: &plan.input_mapping,
            staging: &plan.staging,
            session_label: session_label.to_owned(),
            temp_directory: &plan.job.options.temp_directory,
            context,
            is_stopped: AtomicBool::new(false),
        }
    }

    /// Returns an attempt that sends every row of `split`.
    pub fn create_attempt<'s>(&'s self, split: &'s FileSplit, attempt: SplitAttempt) -> ExportAttempt<'s> {
        let origin = RowOrigin {
            split_index: attempt.split_index,
            attempt_number: attempt.number,
            file_index: split.file_index,
        };

        ExportAttempt {
            split,
            origin,
            input_mapping: self.input_mapping,
            staging: self.staging,
            temp_directory: self.temp_directory,
            context: self.context,
            is_stopped: &self.is_stopped,
            selected_lines: None,
        }
    }
}

/// Runs `attempt` with inserts on `session`.
pub(super) fn insert_rows(attempt: &ExportAttempt<'_>, session: &Session) -> Result<ExportSplitResult> {
    let mut inserter = Inserter::new(session, attempt.staging, attempt.origin)?;

    attempt.send_rows(&mut |arrays, lines, on_refusal| inserter.insert_rows(arrays, lines, on_refusal))
}

impl SplitTask for ExportTask<'_> {
    type Split = FileSplit;
    type Output = ExportSplitResult;

    fn run_split(&self, split: &FileSplit, attempt: SplitAttempt, session: &mut LazySession) -> Result<Self::Output> {
        let mut export_attempt = self.create_attempt(split, attempt);

        if self.staging.has_concurrent_attempts {
            let file = split.resolve_file(self.context.environment)?;
            file.check_unchanged()
                .map_err(|error| error.with_context(&file.location).with_hint("Run tdferry plan again."))?;

            // Attempts in different processes share no counter, so `attempt_number` is random.
            export_attempt.origin.attempt_number = fastrand::usize(1..1 << 31);
        }

        let mut result = session.run_operation(|session| insert_rows(&export_attempt, session))?;
        result.metrics.attempts = attempt.number;
        Ok(result)
    }

    fn stop_attempts(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    fn estimate_bytes(split: &FileSplit) -> Option<u64> {
        Some(split.count_bytes())
    }

    fn build_worker_spec(&self) -> Result<WorkerSpec> {
        // Values without a time zone must be interpreted in the same zone on every machine.
        let mut input_mapping = self.input_mapping.clone();
        input_mapping.input_options.planner_zone = Some(input_mapping.input_options.get_default_zone());

        let spec =
            ExportTaskSpec { input_mapping, staging: self.staging.clone(), session_label: self.session_label.clone() };
        WorkerSpec::new(ExportTaskSpec::TASK_TYPE, &spec)
    }

    fn has_output(&self, plan: &DistributedPlan, split_index: usize) -> Result<bool> {
        Ok(plan.get_storage().exists(&build_output_path(&plan.run_directory, split_index))?)
    }

    fn store_output(&self, plan: &DistributedPlan, split_index: usize, mut output: ExportSplitResult) -> Result<bool> {
        if output.rejected_rows.row_count > 0 {
            let file_name = build_reject_file_name(split_index, output.attempt_id);
            let mut file = plan.get_storage().create_file(&plan.run_directory.join(file_name))?;
            output.rejected_rows.copy_to(&mut file)?;
            file.close()?;
        }

        put_json_if_absent(plan.get_storage(), &build_output_path(&plan.run_directory, split_index), &output)
    }

    fn load_outputs(&self, plan: &DistributedPlan) -> Result<Vec<Option<ExportSplitResult>>> {
        let paths: Vec<_> =
            (0..plan.split_count()).map(|index| build_output_path(&plan.run_directory, index)).collect();

        map_in_parallel(&paths, MAX_CONCURRENT_CALLS, |split_index, path| {
            let Some(mut result) = versioned_json::read_json::<ExportSplitResult>(plan.get_storage(), path)? else {
                return Ok(None);
            };

            let rejected_row_count = result.rejected_rows.row_count;
            if rejected_row_count > 0 {
                let Some(lines) = plan.read_file(&build_reject_file_name(split_index, result.attempt_id))? else {
                    return Ok(None);
                };
                result.rejected_rows = RejectBuffer::from_lines(rejected_row_count, &lines, self.temp_directory)?;
            }
            Ok(Some(result))
        })
    }
}

fn build_reject_file_name(split_index: usize, attempt_id: usize) -> String {
    format!("rejected-{split_index}-{attempt_id}.csv")
}
