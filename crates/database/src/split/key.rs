//! Chooses the expression by which rows are assigned to splits.

use tdferry_core::{Result, SourceColumn, SourceType, identifiers};

use super::SplitMethod;
use crate::{
    dialect::{SqlDialect, parenthesize_sql},
    selection::ResolvedSelection,
    table_name::split_identifiers,
};

/// The maximum number of columns to hash for a table without a primary index. It limits the cost of hashing.
const MAX_HASHED_COLUMNS: usize = 16;

/// The expression by which rows are assigned to splits.
pub struct SplitKey {
    /// The expression, or the list of columns to hash, as it appears in a split's condition.
    pub sql: String,
    /// The quoted name of the source's result column that the key refers to, if there is one.
    pub result_column: Option<String>,
}

impl SplitKey {
    /// Interprets `text`, the value of `--split-by`, as a column, a list of columns or an expression.
    pub fn parse(source: &ResolvedSelection<'_>, text: &str, method: SplitMethod) -> Result<Self> {
        let quote_column = |name: &String| {
            let index = source.find_column_index(name)?;
            Some(source.session.dialect.quote_identifier(&source.all_columns[index].name))
        };

        let listed_names = split_identifiers(text, ',').unwrap_or_default();
        let listed_columns: Option<Vec<_>> = listed_names.iter().map(quote_column).collect();
        match listed_columns.as_deref() {
            Some([column]) => return Ok(Self { sql: column.clone(), result_column: Some(column.clone()) }),
            Some(columns @ [_, _, ..]) if method != SplitMethod::Value => {
                return Ok(Self { sql: columns.join(", "), result_column: None });
            }
            _ => {}
        }

        let is_query = source.table.is_none();
        let result_column = match split_identifiers(text, '.').unwrap_or_default().as_slice() {
            // PARTITION and PARTITION#Ln are system-derived columns, which the catalog does not list.
            [name] if !is_query && is_identifier(name) && !name.to_ascii_uppercase().starts_with("PARTITION") => {
                let relation = &source.selection.source;
                return Err(relation.build_unknown_column_error("--split-by", name, &source.all_columns));
            }
            [.., qualifier, name] if is_query && is_identifier(qualifier) => quote_column(name),
            _ => None,
        };
        Ok(Self { sql: parenthesize_sql(text), result_column })
    }

    /// Returns the default key if `--split-by` is absent. A view or query has no default, because each split would
    /// re-evaluate the source.
    pub fn choose_default(source: &ResolvedSelection<'_>, method: SplitMethod) -> Option<Self> {
        let table = source.as_base_table()?;
        let dialect = source.session.dialect;
        let is_usable = |column: &&SourceColumn| is_splittable_type(&column.source_type, method, dialect);

        let mut columns: Vec<_> = table
            .key_columns
            .iter()
            .filter_map(|name| table.columns.iter().find(|column| identifiers::eq_ignore_case(&column.name, name)))
            .filter(is_usable)
            .collect();
        if method == SplitMethod::Value {
            columns.truncate(1);
        } else if columns.is_empty() {
            columns.extend(table.columns.iter().filter(is_usable).take(MAX_HASHED_COLUMNS));
        }
        if columns.is_empty() {
            return None;
        }

        let quoted_names: Vec<_> = columns.iter().map(|column| dialect.quote_identifier(&column.name)).collect();
        Some(Self { sql: quoted_names.join(", "), result_column: None })
    }
}

fn is_identifier(text: &str) -> bool {
    text.chars().all(|character| character.is_alphanumeric() || "_$#".contains(character))
}

fn is_splittable_type(source_type: &SourceType, method: SplitMethod, dialect: SqlDialect) -> bool {
    match source_type {
        SourceType::LongText(_) => dialect != SqlDialect::Teradata,
        SourceType::Blob | SourceType::UserDefined(_) | SourceType::TextEncoded(_) | SourceType::Boolean => false,
        SourceType::Bytes(_) => method != SplitMethod::Value,
        _ => true,
    }
}
