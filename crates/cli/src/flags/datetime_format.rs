//! The flags for date and time patterns, and for time zone conversion.

use clap::Args;
use tdferry_core::text_format::{DateTimeFormats, DateTimePattern, DateTimePatterns, ZoneId};

/// The flags that convert dates and times from and to text, and between time zones.
#[derive(Args, Clone)]
#[command(next_help_heading = "Dates and times")]
pub struct DateTimeFormatFlags {
    /// The pattern for parsing text as a date, such as dd/MM/yyyy
    #[arg(long, value_name = "PATTERN")]
    date_format: Option<DateTimePattern>,

    /// The pattern for parsing text as a time, such as HH.mm.ss
    #[arg(long, value_name = "PATTERN")]
    time_format: Option<DateTimePattern>,

    /// The pattern for parsing text as a timestamp, such as "dd/MM/yyyy HH.mm.ss"
    #[arg(long, value_name = "PATTERN")]
    timestamp_format: Option<DateTimePattern>,

    /// The pattern for formatting a date as text. Fields that the pattern omits are lost [default: yyyy-MM-dd]
    #[arg(long, value_name = "PATTERN")]
    output_date_format: Option<DateTimePattern>,

    /// The pattern for formatting a time as text. Fields that the pattern omits are lost
    #[arg(long, value_name = "PATTERN")]
    output_time_format: Option<DateTimePattern>,

    /// The pattern for formatting a timestamp as text. Fields that the pattern omits are lost
    #[arg(long, value_name = "PATTERN")]
    output_timestamp_format: Option<DateTimePattern>,

    /// Convert timestamps without a zone from this time zone [default: the system time zone, if --to-time-zone is
    /// given]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    from_time_zone: Option<ZoneId>,

    /// Convert timestamps to this time zone [default: the system time zone, if --from-time-zone is given]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    to_time_zone: Option<ZoneId>,
}

impl DateTimeFormatFlags {
    /// Returns the patterns, and the pair of time zones if either is given.
    pub fn to_options(&self) -> DateTimeFormats {
        let resolve_zone = |zone: Option<ZoneId>| zone.unwrap_or_else(ZoneId::get_system_default);
        let converts_zone = self.from_time_zone.is_some() || self.to_time_zone.is_some();

        DateTimeFormats {
            input: DateTimePatterns([
                self.date_format.clone(),
                self.time_format.clone(),
                self.timestamp_format.clone(),
            ]),
            output: DateTimePatterns([
                self.output_date_format.clone(),
                self.output_time_format.clone(),
                self.output_timestamp_format.clone(),
            ]),
            zones: converts_zone.then(|| (resolve_zone(self.from_time_zone), resolve_zone(self.to_time_zone))),
        }
    }
}
