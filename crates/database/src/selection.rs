//! The rows and columns that an import reads, and the SELECT statements that read them.

use std::fmt;

use tdferry_core::{Error, Result, SourceColumn, identifiers};

use crate::{
    catalog::{self, CatalogTable},
    dialect::{SqlDialect, WideTextMode, parenthesize_sql},
    query_analysis::{CONDITIONS_PLACEHOLDER, is_single_query},
    session::Session,
    table_name::TableName,
};

/// Counts rows. In Teradata mode an uncast COUNT is 32 bits wide.
pub(crate) const COUNT_ROWS_SQL: &str = "CAST(COUNT(*) AS BIGINT)";
const TRUE_CONDITION: &str = "(1 = 1)";
/// Replaces `$CONDITIONS` to select no rows.
pub(crate) const FALSE_CONDITION: &str = "(1 = 0)";
/// The select item for a target column that has no source column. Its `SourceColumn` has an empty name.
pub(crate) const NULL_COLUMN_SQL: &str = "CAST(NULL AS VARCHAR(1))";
/// The alias of the user's query as a derived table.
const DERIVED_TABLE_ALIAS: &str = "t1";

/// The table or query that supplies the rows. Its `Display` output is stored and compared between runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SourceRelation {
    /// A table or view.
    Table {
        /// The value of `--table`.
        name: TableName,
        /// The condition of `--where`.
        filter: Option<String>,
    },
    /// The SELECT of `--query`.
    Query(String),
}

/// The rows and columns that the user requested.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceSelection {
    /// The table or query to read.
    pub source: SourceRelation,
    /// The column names from `--columns`. Empty to select all columns.
    pub column_names: Vec<String>,
    /// If true, Teradata uses ACCESS locks, which allow dirty reads.
    pub relaxed_isolation: bool,
    /// The condition on the source's columns that an incremental import adds.
    pub incremental_condition: Option<String>,
}

/// Selects the rows of one split.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SplitPredicate {
    /// Every row.
    All,
    /// A condition on a table, or one that replaces `$CONDITIONS` in a query.
    SourceCondition(String),
    /// A condition on a table, or on the result of a query.
    ResultCondition(String),
    /// The rows that the Teradata AMPs with these numbers store.
    Amps(Vec<u32>),
}

impl SplitPredicate {
    /// Returns `query` with `$CONDITIONS` replaced by the source condition, or by a tautology if there is none.
    fn substitute_into(&self, query: &str) -> String {
        match self {
            Self::SourceCondition(condition) => substitute_conditions(query, &format!("({condition})")),
            Self::All | Self::ResultCondition(_) | Self::Amps(_) => substitute_conditions(query, TRUE_CONDITION),
        }
    }
}

/// A selection whose table and columns have been looked up in the database.
pub(crate) struct ResolvedSelection<'a> {
    /// The session in which the source was looked up.
    pub session: &'a Session,
    /// The user's selection.
    pub selection: &'a SourceSelection,
    /// The table or view, or `None` for a query.
    pub table: Option<CatalogTable>,
    /// Every column of the source.
    pub all_columns: Vec<SourceColumn>,
    /// The columns to fetch, in order.
    pub selected_columns: Vec<SourceColumn>,
}

impl SourceSelection {
    /// Selects all rows and columns of `source`.
    pub fn from_source(source: SourceRelation) -> Self {
        Self { source, column_names: Vec::new(), relaxed_isolation: false, incremental_condition: None }
    }

    /// Looks up the selected columns in the database.
    pub fn resolve_columns(&self, session: &Session) -> Result<Vec<SourceColumn>> {
        Ok(self.resolve_source(session)?.selected_columns)
    }

    /// Looks up the source and its columns in the database.
    pub(crate) fn resolve_source<'a>(&'a self, session: &'a Session) -> Result<ResolvedSelection<'a>> {
        let (table, all_columns) = match &self.source {
            SourceRelation::Table { name, .. } => {
                let table = catalog::get_table(session, name)?;
                let columns = table.columns.clone();
                (Some(table), columns)
            }
            SourceRelation::Query(query) => (None, describe_query_columns(session, query)?),
        };
        let selected_columns = self.project_columns(&all_columns)?;

        Ok(ResolvedSelection { session, selection: self, table, all_columns, selected_columns })
    }

    /// Returns the selected columns among `all_columns`, in the requested order.
    pub fn project_columns(&self, all_columns: &[SourceColumn]) -> Result<Vec<SourceColumn>> {
        if self.column_names.is_empty() {
            return Ok(all_columns.into());
        }

        let get_column = |name: &String| match find_column_index(all_columns, name) {
            Some(index) => Ok(all_columns[index].clone()),
            None => Err(self.source.build_unknown_column_error("--columns", name, all_columns)),
        };
        self.column_names.iter().map(get_column).collect()
    }
}

impl SourceRelation {
    /// Returns the error for a `flag` that specifies the column `name`, which is not among `columns`.
    pub fn build_unknown_column_error(&self, flag: &str, name: &str, columns: &[SourceColumn]) -> Error {
        Error::new_usage(format!("{flag} specifies {name}, but {self} has no such column"))
            .with_hint(identifiers::suggest_names(name, columns.iter().map(|column| column.name.as_str())))
    }
}

impl fmt::Display for SourceRelation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table { name, .. } => name.fmt(formatter),
            Self::Query(_) => formatter.write_str("the query"),
        }
    }
}

fn find_column_index(columns: &[SourceColumn], name: &str) -> Option<usize> {
    identifiers::find_index(name, columns.iter().map(|column| column.name.as_str()))
}

/// Returns the result columns of the user's `query` without executing it.
fn describe_query_columns(session: &Session, query: &str) -> Result<Vec<SourceColumn>> {
    if !is_single_query(query) {
        return Err(Error::new_usage("--query must be a single SELECT statement")
            .with_hint("Use tdferry eval for other statements."));
    }

    let metadata = session.describe_query(&substitute_conditions(query, FALSE_CONDITION)).map_err(|cause| {
        let may_be_shell_expanded = cause.is_syntax_error() && !query.contains(CONDITIONS_PLACEHOLDER);
        let error = Error::from(cause).with_context("cannot prepare --query");
        if may_be_shell_expanded {
            return error.with_hint(
                "Check the SQL. If the query contained $CONDITIONS, the shell expanded it as a variable: write \
                 \\$CONDITIONS or use 'single quotes'.",
            );
        }
        error
    })?;
    if metadata.is_empty() {
        return Err(
            Error::new_usage("--query returns no result set").with_hint("Specify a SELECT, or use tdferry eval.")
        );
    }

    Ok(catalog::build_source_columns(&metadata, session.dialect))
}

/// Returns `query` without trailing semicolons, and with each `$CONDITIONS` replaced by `condition`.
pub(crate) fn substitute_conditions(query: &str, condition: &str) -> String {
    query.trim().trim_end_matches(';').replace(CONDITIONS_PLACEHOLDER, condition)
}

impl ResolvedSelection<'_> {
    /// Returns the index in `all_columns` of the column called `name`.
    pub fn find_column_index(&self, name: &str) -> Option<usize> {
        find_column_index(&self.all_columns, name)
    }

    /// Returns the source if it is a table, rather than a view or a query.
    pub fn as_base_table(&self) -> Option<&CatalogTable> {
        self.table.as_ref().filter(|table| !table.is_view)
    }

    /// Returns the SELECT of the selected columns in the rows of `predicate`.
    pub fn build_split_query(&self, predicate: &SplitPredicate, wide_text_mode: WideTextMode) -> String {
        let dialect = self.session.dialect;
        let mut select_items = Vec::new();
        let mut has_computed_item = false;

        for column in &self.selected_columns {
            let select_item = if column.name.is_empty() {
                NULL_COLUMN_SQL.into()
            } else {
                dialect.build_select_item(column, wide_text_mode)
            };
            has_computed_item |= select_item != dialect.quote_identifier(&column.name);
            select_items.push(select_item);
        }

        let needs_outer_select = has_computed_item
            || self.selected_columns != self.all_columns
            || self.selection.incremental_condition.is_some()
            || matches!(predicate, SplitPredicate::ResultCondition(_));

        // Teradata allows no ORDER BY or WITH in a derived table, so `query` is wrapped only if necessary.
        if !needs_outer_select && let SourceRelation::Query(query) = &self.selection.source {
            return self.add_locking_modifier(predicate.substitute_into(query));
        }
        self.build_select(&select_items.join(", "), predicate)
    }

    /// Returns the SELECT of `select_list`, filtered by `predicate` and by the selection's conditions.
    pub fn build_select(&self, select_list: &str, predicate: &SplitPredicate) -> String {
        let mut conditions = Vec::new();

        let from_clause = match &self.selection.source {
            SourceRelation::Query(query) => {
                if let SplitPredicate::ResultCondition(condition) = predicate {
                    conditions.push(condition.clone());
                }
                format!("{} AS {DERIVED_TABLE_ALIAS}", parenthesize_sql(&predicate.substitute_into(query)))
            }
            SourceRelation::Table { filter, .. } => {
                conditions.extend(filter.as_deref().map(parenthesize_sql));
                if let SplitPredicate::SourceCondition(condition) | SplitPredicate::ResultCondition(condition) =
                    predicate
                {
                    conditions.push(format!("({condition})"));
                }
                self.build_table_reference(predicate)
            }
        };
        conditions.extend(self.selection.incremental_condition.clone());

        let mut sql = format!("SELECT {select_list} FROM {from_clause}");
        if !conditions.is_empty() {
            sql = format!("{sql} WHERE {}", conditions.join(" AND "));
        }
        self.add_locking_modifier(sql)
    }

    /// Returns the table for a FROM clause, restricted to the AMPs of `predicate` if it has any.
    fn build_table_reference(&self, predicate: &SplitPredicate) -> String {
        let dialect = self.session.dialect;
        let name = &self.table.as_ref().expect("a table source is resolved to a table").name;
        let table = name.to_sql(dialect);
        let SplitPredicate::Amps(amps) = predicate else { return table };

        // The alias is the table's name, which the user's filter may refer to.
        let alias = dialect.quote_identifier(&name.table);
        let amp_list = amps.iter().map(u32::to_string).collect::<Vec<_>>().join(",");

        format!("TDAMPCOPY(ON {table} USING AMPList({amp_list})) AS {alias}")
    }

    /// Prepends the modifier for ACCESS locks to `sql`, if the selection requests them and `sql` has no such modifier.
    pub fn add_locking_modifier(&self, sql: String) -> String {
        let has_modifier = sql.get(.."LOCK".len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case("LOCK"));

        if self.selection.relaxed_isolation && self.session.dialect == SqlDialect::Teradata && !has_modifier {
            return format!("LOCKING ROW FOR ACCESS {sql}");
        }
        sql
    }
}
