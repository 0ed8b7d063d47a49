//! Maps each source column to its Hive name, its Hive type and its position in the target table.

mod matcher;
mod new_table;
#[cfg(test)]
mod tests;

use tdferry_core::{Column, Error, HiveType, Result, SourceColumn, SourceType, identifiers, text_format::TemporalKind};
use tdferry_formats::FileFormat;
use tdferry_table::{metastore::HiveTableSchema, partitioning::PartitionKey};

use self::{
    matcher::{ColumnMatcher, MatchedKey},
    new_table::build_new_table_columns,
};
use super::job::TableSpec;

/// The columns and the partition keys of an import's target.
#[derive(Debug, Default)]
pub struct ColumnLayout {
    /// The columns of the data files in the table's order, followed by the columns that supply partition values.
    pub columns: Vec<Column>,
    /// The partition keys, outermost first.
    pub keys: Vec<PartitionKey>,
    /// The number of trailing data file columns that the existing table does not have yet.
    pub added_column_count: usize,
}

/// Maps `source_columns` to the columns of `existing_table` or, if it is `None`, to those of a new table.
pub fn map_columns(
    spec: &TableSpec,
    format: &FileFormat,
    existing_table: Option<&HiveTableSchema>,
    source_columns: Vec<SourceColumn>,
) -> Result<ColumnLayout> {
    let target_names = resolve_target_names(spec, existing_table, &source_columns)?;
    let candidates = build_new_table_columns(spec, format, &source_columns, target_names.as_deref())?;
    let matcher = ColumnMatcher::new(spec, candidates, target_names.is_some());

    let matched = match existing_table {
        Some(table) => matcher.match_existing_table(table)?,
        None => matcher.match_new_table(format, &source_columns)?,
    };
    let mut columns = matched.file_columns;
    if columns.is_empty() {
        return Err(Error::new_usage(format!("every column is a partition key of {}", spec.hive.table))
            .with_hint("Hive requires at least one column that is not a partition key."));
    }

    let mut keys = Vec::with_capacity(matched.keys.len());
    for MatchedKey { mut key, column } in matched.keys {
        if let Some(column) = column {
            key.column_index = Some(columns.len());
            columns.push(column);
        }
        keys.push(key.validate_type()?);
    }

    for column in &mut columns {
        apply_datetime_formats(spec, format, column);
    }
    warn_about_rounding(&columns, existing_table.is_some());

    Ok(ColumnLayout { columns, keys, added_column_count: matched.added_column_count })
}

/// Returns the target name of each source column, or `None` if the columns are matched by their source names.
fn resolve_target_names(
    spec: &TableSpec,
    existing_table: Option<&HiveTableSchema>,
    source_columns: &[SourceColumn],
) -> Result<Option<Vec<String>>> {
    let options = &spec.column_names;
    let explicit_names: Vec<_> = match (&options.names, &options.schema, existing_table) {
        (Some(names), _, _) => names.iter().collect(),
        (None, Some(schema), _) => schema.iter().map(|(name, _)| name).collect(),
        (None, None, Some(table)) if options.matches_by_position => {
            return Ok(match_names_by_position(spec, table, source_columns));
        }
        (None, None, _) => return Ok(None),
    };

    if explicit_names.len() != source_columns.len() {
        return Err(Error::new_usage(format!(
            "{} has {} column(s), but {} target column(s) are specified",
            spec.selection.source,
            source_columns.len(),
            explicit_names.len()
        ))
        .with_hint(
            "List the same number of columns in --columns (TDCH's -sourcefieldnames) and in --target-columns \
             (-targetfieldnames).",
        ));
    }
    Ok(Some(explicit_names.into_iter().map(|name| identifiers::to_hive_column_name(name)).collect()))
}

/// Returns the names of the columns of `table`, followed by those of its partition keys that have no fixed value.
///
/// Returns `None` if the column counts differ, or if a source column has the name of a column at another index.
fn match_names_by_position(
    spec: &TableSpec,
    table: &HiveTableSchema,
    source_columns: &[SourceColumn],
) -> Option<Vec<String>> {
    let has_fixed_value = |key_name: &str| {
        spec.hive.partitions.iter().any(|(name, value)| value.is_some() && identifiers::eq_ignore_case(name, key_name))
    };
    let dynamic_keys = table.partition_keys.iter().filter(|(key_name, _)| !has_fixed_value(key_name));
    let table_names: Vec<_> = table.columns.iter().chain(dynamic_keys).map(|(name, _)| name.clone()).collect();
    if table_names.len() != source_columns.len() {
        return None;
    }

    for (source_index, source_column) in source_columns.iter().enumerate() {
        let hive_name = identifiers::to_hive_column_name(&source_column.name);
        let table_index = table_names.iter().position(|name| *name == hive_name);
        if table_index.is_some_and(|table_index| table_index != source_index) {
            return None;
        }
    }
    Some(table_names)
}

/// Sets the reformatter that the job's date and time patterns require for `column`.
///
/// For text files without a Hive table, a date or time column with an output pattern is mapped to a string.
fn apply_datetime_formats(spec: &TableSpec, format: &FileFormat, column: &mut Column) {
    let source_type = &column.source.source_type;
    let source_kind = TemporalKind::from_source_type(source_type);

    let has_output_pattern = source_kind.is_some_and(|kind| spec.datetime_formats.output.get_pattern(kind).is_some());
    let is_plain_text = format.dialect().is_some() && !spec.uses_hive_text_rules;
    if has_output_pattern && is_plain_text {
        column.hive_type = HiveType::String;
    }

    let is_character_type =
        matches!(source_type, SourceType::Char(_) | SourceType::Varchar(_) | SourceType::LongText(_));
    if source_kind.is_some() || is_character_type {
        let target_kind = TemporalKind::from_hive_type(column.hive_type);
        column.reformatter = spec.datetime_formats.build_reformatter(source_kind, target_kind);
    }
}

/// Warns about exact numeric columns that are mapped to floating-point types.
fn warn_about_rounding(columns: &[Column], has_existing_table: bool) {
    let rounded_names: Vec<_> = columns
        .iter()
        .filter(|column| column.source.source_type.is_rounded_by(column.hive_type))
        .map(|column| column.source.name.as_str())
        .collect();
    if rounded_names.is_empty() {
        return;
    }

    let reason = if has_existing_table { "the table's types require" } else { "requested" };
    tracing::warn!("Exact numeric values are rounded to floating point, as {reason}, in {}.", rounded_names.join(", "));
}
