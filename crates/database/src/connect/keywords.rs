//! The `Key=value;` pairs of an ODBC connection string. Errors never quote a value, which may be a secret.

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result};

use crate::value_syntax::ValueSyntax;

/// A connection string must have one of these keywords to select a driver.
const DRIVER_KEYWORDS: [&str; 3] = ["Driver", "DSN", "FileDSN"];
/// The characters that are skipped between two pairs.
const PAIR_DELIMITERS: [char; 2] = [';', ' '];

/// Ordered pairs of a keyword and its value. Keywords are unique and case-insensitive.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OdbcKeywords(Vec<(String, String)>);

impl OdbcKeywords {
    /// Parses a connection string, which must name a driver or a data source.
    pub fn parse(connection_string: &str) -> Result<Self> {
        let mut keywords = Self::default();
        let mut remainder = connection_string.trim_start_matches(PAIR_DELIMITERS);

        while !remainder.is_empty() {
            let (key, after_key) =
                remainder.split_once('=').filter(|(key, _)| !key.contains(';')).ok_or_else(build_syntax_error)?;
            let (value, after_value) = ValueSyntax::ODBC.parse_value(after_key).ok_or_else(build_syntax_error)?;

            // ODBC uses the first occurrence of a repeated keyword.
            keywords.set_if_absent(key.trim(), &value);
            remainder = after_value.trim_start_matches(PAIR_DELIMITERS);
        }

        if DRIVER_KEYWORDS.iter().all(|key| keywords.get(key).is_none()) {
            return Err(build_syntax_error());
        }
        Ok(keywords)
    }

    fn find_index(&self, key: &str) -> Option<usize> {
        self.0.iter().position(|(existing_key, _)| existing_key.eq_ignore_ascii_case(key))
    }

    /// Iterates over the keywords and their values, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Returns the value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = &self.0[self.find_index(key)?];
        Some(value)
    }

    /// Removes `key`, and returns its value.
    pub fn remove(&mut self, key: &str) -> Option<String> {
        let (_, value) = self.0.remove(self.find_index(key)?);
        Some(value)
    }

    /// Sets `key` to `value`, as the last pair.
    pub fn set(&mut self, key: &str, value: &str) {
        self.remove(key);
        self.0.push((key.into(), value.into()));
    }

    /// Sets `key` to `value`, as the first pair.
    pub fn set_first(&mut self, key: &str, value: &str) {
        self.remove(key);
        self.0.insert(0, (key.into(), value.into()));
    }

    /// Appends `key` with `value`, unless `key` is already set.
    pub fn set_if_absent(&mut self, key: &str, value: &str) {
        if self.get(key).is_none() {
            self.set(key, value);
        }
    }

    /// Fails if a value contains a closing brace, for which Teradata's driver has no escape sequence.
    pub fn validate_for_teradata(&self) -> Result<()> {
        let Some((key, _)) = self.iter().find(|(_, value)| value.contains('}')) else { return Ok(()) };

        Err(Error::new_usage(format!("Teradata's ODBC driver does not accept a {key} that contains }}"))
            .with_hint("Change the value, store it in Teradata Wallet and pass $tdwallet(name), or set it in a DSN."))
    }

    /// Formats the pairs as a connection string. Fails if a value contains a NUL character.
    pub fn to_connection_string(&self) -> Result<String> {
        let mut pairs = Vec::new();

        for (key, value) in self.iter() {
            if value.contains('\0') {
                return Err(Error::new_usage(format!("the {key} of the connection contains a NUL character")));
            }

            // Some drivers decode % and + in an unquoted password.
            let needs_quotes = key == "PWD" || value.contains([';', '{', '}', '=']) || value.trim() != value;
            let formatted_value = if needs_quotes { ValueSyntax::ODBC.quote_value(value) } else { value.into() };
            pairs.push(format!("{key}={formatted_value}"));
        }
        Ok(pairs.join(";"))
    }
}

fn build_syntax_error() -> Error {
    Error::new_usage("--connect is neither a Teradata JDBC URL nor an ODBC connection string").with_hint(
        "Specify jdbc:teradata://host/DATABASE=name, DSN=name, or Driver=name;Key=value;... \
         Enclose a value that contains ; in {braces}.",
    )
}
