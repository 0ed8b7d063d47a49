//! Imports a table or a query into files: plan, execute the splits, commit.

mod checkpoint;
mod columns;
mod commit;
mod create_table;
mod execute;
mod incremental;
mod job;
mod plan;
mod planner;
mod report;
mod split_writer;
mod stored_plan;
mod target;
mod task;
mod transaction;

pub use commit::CompletedImport;
pub use create_table::{CreatedTable, create_hive_table};
pub use incremental::{IncrementWindow, IncrementalOptions};
pub use job::{ColumnNameOptions, Destination, HiveOptions, IfTableExists, ImportJob, TableSpec};
pub use plan::{ImportPlan, SourcePlan};
pub(crate) use task::ImportTaskSpec;
use tdferry_core::Result;

use self::transaction::{BeginImportOutcome, ImportTransaction};
use crate::{
    execution::{JobContext, PlanDirectory, Runner},
    saved_job::SavedJob,
};

/// One run of an [`ImportJob`].
#[derive(Clone, Copy)]
pub struct ImportRun<'a> {
    /// The job to run.
    pub job: &'a ImportJob,
    /// The services that the run uses.
    pub context: JobContext<'a>,
    /// Called on each plan before the target is locked. An error aborts the run.
    pub check_plan: &'a dyn Fn(&ImportPlan) -> Result<()>,
}

impl<'a> ImportRun<'a> {
    /// Runs all phases of the import. The watermark is also recorded in `saved_job`, if it is `Some`.
    pub fn run_import(self, saved_job: Option<&'a mut SavedJob>) -> Result<CompletedImport<'a>> {
        let transaction = match ImportTransaction::plan_job(self, &self.job.options.runner)? {
            BeginImportOutcome::Started(transaction) => transaction,
            BeginImportOutcome::AlreadyCommitted(earlier) => return Ok(earlier.into_completed(saved_job)),
        };

        let staged_import = execute::execute_splits(*transaction)?;

        commit::commit_job(staged_import, saved_job)
    }

    /// Plans the import without locking or changing anything, for `--dry-run`.
    pub fn plan_dry_run(self) -> Result<ImportPlan> {
        let (plan, _session) = planner::build_plan(self.job, self.context)?;
        (self.check_plan)(&plan)?;

        Ok(plan)
    }

    /// Runs the first step, `tdferry plan`: writes the plan to `plan_directory` for `run-split` processes to execute.
    pub fn distribute_plan(self, plan_directory: &PlanDirectory) -> Result<CompletedImport<'a>> {
        match ImportTransaction::plan_job(self, &Runner::External)? {
            BeginImportOutcome::Started(transaction) => execute::distribute_splits(*transaction, plan_directory),
            BeginImportOutcome::AlreadyCommitted(earlier) => Ok(earlier.into_completed(None)),
        }
    }

    /// Runs the last step, `tdferry publish`: commits the splits that were executed from `plan_directory`.
    pub fn publish_splits(self, plan_directory: &PlanDirectory) -> Result<CompletedImport<'a>> {
        let distributed_plan = plan_directory.read_plan()?;
        let transaction = match ImportTransaction::attach_to_plan(self, &distributed_plan)? {
            BeginImportOutcome::Started(transaction) => transaction,
            BeginImportOutcome::AlreadyCommitted(earlier) => return Ok(earlier.into_completed(None)),
        };

        let staged_import = execute::collect_splits(*transaction, &distributed_plan)?;

        commit::commit_job(staged_import, None)
    }
}
