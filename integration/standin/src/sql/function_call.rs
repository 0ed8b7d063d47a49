//! Calls of built-in functions that take a list of arguments.

use super::{
    arithmetic::{build_arithmetic, build_date_offset},
    condition::{Comparison, build_comparison},
    expression::{Expression, find_common_type},
    join_with_commas,
    parser::Parser,
};
use crate::{
    arrow::VectorExpression,
    error::{Diagnostic, Result, code},
    row_hash::{AMP_COUNT, BUCKET_SHIFT, MAX_BUCKET},
    types::{MAX_VARCHAR_LENGTH, SqlType, StringKind, TextType},
    value::Truncation,
};

const AGGREGATE_FUNCTIONS: [&str; 5] = ["COUNT", "MIN", "MAX", "SUM", "AVG"];

impl Parser<'_> {
    /// Parses the contents of the parentheses that follow the upper-case function `name`.
    pub fn parse_function_arguments(&mut self, name: &str) -> Result<Expression> {
        let count_type = if self.is_ansi_mode { SqlType::BIGINT } else { SqlType::INTEGER };
        if AGGREGATE_FUNCTIONS.contains(&name) {
            self.aggregate_count += 1;
        }

        if name == "COUNT" && self.accept_phrase("*") {
            let sql = match self.counted_rows {
                // `count(*)` makes this an aggregate query, which returns one row.
                Some(row_count) => format!("(count(*) * 0 + {row_count})"),
                None => "count(*)".into(),
            };
            return Ok(Expression::new(sql, count_type));
        }

        let is_distinct = self.accept_phrase("DISTINCT");
        let mut arguments = if self.is_at(")") { Vec::new() } else { self.parse_list(Self::parse_value)? };
        while self.accept_any(&["FROM", "FOR"]).is_some() {
            arguments.push(self.parse_value()?);
        }

        FunctionCall { name, arguments: &arguments, is_distinct, count_type }.translate_call()
    }
}

/// A parsed call. Each `translate_*` method returns `None` unless the name and arguments match one of its functions.
struct FunctionCall<'a> {
    name: &'a str,
    arguments: &'a [Expression],
    is_distinct: bool,
    /// The result type of COUNT, which depends on the session mode.
    count_type: SqlType,
}

impl FunctionCall<'_> {
    fn translate_call(&self) -> Result<Expression> {
        let infallible_translation = self
            .translate_aggregate()
            .or_else(|| self.translate_string_function())
            .or_else(|| self.translate_date_function());

        if let Some(expression) = infallible_translation {
            Ok(expression)
        } else if let Some(expression) = self.translate_hash_function()? {
            Ok(expression)
        } else if let Some(expression) = self.translate_numeric_or_null_function()? {
            Ok(expression)
        } else {
            let argument_count = self.arguments.len();
            let message = format!("The stand-in does not implement {} with {argument_count} arguments.", self.name);
            Err(Diagnostic::from_database(code::UNKNOWN_FUNCTION, message))
        }
    }

    fn translate_aggregate(&self) -> Option<Expression> {
        let [argument] = self.arguments else { return None };
        let quantifier = if self.is_distinct { "DISTINCT " } else { "" };
        let format_call = |function: &str| format!("{function}({quantifier}{})", argument.to_collated_sql());

        Some(match (self.name, &argument.data_type) {
            ("COUNT", _) => Expression::new(format_call("count"), self.count_type.clone()),
            ("MIN" | "MAX", data_type) if !data_type.is_opaque() => {
                Expression::new(format_call(self.name), data_type.clone())
            }
            ("SUM", &SqlType::Integer { byte_width }) => {
                Expression::from_untyped(format_call("td_sum"), &SqlType::Integer { byte_width: byte_width.max(4) })
            }
            ("SUM", &SqlType::Decimal { scale, .. }) => {
                Expression::new(format_call("td_sum"), SqlType::new_max_precision_decimal(scale))
            }
            ("SUM", SqlType::Number { .. }) => Expression::new(format_call("td_sum"), SqlType::NUMBER),
            ("SUM", SqlType::Float) => Expression::new(format_call("sum"), SqlType::Float),
            ("AVG", data_type) if data_type.is_numeric() => Expression::new(format_call("avg"), SqlType::Float),
            _ => return None,
        })
    }

    fn translate_string_function(&self) -> Option<Expression> {
        Some(match (self.name, self.arguments) {
            ("INDEX", [_, _]) => self.call_sqlite_function("instr", SqlType::INTEGER),
            ("LEFT", [text, length]) => {
                Expression::new(format!("substr({}, 1, {})", text.sql, length.sql), derive_varying_type(text))
            }
            ("UPPER", [text]) => self.call_sqlite_function("td_upper", derive_varying_type(text)),
            ("LOWER", [text]) => self.call_sqlite_function("td_lower", derive_varying_type(text)),
            ("SUBSTR" | "SUBSTRING", [text, _] | [text, _, _]) => {
                self.call_sqlite_function("substr", derive_varying_type(text))
            }
            ("OREPLACE", [_, _, _]) => self.call_sqlite_function("replace", SqlType::new_varchar(MAX_VARCHAR_LENGTH)),
            ("RPAD" | "LPAD", [Expression { sql: text, .. }, Expression { sql: length, .. }, optional_fill @ ..]) => {
                let fill = optional_fill.first().map_or("' '", |fill| &fill.sql);
                let repeated_fill = format!("replace(hex(zeroblob({length})), '00', {fill})");
                let padding = format!("substr({repeated_fill}, 1, max(0, {length} - length({text})))");
                let padded =
                    if self.name == "RPAD" { format!("{text} || {padding}") } else { format!("{padding} || {text}") };
                Expression::new(format!("substr({padded}, 1, {length})"), SqlType::new_varchar(MAX_VARCHAR_LENGTH))
            }
            // One character can be a surrogate pair.
            ("CHR", [_]) => self.call_sqlite_function("char", SqlType::new_varchar(2)),
            ("CHARACTER_LENGTH" | "CHAR_LENGTH" | "CHARACTERS" | "LENGTH", [_]) => {
                self.call_sqlite_function("td_length", SqlType::INTEGER)
            }
            ("BYTES", [_]) => self.call_sqlite_function("length", SqlType::INTEGER),
            ("CREATEXML", [text]) => text.clone(),
            _ => return None,
        })
    }

    fn translate_date_function(&self) -> Option<Expression> {
        Some(match (self.name, self.arguments) {
            ("YEAR", [date]) => YEAR_FIELD.extract_from(date),
            ("MONTH", [date]) => MONTH_FIELD.extract_from(date),
            ("TO_DATE", [text, format]) if format.sql.eq_ignore_ascii_case("'YYYY-MM-DD'") => {
                text.cast_to(&SqlType::Date, Truncation::Reject)
            }
            ("ADD_MONTHS", [start, month_count]) => build_date_offset(start, "+", &month_count.sql, "MONTH"),
            ("PERIOD", [start, end]) => {
                let period_type = SqlType::Period(Box::new(find_common_type(&start.data_type, &end.data_type)));
                Expression::from_untyped(format!("({} || ',' || {})", start.sql, end.sql), &period_type)
            }
            _ => return None,
        })
    }

    fn translate_hash_function(&self) -> Result<Option<Expression>> {
        Ok(Some(match (self.name, self.arguments) {
            ("HASHROW", keys) => build_row_hash(keys)?,
            ("HASHBUCKET", []) => Expression::new(MAX_BUCKET.to_string(), SqlType::INTEGER),
            ("HASHBUCKET", [hash]) => {
                let vectorized = hash.vectorized.clone().map(|hash| VectorExpression::Bucket(Box::new(hash)));
                Expression::new(format!("({} >> {BUCKET_SHIFT})", hash.sql), SqlType::INTEGER)
                    .with_vectorized(vectorized)
            }
            ("HASHAMP", []) => Expression::new((AMP_COUNT - 1).to_string(), SqlType::INTEGER),
            ("HASHAMP", [bucket]) => {
                let vectorized = bucket
                    .vectorized
                    .clone()
                    .map(|bucket| VectorExpression::Remainder { dividend: Box::new(bucket), divisor: AMP_COUNT });
                Expression::new(format!("({} % {AMP_COUNT})", bucket.sql), SqlType::INTEGER).with_vectorized(vectorized)
            }
            _ => return Ok(None),
        }))
    }

    fn translate_numeric_or_null_function(&self) -> Result<Option<Expression>> {
        Ok(Some(match (self.name, self.arguments) {
            ("ABS", [number]) if number.data_type.is_decimal() => {
                Expression::new(format!("ltrim({}, '-')", number.sql), number.data_type.clone())
            }
            ("ABS", [number]) if number.data_type.is_numeric() => {
                self.call_sqlite_function("abs", number.data_type.clone())
            }
            ("MOD", [dividend, divisor]) => build_arithmetic(dividend, "%", divisor)?,
            ("ZEROIFNULL", [value]) => {
                Expression::from_untyped(format!("coalesce({}, 0)", value.sql), &value.data_type)
            }
            ("NULLIFZERO", [value]) => build_null_if(value, &Expression::new("0", SqlType::INTEGER))?,
            ("NULLIF", [value, sentinel]) => build_null_if(value, sentinel)?,
            ("COALESCE" | "NVL", [_, _, ..]) => {
                let (values_sql, common_type) = cast_to_common_type(self.arguments);
                Expression::new(format!("coalesce({})", values_sql.join(", ")), common_type)
            }
            _ => return Ok(None),
        }))
    }

    /// Passes all arguments unchanged to the SQLite function `function`.
    fn call_sqlite_function(&self, function: &str, result_type: SqlType) -> Expression {
        let arguments_sql = join_with_commas(self.arguments.iter().map(|argument| &argument.sql));
        Expression::new(format!("{function}({arguments_sql})"), result_type)
    }
}

/// An integer field in the canonical text of a date or timestamp.
pub struct DateField {
    /// The field's keyword in EXTRACT.
    pub keyword: &'static str,
    /// The 1-based position of the first digit.
    start_position: usize,
    digit_count: usize,
}

const YEAR_FIELD: DateField = DateField { keyword: "YEAR", start_position: 1, digit_count: 4 };
const MONTH_FIELD: DateField = DateField { keyword: "MONTH", start_position: 6, digit_count: 2 };

/// The fields that EXTRACT returns as integers.
pub const DATE_FIELDS: [DateField; 5] = [
    YEAR_FIELD,
    MONTH_FIELD,
    DateField { keyword: "DAY", start_position: 9, digit_count: 2 },
    DateField { keyword: "HOUR", start_position: 12, digit_count: 2 },
    DateField { keyword: "MINUTE", start_position: 15, digit_count: 2 },
];

impl DateField {
    /// Returns an expression for this field of `source`.
    pub fn extract_from(&self, source: &Expression) -> Expression {
        let sql = format!("CAST(substr({}, {}, {}) AS INTEGER)", source.sql, self.start_position, self.digit_count);
        Expression::new(sql, SqlType::INTEGER)
    }
}

/// Casts `values` to a type that can represent all of them. Returns the SQL of each cast, and that type.
pub fn cast_to_common_type(values: &[Expression]) -> (Vec<String>, SqlType) {
    let common_type =
        values.iter().fold(SqlType::Unknown, |common_type, value| find_common_type(&common_type, &value.data_type));
    let values_sql = values.iter().map(|value| value.cast_to(&common_type, Truncation::Allow).sql).collect();
    (values_sql, common_type)
}

/// Translates `HASHROW(keys)`. The result is an integer, whereas Teradata's is BYTE(4).
pub fn build_row_hash(keys: &[Expression]) -> Result<Expression> {
    check_hashable(keys)?;

    let vectorized = match keys {
        [key] if key.data_type.is_integer() => key.vectorized.clone().map(|key| VectorExpression::Hash(Box::new(key))),
        _ => None,
    };
    let sql = if keys.is_empty() {
        u32::MAX.to_string()
    } else {
        format!("td_hash({})", join_with_commas(keys.iter().map(|key| &key.sql)))
    };

    Ok(Expression::new(sql, SqlType::BIGINT).with_vectorized(vectorized))
}

/// Fails if any of `keys` is a LOB or has a user-defined type.
pub fn check_hashable(keys: &[Expression]) -> Result<()> {
    if keys.iter().any(|key| key.data_type.is_opaque()) {
        return Err(Diagnostic::from_database(code::HASH_OF_LOB, "LOBs are not allowed to be hashed."));
    }
    Ok(())
}

/// Returns the result type of a function whose result is at most as long as the text of `source`.
pub fn derive_varying_type(source: &Expression) -> SqlType {
    match source.data_type {
        SqlType::Text(text_type) if text_type.kind == StringKind::Fixed => {
            SqlType::Text(TextType { kind: StringKind::Varying, ..text_type })
        }
        SqlType::Text(text_type) => SqlType::Text(text_type),
        _ => SqlType::new_varchar(source.get_display_size()),
    }
}

fn build_null_if(value: &Expression, sentinel: &Expression) -> Result<Expression> {
    let is_equal = build_comparison(value, Comparison::EQUAL, sentinel)?;
    Ok(Expression::new(format!("iif({}, NULL, {})", is_equal.sql, value.sql), value.data_type.clone()))
}
