//! Queries: WITH, SELECT, the set operators and ORDER BY.

use super::{
    Query,
    expression::Expression,
    join_with_commas,
    lexer::Token,
    parser::{CommonTableExpression, Parser},
    scope::{Relation, SelectAlias},
};
use crate::{
    arrow::{ScanPlan, VectorExpression},
    catalog::{Column, is_same_name},
    error::{Diagnostic, Result, code},
    value::Truncation,
};

const SET_OPERATORS: [&str; 5] = ["UNION ALL", "UNION", "INTERSECT", "EXCEPT", "MINUS"];

/// The position of a SELECT in a query, which determines how a subsequent ORDER BY is parsed.
#[derive(Clone, Copy, PartialEq)]
enum SelectPosition {
    /// The first SELECT of a top-level query, where ORDER BY is allowed.
    TopLevel,
    /// The first SELECT of a subquery, where ORDER BY requires TOP or SAMPLE.
    Subquery,
    /// A SELECT after a set operator, where ORDER BY belongs to the whole query.
    SetOperand,
}

impl Query {
    /// Returns a SQLite query that casts each column to the type of the corresponding element of `target_columns`.
    pub(super) fn build_cast_sql<'a>(
        &self,
        target_columns: impl IntoIterator<Item = &'a Column>,
        truncation: Truncation,
    ) -> String {
        let source = Relation::from_columns(self.columns.clone());
        let cast_column = |(index, target): (usize, &Column)| {
            source.build_column_reference(index).cast_to(&target.data_type, truncation)
        };
        let items: Vec<_> = target_columns.into_iter().enumerate().map(cast_column).collect();

        format!("SELECT {} FROM ({})", format_select_list(&items), self.sql)
    }
}

impl Parser<'_> {
    /// Returns true if the next token starts a query.
    pub fn is_at_query(&self) -> bool {
        self.is_at_any(&["SELECT", "SEL", "WITH"])
    }

    /// Parses a query that may have WITH and ORDER BY clauses.
    pub fn parse_top_level_query(&mut self) -> Result<Query> {
        if self.accept_phrase("WITH") {
            self.parse_list(Self::parse_common_table_expression)?;
        }

        let mut query = self.parse_set_operations(SelectPosition::TopLevel)?;
        if self.accept_phrase("ORDER BY") {
            self.scopes.push(vec![Relation::from_columns(query.columns.clone())]);
            query.sql = format!("SELECT * FROM ({}) ORDER BY {}", query.sql, self.parse_sort_specifications()?);
            query.scan_plan = None;
            self.scopes.pop();
        }
        Ok(query)
    }

    /// Parses a subquery, a derived table or the query of a view.
    pub fn parse_subquery(&mut self) -> Result<Query> {
        if self.is_at("WITH") {
            let message = "WITH is not supported within views or derived tables.";
            return Err(Diagnostic::from_database(code::NESTED_WITH, message));
        }
        self.parse_set_operations(SelectPosition::Subquery)
    }

    /// Parses the list that follows ORDER BY.
    pub fn parse_sort_specifications(&mut self) -> Result<String> {
        let specifications = self.parse_list(|parser| {
            let key = parser.parse_sort_key()?;
            let direction = parser.accept_any(&["ASC", "DESC"]).unwrap_or("ASC");
            Ok(format!("{key} {direction}"))
        })?;
        Ok(specifications.join(", "))
    }

    /// Parses a key of ORDER BY or GROUP BY. An integer literal is the ordinal of a select-list item.
    fn parse_sort_key(&mut self) -> Result<String> {
        let key = self.parse_value()?;
        match key.vectorized {
            Some(VectorExpression::Constant(ordinal)) if key.name.is_none() => Ok(ordinal.to_string()),
            _ => Ok(key.to_collated_sql()),
        }
    }

    fn parse_common_table_expression(&mut self) -> Result<()> {
        let name = self.parse_name()?;
        let column_names_position = self.position;
        self.parse_optional_list(Self::parse_name)?;
        self.expect_phrase("AS")?;
        let mut query = self.parse_parenthesized(Self::parse_subquery)?;

        // The column names precede the query, and are parsed again now that its columns are known.
        let end_position = std::mem::replace(&mut self.position, column_names_position);
        self.parse_column_aliases(&mut query.columns)?;
        self.position = end_position;

        self.common_table_expressions.push(CommonTableExpression { name, query });
        Ok(())
    }

    /// Parses one or more SELECTs that are joined by set operators.
    fn parse_set_operations(&mut self, first_position: SelectPosition) -> Result<Query> {
        let mut query = self.parse_select(first_position)?;

        while let Some(operator) = self.accept_any(&SET_OPERATORS) {
            let operand = self.parse_select(SelectPosition::SetOperand)?;
            if operand.columns.len() != query.columns.len() {
                let message = "All select-lists do not contain the same number of expressions.";
                return Err(Diagnostic::from_database(code::SELECT_LIST_MISMATCH, message));
            }

            // The first SELECT determines the result types, and longer strings in the others are truncated.
            let left_sql = query.build_cast_sql(&query.columns, Truncation::Allow);
            let right_sql = operand.build_cast_sql(&query.columns, Truncation::Allow);
            let operator = if operator == "MINUS" { "EXCEPT" } else { operator };
            query.sql = format!("{left_sql} {operator} {right_sql}");
            query.scan_plan = None;
        }
        Ok(query)
    }

    fn parse_select(&mut self, select_position: SelectPosition) -> Result<Query> {
        if self.is_at("(") {
            return self.parse_parenthesized(Self::parse_subquery);
        }

        self.expect_any(&["SELECT", "SEL"])?;
        let is_distinct = self.accept_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        let top_count = if self.accept_phrase("TOP") { Some(self.parse_integer()?) } else { None };

        self.scopes.push(Vec::new());
        let outer_aggregate_count = std::mem::take(&mut self.aggregate_count);

        let (items, mut source_sql) = self.parse_select_list_and_from()?;
        let filter = if self.accept_phrase("WHERE") { Some(self.parse_condition()?) } else { None };
        if let Some(filter) = &filter {
            source_sql += &format!(" WHERE {}", filter.sql);
        }
        let mut trailing_sql = self.parse_grouping(&items)?;
        trailing_sql += &self.parse_order_and_limit(select_position, top_count)?;

        self.aggregate_count = outer_aggregate_count;
        let scope = self.scopes.pop().unwrap_or_default();

        let is_plain_scan = !is_distinct && trailing_sql.is_empty();
        let scan_plan = if is_plain_scan { plan_arrow_scan(&scope, &items, filter, &source_sql) } else { None };
        let quantifier = if is_distinct { "DISTINCT " } else { "" };
        let sql = format!("SELECT {quantifier}{}{source_sql}{trailing_sql}", format_select_list(&items));
        let columns =
            items.into_iter().map(|item| Column::new(&item.name.unwrap_or_default(), item.data_type)).collect();

        Ok(Query { sql, columns, scan_plan })
    }

    /// Returns the select-list items and the SQL of the FROM clause, which is empty if there is none.
    ///
    /// The FROM clause is parsed first, because the items refer to its columns.
    fn parse_select_list_and_from(&mut self) -> Result<(Vec<Expression>, String)> {
        let select_list_position = self.position;
        let has_from = self.skip_past_from();
        let from_sql = if has_from { format!(" FROM {}", self.parse_table_references()?) } else { String::new() };

        let from_end_position = std::mem::replace(&mut self.position, select_list_position);
        let items = self.parse_list(Self::parse_select_item)?.concat();
        if has_from {
            self.expect_phrase("FROM")?;
            self.position = from_end_position;
        }
        Ok((items, from_sql))
    }

    /// Advances past the current SELECT's FROM keyword. Returns false if there is none.
    fn skip_past_from(&mut self) -> bool {
        let mut parenthesis_depth = 0;
        while parenthesis_depth > 0 || !self.accept_phrase("FROM") {
            parenthesis_depth += i32::from(self.is_at("(")) - i32::from(self.is_at(")"));

            let is_past_select = self.peek_token(0).is_none()
                || parenthesis_depth < 0
                || parenthesis_depth == 0 && self.is_at_any(&SET_OPERATORS);
            if is_past_select {
                return false;
            }
            self.position += 1;
        }
        true
    }

    /// Parses one item of a select list. An asterisk expands to several expressions.
    fn parse_select_item(&mut self) -> Result<Vec<Expression>> {
        if self.peek_token(1) == Some(&Token::Symbol(".")) && self.peek_token(2) == Some(&Token::Symbol("*")) {
            let qualifier = self.parse_name()?;
            self.expect_phrase(". *")?;
            return self.expand_asterisk(Some(&qualifier));
        }
        if self.accept_phrase("*") {
            return self.expand_asterisk(None);
        }

        let start_position = self.position;
        let mut item = self.parse_value()?;
        let source_text = self.join_lexemes_since(start_position, "");

        let alias = if self.accept_phrase("AS") { Some(self.parse_name()?) } else { self.accept_name() };
        if let Some(alias) = &alias
            && let Some(relation) = self.scopes.last_mut().and_then(|scope| scope.first_mut())
        {
            relation.select_aliases.push(SelectAlias { name: alias.clone(), expression: item.clone() });
        }

        item.name = alias.or(item.name).or(Some(source_text));
        Ok(vec![item])
    }

    /// Returns the columns of the relation `qualifier`, or of all relations in the innermost scope.
    fn expand_asterisk(&self, qualifier: Option<&str>) -> Result<Vec<Expression>> {
        let relations = self.scopes.last().into_iter().flatten();
        let columns: Vec<_> = relations
            .filter(|relation| qualifier.is_none_or(|qualifier| is_same_name(qualifier, &relation.name)))
            .flat_map(Relation::iter_column_references)
            .collect();

        if columns.is_empty() {
            return Err(self.build_expected_error("a table for *"));
        }
        Ok(columns)
    }

    /// Parses the optional GROUP BY and HAVING clauses, and validates `items` against the grouping.
    fn parse_grouping(&mut self, items: &[Expression]) -> Result<String> {
        let group_keys =
            if self.accept_phrase("GROUP BY") { self.parse_list(Self::parse_sort_key)? } else { Vec::new() };
        if self.aggregate_count > 0 || !group_keys.is_empty() {
            check_grouping(items, &group_keys)?;
        }

        let mut sql = String::new();
        if !group_keys.is_empty() {
            sql += &format!(" GROUP BY {}", group_keys.join(", "));
        }
        if self.accept_phrase("HAVING") {
            sql += &format!(" HAVING {}", self.parse_condition()?.sql);
        }
        Ok(sql)
    }

    /// Parses the optional SAMPLE and ORDER BY clauses. SAMPLE and `top_count` both become LIMIT.
    fn parse_order_and_limit(&mut self, select_position: SelectPosition, top_count: Option<usize>) -> Result<String> {
        let row_limit = if self.accept_phrase("SAMPLE") { Some(self.parse_integer()?) } else { top_count };

        let mut sql = String::new();
        if select_position != SelectPosition::SetOperand && self.accept_phrase("ORDER BY") {
            if select_position == SelectPosition::Subquery && row_limit.is_none() {
                return Err(Diagnostic::new_syntax_error("ORDER BY is not allowed in subqueries"));
            }
            sql += &format!(" ORDER BY {}", self.parse_sort_specifications()?);
        }
        if let Some(row_limit) = row_limit {
            sql += &format!(" LIMIT {row_limit}");
        }
        Ok(sql)
    }
}

/// Formats `items` as the columns `c0`, `c1` and so on, each with the collation of its type.
fn format_select_list(items: &[Expression]) -> String {
    join_with_commas(items.iter().enumerate().map(|(index, item)| format!("{} AS c{index}", item.to_collated_sql())))
}

/// Rejects a selected column that is not a group key. SQLite would take its value from an arbitrary row of the group.
fn check_grouping(items: &[Expression], group_keys: &[String]) -> Result<()> {
    for (ordinal, item) in (1_usize..).zip(items) {
        // The SQL of a column reference has the form `t1.c0`.
        let is_column_reference = item.sql.starts_with('t') && !item.sql.contains('(');
        let is_group_key = group_keys.contains(&ordinal.to_string()) || group_keys.contains(&item.to_collated_sql());

        if is_column_reference && !is_group_key {
            let message = "Selected non-aggregate values must be part of the associated group.";
            return Err(Diagnostic::from_database(code::UNGROUPED_COLUMN, message));
        }
    }
    Ok(())
}

/// Plans a direct scan if `items` are all columns of a single Arrow table. `source_sql` is the FROM and WHERE clauses.
fn plan_arrow_scan(
    scope: &[Relation],
    items: &[Expression],
    filter: Option<Expression>,
    source_sql: &str,
) -> Option<ScanPlan> {
    let [Relation { arrow_table_name: Some(table_name), .. }] = scope else { return None };
    let get_column_index = |item: &Expression| match item.vectorized {
        Some(VectorExpression::Column(column_index)) => Some(column_index),
        _ => None,
    };
    let column_indices = items.iter().map(get_column_index).collect::<Option<_>>()?;

    let needs_sqlite_filter = filter.as_ref().is_some_and(|filter| filter.vectorized.is_none());
    Some(ScanPlan {
        table_name: table_name.clone(),
        column_indices,
        filter: filter.and_then(|filter| filter.vectorized),
        row_numbers_sql: needs_sqlite_filter.then(|| format!("SELECT n{source_sql}")),
    })
}
