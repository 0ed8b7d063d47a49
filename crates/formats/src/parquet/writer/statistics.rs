//! The statistics that readers use to prune row groups and pages.

use parquet::file::statistics::{Statistics, ValueStatistics};
use tdferry_core::HiveType;

use crate::{
    encode::column_statistics::{Bounds, ValueAggregates},
    parquet::schema::get_decimal_width,
};

/// The maximum length of a bound. Longer bounds are omitted to limit the size of the page index.
const MAX_BOUND_BYTES: usize = 256;

/// The statistics of the rows of a page or of a column chunk.
#[derive(Default)]
pub struct RowStatistics {
    pub row_count: usize,
    pub null_count: usize,
    pub aggregates: ValueAggregates,
}

impl RowStatistics {
    pub fn merge_statistics(&mut self, other: Self) {
        self.row_count += other.row_count;
        self.null_count += other.null_count;
        self.aggregates.merge_aggregates(other.aggregates);
    }

    /// Returns the statistics of a column chunk. `is_ascii` is true if all its values are ASCII strings.
    ///
    /// Given a null count without bounds in the deprecated fields, Hive 2.3 assumes bounds of zero, and then fails or
    /// skips matching rows (PARQUET-1217). The result is `None` if a Hive 2.3 filter could trigger that bug.
    pub fn to_chunk_statistics(&self, hive_type: HiveType, is_ascii: bool) -> Option<Statistics> {
        let statistics = match self.to_page_statistics(hive_type) {
            // Old readers compare bytes as signed, which yields the correct order only for ASCII.
            Statistics::ByteArray(bounds) if is_ascii => Statistics::ByteArray(add_deprecated_fields(bounds)),
            other => other,
        };

        let is_filterable = !matches!(hive_type, HiveType::Decimal { .. } | HiveType::Timestamp | HiveType::Binary);
        let has_deprecated_bounds =
            statistics.is_min_max_backwards_compatible() && statistics.min_bytes_opt().is_some();
        let is_partly_null = self.null_count != 0 && self.null_count != self.row_count;
        (has_deprecated_bounds || !is_filterable || !is_partly_null).then_some(statistics)
    }

    pub fn to_page_statistics(&self, hive_type: HiveType) -> Statistics {
        let exact_bounds = self.aggregates.get_exact_bounds();
        let float_bounds = self.aggregates.get_float_bounds();

        match hive_type {
            HiveType::Boolean => {
                Statistics::Boolean(add_deprecated_fields(self.convert_bounds(exact_bounds, |bound| bound != 0)))
            }
            HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::Date => {
                Statistics::Int32(add_deprecated_fields(self.convert_bounds(exact_bounds, |bound| bound as i32)))
            }
            HiveType::BigInt => {
                Statistics::Int64(add_deprecated_fields(self.convert_bounds(exact_bounds, |bound| bound as i64)))
            }
            HiveType::Float => {
                Statistics::Float(add_deprecated_fields(self.convert_bounds(float_bounds, |bound| bound as f32)))
            }
            HiveType::Double => {
                Statistics::Double(add_deprecated_fields(self.convert_bounds(float_bounds, |bound| bound)))
            }
            HiveType::Decimal { .. } => {
                let first_byte = size_of::<i128>() - get_decimal_width(hive_type);
                let encode_bound = |bound: i128| bound.to_be_bytes()[first_byte..].to_vec().into();
                Statistics::FixedLenByteArray(self.convert_bounds(exact_bounds, encode_bound))
            }
            HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String | HiveType::Binary => {
                Statistics::ByteArray(self.convert_bounds(self.aggregates.get_byte_bounds(MAX_BOUND_BYTES), Into::into))
            }
            HiveType::Timestamp => Statistics::Int96(self.convert_bounds(None, |bound| bound)),
        }
    }

    fn convert_bounds<B, T>(&self, bounds: Option<Bounds<B>>, convert: impl Fn(B) -> T) -> ValueStatistics<T> {
        let (min, max) = bounds.map(|bounds| (convert(bounds.min), convert(bounds.max))).unzip();
        ValueStatistics::new(min, max, None, Some(self.null_count as u64), false)
    }
}

/// Also stores the bounds in the deprecated `min` and `max` fields, which old readers use.
fn add_deprecated_fields<T>(statistics: ValueStatistics<T>) -> ValueStatistics<T> {
    statistics.with_backwards_compatible_min_max(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partly_null_chunk_has_statistics_only_with_deprecated_bounds() {
        let text = ValueAggregates::from_bytes([&b"a"[..]].into_iter(), 1);
        let cases = [
            (text.clone(), HiveType::String, true, true),
            (text, HiveType::String, false, false),
            (ValueAggregates::from_floats([f64::NAN].into_iter()), HiveType::Double, true, false),
            (ValueAggregates::from_integers(&[true]), HiveType::Boolean, true, true),
        ];

        for (aggregates, hive_type, is_ascii, expects_statistics) in cases {
            let partly_null = RowStatistics { row_count: 2, null_count: 1, aggregates: aggregates.clone() };
            let statistics = partly_null.to_chunk_statistics(hive_type, is_ascii);
            let is_compatible = statistics.map(|statistics| statistics.is_min_max_backwards_compatible());
            assert_eq!(is_compatible, expects_statistics.then_some(true));

            let without_nulls = RowStatistics { row_count: 1, null_count: 0, aggregates };
            assert!(without_nulls.to_chunk_statistics(hive_type, is_ascii).is_some());
        }
    }
}
