//! Expressions that start with a keyword and have their own syntax, such as CASE, CAST, EXTRACT and TRIM.

use super::{
    condition::{Comparison, build_comparison},
    expression::Expression,
    function_call::{DATE_FIELDS, cast_to_common_type, check_hashable, derive_varying_type},
    join_with_commas,
    lexer::Token,
    parser::{MAX_NAME_LENGTH, Parser},
};
use crate::{
    catalog::quote_string,
    error::{Diagnostic, Result, code},
    types::{MAX_FRACTION_DIGITS, MAX_VARCHAR_LENGTH, SqlType, TimeAttributes},
};

/// The SQL of the string that TRIM removes by default.
const SPACE_SQL: &str = "' '";

impl Parser<'_> {
    /// Parses a special form or a function call, if one is next.
    pub fn parse_optional_call(&mut self) -> Result<Option<Expression>> {
        let build_name_value = |name: &str| Expression::new(quote_string(name), SqlType::new_varchar(MAX_NAME_LENGTH));

        let result = if self.accept_phrase("CASE") {
            self.parse_case()
        } else if self.accept_phrase("CAST") {
            self.parse_parenthesized(Self::parse_cast)
        } else if self.accept_phrase("EXTRACT") {
            self.parse_parenthesized(Self::parse_extract)
        } else if self.accept_phrase("TRIM") {
            self.parse_parenthesized(Self::parse_trim)
        } else if self.accept_phrase("ROW_NUMBER ( ) OVER") {
            self.parse_parenthesized(Self::parse_row_number_window)
        } else if self.accept_phrase("NEW") {
            self.parse_constructor()
        } else if self.accept_phrase("DATABASE") {
            Ok(build_name_value(&self.default_database))
        } else if self.accept_phrase("USER") {
            Ok(build_name_value(&self.get_context()?.user))
        } else if self.accept_any(&["CURRENT_DATE", "DATE"]).is_some() {
            Ok(Expression::new("date()", SqlType::Date))
        } else if self.accept_phrase("CURRENT_TIMESTAMP") {
            self.parse_current_timestamp()
        } else if let Some(name) = self.accept_function_name() {
            self.parse_parenthesized(|parser| parser.parse_function_arguments(&name))
        } else {
            return Ok(None);
        };
        result.map(Some)
    }

    /// Consumes a CASESPECIFIC or NOT CASESPECIFIC attribute and applies it. Returns true if one was next.
    pub fn accept_case_attribute(&mut self, data_type: &mut SqlType) -> bool {
        let Some(phrase) = self.accept_any(&["NOT CASESPECIFIC", "NOT CS", "CASESPECIFIC", "CS"]) else { return false };
        data_type.set_case_specific(!phrase.starts_with("NOT"));
        true
    }

    /// Consumes a word that precedes an argument list, and returns it in upper case.
    fn accept_function_name(&mut self) -> Option<String> {
        let Token::Word(name) = self.peek_token(0)? else { return None };
        if self.peek_token(1) != Some(&Token::Symbol("(")) {
            return None;
        }

        // In `name (NOT CASESPECIFIC)` the name is a column and the parentheses contain an attribute.
        if let Some(Token::Word(word)) = self.peek_token(2)
            && matches!(word.to_uppercase().as_str(), "NOT" | "CS" | "CASESPECIFIC")
        {
            return None;
        }

        self.position += 1;
        Some(name.to_uppercase())
    }

    fn parse_current_timestamp(&mut self) -> Result<Expression> {
        let mut fraction_digits = MAX_FRACTION_DIGITS;
        if self.is_at("(") {
            fraction_digits = self.parse_parenthesized(Self::parse_integer)?.min(MAX_FRACTION_DIGITS.into()) as u8;
        }

        let data_type = SqlType::Timestamp(TimeAttributes { fraction_digits, has_zone: true });
        Ok(Expression::from_untyped("datetime()", &data_type))
    }

    fn parse_row_number_window(&mut self) -> Result<Expression> {
        let partition_keys = if self.accept_phrase("PARTITION BY") {
            self.parse_list(Self::parse_value)?
        } else {
            vec![Expression::new("0", SqlType::INTEGER)]
        };
        check_hashable(&partition_keys)?;
        let partition_sql = join_with_commas(partition_keys.iter().map(Expression::to_collated_sql));

        self.expect_phrase("ORDER BY")?;
        let order_sql = self.parse_sort_specifications()?;

        let sql = format!("row_number() OVER (PARTITION BY {partition_sql} ORDER BY {order_sql})");
        Ok(Expression::new(sql, SqlType::INTEGER))
    }

    fn parse_cast(&mut self) -> Result<Expression> {
        let value = self.parse_value()?;
        self.expect_phrase("AS")?;
        let mut target_type = if self.is_at("FORMAT") { value.data_type.clone() } else { self.parse_data_type()? };
        self.accept_case_attribute(&mut target_type);

        if self.accept_phrase("FORMAT") {
            let supported_format = target_type.build_lossless_format();
            if !self.parse_string()?.eq_ignore_ascii_case(&supported_format) {
                let message = format!("The stand-in supports only FORMAT '{supported_format}' for this type.");
                return Err(Diagnostic::from_database(code::INVALID_FORMAT, message));
            }
        }

        Ok(value.cast_to(&target_type, self.get_truncation()))
    }

    fn parse_case(&mut self) -> Result<Expression> {
        let operand = if self.is_at("WHEN") { None } else { Some(self.parse_value()?) };

        let mut conditions = Vec::new();
        let mut results = Vec::new();
        while conditions.is_empty() || self.is_at("WHEN") {
            self.expect_phrase("WHEN")?;
            conditions.push(match &operand {
                Some(operand) => build_comparison(operand, Comparison::EQUAL, &self.parse_value()?)?,
                None => self.parse_condition()?,
            });
            self.expect_phrase("THEN")?;
            results.push(self.parse_value()?);
        }
        results.push(if self.accept_phrase("ELSE") { self.parse_value()? } else { Expression::new_null() });
        self.expect_phrase("END")?;

        let (results_sql, result_type) = cast_to_common_type(&results);
        let mut sql = String::from("(CASE ");
        for (condition, result_sql) in conditions.iter().zip(&results_sql) {
            sql += &format!("WHEN {} THEN {result_sql} ", condition.sql);
        }
        sql += &format!("ELSE {} END)", results_sql[conditions.len()]);

        Ok(Expression::new(sql, result_type))
    }

    fn parse_extract(&mut self) -> Result<Expression> {
        if self.accept_phrase("SECOND FROM") {
            let seconds_sql = format!("substr({}, 18)", self.parse_value()?.sql);
            return Ok(Expression::from_untyped(seconds_sql, &SqlType::Decimal { precision: 8, scale: 6 }));
        }

        let Some(field) = DATE_FIELDS.iter().find(|field| self.accept_phrase(field.keyword)) else {
            return Err(self.build_expected_error("a field of a date"));
        };
        self.expect_phrase("FROM")?;
        Ok(field.extract_from(&self.parse_value()?))
    }

    fn parse_trim(&mut self) -> Result<Expression> {
        let side = self.accept_any(&["LEADING", "TRAILING", "BOTH"]);
        let function = match side {
            Some("LEADING") => "ltrim",
            Some("TRAILING") => "rtrim",
            _ => "trim",
        };
        let build_trim = |text: &Expression, characters_sql: &str| {
            Expression::new(format!("{function}({}, {characters_sql})", text.sql), derive_varying_type(text))
        };

        if side.is_some() && self.accept_phrase("FROM") {
            return Ok(build_trim(&self.parse_value()?, SPACE_SQL));
        }

        let first_argument = self.parse_value()?;
        if self.accept_phrase("FROM") {
            Ok(build_trim(&self.parse_value()?, &first_argument.sql))
        } else {
            Ok(build_trim(&first_argument, SPACE_SQL))
        }
    }

    /// Parses the rest of `NEW type(arguments)`. An array is stored as its external text, such as `(1,2)`.
    fn parse_constructor(&mut self) -> Result<Expression> {
        let data_type = if self.accept_phrase("JSON") {
            SqlType::new_varchar(MAX_VARCHAR_LENGTH).with_case_specific(true)
        } else {
            self.parse_data_type()?
        };
        let arguments = self.parse_parenthesized_list(Self::parse_value)?;
        if !matches!(data_type, SqlType::UserDefined { is_array: true, .. }) {
            return Ok(Expression::new(arguments[0].sql.clone(), data_type));
        }

        let format_element = |element: &Expression| match element.data_type {
            SqlType::Text(_) | SqlType::Unknown => format!("quote({})", element.sql),
            _ => element.sql.clone(),
        };
        let elements_sql = arguments.iter().map(format_element).collect::<Vec<_>>().join(" || ',' || ");
        Ok(Expression::new(format!("('(' || {elements_sql} || ')')"), data_type))
    }
}
