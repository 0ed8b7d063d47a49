//! Converts the values of a file to the types of their columns. A lossy conversion produces a bad value.

mod column_converter;
mod format_inference;
mod json_values;
mod strings;

use arrow_array::ArrayRef;
use tdferry_core::BadValue;
use tdferry_database::TargetColumn;
use tdferry_formats::read::{DecodedBatch, TextParseRules};

use super::{
    input_options::InputOptions,
    reader::{ColumnSource, HIVE_FIELD_SEPARATOR, MappedFileReader},
    target_schema::DialectRules,
};
use column_converter::ColumnConverter;
use format_inference::FormatInference;

/// A batch is converted a second time if the first pass detects text that is not in SQL's format.
const MAX_PASSES: usize = 2;

/// Converts the batches of one split. The formats that it infers from a batch apply to later batches.
pub struct BatchConverter<'a> {
    columns: Vec<ColumnConverter<'a>>,
    inference: FormatInference,
    options: &'a InputOptions,
    max_value_bytes: u64,
    /// The number of strings that have been truncated.
    pub truncated_string_count: u64,
}

impl<'a> BatchConverter<'a> {
    /// Returns a converter from the batches of `reader` to `columns`, which are the mapped columns of `reader`.
    pub fn new(
        reader: &MappedFileReader<'_>,
        columns: &'a [TargetColumn],
        dialect_rules: impl Into<DialectRules>,
        options: &'a InputOptions,
        max_value_bytes: u64,
    ) -> Self {
        let text_rules = &reader.options.text_rules;
        Self::from_sources(text_rules, reader.column_sources(), columns, dialect_rules.into(), options, max_value_bytes)
    }

    /// Returns a converter from the batches of a JSON shredder to `columns`.
    pub fn new_for_json(
        columns: &'a [TargetColumn],
        dialect_rules: impl Into<DialectRules>,
        options: &'a InputOptions,
        max_value_bytes: u64,
    ) -> Self {
        let sources: Vec<_> = (0..columns.len()).map(ColumnSource::from_untyped_field).collect();
        Self::from_sources(
            &TextParseRules::new_for_json_lines(),
            &sources,
            columns,
            dialect_rules.into(),
            options,
            max_value_bytes,
        )
    }

    fn from_sources(
        text_rules: &TextParseRules,
        sources: &[ColumnSource],
        columns: &'a [TargetColumn],
        dialect_rules: DialectRules,
        options: &'a InputOptions,
        max_value_bytes: u64,
    ) -> Self {
        let has_hive_separator = text_rules.dialect.field_delimiter == char::from(HIVE_FIELD_SEPARATOR);
        let converters = columns.iter().zip(sources).enumerate().map(|(index, (column, source))| ColumnConverter {
            index,
            column,
            dialect_rules,
            declared_type: source.declared_type,
            is_hive_text: text_rules.dialect.is_for_hive() || (has_hive_separator && source.declared_type.is_none()),
            is_constant: source.is_constant(),
            options,
        });

        Self {
            columns: converters.collect(),
            inference: FormatInference::new(text_rules, options),
            options,
            max_value_bytes,
            truncated_string_count: 0,
        }
    }

    /// Replaces the arrays of `rows` with converted arrays, and appends to the bad values of `rows`.
    ///
    /// On return, the bad values are sorted by row and column, and only the first bad value of each cell is retained.
    pub fn convert_batch(&mut self, rows: &mut DecodedBatch) {
        let DecodedBatch { arrays, bad_values, .. } = rows;

        for (column, array) in self.columns.iter().zip(arrays.iter_mut()) {
            *array = match &self.options.json {
                Some(json_options) => column.normalize_json_values(array, json_options, bad_values),
                None => column.decode_binary_strings(array, bad_values),
            };
        }

        *arrays = self.convert_arrays(arrays, bad_values);

        for (column, array) in self.columns.iter().zip(arrays.iter()) {
            column.check_value_sizes(array, self.max_value_bytes, bad_values);
            column.check_not_null(array, bad_values);
        }

        bad_values.sort_by_key(|value| (value.row_index, value.column_index));
        bad_values.dedup_by_key(|value| (value.row_index, value.column_index));
    }

    /// Returns `input_arrays` as the columns' types, and appends the values that fail to `bad_values`.
    fn convert_arrays(&mut self, input_arrays: &[ArrayRef], bad_values: &mut Vec<BadValue>) -> Vec<ArrayRef> {
        let unreadable_count = bad_values.len();
        let mut converted_arrays = Vec::new();

        for _ in 0..MAX_PASSES {
            bad_values.truncate(unreadable_count);
            let normalized_arrays = self.inference.normalize_arrays(&self.columns, input_arrays, bad_values);

            let mut truncated_count = 0;
            converted_arrays = (self.columns.iter().zip(&normalized_arrays))
                .map(|(column, array)| column.convert_array(array, &mut truncated_count, bad_values))
                .collect();

            // Regional formats are only tried for text that the strict parsers reject, and never for JSON.
            let needs_another_pass = self.options.json.is_none()
                && self.inference.record_failures(&self.columns, input_arrays, &bad_values[unreadable_count..]);
            if !needs_another_pass {
                self.truncated_string_count += truncated_count;
                break;
            }
        }

        for bad_value in &mut bad_values[unreadable_count..] {
            let index = bad_value.column_index;
            self.columns[index].suggest_missing_flag(bad_value, &input_arrays[index]);
        }
        converted_arrays
    }
}
