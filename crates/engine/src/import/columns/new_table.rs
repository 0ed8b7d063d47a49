//! The names and types that the source's columns have in a new table.

use std::collections::HashMap;

use tdferry_core::{Column, Error, Result, SourceColumn, identifiers};
use tdferry_formats::FileFormat;

use crate::import::job::TableSpec;

/// Returns one column for each of `source_columns`, renamed to `target_names` if that is `Some`.
///
/// Type precedence, highest first: `--map-column-hive`, the explicit schema, the default type.
pub(super) fn build_new_table_columns(
    spec: &TableSpec,
    format: &FileFormat,
    source_columns: &[SourceColumn],
    target_names: Option<&[String]>,
) -> Result<Vec<Column>> {
    let mut columns: Vec<_> = source_columns.iter().cloned().map(Column::from).collect();
    for (column, name) in columns.iter_mut().zip(target_names.unwrap_or_default()) {
        column.name.clone_from(name);
    }
    for column in &mut columns {
        format.adapt_column(column);
    }

    apply_schema_types(spec, &mut columns);
    check_column_names(&columns)?;
    apply_type_overrides(spec, source_columns, &mut columns)?;

    for column in &mut columns {
        column.hive_type = format.get_declared_type(column.hive_type);
    }
    Ok(columns)
}

/// Applies the schema types of `spec` to `columns`. Partition keys are not matched against the schema later.
fn apply_schema_types(spec: &TableSpec, columns: &mut [Column]) {
    for (name, hive_type) in spec.column_names.schema.as_deref().unwrap_or_default() {
        let hive_name = identifiers::to_hive_column_name(name);

        for column in &mut *columns {
            if column.name == hive_name && column.source.source_type.is_convertible_to(*hive_type) {
                column.hive_type = *hive_type;
            }
        }
    }
}

/// Fails if a column has no name, or if two columns have the same Hive name.
fn check_column_names(columns: &[Column]) -> Result<()> {
    let mut source_names_by_hive_name = HashMap::new();

    for (column_number, Column { name, source, .. }) in (1..).zip(columns) {
        if name.is_empty() {
            return Err(
                Error::new_usage(format!("column {column_number} has no name")).with_hint("Name the column with AS.")
            );
        }
        if let Some(first_name) = source_names_by_hive_name.insert(name, &source.name) {
            return Err(Error::new_usage(format!(
                "the columns {first_name:?} and {:?} would both be {name} in Hive",
                source.name
            ))
            .with_hint("Omit one of the columns with --columns, or rename it with AS in a --query."));
        }
    }
    Ok(())
}

/// Applies `--map-column-hive`, which may name a column by its source name or by its Hive name.
fn apply_type_overrides(spec: &TableSpec, source_columns: &[SourceColumn], columns: &mut [Column]) -> Result<()> {
    let mut is_overridden = vec![false; columns.len()];

    for (requested_name, hive_type) in &spec.type_overrides {
        let index = identifiers::find_index(requested_name, source_columns.iter().map(|column| column.name.as_str()))
            .or_else(|| identifiers::find_index(requested_name, columns.iter().map(|column| column.name.as_str())));
        let Some(index) = index else {
            let source = &spec.selection.source;
            return Err(source.build_unknown_column_error("--map-column-hive", requested_name, source_columns));
        };

        let SourceColumn { name, source_type, .. } = &source_columns[index];
        if is_overridden[index] && columns[index].hive_type != *hive_type {
            return Err(Error::new_usage(format!("--map-column-hive specifies two types for {name}")));
        }
        if !source_type.is_convertible_to(*hive_type) {
            let default_type = source_type.to_default_hive_type();
            return Err(Error::new_usage(format!(
                "--map-column-hive cannot map {name} from {source_type} to {hive_type}"
            ))
            .with_hint(format!("Remove the mapping to use {default_type}, or map the column to STRING.")));
        }

        is_overridden[index] = true;
        columns[index].hive_type = *hive_type;
    }
    Ok(())
}
