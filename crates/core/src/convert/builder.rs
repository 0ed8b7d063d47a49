//! Builds one column of a batch from source values of any representation.

use std::{fmt::Display, iter, mem};

use arrow_array::ArrayRef;

use super::{
    parse::{get_integer_range, parse_boolean, parse_float, parse_integer},
    spans::{self, TextSpan},
    text_rule::TextRule,
    utf16::{append_utf16, trim_excess_padding},
    validity::{FailedValue, RowValidity},
    values::ValueBuffers,
};
use crate::{
    bad_value::BadValue, column::Column, conversion_error::ConversionError, decimal, hive_type::HiveType, render,
    source_type::SourceType, temporal, text_format::Reformatter,
};

/// Builds one column of a batch. A value that fails to convert becomes NULL, and [`Self::finish_array`] reports it.
///
/// In the `push_` methods, `None` represents NULL.
pub struct ColumnBuilder {
    column_index: usize,
    source_type: SourceType,
    target_type: HiveType,
    text_rule: TextRule,
    reformatter: Option<Reformatter>,
    validity: RowValidity,
    values: ValueBuffers,
    /// A reusable buffer for the text of one value.
    scratch_buffer: Vec<u8>,
    /// Set once a bulk copy of spans has failed validation, after which text is converted value by value.
    is_bulk_copy_disabled: bool,
}

impl ColumnBuilder {
    /// Creates a builder for `column`, which is at `column_index` in the batch.
    pub fn new(column_index: usize, column: &Column) -> Self {
        Self {
            column_index,
            source_type: column.source.source_type.clone(),
            target_type: column.hive_type,
            text_rule: TextRule::new(column),
            reformatter: column.reformatter.clone(),
            validity: RowValidity::default(),
            values: ValueBuffers::new(),
            scratch_buffer: Vec::new(),
            is_bulk_copy_disabled: false,
        }
    }

    /// Returns the number of bytes that the appended values occupy.
    pub fn count_bytes(&self) -> usize {
        self.values.count_bytes()
    }

    /// Appends UTF-8 text, which may contain numbers, dates and timestamps in SQL format.
    pub fn push_text<'a>(&mut self, inputs: impl Iterator<Item = Option<&'a [u8]>>) {
        let Some(reformatter) = self.reformatter.clone() else {
            self.push_sql_text(inputs);
            return;
        };

        for input in inputs {
            let text = input.and_then(|bytes| self.reformat_value(&reformatter, bytes));
            self.push_sql_text(iter::once(text.as_deref().map(str::as_bytes)));
        }
    }

    /// Like [`Self::push_text`], for values that are all stored in `buffer`.
    #[inline]
    pub fn push_spans(&mut self, buffer: &[u8], spans: impl ExactSizeIterator<Item = TextSpan> + Clone) {
        if self.target_type.is_text() && self.reformatter.is_none() && !self.is_bulk_copy_disabled {
            let null_rows = &mut self.validity.null_rows;
            if spans::try_copy_spans(buffer, spans.clone(), &self.text_rule, &mut self.values, null_rows) {
                return;
            }
            self.is_bulk_copy_disabled = true;
        }

        self.push_text(spans.map(|span| span.get_value(buffer)));
    }

    /// Like [`Self::push_text`], for UTF-16 text.
    pub fn push_utf16<'a>(&mut self, inputs: impl Iterator<Item = Option<&'a [u16]>>) {
        let is_string_target = self.target_type.is_text() || self.target_type == HiveType::Binary;

        if self.reformatter.is_some() || !is_string_target {
            // Invalid Unicode is not a valid number or date either, so the parser reports it.
            self.push_rendered_values(inputs, |code_units, output| _ = append_utf16(code_units, output));
        } else if let Some(width) = self.text_rule.padded_width {
            self.push_strings(inputs, |code_units, output| {
                append_utf16(trim_excess_padding(code_units, width), output)
            });
        } else {
            self.push_strings(inputs, append_utf16);
        }
    }

    /// Appends binary values. They are converted to hexadecimal text unless the target type is BINARY.
    pub fn push_binary<'a>(&mut self, inputs: impl Iterator<Item = Option<&'a [u8]>>) {
        if self.target_type == HiveType::Binary {
            self.push_strings(inputs, |bytes, output| {
                output.extend_from_slice(bytes);
                Ok(())
            });
        } else {
            self.push_rendered_values(inputs, render::append_hex);
        }
    }

    /// Appends integers, or the values 0 and 1 of a boolean column.
    pub fn push_integers(&mut self, inputs: impl Iterator<Item = Option<i64>>) {
        if let Some(range) = get_integer_range(self.target_type) {
            let check_range = |value| if range.contains(&value) { Ok(value) } else { Err(ConversionError::OutOfRange) };
            self.validity.convert_values(&mut self.values.integers, inputs, check_range, render::append_integer);
        } else if self.source_type == SourceType::Boolean && self.target_type.is_text() {
            self.push_rendered_values(inputs, |value, output| render::append_boolean(value != 0, output));
        } else {
            self.push_rendered_values(inputs, render::append_integer);
        }
    }

    /// Appends unscaled decimals that have the scale `source_scale`.
    pub fn push_decimals(&mut self, inputs: impl Iterator<Item = Option<i128>>, source_scale: u8) {
        let append_text = |unscaled, output: &mut Vec<u8>| render::append_decimal(unscaled, source_scale, output);

        if let HiveType::Decimal { precision, scale } = self.target_type
            && scale == source_scale
        {
            let limit = decimal::POWERS_OF_TEN[usize::from(precision)].unsigned_abs();
            let check_range = |unscaled: i128| {
                if unscaled.unsigned_abs() < limit { Ok(unscaled) } else { Err(ConversionError::OutOfRange) }
            };
            self.validity.convert_values(&mut self.values.decimals, inputs, check_range, append_text);
        } else {
            self.push_rendered_values(inputs, append_text);
        }
    }

    /// Appends doubles, or the widened values of a [`SourceType::Real`] column.
    pub fn push_floats(&mut self, inputs: impl Iterator<Item = Option<f64>>) {
        match (&self.source_type, self.target_type) {
            (SourceType::Real, HiveType::Float) | (SourceType::Float, HiveType::Double) => {
                self.validity.convert_values(&mut self.values.floats, inputs, Ok, render::append_float);
            }
            (SourceType::Real, _) => {
                self.push_rendered_values(inputs, |value, output| render::append_float(value as f32, output));
            }
            _ => self.push_rendered_values(inputs, render::append_float),
        }
    }

    /// Appends dates that are given as year, month and day.
    pub fn push_dates(&mut self, inputs: impl Iterator<Item = Option<(i32, u32, u32)>>) {
        if self.target_type == HiveType::Date {
            let convert = |(year, month, day)| temporal::to_epoch_day(year, month, day).map(i64::from);
            self.validity.convert_values(&mut self.values.integers, inputs, convert, render::append_date_fields);
        } else {
            self.push_rendered_values(inputs, render::append_date_fields);
        }
    }

    /// Appends a value that could not be read because of `error`.
    pub fn push_error(&mut self, error: ConversionError) {
        self.record_failure(error, None);
        self.push_text(iter::once(None));
    }

    /// Returns the appended values as an array, adds the conversion failures to `bad_values`, and resets the builder.
    pub fn finish_array(&mut self, bad_values: &mut Vec<BadValue>) -> ArrayRef {
        let target_type = self.target_type;

        self.finish_with_type_name(&target_type, bad_values)
    }

    /// Like [`Self::finish_array`], but the reasons in `bad_values` use `type_name` as the name of the target type.
    pub fn finish_with_type_name(&mut self, type_name: &dyn Display, bad_values: &mut Vec<BadValue>) -> ArrayRef {
        for FailedValue { row_index, error, text } in self.validity.failed_values.drain(..) {
            bad_values.push(error.to_bad_value(row_index, self.column_index, type_name, text));
        }

        let nulls = self.validity.take_null_buffer(self.values.count_rows());
        self.values.take_array(self.target_type, nulls)
    }

    /// Records that the next row failed. The caller must append a NULL for that row.
    fn record_failure(&mut self, error: ConversionError, text: Option<String>) {
        self.validity.failed_values.push(FailedValue { row_index: self.values.count_rows(), error, text });
    }

    /// Applies `reformatter` to the next row's value. On an error, records the failure and returns `None`.
    fn reformat_value(&mut self, reformatter: &Reformatter, bytes: &[u8]) -> Option<String> {
        let text = String::from_utf8_lossy(bytes);

        match reformatter.reformat_text(&text) {
            Ok(reformatted_text) => Some(reformatted_text),
            Err(error) => {
                self.record_failure(error, Some(text.into_owned()));
                None
            }
        }
    }

    /// Parses text that needs no further reformatting as the target type.
    fn push_sql_text<'a>(&mut self, inputs: impl Iterator<Item = Option<&'a [u8]>>) {
        let target_type = self.target_type;
        let validity = &mut self.validity;
        let ValueBuffers { integers, floats, decimals, .. } = &mut self.values;
        let append_text = |text: &[u8], output: &mut Vec<u8>| output.extend_from_slice(text);

        match target_type {
            HiveType::Boolean => validity.convert_values(integers, inputs, parse_boolean, append_text),
            HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::BigInt => {
                validity.convert_values(integers, inputs, |text| parse_integer(text, target_type), append_text);
            }
            HiveType::Float | HiveType::Double => {
                let allows_rounding = self.source_type.is_rounded_by(target_type);
                let convert = |text| parse_float(text, target_type, allows_rounding);
                validity.convert_values(floats, inputs, convert, append_text);
            }
            HiveType::Decimal { precision, scale } => {
                validity.convert_values(
                    decimals,
                    inputs,
                    |text| decimal::parse_unscaled(text, precision, scale),
                    append_text,
                );
            }
            HiveType::Date => {
                let convert = |text| temporal::parse_date(text).map(i64::from);
                validity.convert_values(integers, inputs, convert, append_text);
            }
            HiveType::Timestamp => validity.convert_values(integers, inputs, temporal::parse_timestamp, append_text),
            HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String | HiveType::Binary => {
                self.push_strings(inputs, |text, output| {
                    let is_valid = text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok();
                    output.extend_from_slice(text);
                    if is_valid { Ok(()) } else { Err(ConversionError::InvalidUnicode) }
                });
            }
        }
    }

    /// Renders each of `inputs` with `append_text`, and converts that text to the target type.
    fn push_rendered_values<Input>(
        &mut self,
        inputs: impl Iterator<Item = Option<Input>>,
        append_text: impl Fn(Input, &mut Vec<u8>),
    ) {
        let mut buffer = mem::take(&mut self.scratch_buffer);

        for input in inputs {
            buffer.clear();
            let text = input.map(|input| {
                append_text(input, &mut buffer);
                buffer.as_slice()
            });
            self.push_text(iter::once(text));
        }

        self.scratch_buffer = buffer;
    }

    /// Appends to a text or binary column. On failure, `append_bytes` must still append the text, for the error
    /// message.
    #[inline]
    fn push_strings<Input>(
        &mut self,
        inputs: impl Iterator<Item = Option<Input>>,
        append_bytes: impl Fn(Input, &mut Vec<u8>) -> Result<(), ConversionError>,
    ) {
        let ValueBuffers { offsets, bytes, .. } = &mut self.values;
        let first_row_index = offsets.len() - 1;

        offsets.extend(inputs.enumerate().map(|(index, input)| {
            let start = bytes.len();
            let Some(input) = input else {
                self.validity.null_rows.push((first_row_index + index) as u32);
                return start as i32;
            };

            let mut result = append_bytes(input, bytes);
            if result.is_ok() {
                result = self.text_rule.validate_and_adjust_value(bytes, start);
            }
            if let Err(error) = result {
                self.validity.reject_value(first_row_index + index, error, &bytes[start..]);
                bytes.truncate(start);
            }
            bytes.len() as i32
        }));
    }
}
