//! Names and clauses that the load statements share. The alias `s` is the staging table and `t` is the target.

use crate::{catalog::TargetColumn, dialect::SqlDialect};

/// The tracking column for the index of a row's split.
pub const SPLIT_COLUMN: &str = "tdferry_split";
/// The tracking column for the attempt that inserted a row.
pub const ATTEMPT_COLUMN: &str = "tdferry_attempt";
/// The tracking column for the index of a row's input file.
pub const FILE_COLUMN: &str = "tdferry_file";
/// The tracking column for a row's line or record number.
pub const LINE_COLUMN: &str = "tdferry_line";

/// Returns the comma-separated, quoted names of `columns`, each preceded by `qualifier`.
pub fn build_column_list<'a>(
    dialect: SqlDialect,
    qualifier: &str,
    columns: impl IntoIterator<Item = &'a TargetColumn>,
) -> String {
    let names = columns.into_iter().map(|column| format!("{qualifier}{}", dialect.quote_identifier(&column.name)));

    names.collect::<Vec<_>>().join(", ")
}

/// Returns the equijoin condition of the aliases `t` and `s` on `column_names`.
pub fn build_join_condition<'a>(dialect: SqlDialect, column_names: impl IntoIterator<Item = &'a String>) -> String {
    let comparisons = column_names.into_iter().map(|name| format!("t.{0} = s.{0}", dialect.quote_identifier(name)));

    comparisons.collect::<Vec<_>>().join(" AND ")
}
