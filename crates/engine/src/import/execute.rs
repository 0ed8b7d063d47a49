//! The execution phase of an import: stages the rows of every split, in this process or in worker processes.

use std::sync::atomic::Ordering::Relaxed;

use tdferry_core::{ErrorKind, Result};
use tdferry_database::SplitQuery;
use tdferry_table::{
    TableSource,
    scan::{PartitionFilter, TableScan},
};

use super::{
    commit::{CompletedImport, StagedImport},
    report::build_empty_report,
    split_writer::ImportSplitResult,
    task::ImportTask,
    transaction::ImportTransaction,
};
use crate::{
    execution::{DistributedPlan, LazySession, PlanDirectory, SplitJob},
    report::{JobReport, JobStatus},
    row_hash::boundary::{self, BoundaryRowHashes},
};

/// Executes all splits on threads or on YARN. After a failure, finished splits are kept if they are resumable.
pub(super) fn execute_splits(mut transaction: ImportTransaction<'_>) -> Result<StagedImport<'_>> {
    let boundary_rows = load_boundary_rows(&transaction)?;

    let mut session = transaction.session.clone_disconnected();
    std::mem::swap(&mut session, &mut transaction.session);
    let result = run_pending_splits(&transaction, boundary_rows.as_ref(), &mut session);
    transaction.session = session;

    let error = match result {
        Ok(results) => return Ok(StagedImport { transaction, results, boundary_rows }),
        Err(error) => error,
    };

    let has_finished_splits = transaction.context.progress.finished_split_count.load(Relaxed) > 0;
    let may_be_resumed = transaction.job.should_resume || error.kind() == ErrorKind::Transient;
    if has_finished_splits && may_be_resumed && transaction.plan.source.extract.splits.len() > 1 {
        tracing::info!("The completed splits are kept. With --resume, the next run reads only the remaining splits.");
        transaction.table_transaction.suspend_write();
    }
    Err(error)
}

/// Writes the plan to `plan_directory`, and suspends the transaction until `tdferry publish` attaches to it.
pub(super) fn distribute_splits<'a>(
    transaction: ImportTransaction<'a>,
    plan_directory: &PlanDirectory,
) -> Result<CompletedImport<'a>> {
    let boundary_rows = load_boundary_rows(&transaction)?;
    let task = build_task(&transaction, boundary_rows.as_ref());

    load_resumed_results(&transaction, &task)?;
    build_split_job(&transaction, &task, &transaction.plan.source.extract.splits).write_plan(plan_directory)?;
    drop(task);

    let ImportTransaction { plan, run_id, table_transaction, .. } = transaction;
    table_transaction.suspend_write();

    let report = JobReport {
        splits: plan.source.extract.splits.len(),
        ..build_empty_report(&plan, JobStatus::Planned, &run_id)
    };
    Ok(CompletedImport::new_without_commit(plan, report))
}

/// Collects the results that `run-split` processes have stored. After a failure they are kept for another `publish`.
pub(super) fn collect_splits<'a>(
    transaction: ImportTransaction<'a>,
    distributed_plan: &DistributedPlan,
) -> Result<StagedImport<'a>> {
    match load_stored_results(&transaction, distributed_plan) {
        Ok((results, boundary_rows)) => Ok(StagedImport { transaction, results, boundary_rows }),
        Err(error) => {
            transaction.table_transaction.suspend_write();
            Err(error)
        }
    }
}

fn load_stored_results(
    transaction: &ImportTransaction<'_>,
    distributed_plan: &DistributedPlan,
) -> Result<(Vec<ImportSplitResult>, Option<BoundaryRowHashes>)> {
    let boundary_rows = load_boundary_rows(transaction)?;
    let task = build_task(transaction, None);

    let split_job = build_split_job(transaction, &task, &transaction.plan.source.extract.splits);
    Ok((split_job.collect_outputs(distributed_plan)?, boundary_rows))
}

fn run_pending_splits(
    transaction: &ImportTransaction<'_>,
    boundary_rows: Option<&BoundaryRowHashes>,
    session: &mut LazySession,
) -> Result<Vec<ImportSplitResult>> {
    let plan = &transaction.plan;
    let mut task = build_task(transaction, boundary_rows);
    let mut resumed_results = load_resumed_results(transaction, &task)?;

    // TPT's files have no SQL, and are read as one split.
    let file_split = [SplitQuery::default()];
    let splits = if plan.source.extract.splits.is_empty() { &file_split } else { &plan.source.extract.splits[..] };
    resumed_results.resize_with(splits.len(), || None);

    if transaction.runner.is_local() {
        task.prepare_local_reads(Some(transaction.job))?;
        log_local_reads(transaction, &resumed_results);
    } else {
        // Otherwise the session would stay idle during the job and count against the user's session limit.
        session.close();
    }

    let mut results =
        build_split_job(transaction, &task, splits).execute_splits(&transaction.runner, resumed_results, session)?;
    task.write_spilled_rows(&mut results, plan.limits.mapper_count)?;
    Ok(results)
}

fn log_local_reads(transaction: &ImportTransaction<'_>, resumed_results: &[Option<ImportSplitResult>]) {
    let plan = &transaction.plan;
    let method = &plan.source.extract.method_description;
    if plan.source.tpt.is_some() {
        tracing::info!("Reading on {} thread(s): {method}.", plan.limits.mapper_count);
        return;
    }

    let resumed_count = resumed_results.iter().flatten().count();
    let pending_count = resumed_results.len() - resumed_count;
    let session_count = plan.count_sessions().min(pending_count);
    let resumed_note =
        if resumed_count > 0 { format!(" The other {resumed_count} are complete.") } else { String::new() };
    tracing::info!("Reading {pending_count} split(s) on {session_count} session(s): {method}.{resumed_note}");
}

/// Returns, for each split, the result of the resumed run if its files are complete.
fn load_resumed_results(
    transaction: &ImportTransaction<'_>,
    task: &ImportTask<'_>,
) -> Result<Vec<Option<ImportSplitResult>>> {
    let split_count = transaction.plan.source.extract.splits.len();
    if !transaction.job.should_resume {
        return Ok(vec![None; split_count]);
    }

    let mut results = task.read_results(split_count)?;
    for (split_index, result) in results.iter_mut().enumerate() {
        match result {
            Some(result) => result.metrics.was_resumed = true,
            // A worker skips any split that has a stored result, even an incomplete one.
            None if !transaction.runner.is_local() => task.delete_result(split_index)?,
            None => {}
        }
    }
    Ok(results)
}

fn build_task<'a>(
    transaction: &'a ImportTransaction<'_>,
    boundary_rows: Option<&'a BoundaryRowHashes>,
) -> ImportTask<'a> {
    ImportTask::new(
        &transaction.plan,
        &*transaction.storage,
        transaction.get_staging_path(),
        boundary_rows,
        transaction.context,
    )
}

fn build_split_job<'a>(
    transaction: &'a ImportTransaction<'_>,
    task: &'a ImportTask<'a>,
    splits: &'a [SplitQuery],
) -> SplitJob<'a, ImportTask<'a>> {
    let plan = &transaction.plan;

    SplitJob {
        task,
        splits,
        options: &transaction.job.options,
        run_id: &transaction.run_id,
        context: transaction.context,
        name: format!("import {}", plan.source.name),
        cluster: plan.target.get_location().table.cluster.as_deref(),
        connection: transaction.job.table.connection.as_ref(),
        session_count: plan.limits.mapper_count,
        max_retries: plan.limits.max_retries,
    }
}

/// Hashes the loaded rows at the previous watermark, if more rows with that value have arrived in the source.
fn load_boundary_rows(transaction: &ImportTransaction<'_>) -> Result<Option<BoundaryRowHashes>> {
    let plan = &transaction.plan;
    let Some(watermark) = plan.source.window.as_ref().and_then(|window| window.reopened_watermark.as_ref()) else {
        return Ok(None);
    };

    let environment = transaction.context.environment;
    let is_same_target = watermark.target == *plan.get_load_directory();
    let scan_loaded_files = || -> Result<TableScan> {
        if is_same_target {
            return plan.target.scan_committed_files(environment, &plan.write_spec);
        }
        TableSource::Path(watermark.target.to_string()).plan_scan(environment, &PartitionFilter::default())
    };

    let request = boundary::BoundaryScan {
        source_name: &plan.source.name,
        columns: &plan.write_spec.columns,
        limits: &plan.limits,
        watermark,
        is_same_target,
    };
    BoundaryRowHashes::read_from_files(&request, scan_loaded_files, transaction.context.cancellation).map(Some)
}
