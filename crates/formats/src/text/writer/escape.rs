//! Escapes and quotes the values that a reader would otherwise misparse.

use tdferry_core::Error;

use crate::{
    dialect::{ReaderConvention, TextDialect, is_line_break},
    encode::WriteMetrics,
};

/// The character that a byte order mark encodes. Hadoop removes it from the start of a file.
pub const BYTE_ORDER_MARK_CHARACTER: char = '\u{feff}';

/// The reason why a dialect cannot represent a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EscapeError {
    /// The value contains the field delimiter.
    Delimiter,
    /// The value contains a line delimiter.
    LineBreak,
    /// The value equals the null marker.
    NullMarker,
}

impl EscapeError {
    /// Returns the predicate for the message "a value ...". `is_declared` is true if a table declares the dialect.
    pub fn describe_reason(self, is_declared: bool) -> &'static str {
        match (self, is_declared) {
            (Self::Delimiter, false) => "contains the field delimiter, and the delimiter flags set no escape character",
            (Self::Delimiter, true) => "contains the table's field delimiter, and the table has no escape character",
            (Self::LineBreak, false) => "contains a line break, and the delimiter flags set no escape character",
            (Self::LineBreak, true) => "contains a line break, and the table has no escape character",
            (Self::NullMarker, false) => "would be read back as NULL",
            (Self::NullMarker, true) => "is the table's serialization.null.format, and would be read back as NULL",
        }
    }

    /// Returns the hint, which concerns the table if `is_declared` and the flags otherwise.
    pub fn get_hint(self, is_declared: bool) -> &'static str {
        match (self, is_declared) {
            (Self::Delimiter, false) => {
                "Add --escaped-by '\\\\', change --fields-terminated-by, or omit the delimiter flags."
            }
            (Self::Delimiter, true) => {
                "Load a table that is ESCAPED BY '\\\\' or is not text. If the delimiter is \\001, \
                 --hive-drop-import-delims drops it."
            }
            (Self::LineBreak, false) => {
                "Add --escaped-by '\\\\' to keep the line break or --hive-drop-import-delims to drop it, or omit \
                 the delimiter flags."
            }
            (Self::LineBreak, true) => {
                "Load a table that is ESCAPED BY '\\\\' or is not text, or add --hive-drop-import-delims to drop the \
                 line break."
            }
            (Self::NullMarker, false) => {
                "Set --null-string and --null-non-string to an unused value, such as '\\\\N'. Or, unless the \
                 marker is empty, add --escaped-by '\\\\'."
            }
            (Self::NullMarker, true) => {
                "Use a table with another marker. To store NULL instead, select the column with NULLIF in a --query."
            }
        }
    }
}

impl From<EscapeError> for Error {
    fn from(error: EscapeError) -> Self {
        Self::new_failed(format!("a value {}", error.describe_reason(false)))
    }
}

/// Appends `value`, escaped so that it round-trips and is never parsed as `null_marker`.
///
/// `is_string` is false for the text of a number, date or binary value. The caller adds required quotes.
pub fn write_escaped(
    dialect: &TextDialect,
    value: &str,
    null_marker: &str,
    is_string: bool,
    output: &mut Vec<u8>,
) -> Result<WriteMetrics, EscapeError> {
    let optional_quote = dialect.get_optional_quote();
    let mut added_quote = optional_quote.filter(|&quote| {
        value.contains(|character| dialect.is_delimiter(character))
            || dialect.escape.is_none() && value.starts_with(quote)
    });
    let is_enclosed = added_quote.is_some() || dialect.get_required_quote().is_some();

    let start = output.len();
    let has_escaped_line_break = escape_characters(dialect, value, is_enclosed, output)?;

    if output[start..] == *null_marker.as_bytes() && added_quote.is_none() {
        added_quote = optional_quote;
        if added_quote.is_none() {
            // Hive unescapes only strings.
            let is_usable = |&escape: &char| !null_marker.contains(escape) && (is_string || !dialect.is_for_hive());
            let escape = dialect.escape.filter(is_usable).ok_or(EscapeError::NullMarker)?;

            // An escape before `n` or `r` would denote a line break.
            let index = null_marker.find(|character| !matches!(character, 'n' | 'r')).ok_or(EscapeError::NullMarker)?;
            insert_character(escape, start + index, output);
        }
    }

    if let Some(quote) = added_quote {
        insert_character(quote, start, output);
        insert_character(quote, output.len(), output);
    }

    Ok(WriteMetrics {
        bytes: 0,
        quoted_values: (added_quote.is_some() && dialect.convention == ReaderConvention::Csv).into(),
        escaped_line_breaks: has_escaped_line_break.into(),
    })
}

/// Appends `value` with its special characters escaped or doubled. Returns true if a line break was escaped.
#[inline]
fn escape_characters(
    dialect: &TextDialect,
    value: &str,
    is_enclosed: bool,
    output: &mut Vec<u8>,
) -> Result<bool, EscapeError> {
    let is_ordinary = |character: char| character == ' ' || character.is_ascii_alphanumeric();
    let must_check_all = dialect.iter_special_characters().any(is_ordinary);
    let mut has_escaped_line_break = false;
    let mut copied_bytes = 0;

    for (index, character) in value.char_indices().filter(|&(_, character)| must_check_all || !is_ordinary(character)) {
        let is_quote = dialect.get_quote() == Some(character);
        let is_unquoted_delimiter = !is_enclosed && dialect.is_delimiter(character);
        let is_byte_order_mark =
            index == 0 && character == BYTE_ORDER_MARK_CHARACTER && dialect.convention == ReaderConvention::HiveLines;

        let escape_sequence = match dialect.escape {
            Some(escape) if is_unquoted_delimiter && is_line_break(character) => {
                has_escaped_line_break = true;
                [escape, if character == '\n' { 'n' } else { 'r' }]
            }
            Some(escape) if is_unquoted_delimiter || is_quote || is_byte_order_mark || character == escape => {
                [escape, character]
            }
            None if is_unquoted_delimiter && character == dialect.field_delimiter => {
                return Err(EscapeError::Delimiter);
            }
            None if is_unquoted_delimiter => return Err(EscapeError::LineBreak),
            None if is_quote && is_enclosed => [character, character],
            _ => continue,
        };

        output.extend_from_slice(&value.as_bytes()[copied_bytes..index]);
        for sequence_character in escape_sequence {
            insert_character(sequence_character, output.len(), output);
        }
        copied_bytes = index + character.len_utf8();
    }

    output.extend_from_slice(&value.as_bytes()[copied_bytes..]);
    Ok(has_escaped_line_break)
}

fn insert_character(character: char, index: usize, output: &mut Vec<u8>) {
    output.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    output[index..].rotate_right(character.len_utf8());
}
