//! INSERT, UPDATE, DELETE and MERGE. In the SQLite statements, the alias of the target table is `t0`.

use super::{
    Command, Query, expression::Expression, from_clause::build_not_a_table_error, join_with_commas, parser::Parser,
    scope::Relation,
};
use crate::{
    catalog::{CatalogObject, IdentityKind, ObjectKind, is_same_name},
    error::{Diagnostic, Result, code},
};

/// A translated SET clause.
struct SetClause {
    /// The indices of the assigned columns.
    column_indices: Vec<usize>,
    /// The assignments, without the keyword SET.
    sql: String,
}

impl Parser<'_> {
    /// Parses an INSERT statement after its keyword.
    pub fn parse_insert(&mut self) -> Result<Command> {
        self.accept_phrase("INTO");
        let table = self.parse_target_table()?;
        let column_indices = if self.has_insert_column_list() {
            self.parse_column_indices(&table.columns)?
        } else {
            (0..table.columns.len()).collect()
        };
        let row_counter = self.get_context()?.find_row_counter(&table.name);

        let rows_sql = if self.is_at_query() {
            let query = self.parse_top_level_query()?;
            if let Some(row_counter) = row_counter.clone()
                && let Some(row_count) = self.counted_rows
            {
                return Ok(Command::AddToCounter { row_counter, row_count });
            }
            check_value_count(query.columns.len(), &column_indices)?;
            self.format_inserted_query(&query, &table, &column_indices)
        } else {
            self.accept_phrase("VALUES");
            let values = self.parse_parenthesized_list(Self::parse_value)?;
            check_value_count(values.len(), &column_indices)?;
            format!("VALUES ({})", self.format_inserted_values(&values, &table, &column_indices))
        };

        let rows_sql = override_identity_values(rows_sql, &table, &column_indices);
        let sql = format!(
            "INSERT INTO {} ({}) {rows_sql}",
            table.format_storage_name(),
            format_column_names(&column_indices)
        );
        Ok(Command::Dml { statements: vec![sql], row_counter })
    }

    /// Parses an UPDATE after its keyword, including the joined form `UPDATE alias FROM table AS alias, other`.
    pub fn parse_update(&mut self) -> Result<Command> {
        let start_position = self.position;
        let target_alias = self.accept_name().filter(|_| self.accept_phrase("FROM"));
        if target_alias.is_none() {
            self.position = start_position;
        }

        let table = self.parse_target_into_scope()?;
        if target_alias.is_some_and(|alias| !is_same_name(&alias, &self.scopes[0][0].name)) {
            return Err(Diagnostic::from_database(code::ILLEGAL_ALIAS, "Illegal usage of alias name."));
        }

        let from_sql =
            if self.accept_phrase(",") { format!(" FROM {}", self.parse_table_references()?) } else { String::new() };
        let set_sql = self.parse_set_clause(&table)?.sql;
        let where_sql = self.parse_row_selection()?;

        let sql = format!("UPDATE {} AS t0 SET {set_sql}{from_sql}{where_sql}", table.format_storage_name());
        Ok(Command::Dml { statements: vec![sql], row_counter: None })
    }

    /// Parses a DELETE statement after its keyword.
    pub fn parse_delete(&mut self) -> Result<Command> {
        self.accept_phrase("FROM");
        let table = self.parse_target_into_scope()?;
        let where_sql = self.parse_row_selection()?;

        let sql = format!("DELETE FROM {} AS t0{where_sql}", table.format_storage_name());
        Ok(Command::Dml { statements: vec![sql], row_counter: None })
    }

    /// Parses a MERGE after its keyword, and translates it to an UPDATE that is optionally followed by an INSERT.
    pub fn parse_merge(&mut self) -> Result<Command> {
        self.accept_phrase("INTO");
        let table = self.parse_target_into_scope()?;
        self.expect_phrase("USING")?;
        let source_sql = self.parse_table_reference()?;
        self.expect_phrase("ON")?;
        let match_sql = self.parse_condition()?.sql;
        self.expect_phrase("WHEN MATCHED THEN UPDATE")?;
        let set_clause = self.parse_set_clause(&table)?;
        check_merge_target(&table, &match_sql, &set_clause)?;

        let storage_name = table.format_storage_name();
        let mut statements =
            vec![format!("UPDATE {storage_name} AS t0 SET {} FROM {source_sql} WHERE {match_sql}", set_clause.sql)];

        if self.accept_phrase("WHEN NOT MATCHED THEN INSERT") {
            let column_indices = self.parse_column_indices(&table.columns)?;
            self.expect_phrase("VALUES")?;
            let values = self.parse_parenthesized_list(Self::parse_value)?;

            let column_names = format_column_names(&column_indices);
            let values_sql = self.format_inserted_values(&values, &table, &column_indices);
            statements.push(format!(
                "INSERT INTO {storage_name} ({column_names}) SELECT {values_sql} FROM {source_sql} \
                 WHERE NOT EXISTS (SELECT 1 FROM {storage_name} AS t0 WHERE {match_sql})"
            ));
        }
        Ok(Command::Dml { statements, row_counter: None })
    }

    fn parse_target_table(&mut self) -> Result<CatalogObject> {
        let object = self.parse_object_reference()?;
        if !matches!(object.kind, ObjectKind::Table { .. }) {
            return Err(build_not_a_table_error(&object));
        }
        Ok(object)
    }

    /// Parses the target table with its optional alias, and opens a scope that contains it.
    fn parse_target_into_scope(&mut self) -> Result<CatalogObject> {
        let table = self.parse_target_table()?;
        let name = if self.accept_phrase("AS") { self.parse_name()? } else { table.name.clone() };

        let relation = Relation { name, sqlite_alias: "t0".into(), ..Relation::from_columns(table.columns.clone()) };
        self.scopes.push(vec![relation]);
        Ok(table)
    }

    /// Looks ahead for a column list. A parenthesized list is a value list unless VALUES or a query follows it.
    fn has_insert_column_list(&mut self) -> bool {
        let start_position = self.position;
        let has_column_list =
            self.parse_parenthesized_list(Self::parse_name).is_ok() && (self.is_at("VALUES") || self.is_at_query());
        self.position = start_position;
        has_column_list
    }

    fn parse_set_clause(&mut self, table: &CatalogObject) -> Result<SetClause> {
        self.expect_phrase("SET")?;

        let mut column_indices = Vec::new();
        let assignments = self.parse_list(|parser| {
            let column_index = parser.parse_column_index(&table.columns)?;
            column_indices.push(column_index);
            parser.expect_phrase("=")?;
            let value = parser.parse_value()?.cast_to(&table.columns[column_index].data_type, parser.get_truncation());
            Ok(format!("c{column_index} = {}", value.sql))
        })?;

        Ok(SetClause { column_indices, sql: assignments.join(", ") })
    }

    /// Parses an optional ALL or WHERE clause, and returns the SQL to append to the statement.
    fn parse_row_selection(&mut self) -> Result<String> {
        if !self.accept_phrase("ALL") && self.accept_phrase("WHERE") {
            return Ok(format!(" WHERE {}", self.parse_condition()?.sql));
        }
        Ok(String::new())
    }

    /// Formats `values` as a list, each cast to the type of its target column.
    fn format_inserted_values(&self, values: &[Expression], table: &CatalogObject, column_indices: &[usize]) -> String {
        let target_types = column_indices.iter().map(|&index| &table.columns[index].data_type);
        let casts = values.iter().zip(target_types).map(|(value, target)| value.cast_to(target, self.get_truncation()));
        join_with_commas(casts.map(|cast| cast.sql))
    }

    /// Formats `query` as the source of an INSERT. In Teradata mode, a SET table silently discards duplicate rows.
    fn format_inserted_query(&self, query: &Query, table: &CatalogObject, column_indices: &[usize]) -> String {
        let target_columns = column_indices.iter().map(|&index| &table.columns[index]);
        let select_sql = query.build_cast_sql(target_columns, self.get_truncation());

        let drops_duplicates =
            !self.is_ansi_mode && matches!(table.kind, ObjectKind::Table { drops_duplicates: true, .. });
        let conflict_clause = if drops_duplicates { " ON CONFLICT DO NOTHING" } else { "" };

        // Without a WHERE clause, SQLite would parse ON as the start of a join condition.
        format!("{select_sql} WHERE true{conflict_clause}")
    }
}

fn format_column_names(column_indices: &[usize]) -> String {
    join_with_commas(column_indices.iter().map(|index| format!("c{index}")))
}

fn check_value_count(value_count: usize, column_indices: &[usize]) -> Result<()> {
    if value_count != column_indices.len() {
        let message = "The positional assignment list has the wrong number of values.";
        return Err(Diagnostic::from_database(code::VALUE_COUNT_MISMATCH, message));
    }
    Ok(())
}

/// Wraps `rows_sql` so that a value for a GENERATED ALWAYS column is silently replaced, as in Teradata.
fn override_identity_values(rows_sql: String, table: &CatalogObject, column_indices: &[usize]) -> String {
    let is_always_generated = |&index: &usize| table.columns[index].identity == Some(IdentityKind::Always);
    let Some(identity_position) = column_indices.iter().position(is_always_generated) else { return rows_sql };

    let mut items: Vec<_> = column_indices.iter().map(|index| format!("c{index}")).collect();
    items[identity_position] = "td_identity()".into();
    format!(
        "WITH given ({}) AS ({rows_sql}) SELECT {} FROM given",
        format_column_names(column_indices),
        items.join(", ")
    )
}

/// Requires an unpartitioned `table` whose primary index columns are all compared in `match_sql` and not assigned.
fn check_merge_target(table: &CatalogObject, match_sql: &str, set_clause: &SetClause) -> Result<()> {
    let primary_index = table.primary_index();
    let is_partitioned = matches!(table.kind, ObjectKind::Table { partition_sql: Some(_), .. });
    let is_valid_key =
        |index: &usize| match_sql.contains(&format!("(t0.c{index})")) && !set_clause.column_indices.contains(index);

    if primary_index.is_empty() || is_partitioned || !primary_index.iter().all(is_valid_key) {
        let message = "The search condition must fully specify the target's primary index and partitioning.";
        return Err(Diagnostic::from_database(code::INVALID_MERGE_CONDITION, message));
    }
    Ok(())
}
