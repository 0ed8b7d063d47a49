//! The differences between databases in the generated SQL, including all quoting of identifiers and literals.

use serde::{Deserialize, Serialize};
use tdferry_core::{SourceColumn, SourceType};

/// The variant of SQL that a database accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SqlDialect {
    /// Teradata SQL.
    Teradata,
    /// ANSI SQL, with workarounds for the values that psqlODBC alters.
    Postgres,
    /// ANSI SQL, for any other database.
    Ansi {
        /// The character that encloses an identifier.
        quote: char,
    },
}

/// The maximum number of bytes of one CHAR or VARCHAR value that Teradata sends.
pub(crate) const TERADATA_EXPORT_BYTES: usize = 64_000;
/// The maximum size in UTF-8 of one UTF-16 code unit, which Teradata counts as one character.
pub(crate) const MAX_UTF8_BYTES_PER_UNIT: usize = 3;

/// Substrings of the lower-case names of drivers and database products, each with the dialect that it indicates.
const PRODUCT_NAME_PATTERNS: [(&str, SqlDialect); 4] = [
    ("teradata", SqlDialect::Teradata),
    ("tdata", SqlDialect::Teradata),
    ("postgres", SqlDialect::Postgres),
    ("psqlodbc", SqlDialect::Postgres),
];

/// How a SELECT returns a text column whose values the database may truncate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WideTextMode {
    /// The column is selected with its declared type.
    Inline,
    /// The column is cast to a CLOB, which is slower but never truncated.
    Lob,
}

impl SqlDialect {
    /// Returns the dialect of the driver or database product `name`, or `None` if it has no specific dialect.
    pub(crate) fn from_product_name(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();

        PRODUCT_NAME_PATTERNS.into_iter().find_map(|(pattern, dialect)| name.contains(pattern).then_some(dialect))
    }

    /// Returns `name` as a delimited identifier.
    pub(crate) fn quote_identifier(self, name: &str) -> String {
        let quote = if let Self::Ansi { quote } = self { quote } else { '"' };
        let escaped_name = name.replace(quote, &format!("{quote}{quote}"));

        format!("{quote}{escaped_name}{quote}")
    }

    /// Returns `text` as a string literal.
    pub(crate) fn quote_literal(self, text: &str) -> String {
        let escaped_text = text.replace('\'', "''");

        if self == Self::Postgres && text.contains('\\') {
            format!("E'{}'", escaped_text.replace('\\', "\\\\"))
        } else {
            format!("'{escaped_text}'")
        }
    }

    /// Returns true if the database may truncate a value of `source_type` when it sends the value.
    pub(crate) fn may_truncate(self, source_type: &SourceType) -> bool {
        let (SourceType::Char(length) | SourceType::Varchar(length)) = *source_type else { return false };

        self == Self::Teradata && length as usize * MAX_UTF8_BYTES_PER_UNIT > TERADATA_EXPORT_BYTES
    }

    /// Returns true if dates are fetched as the text that the server produces.
    pub(crate) fn fetches_dates_as_text(self) -> bool {
        self == Self::Postgres
    }

    /// Returns the select list item that fetches `column` losslessly.
    pub(crate) fn build_select_item(self, column: &SourceColumn, wide_text_mode: WideTextMode) -> String {
        let name = self.quote_identifier(&column.name);

        let cast_type = match (self, &column.source_type) {
            // The driver would convert infinity to the year 9999, and drop offsets and fractions.
            (
                Self::Postgres,
                SourceType::Date
                | SourceType::Timestamp(_)
                | SourceType::ZonedTimestamp(_)
                | SourceType::TextEncoded(_),
            ) => "text",
            // The cast removes the currency symbol from a money value.
            (Self::Postgres, SourceType::Number) => "numeric",
            (_, source_type) if wide_text_mode == WideTextMode::Lob && self.may_truncate(source_type) => "CLOB",
            _ => return name,
        };
        format!("CAST({name} AS {cast_type}) AS {name}")
    }
}

/// Encloses `sql` in parentheses. A newline precedes the closing parenthesis if `sql` may end in a line comment.
pub(crate) fn parenthesize_sql(sql: &str) -> String {
    let line_break = if sql.contains("--") { "\n" } else { "" };

    format!("({sql}{line_break})")
}
