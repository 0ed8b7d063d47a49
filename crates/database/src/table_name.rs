//! Parses table and column names as the user writes them: unquoted, or in double quotes if they contain a separator.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result};

use crate::{dialect::SqlDialect, value_syntax::ValueSyntax};

/// The name of a table or view, optionally qualified. Its `Display` output is stored and compared between runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableName {
    /// The Teradata database, or another system's schema.
    pub database: Option<String>,
    /// The unqualified name, without quotes.
    pub table: String,
}

impl TableName {
    /// Returns the name with each part quoted for `dialect`.
    pub(crate) fn to_sql(&self, dialect: SqlDialect) -> String {
        let table = dialect.quote_identifier(&self.table);

        match &self.database {
            Some(database) => format!("{}.{table}", dialect.quote_identifier(database)),
            None => table,
        }
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match split_identifiers(text, '.')?.as_slice() {
            [table] => Ok(Self { database: None, table: table.clone() }),
            [database, table] => Ok(Self { database: Some(database.clone()), table: table.clone() }),
            _ => Err(Error::new_usage(format!("{text} is not a valid table name"))
                .with_hint("Specify TABLE or DATABASE.TABLE.")),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(database) = &self.database {
            write!(formatter, "{database}.")?;
        }
        formatter.write_str(&self.table)
    }
}

/// Splits `text` at each `separator` outside double quotes, and removes the quotes. Returns at least one name.
pub fn split_identifiers(text: &str, separator: char) -> Result<Vec<String>> {
    let syntax = ValueSyntax { opening_quote: '"', closing_quote: '"', separator };
    let mut names = Vec::new();
    let mut remainder = text;

    while names.is_empty() || !remainder.trim().is_empty() {
        let Some((name, after_name)) = syntax.parse_value(remainder).filter(|(name, _)| !name.is_empty()) else {
            return Err(Error::new_usage(format!("{text:?} has an empty name or an unclosed quote")));
        };
        names.push(name);
        remainder = after_name;
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_name_may_contain_separators() {
        let name: TableName = r#"Sales . "a.""b; --""#.parse().unwrap();

        assert_eq!(name.to_sql(SqlDialect::Teradata), r#""Sales"."a.""b; --""#);
        assert_eq!(split_identifiers(r#"a, "b,c" ,d"#, ',').unwrap(), ["a", "b,c", "d"]);
        assert!(["", "a..b", "a.b.c", "\"a"].iter().all(|text| text.parse::<TableName>().is_err()));
    }
}
