//! The commit phase of an export: moves the staged rows into the target in one transaction.

use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed};

use tdferry_core::{Context, Error, ErrorKind, Result, retry::retry_transient_errors};
use tdferry_database::load::{CommitCounts, LoadMode, StagingKind};
use tdferry_formats::read::ZoneId;
use tdferry_storage::Location;

use super::{
    attempt::ExportSplitResult,
    control_session::{ControlSession, warn_if_cleanup_failed},
    execute::StagedExport,
    plan::ExportPlan,
    transaction::ExportTransaction,
};
use crate::{
    execution::JobContext,
    rejects::csv::{self, RejectBuffer},
    report::{ExportCounts, JobReport, JobStatus},
};

/// Commits `staged`, and returns the job's report.
pub(super) fn commit_job(
    plan: &ExportPlan<'_>,
    staged: StagedExport,
    transaction: &mut ExportTransaction<'_>,
) -> Result<JobReport> {
    let context = transaction.context;
    check_replacement_has_rows(plan, staged.row_count, context.progress.rejected_row_count.load(Relaxed))?;

    let Some(marker) = &transaction.commit_marker else {
        return commit_rows(plan, staged, &mut transaction.control, context);
    };

    marker.write_marker(staged.row_count)?;
    let result = commit_rows(plan, staged, &mut transaction.control, context);
    if result.as_ref().is_err_and(|error| error.kind() != ErrorKind::InDoubt) {
        warn_if_cleanup_failed(marker.delete_marker());
    }
    result
}

/// Fails if replacing the target would empty it and `--allow-empty` is not set.
fn check_replacement_has_rows(plan: &ExportPlan<'_>, staged_row_count: u64, rejected_row_count: u64) -> Result<()> {
    if plan.mode != LoadMode::Replace || staged_row_count > 0 {
        return Ok(());
    }

    let source_name = &plan.scan.name;
    let target_name = &plan.staging.target.name;
    if rejected_row_count > 0 {
        return Err(Error::new_failed(format!(
            "every row of {source_name} was rejected, so {target_name} was not replaced"
        ))
        .with_hint("Omit --max-errors to see the first bad row."));
    }
    if !plan.job.allows_empty {
        return Err(Error::new_failed(format!("{source_name} has no rows, so {target_name} was not replaced"))
            .with_hint("To empty the table, add --allow-empty."));
    }
    Ok(())
}

/// Saves the rejected rows and then commits the staged rows, so that a crash between the steps loses no row.
fn commit_rows(
    plan: &ExportPlan<'_>,
    staged: StagedExport,
    control: &mut ControlSession,
    context: JobContext<'_>,
) -> Result<JobReport> {
    let StagedExport { mut results, removed_rows, row_count } = staged;

    let mut reject_buffers: Vec<RejectBuffer> =
        results.iter_mut().map(|result| std::mem::take(&mut result.rejected_rows)).collect();
    reject_buffers.extend(removed_rows);

    let rows_read: u64 = results.iter().map(|result| result.read_row_count).sum();
    let rows_rejected: u64 = reject_buffers.iter().map(|buffer| buffer.row_count).sum();
    if rows_read != row_count + rows_rejected {
        return Err(Error::new_failed(format!(
            "{rows_read} rows were read, but {row_count} staged and {rows_rejected} rejected"
        )));
    }

    let reject_file = if rows_rejected > 0 { save_rejected_rows(plan, reject_buffers, context)? } else { None };
    let moved = move_staged_rows(plan, row_count, control, context).inspect_err(|error| {
        if let Some(file) = &reject_file
            && error.kind() != ErrorKind::InDoubt
        {
            warn_if_cleanup_failed(delete_file(file, context));
        }
    })?;

    let counts = ExportCounts {
        rows_inserted: moved.inserted,
        rows_updated: moved.updated,
        rows_unmatched: moved.unmatched,
        lines_skipped: results.iter().map(|result| result.read_summary.skipped_record_count).sum(),
        strings_truncated: results.iter().map(|result| result.truncated_string_count).sum(),
    };
    let mut notes = Vec::new();
    if let Some(file) = reject_file {
        notes.push(format!(
            "{rows_rejected} bad row(s) are in {file}, with the reasons. Correct the rows and export that file."
        ));
    }
    notes.extend(collect_notes(plan, &results, &counts));

    let report = JobReport {
        rows_read,
        rows_written: row_count,
        rows_rejected,
        retries: context.progress.retry_count.load(Relaxed),
        export: Some(counts),
        notes,
        ..plan.build_empty_report(JobStatus::Succeeded)
    };
    Ok(report.with_splits(results.into_iter().map(|result| result.metrics).collect()))
}

/// Writes `buffers` to one file in `--reject-dir`. A rerun overwrites that file, so it contains no duplicates.
fn save_rejected_rows(
    plan: &ExportPlan<'_>,
    buffers: Vec<RejectBuffer>,
    context: JobContext<'_>,
) -> Result<Option<Location>> {
    let Some(directory) = &plan.job.options.reject_directory else {
        return Ok(None);
    };
    let file = context.environment.resolve_location(directory)?.join(format!("rejected-{:016x}.csv", plan.fingerprint));

    csv::write_reject_file(&plan.staging.columns, buffers, &*context.environment.get_storage(&file)?, &file.path)
        .context(|| format!("cannot write the reject file {file}"))?;
    Ok(Some(file))
}

fn delete_file(file: &Location, context: JobContext<'_>) -> Result<()> {
    context.environment.get_storage(file)?.delete_recursively(&file.path)?;
    Ok(())
}

/// Runs the transaction. If its response is lost, queries the staging table for the commit before retrying.
fn move_staged_rows(
    plan: &ExportPlan<'_>,
    row_count: u64,
    control: &mut ControlSession,
    context: JobContext<'_>,
) -> Result<CommitCounts> {
    let staging = &plan.staging;
    // A volatile table is dropped when its session ends.
    let max_retries = if staging.kind == StagingKind::Volatile { 0 } else { control.max_retries };
    let mut moved = CommitCounts::default();

    retry_transient_errors(max_retries, context.cancellation, |attempt_number| {
        context.progress.record_attempt(attempt_number);

        let error = match control.run_once(|session| staging.commit_rows(session, &plan.mode, row_count, &mut moved)) {
            Err(error) if error.kind() == ErrorKind::InDoubt => error,
            result => return result.context(|| format!("cannot move the rows into {}", staging.target.name)),
        };
        match control.run_uncancellable(|session| staging.is_committed(session, row_count)) {
            Ok(true) => Ok(()),
            Ok(false) => Err(error.with_kind(ErrorKind::Transient)),
            Err(check_error) => Err(build_unknown_outcome_error(plan, check_error)),
        }
    })?;
    Ok(moved)
}

fn build_unknown_outcome_error(plan: &ExportPlan<'_>, cause: Error) -> Error {
    let hint = if plan.staging.kind == StagingKind::Managed || plan.job.options.has_explicit_run_id {
        "Run the same command again. The rerun checks the commit, and loads the rows only if they are missing."
    } else {
        "The table has all the rows or none. Check the table before you run the command again."
    };
    let description =
        format!("it is unknown whether the rows were committed to {}: {}", plan.staging.target.name, cause.message());

    Error::new(ErrorKind::InDoubt, description).with_hint(hint).with_source(cause)
}

/// Returns the report's notes about rows and values that were skipped or changed during the load.
fn collect_notes(plan: &ExportPlan<'_>, results: &[ExportSplitResult], counts: &ExportCounts) -> Vec<String> {
    let mut notes = Vec::new();

    if counts.rows_unmatched > 0 {
        notes.push(format!(
            "{} row(s) matched no key and were skipped. --update-mode allowinsert inserts such rows.",
            counts.rows_unmatched
        ));
    }

    let unmapped_fields: BTreeSet<String> =
        results.iter().flat_map(|result| &result.unmapped_fields).map(|name| format!("{name:?}")).collect();
    if !unmapped_fields.is_empty() {
        let names = Vec::from_iter(unmapped_fields).join(", ");
        notes.push(format!("The table has no column for {names}, so those values were not loaded."));
    }

    if counts.strings_truncated > 0 {
        notes.push(format!("{} string(s) were truncated to their column's length.", counts.strings_truncated));
    }
    if counts.lines_skipped > 0 {
        notes.push(format!("{} line(s) were skipped as blank, or as a header or title.", counts.lines_skipped));
    }

    if plan.job.input_options.zone.is_none() && results.iter().any(|result| result.read_summary.is_zone_assumed) {
        notes.push(format!(
            "Some files do not record their writer's time zone, so the system time zone was assumed: {}. \
             Specify --input-time-zone to override it.",
            ZoneId::get_system_default()
        ));
    }
    if plan.staging.is_kept && plan.staging.kind == StagingKind::Managed {
        notes.push(format!("The staging table {} is kept.", plan.staging.name));
    }
    notes
}
