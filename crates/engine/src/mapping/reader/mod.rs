//! Reads one input file as batches that have an array for each mapped target column.

mod format_detection;
mod open;
mod projection;

use std::{
    iter, mem,
    ops::Range,
    sync::{Arc, OnceLock},
};

use arrow_array::{ArrayRef, StringArray};
use tdferry_core::{Error, Result};
use tdferry_database::TargetColumn;
use tdferry_formats::{
    FormatKind,
    read::{DecodedBatch, FileField, ProjectedField, ReadOptions, ReadRequest, ReadSummary, SourceFile},
};
use tdferry_table::scan::DataFile;

use super::json::{JsonBinding, JsonShredder};
pub(super) use format_detection::HIVE_FIELD_SEPARATOR;
pub use projection::ColumnSource;
use projection::ColumnValues;

/// An open input file, with the options for decoding it and the mapping from its fields to columns.
pub struct MappedFileReader<'a> {
    /// The file that is read.
    pub input: &'a DataFile,
    source: SourceFile,
    /// The options for decoding the file.
    pub options: ReadOptions,
    /// The target indices of the mapped columns, in the order of a batch's arrays.
    pub column_indices: Vec<usize>,
    /// The names of the unmapped fields that the user did not exclude.
    ///
    /// For JSON the names are only known after reading.
    pub unmapped_fields: OnceLock<Vec<String>>,
    /// The source of each mapped column.
    column_sources: Vec<ColumnSource>,
    /// The fields that are decoded. It is never empty.
    projected_fields: Vec<ProjectedField>,
    /// Set if the lines are JSON records, which are read whole and then shredded.
    json_binding: Option<JsonBinding>,
}

/// Returns the fields of `input`, if its table, its manifest or the file itself has their names and types.
pub fn read_fields(input: &DataFile) -> Result<Option<Vec<FileField>>> {
    match &input.schema {
        Some(file_schema) => Ok(Some(file_schema.columns.clone())),
        None => input.open()?.read_fields(),
    }
}

impl MappedFileReader<'_> {
    /// Reorders the columns to match `column_indices`, the mapped columns of the first file.
    ///
    /// Fails if this file maps to a different set of columns. `columns` are all columns of the target.
    pub fn reorder_columns(&mut self, column_indices: &[usize], columns: &[TargetColumn]) -> Result<()> {
        let build_error = |message: String| {
            Error::new_failed(message)
                .with_hint("Export the files separately, or specify the columns common to all files with --columns.")
        };

        let mut column_sources = Vec::with_capacity(column_indices.len());
        for &column_index in column_indices {
            let Some(position) = self.column_indices.iter().position(|&index| index == column_index) else {
                let name = &columns[column_index].name;
                return Err(build_error(format!(
                    "the file has no field for {name}, but the first file has that field"
                )));
            };
            column_sources.push(self.column_sources[position].clone());
        }

        if let Some(&extra_index) = self.column_indices.iter().find(|index| !column_indices.contains(index)) {
            let name = &columns[extra_index].name;
            return Err(build_error(format!("the file has a field for {name}, but the first file does not")));
        }

        self.column_sources = column_sources;
        self.column_indices = column_indices.into();
        Ok(())
    }

    /// Retains only the mapped columns whose indices are in `positions`, and decodes only their fields.
    pub(super) fn project_columns(&mut self, positions: &[usize]) {
        self.column_sources = positions.iter().map(|&position| self.column_sources[position].clone()).collect();
        self.column_indices = positions.iter().map(|&position| self.column_indices[position]).collect();

        let previous_fields = mem::take(&mut self.projected_fields);
        for source in &mut self.column_sources {
            if let ColumnValues::Projected(index) = &mut source.values {
                self.projected_fields.push(previous_fields[*index]);
                *index = self.projected_fields.len() - 1;
            }
        }

        // Rows can only be counted by decoding some field.
        if self.projected_fields.is_empty() {
            self.projected_fields.push(previous_fields[0]);
        }
    }

    /// Returns the source of each mapped column.
    pub fn column_sources(&self) -> &[ColumnSource] {
        &self.column_sources
    }

    /// Returns true if byte ranges of the file can be read independently.
    pub fn is_splittable(&self) -> bool {
        self.source.is_splittable(&self.options.text_rules)
    }

    /// Returns the noun that messages use for a record of this file: `line` or `row`.
    pub fn get_record_noun(&self) -> &'static str {
        if self.source.kind == FormatKind::Text { "line" } else { "row" }
    }

    /// Passes the records of the byte range `range` to `sink`, in batches that have an array for each mapped column.
    pub fn read_batches(
        &self,
        range: Range<u64>,
        sink: &mut dyn FnMut(DecodedBatch) -> Result<()>,
    ) -> Result<ReadSummary> {
        let request = ReadRequest { options: &self.options, byte_range: range, projection: &self.projected_fields };
        let mut shredder = self.json_binding.as_ref().map(JsonShredder::new);
        let mut empty_line_count = 0;

        let summary = self.source.read_split(&request, &mut |mut rows| {
            if let Some(shredder) = &mut shredder {
                let shredded = shredder.shred_lines(&rows, &self.input.name);
                empty_line_count += (rows.line_numbers.len() - shredded.line_numbers.len()) as u64;
                rows = DecodedBatch { malformed_records: rows.malformed_records, ..shredded };
            }
            self.map_batch(&mut rows);
            sink(rows)
        })?;

        if let Some(shredder) = shredder
            && self.json_binding.as_ref().is_some_and(JsonBinding::reports_unmapped_fields)
        {
            self.unmapped_fields.get_or_init(|| shredder.into_unmapped_fields());
        }
        Ok(ReadSummary { skipped_record_count: summary.skipped_record_count + empty_line_count, ..summary })
    }

    /// Converts a batch of the projected fields to a batch of the mapped columns.
    fn map_batch(&self, rows: &mut DecodedBatch) {
        rows.bad_values.retain_mut(|bad_value| {
            let values = ColumnValues::Projected(bad_value.column_index);
            let Some(position) = self.column_sources.iter().position(|source| source.values == values) else {
                return false;
            };
            bad_value.column_index = position;
            true
        });

        let arrays = self.column_sources.iter().map(|source| -> ArrayRef {
            match &source.values {
                ColumnValues::Projected(index) => rows.arrays[*index].clone(),
                ColumnValues::Constant(value) => {
                    Arc::new(StringArray::from_iter(iter::repeat_n(value.as_ref(), rows.line_numbers.len())))
                }
            }
        });
        rows.arrays = arrays.collect();
    }

    /// Returns the number of lines or rows before the split that starts at the byte `start_offset`.
    pub fn count_lines_before(&self, start_offset: u64) -> Result<i64> {
        if start_offset == 0 {
            return Ok(0);
        }

        let request = ReadRequest {
            options: &self.options,
            byte_range: 0..start_offset,
            projection: &self.projected_fields[..1],
        };
        let summary = self.source.read_split(&request, &mut |_| Ok(()))?;
        Ok(summary.line_count)
    }

    /// Returns the `cells` of a malformed record in the order of the mapped columns, followed by any extra cells.
    pub fn reorder_cells(&self, cells: &[Option<String>]) -> Vec<Option<String>> {
        if self.json_binding.is_some() {
            return cells.into();
        }

        let column_cells = self.column_sources.iter().map_while(|source| match &source.values {
            ColumnValues::Projected(index) => cells.get(self.projected_fields[*index].field_index).cloned(),
            ColumnValues::Constant(value) => Some(value.clone()),
        });
        let surplus_cells = cells.iter().skip(self.options.field_types.len()).cloned();
        column_cells.chain(surplus_cells).collect()
    }
}
