//! The reject files of an import: one JSON object for each bad row, with its values and the reasons.

use std::{
    io::{self, Write},
    path::Path,
};

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use serde_json::{Map, Value, json};
use tdferry_core::{BadValue, Context, Error, ErrorKind, HiveType, Result, render::ColumnView};
use tdferry_storage::{Location, Storage, ignore_not_found};
use tdferry_table::{HiddenFile, WriteSpec};

use super::limit::RejectLimit;

/// The prefix of a reject file's name. In a target directory, a leading underscore makes the file hidden.
pub(crate) const FILE_PREFIX: &str = "rejected-";
const COPY_CHUNK_BYTES: u64 = 8 << 20;

/// Describes the bad values of an import's batches.
pub(crate) struct BadValueFormatter<'a> {
    /// The source table's name, or "the query".
    pub source_name: &'a str,
    pub spec: &'a WriteSpec,
}

impl BadValueFormatter<'_> {
    /// Returns the error for `bad_value`, whose row has exceeded `limit`.
    pub fn build_limit_error(&self, bad_value: &BadValue, limit: &RejectLimit<'_>) -> Error {
        let column_name = &self.spec.columns[bad_value.column_index].source.name;

        Error::new_failed(format!(
            "column {column_name} of {}: {} {}",
            self.source_name,
            bad_value.format_for_message(),
            bad_value.reason
        ))
        .with_hint(format!("{} {}", self.build_hint(bad_value), limit.build_hint()))
    }

    /// Writes each row of `batch` that contains one of `bad_values`, which are sorted by row. Returns the valid rows.
    pub fn write_rejected_rows(
        &self,
        batch: &RecordBatch,
        bad_values: &[BadValue],
        output: &mut dyn Write,
    ) -> Result<RecordBatch> {
        let mut is_valid = vec![true; batch.num_rows()];
        let mut lines = String::new();

        for row_values in bad_values.chunk_by(|first, second| first.row_index == second.row_index) {
            is_valid[row_values[0].row_index] = false;
            lines += &format!("{}\n", self.format_row(batch, row_values));
        }
        output.write_all(lines.as_bytes())?;

        filter_record_batch(batch, &BooleanArray::from(is_valid))
            .map_err(|error| Error::from_source(ErrorKind::Failed, error))
    }

    /// Formats the row of `batch` that contains `row_values` as JSON.
    fn format_row(&self, batch: &RecordBatch, row_values: &[BadValue]) -> Value {
        let row_index = row_values[0].row_index;

        let mut fields = Map::new();
        for (column_index, (column, array)) in self.spec.columns.iter().zip(batch.columns()).enumerate() {
            let text = match row_values.iter().find(|value| value.column_index == column_index) {
                Some(bad_value) => bad_value.text.clone(),
                None => {
                    array.is_valid(row_index).then(|| ColumnView::new(array, column.hive_type).format_value(row_index))
                }
            };
            fields.insert(column.source.name.clone(), text.into());
        }

        let mut errors = Vec::new();
        for bad_value in row_values {
            errors.push(json!({
                "column": self.spec.columns[bad_value.column_index].source.name,
                "reason": format!("The value {}.", bad_value.reason),
                "remedy": self.build_hint(bad_value),
            }));
        }
        json!({ "errors": errors, "row": fields })
    }

    fn build_hint(&self, bad_value: &BadValue) -> String {
        let column = &self.spec.columns[bad_value.column_index];

        if let Some(hint) = bad_value.hint {
            hint.to_owned()
        } else if self.spec.format.is_declared {
            format!("A table in which {} is {} can store the value.", column.name, HiveType::String)
        } else {
            format!("--map-column-hive {}={} preserves the value.", column.source.name, HiveType::String)
        }
    }
}

/// Copies `files` from `source` into `directory` on `destination`, replacing files of the same names.
pub(crate) fn copy_files(
    files: &[HiddenFile],
    source: &dyn Storage,
    destination: &dyn Storage,
    directory: &Path,
) -> io::Result<()> {
    for file in files {
        let destination_path = directory.join(&file.name);
        destination.prepare_directory(directory)?;
        // A failed run with the same id may have left a copy.
        destination.delete_recursively(&destination_path)?;

        let input = source.open_file(&file.staged_path)?;
        let mut output = destination.create_file(&destination_path)?;
        for start_offset in (0..input.get_length()).step_by(COPY_CHUNK_BYTES as usize) {
            output.write_all(&input.read_range(start_offset..start_offset + COPY_CHUNK_BYTES)?)?;
        }
        output.close()?;
    }
    Ok(())
}

/// Copies the hidden reject files of `target` to `staging_path`, to preserve them when a merge replaces `target`.
pub(crate) fn stage_earlier_files(
    storage: &dyn Storage,
    target: &Location,
    staging_path: &Path,
) -> Result<Vec<HiddenFile>> {
    let entries = ignore_not_found(storage.list_directory(&target.path)).context(|| format!("cannot read {target}"))?;

    let mut files = Vec::new();
    for entry in entries.unwrap_or_default() {
        if let Some(name) = entry.name.to_str().and_then(|name| name.strip_prefix('_'))
            && name.starts_with(FILE_PREFIX)
        {
            files.push(HiddenFile { staged_path: target.path.join(&entry.name), name: name.to_owned() });
        }
    }
    copy_files(&files, storage, storage, staging_path)?;

    for file in &mut files {
        file.staged_path = staging_path.join(&file.name);
    }
    Ok(files)
}
