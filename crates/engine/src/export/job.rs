//! The front-end-independent parameters of an export. They are validated without I/O.

use tdferry_core::{Error, Result};
use tdferry_database::{
    ConnectionConfig, TableName, TargetTable,
    load::{LoadMode, RunHistory},
};
use tdferry_formats::read::{TextParseRules, TextProducer};
use tdferry_table::{TableSource, scan::PartitionFilter};

use crate::{
    execution::RunOptions,
    mapping::{FieldSelection, InputOptions},
    transport::Transport,
};

/// The parameters for loading rows into a database table. The listener runs one job on many inputs.
#[derive(Clone)]
pub struct ExportJob {
    /// The database.
    pub connection: ConnectionConfig,
    /// The target table.
    pub table: TableName,
    /// The target columns to load. If `None`, the input's fields determine the columns.
    pub columns: Option<Vec<String>>,
    /// Which of the input's fields are loaded, and how they are matched to columns.
    pub field_selection: FieldSelection,
    /// The options for reading the input files.
    pub input_options: InputOptions,
    /// Whether the rows are inserted, replace the table's rows, or update them.
    pub mode: LoadMode,
    /// True if a replacement with an empty input may empty the table.
    pub allows_empty: bool,
    /// True to create the table if it does not exist.
    pub creates_table: bool,
    /// The staging table options.
    pub staging: StagingOptions,
    /// The protocol by which rows are sent.
    pub transport: Transport,
    /// The directory for commit markers. `None` selects the default.
    pub state_directory: Option<String>,
    /// True for at-least-once delivery, so that a retry needs no deduplication.
    pub allows_duplicates: bool,
    /// The runner, the limits and the run id.
    pub options: RunOptions,
}

/// The files of an export.
#[derive(Debug, Clone)]
pub struct ExportInput {
    /// The path or Hive table.
    pub source: TableSource,
    /// The partitions of `source` to export.
    pub partition_filter: PartitionFilter,
}

/// The options for an export's staging table.
#[derive(Debug, Clone, Default)]
pub struct StagingOptions {
    /// The user-provided staging table.
    pub table: Option<TableName>,
    /// The database in which the staging table is created.
    pub database: Option<String>,
    /// True to delete the existing rows of the user-provided staging table before the load.
    pub clears_table: bool,
    /// True to keep the staging table that tdferry creates.
    pub keeps_table: bool,
}

impl ExportJob {
    /// Fails if the job's options conflict or exceed a limit.
    pub fn check_options(&self) -> Result<()> {
        self.options.limits.check_ranges()?;
        self.input_options.override_text_rules(TextParseRules::new_for_comma_separated(TextProducer::Sqoop))?;

        if self.options.limits.max_errors > 0 && self.options.reject_directory.is_none() {
            return Err(
                Error::new_usage("--max-errors requires a directory for rejected rows").with_hint("Add --reject-dir.")
            );
        }
        if self.staging.table.is_some() && matches!(self.mode, LoadMode::Update { .. }) {
            return Err(Error::new_usage(
                "--staging-table cannot be used with --update-key, because that table does not record the input \
                 position of a duplicate key",
            )
            .with_hint("Omit --staging-table: tdferry creates a staging table, in --staging-database if specified."));
        }
        Ok(())
    }

    /// Returns the run history entry for `target`, if the job has an explicit run id.
    pub(super) fn build_run_history(&self, target: &TargetTable) -> Option<RunHistory> {
        let run_id = self.options.get_explicit_run_id()?;

        Some(RunHistory::new(target, self.staging.database.as_deref(), &run_id.to_string()))
    }
}
