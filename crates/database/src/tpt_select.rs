//! Builds the SELECT for TPT's Export operator, which sends each value in the record format of its type.

use std::fmt;

use tdferry_core::{Column, Error, ErrorKind, Result, SourceColumn, SourceType};

use crate::{
    dialect::SqlDialect,
    query_analysis::has_letters_in_string_literal,
    selection::{NULL_COLUMN_SQL, ResolvedSelection, SourceRelation, SourceSelection, SplitPredicate},
    session::Session,
};

/// Returns 1 in a session that compares text case-insensitively, and 0 in ANSI mode.
const IGNORES_CASE_SQL: &str = "SELECT CASE WHEN 'a' = 'A' THEN 1 ELSE 0 END";

/// The reason why TPT cannot export a selection that ODBC can read.
#[derive(Debug)]
pub enum TptSelectError {
    /// The rows may depend on a text comparison, which is case-sensitive in the ODBC session but not in TPT's.
    CaseSensitiveComparison,
    /// The database rejected the SELECT that casts the columns.
    CastRejected(Error),
}

impl fmt::Display for TptSelectError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CaseSensitiveComparison => {
                formatter.write_str("TPT sessions cannot be in ANSI mode, and so might compare text case-insensitively")
            }
            Self::CastRejected(error) => write!(formatter, "the columns cannot be cast for TPT ({})", error.message()),
        }
    }
}

impl SourceSelection {
    /// Returns the SELECT of `columns`, each cast to the type at the same index of `cast_types` if there is one.
    ///
    /// The inner error is the reason why TPT would not return the same rows as `session`.
    pub fn build_tpt_select(
        &self,
        session: &Session,
        columns: &[Column],
        cast_types: &[Option<String>],
    ) -> Result<Result<String, TptSelectError>> {
        let source = self.resolve_source(session)?;
        if may_compare_text(&source) && session.query_integer(IGNORES_CASE_SQL)? == 0 {
            return Ok(Err(TptSelectError::CaseSensitiveComparison));
        }

        let select_items: Vec<_> = columns
            .iter()
            .zip(cast_types)
            .map(|(column, cast_type)| build_select_item(&column.source, cast_type.as_deref()))
            .collect();
        let sql = source.build_select(&select_items.join(", "), &SplitPredicate::All);

        match session.describe_query(&sql).map_err(Error::from) {
            Ok(_) => Ok(Ok(sql)),
            Err(error) if error.kind() == ErrorKind::Failed => Ok(Err(TptSelectError::CastRejected(error))),
            Err(error) => Err(error),
        }
    }
}

/// Returns true if the selected rows may depend on a text comparison. This includes every view and every query.
fn may_compare_text(source: &ResolvedSelection<'_>) -> bool {
    let user_sql = match &source.selection.source {
        SourceRelation::Table { filter, .. } => filter.as_deref().unwrap_or_default(),
        SourceRelation::Query(query) => query,
    };

    source.table.as_ref().is_none_or(|table| table.is_view) || has_letters_in_string_literal(user_sql)
}

fn build_select_item(column: &SourceColumn, cast_type: Option<&str>) -> String {
    let expression = if column.name.is_empty() {
        NULL_COLUMN_SQL.into()
    } else {
        SqlDialect::Teradata.quote_identifier(&column.name)
    };
    let Some(cast_type) = cast_type else { return expression };

    if cast_type.starts_with("VARCHAR")
        && let Some(format) = find_lossless_format(&column.source_type)
    {
        return format!("CAST(CAST({expression} AS FORMAT '{format}') AS {cast_type})");
    }
    format!("CAST({expression} AS {cast_type})")
}

/// Returns a lossless FORMAT phrase for a cast to text. The column's FORMAT may round a number or omit the century.
fn find_lossless_format(source_type: &SourceType) -> Option<String> {
    let element_type = match source_type {
        SourceType::Number | SourceType::Decimal { .. } => return Some("FN9".into()),
        SourceType::TextEncoded(type_name) => type_name.strip_prefix("PERIOD(")?,
        _ => return None,
    };
    if element_type.starts_with("DATE") {
        return Some("YYYY-MM-DD".into());
    }

    let date = if element_type.starts_with("TIMESTAMP") { "YYYY-MM-DDB" } else { "" };
    let fraction = if element_type.contains("(0)") { "" } else { ".S(F)" };
    let zone = if element_type.contains("ZONE") { "Z" } else { "" };

    Some(format!("{date}HH:MI:SS{fraction}{zone}"))
}
