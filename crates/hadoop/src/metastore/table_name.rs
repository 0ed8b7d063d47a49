//! The validated name of a Hive table.

use std::fmt;

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result, identifiers};

/// The database of an unqualified table name.
pub const DEFAULT_DATABASE: &str = "default";

/// The metastore's limit on the name of a table or database.
const MAX_NAME_LENGTH: usize = 128;

/// A table name that the metastore accepts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HiveTableName {
    /// The database, or `None` if the name is not qualified.
    pub database: Option<String>,
    /// The name of the table within its database.
    pub name: String,
}

impl HiveTableName {
    /// Validates the values of `--hive-database` and `--hive-table`.
    ///
    /// If `table_flag` is `None`, the name is `source_table` with the characters that Hive rejects replaced.
    pub fn from_flags(
        database_flag: Option<&str>,
        table_flag: Option<&str>,
        source_table: Option<&str>,
    ) -> Result<Self> {
        let table_name = match (table_flag, source_table) {
            (Some(table_flag), _) => Self::parse(table_flag)?,
            (None, Some(source_table)) => Self { database: None, name: identifiers::to_hive_table_name(source_table) },
            (None, None) => {
                return Err(Error::new_usage("the Hive table's name cannot be derived from a query")
                    .with_hint("Add --hive-table."));
            }
        };

        let Some(database_flag) = database_flag else {
            return Ok(table_name);
        };
        let database = normalize_identifier(database_flag)?;
        if let Some(qualifier) = &table_name.database
            && *qualifier != database
        {
            return Err(Error::new_usage(format!(
                "--hive-database is {database}, but --hive-table specifies the database {qualifier}"
            )));
        }
        Ok(Self { database: Some(database), ..table_name })
    }

    /// Parses `table` or `database.table`.
    fn parse(text: &str) -> Result<Self> {
        let Some((database, name)) = text.split_once('.') else {
            return Ok(Self { database: None, name: normalize_identifier(text)? });
        };

        Ok(Self { database: Some(normalize_identifier(database)?), name: normalize_identifier(name)? })
    }

    /// Returns the database, which is [`DEFAULT_DATABASE`] if the name is not qualified.
    pub fn database_or_default(&self) -> &str {
        self.database.as_deref().unwrap_or(DEFAULT_DATABASE)
    }
}

impl fmt::Display for HiveTableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(database) = &self.database {
            write!(formatter, "{database}.")?;
        }
        formatter.write_str(&self.name)
    }
}

/// Removes the backticks from `raw_identifier` and converts it to lower case. Fails if Hive would reject the result.
fn normalize_identifier(raw_identifier: &str) -> Result<String> {
    let identifier = raw_identifier.trim().trim_matches('`').to_ascii_lowercase();

    if identifiers::to_hive_table_name(&identifier) != identifier || !(1..=MAX_NAME_LENGTH).contains(&identifier.len())
    {
        return Err(Error::new_usage(format!("{raw_identifier:?} is not a valid Hive table or database name"))
            .with_hint(format!("Use up to {MAX_NAME_LENGTH} ASCII letters, digits and underscores.")));
    }
    Ok(identifier)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_normalized_and_source_names_are_sanitized() {
        assert_eq!(HiveTableName::from_flags(Some("Db"), Some("`db`.T1"), None).unwrap().to_string(), "db.t1");
        assert_eq!(HiveTableName::from_flags(Some("db"), None, Some("Sales$2")).unwrap().to_string(), "db.sales_2");
    }

    #[test]
    fn invalid_and_conflicting_flags_are_rejected() {
        assert!(HiveTableName::from_flags(None, Some("a b"), None).is_err());
        assert!(HiveTableName::from_flags(Some("a"), Some("b.t"), None).is_err());
    }
}
