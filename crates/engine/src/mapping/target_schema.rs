//! The columns that files are read into, which may be those of a database table or those of an import's files.

use std::fmt::Display;

use tdferry_core::{Error, Result, identifiers};
use tdferry_database::{SqlDialect, TargetColumn, TargetTable};

/// The columns that files are read into.
#[derive(Clone, Copy)]
pub struct TargetSchema<'a> {
    /// The name of the target in messages.
    pub name: &'a (dyn Display + Sync),
    /// All columns, in order.
    pub columns: &'a [TargetColumn],
    /// The dialect's value constraints in addition to the column types.
    pub dialect_rules: DialectRules,
}

/// The value constraints that a database enforces in addition to the column types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DialectRules {
    /// Floats are finite, a NUMBER has at most 40 digits, and string lengths count UTF-16 code units.
    Teradata,
    /// Strings contain no NUL character, and a NUMERIC may be NaN or infinite.
    Postgres,
    /// The target is another database, or no database.
    Generic,
}

impl From<SqlDialect> for DialectRules {
    fn from(dialect: SqlDialect) -> Self {
        match dialect {
            SqlDialect::Teradata => Self::Teradata,
            SqlDialect::Postgres => Self::Postgres,
            SqlDialect::Ansi { .. } => Self::Generic,
        }
    }
}

impl<'a> From<&'a TargetTable> for TargetSchema<'a> {
    fn from(table: &'a TargetTable) -> Self {
        Self { name: &table.name, columns: &table.columns, dialect_rules: table.dialect.into() }
    }
}

impl<'a> TargetSchema<'a> {
    /// Returns the names of the columns, in order.
    pub fn iter_column_names(self) -> impl Iterator<Item = &'a str> + Clone {
        self.columns.iter().map(|column| column.name.as_str())
    }
}

/// Returns the index in `target` of the column `name`, which the user specified with `flag`.
pub fn find_column_index<'a>(target: impl Into<TargetSchema<'a>>, name: &str, flag: &str) -> Result<usize> {
    let target = target.into();

    identifiers::find_index(name, target.iter_column_names()).ok_or_else(|| {
        Error::new_usage(format!("{flag} specifies {name}, which is not a column of {}", target.name))
            .with_hint(identifiers::suggest_names(name, target.iter_column_names()))
    })
}

/// Checks that `target` accepts rows that have only `loaded_columns`. Always succeeds if `inserts_rows` is false.
pub fn check_loadable(target: &TargetTable, loaded_columns: &[TargetColumn], inserts_rows: bool) -> Result<()> {
    if !inserts_rows {
        return Ok(());
    }

    if let Some(column) = loaded_columns.iter().find(|column| column.is_generated) {
        return Err(Error::new_failed(format!(
            "{} of {} is always generated, so the input's values for that column would be lost",
            column.name, target.name
        ))
        .with_hint("Specify the other columns with --columns."));
    }

    let lacks_value = |column: &&TargetColumn| {
        column.is_required && !column.has_default_or_identity && !loaded_columns.contains(column)
    };
    if let Some(column) = target.columns.iter().find(lacks_value) {
        return Err(Error::new_failed(format!(
            "{} of {} is NOT NULL and has no default, but nothing is loaded into that column",
            column.name, target.name
        ))
        .with_hint("Add a field of that name to the input, or specify the column in --columns."));
    }
    Ok(())
}
