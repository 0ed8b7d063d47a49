//! The options for reading input files.

use serde::{Deserialize, Serialize};
use tdferry_core::{
    Result,
    text_format::{DateTimeFormats, DecimalMark},
};
use tdferry_formats::{
    Calendar, Enclosure, TextFlags,
    read::{TextParseRules, ZoneId},
};

use super::json::JsonOptions;

/// The user's options for the input files. An option that is `None` is detected from the files or has its default.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct InputOptions {
    /// The delimiters, quoting and null markers of text files.
    pub text: TextFlags,
    /// True if TDCH's defaults apply to text files that have no table or manifest.
    #[serde(rename = "is_tdchs")]
    pub uses_tdch_defaults: bool,
    /// If set, each line is a JSON record.
    pub json: Option<JsonOptions>,
    /// The label of the character encoding of text files.
    pub encoding: Option<String>,
    /// The number of lines to skip at the start of each text file.
    pub skip_lines: Option<usize>,
    /// The time zone of the writer, for a file that stores instants without a time zone.
    pub zone: Option<ZoneId>,
    /// The default time zone of the machine that planned the job, if another machine reads the files.
    #[serde(rename = "machine_zone")]
    pub planner_zone: Option<ZoneId>,
    /// The calendar of pre-Gregorian dates, for a file that specifies no calendar.
    pub calendar: Option<Calendar>,
    /// The patterns for dates and times that are parsed from text or formatted as text.
    #[serde(rename = "styles")]
    pub datetime_formats: DateTimeFormats,
    /// The decimal mark of numbers in text.
    pub decimal_mark: Option<DecimalMark>,
    /// A string that is too long for its column is truncated instead of rejected.
    pub truncates_strings: bool,
}

impl InputOptions {
    /// Returns the time zone that applies if the user specifies no zone: the zone of the machine that planned the job.
    pub(crate) fn get_default_zone(&self) -> ZoneId {
        self.planner_zone.unwrap_or_else(ZoneId::get_system_default)
    }

    /// Returns these options with the defaults for a text file that no table or manifest describes.
    pub(super) fn with_plain_text_defaults(&self) -> Self {
        let mut options = self.clone();

        if self.uses_tdch_defaults {
            let flags = &mut options.text;
            flags.field_delimiter.get_or_insert('\t');
            flags.null_string.get_or_insert_default();
            flags.null_non_string.get_or_insert_default();
            flags.enclosure = flags.enclosure.or(Enclosure::from_flags(None, Some('\0')));
        }
        options
    }

    /// Returns `rules` with the user-specified settings applied as overrides.
    pub(crate) fn override_text_rules(&self, mut rules: TextParseRules) -> Result<TextParseRules> {
        rules.apply_flags(&self.text)?;

        if let Some(line_count) = self.skip_lines {
            rules.skip_record_count = line_count;
        }
        if let Some(label) = &self.encoding {
            rules.set_encoding(label)?;
        }
        Ok(rules)
    }
}
