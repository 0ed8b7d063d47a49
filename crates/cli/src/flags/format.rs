//! The flags for the format of the files that an import writes.

use clap::Args;
use tdferry_core::{Context, ErrorContext, Result};
use tdferry_formats::{Calendar, Codec, Enclosure, FormatKind, FormatOptions, TextFlags};

use crate::value_parsers::{parse_delimiter, parse_java_string};

/// The file format, its compression and its calendar.
#[derive(Args, Clone)]
#[command(next_help_heading = "Format")]
pub struct FormatFlags {
    /// Write delimited text (the default)
    #[arg(long, group = "layout")]
    as_textfile: bool,

    /// Write ORC, by default with zlib compression
    #[arg(long, group = "layout")]
    as_orcfile: bool,

    /// Write Parquet, by default with snappy compression
    #[arg(long, group = "layout")]
    as_parquetfile: bool,

    /// Write SequenceFiles of text rows, as Hive reads them
    #[arg(long, group = "layout")]
    as_sequencefile: bool,

    /// Write Avro. Timestamps finer than milliseconds become strings
    #[arg(long, group = "layout")]
    as_avrodatafile: bool,

    /// Write RCFiles of text values, for Hive's ColumnarSerDe
    #[arg(long, group = "layout")]
    as_rcfile: bool,

    /// Compress a format that is uncompressed by default, with gzip unless --compression-codec is given
    #[arg(short = 'z', long)]
    compress: bool,

    /// The codec: none, gzip, zlib, bzip2, snappy, lz4, zstd, lzop, or a Hadoop codec class [default: depends on the
    /// format]
    #[arg(long, value_name = "CODEC")]
    compression_codec: Option<String>,

    /// The calendar of dates before 1582-10-15: hive4 (also for Spark), hybrid (Hive 2.3) or proleptic (Trino, Impala)
    #[arg(long, value_name = "NAME", default_value = "hive4")]
    calendar: Calendar,

    #[command(flatten)]
    text: DelimiterFlags,
}

impl FormatFlags {
    /// Returns the format options. An option without a corresponding flag is left unset.
    pub fn to_options(&self) -> Result<FormatOptions> {
        let codec = self.compression_codec.as_deref().map(str::parse::<Codec>).transpose();

        Ok(FormatOptions {
            kind: self.find_selected_format(),
            codec: codec.context(|| ErrorContext::Flag("--compression-codec".into()))?,
            compress: self.compress,
            calendar: self.calendar,
            text: self.text.to_options(),
        })
    }

    fn find_selected_format(&self) -> Option<FormatKind> {
        let switches = [
            (self.as_textfile, FormatKind::Text),
            (self.as_sequencefile, FormatKind::Sequence),
            (self.as_rcfile, FormatKind::RcFile),
            (self.as_avrodatafile, FormatKind::Avro),
            (self.as_orcfile, FormatKind::Orc),
            (self.as_parquetfile, FormatKind::Parquet),
        ];

        switches.into_iter().find_map(|(is_selected, format)| is_selected.then_some(format))
    }
}

/// The delimiters and null markers of text output.
#[derive(Args, Clone)]
#[command(next_help_heading = "Text")]
struct DelimiterFlags {
    /// The field delimiter [default: a comma, or \001 for Hive]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    fields_terminated_by: Option<char>,

    /// The row delimiter [default: \n]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    lines_terminated_by: Option<char>,

    /// The character that escapes a delimiter inside a value
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    escaped_by: Option<char>,

    /// The quote character that encloses every value
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter, conflicts_with = "optionally_enclosed_by")]
    enclosed_by: Option<char>,

    /// The quote character that encloses the values that contain a delimiter
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    optionally_enclosed_by: Option<char>,

    /// Use MySQL's delimiters, overriding the other delimiter flags: commas, \n, \ to escape and ' to enclose
    #[arg(long)]
    mysql_delimiters: bool,

    /// The text to write for NULL in a string column [default: null, or \\N for Hive]
    #[arg(long, value_name = "TEXT", value_parser = parse_java_string, allow_hyphen_values = true)]
    null_string: Option<String>,

    /// The text to write for NULL in a non-string column [default: null, or \\N for Hive]
    #[arg(long, value_name = "TEXT", value_parser = parse_java_string, allow_hyphen_values = true)]
    null_non_string: Option<String>,

    /// Remove \n, \r and \001 from strings
    #[arg(long, conflicts_with = "hive_delims_replacement")]
    hive_drop_import_delims: bool,

    /// Replace \n, \r and \001 in strings with this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    hive_delims_replacement: Option<String>,
}

impl DelimiterFlags {
    fn to_options(&self) -> TextFlags {
        let delimiter_replacement =
            self.hive_delims_replacement.clone().or_else(|| self.hive_drop_import_delims.then(String::new));
        let mut options = TextFlags {
            field_delimiter: self.fields_terminated_by,
            line_delimiter: self.lines_terminated_by,
            escape: self.escaped_by,
            enclosure: Enclosure::from_flags(self.enclosed_by, self.optionally_enclosed_by),
            null_string: self.null_string.clone(),
            null_non_string: self.null_non_string.clone(),
            delimiter_replacement,
        };

        if self.mysql_delimiters {
            options.field_delimiter = Some(',');
            options.line_delimiter = Some('\n');
            options.escape = Some('\\');
            options.enclosure = Some(Enclosure { quote: '\'', is_required: false });
        }
        options
    }
}
