//! The commit phase of an import: checks the staged files, merges them if requested, and commits them.

use std::{sync::atomic::Ordering::Relaxed, time::Instant};

use tdferry_core::{Context, Result};
use tdferry_database::SourceSelection;
use tdferry_table::{
    CommitRequest, HiddenFile, UnacknowledgedCommit, WriteMode,
    metastore::TableChange,
    write::{StagedFile, StagedFileFactory, WrittenFiles},
};

use super::{
    checkpoint::Checkpoint,
    incremental::IncrementTarget,
    plan::ImportPlan,
    report::{build_empty_report, build_report},
    split_writer::ImportSplitResult,
    transaction::{EarlierCommit, ImportTransaction, resolve_reject_directory},
};
use crate::{
    mapping::InputOptions,
    merge::FileMerger,
    rejects::json_lines,
    report::{JobReport, JobStatus, ValidationReport},
    row_hash::boundary::{BoundaryRowHashes, WatermarkMatcher},
    saved_job::SavedJob,
    validate::SourceComparison,
};

/// An import whose splits have all been executed.
pub(super) struct StagedImport<'a> {
    pub transaction: ImportTransaction<'a>,
    /// The result of each split, in order.
    pub results: Vec<ImportSplitResult>,
    /// The hashes of the already loaded rows at the previous watermark, which the splits have skipped.
    pub boundary_rows: Option<BoundaryRowHashes>,
}

/// An import that has ended successfully. A target that it committed to stays locked until this value is dropped.
pub struct CompletedImport<'a> {
    /// The plan that was executed.
    pub plan: ImportPlan,
    /// The status and counts of the import.
    pub report: JobReport,
    commit: Option<UnacknowledgedCommit>,
    saved_job: Option<&'a mut SavedJob>,
}

impl CompletedImport<'_> {
    /// Returns the result of a run that did not change the target.
    pub(super) fn new_without_commit(plan: ImportPlan, report: JobReport) -> Self {
        Self { plan, report, commit: None, saved_job: None }
    }

    /// Acknowledges the commit. Call after reporting the result: until then, a rerun is treated as a retry.
    pub fn acknowledge_commit(self) -> Result<()> {
        if let (Some(saved_job), Some(watermark)) = (self.saved_job, &self.report.watermark) {
            saved_job.commit_watermark(watermark)?;
        }

        self.commit.map_or(Ok(()), UnacknowledgedCommit::acknowledge_commit)
    }
}

impl EarlierCommit {
    /// Returns the result of a run that loads nothing because this commit exists.
    pub fn into_completed(self, saved_job: Option<&mut SavedJob>) -> CompletedImport<'_> {
        let Self { plan, commit } = self;
        let run_id = &commit.record.run_id;

        let mut report = build_empty_report(&plan, JobStatus::AlreadyPublished, run_id);
        report.notes.push(format!("Run {run_id} already published these rows, so nothing was loaded."));

        // A saved job must not revert to the watermark of an older run.
        if saved_job.is_none() || !commit.was_acknowledged {
            report.watermark.clone_from(&commit.record.watermark);
        }
        CompletedImport { plan, report, commit: Some(commit), saved_job }
    }
}

/// Commits the files of `staged`. The new watermark is recorded in `saved_job` as pending before the commit point.
pub(super) fn commit_job<'a>(
    staged: StagedImport<'a>,
    mut saved_job: Option<&'a mut SavedJob>,
) -> Result<CompletedImport<'a>> {
    let StagedImport { mut transaction, mut results, boundary_rows } = staged;
    check_boundary_rows(&transaction, &results, boundary_rows.as_ref())?;
    Checkpoint::delete_from(&*transaction.storage, transaction.get_staging_path())?;

    let mut written = WrittenFiles::default();
    for result in &mut results {
        written.extend(std::mem::take(&mut result.written));
    }
    let mut report = build_report(&transaction.plan, &results, &written, &transaction.run_id)?;
    report.retries = transaction.context.progress.retry_count.load(Relaxed);

    if transaction.job.should_validate {
        let start_time = Instant::now();
        report.validation = Some(validate_files(&mut transaction, &written.files)?);
        report.validation_seconds = start_time.elapsed().as_secs_f64();
    }

    let mut changes = FileChanges { mode: transaction.plan.mode, data_files: written.files, hidden_files: Vec::new() };
    if transaction.plan.is_idempotent() && changes.mode == WriteMode::Append {
        if has_nothing_to_commit(&transaction, &report)? {
            let report = JobReport { bytes: 0, ..report };
            return Ok(CompletedImport { plan: transaction.plan, report, commit: None, saved_job });
        }
        changes.data_files.retain(|file| file.row_count > 0);
    }
    changes.hidden_files = publish_rejects(&transaction, &results, &mut report)?;
    merge_with_target(&transaction, &mut changes, &mut report)?;

    transaction.context.cancellation.check_cancelled()?;
    if let Some(saved_job) = &mut saved_job {
        save_pending_watermark(&transaction, changes.mode, &report, saved_job)?;
    }

    let ImportTransaction { plan, run_id, table_transaction, .. } = transaction;
    let mut commit = table_transaction.commit_files(&CommitRequest {
        run_id: &run_id,
        watermark: report.watermark.as_ref(),
        mode: changes.mode,
        is_merge: !plan.merge_key_indices.is_empty(),
        data_files: &changes.data_files,
        hidden_files: &changes.hidden_files,
    })?;

    report.files = std::mem::take(&mut commit.added_files);
    Ok(CompletedImport { plan, report, commit: Some(commit), saved_job })
}

/// The staged files of a commit, and its write mode.
struct FileChanges {
    mode: WriteMode,
    data_files: Vec<StagedFile>,
    hidden_files: Vec<HiddenFile>,
}

/// For `--incremental append`, fails unless every row of `boundary_rows` was read from the source again.
fn check_boundary_rows(
    transaction: &ImportTransaction<'_>,
    results: &[ImportSplitResult],
    boundary_rows: Option<&BoundaryRowHashes>,
) -> Result<()> {
    let is_append = transaction.job.incremental.as_ref().is_some_and(|incremental| !incremental.is_last_modified);
    let watermark = transaction.plan.source.window.as_ref().and_then(|window| window.reopened_watermark.as_ref());

    match (boundary_rows, watermark) {
        (Some(boundary_rows), Some(watermark)) if is_append => {
            boundary_rows.check_all_rows_seen(results.iter().map(|result| result.boundary_row_count).sum(), watermark)
        }
        _ => Ok(()),
    }
}

/// Returns true if an append read no rows, would change no table definition, and need not record its run id.
fn has_nothing_to_commit(transaction: &ImportTransaction<'_>, report: &JobReport) -> Result<bool> {
    let plan = &transaction.plan;
    let keeps_definition =
        plan.target.as_hive().is_none_or(|hive| hive.change == TableChange::Load { added_column_count: 0 });

    Ok(transaction.storage.exists(&plan.get_load_directory().path)?
        && keeps_definition
        && report.rows_read == 0
        && !transaction.job.options.has_explicit_run_id)
}

/// Compares `staged_files` with the rows that the import selected.
fn validate_files(transaction: &mut ImportTransaction<'_>, staged_files: &[StagedFile]) -> Result<ValidationReport> {
    let plan = &transaction.plan;
    let window = plan.source.window.as_ref();

    // Rows at the previous watermark may already be loaded, so both sides exclude them.
    let condition =
        window.map(|window| window.exclusive_condition.clone().unwrap_or_else(|| window.to_sql_condition()));
    let previous_watermark = window.and_then(|window| window.reopened_watermark.as_ref());
    let boundary_matcher =
        previous_watermark.map(|watermark| WatermarkMatcher::new(&plan.write_spec.columns, watermark)).transpose()?;

    let comparison = SourceComparison {
        selection: &SourceSelection { incremental_condition: condition, ..transaction.job.table.selection.clone() },
        columns: &plan.write_spec.columns,
        inputs: &plan.target.scan_staged_files(transaction.context.environment, &plan.write_spec, staged_files)?,
        input_options: &InputOptions::default(),
        limits: &plan.limits,
        excluded_rows: boundary_matcher,
    };
    comparison
        .run_comparison(&mut transaction.session, transaction.context.cancellation)
        .context(|| "nothing was published")
}

/// Copies the splits' reject files to `--reject-dir`. Without that flag, returns them to be committed as hidden files.
fn publish_rejects(
    transaction: &ImportTransaction<'_>,
    results: &[ImportSplitResult],
    report: &mut JobReport,
) -> Result<Vec<HiddenFile>> {
    let run_id = &transaction.run_id;

    let mut reject_files = Vec::new();
    for (split_index, result) in results.iter().enumerate() {
        if let Some(path) = &result.reject_file {
            let name = format!("{}{run_id}-{split_index:05}.jsonl", json_lines::FILE_PREFIX);
            reject_files.push(HiddenFile { staged_path: path.clone(), name });
        }
    }
    if reject_files.is_empty() {
        return Ok(reject_files);
    }

    let reject_directory = resolve_reject_directory(transaction.job, transaction.context)?;
    let path_prefix = match &reject_directory {
        Some(directory) => format!("{directory}/"),
        None => format!("{}/_", transaction.plan.get_load_directory()),
    };
    report.notes.push(format!(
        "{} bad row(s) are in {path_prefix}{}{run_id}-*.jsonl, with the reasons.",
        report.rows_rejected,
        json_lines::FILE_PREFIX
    ));

    let Some(directory) = reject_directory else {
        return Ok(reject_files);
    };
    let destination = transaction.context.environment.get_storage(&directory)?;
    json_lines::copy_files(&reject_files, &*transaction.storage, &*destination, &directory.path)
        .context(|| format!("cannot write to {directory}"))?;
    Ok(Vec::new())
}

/// If the import merges, adds the target's retained rows to `changes` and sets its write mode to overwrite.
fn merge_with_target(
    transaction: &ImportTransaction<'_>,
    changes: &mut FileChanges,
    report: &mut JobReport,
) -> Result<()> {
    let plan = &transaction.plan;
    if plan.merge_key_indices.is_empty() || changes.mode != WriteMode::Append {
        return Ok(());
    }

    let start_time = Instant::now();
    let storage = &*transaction.storage;
    let staging_path = transaction.get_staging_path();
    let merger = FileMerger {
        source_name: &plan.source.name,
        key_indices: &plan.merge_key_indices,
        files: &StagedFileFactory::new(
            &plan.write_spec,
            plan.limits.to_writer_limits(),
            storage,
            staging_path,
            plan.get_load_directory(),
        ),
        input_options: InputOptions::default(),
        limits: &plan.limits,
        temp_directory: &plan.temp_directory,
        cancellation: transaction.context.cancellation,
    };

    let environment = transaction.context.environment;
    let new_files = plan.target.scan_staged_files(environment, &plan.write_spec, &changes.data_files)?;
    let old_files = plan.target.scan_committed_files(environment, &plan.write_spec)?;
    let outcome = merger.merge_into_target(&new_files, &old_files, &mut changes.data_files)?;

    if outcome.mode == WriteMode::Overwrite {
        changes.hidden_files.extend(json_lines::stage_earlier_files(storage, plan.get_load_directory(), staging_path)?);
    }
    changes.mode = outcome.mode;
    report.rows_replaced = outcome.replaced_row_count;
    report.merge_seconds = start_time.elapsed().as_secs_f64();
    Ok(())
}

fn save_pending_watermark(
    transaction: &ImportTransaction<'_>,
    mode: WriteMode,
    report: &JobReport,
    saved_job: &mut SavedJob,
) -> Result<()> {
    let (Some(incremental), Some(watermark)) = (&transaction.job.incremental, &report.watermark) else {
        return Ok(());
    };

    let plan = &transaction.plan;
    let target = IncrementTarget { spec: &plan.target, mode, has_merge_key: !plan.merge_key_indices.is_empty() };
    let previous_watermark = incremental.find_saved_watermark(target);

    saved_job.save_pending_watermark(plan.target.get_location(), &transaction.run_id, previous_watermark, watermark)
}
