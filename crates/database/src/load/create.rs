//! Creates a target table whose column types are inferred from the input files.

use tdferry_core::{HiveType, Result};

use crate::{dialect::SqlDialect, session::Session, table_name::TableName};

/// Teradata's maximum length of a VARCHAR with the character set UNICODE.
const MAX_VARCHAR_LENGTH: usize = 32_000;
/// Teradata's maximum length of a VARBYTE.
const MAX_VARBYTE_LENGTH: usize = 64_000;
/// The minimum length of a column whose length is inferred from its values.
const MIN_INFERRED_LENGTH: usize = 256;

/// A column of a table to create.
pub struct NewColumn {
    /// The column's name.
    pub name: String,
    /// The type of the input values.
    pub hive_type: HiveType,
    /// The length of the longest input value.
    pub max_value_length: usize,
}

impl NewColumn {
    fn choose_sql_type(&self, dialect: SqlDialect) -> String {
        if dialect == SqlDialect::Teradata
            && let Some(teradata_type) = self.choose_teradata_type()
        {
            return teradata_type;
        }

        match self.hive_type {
            HiveType::Binary if dialect == SqlDialect::Postgres => "BYTEA".into(),
            HiveType::Binary => "BLOB".into(),
            HiveType::String => "TEXT".into(),
            HiveType::TinyInt => "SMALLINT".into(),
            HiveType::Int => "INTEGER".into(),
            HiveType::Float => "REAL".into(),
            HiveType::Double => "DOUBLE PRECISION".into(),
            HiveType::Timestamp => "TIMESTAMP(6)".into(),
            hive_type => hive_type.to_string(),
        }
    }

    /// Returns the type on Teradata, or `None` if it is the same as on other databases.
    fn choose_teradata_type(&self) -> Option<String> {
        const TEXT_ATTRIBUTES: &str = "CHARACTER SET UNICODE CASESPECIFIC";

        Some(match self.hive_type {
            HiveType::Boolean | HiveType::TinyInt => "BYTEINT".into(),
            HiveType::Float | HiveType::Double => "FLOAT".into(),
            HiveType::Char(length) if self.max_value_length <= length as usize => {
                format!("CHAR({length}) {TEXT_ATTRIBUTES}")
            }
            HiveType::Varchar(length) if (self.max_value_length..=MAX_VARCHAR_LENGTH).contains(&(length as usize)) => {
                format!("VARCHAR({length}) {TEXT_ATTRIBUTES}")
            }
            hive_type if hive_type.is_text() && self.max_value_length <= MAX_VARCHAR_LENGTH => {
                format!("VARCHAR({}) {TEXT_ATTRIBUTES}", self.infer_length(MAX_VARCHAR_LENGTH))
            }
            hive_type if hive_type.is_text() => "CLOB CHARACTER SET UNICODE".into(),
            HiveType::Binary if self.max_value_length <= MAX_VARBYTE_LENGTH => {
                format!("VARBYTE({})", self.infer_length(MAX_VARBYTE_LENGTH))
            }
            _ => return None,
        })
    }

    /// Returns a column length of at most `max_length`, with a margin for longer values in later loads.
    fn infer_length(&self, max_length: usize) -> usize {
        (2 * self.max_value_length).next_power_of_two().clamp(MIN_INFERRED_LENGTH, max_length)
    }
}

/// Returns the statement that creates the table `name`. `primary_index` may be empty, and applies only to Teradata.
pub fn build_create_table_sql(
    dialect: SqlDialect,
    name: &TableName,
    columns: &[NewColumn],
    primary_index: &[String],
) -> String {
    let column_definitions: Vec<_> = columns
        .iter()
        .map(|column| format!("{} {}", dialect.quote_identifier(&column.name), column.choose_sql_type(dialect)))
        .collect();
    let table_definition = format!("TABLE {} (\n  {}\n)", name.to_sql(dialect), column_definitions.join(",\n  "));

    if dialect != SqlDialect::Teradata {
        return format!("CREATE {table_definition}");
    }
    if primary_index.is_empty() {
        return format!("CREATE MULTISET {table_definition} NO PRIMARY INDEX");
    }

    let index_columns: Vec<_> = primary_index.iter().map(|name| dialect.quote_identifier(name)).collect();
    format!("CREATE MULTISET {table_definition} PRIMARY INDEX ({})", index_columns.join(", "))
}

/// Drops the table `name` unless it has rows, which another job may have loaded since the table was created.
pub fn drop_if_empty(session: &Session, name: &TableName) -> Result<()> {
    let table = name.to_sql(session.dialect);

    if session.query_integer(&format!("SELECT CAST(COUNT(*) AS BIGINT) FROM {table}"))? == 0 {
        session.run_sql(&format!("DROP TABLE {table}"))?;
    }
    Ok(())
}
