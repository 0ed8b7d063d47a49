//! Compares a source with the files that it was imported to, by the row count and by aggregates of each column.

mod comparison;
mod totals;

use tdferry_core::{CancellationToken, Column, Result};
use tdferry_database::{ConnectionConfig, SourceSelection};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_table::{TableSource, scan::PartitionFilter};

pub(crate) use self::comparison::SourceComparison;
use crate::{
    execution::{LazySession, LocalExecutionReason, Runner, select_runner},
    limits::ResourceLimits,
    mapping::{InputOptions, StrictReader},
    report::ValidationReport,
};

/// The parameters of `tdferry validate`.
#[derive(Debug, Clone)]
pub struct ValidateJob {
    /// The database.
    pub connection: ConnectionConfig,
    /// The table or query, and its columns.
    pub selection: SourceSelection,
    /// The Hive table or the directory to compare with `selection`.
    pub files: TableSource,
    /// The partitions of `files` to read.
    pub partitions: PartitionFilter,
    /// The options for parsing the files.
    pub input_options: InputOptions,
    /// The limits on threads, memory and retries.
    pub limits: ResourceLimits,
    /// The requested runner. A validation always runs in this process, and logs a message if YARN was requested.
    pub runner: Runner,
}

/// Runs `job`. If the source and the files differ, the error lists the differences.
pub fn run_validation(
    job: &ValidateJob,
    environment: &HadoopEnvironment,
    cancellation: &CancellationToken,
) -> Result<ValidationReport> {
    job.limits.check_ranges()?;
    select_runner(&job.runner, Some(LocalExecutionReason::NoSplits))?;

    let inputs = job.files.plan_scan(environment, &job.partitions)?;
    let mut session = LazySession::new(Some(&job.connection), cancellation);
    let source_columns =
        session.run_with_retries(job.limits.max_retries, |session| job.selection.resolve_columns(session))?;
    let mut columns: Vec<_> = source_columns.into_iter().map(Column::from).collect();

    // The import may have overridden types, so those that the files declare take precedence over the defaults.
    if let Some(first_file) = inputs.files.first() {
        let source_name = job.selection.source.to_string();
        let reader = StrictReader::with_hive_types(&source_name, &columns, job.input_options.clone(), &job.limits);

        for (column, column_source) in
            columns.iter_mut().zip(reader.open_file(first_file, &inputs.partition_keys)?.column_sources())
        {
            column.hive_type = column_source.declared_type.unwrap_or(column.hive_type);
        }
    }

    let comparison = SourceComparison {
        selection: &job.selection,
        columns: &columns,
        inputs: &inputs,
        input_options: &job.input_options,
        limits: &job.limits,
        excluded_rows: None,
    };
    comparison.run_comparison(&mut session, cancellation)
}
