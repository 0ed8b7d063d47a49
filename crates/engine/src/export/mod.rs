//! Exports files into a database table: plan, execute the splits into a staging table, commit in one transaction.

mod attempt;
mod columns;
mod commit;
mod commit_marker;
mod control_session;
mod create_table;
mod direct_inserter;
mod execute;
mod input_mapping;
mod job;
mod plan;
mod planner;
mod task;
mod tpt_load;
mod tpt_loader;
mod transaction;

pub use direct_inserter::{ConvertedMessages, DirectInserter, RejectedMessage};
pub use job::{ExportInput, ExportJob, StagingOptions};
pub(crate) use task::ExportTaskSpec;
use tdferry_core::Result;
pub(crate) use tpt_load::{TptRecordLayout, build_load_statement};
pub use transaction::CompletedExport;

use self::transaction::{BeginExportOutcome, ExportTransaction};
use crate::{
    execution::{JobContext, PlanDirectory, Runner},
    report::JobReport,
};

/// One run of an [`ExportJob`].
#[derive(Clone, Copy)]
pub struct ExportRun<'a> {
    /// The job to run.
    pub job: &'a ExportJob,
    /// The files to export.
    pub input: &'a ExportInput,
    /// The services that the run uses.
    pub context: JobContext<'a>,
}

impl ExportRun<'_> {
    /// Runs all phases of the export.
    pub fn run_export(self) -> Result<CompletedExport> {
        ExportTransaction::new(self, None).run_or_clean_up(|transaction| {
            let plan = match transaction.plan_job(&self.job.options.runner)? {
                BeginExportOutcome::Started(plan) => plan,
                BeginExportOutcome::AlreadyCommitted(report) => return Ok(*report),
            };

            transaction.run_load_attempts(&plan, |transaction| {
                let staged_export = execute::execute_splits(&plan, transaction)?;

                commit::commit_job(&plan, staged_export, transaction)
            })
        })
    }

    /// Plans the export without side effects. Returns the output of `--dry-run` and its report.
    pub fn plan_dry_run(self) -> Result<(String, JobReport)> {
        planner::describe_export(self)
    }

    /// Runs the first step, `tdferry plan`: writes the plan to `plan_directory` for `run-split` processes to execute.
    pub fn distribute_plan(self, plan_directory: &PlanDirectory) -> Result<CompletedExport> {
        ExportTransaction::new(self, None).run_or_clean_up(|transaction| {
            match transaction.plan_job(&Runner::External)? {
                BeginExportOutcome::Started(plan) => execute::distribute_splits(&plan, transaction, plan_directory),
                BeginExportOutcome::AlreadyCommitted(report) => Ok(*report),
            }
        })
    }

    /// Runs the last step, `tdferry publish`: commits the splits that were executed from `plan_directory`.
    pub fn publish_splits(self, plan_directory: &PlanDirectory) -> Result<CompletedExport> {
        let distributed_plan = plan_directory.read_plan()?;
        let spec = ExportTaskSpec::read_from(&distributed_plan)?;

        ExportTransaction::new(self, Some(spec.session_label.clone())).run_or_clean_up(|transaction| {
            let plan = match transaction.plan_without_staging(&Runner::External)? {
                BeginExportOutcome::Started(plan) => plan,
                BeginExportOutcome::AlreadyCommitted(report) => return Ok(*report),
            };

            let results = execute::collect_splits(&plan, transaction, &distributed_plan, &spec)?;
            if let Some(report) = transaction.attach_staging(&plan)? {
                return Ok(report);
            }

            let staged_export = execute::reconcile_staging(&plan, transaction, results, Vec::new())?;
            commit::commit_job(&plan, staged_export, transaction)
        })
    }
}
