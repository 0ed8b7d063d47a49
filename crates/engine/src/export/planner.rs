//! Resolves an export against its files and the database's catalog. Planning is read-only.

use bytesize::MIB;
use sha2::{Digest, Sha256};
use tdferry_core::{Error, Result};
use tdferry_database::{
    Session, TableName, TargetColumn, TargetTable,
    load::{self, LoadMode, StagingKind, StagingTable},
};
use tdferry_table::scan::TableScan;

use super::{
    ExportRun,
    columns::{LoadColumns, resolve_columns},
    control_session::ControlSession,
    create_table::{self, NewTable},
    input_mapping::InputMapping,
    job::ExportJob,
    plan::{ExportPlan, FileSplit},
    tpt_load::TptLoadPlan,
};
use crate::{
    execution::{LocalExecutionReason, Runner, select_runner},
    mapping::find_column_index,
    report::{JobReport, JobStatus},
};

/// The minimum split size. For a smaller split, the per-statement overhead dominates.
const MIN_SPLIT_BYTES: u64 = MIB;
/// The maximum split size, which limits the duration of a retry.
const MAX_SPLIT_BYTES: u64 = 256 * MIB;

/// The files of an export and its target table.
pub(super) struct ResolvedExport {
    pub scan: TableScan,
    /// The existing table, or the expected description of the table that `create_table_sql` creates.
    pub target: TargetTable,
    /// Set if the target does not exist and the job may create it.
    pub create_table_sql: Option<String>,
}

/// Lists the files of `run` and looks up its target.
pub(super) fn resolve_export(run: ExportRun<'_>, control: &mut ControlSession) -> Result<ResolvedExport> {
    let ExportRun { job, input, context } = run;
    job.check_options()?;
    let scan = input.source.plan_scan(context.environment, &input.partition_filter)?;

    let (dialect, existing_target) = control.run_with_retries(|session| {
        if job.creates_table && !TargetTable::exists(session, &job.table)? {
            return Ok((session.dialect, None));
        }
        Ok((session.dialect, Some(TargetTable::from_catalog(session, &job.table)?)))
    })?;
    if let Some(target) = existing_target {
        return Ok(ResolvedExport { scan, target, create_table_sql: None });
    }

    let NewTable { provisional_target: sketch, columns, index_columns: index } =
        create_table::infer_table_definition(job, &scan, dialect, context.cancellation)?;
    let create_table_sql = load::build_create_table_sql(sketch.dialect, &job.table, &columns, &index);
    Ok(ResolvedExport { scan, target: sketch, create_table_sql: Some(create_table_sql) })
}

/// Returns the text of `--dry-run` and its report.
pub(super) fn describe_export(run: ExportRun<'_>) -> Result<(String, JobReport)> {
    let job = run.job;
    let mut control =
        ControlSession::new(&job.connection, None, job.options.limits.max_retries, run.context.cancellation);

    let ResolvedExport { scan, target, create_table_sql } = resolve_export(run, &mut control)?;
    let plan = build_plan(job, scan, target, &job.options.runner, &mut control)?;

    let mut description = plan.to_string();
    if let Some(sql) = create_table_sql {
        description += &format!("\nThe table is created first:\n{sql}\n");
    }
    Ok((description, plan.build_empty_report(JobStatus::DryRun)))
}

/// Plans the load of `scan` into `target`.
pub(super) fn build_plan<'a>(
    job: &'a ExportJob,
    scan: TableScan,
    target: TargetTable,
    requested_runner: &Runner,
    control: &mut ControlSession,
) -> Result<ExportPlan<'a>> {
    let LoadColumns { input_mapping, mode, columns } = resolve_columns(job, &scan, &target)?;
    let splits = split_files(&scan, &input_mapping, &target)?;

    let fingerprint = compute_fingerprint(job, &scan, &target, &columns, &mode);
    let mut staging = build_managed_staging_table(job, target, columns, fingerprint, &control.label);
    if let Some(table_name) = &job.staging.table {
        staging.name = control.run_with_retries(|session| check_user_staging(job, table_name, &staging, session))?;
        staging.kind = StagingKind::UserProvided;
    }

    let plan = ExportPlan {
        job,
        scan,
        input_mapping,
        splits,
        staging,
        mode,
        fingerprint,
        tpt: None,
        runner: requested_runner.clone(),
    };
    select_transport_and_runner(plan)
}

/// Returns `plan` with a volatile staging table, for a user without the privilege to create a permanent table.
pub(super) fn switch_to_volatile_staging(plan: ExportPlan<'_>) -> Result<ExportPlan<'_>> {
    let name = TableName { database: None, ..plan.staging.name };
    let staging = StagingTable { kind: StagingKind::Volatile, name, ..plan.staging };

    select_transport_and_runner(ExportPlan { staging, ..plan })
}

/// Returns `plan` with the transport and the runner that its staging table allows.
fn select_transport_and_runner(plan: ExportPlan<'_>) -> Result<ExportPlan<'_>> {
    let tpt = TptLoadPlan::select_plan(plan.job, &plan.staging)?;

    let local_reason = if matches!(tpt, Some(Ok(_))) {
        Some(LocalExecutionReason::TptStream)
    } else if plan.staging.kind != StagingKind::Managed {
        Some(LocalExecutionReason::NoPermanentStagingTable)
    } else if plan.scan.files.iter().any(|file| file.location.cluster.is_none()) {
        Some(LocalExecutionReason::LocalFiles)
    } else {
        None
    };
    let runner = select_runner(&plan.runner, local_reason)?;

    let staging = StagingTable { has_concurrent_attempts: !runner.is_local(), ..plan.staging };
    Ok(ExportPlan { staging, tpt, runner, ..plan })
}

/// Returns the staging table that tdferry creates. Its name identifies the target, the job and the run.
pub(super) fn build_managed_staging_table(
    job: &ExportJob,
    target: TargetTable,
    columns: Vec<TargetColumn>,
    fingerprint: u64,
    session_label: &str,
) -> StagingTable {
    let table =
        StagingTable::build_table_name(hash_fields([target.to_canonical_name()]) as u32, fingerprint, session_label);
    let database = job.staging.database.clone().or_else(|| target.name.database.clone());

    StagingTable {
        name: TableName { database, table },
        kind: StagingKind::Managed,
        run_history: job.build_run_history(&target),
        target,
        columns,
        is_kept: job.staging.keeps_table,
        has_concurrent_attempts: false,
    }
}

/// Checks that the user's table `table_name` can stage the columns of `staging`, and returns its catalog name.
fn check_user_staging(
    job: &ExportJob,
    table_name: &TableName,
    staging: &StagingTable,
    session: &Session,
) -> Result<TableName> {
    let database = table_name.database.clone().or_else(|| job.staging.database.clone());
    let user_table = TargetTable::from_catalog(session, &TableName { database, ..table_name.clone() })?;
    if user_table.to_canonical_name() == staging.target.to_canonical_name() {
        return Err(Error::new_usage(format!("--staging-table {} is the target itself", user_table.name))
            .with_hint("Specify another table, or omit --staging-table."));
    }

    // If the column types differ, the staging table could round a value.
    for column in &staging.columns {
        let staging_column = &user_table.columns[find_column_index(&user_table, &column.name, "the export")?];
        if staging_column.source_type != column.source_type
            || staging_column.fractional_second_digits != column.fractional_second_digits
        {
            return Err(Error::new_failed(format!(
                "{} is {} in {}, but {} in the target",
                column.name, staging_column.source_type, user_table.name, column.source_type
            ))
            .with_hint("Create the staging table with the target's column types, or omit --staging-table."));
        }
    }
    Ok(user_table.name)
}

/// Divides the files into splits, so that the byte count per mapper is approximately equal.
fn split_files(scan: &TableScan, input_mapping: &InputMapping, target: &TargetTable) -> Result<Vec<FileSplit>> {
    let split_bytes =
        scan.count_bytes().div_ceil(input_mapping.limits.mapper_count as u64).clamp(MIN_SPLIT_BYTES, MAX_SPLIT_BYTES);

    let mut splits = Vec::new();
    for (file_index, file) in scan.files.iter().enumerate() {
        let mut split_count = (file.length + split_bytes / 2) / split_bytes;
        if split_count <= 1 || !input_mapping.open_reader(file, target)?.is_splittable() {
            split_count = 1;
        }

        let compute_offset =
            |number: u64| if number == split_count { file.length } else { file.length / split_count * number };
        for number in 0..split_count {
            splits.push(FileSplit::new(file_index, file, compute_offset(number)..compute_offset(number + 1)));
        }
    }
    Ok(splits)
}

/// Hashes the fields that identify an export job. The hash is part of stored names, so its inputs must not change.
fn compute_fingerprint(
    job: &ExportJob,
    scan: &TableScan,
    target: &TargetTable,
    columns: &[TargetColumn],
    mode: &LoadMode,
) -> u64 {
    let mode_name = match mode {
        LoadMode::Insert => "insert".into(),
        LoadMode::Replace => "replace".into(),
        LoadMode::Update { key, inserts_unmatched: inserts } => format!("update {} {inserts}", key.join(",")),
    };
    let run_id = job.options.get_explicit_run_id().map(ToString::to_string);
    let column_names = columns.iter().map(|column| column.name.clone());
    let file_versions = scan.files.iter().map(|file| file.format_version());

    hash_fields(
        [target.to_canonical_name(), mode_name].into_iter().chain(run_id).chain(column_names).chain(file_versions),
    )
}

/// Returns the first 8 bytes of the SHA-256 of `fields`, each followed by a zero byte.
fn hash_fields(fields: impl IntoIterator<Item = String>) -> u64 {
    let mut hasher = Sha256::new();
    for field in fields {
        hasher.update(field);
        hasher.update([0]);
    }

    hasher.finalize()[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
