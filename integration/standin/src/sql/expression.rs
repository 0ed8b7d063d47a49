//! Typed expressions, and the grammar of value expressions from `||` down to operands.

use super::{arithmetic::build_arithmetic, lexer::Token, literal::translate_number, parser::Parser};
use crate::{
    arrow::VectorExpression,
    catalog::quote_string,
    error::Result,
    types::{MAX_STRING_BYTES, SqlType, StringKind, TextType},
    value::Truncation,
};

/// A translated expression.
#[derive(Debug, Clone)]
pub struct Expression {
    /// The SQLite expression.
    pub sql: String,
    /// The Teradata type of the value.
    pub data_type: SqlType,
    /// The name of a column reference or of a select-list item.
    pub name: Option<String>,
    /// The equivalent expression for a direct scan of an Arrow table, if there is one.
    pub vectorized: Option<VectorExpression>,
}

impl Expression {
    /// Creates an unnamed expression that only SQLite can evaluate.
    pub fn new(sql: impl Into<String>, data_type: SqlType) -> Self {
        Self { sql: sql.into(), data_type, name: None, vectorized: None }
    }

    /// Creates an expression that casts the result of `sql` to `data_type`.
    pub fn from_untyped(sql: impl Into<String>, data_type: &SqlType) -> Self {
        Self::new(sql, SqlType::Unknown).cast_to(data_type, Truncation::Reject)
    }

    /// Creates the NULL literal.
    pub fn new_null() -> Self {
        Self::new("NULL", SqlType::Unknown)
    }

    /// Returns the expression with its vectorized form replaced.
    pub fn with_vectorized(self, vectorized: Option<VectorExpression>) -> Self {
        Self { vectorized, ..self }
    }

    /// Returns an expression that converts `self` to `target_type`.
    pub fn cast_to(&self, target_type: &SqlType, truncation: Truncation) -> Self {
        if self.data_type == *target_type {
            return Self::new(self.sql.clone(), target_type.clone());
        }

        let type_json = quote_string(&serde_json::to_string(target_type).unwrap_or_default());
        let allows_truncation = truncation == Truncation::Allow;
        Self::new(format!("td_cast({}, {type_json}, {allows_truncation})", self.sql), target_type.clone())
    }

    /// Returns the SQL with the type's collation, for sorting, grouping and comparing.
    pub fn to_collated_sql(&self) -> String {
        format!("({}) COLLATE {}", self.sql, self.data_type.get_collation())
    }

    /// Returns the maximum number of characters in the value's text.
    pub fn get_display_size(&self) -> usize {
        self.data_type.to_odbc_description().display_size
    }
}

/// Returns a type that can represent the values of `left` and `right`, for CASE, COALESCE and comparisons.
pub fn find_common_type(left: &SqlType, right: &SqlType) -> SqlType {
    let get_fixed_scale = |data_type: &SqlType| match *data_type {
        SqlType::Decimal { scale, .. } => Some(scale),
        SqlType::Integer { .. } => Some(0),
        _ => None,
    };

    match (left, right) {
        _ if left == right => left.clone(),
        (SqlType::Unknown, other) | (other, SqlType::Unknown) => other.clone(),
        (SqlType::Text(left), SqlType::Text(right)) => {
            SqlType::new_varchar(left.length.max(right.length).min(MAX_STRING_BYTES))
                .with_case_specific(left.is_case_specific || right.is_case_specific)
        }
        (SqlType::Integer { byte_width: left_width }, SqlType::Integer { byte_width: right_width }) => {
            SqlType::Integer { byte_width: *left_width.max(right_width) }
        }
        (SqlType::Float, _) | (_, SqlType::Float) => SqlType::Float,
        _ if left.is_numeric() || right.is_numeric() => match (get_fixed_scale(left), get_fixed_scale(right)) {
            (Some(left_scale), Some(right_scale)) => SqlType::new_max_precision_decimal(left_scale.max(right_scale)),
            _ => SqlType::NUMBER,
        },
        (SqlType::Timestamp(left), SqlType::Timestamp(right)) => {
            SqlType::new_max_precision_timestamp(left.has_zone || right.has_zone)
        }
        (SqlType::Text(_) | SqlType::Date, SqlType::Timestamp(attributes)) | (SqlType::Timestamp(attributes), _) => {
            SqlType::new_max_precision_timestamp(attributes.has_zone)
        }
        (SqlType::Text(_), other) | (other, _) => other.clone(),
    }
}

impl Parser<'_> {
    /// Parses an expression that is not a search condition.
    pub fn parse_value(&mut self) -> Result<Expression> {
        let value = self.parse_concatenation()?;
        if value.data_type == SqlType::Condition {
            return Err(self.build_expected_error("a value, not a condition,"));
        }
        Ok(value)
    }

    /// Parses operands joined by `||`. A single operand may be a parenthesized condition.
    pub fn parse_concatenation(&mut self) -> Result<Expression> {
        let mut left = self.parse_sum()?;
        while self.accept_phrase("||") {
            let right = self.parse_sum()?;
            left = self.build_concatenation(&left, &right);
        }
        Ok(left)
    }

    fn build_concatenation(&self, left: &Expression, right: &Expression) -> Expression {
        let sql = format!("({} || {})", left.sql, right.sql);
        let display_size = left.get_display_size() + right.get_display_size();
        let is_lob = left.data_type.is_opaque() || right.data_type.is_opaque();
        let kind = if is_lob { StringKind::Lob } else { StringKind::Varying };

        if matches!(left.data_type, SqlType::Bytes { .. }) {
            // The display size of a byte string counts two hexadecimal digits for each byte.
            return Expression::new(format!("CAST({sql} AS BLOB)"), SqlType::Bytes { kind, length: display_size / 2 });
        }

        let text_type = TextType { kind, is_case_specific: self.is_ansi_mode, ..TextType::new_varchar(display_size) };
        Expression::new(sql, SqlType::Text(text_type))
    }

    fn parse_sum(&mut self) -> Result<Expression> {
        let mut left = self.parse_product()?;
        while let Some(operator) = self.accept_any(&["+", "-"]) {
            left = build_arithmetic(&left, operator, &self.parse_product()?)?;
        }
        Ok(left)
    }

    fn parse_product(&mut self) -> Result<Expression> {
        let mut left = self.parse_signed_operand()?;
        while let Some(operator) = self.accept_any(&["*", "/", "MOD"]) {
            let operator = if operator == "MOD" { "%" } else { operator };
            left = build_arithmetic(&left, operator, &self.parse_signed_operand()?)?;
        }
        Ok(left)
    }

    fn parse_signed_operand(&mut self) -> Result<Expression> {
        let is_negated = self.accept_any(&["-", "+"]) == Some("-");
        if let Some(Token::Number(digits)) = self.peek_token(0) {
            self.position += 1;
            let sign = if is_negated { "-" } else { "" };
            return translate_number(&format!("{sign}{digits}"));
        }

        let mut operand = self.parse_operand()?;
        while let Some(phrase) = self.accept_any(&["( NOT CASESPECIFIC )", "( NOT CS )", "( CASESPECIFIC )", "( CS )"])
        {
            operand.data_type.set_case_specific(!phrase.contains("NOT"));
        }

        if is_negated { build_arithmetic(&operand, "*", &translate_number("-1")?) } else { Ok(operand) }
    }

    fn parse_operand(&mut self) -> Result<Expression> {
        if let Some(literal) = self.accept_single_token_literal() {
            return Ok(literal);
        }
        if self.is_at("(") {
            return self.parse_parenthesized(Self::parse_subquery_or_expression);
        }
        if let Some(literal) = self.parse_optional_typed_literal()? {
            return Ok(literal);
        }
        if let Some(call) = self.parse_nested(Self::parse_optional_call)? {
            return Ok(call);
        }
        self.parse_column_reference()
    }

    fn parse_subquery_or_expression(&mut self) -> Result<Expression> {
        if !self.is_at_query() {
            return self.parse_disjunction();
        }

        let query = self.parse_subquery()?;
        Ok(Expression::new(format!("({})", query.sql), query.columns[0].data_type.clone()))
    }
}
