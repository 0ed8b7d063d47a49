//! `tdferry merge`: merges two directories into a third, without a database.

use std::{path::PathBuf, sync::Arc};

use tdferry_core::{Column, Context, Error, HiveType, Result, identifiers, retry::retry_transient_errors};
use tdferry_formats::{FileFormat, FileLayout, FormatKind, TextDialect, TextFlags, read::FileField};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_table::{
    BeginOutcome, CommitBase, CommitRequest, DirectoryFormat, RunId, StagingChoice, TableFormat, TableSource,
    TableTransaction, WriteMode, WriteRequest, WriteSpec,
    partitioning::Partitioning,
    scan::{DataFile, FileSchema, PartitionFilter, TableScan},
    write::StagedFileFactory,
};

use super::merger::{FileMerger, MergedFiles, find_key_indices};
use crate::{
    execution::{JobContext, LocalExecutionReason, Runner, select_runner},
    limits::ResourceLimits,
    mapping::{InputOptions, build_nested_field_error, get_nearest_source_type, reader},
    report::{JobReport, JobStatus},
};

/// The parameters of `tdferry merge`.
#[derive(Debug, Clone)]
pub struct MergeJob {
    /// The directory of the new rows.
    pub new_data: String,
    /// The directory of the old rows.
    pub old_data: String,
    /// The directory of the result, which may be one of the inputs.
    pub target_directory: String,
    /// The behavior if the target exists: [`WriteMode::Create`] or [`WriteMode::Overwrite`].
    pub mode: WriteMode,
    /// The names of the key columns.
    pub key: Vec<String>,
    /// The field names for text files that store no field names.
    pub columns: Option<Vec<String>>,
    /// The options for reading the input files.
    pub input_options: InputOptions,
    /// The requested runner. A merge always runs in this process, and logs a message if YARN was requested.
    pub runner: Runner,
    /// The limits on threads, memory and retries.
    pub limits: ResourceLimits,
    /// The local directory for the spill file of key hashes.
    pub temp_directory: PathBuf,
}

/// The inputs of a merge and the format of its result.
struct MergePlan {
    new_files: TableScan,
    old_files: TableScan,
    write_spec: WriteSpec,
    key_indices: Vec<usize>,
}

/// Runs `job`, and returns its report.
pub fn run_merge(job: &MergeJob, context: JobContext<'_>) -> Result<JobReport> {
    let JobContext { environment, progress, cancellation } = context;
    job.limits.check_ranges()?;
    select_runner(&job.runner, Some(LocalExecutionReason::NoSplits))?;

    let target = DirectoryFormat::new(environment.resolve_location(&job.target_directory)?);
    let report = JobReport { target: Some(target.location.table.to_string()), ..JobReport::default() };

    loop {
        // The target may be one of the inputs, so the plan is valid only while the target has no newer commit.
        target.recover(environment)?;
        let history = target.load_history(environment).unwrap_or_default();
        let plan = build_plan(job, environment)?;

        let request = WriteRequest {
            spec: &plan.write_spec,
            mode: job.mode,
            job_identity: &format!("merge {} onto {}", plan.new_files.name, plan.old_files.name),
            explicit_run_id: None,
            is_idempotent: false,
            base: CommitBase::LatestRun(history.last().map(|commit| &commit.run_id)),
            staging: StagingChoice::New,
        };
        let transaction = match target.begin_write(environment, &request)? {
            BeginOutcome::Started(transaction) => transaction,
            BeginOutcome::StalePlan => continue,
            BeginOutcome::AlreadyCommitted(commit) => {
                let run_id = Some(commit.record.run_id.clone());
                commit.acknowledge_commit()?;
                return Ok(JobReport { status: JobStatus::AlreadyPublished, run_id, ..report });
            }
        };

        let merged = retry_transient_errors(job.limits.max_retries, cancellation, |attempt_number| {
            progress.record_attempt(attempt_number);
            stage_merged_files(job, &plan, &target, &*transaction, context)
        })?;

        cancellation.check_cancelled()?;
        return commit_merged_files(job, &merged, transaction, report);
    }
}

fn stage_merged_files(
    job: &MergeJob,
    plan: &MergePlan,
    target: &DirectoryFormat,
    transaction: &dyn TableTransaction,
    context: JobContext<'_>,
) -> Result<MergedFiles> {
    let staging_directory = transaction.staging_directory();
    let storage = context.environment.get_storage(staging_directory)?;
    let files = StagedFileFactory::new(
        &plan.write_spec,
        job.limits.to_writer_limits(),
        &*storage,
        &staging_directory.path,
        &target.location.table,
    );

    let merger = FileMerger {
        source_name: &plan.old_files.name,
        key_indices: &plan.key_indices,
        files: &files,
        input_options: job.input_options.clone(),
        limits: &job.limits,
        temp_directory: &job.temp_directory,
        cancellation: context.cancellation,
    };
    merger.merge_scans(&plan.new_files, &plan.old_files).inspect_err(|_| files.delete_created_files())
}

/// Commits `merged`, and completes `report` with its counts.
fn commit_merged_files(
    job: &MergeJob,
    merged: &MergedFiles,
    transaction: Box<dyn TableTransaction + '_>,
    mut report: JobReport,
) -> Result<JobReport> {
    let run_id = RunId::generate();
    let mut commit = transaction.commit_files(&CommitRequest {
        run_id: &run_id,
        watermark: None,
        mode: job.mode,
        is_merge: true,
        data_files: &merged.files,
        hidden_files: &[],
    })?;

    report.status = JobStatus::Succeeded;
    report.run_id = Some(run_id);
    report.rows_read = commit.record.row_count;
    report.rows_written = commit.record.row_count;
    report.rows_replaced = merged.replaced_row_count;
    report.bytes = merged.files.iter().map(|file| file.byte_count).sum();
    report.files = std::mem::take(&mut commit.added_files);
    if merged.duplicate_row_count > 0 {
        report.notes.push(format!(
            "{} new row(s) were superseded by a later row with the same key.",
            merged.duplicate_row_count
        ));
    }

    commit.acknowledge_commit()?;
    Ok(report)
}

/// Lists the files of both inputs. The result uses the format and the columns of the old data.
fn build_plan(job: &MergeJob, environment: &HadoopEnvironment) -> Result<MergePlan> {
    let mut new_files = scan_unpartitioned(&job.new_data, environment)?;
    let mut old_files = scan_unpartitioned(&job.old_data, environment)?;

    let Some(first_file) = old_files.files.first().or(new_files.files.first()) else {
        return Err(Error::new_failed(format!("neither {} nor {} has any data", new_files.name, old_files.name)));
    };
    let (format, fields) = infer_format_and_fields(job, first_file)?;

    if job.columns.is_some() {
        let schema = Arc::new(FileSchema::from_import(format.layout.clone(), fields.clone()));
        for file in new_files.files.iter_mut().chain(&mut old_files.files) {
            file.schema.get_or_insert_with(|| schema.clone());
        }
    }

    let mut columns = Vec::new();
    for FileField { name, hive_type } in fields {
        let hive_type = hive_type.ok_or_else(|| build_nested_field_error(&name))?;
        columns.push(Column {
            hive_type,
            name: name.clone(),
            ..Column::new(&name, get_nearest_source_type(hive_type))
        });
    }

    let key_indices = find_key_indices(&columns, &job.key)?;
    let write_spec = WriteSpec { columns, format, partitioning: Partitioning::default() };
    Ok(MergePlan { new_files, old_files, write_spec, key_indices })
}

fn scan_unpartitioned(path: &str, environment: &HadoopEnvironment) -> Result<TableScan> {
    let scan = TableSource::Path(path.into()).plan_scan(environment, &PartitionFilter::default())?;

    if !scan.partition_keys.is_empty() {
        return Err(Error::new_usage(format!("{} has partitions", scan.name))
            .with_hint("Merge one partition at a time, or specify --merge-key to the import."));
    }
    Ok(scan)
}

fn infer_format_and_fields(job: &MergeJob, file: &DataFile) -> Result<(FileFormat, Vec<FileField>)> {
    let opened_file = file.open().context(|| &file.location)?;

    let fields = match (reader::read_fields(file).context(|| &file.location)?, &job.columns) {
        (Some(fields), _) => fields,
        (None, Some(column_names)) => {
            let to_field = |name: &String| FileField {
                name: identifiers::to_hive_column_name(name),
                hive_type: Some(HiveType::String),
            };
            column_names.iter().map(to_field).collect()
        }
        (None, None) => {
            return Err(Error::new_usage(format!("{} has no field names", file.location))
                .with_hint("Specify all the fields, in order, with --columns."));
        }
    };

    let layout = match (&file.schema, opened_file.kind) {
        (Some(schema), _) => schema.layout.clone(),
        (None, FormatKind::Orc) => FileLayout::Orc,
        (None, FormatKind::Parquet) => FileLayout::Parquet,
        (None, FormatKind::Avro) => FileLayout::Avro,
        (None, FormatKind::Text) => {
            let flags = &job.input_options.text;
            FileLayout::Text(TextDialect::new_for_directory(&TextFlags {
                field_delimiter: flags.field_delimiter.or(Some(',')),
                ..flags.clone()
            })?)
        }
        (None, other_kind) => {
            return Err(Error::new_failed(format!(
                "{} is a {} that tdferry did not write, and has no schema",
                file.location,
                other_kind.to_hive_keyword()
            )));
        }
    };

    let codec = (opened_file.kind == FormatKind::Text).then_some(opened_file.codec);
    Ok((FileFormat::new(layout, codec, false)?, fields))
}
