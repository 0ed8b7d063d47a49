//! The flags that define a source and the Hive table or files derived from it.

use clap::Args;
use tdferry_core::{Context, Error, ErrorContext, Result};
use tdferry_database::{SourceRelation, SourceSelection, TableName};
use tdferry_engine::import::{ColumnNameOptions, TableSpec};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_table::metastore::table_schema::read_avro_schema_columns;

use super::{
    connection::ConnectionFlags,
    datetime_format::DateTimeFormatFlags,
    format::FormatFlags,
    hive::{HiveFlags, HiveUsage},
};
use crate::value_parsers::{parse_hive_schema, parse_name_list, parse_type_overrides};

/// The placeholder table name for a query source, used if no Hive table or DDL requires a name.
const QUERY_TABLE_NAME: &str = "query_result";

/// The flags that `import` and `create-hive-table` share.
#[derive(Args, Clone)]
pub struct TableFlags {
    #[command(flatten)]
    pub connection: ConnectionFlags,

    #[command(flatten)]
    pub source: SourceFlags,

    #[command(flatten)]
    pub hive: HiveFlags,

    #[command(flatten)]
    format: FormatFlags,

    #[command(flatten)]
    column_names: ColumnNameFlags,

    #[command(flatten)]
    datetime_formats: DateTimeFormatFlags,
}

impl TableFlags {
    /// Returns the table specification. This may prompt for a password.
    pub fn to_spec(&self, hive_usage: HiveUsage, environment: &HadoopEnvironment) -> Result<TableSpec> {
        let selection = self.source.to_selection()?;
        let default_table_name = match &self.source.table {
            Some(name) => Some(name.table.as_str()),
            None if hive_usage == HiveUsage::Table => None,
            None => Some(QUERY_TABLE_NAME),
        };
        let mut format = self.format.to_options()?;

        Ok(TableSpec {
            selection,
            type_overrides: parse_type_overrides(&self.hive.map_column_hive.join(","))?,
            hive: self.hive.to_options(default_table_name, hive_usage, &mut format)?,
            format,
            uses_hive_text_rules: hive_usage.is_enabled(),
            column_names: self.column_names.to_options(environment)?,
            datetime_formats: self.datetime_formats.to_options(),
            // `connection` is resolved last, so that the user is not prompted for a password if another flag is
            // invalid.
            connection: self.connection.to_optional_config(environment)?,
        })
    }
}

/// The flags that map source columns to target columns.
#[derive(Args, Clone)]
#[command(next_help_heading = "Hive")]
struct ColumnNameFlags {
    /// The Hive names of the source columns, in order. Other columns of the table are NULL [default: the source names]
    #[arg(long, value_name = "A,B,...")]
    target_columns: Option<String>,

    /// The columns of a new table or of the files, such as "id INT, day STRING". Source columns map to them by position
    #[arg(long, value_name = "COLUMNS")]
    hive_schema: Option<String>,

    /// An Avro schema that defines the columns of a new table or of the files. Source columns map to them by position
    #[arg(long, value_name = "FILE", conflicts_with = "hive_schema")]
    avro_schema_file: Option<String>,

    /// Map columns by position if the table has the same number of columns under other names
    #[arg(long)]
    by_position: bool,
}

impl ColumnNameFlags {
    fn to_options(&self, environment: &HadoopEnvironment) -> Result<ColumnNameOptions> {
        let names = parse_name_list("--target-columns", self.target_columns.as_deref())?;
        let schema = match (&self.hive_schema, &self.avro_schema_file) {
            (Some(text), _) => Some(parse_hive_schema(text).context(|| ErrorContext::Flag("--hive-schema".into()))?),
            (None, Some(path)) => Some(read_avro_schema_columns(path, environment)?),
            (None, None) => None,
        };

        Ok(ColumnNameOptions { names, schema, matches_by_position: self.by_position })
    }
}

/// The flags that select the rows to read from the database.
#[derive(Args, Clone)]
#[command(next_help_heading = "Source")]
pub struct SourceFlags {
    /// A table or view, as TABLE or DATABASE.TABLE
    #[arg(long, value_name = "NAME", required_unless_present = "query", conflicts_with = "query")]
    pub table: Option<TableName>,

    /// A SELECT statement. To be split, its WHERE clause needs AND $CONDITIONS
    #[arg(short = 'e', long, value_name = "SQL", allow_hyphen_values = true)]
    query: Option<String>,

    /// The columns to read, in order [default: all]
    #[arg(long, value_name = "A,B,...")]
    columns: Option<String>,

    /// Read only the rows of --table that meet this condition
    #[arg(long = "where", value_name = "SQL", conflicts_with = "query", allow_hyphen_values = true)]
    filter: Option<String>,

    /// Take ACCESS locks, which do not wait for writers but may see uncommitted rows
    #[arg(long)]
    relaxed_isolation: bool,
}

impl SourceFlags {
    /// Returns the name of the table, or `query`, for logs and reports.
    pub fn format_name(&self) -> String {
        self.table.as_ref().map_or_else(|| "query".into(), ToString::to_string)
    }

    /// Returns the table or query with its columns and its isolation level.
    pub fn to_selection(&self) -> Result<SourceSelection> {
        // An unset shell variable must not turn a filtered import into a full import.
        if self.filter.as_ref().is_some_and(|filter| filter.trim().is_empty()) {
            return Err(Error::new_usage("--where is empty").with_hint("Omit --where to import every row."));
        }

        let source = match &self.table {
            Some(name) => SourceRelation::Table { name: name.clone(), filter: self.filter.clone() },
            None => SourceRelation::Query(self.query.clone().unwrap_or_default()),
        };
        Ok(SourceSelection {
            column_names: parse_name_list("--columns", self.columns.as_deref())?.unwrap_or_default(),
            relaxed_isolation: self.relaxed_isolation,
            ..SourceSelection::from_source(source)
        })
    }
}
