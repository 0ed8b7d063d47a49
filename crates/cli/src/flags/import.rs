//! The flags of `import`, and their conversion to a job.

use clap::{Arg, Args, ValueEnum, builder::ArgPredicate};
use tdferry_core::{Error, Result};
use tdferry_database::{SourceRelation, SplitMethod, SplitOptions, TableName};
use tdferry_engine::import::{Destination, ImportJob, IncrementalOptions, TableSpec};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_table::{RunId, WriteMode};

use super::{
    hive::HiveUsage,
    run::{RunFlags, TransferFlags},
    table::TableFlags,
    tpt::{TptFileFlags, TransportFlags},
};
use crate::value_parsers::{parse_name_list, parse_size};

/// The flags of `import`.
#[derive(Args, Clone)]
#[command(mut_arg("connect", make_optional_for_tpt_files))]
#[command(mut_arg("table", |flag| flag.required_unless_present("from_tpt_file")))]
pub struct ImportFlags {
    #[command(flatten)]
    pub table: TableFlags,

    #[command(flatten)]
    target: ImportTargetFlags,

    #[command(flatten)]
    splits: SplitFlags,

    #[command(flatten)]
    incremental: IncrementalFlags,

    #[command(flatten)]
    transport: TransportFlags,

    /// Read TPT's rows from a named pipe instead of a spool file. tdferry doctor tests whether pipes work
    #[arg(long, help_heading = "Transport", requires = "transport")]
    tpt_pipe: bool,

    #[command(flatten)]
    tpt_files: TptFileFlags,

    #[command(flatten)]
    pub run: RunFlags,

    #[command(flatten)]
    pub transfer: TransferFlags,

    /// Read only the splits that an interrupted run of this job did not finish
    #[arg(long, help_heading = "Execution")]
    resume: bool,

    /// Read the files back and compare them with the database before the commit
    #[arg(long, help_heading = "Execution")]
    validate: bool,
}

/// Makes `connect_flag` optional, with an empty value, if `--from-tpt-file` is given.
fn make_optional_for_tpt_files(connect_flag: Arg) -> Arg {
    connect_flag.required(false).required_unless_present("from_tpt_file").default_value_if(
        "from_tpt_file",
        ArgPredicate::IsPresent,
        "",
    )
}

impl ImportFlags {
    /// Returns true if the import loads a Hive table.
    pub fn is_hive_import(&self) -> bool {
        self.target.hive_import || self.table.hive.is_hcatalog()
    }

    /// Returns the name of the table, the path of the TPT files, or `query`, for logs and reports.
    pub fn format_subject(&self) -> String {
        match &self.tpt_files.from_tpt_file {
            Some(path) if self.table.source.table.is_none() => path.clone(),
            _ => self.table.source.format_name(),
        }
    }

    /// Returns the import job. This may prompt for a password.
    ///
    /// `planned_run_id` is the run id that `tdferry plan` assigned, or `None` if there is no existing plan.
    pub fn to_job(&self, environment: &HadoopEnvironment, planned_run_id: Option<&RunId>) -> Result<ImportJob> {
        let mut options = self.transfer.to_options(&self.run, planned_run_id);
        options.limits.max_file_bytes = self.target.max_file_size;

        if self.target.hive_overwrite && !self.is_hive_import() {
            return Err(Error::new_usage("--hive-overwrite requires --hive-import")
                .with_hint("--delete-target-dir replaces a plain directory."));
        }
        let incremental = self.incremental.to_options()?;
        let merge_key = parse_name_list("--merge-key", self.incremental.merge_key.as_deref())?.unwrap_or_default();
        let tpt_files = self.tpt_files.to_source()?;
        let transport = self.transport.to_import_transport(
            self.tpt_pipe,
            self.run.num_mappers,
            self.run.resolve_temp_directory(),
        )?;

        let mut table_flags = self.table.clone();
        if let Some(tpt_files) = &tpt_files {
            table_flags.source.table.get_or_insert(TableName { database: None, table: tpt_files.table.name.clone() });
        }
        let mut table = table_flags.to_spec(self.resolve_hive_usage(), environment)?;
        if let Some(connection) = &mut table.connection {
            connection.query_band.set_default_run_id(&options.run_id.to_string());
        }

        Ok(ImportJob {
            destination: self.resolve_destination(&table)?,
            table,
            splitting: self.splits.to_options(self.run.num_mappers),
            transport,
            tpt_files,
            directory_mode: self.target.to_write_mode(),
            hive_import: self.is_hive_import(),
            hive_overwrite: self.target.hive_overwrite,
            options,
            incremental,
            merge_key,
            should_resume: self.resume,
            should_validate: self.validate,
        })
    }

    fn resolve_hive_usage(&self) -> HiveUsage {
        if self.is_hive_import() {
            HiveUsage::Table
        } else if self.target.for_hive {
            HiveUsage::FilesOnly
        } else if self.table.hive.ddl_file.is_some() {
            HiveUsage::Table
        } else {
            HiveUsage::Disabled
        }
    }

    /// Returns the directory that the flags specify, or `None` if the Hive table's location applies.
    fn resolve_destination(&self, table: &TableSpec) -> Result<Option<Destination>> {
        if let Some(directory) = &self.target.target_dir {
            return Ok(Some(Destination::Directory(directory.clone())));
        }

        let has_table_name =
            table.uses_hive_text_rules || matches!(table.selection.source, SourceRelation::Table { .. });
        if !has_table_name {
            return Err(Error::new_usage("a query has no default target directory").with_hint("Add --target-dir."));
        }

        Ok(match &self.target.warehouse_dir {
            Some(directory) => Some(Destination::Warehouse(directory.clone())),
            None if self.is_hive_import() => None,
            None => Some(Destination::Warehouse(".".into())),
        })
    }
}

/// The flags for the target of an import and its write mode.
#[derive(Args, Clone)]
#[command(next_help_heading = "Target")]
struct ImportTargetFlags {
    /// The directory to create [default: a directory in --warehouse-dir, or the location of the Hive table]
    #[arg(long, value_name = "DIR", conflicts_with = "warehouse_dir")]
    target_dir: Option<String>,

    /// The parent of a target directory that is named after the table [default: the HDFS home directory, or the working
    /// directory]
    #[arg(long, value_name = "DIR")]
    warehouse_dir: Option<String>,

    /// Replace the target directory. The old files are deleted after the new files are committed
    #[arg(long, conflicts_with = "append")]
    delete_target_dir: bool,

    /// Add files to the target directory, if the format and columns match
    #[arg(long)]
    append: bool,

    /// Start a new file when the current file reaches about this size
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "512MiB")]
    max_file_size: u64,

    /// Load a Hive table, and create it if it does not exist. Without a metastore, write the DDL next to the files
    #[arg(long, help_heading = "Hive")]
    hive_import: bool,

    /// Write text files by Hive's rules, without creating a table
    #[arg(long, help_heading = "Hive")]
    for_hive: bool,

    /// Replace the Hive table's rows, or only those of the partitions that receive new rows
    #[arg(long, help_heading = "Hive", conflicts_with = "append")]
    hive_overwrite: bool,
}

impl ImportTargetFlags {
    fn to_write_mode(&self) -> WriteMode {
        if self.append {
            WriteMode::Append
        } else if self.delete_target_dir {
            WriteMode::Overwrite
        } else {
            WriteMode::Create
        }
    }
}

/// The flags that divide the source into splits.
#[derive(Args, Clone)]
#[command(next_help_heading = "Splitting")]
struct SplitFlags {
    /// The split key: a column, an expression, or several columns for hash splits [default: the primary index or key]
    #[arg(long, value_name = "SQL")]
    split_by: Option<String>,

    /// The split method: hash, value, partition or amp [default: hash on Teradata, otherwise value]
    #[arg(long, value_name = "METHOD")]
    split_method: Option<SplitMethod>,

    /// The number of splits, each of which is retried separately [default: one for each mapper]
    #[arg(long, value_name = "N")]
    splits: Option<usize>,

    /// A query for the minimum and maximum key, which sets the ranges of value splits. Rows outside the bounds are
    /// still read
    #[arg(long, value_name = "SQL")]
    boundary_query: Option<String>,
}

impl SplitFlags {
    fn to_options(&self, mapper_count: usize) -> SplitOptions {
        SplitOptions {
            max_split_count: self.splits.unwrap_or(mapper_count),
            method: self.split_method,
            key: self.split_by.clone(),
            boundary_query: self.boundary_query.clone(),
        }
    }
}

/// The flags that select and merge the rows of an incremental import.
#[derive(Args, Clone)]
#[command(next_help_heading = "Incremental import")]
struct IncrementalFlags {
    /// Import only new rows (append), or new and changed rows (lastmodified)
    #[arg(long, value_name = "MODE", requires = "check_column", ignore_case = true)]
    incremental: Option<IncrementalMode>,

    /// The increasing number, date or timestamp column that identifies new rows
    #[arg(long, value_name = "NAME", requires = "incremental")]
    check_column: Option<String>,

    /// The lower bound of --check-column [default: the watermark of the saved job or of the target]
    #[arg(long, value_name = "VALUE", requires = "incremental", allow_hyphen_values = true)]
    last_value: Option<String>,

    /// Use only --last-value, even if the target then receives duplicate rows
    #[arg(long, requires = "incremental")]
    ignore_watermark: bool,

    /// Replace existing rows with the new rows that have the same values in these columns
    #[arg(long, value_name = "A,B,...")]
    merge_key: Option<String>,
}

/// The values of `--incremental`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "lower")]
enum IncrementalMode {
    Append,
    LastModified,
}

impl IncrementalFlags {
    /// Returns the options of an incremental import, or `None` for a full import.
    fn to_options(&self) -> Result<Option<IncrementalOptions>> {
        if self.last_value.as_ref().is_some_and(|value| value.trim().is_empty()) {
            return Err(Error::new_usage("--last-value is empty")
                .with_hint("Check for an unset shell variable, or omit --last-value."));
        }
        let (Some(mode), Some(check_column)) = (self.incremental, &self.check_column) else {
            return Ok(None);
        };

        Ok(Some(IncrementalOptions {
            is_last_modified: mode == IncrementalMode::LastModified,
            check_column: check_column.clone(),
            last_value: self.last_value.clone(),
            ignores_watermark: self.ignore_watermark,
            saved_watermarks: Default::default(),
        }))
    }
}
