//! The binary arithmetic operators on numbers, dates, timestamps and intervals.

use super::expression::{Expression, find_common_type};
use crate::{
    arrow::VectorExpression,
    error::{Diagnostic, Result, code},
    types::{INTERVAL_QUALIFIERS, MAX_DECIMAL_PRECISION, MAX_INTERVAL_PRECISION, SqlType},
};

/// The largest divisor of a MOD that a direct scan evaluates.
const MAX_VECTORIZED_DIVISOR: i64 = 0xffff;

/// Translates `left operator right`, where `operator` is `+`, `-`, `*`, `/` or `%`.
pub fn build_arithmetic(left: &Expression, operator: &str, right: &Expression) -> Result<Expression> {
    if let Some(expression) = build_temporal_arithmetic(left, operator, right) {
        return Ok(expression);
    }

    let result_type = find_numeric_result_type(&left.data_type, operator, &right.data_type)?;
    let vectorized = match (&left.vectorized, &right.vectorized) {
        (Some(dividend), &Some(VectorExpression::Constant(divisor @ 1..=MAX_VECTORIZED_DIVISOR)))
            if operator == "%" && result_type.is_integer() =>
        {
            Some(VectorExpression::Remainder { dividend: Box::new(dividend.clone()), divisor: divisor as u32 })
        }
        _ => None,
    };

    let sql = format!("td_arithmetic('{operator}', {}, {})", left.sql, right.sql);
    Ok(Expression::from_untyped(sql, &result_type).with_vectorized(vectorized))
}

/// Adds or subtracts, according to `sign`, `amount_sql` of `unit` to a date or timestamp.
///
/// The fraction and the zone of a timestamp are preserved.
pub fn build_date_offset(start: &Expression, sign: &str, amount_sql: &str, unit: &str) -> Expression {
    let start_sql = &start.sql;
    let modifier = format!("({sign}(0 + {amount_sql})) || ' {unit}'");

    let sql = if start.data_type == SqlType::Date {
        format!("date({start_sql}, {modifier}, 'floor')")
    } else {
        format!("(datetime(substr({start_sql}, 1, 19), {modifier}, 'floor') || substr({start_sql}, 20))")
    };
    Expression::new(sql, start.data_type.clone())
}

/// Translates an operation on dates, timestamps or intervals. Returns `None` if no such operation applies.
fn build_temporal_arithmetic(left: &Expression, operator: &str, right: &Expression) -> Option<Expression> {
    let has_single_field = |qualifier_index: usize| INTERVAL_QUALIFIERS[qualifier_index].separators.is_empty();

    match (&left.data_type, operator, &right.data_type) {
        (SqlType::Date, "-", SqlType::Date) => {
            let sql = format!("CAST(julianday({}) - julianday({}) AS INTEGER)", left.sql, right.sql);
            Some(Expression::new(sql, SqlType::INTEGER))
        }
        (SqlType::Date, "+" | "-", SqlType::Integer { .. }) => {
            Some(build_date_offset(left, operator, &right.sql, "DAY"))
        }
        (SqlType::Date | SqlType::Timestamp(_), "+" | "-", &SqlType::Interval { qualifier_index, .. })
            if has_single_field(qualifier_index) =>
        {
            Some(build_date_offset(left, operator, &right.sql, INTERVAL_QUALIFIERS[qualifier_index].name))
        }
        (&SqlType::Interval { qualifier_index, fraction_digits, .. }, "*", SqlType::Integer { .. })
            if has_single_field(qualifier_index) =>
        {
            let data_type = SqlType::Interval { qualifier_index, precision: MAX_INTERVAL_PRECISION, fraction_digits };
            Some(Expression::new(format!("({} * {})", left.sql, right.sql), data_type))
        }
        (SqlType::Integer { .. }, "*", SqlType::Interval { .. }) => build_temporal_arithmetic(right, operator, left),
        _ => None,
    }
}

fn find_numeric_result_type(left: &SqlType, operator: &str, right: &SqlType) -> Result<SqlType> {
    let is_valid_operand = |data_type: &SqlType| data_type.is_numeric() || *data_type == SqlType::Unknown;

    match (left, right) {
        (&SqlType::Integer { byte_width: left_width }, &SqlType::Integer { byte_width: right_width }) => {
            Ok(if left_width.max(right_width) == 8 { SqlType::BIGINT } else { SqlType::INTEGER })
        }
        (&SqlType::Decimal { scale: left_scale, .. }, &SqlType::Decimal { scale: right_scale, .. })
            if operator == "*" =>
        {
            Ok(SqlType::new_max_precision_decimal((left_scale + right_scale).min(MAX_DECIMAL_PRECISION)))
        }
        (&SqlType::Decimal { scale, .. }, _) if left == right => Ok(SqlType::new_max_precision_decimal(scale)),
        _ if is_valid_operand(left) && is_valid_operand(right) => Ok(find_common_type(left, right)),
        _ => Err(Diagnostic::from_database(code::INVALID_OPERATION, "Invalid operation for these data types.")),
    }
}
