//! The delimiters, quotes, escapes and null markers of text, which text files, SequenceFiles and RCFiles share.

pub mod parse_rules;
mod serde_properties;

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, HiveType, Result};

/// Hive's default field delimiter.
pub(crate) const HIVE_FIELD_DELIMITER: char = '\u{1}';
/// Hive's default null marker.
pub(crate) const HIVE_NULL_MARKER: &str = "\\N";
/// Sqoop's default null marker.
const SQOOP_NULL_MARKER: &str = "null";
/// The escape or quote character that disables the feature, as in Sqoop.
const DISABLED: char = '\0';

/// The text flags of a job. A field is `None` if its flag was not specified.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextFlags {
    /// The field delimiter.
    #[serde(rename = "field")]
    pub field_delimiter: Option<char>,
    /// The row terminator.
    #[serde(rename = "line")]
    pub line_delimiter: Option<char>,
    /// The escape character. NUL disables escaping, as in Sqoop.
    pub escape: Option<char>,
    /// The quoting of values. A NUL quote disables quoting.
    pub enclosure: Option<Enclosure>,
    /// The null marker of string columns.
    pub null_string: Option<String>,
    /// The null marker of the other columns.
    pub null_non_string: Option<String>,
    /// The text that replaces LF, CR and 0x01 in strings.
    pub delimiter_replacement: Option<String>,
}

impl TextFlags {
    fn has_delimiter_flag(&self) -> bool {
        self.field_delimiter.is_some()
            || self.line_delimiter.is_some()
            || self.escape.is_some()
            || self.enclosure.is_some()
    }
}

/// How values are quoted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enclosure {
    /// The quote character.
    pub quote: char,
    /// Whether every value is quoted, instead of only the values that require quoting.
    #[serde(rename = "always")]
    pub is_required: bool,
}

impl Enclosure {
    /// Combines the values of `--enclosed-by` and `--optionally-enclosed-by`. `required_quote` takes precedence.
    pub fn from_flags(required_quote: Option<char>, optional_quote: Option<char>) -> Option<Self> {
        required_quote.or(optional_quote).map(|quote| Self { quote, is_required: required_quote.is_some() })
    }
}

/// The conventions by which written text will be parsed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReaderConvention {
    /// A directory written without delimiter flags: Sqoop's text format, with RFC 4180 quoting where required.
    Csv,
    /// A directory whose delimiters the user set with flags.
    Flags,
    /// Hive's LazySimpleSerDe over lines.
    HiveLines,
    /// Hive's LazySimpleSerDe over framed records, such as those of a SequenceFile, which may contain line breaks.
    HiveRecords,
}

/// How rows are represented as text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextDialect {
    /// The conventions by which the text will be parsed.
    #[serde(rename = "reader")]
    pub convention: ReaderConvention,
    /// The field delimiter.
    #[serde(rename = "field")]
    pub field_delimiter: char,
    /// The row terminator.
    #[serde(rename = "line")]
    pub line_delimiter: char,
    /// The escape character, if any.
    pub escape: Option<char>,
    /// The quoting of values, if any.
    pub enclosure: Option<Enclosure>,
    /// The null marker of string columns.
    pub null_string: String,
    /// The null marker of the other columns.
    pub null_non_string: String,
    /// The text that replaces LF, CR and 0x01 in strings, if the user requested a replacement.
    pub delimiter_replacement: Option<String>,
}

impl TextDialect {
    /// Returns the dialect for a directory that does not belong to a Hive table.
    pub fn new_for_directory(flags: &TextFlags) -> Result<Self> {
        let mut dialect = Self::with_defaults(flags, ReaderConvention::Flags, SQOOP_NULL_MARKER);
        if !flags.has_delimiter_flag() {
            dialect.convention = ReaderConvention::Csv;
            dialect.enclosure = Some(Enclosure { quote: '"', is_required: false });
        }

        dialect.check_consistency()?;
        Ok(dialect)
    }

    /// Returns the dialect for a new Hive table. `convention` is `HiveLines` or `HiveRecords`.
    pub(crate) fn new_for_hive(flags: &TextFlags, convention: ReaderConvention) -> Result<Self> {
        let mut dialect = Self::with_defaults(flags, convention, HIVE_NULL_MARKER);
        if !flags.has_delimiter_flag() {
            dialect.field_delimiter = HIVE_FIELD_DELIMITER;
            dialect.escape = Some('\\');
        }

        // Hive parses quotes as data. A value that Hive can read never requires optional quoting.
        if dialect.enclosure.take().is_some_and(|enclosure| enclosure.is_required) {
            return Err(Error::new_usage("Hive would read the quotes of --enclosed-by as part of each value")
                .with_hint("Omit --enclosed-by, and specify --escaped-by '\\\\' if values contain the delimiter."));
        }
        if dialect.line_delimiter != '\n' {
            let line_delimiter = dialect.line_delimiter;
            return Err(Error::new_usage(format!("Hive requires the line delimiter \\n, not {line_delimiter:?}"))
                .with_hint("Omit --lines-terminated-by."));
        }
        if let Some(character) = dialect.iter_special_characters().find(|&character| !is_valid_for_hive(character)) {
            return Err(Error::new_usage(format!("Hive does not support {character:?} as a delimiter or escape"))
                .with_hint(
                    "Use an ASCII character that does not occur in numbers, dates or base64, such as '\\001' or '|'.",
                ));
        }
        if dialect.null_string != dialect.null_non_string
            && (is_parsable_as_value(&dialect.null_string) || is_parsable_as_value(&dialect.null_non_string))
        {
            return Err(Error::new_usage(format!(
                "Hive supports one null marker per table, and would parse {:?} or {:?} as a value",
                dialect.null_string, dialect.null_non_string
            ))
            .with_hint("Set --null-string and --null-non-string to the same marker."));
        }

        dialect.check_consistency()?;
        Ok(dialect)
    }

    /// Returns true if Hive's LazySimpleSerDe will parse the text.
    pub fn is_for_hive(&self) -> bool {
        matches!(self.convention, ReaderConvention::HiveLines | ReaderConvention::HiveRecords)
    }

    /// Applies `flags` to the defaults: commas, line feeds and `default_null_marker`.
    fn with_defaults(flags: &TextFlags, convention: ReaderConvention, default_null_marker: &str) -> Self {
        Self {
            convention,
            field_delimiter: flags.field_delimiter.unwrap_or(','),
            line_delimiter: flags.line_delimiter.unwrap_or('\n'),
            escape: flags.escape.filter(|&escape| escape != DISABLED),
            enclosure: flags.enclosure.filter(|enclosure| enclosure.quote != DISABLED),
            null_string: flags.null_string.clone().unwrap_or_else(|| default_null_marker.into()),
            null_non_string: flags.null_non_string.clone().unwrap_or_else(|| default_null_marker.into()),
            delimiter_replacement: flags.delimiter_replacement.clone(),
        }
    }

    /// Fails if two special characters are equal, or if a null marker would not be parsed as one field.
    fn check_consistency(&self) -> Result<()> {
        for character in self.iter_special_characters() {
            if self.iter_special_characters().filter(|&other| other == character).count() > 1 {
                return Err(Error::new_usage(format!("{character:?} is used for more than one of the delimiters"))
                    .with_hint("The field, line, escape and enclosing characters must all differ."));
            }
        }

        for marker in [&self.null_string, &self.null_non_string] {
            let is_structural = |character| self.is_delimiter(character) || Some(character) == self.get_quote();
            if marker.contains(is_structural) || self.escape.is_some_and(|escape| marker.ends_with(escape)) {
                return Err(Error::new_usage(format!("the null marker {marker:?} contains a delimiter"))
                    .with_hint("Specify a different --null-string or --null-non-string."));
            }
        }
        Ok(())
    }

    /// Returns the field delimiter, the line delimiter, the escape character and the quote.
    pub(crate) fn iter_special_characters(&self) -> impl Iterator<Item = char> {
        [Some(self.field_delimiter), Some(self.line_delimiter), self.escape, self.get_quote()].into_iter().flatten()
    }

    /// Returns the quote character, whether it is required or optional.
    #[inline]
    pub(crate) fn get_quote(&self) -> Option<char> {
        self.enclosure.map(|enclosure| enclosure.quote)
    }

    /// Returns the quote character if every value is quoted.
    #[inline]
    pub(crate) fn get_required_quote(&self) -> Option<char> {
        self.enclosure.filter(|enclosure| enclosure.is_required).map(|enclosure| enclosure.quote)
    }

    /// Returns the quote character if quoting is optional.
    #[inline]
    pub(crate) fn get_optional_quote(&self) -> Option<char> {
        self.enclosure.filter(|enclosure| !enclosure.is_required).map(|enclosure| enclosure.quote)
    }

    /// Returns true if `character` terminates a field or a row. Line readers treat a lone CR like LF.
    #[inline]
    pub(crate) fn is_delimiter(&self, character: char) -> bool {
        let is_row_end =
            || character == self.line_delimiter || is_line_break(character) && is_line_break(self.line_delimiter);
        character == self.field_delimiter || self.convention != ReaderConvention::HiveRecords && is_row_end()
    }

    /// Returns the null marker for a column of `hive_type`.
    pub(crate) fn get_null_marker(&self, hive_type: HiveType) -> &str {
        // A Hive table declares one null marker. Hive reads any other marker as NULL if it is invalid for the type.
        let is_string = hive_type.is_text() || hive_type == HiveType::Binary && self.is_for_hive();
        if is_string { &self.null_string } else { &self.null_non_string }
    }
}

/// Returns true for LF and CR.
#[inline]
pub(crate) fn is_line_break(character: char) -> bool {
    character == '\n' || character == '\r'
}

/// Returns true if `character` can occur in a formatted number, date, boolean or binary value.
pub(crate) fn is_value_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "+/=-.: ".contains(character)
}

/// Returns true if `marker` could be the text of a number, a date or a boolean.
pub(crate) fn is_parsable_as_value(marker: &str) -> bool {
    marker.contains(|character: char| character.is_ascii_digit())
        || marker.parse::<f64>().is_ok()
        || marker.to_ascii_lowercase().parse::<bool>().is_ok()
}

/// Returns true if Hive supports `special_character`. Hive requires single-byte delimiters, and does not unescape
/// numbers, dates or base64.
fn is_valid_for_hive(special_character: char) -> bool {
    special_character.is_ascii() && !is_value_character(special_character)
}
