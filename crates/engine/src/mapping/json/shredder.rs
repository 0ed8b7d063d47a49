//! Splits JSON records into text columns. A number is copied verbatim, and is never converted to a float.

use std::{mem, sync::Arc};

use arrow_array::{Array, ArrayRef, builder::StringBuilder, cast::AsArray};
use tdferry_core::{BadValue, BadValueKind, SourceType};
use tdferry_database::TargetColumn;
use tdferry_formats::read::DecodedBatch;
use uuid::Uuid;

use super::{
    binding::{JsonBinding, MessagePart},
    message::JsonMessage,
    record_parser::{FieldValue, RecordError, RecordParser},
};

/// Converts messages to batches that have a string array for each column of a binding.
pub struct JsonShredder<'a> {
    binding: &'a JsonBinding,
    parser: RecordParser<'a>,
    /// The values of each column in the current batch.
    builders: Vec<StringBuilder>,
    /// The time of the last message, which consecutive messages often share.
    cached_time: i64,
    /// `cached_time` as text.
    formatted_time: String,
}

/// A record that cannot be converted to a row.
pub struct MalformedRecord<'a> {
    text: &'a str,
    error: RecordError,
}

impl<'a> JsonShredder<'a> {
    /// Returns a shredder for the columns of `binding`.
    pub fn new(binding: &'a JsonBinding) -> Self {
        Self {
            binding,
            parser: RecordParser::new(binding),
            builders: binding.parts.iter().map(|_| StringBuilder::new()).collect(),
            cached_time: i64::MIN,
            formatted_time: String::new(),
        }
    }

    /// Returns a row for each of `messages`, which are paired with their line numbers.
    ///
    /// A malformed record becomes a row of NULLs with a bad value.
    pub fn shred_messages<'m>(
        &mut self,
        messages: impl Iterator<Item = (i64, Result<JsonMessage<'m>, MalformedRecord<'m>>)>,
    ) -> DecodedBatch {
        let mut rows = DecodedBatch::default();
        let mut values = vec![FieldValue::Absent; self.binding.field_names.len()];

        for (line, message) in messages {
            let result = message.and_then(|message| self.append_message(&message, &mut values));
            if let Err(record) = result {
                for builder in &mut self.builders {
                    builder.append_null();
                }
                rows.bad_values.push(BadValue {
                    kind: BadValueKind::MalformedRecord,
                    row_index: rows.line_numbers.len(),
                    column_index: 0,
                    text: Some(record.text.into()),
                    reason: record.error.to_string(),
                    hint: None,
                });
            }
            rows.line_numbers.push(line);
        }

        rows.arrays = self.finish_arrays(rows.line_numbers.len());
        rows
    }

    /// Shreds `rows`, whose only column contains the lines of the file `source_id`. Empty lines are skipped.
    pub(in crate::mapping) fn shred_lines(&mut self, rows: &DecodedBatch, source_id: &str) -> DecodedBatch {
        let lines = rows.arrays[0].as_string::<i32>();
        let time = JsonMessage::get_current_time();
        let has_metadata = self.binding.has_metadata;
        let needs_uuid = self.binding.parts.contains(&MessagePart::Uuid);

        let messages = (0..lines.len()).filter_map(|row_index| {
            let data = lines.value(row_index).trim_ascii();
            let message = if lines.is_null(row_index) {
                Err(MalformedRecord { text: "", error: RecordError::InvalidEncoding })
            } else if data.is_empty() {
                return None;
            } else if has_metadata {
                JsonMessage::from_json(data)
                    .map_err(|error| MalformedRecord { text: data, error: RecordError::InvalidMessage(error) })
            } else {
                let uuid = if needs_uuid { Uuid::new_v4() } else { Uuid::nil() };
                Ok(JsonMessage { uuid, source_id: source_id.into(), time, data })
            };
            Some((rows.line_numbers[row_index], message))
        });
        self.shred_messages(messages)
    }

    /// Returns the sorted names of the unmapped fields, up to the parser's limit.
    pub(in crate::mapping) fn into_unmapped_fields(self) -> Vec<String> {
        self.parser.into_unmapped_fields()
    }

    /// Appends the row for `message`, or nothing if its record is malformed. `values` is a reusable buffer.
    fn append_message<'m>(
        &mut self,
        message: &JsonMessage<'m>,
        values: &mut [FieldValue<'m>],
    ) -> Result<(), MalformedRecord<'m>> {
        self.parser
            .parse_record(message.data, values)
            .map_err(|error| MalformedRecord { text: message.data, error })?;

        if self.cached_time != message.time {
            self.cached_time = message.time;
            self.formatted_time = message.format_time();
        }

        for ((builder, part), column) in self.builders.iter_mut().zip(&self.binding.parts).zip(&self.binding.columns) {
            match *part {
                MessagePart::Field(index) => builder.append_option(values[index].as_text()),
                MessagePart::FieldOrTime(index) if let Some(text) = values[index].as_text() => {
                    builder.append_value(text);
                }
                MessagePart::Time | MessagePart::FieldOrTime(_) => {
                    builder.append_value(truncate_time(&self.formatted_time, column));
                }
                MessagePart::Uuid => {
                    builder.append_value(message.uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
                }
                MessagePart::SourceId => builder.append_value(&message.source_id),
                MessagePart::Data => builder.append_value(message.data),
            }
        }
        Ok(())
    }

    /// Returns the arrays of the current batch of `row_count` rows, and reserves the same capacity for the next batch.
    fn finish_arrays(&mut self, row_count: usize) -> Vec<ArrayRef> {
        let arrays = self.builders.iter_mut().map(|builder| -> ArrayRef {
            let next_builder = StringBuilder::with_capacity(row_count, builder.values_slice().len());
            Arc::new(mem::replace(builder, next_builder).finish())
        });
        arrays.collect()
    }
}

/// Truncates the arrival `time` to the precision of `column`. The time is generated, so no user data is lost.
fn truncate_time<'t>(time: &'t str, column: &TargetColumn) -> &'t str {
    let length = match (&column.source_type, column.fractional_second_digits) {
        (SourceType::Date, _) => "YYYY-MM-DD".len(),
        (_, Some(0)) => "YYYY-MM-DDTHH:MM:SS".len(),
        (_, Some(digits @ 1..6)) => "YYYY-MM-DDTHH:MM:SS.".len() + usize::from(digits),
        _ => time.len(),
    };
    &time[..length]
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{json, value::RawValue};

    use super::*;
    use crate::mapping::{
        json::options::JsonOptions,
        target_schema::{DialectRules, TargetSchema},
    };

    /// Returns the cells of the columns `A` and `b` for the record `data`, or `None` if the record is rejected.
    fn shred_record(data: &str) -> Option<Vec<Option<String>>> {
        let columns = ["A", "b"].map(|name| TargetColumn::new(name.into(), SourceType::Varchar(9)));
        let target = TargetSchema { name: &"t", columns: &columns, dialect_rules: DialectRules::Teradata };
        let binding = JsonOptions::default().bind_columns(target, |_| true).unwrap();
        let message = JsonMessage { uuid: Uuid::nil(), source_id: "s".into(), time: 0, data };

        let rows = JsonShredder::new(&binding).shred_messages([(1, Ok(message))].into_iter());

        let get_first_cell = |array: &ArrayRef| array.as_string::<i32>().iter().next().unwrap().map(Into::into);
        rows.bad_values.is_empty().then(|| rows.arrays.iter().map(get_first_cell).collect())
    }

    #[test]
    fn malformed_or_ambiguous_record_is_rejected() {
        for data in [r#"{"a":1,"A":2}"#, r#"{"a":1,}"#, r#"{"a":1} 2"#, "[1]", r#"{"c":1}"#, r#"{"a":"\ud800"}"#] {
            assert_eq!(shred_record(data), None, "{data}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..Default::default() })]

        #[test]
        fn strings_and_digits_are_preserved(text: String, number in "-?[1-9][0-9]{0,40}\\.[0-9]{1,40}") {
            let data = format!(r#"{{"B": {number}, "other": {}, "a": {}}}"#, json!([{"a": text}]), json!(text));
            prop_assert_eq!(shred_record(&data), Some(vec![Some(text), Some(number)]));
        }

        #[test]
        fn arbitrary_text_is_rejected_unless_it_is_json(data in r#"[{}\[\]":,\\au0-9é ]{0,24}"#) {
            prop_assert!(shred_record(&data).is_none() || serde_json::from_str::<&RawValue>(&data).is_ok());
        }
    }
}
