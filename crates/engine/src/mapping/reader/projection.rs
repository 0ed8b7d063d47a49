//! Derives the fields to decode, and their types, from a column mapping.

use tdferry_core::{HiveType, Result, SourceType, identifiers};
use tdferry_database::TargetColumn;
use tdferry_formats::read::{FileField, ProjectedField};
use tdferry_table::scan::{DataFile, FileSchema};

use super::format_detection::{DetectedFormat, has_placeholder_names};
use crate::mapping::column_mapper::{ColumnMapper, MappedColumn, ValueOrigin, build_nested_field_error};

/// The assumed scale of a NUMBER in an untyped file.
const DEFAULT_NUMBER_SCALE: u8 = 18;

/// The source and the declared type of a column's values.
#[derive(Clone)]
pub struct ColumnSource {
    /// The type of the values according to a table, a manifest or the file.
    pub declared_type: Option<HiveType>,
    pub(super) values: ColumnValues,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum ColumnValues {
    /// The values of the projected field at this index.
    Projected(usize),
    /// The same value in every row: a partition value, or NULL for a column of a table that the file lacks.
    Constant(Option<String>),
}

impl ColumnSource {
    /// Returns the source for the projected field at `index`, which has no declared type.
    pub fn from_untyped_field(index: usize) -> Self {
        Self { declared_type: None, values: ColumnValues::Projected(index) }
    }

    /// Returns the source for the value that `input` has for the partition key at `key_index`.
    pub(super) fn from_partition_key(input: &DataFile, partition_keys: &[FileField], key_index: usize) -> Self {
        Self {
            declared_type: partition_keys[key_index].hive_type,
            values: ColumnValues::Constant(input.partition_values[key_index].clone()),
        }
    }

    /// Returns true if every row has the same value, as for a partition key.
    pub fn is_constant(&self) -> bool {
        matches!(self.values, ColumnValues::Constant(_))
    }
}

/// The fields to decode from a file, and the columns to which they are mapped.
pub(super) struct Projection {
    /// The source of each mapped column.
    pub column_sources: Vec<ColumnSource>,
    /// The fields to decode. It is never empty.
    pub projected_fields: Vec<ProjectedField>,
    /// The type of every field, including those that are not decoded.
    pub field_types: Vec<HiveType>,
}

/// Returns the projection of `input` for the columns of `mapping`.
pub(super) fn build_projection(
    input: &DataFile,
    format: &DetectedFormat,
    mapper: &ColumnMapper<'_>,
    mapping: &[MappedColumn],
) -> Result<Projection> {
    let stored_fields = format.stored_fields.as_deref();
    let declared_fields = format.file_fields.as_named().or(stored_fields);
    let has_types = input.schema.is_some() || stored_fields.is_some();
    let table_schema = input.schema.as_deref().filter(|schema| schema.is_from_catalog);
    let stored_indices = table_schema.zip(stored_fields).map(|(schema, fields)| match_table_columns(schema, fields));

    let mut field_types = match declared_fields {
        Some(fields) => fields.iter().map(|field| field.hive_type.unwrap_or(HiveType::Binary)).collect(),
        None => vec![HiveType::String; mapper.list_positional_columns().len()],
    };
    let mut column_sources = Vec::new();
    let mut projected_fields = Vec::new();

    for mapped in mapping {
        let field_index = match mapped.origin {
            ValueOrigin::Field(field_index) => field_index,
            ValueOrigin::PartitionKey(key_index) => {
                column_sources.push(ColumnSource::from_partition_key(input, mapper.partition_keys, key_index));
                continue;
            }
        };

        let declared_field = declared_fields.map(|fields| &fields[field_index]);
        let stored_index = stored_indices.as_ref().map_or(Some(field_index), |indices| indices[field_index]);
        let stored_field = stored_fields.zip(stored_index).map(|(fields, index)| &fields[index]);
        if let Some(field) = declared_field.into_iter().chain(stored_field).find(|field| field.hive_type.is_none()) {
            return Err(build_nested_field_error(&field.name));
        }

        let column = &mapper.target.columns[mapped.column_index];
        let declared_type = if has_types {
            declared_field.and_then(|field| field.hive_type)
        } else {
            field_types[field_index] = infer_stored_type(column);
            None
        };

        let values = if let Some(stored_index) = stored_index {
            let keeps_instant = matches!(column.source_type, SourceType::ZonedTimestamp(_));
            projected_fields.push(ProjectedField { field_index: stored_index, should_keep_utc: keeps_instant });
            ColumnValues::Projected(projected_fields.len() - 1)
        } else {
            ColumnValues::Constant(None)
        };
        column_sources.push(ColumnSource { declared_type, values });
    }

    // Rows can only be counted by decoding some field.
    if projected_fields.is_empty() {
        let flat_index = stored_fields.unwrap_or_default().iter().position(|field| field.hive_type.is_some());
        projected_fields.push(ProjectedField { field_index: flat_index.unwrap_or(0), should_keep_utc: false });
    }

    Ok(Projection { column_sources, projected_fields, field_types })
}

/// Returns the index of the matching field in `stored_fields` for each column of `table_schema`.
fn match_table_columns(table_schema: &FileSchema, stored_fields: &[FileField]) -> Vec<Option<usize>> {
    let columns = &table_schema.columns;

    if table_schema.is_positional || has_placeholder_names(stored_fields) {
        return (0..columns.len()).map(|index| (index < stored_fields.len()).then_some(index)).collect();
    }

    let stored_names = stored_fields.iter().map(|field| field.name.as_str());
    columns.iter().map(|column| identifiers::find_index(&column.name, stored_names.clone())).collect()
}

/// Returns the type that Sqoop or Hive would use to store `column`, for an untyped file.
fn infer_stored_type(column: &TargetColumn) -> HiveType {
    match column.source_type {
        SourceType::Number => HiveType::Decimal { precision: HiveType::MAX_PRECISION, scale: DEFAULT_NUMBER_SCALE },
        _ => column.get_batch_type(),
    }
}
