//! Infers the regional formats of a file's numbers and dates, and normalizes them to SQL's format.
//!
//! `1,234` and `03/04/2027` have two interpretations each. One applies only if a flag selects it, or if other values
//! of a CSV file are valid under that convention alone.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray, cast::AsArray};
use tdferry_core::{
    BadValue, BadValueKind, HiveType, SourceType,
    text_format::{self, DateTimePattern, DecimalMark, Interpretations, infer_convention},
};
use tdferry_formats::read::{TextParseRules, TextProducer};

use super::column_converter::{ColumnConverter, collect_failure, format_as_strings};
use crate::mapping::input_options::InputOptions;

/// The index in [`Interpretations`] of SQL's convention for numbers.
const DECIMAL_POINT: usize = DecimalMark::Point as usize;

/// A group of column types whose values follow the same convention throughout a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ValueCategory {
    Number,
    /// Dates and timestamps.
    DateTime,
    Time,
}

impl ValueCategory {
    const COUNT: usize = 3;

    fn interpret_text(self, text: &str) -> Interpretations {
        match self {
            Self::Number => text_format::normalize_number(text),
            Self::DateTime => text_format::normalize_datetime(text),
            Self::Time => duplicate_interpretation(text_format::normalize_time(text)),
        }
    }
}

/// The inferred format of one category of values.
#[derive(Default)]
struct CategoryFormat {
    /// True if a value was not, or may not be, in SQL's format.
    needs_normalization: bool,
    /// The index in [`Interpretations`] of the convention that applies.
    convention: Option<usize>,
    /// A value was interpreted with an assumed decimal point, so no other convention can be inferred.
    has_assumed_point: bool,
}

/// The inferred formats of one file.
pub(super) struct FormatInference {
    /// The format of each category, indexed by [`ValueCategory`].
    formats: [CategoryFormat; ValueCategory::COUNT],
    /// True if one task reads the whole file, so that one inferred format applies to all of the file's values.
    may_infer: bool,
    /// True if the field separator is a semicolon, in which case `1.000` is likely to mean 1000.
    is_point_ambiguous: bool,
    /// True if a flag, or a value with both a comma and a point, indicates digit grouping. If false, one isolated
    /// comma must not cause every `1.000` to be parsed as 1000.
    has_digit_groups: bool,
}

/// The values of one column, before a convention is chosen.
struct InterpretedColumn {
    category: ValueCategory,
    texts: StringArray,
    /// The interpretations of each of `texts`, or `None` for NULL.
    interpretations: Vec<Option<Interpretations>>,
}

/// The reason why no interpretation of a value could be chosen.
enum InterpretationError<'a> {
    PatternMismatch(&'a DateTimePattern),
    ShortYear,
    ConflictingConvention,
    UnknownConvention,
}

impl ColumnConverter<'_> {
    /// Returns the category of the column, or `None` if no regional format applies to its values.
    pub(super) fn get_category(&self) -> Option<ValueCategory> {
        if self.is_constant {
            return None;
        }

        match &self.column.source_type {
            SourceType::Date | SourceType::Timestamp(_) | SourceType::ZonedTimestamp(_) => {
                Some(ValueCategory::DateTime)
            }
            SourceType::TextEncoded(type_name) if type_name.starts_with("TIME") => Some(ValueCategory::Time),
            SourceType::Number => Some(ValueCategory::Number),
            _ => match self.column.get_batch_type() {
                HiveType::String | HiveType::Binary | HiveType::Boolean => None,
                _ => Some(ValueCategory::Number),
            },
        }
    }

    /// Returns the user-specified pattern for parsing the column's text.
    pub(super) fn get_input_pattern(&self) -> Option<&DateTimePattern> {
        if !self.declared_type.is_none_or(HiveType::is_text) {
            return None;
        }

        let [date_pattern, time_pattern, timestamp_pattern] = &self.options.datetime_formats.input.0;
        match self.get_category()? {
            ValueCategory::DateTime if self.column.source_type == SourceType::Date => date_pattern.as_ref(),
            ValueCategory::DateTime => timestamp_pattern.as_ref().or(date_pattern.as_ref()),
            ValueCategory::Time => time_pattern.as_ref(),
            ValueCategory::Number => None,
        }
    }

    /// Returns true if the values are sent as text, so that no strict parser would reject a regional format.
    pub(super) fn is_parsed_by_database(&self) -> bool {
        self.column.get_batch_type() == HiveType::String && self.get_category() != Some(ValueCategory::Number)
    }
}

impl FormatInference {
    /// Returns the initial state for a file with `text_rules`.
    pub fn new(text_rules: &TextParseRules, options: &InputOptions) -> Self {
        let may_infer = text_rules.producer == TextProducer::Csv;
        let is_point_ambiguous = may_infer && text_rules.dialect.field_delimiter == ';';
        let convention = options.decimal_mark.map(|mark| mark as usize);

        let mut formats: [CategoryFormat; _] = Default::default();
        formats[ValueCategory::Number as usize] = CategoryFormat {
            needs_normalization: convention.map_or(is_point_ambiguous, |convention| convention != DECIMAL_POINT),
            convention,
            has_assumed_point: false,
        };

        Self { formats, may_infer, is_point_ambiguous, has_digit_groups: convention.is_some() }
    }

    /// Records the outcome of converting `arrays`. Returns true if `bad_values` contains the first failure of a
    /// category, in which case [`Self::normalize_arrays`] now normalizes that category.
    pub fn record_failures(
        &mut self,
        columns: &[ColumnConverter<'_>],
        arrays: &[ArrayRef],
        bad_values: &[BadValue],
    ) -> bool {
        let mut has_new_category = false;
        for category in bad_values.iter().filter_map(|value| columns[value.column_index].get_category()) {
            let format = &mut self.formats[category as usize];
            has_new_category |= !format.needs_normalization;
            format.needs_normalization = true;
        }

        // A point that the strict parsers accepted has been loaded as a decimal point.
        let has_number_with_point = |(column, array): (&ColumnConverter<'_>, &ArrayRef)| {
            column.get_category() == Some(ValueCategory::Number)
                && array.as_string_opt::<i32>().is_some_and(|texts| memchr::memchr(b'.', texts.value_data()).is_some())
        };
        let number_format = &mut self.formats[ValueCategory::Number as usize];
        if !number_format.needs_normalization
            && number_format.convention.is_none()
            && columns.iter().zip(arrays).any(has_number_with_point)
        {
            number_format.convention = Some(DECIMAL_POINT);
        }

        has_new_category
    }

    /// Returns `arrays` with their text in SQL's format, and appends ambiguous values to `bad_values`.
    pub fn normalize_arrays(
        &mut self,
        columns: &[ColumnConverter<'_>],
        arrays: &[ArrayRef],
        bad_values: &mut Vec<BadValue>,
    ) -> Vec<ArrayRef> {
        let interpreted_columns: Vec<_> =
            columns.iter().zip(arrays).map(|(column, array)| self.interpret_column(column, array)).collect();

        // A format that is inferred from any column applies to all columns of the same category.
        for interpreted in interpreted_columns.iter().flatten() {
            self.infer_column_format(interpreted);
        }

        let mut normalized_arrays = Vec::with_capacity(arrays.len());
        for ((column, array), interpreted) in columns.iter().zip(arrays).zip(interpreted_columns) {
            normalized_arrays.push(match interpreted {
                Some(interpreted) => self.normalize_column(column, interpreted, bad_values),
                None => array.clone(),
            });
        }
        normalized_arrays
    }

    /// Interprets each value of `array` under both conventions. Returns `None` if `array` needs no normalization.
    fn interpret_column(&self, column: &ColumnConverter<'_>, array: &ArrayRef) -> Option<InterpretedColumn> {
        let category = column.get_category()?;
        let pattern = column.get_input_pattern();

        let needs_normalization = self.formats[category as usize].needs_normalization
            || pattern.is_some()
            || (column.is_parsed_by_database() && self.may_infer);
        let is_text_or_boolean =
            array.as_string_opt::<i32>().is_some() || *array.data_type() == HiveType::Boolean.to_arrow_type();
        if !needs_normalization || !is_text_or_boolean {
            return None;
        }

        let interpret_text = |text: &str| match pattern {
            Some(pattern) => duplicate_interpretation(pattern.normalize_text(text)),
            None => category.interpret_text(text),
        };
        let texts = format_as_strings(array);
        let interpretations =
            texts.iter().map(|text| text.filter(|text| !column.is_null_text(text)).map(interpret_text)).collect();
        Some(InterpretedColumn { category, texts, interpretations })
    }

    /// Infers digit grouping and the convention of a category from the values of `column`.
    fn infer_column_format(&mut self, column: &InterpretedColumn) {
        if column.category == ValueCategory::Number && !self.has_digit_groups {
            self.has_digit_groups = column.texts.iter().flatten().any(|text| text.contains('.') && text.contains(','));
        }

        let format = &mut self.formats[column.category as usize];
        if self.may_infer
            && format.convention.is_none()
            && let Some(convention) = column.interpretations.iter().flatten().find_map(infer_convention)
            && (convention == DECIMAL_POINT || !format.has_assumed_point)
        {
            format.convention = Some(convention);
        }
    }

    fn normalize_column(
        &mut self,
        column: &ColumnConverter<'_>,
        interpreted: InterpretedColumn,
        bad_values: &mut Vec<BadValue>,
    ) -> ArrayRef {
        let InterpretedColumn { category, texts, interpretations } = interpreted;
        let pattern = column.get_input_pattern();

        let normalized = interpretations.into_iter().enumerate().map(|(row_index, interpretations)| {
            let text = texts.value(row_index);
            let convention = self.choose_convention(category, text);

            let result = choose_interpretation(interpretations?, convention, category, text, pattern);
            collect_failure(result.map_err(|error| error.to_bad_value(column, category, row_index, text)), bad_values)
        });
        Arc::new(normalized.collect::<StringArray>())
    }

    /// Returns the convention that applies to `text`, and records whether a decimal point had to be assumed.
    #[inline]
    fn choose_convention(&mut self, category: ValueCategory, text: &str) -> Option<usize> {
        let format = &mut self.formats[category as usize];
        if category != ValueCategory::Number {
            return format.convention;
        }

        match format.convention {
            Some(DECIMAL_POINT) => Some(DECIMAL_POINT),
            // Under the other convention the point groups digits, so digit grouping must have been detected too.
            Some(_) if !self.has_digit_groups && text.contains('.') => None,
            Some(convention) => Some(convention),
            None if !self.is_point_ambiguous && text.trim().parse::<f64>().is_ok() => {
                format.has_assumed_point |= text.contains('.');
                Some(DECIMAL_POINT)
            }
            None => None,
        }
    }
}

impl InterpretationError<'_> {
    fn to_bad_value(
        &self,
        column: &ColumnConverter<'_>,
        category: ValueCategory,
        row_index: usize,
        text: &str,
    ) -> BadValue {
        let (question, hint) = match category {
            ValueCategory::Number => {
                ("which character is the decimal mark", "Specify the decimal mark with --input-decimal-mark.")
            }
            ValueCategory::DateTime | ValueCategory::Time => (
                "whether the day or the month comes first",
                "Specify the format with --date-format or --timestamp-format, such as dd/MM/yyyy.",
            ),
        };

        let reason = match self {
            Self::PatternMismatch(pattern) => {
                return BadValue {
                    hint: Some("Check --date-format, --time-format and --timestamp-format."),
                    ..column.build_bad_value(row_index, Some(text), format!("does not match the pattern {pattern}"))
                };
            }
            Self::ShortYear => "is ambiguous: the year has fewer than 4 digits".to_owned(),
            Self::ConflictingConvention => format!("is ambiguous: the file's other values differ in {question}"),
            Self::UnknownConvention => format!("is ambiguous: no value or flag determines {question}"),
        };
        BadValue {
            kind: BadValueKind::Ambiguous,
            hint: Some(hint),
            ..column.build_bad_value(row_index, Some(text), reason)
        }
    }
}

/// Returns the element of `interpretations` that is valid for `text` under `convention`.
fn choose_interpretation<'a>(
    mut interpretations: Interpretations,
    convention: Option<usize>,
    category: ValueCategory,
    text: &str,
    pattern: Option<&'a DateTimePattern>,
) -> Result<String, InterpretationError<'a>> {
    if interpretations == [None, None] {
        if let Some(pattern) = pattern {
            return Err(InterpretationError::PatternMismatch(pattern));
        }
        if category == ValueCategory::DateTime && has_short_year(text) {
            return Err(InterpretationError::ShortYear);
        }
        // The strict parser reports the error in `text`.
        return Ok(text.into());
    }

    if interpretations[0] == interpretations[1] {
        return Ok(interpretations[0].take().unwrap_or_default());
    }
    let convention = convention.ok_or(InterpretationError::UnknownConvention)?;
    interpretations[convention].take().ok_or(InterpretationError::ConflictingConvention)
}

/// Returns the interpretations of a text whose meaning does not depend on the convention.
fn duplicate_interpretation(normalized: Option<String>) -> Interpretations {
    [normalized.clone(), normalized]
}

/// Returns true if the date in `text` has three fields, none of which is long enough for a four-digit year.
fn has_short_year(text: &str) -> bool {
    let date = text.split([' ', 'T']).next().unwrap_or_default();
    date.split(['/', '.', '-']).filter(|field| field.len() < "YYYY".len()).count() == 3
}
