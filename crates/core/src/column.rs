//! Source columns and their mapping to Hive columns.

use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::{hive_type::HiveType, identifiers, source_type::SourceType, text_format::Reformatter};

/// The metadata of a database column.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceColumn {
    /// The name in the database, without quotes.
    pub name: String,
    /// The type in the database.
    pub source_type: SourceType,
    /// The column's comment in the database catalog.
    pub comment: Option<String>,
}

/// A source column with the name and type that it has in Hive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// The column that supplies the values.
    pub source: SourceColumn,
    /// The name in Hive.
    pub name: String,
    /// The type in Hive.
    pub hive_type: HiveType,
    /// If true, a timestamp that is converted to text has Sqoop's format instead of the database's.
    #[serde(rename = "follows_sqoop")]
    pub uses_sqoop_timestamp_format: bool,
    /// The date and time patterns and the time zone conversion to apply to each value.
    #[serde(rename = "restyle")]
    pub reformatter: Option<Reformatter>,
}

impl Column {
    /// Creates a column with its default Hive name and type, and no comment.
    pub fn new(name: &str, source_type: SourceType) -> Self {
        SourceColumn { name: name.into(), source_type, comment: None }.into()
    }
}

impl From<SourceColumn> for Column {
    fn from(source: SourceColumn) -> Self {
        Self {
            name: identifiers::to_hive_column_name(&source.name),
            hive_type: source.source_type.to_default_hive_type(),
            uses_sqoop_timestamp_format: false,
            reformatter: None,
            source,
        }
    }
}

/// Returns the schema of batches that contain `columns`. Every field is nullable.
pub fn build_arrow_schema(columns: &[Column]) -> SchemaRef {
    let fields: Vec<_> =
        columns.iter().map(|column| Field::new(&column.name, column.hive_type.to_arrow_type(), true)).collect();

    Arc::new(Schema::new(fields))
}
