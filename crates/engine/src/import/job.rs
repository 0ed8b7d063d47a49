//! The front-end-independent parameters of an import. They are validated without I/O.

use tdferry_core::{Error, HiveType, Result, text_format::DateTimeFormats};
use tdferry_database::{ConnectionConfig, SourceRelation, SourceSelection, SplitOptions};
use tdferry_formats::{FormatOptions, HiveProperties};
use tdferry_hadoop::{HadoopEnvironment, HiveTableName};
use tdferry_storage::Location;
use tdferry_table::WriteMode;

use super::incremental::IncrementalOptions;
use crate::{execution::RunOptions, limits::check_flag_range, source::TptFiles, transport::Transport};

const MAX_SPLITS: usize = 50_000;

/// The parameters of an import.
#[derive(Clone)]
pub struct ImportJob {
    /// The source and its target table.
    pub table: TableSpec,
    /// How the source is divided into splits.
    pub splitting: SplitOptions,
    /// The protocol by which rows are read.
    pub transport: Transport,
    /// Files to read instead of the database.
    pub tpt_files: Option<TptFiles>,
    /// The directory to load. A Hive table's own location takes precedence.
    pub destination: Option<Destination>,
    /// The write mode that the directory flags select. The Hive flags take precedence.
    pub directory_mode: WriteMode,
    /// True to load the Hive table or, without a metastore, to write its DDL alongside the data files.
    pub hive_import: bool,
    /// True to replace the Hive table's rows, or those of the partitions that receive rows.
    pub hive_overwrite: bool,
    /// Set for an import of only the new or changed rows.
    pub incremental: Option<IncrementalOptions>,
    /// The key columns by which a new row replaces an existing row. Empty if the import does not merge.
    pub merge_key: Vec<String>,
    /// True to keep the finished splits of an interrupted run.
    pub should_resume: bool,
    /// True to compare the staged files with the source before they are committed.
    pub should_validate: bool,
    /// The runner, the limits and the run id.
    pub options: RunOptions,
}

/// A source and its target Hive table.
#[derive(Debug, Clone)]
pub struct TableSpec {
    /// The database. `None` if the rows come from TPT's files.
    pub connection: Option<ConnectionConfig>,
    /// The table or query, and its columns.
    pub selection: SourceSelection,
    /// The Hive type overrides from `--map-column-hive`, by column name.
    pub type_overrides: Vec<(String, HiveType)>,
    /// The file format flags.
    pub format: FormatOptions,
    /// True if text files use Hive's text format conventions instead of Sqoop's.
    pub uses_hive_text_rules: bool,
    /// The Hive table's name and options.
    pub hive: HiveOptions,
    /// The names of the target's columns, where they differ from the source's.
    pub column_names: ColumnNameOptions,
    /// The patterns with which dates and times are parsed and formatted.
    pub datetime_formats: DateTimeFormats,
}

/// The options that rename source columns in the target.
#[derive(Debug, Clone, Default)]
pub struct ColumnNameOptions {
    /// One target name for each source column, in order.
    pub names: Option<Vec<String>>,
    /// The names and types of a table that does not exist yet, or of the files.
    pub schema: Option<Vec<(String, HiveType)>>,
    /// True to match an existing table's columns by position, if the counts are equal and no name conflicts.
    pub matches_by_position: bool,
}

/// The Hive table of an import.
#[derive(Debug, Clone)]
pub struct HiveOptions {
    /// The table's name.
    pub table: HiveTableName,
    /// Each partition key with its fixed value, or with `None` if the source column of that name supplies the value.
    pub partitions: Vec<(String, Option<String>)>,
    /// The action if the table exists.
    pub if_exists: IfTableExists,
    /// The location of an external table.
    pub external_directory: Option<String>,
    /// The properties of a table that this job creates.
    pub properties: HiveProperties,
    /// True to create the table's database if it is missing.
    pub creates_database: bool,
    /// True to add the source's new columns to an existing table.
    pub evolves_schema: bool,
}

/// The action of an import whose Hive table already exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfTableExists {
    /// Load the existing table.
    Load,
    /// Fail with an error.
    Refuse,
    /// Drop the table and create it again.
    Recreate,
}

/// The value of `--target-dir` or `--warehouse-dir`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Destination {
    /// The path of the target directory.
    Directory(String),
    /// The parent of the target directory, which is named after the source table.
    Warehouse(String),
}

impl ImportJob {
    /// Fails if the job's options conflict or exceed a limit.
    pub fn check_options(&self) -> Result<()> {
        let limits = &self.options.limits;
        limits.check_ranges()?;

        if self.should_validate && limits.max_errors > 0 {
            return Err(Error::new_usage("--validate would report the rows that --max-errors rejects as missing")
                .with_hint("Specify either --validate or --max-errors."));
        }

        let reads_changed_rows = self.incremental.as_ref().is_some_and(|incremental| incremental.is_last_modified);
        let handles_changed_rows =
            !self.merge_key.is_empty() || self.directory_mode == WriteMode::Append || self.hive_overwrite;
        if self.hive_import && reads_changed_rows && !handles_changed_rows {
            return Err(Error::new_usage(
                "--incremental lastmodified would append a changed row without replacing its earlier version",
            )
            .with_hint("Add --merge-key, or --append to keep both versions."));
        }

        check_flag_range("--splits", self.splitting.max_split_count, MAX_SPLITS)
    }

    /// Resolves the target directory from `--target-dir` or `--warehouse-dir`. Returns `None` if neither is set.
    pub fn resolve_destination(&self, environment: &HadoopEnvironment) -> Result<Option<Location>> {
        let location = match &self.destination {
            None => return Ok(None),
            Some(Destination::Directory(path)) => environment.resolve_location(path)?,
            Some(Destination::Warehouse(path)) => {
                let directory_name = match &self.table.selection.source {
                    SourceRelation::Table { name, .. } => name.to_string(),
                    SourceRelation::Query(_) => self.table.hive.table.name.clone(),
                };
                environment.resolve_location(path)?.join_sanitized(&directory_name)?
            }
        };
        Ok(Some(location))
    }

    /// Describes the source database or source files, without secrets. The result is part of the job identity.
    pub(super) fn describe_origin(&self) -> String {
        match (&self.tpt_files, &self.table.connection) {
            (Some(files), _) => files.path.clone(),
            (None, Some(connection)) => connection.to_string(),
            (None, None) => String::new(),
        }
    }
}
