//! Applies the user's input patterns, time zone conversion and output patterns to dates and times.

use serde::{Deserialize, Serialize};

use super::{pattern::DateTimePattern, zone::ZoneId};
use crate::{
    conversion_error::ConversionError,
    hive_type::HiveType,
    render,
    source_type::SourceType,
    temporal::{self, MICROS_PER_SECOND, TIMESTAMP_RANGE},
};

/// The kinds of value that have their own pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TemporalKind {
    /// A calendar date.
    Date,
    /// A time of day.
    Time,
    /// A date and a time of day.
    Timestamp,
}

impl TemporalKind {
    /// Returns the kind of `source_type`. Returns `None` for a type with a time zone, so its values are never
    /// reformatted.
    pub fn from_source_type(source_type: &SourceType) -> Option<Self> {
        match source_type {
            SourceType::Date => Some(Self::Date),
            SourceType::Timestamp(..=6) => Some(Self::Timestamp),
            SourceType::TextEncoded(type_name) if is_time_without_zone(type_name) => Some(Self::Time),
            _ => None,
        }
    }

    /// Returns the kind of `hive_type`, or `None` unless it is DATE or TIMESTAMP.
    pub fn from_hive_type(hive_type: HiveType) -> Option<Self> {
        match hive_type {
            HiveType::Date => Some(Self::Date),
            HiveType::Timestamp => Some(Self::Timestamp),
            _ => None,
        }
    }
}

fn is_time_without_zone(type_name: &str) -> bool {
    type_name == "TIME" || (type_name.starts_with("TIME(") && type_name.ends_with(')'))
}

/// The optional patterns for dates, times and timestamps, in that order.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DateTimePatterns(pub [Option<DateTimePattern>; 3]);

impl DateTimePatterns {
    /// Returns the pattern for values of `kind`.
    pub fn get_pattern(&self, kind: TemporalKind) -> Option<&DateTimePattern> {
        self.0[kind as usize].as_ref()
    }
}

/// The date and time options of a job.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DateTimeFormats {
    /// The patterns for parsing text as a date or time.
    pub input: DateTimePatterns,
    /// The patterns for formatting a date or time as text.
    pub output: DateTimePatterns,
    /// The source and the target time zone of timestamp conversion.
    pub zones: Option<(ZoneId, ZoneId)>,
}

impl DateTimeFormats {
    /// Returns the reformatter for a column that is converted from `source_kind` to `target_kind`, if any option
    /// applies to that column. A kind of `None` represents text.
    pub fn build_reformatter(
        &self,
        source_kind: Option<TemporalKind>,
        target_kind: Option<TemporalKind>,
    ) -> Option<Reformatter> {
        let mut reformatter = Reformatter::default();

        match (source_kind, target_kind) {
            (None, Some(kind)) => reformatter.input_pattern = self.input.get_pattern(kind).cloned(),
            (Some(kind), None) => reformatter.output_pattern = self.output.get_pattern(kind).cloned(),
            _ => {}
        }
        if source_kind.or(target_kind) == Some(TemporalKind::Timestamp) {
            reformatter.zones = self.zones.filter(|(source_zone, target_zone)| source_zone != target_zone);
        }

        (reformatter != Reformatter::default()).then_some(reformatter)
    }
}

/// The date and time options that apply to one column.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reformatter {
    #[serde(rename = "read_as")]
    input_pattern: Option<DateTimePattern>,
    /// The source and the target time zone.
    zones: Option<(ZoneId, ZoneId)>,
    #[serde(rename = "written_as")]
    output_pattern: Option<DateTimePattern>,
}

impl Reformatter {
    /// Parses `text` with the input pattern, converts its time zone, and formats it with the output pattern. Where a
    /// pattern is absent, SQL format is used.
    pub fn reformat_text(&self, text: &str) -> Result<String, ConversionError> {
        let mut sql_text = match &self.input_pattern {
            Some(pattern) => pattern.normalize_text(text).ok_or(ConversionError::Malformed)?,
            None => text.trim().to_owned(),
        };

        if let Some((source_zone, target_zone)) = self.zones {
            sql_text = convert_time_zone(&sql_text, source_zone, target_zone)?;
        }

        match &self.output_pattern {
            Some(pattern) => pattern.format_sql_text(&sql_text).ok_or(ConversionError::Malformed),
            None => Ok(sql_text),
        }
    }
}

/// Converts the timestamp `sql_text` from local time in `source_zone` to local time in `target_zone`.
fn convert_time_zone(sql_text: &str, source_zone: ZoneId, target_zone: ZoneId) -> Result<String, ConversionError> {
    let source_micros = temporal::parse_timestamp(sql_text.as_bytes())?;
    let source_seconds = source_micros.div_euclid(MICROS_PER_SECOND);

    // An offset is looked up by UTC time, so the first lookup, by local time, returns only an estimate.
    let estimated_utc_seconds = source_seconds - source_zone.get_offset_seconds(source_seconds, false);
    let utc_seconds = source_seconds - source_zone.get_offset_seconds(estimated_utc_seconds, false);
    let target_seconds = utc_seconds + target_zone.get_offset_seconds(utc_seconds, false);

    let target_micros = source_micros + (target_seconds - source_seconds) * MICROS_PER_SECOND;
    if !TIMESTAMP_RANGE.contains(&target_micros) {
        return Err(ConversionError::OutOfRange);
    }

    let mut target_text = Vec::new();
    render::append_timestamp(target_micros, &mut target_text);
    Ok(String::from_utf8_lossy(&target_text).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_patterns(timestamp_pattern: &str) -> DateTimePatterns {
        DateTimePatterns([None, Some("HH:mm".parse().unwrap()), Some(timestamp_pattern.parse().unwrap())])
    }

    #[test]
    fn reformatter_applies_input_pattern_time_zones_and_output_pattern() {
        let formats = DateTimeFormats {
            input: build_patterns("dd/MM/yyyy HH:mm"),
            output: build_patterns("yy-MM-dd HH:mm:ss.SSS"),
            zones: Some(("UTC".parse().unwrap(), "PST".parse().unwrap())),
        };

        let text_to_timestamp = formats.build_reformatter(None, Some(TemporalKind::Timestamp)).unwrap();
        assert_eq!(text_to_timestamp.reformat_text("01/07/2027 03:00").unwrap(), "2027-06-30 20:00:00.0");

        let timestamp_to_text = formats.build_reformatter(Some(TemporalKind::Timestamp), None).unwrap();
        assert_eq!(timestamp_to_text.reformat_text("2027-01-01 03:00:00.5").unwrap(), "26-12-31 19:00:00.500");
        assert_eq!(timestamp_to_text.reformat_text("0001-01-01 00:00:00"), Err(ConversionError::OutOfRange));

        let time_to_text = formats.build_reformatter(Some(TemporalKind::Time), None).unwrap();
        assert_eq!(time_to_text.reformat_text("03:04:05.5").unwrap(), "03:04");

        assert_eq!(formats.build_reformatter(Some(TemporalKind::Date), None), None);
    }
}
