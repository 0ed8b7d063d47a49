//! The execution phase of an export: loads every valid row into the staging table exactly once.

use std::{collections::HashSet, sync::atomic::Ordering::Relaxed};

use tdferry_core::{Error, Result};
use tdferry_database::{Session, load::StagingKind};
use tdferry_table::scan::TableScan;

use super::{
    attempt::ExportSplitResult,
    control_session::ControlSession,
    plan::ExportPlan,
    task::{ExportTask, ExportTaskSpec},
    tpt_loader::TptLoader,
    transaction::ExportTransaction,
};
use crate::{
    execution::{DistributedPlan, JobContext, PlanDirectory, SplitJob},
    rejects::{
        RejectLimit,
        csv::{BadRow, RejectBuffer, RejectCollector},
    },
    report::{JobReport, JobStatus},
};

/// The contents of a staging table that is ready to be committed.
pub(super) struct StagedExport {
    /// The result of each split, in order.
    pub results: Vec<ExportSplitResult>,
    /// Rows that were sent but are not staged: duplicate keys, and TPT rows that the database rejected.
    pub removed_rows: Vec<RejectBuffer>,
    pub row_count: u64,
}

/// Executes all splits through TPT, on threads or on YARN, and checks the staging table against their results.
pub(super) fn execute_splits(plan: &ExportPlan<'_>, transaction: &mut ExportTransaction<'_>) -> Result<StagedExport> {
    let context = transaction.context;
    let control = &mut transaction.control;
    if let Some(route) = plan.describe_transport() {
        tracing::info!("The rows are loaded {route}.");
    }

    if let Some(tpt_plan) = plan.get_tpt_load_plan() {
        let (results, refused_rows) = TptLoader { plan, tpt_plan, context }.load_staging(control)?;
        return reconcile_staging(plan, transaction, results, refused_rows);
    }

    reset_staging(plan, control, context)?;
    let task = ExportTask::new(plan, &control.label, context);
    let no_results = plan.splits.iter().map(|_| None).collect();
    let results = build_split_job(plan, &task).execute_splits(&plan.runner, no_results, &mut control.session)?;

    reconcile_staging(plan, transaction, results, Vec::new())
}

/// Writes the plan to `plan_directory`, and retains the staging table for `run-split` processes to load.
pub(super) fn distribute_splits(
    plan: &ExportPlan<'_>,
    transaction: &mut ExportTransaction<'_>,
    plan_directory: &PlanDirectory,
) -> Result<JobReport> {
    transaction.control.run_with_retries(|session| plan.staging.mark_distributed(session))?;

    let task = ExportTask::new(plan, &transaction.control.label, transaction.context);
    build_split_job(plan, &task).write_plan(plan_directory)?;

    transaction.suspend_transaction();
    Ok(plan.build_empty_report(JobStatus::Planned))
}

/// Collects the results that `run-split` processes have stored for `distributed_plan`, whose task is `spec`.
pub(super) fn collect_splits(
    plan: &ExportPlan<'_>,
    transaction: &ExportTransaction<'_>,
    distributed_plan: &DistributedPlan,
    spec: &ExportTaskSpec,
) -> Result<Vec<ExportSplitResult>> {
    // The staging table's name contains a hash of the files and the columns.
    if spec.staging != plan.staging || distributed_plan.split_count() != plan.splits.len() {
        return Err(Error::new_failed(format!(
            "the files or the table {} changed after planning",
            plan.staging.target.name
        ))
        .with_hint("Run tdferry plan again."));
    }

    let task = ExportTask::new(plan, &transaction.control.label, transaction.context);
    build_split_job(plan, &task).collect_outputs(distributed_plan)
}

/// Removes the rows of failed attempts and rows with duplicate keys, and checks the number of rows that remain.
pub(super) fn reconcile_staging(
    plan: &ExportPlan<'_>,
    transaction: &mut ExportTransaction<'_>,
    results: Vec<ExportSplitResult>,
    mut removed_rows: Vec<RejectBuffer>,
) -> Result<StagedExport> {
    let context = transaction.context;
    check_contiguous_splits(plan, &results)?;
    check_manifest_counts(plan, &results)?;

    if plan.staging.has_concurrent_attempts {
        let rejected_row_count = results.iter().map(|result| result.rejected_rows.row_count).sum();
        context.progress.rejected_row_count.store(rejected_row_count, Relaxed);
    }

    let sent_row_count: u64 = results.iter().map(ExportSplitResult::count_sent_rows).sum();
    let expected_row_count = sent_row_count - removed_rows.iter().map(|rows| rows.row_count).sum::<u64>();
    let max_retries = count_statement_retries(plan);
    let session = &mut transaction.control.session;

    session.run_with_retries(max_retries, |session| {
        keep_committed_attempts(plan, &results, session)?;
        check_staged_count(plan, expected_row_count, session)
    })?;

    let mut duplicate_lines = HashSet::new();
    session.run_with_retries(max_retries, |session| {
        reject_duplicate_keys(plan, context, session, &mut duplicate_lines, &mut removed_rows)
    })?;

    Ok(StagedExport { row_count: expected_row_count - duplicate_lines.len() as u64, results, removed_rows })
}

/// Returns the retry limit for one statement. It is 0 unless the staging table is managed, because only a managed table
/// stores each row's attempt id and outlives its session.
fn count_statement_retries(plan: &ExportPlan<'_>) -> usize {
    if plan.staging.kind == StagingKind::Managed { plan.job.options.limits.max_retries } else { 0 }
}

fn build_split_job<'a>(plan: &'a ExportPlan<'_>, task: &'a ExportTask<'a>) -> SplitJob<'a, ExportTask<'a>> {
    SplitJob {
        task,
        splits: &plan.splits,
        options: &plan.job.options,
        run_id: &plan.job.options.run_id,
        context: task.context,
        name: format!("export {}", plan.staging.target.name),
        cluster: plan.scan.files.first().and_then(|file| file.location.cluster.as_deref()),
        connection: Some(&plan.job.connection),
        // A volatile table is visible only to the session that created it.
        session_count: if plan.staging.kind == StagingKind::Volatile { 1 } else { plan.count_sessions() },
        max_retries: count_statement_retries(plan),
    }
}

/// Prepares the staging table for a load attempt: creates a volatile table, or empties a user-provided one on a retry.
fn reset_staging(plan: &ExportPlan<'_>, control: &mut ControlSession, context: JobContext<'_>) -> Result<()> {
    let is_retry = context.progress.retry_count.load(Relaxed) > 0;

    match plan.staging.kind {
        StagingKind::Volatile => {
            control.run_once(|session| plan.staging.create_table(session))?;
        }
        StagingKind::UserProvided if is_retry => control.run_once(|session| plan.staging.delete_rows(session))?,
        StagingKind::UserProvided | StagingKind::Managed => {}
    }
    Ok(())
}

/// Excludes the rows of every attempt other than those of `results`.
fn keep_committed_attempts(plan: &ExportPlan<'_>, results: &[ExportSplitResult], session: &Session) -> Result<()> {
    // A TPT job that is retried starts with a new staging table.
    if plan.get_tpt_load_plan().is_some() {
        return Ok(());
    }
    if plan.staging.has_concurrent_attempts {
        return plan.staging.record_committed_attempts(session, results.iter().map(|result| result.attempt_id));
    }

    for (split_index, result) in results.iter().enumerate() {
        if result.attempt_id > 1 {
            plan.staging.delete_other_attempts(session, split_index, result.attempt_id)?;
        }
    }
    Ok(())
}

fn check_staged_count(plan: &ExportPlan<'_>, expected_row_count: u64, session: &Session) -> Result<()> {
    let staged_row_count = plan.staging.count_rows(session)?;
    if staged_row_count == expected_row_count {
        return Ok(());
    }

    Err(Error::new_failed(format!(
        "{expected_row_count} rows were sent to {}, but the table contains {staged_row_count}",
        plan.staging.name
    ))
    .with_hint(
        "The target is unchanged. Check that nothing else uses the staging table, and run the same command again.",
    ))
}

/// Moves the staged rows that would violate a unique key to `removed_rows`.
///
/// `duplicate_lines` contains the split index and line number of each such row, so that a retry does not reject again a
/// row that was rejected but not yet deleted.
fn reject_duplicate_keys(
    plan: &ExportPlan<'_>,
    context: JobContext<'_>,
    session: &Session,
    duplicate_lines: &mut HashSet<(usize, u64)>,
    removed_rows: &mut Vec<RejectBuffer>,
) -> Result<()> {
    let options = &plan.job.options;

    plan.staging.remove_duplicate_keys(session, &plan.mode, &mut |split_index, duplicates| {
        let split = &plan.splits[split_index];
        let reader = plan.input_mapping.open_reader(&plan.scan.files[split.file_index], &plan.staging.target)?;
        let limit = RejectLimit::new(options.limits.max_errors, context.progress);
        let mut rejects = RejectCollector::new(limit, &reader, split.range.start, &options.temp_directory);

        let result = duplicates
            .into_iter()
            .filter(|duplicate| duplicate_lines.insert((split_index, duplicate.line)))
            .try_for_each(|duplicate| rejects.add_row(BadRow::from_duplicate_key(&plan.staging, duplicate)));
        removed_rows.push(rejects.buffer);
        result
    })
}

/// Fails unless the byte ranges of each file's splits are contiguous.
fn check_contiguous_splits(plan: &ExportPlan<'_>, results: &[ExportSplitResult]) -> Result<()> {
    for ([split, next_split], [result, next_result]) in plan.splits.array_windows().zip(results.array_windows()) {
        let end_offset = result.read_summary.byte_range.end;
        let start_offset = next_result.read_summary.byte_range.start;

        if split.file_index == next_split.file_index && end_offset != start_offset {
            return Err(Error::new_failed(format!(
                "splits of {} are not contiguous: one ends at byte {end_offset}, the next starts at {start_offset}",
                plan.scan.files[split.file_index].location
            ))
            .with_hint("The file may be corrupt. Try --num-mappers 1."));
        }
    }
    Ok(())
}

/// Fails unless the row counts in `results` match the counts in the import manifests of the input files.
fn check_manifest_counts(plan: &ExportPlan<'_>, results: &[ExportSplitResult]) -> Result<()> {
    let mut file_row_counts = vec![0; plan.scan.files.len()];
    for (split, result) in plan.splits.iter().zip(results) {
        file_row_counts[split.file_index] += result.read_row_count + result.read_summary.skipped_record_count;
    }

    for (file_indices, expected_row_count) in &plan.scan.manifest_row_counts {
        let row_count: u64 = file_row_counts[file_indices.clone()].iter().sum();
        if row_count != *expected_row_count {
            return Err(Error::new_failed(format!(
                "{} has {row_count} rows, but its manifest records {expected_row_count}",
                plan.scan.name
            ))
            .with_hint(TableScan::MODIFIED_FILES_HINT));
        }
    }
    Ok(())
}
