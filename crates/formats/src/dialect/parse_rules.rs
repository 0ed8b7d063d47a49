//! The settings with which existing text is parsed.

use encoding_rs::Encoding;
use tdferry_core::{Error, Result};

use super::{
    DISABLED, Enclosure, HIVE_FIELD_DELIMITER, HIVE_NULL_MARKER, ReaderConvention, SQOOP_NULL_MARKER, TextDialect,
    TextFlags,
};

/// The kind of program that wrote a text file, which determines how ambiguous input is parsed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextProducer {
    /// A tdferry import or Hive.
    Exact,
    /// Sqoop, which escapes and quotes its null marker like any value.
    Sqoop,
    /// A text editor or a spreadsheet application. Blank rows are skipped.
    Csv,
    /// Spark's CSV writer. A backslash escapes only a quote or a backslash, and only within quotes.
    Spark,
}

/// A dialect together with the reader-only settings.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TextParseRules {
    /// The delimiters and null markers.
    pub dialect: TextDialect,
    /// The kind of program that wrote the text.
    pub producer: TextProducer,
    /// The number of fields that a row must have. With `None`, as in Hive, missing fields are NULL and extra fields
    /// are ignored.
    pub expected_field_count: Option<usize>,
    /// For each field, whether it uses the null marker of string columns.
    pub is_string_field: Vec<bool>,
    /// The number of records to skip at the start of the file.
    pub skip_record_count: usize,
    /// The character encoding, or `None` for UTF-8 or the encoding that a byte order mark indicates.
    pub encoding: Option<&'static Encoding>,
    /// Whether the producer terminates every row, so that an unterminated row indicates truncation.
    pub has_terminated_rows: bool,
    /// Whether a space after a field delimiter is part of the delimiter, as detected from the header.
    pub has_space_after_delimiter: bool,
}

impl TextParseRules {
    /// Creates rules that accept any number of fields and skip no records.
    pub fn new(dialect: TextDialect, producer: TextProducer) -> Self {
        Self {
            dialect,
            producer,
            expected_field_count: None,
            is_string_field: Vec::new(),
            skip_record_count: 0,
            encoding: None,
            has_terminated_rows: false,
            has_space_after_delimiter: false,
        }
    }

    /// Returns the rules for comma-separated text with the null marker `null`. Only a `Csv` producer uses quotes.
    pub fn new_for_comma_separated(producer: TextProducer) -> Self {
        let mut dialect = TextDialect::with_defaults(&TextFlags::default(), ReaderConvention::Flags, SQOOP_NULL_MARKER);
        if producer == TextProducer::Csv {
            dialect.enclosure = Some(Enclosure { quote: '"', is_required: false });
        }
        Self::new(dialect, producer)
    }

    /// Returns the rules for the defaults of Spark's CSV writer.
    pub fn new_for_spark() -> Self {
        let dialect = TextDialect {
            escape: Some('\\'),
            null_string: String::new(),
            null_non_string: String::new(),
            ..Self::new_for_comma_separated(TextProducer::Csv).dialect
        };
        Self::new(dialect, TextProducer::Spark)
    }

    /// Returns the rules that parse each line as a single non-null field.
    pub fn new_for_json_lines() -> Self {
        // The delimiter and the null marker are control characters, which JSON cannot contain.
        let flags = TextFlags { field_delimiter: Some('\u{2}'), ..TextFlags::default() };
        let dialect = TextDialect::with_defaults(&flags, ReaderConvention::Flags, "\u{3}");
        Self { is_string_field: vec![true], ..Self::new(dialect, TextProducer::Sqoop) }
    }

    /// Returns the rules for a Hive table with default properties.
    pub fn new_for_hive_defaults() -> Self {
        let flags = TextFlags { field_delimiter: Some(HIVE_FIELD_DELIMITER), ..TextFlags::default() };
        let dialect = TextDialect::with_defaults(&flags, ReaderConvention::HiveRecords, HIVE_NULL_MARKER);
        Self::new(dialect, TextProducer::Exact)
    }

    /// Overrides the dialect with the specified `flags`.
    pub fn apply_flags(&mut self, flags: &TextFlags) -> Result<()> {
        let dialect = &mut self.dialect;
        dialect.field_delimiter = flags.field_delimiter.unwrap_or(dialect.field_delimiter);
        dialect.line_delimiter = flags.line_delimiter.unwrap_or(dialect.line_delimiter);
        dialect.escape = flags.escape.or(dialect.escape).filter(|&escape| escape != DISABLED);
        dialect.enclosure = flags.enclosure.or(dialect.enclosure).filter(|enclosure| enclosure.quote != DISABLED);

        if let Some(marker) = &flags.null_string {
            dialect.null_string.clone_from(marker);
        }
        if let Some(marker) = &flags.null_non_string {
            dialect.null_non_string.clone_from(marker);
        }

        // A doubled quote is always recognized, so an escape character that equals the quote is redundant.
        if dialect.escape == dialect.get_quote() {
            dialect.escape = None;
        }
        dialect.check_consistency()
    }

    /// Sets the character encoding from its WHATWG `label`.
    pub fn set_encoding(&mut self, label: &str) -> Result<()> {
        let Some(encoding) = Encoding::for_label_no_replacement(label.as_bytes()) else {
            return Err(Error::new_usage(format!("{label} is not a supported encoding"))
                .with_hint("Specify an encoding such as UTF-8, windows-1252, UTF-16LE or Shift_JIS."));
        };

        self.encoding = (encoding != encoding_rs::UTF_8).then_some(encoding);
        Ok(())
    }

    /// Returns true if the text is splittable, which requires that no line delimiter occurs within quotes.
    pub(crate) fn is_splittable(&self) -> bool {
        self.producer != TextProducer::Csv
            && self.dialect.enclosure.is_none()
            && self.encoding.is_none()
            && self.dialect.line_delimiter.is_ascii()
            && self.skip_record_count == 0
    }
}
