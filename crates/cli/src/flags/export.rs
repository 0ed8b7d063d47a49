//! The flags of `export`, and their conversion to a job.

use clap::{Args, ValueEnum};
use tdferry_core::{Error, Result};
use tdferry_database::{TableName, load::LoadMode, split_identifiers};
use tdferry_engine::{
    export::{ExportInput, ExportJob, StagingOptions},
    mapping::{FieldSelection, InputOptions, json::JsonMapping},
};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_table::RunId;
use tdferry_tpt::job::TptOperator;

use super::{
    connection::ConnectionFlags,
    input::InputFlags,
    json::JsonFlags,
    run::{RunFlags, TransferFlags},
    table_source::TableSourceFlags,
    tpt::TransportFlags,
};
use crate::value_parsers::parse_name_list;

/// The flags of `export`.
#[derive(Args, Clone)]
pub struct ExportFlags {
    #[command(flatten)]
    pub connection: ConnectionFlags,

    #[command(flatten)]
    source: TableSourceFlags,

    #[command(flatten)]
    target: ExportTargetFlags,

    #[command(flatten)]
    input: InputFlags,

    /// Read each line as a JSON record (jsonl), or as a record with metadata from a listener's files or dead letters
    /// (messages)
    #[arg(long, value_name = "NAME", help_heading = "JSON", ignore_case = true)]
    #[arg(conflicts_with_all = ["hive_table", "create_table", "source_columns", "field_names"])]
    input_format: Option<InputFormat>,

    #[command(flatten)]
    json: JsonFlags,

    #[command(flatten)]
    staging: StagingFlags,

    #[command(flatten)]
    transport: TransportFlags,

    /// The TPT operator: load (FastLoad), or stream (TPump), which needs no load slot [default: load]
    #[arg(long, value_name = "NAME", help_heading = "Transport", requires = "transport", ignore_case = true)]
    load_operator: Option<LoadOperator>,

    #[command(flatten)]
    pub run: RunFlags,

    #[command(flatten)]
    pub transfer: TransferFlags,
}

/// The values of `--input-format`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum InputFormat {
    Jsonl,
    Messages,
}

/// The values of `--load-operator`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum LoadOperator {
    Load,
    Stream,
}

impl ExportFlags {
    /// Returns the target table.
    pub fn table(&self) -> &TableName {
        &self.target.table
    }

    /// Returns the files or the Hive table to export.
    pub fn to_input(&self) -> Result<ExportInput> {
        let partition_filter = self.source.to_partition_filter()?;

        Ok(ExportInput { source: self.source.to_source()?, partition_filter })
    }

    /// Returns the export job. This may prompt for a password.
    ///
    /// `planned_run_id` is the run id that `tdferry plan` assigned, or `None` if there is no existing plan.
    pub fn to_job(
        &self,
        environment: &HadoopEnvironment,
        state_directory: Option<String>,
        planned_run_id: Option<&RunId>,
    ) -> Result<ExportJob> {
        let mut connection = self.connection.to_config(environment)?;
        let options = self.transfer.to_options(&self.run, planned_run_id);
        connection.query_band.set_default_run_id(&options.run_id.to_string());

        let operator = match self.load_operator {
            Some(LoadOperator::Stream) => TptOperator::Stream,
            Some(LoadOperator::Load) | None => TptOperator::Load,
        };
        let temp_directory = self.run.resolve_temp_directory();

        Ok(ExportJob {
            transport: self.transport.to_export_transport(
                operator,
                &connection,
                self.run.num_mappers,
                temp_directory,
            )?,
            table: self.target.table.clone(),
            columns: parse_name_list("--columns", self.target.columns.as_deref())?,
            field_selection: self.target.to_field_selection()?,
            input_options: self.to_input_options()?,
            mode: self.target.to_load_mode()?,
            allows_empty: self.target.allow_empty,
            creates_table: self.target.create_table,
            staging: self.staging.to_options()?,
            state_directory,
            allows_duplicates: false,
            options,
            connection,
        })
    }

    /// Returns the input options, including the JSON mapping.
    fn to_input_options(&self) -> Result<InputOptions> {
        let mut options = self.input.to_options();

        let Some(input_format) = self.input_format else {
            if self.json.is_specified() {
                return Err(Error::new_usage(
                    "--json-fields, --data-map and --cut-values require --input-format jsonl",
                ));
            }
            return Ok(options);
        };

        let json_options = self.json.to_options(input_format == InputFormat::Messages)?;
        if json_options.mapping != JsonMapping::Automatic && self.target.columns.is_some() {
            return Err(Error::new_usage("--columns conflicts with the JSON mapping").with_hint("Omit --columns."));
        }

        options.truncates_strings |= json_options.truncates_values;
        options.json = Some(json_options);
        Ok(options)
    }
}

/// The target table of an export, its columns and its write mode.
#[derive(Args, Clone)]
#[command(next_help_heading = "Target")]
struct ExportTargetFlags {
    /// The table to load, as TABLE or DATABASE.TABLE
    #[arg(long, value_name = "NAME")]
    table: TableName,

    /// The columns to load. Unnamed input fields map to them by position [default: all]
    #[arg(long, value_name = "A,B,...")]
    columns: Option<String>,

    /// The input fields to load, in the order of the target columns
    #[arg(long, value_name = "A,B,...")]
    source_columns: Option<String>,

    /// The names of all input fields, for files that store no names
    #[arg(long, value_name = "A,B,...")]
    field_names: Option<String>,

    /// Map fields to columns by position if their counts are equal and their names differ
    #[arg(long)]
    by_position: bool,

    /// Replace the table's rows, in the same transaction
    #[arg(long, conflicts_with = "update_key")]
    truncate: bool,

    /// Let --truncate empty the table when the input has no rows
    #[arg(long)]
    allow_empty: bool,

    /// Update the rows that match on these columns
    #[arg(long, value_name = "A,B,...")]
    update_key: Option<String>,

    /// Whether a row that matches no existing row is skipped or inserted [default: updateonly]
    #[arg(long, value_name = "MODE", requires = "update_key", ignore_case = true)]
    update_mode: Option<UpdateMode>,

    /// Create the table from the input's schema if it does not exist
    #[arg(long)]
    create_table: bool,
}

/// The values of `--update-mode`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "lower")]
enum UpdateMode {
    UpdateOnly,
    AllowInsert,
}

impl ExportTargetFlags {
    fn to_field_selection(&self) -> Result<FieldSelection> {
        Ok(FieldSelection {
            selected_fields: parse_name_list("--source-columns", self.source_columns.as_deref())?,
            field_names: parse_name_list("--field-names", self.field_names.as_deref())?,
            allows_positional_mapping: self.by_position,
        })
    }

    fn to_load_mode(&self) -> Result<LoadMode> {
        Ok(match parse_name_list("--update-key", self.update_key.as_deref())? {
            Some(key) => LoadMode::Update { key, inserts_unmatched: self.update_mode == Some(UpdateMode::AllowInsert) },
            None if self.truncate => LoadMode::Replace,
            None => LoadMode::Insert,
        })
    }
}

/// The staging table of an export.
#[derive(Args, Clone)]
#[command(next_help_heading = "Staging")]
struct StagingFlags {
    /// The database in which to create the staging table [default: the target's database]
    #[arg(long, value_name = "NAME")]
    staging_database: Option<String>,

    /// Keep the staging table after the export, for inspection
    #[arg(long)]
    keep_staging_table: bool,

    /// Stage the rows in this existing empty table, which has the target's columns [default: a new table]
    #[arg(long, value_name = "NAME")]
    staging_table: Option<TableName>,

    /// Delete the rows of --staging-table first
    #[arg(long, requires = "staging_table")]
    clear_staging_table: bool,
}

impl StagingFlags {
    fn to_options(&self) -> Result<StagingOptions> {
        Ok(StagingOptions {
            table: self.staging_table.clone(),
            database: self.staging_database.as_deref().map(parse_database_name).transpose()?,
            clears_table: self.clear_staging_table,
            keeps_table: self.keep_staging_table,
        })
    }
}

/// Parses one identifier, which may be quoted.
fn parse_database_name(text: &str) -> Result<String> {
    match split_identifiers(text, '.')?.as_slice() {
        [name] => Ok(name.clone()),
        _ => Err(Error::new_usage(format!("{text} is not the name of a database; expected one identifier"))),
    }
}
