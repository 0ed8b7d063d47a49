//! The SQLite functions and collations that implement Teradata's casts, arithmetic, hashing and ordering.

use std::{
    cmp::Ordering,
    sync::atomic::{self, AtomicI64},
};

use bigdecimal::{BigDecimal, ToPrimitive, Zero};
use rusqlite::{
    Connection,
    functions::{Aggregate, Context, FunctionFlags},
    types::{Value, ValueRef},
};

use crate::{
    arrow::ArrowTableCache,
    error::{Diagnostic, Result, code},
    row_hash::hash_values,
    types::SqlType,
    value::{Truncation, cast_value, convert_to_decimal, convert_to_text, temporal::InstantKey},
};

const DETERMINISTIC: FunctionFlags = FunctionFlags::SQLITE_UTF8.union(FunctionFlags::SQLITE_DETERMINISTIC);

/// SQLite's argument count for a variadic function.
const VARIADIC: i32 = -1;

/// The number of identity value ranges, all of which fit in an INTEGER. Each process uses one range.
const IDENTITY_RANGE_COUNT: u32 = 2000;
const IDENTITY_RANGE_SIZE: i64 = 1_000_000;

/// Registers on `sqlite` the functions and collations that translated SQL refers to.
pub fn register_functions(sqlite: &Connection, arrow_tables: ArrowTableCache) -> rusqlite::Result<()> {
    sqlite.create_collation("td_number", compare_numbers)?;
    sqlite.create_collation("td_any_case", |left, right| fold_case(left).cmp(fold_case(right)))?;
    sqlite.create_collation("td_instant", |left, right| InstantKey::parse(left).cmp(&InstantKey::parse(right)))?;

    register_strict_function(sqlite, "td_arithmetic", 3, |arguments| {
        evaluate_arithmetic(&convert_to_text(&arguments[0])?, &arguments[1], &arguments[2])
    })?;
    register_strict_function(sqlite, "td_length", 1, |arguments| {
        Ok(Value::Integer(convert_to_text(&arguments[0])?.encode_utf16().count() as i64))
    })?;
    register_strict_function(sqlite, "td_upper", 1, |arguments| {
        Ok(Value::Text(convert_to_text(&arguments[0])?.to_uppercase()))
    })?;
    register_strict_function(sqlite, "td_lower", 1, |arguments| {
        Ok(Value::Text(convert_to_text(&arguments[0])?.to_lowercase()))
    })?;

    sqlite.create_scalar_function("td_cast", 3, DETERMINISTIC, evaluate_cast)?;
    sqlite.create_scalar_function("td_hash", VARIADIC, DETERMINISTIC, |call| {
        Ok(hash_values((0..call.len()).map(|index| call.get_raw(index))))
    })?;
    sqlite
        .create_scalar_function("td_arrow_cell", 3, DETERMINISTIC, move |call| read_arrow_cell(call, &arrow_tables))?;
    sqlite.create_scalar_function("td_identity", 0, FunctionFlags::SQLITE_UTF8, |_| Ok(generate_identity()))?;
    sqlite.create_aggregate_function("td_sum", 1, DETERMINISTIC, ExactSum)?;

    sqlite.pragma_update(None, "case_sensitive_like", true)?;
    rusqlite::vtab::series::load_module(sqlite)
}

/// Registers a function that returns NULL if any argument is NULL, and otherwise calls `evaluate`.
fn register_strict_function(
    sqlite: &Connection,
    name: &str,
    argument_count: i32,
    evaluate: fn(&[Value]) -> Result<Value>,
) -> rusqlite::Result<()> {
    sqlite.create_scalar_function(name, argument_count, DETERMINISTIC, move |call| {
        let arguments = (0..call.len()).map(|index| call.get(index)).collect::<rusqlite::Result<Vec<Value>>>()?;
        if arguments.contains(&Value::Null) { Ok(Value::Null) } else { Ok(evaluate(&arguments)?) }
    })
}

/// Returns the characters of `text` in upper case, without trailing spaces.
fn fold_case(text: &str) -> impl Iterator<Item = char> {
    text.trim_end_matches(' ').chars().flat_map(char::to_uppercase)
}

fn compare_numbers(left: &str, right: &str) -> Ordering {
    left.parse::<BigDecimal>().ok().cmp(&right.parse().ok())
}

/// Implements `td_cast(value, target_type_json, allows_truncation)`.
fn evaluate_cast(call: &mut Context<'_>) -> rusqlite::Result<Value> {
    let target_type =
        call.get_or_create_aux(1, |json| serde_json::from_slice::<SqlType>(json.as_bytes().unwrap_or_default()))?;
    let value = call.get(0)?;
    let truncation = if call.get(2)? { Truncation::Allow } else { Truncation::Reject };

    Ok(cast_value(value, &target_type, truncation)?)
}

/// Implements `td_arrow_cell(table_name, column_index, row_number)`.
fn read_arrow_cell(call: &Context<'_>, arrow_tables: &ArrowTableCache) -> rusqlite::Result<Value> {
    let table = call.get_or_create_aux(0, |table_name| {
        let table_name = table_name.as_str().unwrap_or_default();
        match arrow_tables.open_table(table_name) {
            Ok(Some(table)) => Ok(table),
            _ => Err(format!("cannot reopen the Arrow file {table_name}.arrow")),
        }
    })?;

    Ok(table.read_value(call.get(1)?, call.get(2)?))
}

/// Returns the next identity value. As in Teradata, the values have gaps and no global order.
fn generate_identity() -> i64 {
    static GENERATED_COUNT: AtomicI64 = AtomicI64::new(0);

    let range_start = i64::from(std::process::id() % IDENTITY_RANGE_COUNT) * IDENTITY_RANGE_SIZE;
    range_start + GENERATED_COUNT.fetch_add(1, atomic::Ordering::SeqCst)
}

/// Applies `operator`, with exact arithmetic unless an operand is a float. The translated SQL casts the result
/// to its type.
fn evaluate_arithmetic(operator: &str, left: &Value, right: &Value) -> Result<Value> {
    if let (&Value::Integer(x), &Value::Integer(y)) = (left, right)
        && (y != 0 || !matches!(operator, "/" | "%"))
    {
        let result = match operator {
            "+" => x.checked_add(y),
            "-" => x.checked_sub(y),
            "*" => x.checked_mul(y),
            "/" => x.checked_div(y),
            _ => x.checked_rem(y),
        };
        return result.map(Value::Integer).ok_or_else(Diagnostic::new_numeric_overflow);
    }

    let x = convert_to_decimal(left)?;
    let y = convert_to_decimal(right)?;
    let result = match operator {
        "+" => x + y,
        "-" => x - y,
        "*" => x * y,
        _ if y.is_zero() => {
            return Err(Diagnostic::from_database(code::DIVISION_BY_ZERO, "Invalid calculation: division by zero."));
        }
        "/" => x / y,
        _ => x % y,
    };

    let has_float_operand = matches!(left, Value::Real(_)) || matches!(right, Value::Real(_));
    if has_float_operand && let Some(float) = result.to_f64() {
        return Ok(Value::Real(float));
    }
    Ok(Value::Text(result.to_plain_string()))
}

/// The aggregate `td_sum`, which neither rounds nor overflows. The sum of no values is NULL.
struct ExactSum;

impl Aggregate<Option<BigDecimal>, Option<String>> for ExactSum {
    fn init(&self, _: &mut Context<'_>) -> rusqlite::Result<Option<BigDecimal>> {
        Ok(None)
    }

    fn step(&self, call: &mut Context<'_>, sum: &mut Option<BigDecimal>) -> rusqlite::Result<()> {
        if call.get_raw(0) != ValueRef::Null {
            *sum.get_or_insert_default() += convert_to_decimal(&call.get(0)?)?;
        }
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, sum: Option<Option<BigDecimal>>) -> rusqlite::Result<Option<String>> {
        Ok(sum.flatten().map(|sum| sum.to_plain_string()))
    }
}
