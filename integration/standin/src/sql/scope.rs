//! The relations that are in scope, and the resolution of column names in them.

use super::{expression::Expression, parser::Parser};
use crate::{
    arrow::VectorExpression,
    catalog::{Column, is_same_name},
    error::{Diagnostic, Result, code},
    types::SqlType,
};

const PARTITION_PSEUDO_COLUMNS: [&str; 2] = ["PARTITION", "PARTITION#L1"];

/// A table, view or derived table whose columns an expression can refer to.
#[derive(Default)]
pub struct Relation {
    /// The name or alias in the request.
    pub name: String,
    /// The alias in the SQLite query. If it is empty, column references are unqualified.
    pub sqlite_alias: String,
    /// The columns, whose SQLite names are `c0`, `c1` and so on.
    pub columns: Vec<Column>,
    /// True for a base table, which has the PARTITION pseudo-column. That column's SQLite name is `p`.
    pub is_base_table: bool,
    /// The name of the relation's Arrow table, if any. The SQLite column of the row number is `n`.
    pub arrow_table_name: Option<String>,
    /// The select-list aliases, which Teradata allows in other clauses. Stored in a scope's first relation.
    pub select_aliases: Vec<SelectAlias>,
}

/// A select-list item that has an alias.
pub struct SelectAlias {
    /// The alias.
    pub name: String,
    /// The expression that replaces each use of the alias.
    pub expression: Expression,
}

impl Relation {
    /// Creates a relation without a name or an alias.
    pub fn from_columns(columns: Vec<Column>) -> Self {
        Self { columns, ..Self::default() }
    }

    /// Returns a reference to the column at `column_index`.
    pub fn build_column_reference(&self, column_index: usize) -> Expression {
        let column = &self.columns[column_index];
        let sql = if self.sqlite_alias.is_empty() {
            format!("c{column_index}")
        } else {
            format!("{}.c{column_index}", self.sqlite_alias)
        };

        Expression {
            sql,
            data_type: column.data_type.clone(),
            name: Some(column.name.clone()),
            vectorized: self.arrow_table_name.is_some().then_some(VectorExpression::Column(column_index)),
        }
    }

    /// Returns a reference to each column.
    pub fn iter_column_references(&self) -> impl Iterator<Item = Expression> {
        (0..self.columns.len()).map(|column_index| self.build_column_reference(column_index))
    }

    fn find_column(&self, name: &str) -> Option<Expression> {
        find_column_index(&self.columns, name).map(|column_index| self.build_column_reference(column_index))
    }
}

impl Parser<'_> {
    /// Parses an optionally qualified column name, and resolves it in the innermost scope that defines it.
    ///
    /// Within a scope, a column takes precedence over a select-list alias, and an alias over a pseudo-column.
    pub fn parse_column_reference(&mut self) -> Result<Expression> {
        let mut name_parts = vec![self.accept_name().ok_or_else(|| self.build_expected_error("something"))?];
        while self.accept_phrase(".") {
            name_parts.push(self.parse_name()?);
        }
        let name = &name_parts[name_parts.len() - 1];
        let qualifier = name_parts.iter().nth_back(1);

        for (outer_level, scope) in self.scopes.iter().rev().enumerate() {
            let mut relations = scope
                .iter()
                .filter(|relation| qualifier.is_none_or(|qualifier| is_same_name(qualifier, &relation.name)));

            let mut matching_columns = relations.clone().filter_map(|relation| relation.find_column(name));
            if let Some(column) = matching_columns.next() {
                if matching_columns.next().is_some() {
                    let message = format!("Column '{name}' is ambiguous.");
                    return Err(Diagnostic::from_database(code::AMBIGUOUS_COLUMN, message));
                }
                // A direct scan cannot evaluate a correlated reference.
                return Ok(if outer_level == 0 { column } else { column.with_vectorized(None) });
            }

            let mut aliases = relations.clone().flat_map(|relation| &relation.select_aliases);
            if let Some(alias) = aliases.find(|alias| is_same_name(&alias.name, name)) {
                return Ok(alias.expression.clone());
            }

            if PARTITION_PSEUDO_COLUMNS.iter().any(|pseudo_column| is_same_name(pseudo_column, name))
                && let Some(table) = relations.find(|relation| relation.is_base_table)
            {
                return Ok(Expression::new(format!("{}.p", table.sqlite_alias), SqlType::INTEGER));
            }
        }

        Err(build_missing_column_error(&name_parts.join(".")))
    }

    /// Parses the name of one of `columns`, and returns its index.
    pub fn parse_column_index(&mut self, columns: &[Column]) -> Result<usize> {
        let name = self.parse_name()?;
        find_column_index(columns, &name).ok_or_else(|| build_missing_column_error(&name))
    }

    /// Parses a parenthesized list of names from `columns`, and returns their indices.
    pub fn parse_column_indices(&mut self, columns: &[Column]) -> Result<Vec<usize>> {
        self.parse_parenthesized_list(|parser| parser.parse_column_index(columns))
    }
}

/// Returns the index of the first of `columns` that is named `name`.
pub fn find_column_index(columns: &[Column], name: &str) -> Option<usize> {
    columns.iter().position(|column| is_same_name(&column.name, name))
}

fn build_missing_column_error(name: &str) -> Diagnostic {
    Diagnostic::from_database(code::COLUMN_NOT_FOUND, format!("Column {name} not found."))
}
