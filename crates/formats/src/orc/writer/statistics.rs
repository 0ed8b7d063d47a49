//! The statistics that readers use to prune row groups, stripes and files. Bounds that could prune matches are omitted.

use orc_rust::proto;
use tdferry_core::{HiveType, decimal::POWERS_OF_TEN, render};

use crate::{
    encode::column_statistics::{Bounds, MAX_BOUND_BYTES, ValueAggregates},
    primitives::time_units::MICROS_PER_MILLI,
};

/// The statistics of one column in a row group, a stripe or a file.
#[derive(Clone, Default)]
pub struct OrcStatistics {
    pub non_null_count: u64,
    pub has_null: bool,
    pub aggregates: ValueAggregates,
}

impl OrcStatistics {
    pub fn merge_statistics(&mut self, other: Self) {
        self.non_null_count += other.non_null_count;
        self.has_null |= other.has_null;
        self.aggregates.merge_aggregates(other.aggregates);
    }

    pub fn to_proto(&self, hive_type: HiveType) -> proto::ColumnStatistics {
        let mut message = proto::ColumnStatistics {
            number_of_values: Some(self.non_null_count),
            has_null: Some(self.has_null),
            ..Default::default()
        };

        match self.aggregates {
            _ if self.non_null_count == 0 => set_empty_statistics(hive_type, &mut message),
            ValueAggregates::Exact { min, max, sum } => {
                set_exact_statistics(Bounds { min, max }, sum, hive_type, &mut message);
            }
            ValueAggregates::Float { sum, .. } => {
                message.double_statistics = self.aggregates.get_float_bounds().map(|Bounds { min, max }| {
                    proto::DoubleStatistics { minimum: Some(min), maximum: Some(max), sum: Some(sum) }
                });
            }
            ValueAggregates::Bytes { total_length, .. } if hive_type == HiveType::Binary => {
                message.binary_statistics = Some(proto::BinaryStatistics { sum: Some(total_length.cast_signed()) });
            }
            ValueAggregates::Bytes { total_length, .. } => {
                // ORC 1.5 lacks the fields for longer bounds, and interprets a missing minimum as "all NULL".
                let bounds = self.aggregates.get_byte_bounds(MAX_BOUND_BYTES);
                message.string_statistics = bounds.map(|Bounds { min, max }| proto::StringStatistics {
                    minimum: Some(String::from_utf8_lossy(min).into()),
                    maximum: Some(String::from_utf8_lossy(max).into()),
                    sum: Some(total_length.cast_signed()),
                    ..Default::default()
                });
            }
            ValueAggregates::Empty => {}
        }
        message
    }
}

/// Returns the statistics of the root struct for `row_count` rows.
pub fn build_root_statistics(row_count: u64) -> proto::ColumnStatistics {
    proto::ColumnStatistics { number_of_values: Some(row_count), has_null: Some(false), ..Default::default() }
}

/// Sets typed statistics without bounds, as Apache ORC's writer does for a column without values.
fn set_empty_statistics(hive_type: HiveType, message: &mut proto::ColumnStatistics) {
    match hive_type {
        HiveType::Boolean => message.bucket_statistics = Some(proto::BucketStatistics { count: vec![0] }),
        HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::BigInt => {
            message.int_statistics = Some(proto::IntegerStatistics { sum: Some(0), ..Default::default() });
        }
        HiveType::Float | HiveType::Double => {
            message.double_statistics = Some(proto::DoubleStatistics { sum: Some(0.0), ..Default::default() });
        }
        HiveType::Decimal { .. } => {
            message.decimal_statistics = Some(proto::DecimalStatistics { sum: Some("0".into()), ..Default::default() });
        }
        HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String => {
            message.string_statistics = Some(Default::default());
        }
        HiveType::Binary => message.binary_statistics = Some(proto::BinaryStatistics { sum: Some(0) }),
        HiveType::Date => message.date_statistics = Some(Default::default()),
        HiveType::Timestamp => message.timestamp_statistics = Some(Default::default()),
    }
}

fn set_exact_statistics(
    bounds: Bounds<i128>,
    sum: Option<i128>,
    hive_type: HiveType,
    message: &mut proto::ColumnStatistics,
) {
    let Bounds { min, max } = bounds;

    match hive_type {
        HiveType::Boolean => {
            message.bucket_statistics =
                sum.map(|true_count| proto::BucketStatistics { count: vec![true_count as u64] });
        }
        HiveType::Decimal { scale, .. } => {
            let format_decimal = |unscaled| {
                let mut text = Vec::new();
                render::append_decimal(unscaled, scale, &mut text);
                String::from_utf8(text).ok()
            };
            let sum_limit = POWERS_OF_TEN[usize::from(HiveType::MAX_PRECISION)].cast_unsigned();
            message.decimal_statistics = Some(proto::DecimalStatistics {
                minimum: format_decimal(min),
                maximum: format_decimal(max),
                sum: sum.filter(|sum| sum.unsigned_abs() < sum_limit).and_then(format_decimal),
            });
        }
        HiveType::Date => {
            message.date_statistics =
                Some(proto::DateStatistics { minimum: Some(min as i32), maximum: Some(max as i32) });
        }
        HiveType::Timestamp => {
            // Readers before ORC 1.6.4 support only milliseconds, so the minimum is rounded down and the maximum up.
            let micros_per_milli = i128::from(MICROS_PER_MILLI);
            message.timestamp_statistics = Some(proto::TimestampStatistics {
                minimum_utc: Some(min.div_euclid(micros_per_milli) as i64),
                maximum_utc: Some((max + micros_per_milli - 1).div_euclid(micros_per_milli) as i64),
                ..Default::default()
            });
        }
        _ => {
            let sum = sum.and_then(|sum| sum.try_into().ok());
            message.int_statistics =
                Some(proto::IntegerStatistics { minimum: Some(min as i64), maximum: Some(max as i64), sum });
        }
    }
}
