//! The planning phase of an import: builds the plan, locks the target, and opens a staging directory.

use std::{cell::RefCell, path::Path, sync::Arc};

use tdferry_core::{Context, Error, Result};
use tdferry_database::{SourceRelation, SplitQuery};
use tdferry_storage::{Location, Storage};
use tdferry_table::{
    BeginOutcome, CommitBase, RunId, StagingChoice, TableTransaction, UnacknowledgedCommit, WriteRequest,
    metastore::create_database_if_missing,
};

use super::{
    ImportRun,
    checkpoint::Checkpoint,
    job::ImportJob,
    plan::{ImportPlan, SourcePlan},
    planner::build_plan,
    task::ImportTaskSpec,
};
use crate::execution::{DistributedPlan, JobContext, LazySession, LocalExecutionReason, Runner, select_runner};

/// An import that holds its target's lock and a staging directory. Dropping it deletes the staged files.
pub(super) struct ImportTransaction<'a> {
    pub job: &'a ImportJob,
    pub context: JobContext<'a>,
    pub plan: ImportPlan,
    /// The id of this run, or of the run that it resumes.
    pub run_id: RunId,
    pub runner: Runner,
    pub session: LazySession,
    /// The backend of the target and of the staging directory.
    pub storage: Arc<dyn Storage>,
    pub table_transaction: Box<dyn TableTransaction + 'a>,
}

/// The result of the planning phase.
pub(super) enum BeginImportOutcome<'a> {
    Started(Box<ImportTransaction<'a>>),
    AlreadyCommitted(Box<EarlierCommit>),
}

/// A load by an earlier run of the same job.
pub(super) struct EarlierCommit {
    pub plan: ImportPlan,
    pub commit: UnacknowledgedCommit,
}

impl<'a> ImportTransaction<'a> {
    /// Plans the job of `run` and locks the target. Replans while the plan is stale once the lock is acquired.
    pub fn plan_job(run: ImportRun<'a>, requested_runner: &Runner) -> Result<BeginImportOutcome<'a>> {
        let (mut plan, mut session) = build_plan(run.job, run.context)?;
        prepare_run(run, &plan)?;
        let runner = select_runner(requested_runner, find_local_execution_reason(&plan))?;

        let (table_transaction, checkpoint) = loop {
            match begin_or_resume_write(run, &plan)? {
                (BeginOutcome::Started(table_transaction), checkpoint) => break (table_transaction, checkpoint),
                (BeginOutcome::AlreadyCommitted(commit), _) => {
                    return Ok(BeginImportOutcome::AlreadyCommitted(Box::new(EarlierCommit { plan, commit })));
                }
                (BeginOutcome::StalePlan, _) => {
                    session.close();
                    (plan, session) = build_plan(run.job, run.context)?;
                }
            }
        };

        let ImportRun { job, context, .. } = run;
        let storage = context.environment.get_storage(plan.get_load_directory())?;
        let mut run_id = job.options.run_id.clone();

        if let Some(checkpoint) = checkpoint {
            // Finished splits are only valid with the checkpoint's split SQL and increment window.
            run_id = checkpoint.run_id;
            plan = ImportPlan { source: SourcePlan { tpt: None, ..checkpoint.plan.source }, ..plan };
        } else if plan.source.extract.splits.len() > 1 || !runner.is_local() {
            Checkpoint::new(&build_job_identity(job, &plan), &run_id, &plan)
                .write_to(&*storage, &table_transaction.staging_directory().path)
                .context(|| format!("cannot stage files for {}", plan.get_load_directory()))?;
        }

        let transaction = Self { job, context, plan, run_id, runner, session, storage, table_transaction };
        Ok(BeginImportOutcome::Started(Box::new(transaction)))
    }

    /// Continues the transaction that `tdferry plan` suspended when it wrote `distributed_plan`.
    pub fn attach_to_plan(run: ImportRun<'a>, distributed_plan: &DistributedPlan) -> Result<BeginImportOutcome<'a>> {
        let ImportRun { job, context, .. } = run;
        job.check_options()?;

        let Some(spec) = distributed_plan.parse_task::<ImportTaskSpec>(ImportTaskSpec::TASK_TYPE)? else {
            return Err(Error::new_failed(format!("{} contains no import plan", distributed_plan.directory.location)));
        };
        // The splits have been executed, so only the split count is needed.
        let mut plan = spec.plan;
        plan.source.extract.splits = vec![SplitQuery::default(); distributed_plan.split_count()];
        prepare_run(run, &plan)?;

        let run_id = job.options.run_id.clone();
        let table_transaction = match begin_write(run, &plan, Some(&run_id), StagingChoice::Attach(&spec.staging_path))?
        {
            BeginOutcome::Started(table_transaction) => table_transaction,
            BeginOutcome::AlreadyCommitted(commit) => {
                return Ok(BeginImportOutcome::AlreadyCommitted(Box::new(EarlierCommit { plan, commit })));
            }
            BeginOutcome::StalePlan => {
                return Err(Error::new_failed(format!(
                    "{} has changed since it was planned",
                    plan.get_load_directory()
                ))
                .with_hint("Run tdferry plan again."));
            }
        };

        let storage = context.environment.get_storage(plan.get_load_directory())?;
        let session = LazySession::new(job.table.connection.as_ref(), context.cancellation);
        let transaction =
            Self { job, context, plan, run_id, runner: Runner::External, session, storage, table_transaction };
        Ok(BeginImportOutcome::Started(Box::new(transaction)))
    }

    /// Returns the path of the staging directory.
    pub fn get_staging_path(&self) -> &Path {
        &self.table_transaction.staging_directory().path
    }
}

/// Resolves the `--reject-dir` path. Returns `None` if the flag is not set.
pub(super) fn resolve_reject_directory(job: &ImportJob, context: JobContext<'_>) -> Result<Option<Location>> {
    job.options.reject_directory.as_deref().map(|path| context.environment.resolve_location(path)).transpose()
}

/// Checks the paths that depend on the target, logs the start of the import, and creates the Hive database.
fn prepare_run(run: ImportRun<'_>, plan: &ImportPlan) -> Result<()> {
    let ImportRun { job, context, check_plan } = run;
    check_plan(plan)?;

    if let Some(reject_directory) = resolve_reject_directory(job, context)?
        && (plan.target.get_location().table.contains(&reject_directory)
            || plan.get_load_directory().contains(&reject_directory))
    {
        return Err(Error::new_usage(format!(
            "--reject-dir is inside the target, where Hive would read the rejected rows as data: {reject_directory}"
        ))
        .with_hint("Choose another directory, or omit --reject-dir to store rejected rows in hidden target files."));
    }

    let source_name = &plan.source.name;
    let format = &plan.write_spec.format;
    tracing::info!(
        "Importing {source_name} from {} into {} as {format}.",
        job.describe_origin(),
        plan.get_load_directory()
    );
    // Scripts written for Sqoop match this log line.
    tracing::info!(target: "mapreduce.ImportJobBase", "Beginning import of {source_name}");

    if let Some(hive) = plan.target.as_hive()
        && job.table.hive.creates_database
    {
        create_database_if_missing(context.environment, &hive.definition.name)?;
    }
    Ok(())
}

fn find_local_execution_reason(plan: &ImportPlan) -> Option<LocalExecutionReason> {
    if plan.source.tpt.is_some() {
        return Some(LocalExecutionReason::TptStream);
    }
    if plan.target.get_location().table.cluster.is_none() {
        return Some(LocalExecutionReason::LocalFiles);
    }
    None
}

/// Begins the write of `plan`. With `--resume`, also returns the checkpoint of the resumed staging directory.
fn begin_or_resume_write<'a>(run: ImportRun<'a>, plan: &ImportPlan) -> Result<(BeginOutcome<'a>, Option<Checkpoint>)> {
    let explicit_run_id = run.job.options.get_explicit_run_id();
    if !run.job.should_resume {
        return Ok((begin_write(run, plan, explicit_run_id, StagingChoice::New)?, None));
    }

    let storage = run.context.environment.get_storage(plan.get_load_directory())?;
    let job_identity = build_job_identity(run.job, plan);
    let resumed_checkpoint = RefCell::new(None);
    let is_resumable = |staging_path: &Path| match Checkpoint::read_from(&*storage, staging_path) {
        Some(checkpoint) if checkpoint.is_resumable(&job_identity, explicit_run_id, plan)? => {
            resumed_checkpoint.replace(Some(checkpoint));
            Ok(true)
        }
        _ => Ok(false),
    };

    let outcome = begin_write(run, plan, explicit_run_id, StagingChoice::Resume(&is_resumable))?;
    Ok((outcome, resumed_checkpoint.into_inner()))
}

fn begin_write<'a>(
    run: ImportRun<'a>,
    plan: &ImportPlan,
    explicit_run_id: Option<&RunId>,
    staging: StagingChoice<'_>,
) -> Result<BeginOutcome<'a>> {
    let request = WriteRequest {
        spec: &plan.write_spec,
        mode: plan.mode,
        job_identity: &build_job_identity(run.job, plan),
        explicit_run_id,
        is_idempotent: plan.is_idempotent(),
        base: plan
            .source
            .window
            .as_ref()
            .map_or(CommitBase::Any, |window| CommitBase::LatestRun(window.base_run_id.as_ref())),
        staging,
    };

    plan.target.as_format().begin_write(run.context.environment, &request)
}

/// Returns the job identity, a string that is equal for two invocations of the same job.
///
/// It is stored in journals and checkpoints, so its format must not change, and it must contain no secret.
fn build_job_identity(job: &ImportJob, plan: &ImportPlan) -> String {
    let mut rows = match &job.table.selection.source {
        SourceRelation::Table { name, filter } => format!("{name} WHERE {}", filter.as_deref().unwrap_or("1 = 1")),
        SourceRelation::Query(query) => query.clone(),
    };
    if let Some(last_value) = job.incremental.as_ref().and_then(|incremental| incremental.last_value.as_ref()) {
        rows += &format!(" after {last_value}");
    }

    let spec = &plan.write_spec;
    let columns: Vec<String> =
        spec.columns.iter().map(|column| format!("{} {}", column.name, column.hive_type)).collect();
    format!(
        "{}: {rows} ({}) as {}",
        job.describe_origin(),
        columns.join(", "),
        spec.format.layout.get_kind().to_hive_keyword()
    )
}
