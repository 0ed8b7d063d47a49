//! PARTITION BY, translated to a SQLite expression for a row's partition number.

use super::{arithmetic::build_arithmetic, condition::format_range_test, expression::Expression, parser::Parser};
use crate::{
    error::Result,
    types::{INTERVAL_QUALIFIERS, SqlType},
    value::Truncation,
};

impl Parser<'_> {
    /// Parses RANGE_N, CASE_N or an integer expression.
    pub fn parse_partitioning(&mut self) -> Result<String> {
        if self.accept_phrase("RANGE_N") {
            self.parse_parenthesized(Self::parse_range_partitioning)
        } else if self.accept_phrase("CASE_N") {
            self.parse_case_partitioning()
        } else {
            Ok(self.parse_value()?.cast_to(&SqlType::INTEGER, Truncation::Reject).sql)
        }
    }

    fn parse_case_partitioning(&mut self) -> Result<String> {
        let conditions_sql = self.parse_parenthesized_list(|parser| {
            if parser.accept_any(&["NO CASE OR UNKNOWN", "NO CASE", "UNKNOWN"]).is_some() {
                Ok("true".into())
            } else {
                Ok(parser.parse_condition()?.sql)
            }
        })?;

        let mut sql = String::from("(CASE ");
        for (partition_number, condition_sql) in (1..).zip(conditions_sql) {
            sql += &format!("WHEN {condition_sql} THEN {partition_number} ");
        }
        Ok(sql + "END)")
    }

    /// Parses `key BETWEEN low AND high EACH step`. All rows outside the ranges share one final partition.
    fn parse_range_partitioning(&mut self) -> Result<String> {
        let key = self.parse_column_reference()?;
        self.expect_phrase("BETWEEN")?;
        let low = self.parse_value()?;
        self.expect_phrase("AND")?;
        let high = self.parse_value()?;
        self.expect_phrase("EACH")?;
        let step = self.parse_value()?;
        while self.accept_phrase(",") {
            self.expect_any(&["NO RANGE OR UNKNOWN", "NO RANGE", "UNKNOWN"])?;
        }

        let format_partition_number = |value: &Expression| -> Result<String> {
            let distance_sql = format_distance(&low, value, &key.data_type, &step.data_type)?;
            Ok(format!("{distance_sql} / CAST({} AS INTEGER) + 1", step.sql))
        };
        let in_range_sql = format_range_test(&key, &low, &high)?;
        let key_partition_sql = format_partition_number(&key)?;
        let last_partition_sql = format_partition_number(&high)?;

        Ok(format!("iif({in_range_sql}, {key_partition_sql}, {last_partition_sql} + 1)"))
    }
}

/// Returns the SQL for `end - start`, in years or months if `step_type` is a year or month interval.
fn format_distance(start: &Expression, end: &Expression, key_type: &SqlType, step_type: &SqlType) -> Result<String> {
    let format_months = |date: &Expression| format!("(substr({0}, 1, 4) * 12 + substr({0}, 6, 2))", date.sql);
    let step_unit = match *step_type {
        SqlType::Interval { qualifier_index, .. } => Some(INTERVAL_QUALIFIERS[qualifier_index].name),
        _ => None,
    };

    match step_unit {
        Some("YEAR") => Ok(format!("(({} - {}) / 12)", format_months(end), format_months(start))),
        Some("MONTH") => Ok(format!("({} - {})", format_months(end), format_months(start))),
        _ => {
            let end = end.cast_to(key_type, Truncation::Reject);
            let start = start.cast_to(key_type, Truncation::Reject);
            Ok(build_arithmetic(&end, "-", &start)?.sql)
        }
    }
}
