//! Converts the arrays of one column, and checks them against the column's constraints.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, StringArray,
    cast::AsArray,
    types::{Decimal128Type, Int64Type},
};
use arrow_buffer::OffsetBuffer;
use tdferry_core::{
    BadValue, BadValueKind, Column, HiveType, SourceType,
    convert::{ColumnBuilder, ConversionError},
    identifiers,
    render::ColumnView,
    text_format::TemporalKind,
};
use tdferry_database::TargetColumn;
use tdferry_formats::read::{convert_arrow_type, decode_utf8_array};

use crate::mapping::{input_options::InputOptions, target_schema::DialectRules};

/// The length of a date in SQL's format.
pub(super) const DATE_LENGTH: usize = "YYYY-MM-DD".len();
/// The number of fractional digits that a batch's timestamps have.
const MICROSECOND_DIGITS: u8 = 6;
/// The null markers that other tools write, in upper case.
const COMMON_NULL_MARKERS: [&str; 8] = ["\\N", "NULL", "NA", "N/A", "#N/A", "NONE", "NAN", "?"];

/// Converts the values of one loaded column.
pub(super) struct ColumnConverter<'a> {
    /// The index of the column in a batch.
    pub index: usize,
    pub column: &'a TargetColumn,
    pub dialect_rules: DialectRules,
    /// The type of the input values according to a table, a manifest or the file.
    pub declared_type: Option<HiveType>,
    /// The input is text in Hive's format.
    pub is_hive_text: bool,
    /// Every row has the same value, as for a partition key.
    pub is_constant: bool,
    pub options: &'a InputOptions,
}

impl ColumnConverter<'_> {
    /// Returns the bad value at `row_index` for a `reason` that no [`ConversionError`] expresses.
    pub fn build_bad_value(&self, row_index: usize, text: Option<&str>, reason: impl Into<String>) -> BadValue {
        BadValue {
            kind: BadValueKind::Invalid,
            row_index,
            column_index: self.index,
            text: text.map(str::to_owned),
            reason: reason.into(),
            hint: None,
        }
    }

    /// Returns the bad value for `text` at `row_index`, whose conversion failed with `error`.
    pub fn describe_failure(&self, row_index: usize, text: &str, error: ConversionError) -> BadValue {
        error.to_bad_value(row_index, self.index, &self.column.source_type, Some(text.into()))
    }

    /// Returns true if the column is a CHAR, a VARCHAR or a long text type.
    pub fn is_character_column(&self) -> bool {
        matches!(self.column.source_type, SourceType::Char(_) | SourceType::Varchar(_) | SourceType::LongText(_))
    }

    /// Returns true if `text` represents NULL in a non-text column.
    ///
    /// This is true for an empty field, and in a typed field for Sqoop's `null`, which Hive cannot parse either.
    pub fn is_null_text(&self, text: &str) -> bool {
        let is_typed = self.declared_type.is_some_and(|declared| !declared.is_text() && declared != HiveType::Binary);

        // Testing the first byte short-circuits the check for nearly every value.
        text.as_bytes().first().is_none_or(|&first_byte| {
            (first_byte <= b' ' && text.trim_ascii().is_empty()) || (first_byte == b'n' && is_typed && text == "null")
        })
    }

    /// Decodes a binary `array` as UTF-8 unless the column is binary. Impala and old writers store strings as bytes.
    pub fn decode_binary_strings(&self, array: &ArrayRef, bad_values: &mut Vec<BadValue>) -> ArrayRef {
        match array.as_binary_opt() {
            Some(bytes) if self.column.get_batch_type() != HiveType::Binary => {
                Arc::new(decode_utf8_array(bytes, self.index, bad_values))
            }
            _ => array.clone(),
        }
    }

    /// Returns `array` as the column's batch type. Text in `array` must be in SQL's format.
    pub fn convert_array(
        &self,
        array: &ArrayRef,
        truncated_count: &mut u64,
        bad_values: &mut Vec<BadValue>,
    ) -> ArrayRef {
        let array = &self.reformat_datetimes(array, bad_values);
        let input_type = get_hive_type(array);
        let batch_type = self.column.get_batch_type();

        let converted = match (input_type, batch_type) {
            (HiveType::Binary, _) => array.clone(),
            (_, HiveType::Binary) => self.decode_bytes(&format_as_strings(array), bad_values),
            (_, HiveType::String) => {
                return self.convert_strings(&format_as_strings(array), input_type, truncated_count, bad_values);
            }
            _ if input_type == batch_type => array.clone(),
            (
                HiveType::Decimal { precision, scale },
                HiveType::Decimal { precision: column_precision, scale: column_scale },
            ) if scale == column_scale && precision <= column_precision => {
                Arc::new(array.as_primitive::<Decimal128Type>().clone().with_data_type(batch_type.to_arrow_type()))
            }
            (HiveType::BigInt, _) if is_integer_type(batch_type) => {
                let mut builder = self.create_builder(SourceType::BigInt);
                builder.push_integers(array.as_primitive::<Int64Type>().iter());
                builder.finish_with_type_name(&self.column.source_type, bad_values)
            }
            _ => self.convert_through_text(array, input_type, bad_values),
        };

        self.check_value_ranges(&converted, bad_values);
        converted
    }

    /// Formats each value of `array` and parses the text as the column's batch type.
    fn convert_through_text(&self, array: &ArrayRef, input_type: HiveType, bad_values: &mut Vec<BadValue>) -> ArrayRef {
        // Unlike an integer or a float, a decimal fraction has no exact float value to be compared with.
        let source_type = match input_type {
            HiveType::String | HiveType::Decimal { .. } => SourceType::Number,
            _ => SourceType::Float,
        };
        let batch_type = self.column.get_batch_type();
        let texts = format_as_strings(array);

        let mut builder = self.create_builder(source_type);
        builder.push_text(texts.iter().map(|cell| {
            cell.filter(|text| !self.is_null_text(text)).map(|text| strip_date_offset(text, batch_type).as_bytes())
        }));
        builder.finish_with_type_name(&self.column.source_type, bad_values)
    }

    fn create_builder(&self, source_type: SourceType) -> ColumnBuilder {
        let column = Column { hive_type: self.column.get_batch_type(), ..Column::new("", source_type) };
        ColumnBuilder::new(self.index, &column)
    }

    /// Applies the user's output patterns and time zones. The input patterns have been applied already.
    fn reformat_datetimes(&self, array: &ArrayRef, bad_values: &mut Vec<BadValue>) -> ArrayRef {
        let column_kind = TemporalKind::from_source_type(&self.column.source_type);
        if column_kind.is_none() && !self.is_character_column() {
            return array.clone();
        }

        let input_kind = TemporalKind::from_hive_type(get_hive_type(array))
            .or(self.declared_type.and_then(TemporalKind::from_hive_type))
            .or(column_kind);
        let Some(reformatter) = self.options.datetime_formats.build_reformatter(input_kind, column_kind) else {
            return array.clone();
        };

        let texts = format_as_strings(array);
        let reformatted = texts.iter().enumerate().map(|(row_index, text)| {
            let text = text.filter(|text| !self.is_null_text(text))?;
            let result = reformatter.reformat_text(text);
            collect_failure(result.map_err(|error| self.describe_failure(row_index, text, error)), bad_values)
        });
        Arc::new(reformatted.collect::<StringArray>())
    }

    /// Checks `array` against the column's range constraints that the batch type does not enforce.
    fn check_value_ranges(&self, array: &ArrayRef, bad_values: &mut Vec<BadValue>) {
        let view = ColumnView::new(array, self.column.get_batch_type());
        let mut reject_rows = |error: ConversionError, is_bad: &dyn Fn(usize) -> bool| {
            let row_indices = (0..array.len()).filter(|&index| array.is_valid(index) && is_bad(index));
            bad_values.extend(row_indices.map(|index| self.describe_failure(index, &view.format_value(index), error)));
        };

        match (&view, &self.column.source_type) {
            (ColumnView::Timestamp(microseconds), &SourceType::Timestamp(digits @ 0..MICROSECOND_DIGITS)) => {
                let resolution = 10i64.pow(u32::from(MICROSECOND_DIGITS - digits));
                reject_rows(ConversionError::PrecisionLoss, &|index| microseconds[index] % resolution != 0);
            }
            (ColumnView::Double(values), _)
                if self.dialect_rules == DialectRules::Teradata && !values.iter().all(|value| value.is_finite()) =>
            {
                reject_rows(ConversionError::OutOfRange, &|index| !values[index].is_finite());
            }
            (ColumnView::Binary(values), &SourceType::Bytes(max_length)) => {
                reject_rows(ConversionError::TooLong, &|index| values.value(index).len() > max_length as usize);
            }
            _ => {}
        }
    }

    /// Rejects each string or binary value of `array` that exceeds `max_bytes`, the maximum size that can be sent.
    pub fn check_value_sizes(&self, array: &ArrayRef, max_bytes: u64, bad_values: &mut Vec<BadValue>) {
        let offsets = if let Some(texts) = array.as_string_opt::<i32>() {
            texts.offsets()
        } else if let Some(bytes) = array.as_binary_opt::<i32>() {
            bytes.offsets()
        } else {
            return;
        };
        if offsets[array.len()] as u64 <= max_bytes {
            return;
        }

        let view = ColumnView::new(array, self.column.get_batch_type());
        for (index, length) in offsets.lengths().enumerate() {
            if length as u64 > max_bytes {
                bad_values.push(self.describe_failure(index, &view.format_value(index), ConversionError::LobTooLarge));
            }
        }
    }

    /// Rejects each NULL of `array` if the column is NOT NULL.
    pub fn check_not_null(&self, array: &ArrayRef, bad_values: &mut Vec<BadValue>) {
        if !self.column.is_required || array.null_count() == 0 {
            return;
        }

        for row_index in (0..array.len()).filter(|&index| array.is_null(index)) {
            bad_values.push(self.build_bad_value(row_index, None, "is missing, and the column is NOT NULL"));
        }
    }

    /// Replaces the hint of `bad_value` if its text in `input_array` resembles a null marker or a header.
    pub fn suggest_missing_flag(&self, bad_value: &mut BadValue, input_array: &ArrayRef) {
        if self.options.json.is_some() {
            return;
        }
        let Some(texts) = input_array.as_string_opt::<i32>() else { return };
        let text = texts.value(bad_value.row_index).trim();

        if COMMON_NULL_MARKERS.contains(&text.to_ascii_uppercase().as_str()) {
            bad_value.hint = Some(
                "If the value represents NULL, specify it with --input-null-non-string, and for strings with \
                 --input-null-string.",
            );
        } else if identifiers::find_normalized_index(text, [self.column.name.as_str()].into_iter()).is_some() {
            bad_value.hint = Some("If the line is a header, skip it with --skip-lines 1.");
        }
    }
}

/// Returns the value of `result`, or appends its error to `bad_values` and returns `None`, which becomes NULL.
#[inline]
pub(super) fn collect_failure<T>(result: Result<T, BadValue>, bad_values: &mut Vec<BadValue>) -> Option<T> {
    result.map_err(|bad_value| bad_values.push(bad_value)).ok()
}

pub(super) fn is_integer_type(hive_type: HiveType) -> bool {
    matches!(hive_type, HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::BigInt)
}

/// Returns the exact text of each value of `array`.
pub(super) fn format_as_strings(array: &ArrayRef) -> StringArray {
    if let Some(texts) = array.as_string_opt() {
        return texts.clone();
    }

    let view = ColumnView::new(array, get_hive_type(array));
    let mut bytes = Vec::new();
    let mut offsets = vec![0];
    for row_index in 0..array.len() {
        if array.is_valid(row_index) {
            view.append_value(row_index, &mut bytes);
        }
        offsets.push(bytes.len() as i32);
    }

    StringArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), array.nulls().cloned())
}

fn get_hive_type(array: &dyn Array) -> HiveType {
    convert_arrow_type(array.data_type()).expect("file readers only produce batch types")
}

/// Removes the UTC offset from `text` if `batch_type` is DATE. No time zone conversion is applied to a date.
fn strip_date_offset(text: &str, batch_type: HiveType) -> &str {
    if batch_type == HiveType::Date
        && text.len() > DATE_LENGTH
        && let Some(time) = text.get(DATE_LENGTH..)
        && let Some(offset_start) = time.find(['+', '-', 'Z'])
        && text.contains(':')
    {
        return &text[..DATE_LENGTH + offset_start];
    }
    text
}
