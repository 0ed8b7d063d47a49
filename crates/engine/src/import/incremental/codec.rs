//! The operations on a check column that need no database session.

use std::ops::Bound;

use tdferry_core::Result;
use tdferry_database::CheckColumn;

/// Converts check column values between integers, text and SQL. The methods delegate to [`CheckColumn`].
pub(super) trait CheckColumnCodec {
    /// Returns the column's name in the source.
    fn name(&self) -> &str;

    /// Parses a watermark's bound or a `--last-value`.
    fn parse_value(&self, text: &str) -> Result<i128>;

    /// Formats `value` as text that `parse_value` accepts.
    fn format_value(&self, value: i128) -> String;

    /// Returns the largest value of the column's type that is at most `value`.
    fn round_down(&self, value: i128) -> i128;

    /// Returns the SQL condition for the rows from `lower_bound` up to and including `upper_bound`.
    fn build_range_condition(&self, lower_bound: Bound<i128>, upper_bound: i128) -> String;
}

impl CheckColumnCodec for CheckColumn<'_> {
    fn name(&self) -> &str {
        &self.column.name
    }

    fn parse_value(&self, text: &str) -> Result<i128> {
        CheckColumn::parse_value(self, text)
    }

    fn format_value(&self, value: i128) -> String {
        CheckColumn::format_value(self, value)
    }

    fn round_down(&self, value: i128) -> i128 {
        CheckColumn::round_down(self, value)
    }

    fn build_range_condition(&self, lower_bound: Bound<i128>, upper_bound: i128) -> String {
        CheckColumn::build_range_condition(self, lower_bound, upper_bound)
    }
}
