//! Computes the equivalents of the database's SQL aggregates over the values of a file.

use arrow_array::ArrayRef;
use tdferry_core::{
    HiveType, SourceType, decimal,
    render::{self, ColumnView},
    temporal::MICROS_PER_DAY,
};
use tdferry_database::{
    SqlDialect,
    aggregates::{AggregateFunction, CHECKSUM_MODULUS, ColumnAggregate, ValueMetric},
};

/// The relative tolerance for a 64-bit float, which a driver may format with as few as 15 digits.
const DOUBLE_TOLERANCE: f64 = 1e-14;
/// The relative tolerance for a 32-bit float, which a driver may format with as few as 6 digits.
const REAL_TOLERANCE: f64 = 1e-6;
const MAX_DECIMAL_PRECISION: u8 = 38;
/// The smallest first byte of a UTF-8 sequence outside the Basic Multilingual Plane.
const MIN_FOUR_BYTE_PREFIX: u8 = 0xf0;

/// The sum, the minimum and the maximum of a metric. A float is represented by its rank in the order of floats.
#[derive(Debug, Clone, Copy)]
pub(super) struct MetricTotals {
    sum: i128,
    min: i128,
    max: i128,
}

impl MetricTotals {
    /// The totals of an empty set of values.
    pub const EMPTY: Self = Self { sum: 0, min: i128::MAX, max: i128::MIN };

    /// Computes `metric` for each value of `array`, whose type is `hive_type`.
    pub fn from_array(array: &ArrayRef, hive_type: HiveType, metric: ValueMetric, dialect: SqlDialect) -> Self {
        match (metric, ColumnView::new(array, hive_type)) {
            (ValueMetric::NullIndicator, _) => Self { sum: array.null_count() as i128, ..Self::EMPTY },
            (ValueMetric::Remainder { .. }, ColumnView::Decimal(values, _)) => {
                Self::from_rows(array, |row| values[row] % CHECKSUM_MODULUS)
            }
            (ValueMetric::EpochDays, ColumnView::Timestamp(micros)) => {
                Self::from_rows(array, |row| micros[row].div_euclid(MICROS_PER_DAY).into())
            }
            (_, ColumnView::Timestamp(micros)) => {
                Self::from_rows(array, |row| micros[row].rem_euclid(MICROS_PER_DAY).into())
            }
            (_, ColumnView::Boolean(values)) => Self::from_rows(array, |row| values.value(row).into()),
            (_, ColumnView::TinyInt(values)) => Self::from_rows(array, |row| values[row].into()),
            (_, ColumnView::SmallInt(values)) => Self::from_rows(array, |row| values[row].into()),
            (_, ColumnView::Int(values) | ColumnView::Date(values)) => Self::from_rows(array, |row| values[row].into()),
            (_, ColumnView::BigInt(values)) => Self::from_rows(array, |row| values[row].into()),
            (_, ColumnView::Decimal(values, _)) => Self::from_rows(array, |row| values[row]),
            (_, ColumnView::Float(values)) => Self::from_rows(array, |row| float_to_rank(values[row].into())),
            (_, ColumnView::Double(values)) => Self::from_rows(array, |row| float_to_rank(values[row])),
            (_, ColumnView::Binary(values)) => Self::from_rows(array, |row| values.value_length(row).into()),
            (ValueMetric::CharacterLength { is_padded }, ColumnView::Text(values)) => Self::from_rows(array, |row| {
                let text = if is_padded { values.value(row).trim_end_matches(' ') } else { values.value(row) };
                count_characters(text, dialect) as i128
            }),
            (_, ColumnView::Text(values)) => {
                Self::from_rows(array, |row| float_to_rank(values.value(row).parse().unwrap_or(f64::NAN)))
            }
        }
    }

    /// Calls `compute_metric` with the index of each row of `array` that is not NULL.
    fn from_rows(array: &ArrayRef, compute_metric: impl Fn(usize) -> i128) -> Self {
        let add_row = |totals: Self, row| {
            let value = compute_metric(row);
            totals.combine_totals(Self { sum: value, min: value, max: value })
        };

        match array.nulls() {
            Some(nulls) => nulls.valid_indices().fold(Self::EMPTY, add_row),
            None => (0..array.len()).fold(Self::EMPTY, add_row),
        }
    }

    /// Returns the totals of the values of both `self` and `other`.
    pub fn combine_totals(self, other: Self) -> Self {
        Self { sum: self.sum.wrapping_add(other.sum), min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    /// Returns the files' value of an aggregate as text, if it differs from `database_value`.
    pub fn find_difference(
        &self,
        (metric, function): ColumnAggregate,
        source_type: &SourceType,
        database_value: Option<&str>,
    ) -> Option<String> {
        // In SQL the sum of an empty set is NULL.
        let database_value =
            if function == AggregateFunction::Sum { database_value.or(Some("0")) } else { database_value };

        let Some(file_value) = self.get_value(function) else {
            return database_value.map(|_| "none".to_owned());
        };
        if metric == ValueMetric::FloatValue {
            let tolerance = if *source_type == SourceType::Real { REAL_TOLERANCE } else { DOUBLE_TOLERANCE };
            find_float_difference(rank_to_float(file_value), database_value, tolerance)
        } else {
            find_decimal_difference(file_value, database_value, metric.get_scale())
        }
    }

    /// Returns the result of `function`. The minimum and the maximum of an empty set are `None`.
    fn get_value(&self, function: AggregateFunction) -> Option<i128> {
        match function {
            AggregateFunction::Sum => Some(self.sum),
            _ if self.min > self.max => None,
            AggregateFunction::Min => Some(self.min),
            AggregateFunction::Max => Some(self.max),
        }
    }
}

fn find_float_difference(file_value: f64, database_text: Option<&str>, tolerance: f64) -> Option<String> {
    let database_value = database_text.and_then(|text| text.trim().parse::<f64>().ok());
    let is_equal = database_value.is_some_and(|database_value| {
        file_value.total_cmp(&database_value).is_eq()
            || (file_value - database_value).abs() <= file_value.abs() * tolerance
    });

    if is_equal { None } else { Some(format!("{file_value:E}")) }
}

fn find_decimal_difference(unscaled_file_value: i128, database_text: Option<&str>, scale: u8) -> Option<String> {
    let unscaled_database_value =
        database_text.and_then(|text| decimal::parse_unscaled(text.as_bytes(), MAX_DECIMAL_PRECISION, scale).ok());
    if unscaled_database_value == Some(unscaled_file_value) {
        return None;
    }

    let mut text = Vec::new();
    render::append_decimal(unscaled_file_value, scale, &mut text);
    Some(String::from_utf8_lossy(&text).into_owned())
}

/// Returns the length of `text` in `dialect`. Teradata counts a character outside the Basic Multilingual Plane as two.
#[inline]
fn count_characters(text: &str, dialect: SqlDialect) -> usize {
    if text.is_ascii() {
        return text.len();
    }

    let character_count = text.chars().count();
    if dialect == SqlDialect::Teradata {
        character_count + text.bytes().filter(|&byte| byte >= MIN_FOUR_BYTE_PREFIX).count()
    } else {
        character_count
    }
}

/// Maps `value` to an integer with the same order. As in SQL, NaN is greater than every number.
fn float_to_rank(value: f64) -> i128 {
    let canonical_value = if value.is_nan() { f64::NAN.abs() } else { value };
    invert_negative_magnitude(canonical_value.to_bits().cast_signed()).into()
}

fn rank_to_float(rank: i128) -> f64 {
    f64::from_bits(invert_negative_magnitude(rank as i64).cast_unsigned())
}

/// Inverts all bits but the sign if `bits` is negative. The function is its own inverse.
fn invert_negative_magnitude(bits: i64) -> i64 {
    bits ^ ((bits >> 63).cast_unsigned() >> 1).cast_signed()
}

/// Returns the name of an aggregate for a message, such as `sum of lengths`.
pub(super) fn describe_aggregate((metric, function): ColumnAggregate) -> String {
    let metric_suffix = match metric {
        ValueMetric::NullIndicator => return "NULLs".to_owned(),
        ValueMetric::ExactValue { .. } | ValueMetric::FloatValue | ValueMetric::BooleanValue => "",
        ValueMetric::Remainder { .. } => " of remainders",
        ValueMetric::EpochDays => " of days from 1970",
        ValueMetric::SecondOfDay => " of seconds from midnight",
        ValueMetric::CharacterLength { .. } | ValueMetric::ByteLength => " of lengths",
    };
    let function_name = match function {
        AggregateFunction::Sum => "sum",
        AggregateFunction::Min => "minimum",
        AggregateFunction::Max => "maximum",
    };

    format!("{function_name}{metric_suffix}")
}
