//! Search conditions: comparisons, other predicates, and the logical operators.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::{
    expression::{Expression, find_common_type},
    join_with_commas,
    parser::Parser,
};
use crate::{
    arrow::VectorExpression,
    error::{Diagnostic, Result, code},
    types::{SqlType, TextType},
    value::Truncation,
};

/// A comparison operator.
#[derive(Clone, Copy)]
pub struct Comparison {
    /// Teradata's spellings of the operator. The first is also valid in SQLite.
    phrases: &'static [&'static str],
    /// The orderings of the operands for which the comparison is true.
    true_orderings: &'static [Ordering],
}

impl Comparison {
    /// The operator `=`.
    pub const EQUAL: Self = Self { phrases: &["=", "EQ"], true_orderings: &[Equal] };
    const NOT_EQUAL: Self = Self { phrases: &["<>", "^=", "NOT =", "NE"], true_orderings: &[Less, Greater] };
    const LESS: Self = Self { phrases: &["<", "LT"], true_orderings: &[Less] };
    const LESS_OR_EQUAL: Self = Self { phrases: &["<=", "LE"], true_orderings: &[Less, Equal] };
    const GREATER: Self = Self { phrases: &[">", "GT"], true_orderings: &[Greater] };
    const GREATER_OR_EQUAL: Self = Self { phrases: &[">=", "GE"], true_orderings: &[Greater, Equal] };

    const ALL: [Self; 6] =
        [Self::EQUAL, Self::NOT_EQUAL, Self::LESS, Self::LESS_OR_EQUAL, Self::GREATER, Self::GREATER_OR_EQUAL];
}

/// Translates the comparison of `left` with `right`.
pub fn build_comparison(left: &Expression, comparison: Comparison, right: &Expression) -> Result<Expression> {
    let operand_type = find_comparison_type(&left.data_type, &right.data_type)?;
    let left_sql = format_operand(left, &operand_type);
    let right_sql = format_operand(right, &operand_type);

    let has_vectorizable_types = matches!(
        (&left.data_type, &right.data_type),
        (SqlType::Integer { .. }, SqlType::Integer { .. }) | (SqlType::Date, SqlType::Date)
    );
    let vectorized = match (&left.vectorized, &right.vectorized) {
        (Some(operand), &Some(VectorExpression::Constant(constant))) if has_vectorizable_types => {
            let operand = Box::new(operand.clone());
            Some(VectorExpression::Compare { operand, true_orderings: comparison.true_orderings, constant })
        }
        _ => None,
    };

    Ok(build_condition(&format!("{left_sql} {} {right_sql}", comparison.phrases[0])).with_vectorized(vectorized))
}

/// Returns the SQL for `value BETWEEN low AND high`, without enclosing parentheses.
pub fn format_range_test(value: &Expression, low: &Expression, high: &Expression) -> Result<String> {
    let low_test = build_comparison(value, Comparison::GREATER_OR_EQUAL, low)?;
    let high_test = build_comparison(value, Comparison::LESS_OR_EQUAL, high)?;
    Ok(format!("{} AND {}", low_test.sql, high_test.sql))
}

/// Creates a condition from `sql`, which is enclosed in parentheses.
fn build_condition(sql: &str) -> Expression {
    Expression::new(format!("({sql})"), SqlType::Condition)
}

/// Returns the type in which values of types `left` and `right` are compared, which is never narrower than either.
fn find_comparison_type(left: &SqlType, right: &SqlType) -> Result<SqlType> {
    if left.is_opaque() || right.is_opaque() {
        return Err(Diagnostic::from_database(code::HASH_OF_LOB, "LOBs are not allowed to be hashed or compared."));
    }

    Ok(match find_common_type(left, right) {
        SqlType::Decimal { .. } | SqlType::Number { .. } => SqlType::NUMBER,
        SqlType::Integer { .. } => SqlType::BIGINT,
        other => other,
    })
}

/// Returns the collated SQL of `value` as an operand of type `operand_type`, with a cast only if required.
fn format_operand(value: &Expression, operand_type: &SqlType) -> String {
    let is_comparable_as_stored = matches!(operand_type, SqlType::Text(_) | SqlType::Bytes { .. })
        || value.data_type.is_integer() && operand_type.is_integer()
        || value.data_type.is_decimal() && operand_type.is_decimal();

    if is_comparable_as_stored {
        Expression::new(value.sql.clone(), operand_type.clone()).to_collated_sql()
    } else {
        value.cast_to(operand_type, Truncation::Reject).to_collated_sql()
    }
}

impl Parser<'_> {
    /// Parses a search condition.
    pub fn parse_condition(&mut self) -> Result<Expression> {
        let expression = self.parse_disjunction()?;
        self.require_condition(expression)
    }

    /// Parses a condition or a value, because parentheses may contain either.
    pub fn parse_disjunction(&mut self) -> Result<Expression> {
        self.parse_logical_operation("OR", VectorExpression::Or, Self::parse_conjunction)
    }

    fn parse_conjunction(&mut self) -> Result<Expression> {
        self.parse_logical_operation("AND", VectorExpression::And, Self::parse_negation)
    }

    fn require_condition(&self, expression: Expression) -> Result<Expression> {
        if expression.data_type != SqlType::Condition {
            return Err(self.build_expected_error("a comparison"));
        }
        Ok(expression)
    }

    /// Parses one or more operands that are separated by `keyword`.
    fn parse_logical_operation(
        &mut self,
        keyword: &str,
        combine_vectorized: fn(Box<VectorExpression>, Box<VectorExpression>) -> VectorExpression,
        parse_operand: fn(&mut Self) -> Result<Expression>,
    ) -> Result<Expression> {
        let first_operand = parse_operand(self)?;
        if !self.is_at(keyword) {
            return Ok(first_operand);
        }

        let Expression { mut sql, mut vectorized, .. } = self.require_condition(first_operand)?;
        while self.accept_phrase(keyword) {
            let operand = parse_operand(self)?;
            let operand = self.require_condition(operand)?;
            sql += &format!(" {keyword} {}", operand.sql);
            vectorized =
                vectorized.zip(operand.vectorized).map(|(left, right)| combine_vectorized(left.into(), right.into()));
        }
        Ok(build_condition(&sql).with_vectorized(vectorized))
    }

    fn parse_negation(&mut self) -> Result<Expression> {
        if self.accept_phrase("NOT") {
            let operand = self.parse_nested(Self::parse_negation)?;
            return Ok(build_condition(&format!("NOT {}", self.require_condition(operand)?.sql)));
        }
        if self.accept_phrase("EXISTS") {
            let query = self.parse_parenthesized(Self::parse_subquery)?;
            return Ok(build_condition(&format!("EXISTS ({})", query.sql)));
        }

        let left = self.parse_concatenation()?;
        if left.data_type == SqlType::Condition { Ok(left) } else { self.parse_predicate(left) }
    }

    /// Parses the predicate that follows `left`. Returns `left` if no predicate follows.
    fn parse_predicate(&mut self, left: Expression) -> Result<Expression> {
        let comparison = Comparison::ALL.into_iter().find(|comparison| self.accept_any(comparison.phrases).is_some());
        if let Some(comparison) = comparison {
            return build_comparison(&left, comparison, &self.parse_value()?);
        }

        if let Some(phrase) = self.accept_any(&["IS NULL", "IS NOT NULL"]) {
            let is_vectorizable =
                phrase == "IS NULL" && matches!(left.data_type, SqlType::Integer { .. } | SqlType::Date);
            let vectorized =
                left.vectorized.filter(|_| is_vectorizable).map(|operand| VectorExpression::IsNull(Box::new(operand)));
            return Ok(build_condition(&format!("{} {phrase}", left.sql)).with_vectorized(vectorized));
        }
        if let Some(operator) = self.accept_any(&["LIKE", "NOT LIKE"]) {
            return self.parse_like_patterns(&left, operator);
        }

        let Some(phrase) = self.accept_any(&["BETWEEN", "NOT BETWEEN", "IN", "NOT IN"]) else { return Ok(left) };
        let sql = if phrase.ends_with("BETWEEN") {
            self.parse_between_bounds(&left)?
        } else {
            self.parse_parenthesized(|parser| parser.parse_in_operand(&left))?
        };
        let negation = if phrase.starts_with("NOT") { "NOT " } else { "" };
        Ok(build_condition(&format!("{negation}({sql})")))
    }

    fn parse_between_bounds(&mut self, left: &Expression) -> Result<String> {
        let low_test = build_comparison(left, Comparison::GREATER_OR_EQUAL, &self.parse_value()?)?;
        self.expect_phrase("AND")?;
        let high_test = build_comparison(left, Comparison::LESS_OR_EQUAL, &self.parse_value()?)?;
        Ok(format!("{} AND {}", low_test.sql, high_test.sql))
    }

    /// Parses the right side of `left [NOT] LIKE`: one pattern or a quantified list, and an optional ESCAPE.
    fn parse_like_patterns(&mut self, left: &Expression, operator: &str) -> Result<Expression> {
        let quantifier = self.accept_any(&["ANY", "SOME", "ALL"]);
        let patterns = match quantifier {
            Some(_) => self.parse_parenthesized_list(Self::parse_value)?,
            None => vec![self.parse_value()?],
        };
        let escape_clause =
            if self.accept_phrase("ESCAPE") { format!(" ESCAPE {}", self.parse_value()?.sql) } else { String::new() };

        let format_test = |pattern: &Expression| {
            let operand_type = find_common_type(&left.data_type, &pattern.data_type);
            let is_case_specific = matches!(operand_type, SqlType::Text(TextType { is_case_specific: true, .. }));
            let case_function = if is_case_specific { "" } else { "td_upper" };
            format!("{case_function}({}) {operator} {case_function}({}){escape_clause}", left.sql, pattern.sql)
        };
        let connective = if quantifier == Some("ALL") { " AND " } else { " OR " };

        Ok(build_condition(&patterns.iter().map(format_test).collect::<Vec<_>>().join(connective)))
    }

    /// Parses the subquery or value list of `left IN (...)`, and returns the SQL of the whole predicate.
    fn parse_in_operand(&mut self, left: &Expression) -> Result<String> {
        let format_predicate = |operand_type: &SqlType, members_sql: String| {
            format!("{} IN ({members_sql})", format_operand(left, operand_type))
        };

        if self.is_at_query() {
            let query = self.parse_subquery()?;
            let member = Expression::new("c0", query.columns[0].data_type.clone());
            let operand_type = find_comparison_type(&left.data_type, &member.data_type)?;
            let members_sql = format!("SELECT {} FROM ({})", format_operand(&member, &operand_type), query.sql);
            return Ok(format_predicate(&operand_type, members_sql));
        }

        let members = self.parse_list(Self::parse_value)?;
        let mut operand_type = left.data_type.clone();
        for member in &members {
            operand_type = find_comparison_type(&operand_type, &member.data_type)?;
        }
        let members_sql = join_with_commas(members.iter().map(|member| format_operand(member, &operand_type)));
        Ok(format_predicate(&operand_type, members_sql))
    }
}
