//! The planning phase of an export, and the cleanup of the tables that it creates.

use tdferry_core::{Context, Error, ErrorKind, Result, retry::retry_transient_errors};
use tdferry_database::{
    Session, TargetTable,
    load::{self, PreviousCommit, StagingKind, StagingTable},
};
use tdferry_table::TableSource;

use super::{
    ExportRun,
    commit_marker::CommitMarker,
    control_session::{ControlSession, warn_if_cleanup_failed},
    job::ExportJob,
    plan::ExportPlan,
    planner::{self, ResolvedExport},
};
use crate::{
    execution::{JobContext, Runner},
    report::{ExportCounts, JobReport, JobStatus},
};

/// The session label of a placeholder staging table, used only to find the tables of terminated runs.
const PLACEHOLDER_LABEL: &str = "00000000";

/// The state of one export between its start and its commit.
pub(super) struct ExportTransaction<'a> {
    run: ExportRun<'a>,
    pub context: JobContext<'a>,
    pub control: ControlSession,
    /// Prevents a retry from loading duplicate rows if the database has no record of the commit.
    pub commit_marker: Option<CommitMarker>,
    /// The staging tables to release after a failure, or once a commit has been acknowledged.
    staging_tables: Vec<StagingTable>,
    has_created_target: bool,
    source_name: String,
}

/// The result of the planning phase.
pub(super) enum BeginExportOutcome<'a> {
    Started(Box<ExportPlan<'a>>),
    AlreadyCommitted(Box<JobReport>),
}

/// An export that has ended successfully.
pub struct CompletedExport {
    /// The status and counts of the export.
    pub report: JobReport,
    /// The name of the exported path or table.
    pub source_name: String,
    control: ControlSession,
    commit_marker: Option<CommitMarker>,
    staging_tables: Vec<StagingTable>,
}

impl CompletedExport {
    /// Acknowledges the commit. Call after reporting the result: until then, a rerun is treated as a retry.
    pub fn acknowledge_commit(mut self) -> Result<()> {
        if let Some(marker) = &self.commit_marker {
            marker.delete_marker()?;
        }

        for staging in &self.staging_tables {
            self.control.run_uncancellable(|session| staging.release_table(session))?;
        }
        Ok(())
    }
}

impl<'a> ExportTransaction<'a> {
    /// Creates the transaction of `run`. For `tdferry publish`, `session_label` is the label of the planning run.
    pub fn new(run: ExportRun<'a>, session_label: Option<String>) -> Self {
        let ExportRun { job, context, .. } = run;
        let control =
            ControlSession::new(&job.connection, session_label, job.options.limits.max_retries, context.cancellation);

        Self {
            run,
            context,
            control,
            commit_marker: None,
            staging_tables: Vec::new(),
            has_created_target: false,
            source_name: String::new(),
        }
    }

    /// Calls `run_phases`. On failure, cleans up the export's tables, unless the rows may have been committed.
    pub fn run_or_clean_up(
        mut self,
        run_phases: impl FnOnce(&mut Self) -> Result<JobReport>,
    ) -> Result<CompletedExport> {
        let error = match run_phases(&mut self) {
            Ok(report) => {
                let Self { source_name, control, commit_marker, staging_tables, .. } = self;
                return Ok(CompletedExport { report, source_name, control, commit_marker, staging_tables });
            }
            Err(error) if error.kind() == ErrorKind::InDoubt => return Err(error),
            Err(error) => error,
        };

        // A volatile table is dropped when its session ends.
        for staging in self.staging_tables.iter().filter(|staging| staging.kind != StagingKind::Volatile) {
            warn_if_cleanup_failed(self.control.run_uncancellable(|session| staging.release_table(session)));
        }
        if self.has_created_target {
            let table_name = &self.run.job.table;
            warn_if_cleanup_failed(self.control.run_uncancellable(|session| load::drop_if_empty(session, table_name)));
        }
        Err(error)
    }

    /// Plans the export, and creates or checks its staging table.
    pub fn plan_job(&mut self, requested_runner: &Runner) -> Result<BeginExportOutcome<'a>> {
        let plan = match self.plan_without_staging(requested_runner)? {
            BeginExportOutcome::Started(plan) => *plan,
            already_committed => return Ok(already_committed),
        };

        if plan.staging.kind == StagingKind::UserProvided {
            self.prepare_user_staging(&plan)?;
            return Ok(BeginExportOutcome::Started(Box::new(plan)));
        }
        if !self.create_managed_staging_table(&plan.staging)? {
            return Ok(BeginExportOutcome::Started(Box::new(self.fall_back_to_volatile_staging(plan)?)));
        }

        match self.control.run_with_retries(|session| plan.staging.clean_up_orphans(session))? {
            Some(earlier) => {
                Ok(BeginExportOutcome::AlreadyCommitted(Box::new(self.reuse_previous_commit(&plan, earlier))))
            }
            None => Ok(BeginExportOutcome::Started(Box::new(plan))),
        }
    }

    /// Plans the export and creates its target if necessary, but does not modify the staging table.
    pub fn plan_without_staging(&mut self, requested_runner: &Runner) -> Result<BeginExportOutcome<'a>> {
        let job = self.run.job;

        // Check the run history first, because the input files of a completed run may have been deleted.
        if job.options.has_explicit_run_id
            && let Some(report) = self.control.run_with_retries(|session| find_recorded_run(job, session))?
        {
            return Ok(BeginExportOutcome::AlreadyCommitted(Box::new(report)));
        }

        let ResolvedExport { scan, mut target, create_table_sql } =
            planner::resolve_export(self.run, &mut self.control)?;
        check_reject_directory(self.run)?;
        tracing::info!(
            "Exporting {} file(s) of {} into {} on {}.",
            scan.files.len(),
            scan.name,
            target.name,
            job.connection
        );
        self.source_name.clone_from(&scan.name);

        if let Some(sql) = create_table_sql {
            self.control
                .run_once(|session| session.execute_statement(&sql).map(drop))
                .context(|| format!("cannot create {}", job.table))?;
            self.has_created_target = true;
            tracing::info!("Created {}.", job.table);
            target = self.control.run_with_retries(|session| TargetTable::from_catalog(session, &job.table))?;
        }

        let plan = planner::build_plan(job, scan, target, requested_runner, &mut self.control)?;
        if let Some(run_history) = &plan.staging.run_history {
            // The lookup creates the history table, which a new target does not have yet.
            self.control.run_with_retries(|session| run_history.query_committed_row_count(session))?;
        }
        Ok(BeginExportOutcome::Started(Box::new(plan)))
    }

    /// Attaches to the staging table that other processes filled. Returns a report if it is already committed.
    pub fn attach_staging(&mut self, plan: &ExportPlan<'_>) -> Result<Option<JobReport>> {
        let staging = &plan.staging;
        let result = self.control.run_with_retries(|session| {
            if !staging.is_committed(session, 0)? {
                return Ok(None);
            }
            staging.count_rows(session).map(Some)
        });

        let committed_row_count = match result {
            Err(error) if error.kind() == ErrorKind::Failed => {
                return Err(error.with_hint(
                    "A failed publish, or a new run of the same job, drops the staging table. Run tdferry plan again.",
                ));
            }
            result => result?,
        };

        self.staging_tables = vec![staging.clone()];
        Ok(committed_row_count
            .map(|rows| self.reuse_previous_commit(plan, PreviousCommit { staging: staging.clone(), row_count: rows })))
    }

    /// Retains the staging table after this process exits, for a later `publish`.
    pub fn suspend_transaction(&mut self) {
        self.staging_tables.clear();
    }

    /// Calls `load_and_commit`, and retries it after a transient failure if the staging table must be reloaded.
    ///
    /// With a managed staging table, each split and each statement is retried individually instead.
    pub fn run_load_attempts(
        &mut self,
        plan: &ExportPlan<'_>,
        mut load_and_commit: impl FnMut(&mut Self) -> Result<JobReport>,
    ) -> Result<JobReport> {
        let context = self.context;

        self.commit_marker = CommitMarker::from_plan(plan, context.environment)?;
        if let Some(marker) = &self.commit_marker {
            marker.check_absent()?;
        }

        let max_retries = if plan.staging.kind == StagingKind::Managed { 0 } else { self.control.max_retries };
        retry_transient_errors(max_retries, context.cancellation, |attempt_number| {
            context.progress.record_attempt(attempt_number);
            load_and_commit(self)
        })
    }

    /// Ensures that the user's staging table is empty. Deletes existing rows only with `--clear-staging-table`.
    fn prepare_user_staging(&mut self, plan: &ExportPlan<'_>) -> Result<()> {
        let staging = &plan.staging;
        let marker = CommitMarker::from_plan(plan, self.context.environment)?;

        let row_count = self.control.run_with_retries(|session| staging.count_rows(session))?;
        if let Some(marker) = marker {
            marker.delete_if_uncommitted(row_count)?;
        }

        if row_count > 0 {
            if !plan.job.staging.clears_table {
                return Err(Error::new_failed(format!(
                    "staging table {} has {row_count} row(s), expected 0",
                    staging.name
                ))
                .with_hint("Empty the table, or specify --clear-staging-table."));
            }
            self.control.run_with_retries(|session| staging.delete_rows(session))?;
        }

        self.staging_tables = vec![staging.clone()];
        Ok(())
    }

    /// Creates `staging`. Returns false if the user lacks the privilege to create it.
    fn create_managed_staging_table(&mut self, staging: &StagingTable) -> Result<bool> {
        self.staging_tables = vec![staging.clone()];

        let mut is_retry = false;
        self.control.run_with_retries(|session| {
            // An attempt whose response was lost may have created the table.
            if std::mem::replace(&mut is_retry, true) {
                staging.discard_table(session)?;
            }
            staging.create_table(session)
        })
    }

    fn fall_back_to_volatile_staging(&mut self, plan: ExportPlan<'a>) -> Result<ExportPlan<'a>> {
        let database = plan.staging.name.database.as_deref().unwrap_or("the default database");
        if plan.job.staging.database.is_some() || plan.job.staging.keeps_table {
            return Err(Error::new_failed(format!(
                "this user has no privilege to create a staging table in {database}"
            ))
            .with_hint("Set --staging-database to a database in which the user can create tables."));
        }
        tracing::warn!(
            "This user has no privilege to create a table in {database}, so one session loads all the rows. \
             Specify --staging-database to load in parallel sessions."
        );

        self.staging_tables.clear();
        let plan = planner::switch_to_volatile_staging(plan)?;
        self.staging_tables = vec![plan.staging.clone()];
        Ok(plan)
    }

    /// Returns the report for the rows that `earlier` loaded, and schedules the release of its staging table.
    fn reuse_previous_commit(&mut self, plan: &ExportPlan<'_>, earlier: PreviousCommit) -> JobReport {
        self.staging_tables.clear();
        if plan.staging.name != earlier.staging.name {
            self.staging_tables.push(StagingTable { is_kept: false, ..plan.staging.clone() });
        }
        self.staging_tables.push(earlier.staging);

        let note = format!(
            "An earlier run loaded these {} rows, but exited before reporting success. This run loaded no rows.",
            earlier.row_count
        );
        JobReport { notes: vec![note], ..plan.build_empty_report(JobStatus::AlreadyPublished) }
    }
}

/// Returns the report for a job whose explicit run id is in the target's run history.
fn find_recorded_run(job: &ExportJob, session: &Session) -> Result<Option<JobReport>> {
    if !TargetTable::exists(session, &job.table)? {
        return Ok(None);
    }

    let target = TargetTable::from_catalog(session, &job.table)?;
    let Some(run_history) = job.build_run_history(&target) else {
        return Ok(None);
    };
    let Some(row_count) = run_history.query_committed_row_count(session)? else {
        return Ok(None);
    };

    let run_id = &job.options.run_id;
    let report = JobReport {
        status: JobStatus::AlreadyPublished,
        run_id: Some(run_id.clone()),
        target: Some(target.name.to_string()),
        notes: vec![format!(
            "Run {run_id} already loaded {row_count} rows into {}, so nothing was loaded.",
            target.name
        )],
        export: Some(ExportCounts::default()),
        ..JobReport::default()
    };

    let staging = planner::build_managed_staging_table(job, target, Vec::new(), 0, PLACEHOLDER_LABEL);
    warn_if_cleanup_failed(staging.clean_up_orphans(session));
    Ok(Some(report))
}

fn check_reject_directory(run: ExportRun<'_>) -> Result<()> {
    let environment = run.context.environment;
    let Some(reject_path) = &run.job.options.reject_directory else {
        return Ok(());
    };
    let reject_directory = environment.resolve_location(reject_path)?;

    if let TableSource::Path(input_path) = &run.input.source
        && environment.resolve_location(input_path)?.contains(&reject_directory)
    {
        return Err(Error::new_usage(format!(
            "--reject-dir is inside --export-dir, where the next run would read rejected rows: {reject_directory}"
        ))
        .with_hint("Set --reject-dir to a directory outside --export-dir."));
    }
    Ok(())
}
