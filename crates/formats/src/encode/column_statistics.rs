//! The minimum, maximum and sum of values, from which ORC and Parquet statistics are built.

/// The maximum length of a string that any format stores as a minimum or maximum.
pub const MAX_BOUND_BYTES: usize = 1024;

/// An inclusive minimum and maximum.
#[derive(Clone, Copy)]
pub struct Bounds<T> {
    pub min: T,
    pub max: T,
}

/// The aggregates of a set of non-null values of one column.
#[derive(Clone, Default)]
pub enum ValueAggregates {
    /// There are no values, or their type has no order.
    #[default]
    Empty,
    /// Integers, decimals, dates, timestamps or booleans. `sum` is `None` after an overflow.
    Exact { min: i128, max: i128, sum: Option<i128> },
    /// Floating-point numbers. `sum` is NaN if any value is NaN.
    Float { min: f64, max: f64, sum: f64 },
    /// Strings. A bound is truncated one byte past [`MAX_BOUND_BYTES`], which marks it as too long.
    Bytes { min: Vec<u8>, max: Vec<u8>, total_length: u64 },
}

impl ValueAggregates {
    #[inline]
    pub fn from_integers<T: Copy + Ord + Into<i64>>(values: &[T]) -> Self {
        let Some(&first) = values.first() else { return Self::Empty };

        let (min, max) = values.iter().fold((first, first), |(min, max), &value| (min.min(value), max.max(value)));
        let sum = values.iter().map(|&value| i128::from(value.into())).sum();
        Self::Exact { min: min.into().into(), max: max.into().into(), sum: Some(sum) }
    }

    pub fn from_decimals(values: &[i128]) -> Self {
        let Some(&first) = values.first() else { return Self::Empty };

        let (min, max, sum) = values.iter().fold((first, first, 0i128), |(min, max, sum), &value| {
            (min.min(value), max.max(value), sum.wrapping_add(value))
        });
        let is_sum_exact = min.abs().max(max.abs()).checked_mul(values.len() as i128).is_some();
        Self::Exact { min, max, sum: is_sum_exact.then_some(sum) }
    }

    pub fn from_floats(values: impl Iterator<Item = f64>) -> Self {
        let (min, max, sum) = values.fold((f64::INFINITY, f64::NEG_INFINITY, 0.0), |(min, max, sum), value| {
            (if value < min { value } else { min }, if value > max { value } else { max }, sum + value)
        });
        Self::Float { min, max, sum }
    }

    /// Computes the bounds of `values`. `total_length` is the precomputed sum of their lengths.
    pub fn from_bytes<'a>(mut values: impl Iterator<Item = &'a [u8]>, total_length: usize) -> Self {
        let Some(first) = values.next() else { return Self::Empty };
        let mut min = first;
        let mut max = first;

        // An 8-byte prefix is sufficient to compare nearly every value with the bounds.
        let mut min_prefix = load_prefix(first);
        let mut max_prefix = min_prefix;
        for value in values {
            let prefix = load_prefix(value);
            if prefix <= min_prefix && value < min {
                min = value;
                min_prefix = prefix;
            } else if prefix >= max_prefix && value > max {
                max = value;
                max_prefix = prefix;
            }
        }

        let truncate = |bound: &[u8]| bound[..bound.len().min(MAX_BOUND_BYTES + 1)].to_vec();
        Self::Bytes { min: truncate(min), max: truncate(max), total_length: total_length as u64 }
    }

    /// Returns the bounds of exact values.
    pub fn get_exact_bounds(&self) -> Option<Bounds<i128>> {
        let Self::Exact { min, max, .. } = *self else { return None };
        Some(Bounds { min, max })
    }

    /// Returns the float bounds, or `None` if a value may be NaN, because old readers assume that bounds cover NaN.
    pub fn get_float_bounds(&self) -> Option<Bounds<f64>> {
        let Self::Float { min, max, sum } = *self else { return None };

        // Java orders -0.0 before 0.0, and either one may be present.
        let bounds = Bounds { min: if min == 0.0 { -0.0 } else { min }, max: if max == 0.0 { 0.0 } else { max } };
        (!sum.is_nan() && min <= max).then_some(bounds)
    }

    /// Returns the string bounds, or `None` if either bound is longer than `max_length`.
    pub fn get_byte_bounds(&self, max_length: usize) -> Option<Bounds<&[u8]>> {
        let Self::Bytes { min, max, .. } = self else { return None };
        (min.len().max(max.len()) <= max_length).then_some(Bounds { min, max })
    }

    /// Merges the aggregates of `other` into `self`.
    pub fn merge_aggregates(&mut self, other: Self) {
        *self = match (std::mem::take(self), other) {
            (Self::Exact { min, max, sum }, Self::Exact { min: other_min, max: other_max, sum: other_sum }) => {
                let sum = sum.zip(other_sum).and_then(|(sum, other_sum)| sum.checked_add(other_sum));
                Self::Exact { min: min.min(other_min), max: max.max(other_max), sum }
            }
            (Self::Float { min, max, sum }, Self::Float { min: other_min, max: other_max, sum: other_sum }) => {
                Self::Float { min: min.min(other_min), max: max.max(other_max), sum: sum + other_sum }
            }
            (
                Self::Bytes { min, max, total_length },
                Self::Bytes { min: other_min, max: other_max, total_length: other_length },
            ) => {
                let total_length = total_length + other_length;
                Self::Bytes { min: min.min(other_min), max: max.max(other_max), total_length }
            }
            (Self::Empty, aggregates) | (aggregates, _) => aggregates,
        };
    }
}

/// Returns the first eight bytes of `value` as an integer that has the same sort order.
#[inline]
fn load_prefix(value: &[u8]) -> u64 {
    match value.first_chunk() {
        Some(&bytes) => u64::from_be_bytes(bytes),
        None => value.iter().zip((0..8).rev()).map(|(&byte, byte_shift)| u64::from(byte) << (8 * byte_shift)).sum(),
    }
}
