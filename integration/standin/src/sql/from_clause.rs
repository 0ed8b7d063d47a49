//! The FROM clause: tables, views, derived tables, joins and TDAMPCOPY.

use super::{
    Query,
    function_call::build_row_hash,
    join_with_commas,
    lexer::tokenize_request,
    parser::{Parser, QualifiedName},
    scope::Relation,
};
use crate::{
    catalog::{CatalogObject, Column, ObjectKind, is_same_name, quote_string},
    dictionary,
    error::{Diagnostic, Result, code},
    row_hash::{AMP_COUNT, BUCKET_SHIFT},
};

/// The join operators that require an ON clause. SQLite has the same operators.
const JOIN_OPERATORS: [&str; 8] = [
    "INNER JOIN",
    "JOIN",
    "LEFT OUTER JOIN",
    "LEFT JOIN",
    "RIGHT OUTER JOIN",
    "RIGHT JOIN",
    "FULL OUTER JOIN",
    "FULL JOIN",
];

/// The rows of a table without a primary index are assigned to AMPs by the hash of at most this many columns.
const MAX_FALLBACK_HASH_COLUMNS: usize = 8;

impl Parser<'_> {
    /// Parses a list of joined tables, adds them to the innermost scope, and returns their SQL.
    pub fn parse_table_references(&mut self) -> Result<String> {
        let mut sql = self.parse_table_reference()?;

        loop {
            if self.accept_any(&[",", "CROSS JOIN"]).is_some() {
                sql += &format!(", {}", self.parse_table_reference()?);
            } else if let Some(operator) = self.accept_any(&JOIN_OPERATORS) {
                let table_sql = self.parse_table_reference()?;
                self.expect_phrase("ON")?;
                sql += &format!(" {operator} {table_sql} ON {}", self.parse_condition()?.sql);
            } else {
                return Ok(sql);
            }
        }
    }

    /// Parses one table with its optional alias, adds it to the innermost scope, and returns its SQL.
    pub fn parse_table_reference(&mut self) -> Result<String> {
        self.alias_count += 1;
        let mut relation = Relation { sqlite_alias: format!("t{}", self.alias_count), ..Relation::default() };

        let rows_sql = if self.is_at("(") {
            let query = self.parse_parenthesized(Self::parse_subquery)?;
            relation.columns = query.columns;
            query.sql
        } else if self.accept_phrase("TDAMPCOPY") {
            self.parse_parenthesized(|parser| parser.parse_amp_copy(&mut relation))?
        } else {
            self.parse_named_table(&mut relation)?
        };

        let requires_alias = self.accept_phrase("AS") || relation.name.is_empty();
        let alias = if requires_alias { Some(self.parse_name()?) } else { self.accept_name() };
        if let Some(alias) = alias {
            relation.name = alias;
            self.parse_column_aliases(&mut relation.columns)?;
        }

        let sql = format!("({rows_sql}) AS {}", relation.sqlite_alias);
        if let Some(scope) = self.scopes.last_mut() {
            scope.push(relation);
        }
        Ok(sql)
    }

    /// Parses an optional parenthesized list of names, and renames `columns` accordingly.
    pub fn parse_column_aliases(&mut self, columns: &mut [Column]) -> Result<()> {
        if !self.is_at("(") {
            return Ok(());
        }

        let names = self.parse_parenthesized_list(Self::parse_name)?;
        if names.len() != columns.len() {
            return Err(self.build_expected_error("a name for each column"));
        }

        for (column, name) in columns.iter_mut().zip(names) {
            column.name = name;
        }
        Ok(())
    }

    /// Parses a table name, populates `relation`, and returns a SQLite query for the rows.
    fn parse_named_table(&mut self, relation: &mut Relation) -> Result<String> {
        let QualifiedName { database, name } = self.parse_qualified_name()?;
        relation.name.clone_from(&name);

        if let Some(query) = self.find_virtual_table(&database, &name)? {
            relation.columns = query.columns;
            return Ok(query.sql);
        }

        let object = self.get_accessible_object(&database, &name)?;
        self.counted_rows = match self.get_context()?.find_row_counter(&object.name) {
            Some(row_counter) => Some(row_counter.read_total()?),
            None => None,
        };
        self.translate_object(&object, relation)
    }

    /// Returns the query of the common table expression or system view that `database.name` refers to.
    fn find_virtual_table(&self, database: &str, name: &str) -> Result<Option<Query>> {
        match self.common_table_expressions.iter().find(|definition| is_same_name(&definition.name, name)) {
            Some(definition) => Ok(Some(definition.query.clone())),
            None => Ok(dictionary::find_system_view(self.get_context()?, database, name)?.map(Query::from)),
        }
    }

    /// Populates `relation` from `object`, and returns a SQLite query for the object's rows.
    fn translate_object(&self, object: &CatalogObject, relation: &mut Relation) -> Result<String> {
        relation.columns.clone_from(&object.columns);
        relation.is_base_table = !object.is_view();

        match &object.kind {
            ObjectKind::Table { partition_sql, .. } => {
                let partition_sql = partition_sql.as_deref().unwrap_or("0");
                Ok(format!("SELECT *, {partition_sql} AS p FROM {}", object.format_storage_name()))
            }
            ObjectKind::View { query, default_database } => self.translate_view(query, default_database),
            ObjectKind::Arrow => {
                relation.arrow_table_name = Some(object.name.clone());
                self.translate_arrow_table(object)
            }
            ObjectKind::Type { .. } | ObjectKind::Database => Err(build_not_a_table_error(object)),
        }
    }

    fn translate_view(&self, view_text: &str, default_database: &str) -> Result<String> {
        let statements = tokenize_request(view_text)?;
        let mut parser = Parser::new(Some(self.get_context()?), &statements[0]);
        parser.default_database = default_database.into();
        // The inherited depth ends the recursion of a view that refers to itself.
        parser.nesting_depth = self.nesting_depth;

        parser.parse_locking_modifiers()?;
        Ok(parser.parse_nested(Parser::parse_subquery)?.sql)
    }

    /// Returns a SQLite query that reads each value of an Arrow table through `td_arrow_cell`.
    fn translate_arrow_table(&self, object: &CatalogObject) -> Result<String> {
        let row_count =
            self.get_context()?.arrow_tables.open_table(&object.name)?.map_or(0, |table| table.get_row_count());
        let table_name = quote_string(&object.name);
        let items: String = (0..object.columns.len())
            .map(|index| format!("td_arrow_cell({table_name}, {index}, value) AS c{index}, "))
            .collect();

        Ok(format!("SELECT {items}0 AS p, value AS n FROM generate_series(0, {row_count} - 1)"))
    }

    /// Parses `ON table USING AMPList(amps)`, and returns a SQLite query for the rows on those AMPs.
    fn parse_amp_copy(&mut self, relation: &mut Relation) -> Result<String> {
        self.expect_phrase("ON")?;
        let object = self.parse_object_reference()?;
        self.expect_phrase("USING AMPList")?;
        let amp_numbers = self.parse_parenthesized_list(Self::parse_integer)?;

        let rows_sql = self.translate_object(&object, relation)?;
        if object.is_view() {
            return Err(build_not_a_table_error(&object));
        }
        // The result of a table operator has no PARTITION column, and cannot be scanned directly.
        relation.is_base_table = false;
        relation.arrow_table_name = None;

        let table = Relation::from_columns(object.columns.clone());
        let hash_keys: Vec<_> = if object.primary_index().is_empty() {
            let hashable_columns = table.iter_column_references().filter(|column| !column.data_type.is_opaque());
            hashable_columns.take(MAX_FALLBACK_HASH_COLUMNS).collect()
        } else {
            object.primary_index().iter().map(|&index| table.build_column_reference(index)).collect()
        };

        let hash_sql = build_row_hash(&hash_keys)?.sql;
        let amp_list = join_with_commas(amp_numbers.iter().map(usize::to_string));
        Ok(format!("SELECT * FROM ({rows_sql}) WHERE ({hash_sql} >> {BUCKET_SHIFT}) % {AMP_COUNT} IN ({amp_list})"))
    }
}

/// Returns the error for a statement that requires `object` to be a base table.
pub fn build_not_a_table_error(object: &CatalogObject) -> Diagnostic {
    let message = format!("'{}' is not a base table that supports this statement.", object.name);
    Diagnostic::from_database(code::NOT_A_TABLE, message)
}
