//! Derives the table that `--create-table` creates from the schema and the values of the input files.

use arrow_array::{ArrayRef, cast::AsArray};
use tdferry_core::{CancellationToken, Context, Error, HiveType, Result, identifiers};
use tdferry_database::{
    SqlDialect, TargetColumn, TargetTable,
    load::{LoadMode, NewColumn},
};
use tdferry_formats::read::FileField;
use tdferry_table::scan::TableScan;

use super::{columns::resolve_columns, input_mapping::InputMapping, job::ExportJob};
use crate::mapping::{build_nested_field_error, get_nearest_source_type, reader};

/// The definition of a table that does not exist yet.
pub struct NewTable {
    /// The columns, in order.
    pub columns: Vec<NewColumn>,
    /// The names of the update key columns, which form the table's index. Empty for an insert.
    pub index_columns: Vec<String>,
    /// An approximation of the table's catalog entry, which is sufficient for planning.
    pub provisional_target: TargetTable,
}

/// Infers the definition of a table that can store the rows of `inputs`.
///
/// String and binary types have no declared length, so for Teradata the files are scanned for the maximum lengths.
pub fn infer_table_definition(
    job: &ExportJob,
    inputs: &TableScan,
    dialect: SqlDialect,
    cancellation: &CancellationToken,
) -> Result<NewTable> {
    let mut columns = Vec::new();
    for FileField { name, hive_type } in select_fields(job, inputs)? {
        let hive_type = hive_type.ok_or_else(|| build_nested_field_error(&name)).context(|| inputs.name.as_str())?;
        columns.push(NewColumn { name, hive_type, max_value_length: 0 });
    }

    let target_columns = columns
        .iter()
        .map(|column| TargetColumn::new(column.name.clone(), get_nearest_source_type(column.hive_type)))
        .collect();
    let target = TargetTable::new(job.table.clone(), dialect, target_columns);
    let load_columns = resolve_columns(job, inputs, &target)?;

    let has_variable_length = |column: &NewColumn| column.hive_type.is_text() || column.hive_type == HiveType::Binary;
    if dialect == SqlDialect::Teradata && columns.iter().any(has_variable_length) {
        measure_value_lengths(inputs, &load_columns.input_mapping, &target, &mut columns, cancellation)?;
    }

    let index_columns = if let LoadMode::Update { key, .. } = load_columns.mode { key } else { Vec::new() };
    Ok(NewTable { columns, index_columns, provisional_target: target })
}

/// Returns the fields of the first file and the partition keys, filtered by `--columns` if it is set.
fn select_fields(job: &ExportJob, inputs: &TableScan) -> Result<Vec<FileField>> {
    let schema = match inputs.files.first() {
        Some(file) => reader::read_fields(file).context(|| &file.location)?,
        None => None,
    };
    let Some(mut fields) = schema else {
        return Err(Error::new_failed(format!("{} has no schema from which to create {}", inputs.name, job.table))
            .with_hint("Create the table first, or export a Hive table or ORC, Parquet or Avro files."));
    };

    let file_field_count = fields.len();
    for key in &inputs.partition_keys {
        if !fields[..file_field_count].iter().any(|field| identifiers::eq_ignore_case(&field.name, &key.name)) {
            fields.push(key.clone());
        }
    }

    let Some(requested_names) = &job.columns else {
        return Ok(fields);
    };
    let field_names = || fields.iter().map(|field| field.name.as_str());
    // If `requested_names` has a name for every file field, it may rename the fields by position.
    let can_rename = requested_names.len() >= file_field_count;

    let mut selected_fields = Vec::with_capacity(requested_names.len());
    for (position, name) in requested_names.iter().enumerate() {
        let field_index = match identifiers::find_normalized_index(name, field_names()) {
            Some(index) => index,
            None if can_rename && position < file_field_count => position,
            None => {
                return Err(Error::new_usage(format!("{} has no field {name}", inputs.name))
                    .with_hint(identifiers::suggest_names(name, field_names())));
            }
        };
        selected_fields.push(FileField { name: name.clone(), ..fields[field_index] });
    }
    Ok(selected_fields)
}

/// Reads all of `inputs`, and sets the `max_value_length` of each of `columns`.
fn measure_value_lengths(
    inputs: &TableScan,
    input_mapping: &InputMapping,
    target: &TargetTable,
    columns: &mut [NewColumn],
    cancellation: &CancellationToken,
) -> Result<()> {
    for file in &inputs.files {
        let reader = input_mapping.open_reader(file, target)?;

        let result = reader.read_batches(0..file.length(), &mut |batch| {
            for (array, &column_index) in batch.arrays.iter().zip(&reader.column_indices) {
                let column = &mut columns[column_index];
                column.max_value_length = column.max_value_length.max(find_max_length(array).unwrap_or(0));
            }
            cancellation.check_cancelled()
        });
        result.context(|| &file.location)?;
    }
    Ok(())
}

/// Returns the length of the longest string in UTF-16 code units, or of the longest binary value in bytes.
fn find_max_length(array: &ArrayRef) -> Option<usize> {
    if let Some(texts) = array.as_string_opt::<i32>() {
        let count_code_units = |text: &str| if text.is_ascii() { text.len() } else { text.encode_utf16().count() };
        return texts.iter().flatten().map(count_code_units).max();
    }

    array.as_binary_opt::<i32>()?.iter().flatten().map(<[u8]>::len).max()
}
