//! The flags that describe the files that `export`, `validate` and `merge` read.

use clap::Args;
use tdferry_core::text_format::{DecimalMark, ZoneId};
use tdferry_engine::mapping::InputOptions;
use tdferry_formats::{Calendar, Enclosure, TextFlags};

use super::datetime_format::DateTimeFormatFlags;
use crate::value_parsers::{parse_delimiter, parse_java_string};

/// The format of the input. As in Sqoop, the output delimiter flags are aliases of the input delimiter flags.
#[derive(Args, Clone)]
#[command(next_help_heading = "Input")]
pub struct InputFlags {
    /// The field delimiter [default: from the Hive table or the import's manifest, detected in a CSV file, or a comma]
    #[arg(long, alias = "fields-terminated-by", value_name = "CHAR", value_parser = parse_delimiter)]
    input_fields_terminated_by: Option<char>,

    /// The row delimiter [default: \n or \r\n]
    #[arg(long, alias = "lines-terminated-by", value_name = "CHAR", value_parser = parse_delimiter)]
    input_lines_terminated_by: Option<char>,

    /// The character that escapes a delimiter inside a value [default: from the Hive table or the import's manifest, or
    /// none]
    #[arg(long, alias = "escaped-by", value_name = "CHAR", value_parser = parse_delimiter)]
    input_escaped_by: Option<char>,

    /// The quote character that encloses every value
    #[arg(long, alias = "enclosed-by", value_name = "CHAR", value_parser = parse_delimiter)]
    #[arg(conflicts_with = "input_optionally_enclosed_by")]
    input_enclosed_by: Option<char>,

    /// The quote character that encloses some values. '\000' disables quoting [default: " in a CSV file]
    #[arg(long, alias = "optionally-enclosed-by", value_name = "CHAR", value_parser = parse_delimiter)]
    input_optionally_enclosed_by: Option<char>,

    /// The string that represents NULL in a string column [default: null]
    #[arg(long, value_name = "TEXT", value_parser = parse_java_string, allow_hyphen_values = true)]
    input_null_string: Option<String>,

    /// The string that represents NULL in a non-string column, in addition to an empty field [default: null]
    #[arg(long, value_name = "TEXT", value_parser = parse_java_string, allow_hyphen_values = true)]
    input_null_non_string: Option<String>,

    /// Use TDCH's defaults for text without a Hive table or a manifest: tab delimiters, empty NULLs and no quotes
    #[arg(long)]
    tdch_text: bool,

    /// The encoding of text files, such as windows-1252 or Shift_JIS [default: from the byte order mark, or UTF-8]
    #[arg(long, value_name = "NAME")]
    input_encoding: Option<String>,

    /// Skip this many lines at the start of each text file
    #[arg(long, value_name = "N")]
    skip_lines: Option<usize>,

    /// The decimal mark, a point or a comma [default: inferred from the values]
    #[arg(long, value_name = "CHAR")]
    input_decimal_mark: Option<DecimalMark>,

    /// The writer's time zone, for files that store instants without a zone [default: the system time zone]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    input_time_zone: Option<ZoneId>,

    /// The calendar of dates before 1582-10-15, hybrid or proleptic, for files that do not record one [default: the
    /// writer's calendar]
    #[arg(long, value_name = "NAME")]
    input_calendar: Option<Calendar>,

    /// Truncate strings that are too long for their columns, and report their count
    #[arg(long)]
    truncate_strings: bool,

    #[command(flatten)]
    datetime_formats: DateTimeFormatFlags,
}

impl InputFlags {
    /// Returns the input options, without a JSON mapping.
    pub fn to_options(&self) -> InputOptions {
        InputOptions {
            text: TextFlags {
                field_delimiter: self.input_fields_terminated_by,
                line_delimiter: self.input_lines_terminated_by,
                escape: self.input_escaped_by,
                enclosure: Enclosure::from_flags(self.input_enclosed_by, self.input_optionally_enclosed_by),
                null_string: self.input_null_string.clone(),
                null_non_string: self.input_null_non_string.clone(),
                delimiter_replacement: None,
            },
            uses_tdch_defaults: self.tdch_text,
            json: None,
            encoding: self.input_encoding.clone(),
            skip_lines: self.skip_lines,
            zone: self.input_time_zone,
            planner_zone: None,
            calendar: self.input_calendar,
            datetime_formats: self.datetime_formats.to_options(),
            decimal_mark: self.input_decimal_mark,
            truncates_strings: self.truncate_strings,
        }
    }
}
