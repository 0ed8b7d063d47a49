//! The parser for `--hcatalog-storage-stanza`, which contains the trailing clauses of a Hive `CREATE TABLE`.

use tdferry_core::{
    Error, Result,
    sql_lexer::{QuoteEscape, SqlTokenKind, tokenize_sql},
};
use tdferry_formats::{FormatKind, FormatOptions, HiveProperties, TextFlags};

use crate::value_parsers::{parse_delimiter, parse_java_string};

/// The clauses of a stanza that do not describe the file format.
#[derive(Debug, Default)]
pub struct StorageStanza {
    /// The value of `LOCATION`.
    pub location: Option<String>,
    /// The entries of `TBLPROPERTIES`.
    pub properties: HiveProperties,
}

impl StorageStanza {
    /// Parses `text`, and applies its `ROW FORMAT` and `STORED AS` clauses to `format`.
    pub fn parse(text: &str, format: &mut FormatOptions) -> Result<Self> {
        let mut cursor = StanzaCursor { remaining: text.trim().trim_end_matches(';') };
        let mut stanza = Self::default();

        if cursor.take_keywords("ROW FORMAT DELIMITED").is_some() {
            parse_row_format(&mut cursor, &mut format.text)?;
        }

        if let Some(format_name) = cursor.take_clause("STORED AS", SqlTokenKind::Word) {
            let stanza_format: FormatKind = format_name.parse()?;
            if let Some(flag_format) = format.kind.replace(stanza_format)
                && flag_format != stanza_format
            {
                return Err(Error::new_usage(format!(
                    "the stanza specifies {}, but a flag specifies {}",
                    stanza_format.to_hive_keyword(),
                    flag_format.to_hive_keyword()
                )));
            }
        }

        if let Some(location) = cursor.take_clause("LOCATION", SqlTokenKind::Quoted) {
            stanza.location = Some(parse_java_string(&location)?);
        }

        if cursor.take_keywords("TBLPROPERTIES (").is_some() {
            while let Some((key, value)) = cursor.take_property() {
                stanza.properties.insert(parse_java_string(&key)?, parse_java_string(&value)?);
            }
        }

        let unsupported_text = cursor.remaining.trim();
        if !unsupported_text.is_empty() {
            return Err(Error::new_usage(format!("tdferry cannot create a table with {unsupported_text:?}"))
                .with_hint("Create the table in Hive, then import without --hcatalog-storage-stanza."));
        }
        Ok(stanza)
    }
}

/// Parses the clauses after `ROW FORMAT DELIMITED` into `text_flags`.
fn parse_row_format(cursor: &mut StanzaCursor<'_>, text_flags: &mut TextFlags) -> Result<()> {
    for (keywords, delimiter) in [
        ("FIELDS TERMINATED BY", &mut text_flags.field_delimiter),
        ("ESCAPED BY", &mut text_flags.escape),
        ("LINES TERMINATED BY", &mut text_flags.line_delimiter),
    ] {
        if let Some(literal) = cursor.take_clause(keywords, SqlTokenKind::Quoted) {
            *delimiter = Some(parse_delimiter(&literal)?);
        }
    }

    if let Some(literal) = cursor.take_clause("NULL DEFINED AS", SqlTokenKind::Quoted) {
        text_flags.null_string = Some(parse_java_string(&literal)?);
        text_flags.null_non_string.clone_from(&text_flags.null_string);
    }
    Ok(())
}

/// A cursor over the unparsed remainder of a stanza. A method that returns `None` consumes nothing.
#[derive(Clone, Copy)]
struct StanzaCursor<'a> {
    remaining: &'a str,
}

impl StanzaCursor<'_> {
    /// Consumes the space-separated `keywords`, ignoring case and whitespace.
    fn take_keywords(&mut self, keywords: &str) -> Option<()> {
        let mut remaining = self.remaining;

        for keyword in keywords.split(' ') {
            let (prefix, suffix) = remaining.trim_start().split_at_checked(keyword.len())?;
            if !prefix.eq_ignore_ascii_case(keyword) {
                return None;
            }
            remaining = suffix;
        }

        self.remaining = remaining;
        Some(())
    }

    /// Consumes a token of `kind`, and returns its text without quotes. Comments are not allowed.
    fn take_token(&mut self, kind: SqlTokenKind) -> Option<String> {
        let text = self.remaining.trim_start();
        let token = tokenize_sql(text, QuoteEscape::Backslash).into_iter().next()?;
        if token.kind != kind || token.offset != 0 {
            return None;
        }

        // For an unterminated string, the computed token length exceeds the remaining input length.
        let quote_count = if kind == SqlTokenKind::Quoted { 2 } else { 0 };
        self.remaining = text.get(token.text.len() + quote_count..)?;
        Some(token.text)
    }

    /// Consumes `keywords` and a token of `value_kind`, and returns the text of the token.
    fn take_clause(&mut self, keywords: &str, value_kind: SqlTokenKind) -> Option<String> {
        let mut lookahead = *self;
        lookahead.take_keywords(keywords)?;
        let value = lookahead.take_token(value_kind)?;

        *self = lookahead;
        Some(value)
    }

    /// Consumes `'key' = 'value'` and the comma or closing parenthesis after it.
    fn take_property(&mut self) -> Option<(String, String)> {
        let mut lookahead = *self;
        let key = lookahead.take_token(SqlTokenKind::Quoted)?;
        let value = lookahead.take_clause("=", SqlTokenKind::Quoted)?;
        lookahead.take_keywords(",").or_else(|| lookahead.take_keywords(")"))?;

        *self = lookahead;
        Some((key, value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn supported_clauses_are_parsed() {
        let mut format = FormatOptions::default();
        let text = r#"row format delimited fields terminated by '\t' stored as textfile location '/a b'
                      TBLPROPERTIES ("orc.compress"="SNAPPY", 'it\'s' = '')"#;

        let stanza = StorageStanza::parse(text, &mut format).unwrap();

        assert_eq!(format.kind, Some(FormatKind::Text));
        assert_eq!(format.text.field_delimiter, Some('\t'));
        assert_eq!(stanza.location.as_deref(), Some("/a b"));
        assert_eq!(Vec::from_iter(stanza.properties.keys()), ["it's", "orc.compress"]);
    }

    #[test]
    fn conflicting_unsupported_and_malformed_clauses_are_rejected() {
        for text in [
            "stored as orcfile",
            "clustered by (a) into 2 buckets",
            "stored as kudu",
            "location '/a",
            r"location '/a\'",
            "location /* comment */ '/a'",
        ] {
            let mut format = FormatOptions { kind: Some(FormatKind::Text), ..FormatOptions::default() };

            assert!(StorageStanza::parse(text, &mut format).is_err(), "{text}");
        }
    }
}
