//! Determines which target columns an export loads, and checks that they include those that its mode requires.

use tdferry_core::{Error, Result};
use tdferry_database::{TargetColumn, TargetTable, load::LoadMode};
use tdferry_table::scan::TableScan;

use super::{input_mapping::InputMapping, job::ExportJob};
use crate::mapping::{check_loadable, find_column_index};

/// The columns that an export loads, and their mapping from the input fields.
pub(super) struct LoadColumns {
    pub input_mapping: InputMapping,
    /// The job's mode, with the key column names normalized to the catalog's spelling.
    pub mode: LoadMode,
    pub columns: Vec<TargetColumn>,
}

/// Matches the fields of `scan` to the columns of `target`.
pub(super) fn resolve_columns(job: &ExportJob, scan: &TableScan, target: &TargetTable) -> Result<LoadColumns> {
    let requested_column_indices =
        job.columns.as_deref().map(|names| find_column_indices(target, names, "--columns")).transpose()?;
    let mode = resolve_mode(&job.mode, target)?;

    let mut input_mapping = InputMapping {
        input_options: job.input_options.clone(),
        field_selection: job.field_selection.clone(),
        limits: job.options.limits,
        partition_keys: scan.partition_keys.clone(),
        optional_key_count: scan.optional_key_count,
        requested_column_indices,
        column_indices: Vec::new(),
    };
    input_mapping.column_indices = input_mapping.find_column_indices(scan, target)?;

    let columns: Vec<TargetColumn> =
        input_mapping.column_indices.iter().map(|&index| target.columns[index].clone()).collect();
    check_loaded_columns(scan, target, &columns, &mode)?;

    Ok(LoadColumns { input_mapping, mode, columns })
}

/// Returns the index in `target` of each of `names`, which were given with `flag`.
fn find_column_indices(target: &TargetTable, names: &[String], flag: &str) -> Result<Vec<usize>> {
    let indices = names.iter().map(|name| find_column_index(target, name, flag)).collect::<Result<Vec<_>>>()?;

    match (1..indices.len()).find(|&position| indices[..position].contains(&indices[position])) {
        Some(position) => Err(Error::new_usage(format!("{flag} specifies {} twice", names[position]))),
        None => Ok(indices),
    }
}

/// Returns `mode` with its key column names normalized to their spelling in `target`.
fn resolve_mode(mode: &LoadMode, target: &TargetTable) -> Result<LoadMode> {
    let LoadMode::Update { key, inserts_unmatched: inserts } = mode else {
        return Ok(mode.clone());
    };

    let key_indices = find_column_indices(target, key, "--update-key")?;
    let key = key_indices.into_iter().map(|index| target.columns[index].name.clone()).collect();
    Ok(LoadMode::Update { key, inserts_unmatched: *inserts })
}

fn check_loaded_columns(
    scan: &TableScan,
    target: &TargetTable,
    columns: &[TargetColumn],
    mode: &LoadMode,
) -> Result<()> {
    if columns.is_empty() {
        return Err(Error::new_failed(format!("{} has no field for any column of {}", scan.name, target.name)));
    }
    let LoadMode::Update { key, inserts_unmatched: inserts } = mode else {
        return check_loadable(target, columns, true);
    };

    if let Some(missing_name) = key.iter().find(|&name| columns.iter().all(|column| column.name != *name)) {
        return Err(Error::new_usage(format!(
            "--update-key specifies {missing_name}, but nothing is loaded into that column"
        ))
        .with_hint("Add the column to the input, or to --columns."));
    }
    if columns.len() == key.len() && !inserts {
        return Err(Error::new_usage("every loaded column is in --update-key, so there is nothing to update")
            .with_hint("Remove a column from --update-key, or specify --update-mode allowinsert."));
    }
    check_loadable(target, columns, *inserts)
}
