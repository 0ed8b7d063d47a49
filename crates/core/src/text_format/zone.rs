//! Time zones, with Java's names and rules.

use std::{fmt, str::FromStr};

use chrono::{DateTime, FixedOffset, Offset, TimeZone};
use chrono_tz::{OffsetComponents, Tz, TzOffset};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    temporal::{DAYS_PER_400_YEARS, SECONDS_PER_DAY},
};

/// Java's three-letter zone IDs that the IANA database lacks, with their IANA names.
const JAVA_SHORT_IDS: [(&str, &str); 26] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("EST", "Etc/GMT+5"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

/// `java.util.TimeZone` has no rules before this Unix time, and uses a zone's current standard offset instead.
const START_OF_1900: i64 = -2_208_988_800;
/// The Unix time at which a zone's current standard time is looked up.
const START_OF_2025: i64 = 1_735_689_600;
/// The zone database lists daylight saving transitions up to this Unix time.
const START_OF_2099: i64 = 4_070_908_800;
/// The period, in years, of the mapping from dates to weekdays.
const WEEKDAY_CYCLE_YEARS: i64 = 28;
const SECONDS_PER_400_YEARS: i64 = DAYS_PER_400_YEARS as i64 * SECONDS_PER_DAY;
const SECONDS_PER_WEEK: i128 = 7 * SECONDS_PER_DAY as i128;

/// A time zone. It is displayed and serialized as its name or its offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum ZoneId {
    /// A constant offset, in seconds ahead of UTC.
    Fixed(i32),
    /// A zone of the IANA database.
    Named(Tz),
}

impl ZoneId {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self::Fixed(0);

    /// Returns the zone that Java would use on this host: `TZ`, or else the system's zone. An invalid name means UTC.
    pub fn get_system_default() -> Self {
        let Some(name) = std::env::var("TZ").ok().or_else(|| iana_time_zone::get_timezone().ok()) else {
            return Self::UTC;
        };

        name.trim_start_matches(':').parse().unwrap_or(Self::UTC)
    }

    /// Returns the number of seconds by which local time is ahead of UTC at the Unix time `utc_seconds`.
    ///
    /// If `uses_legacy_rules` is set, times before 1900 use the offset that `java.util.TimeZone` returns.
    pub fn get_offset_seconds(self, utc_seconds: i64, uses_legacy_rules: bool) -> i64 {
        let zone = match self {
            Self::Fixed(offset_seconds) => return offset_seconds.into(),
            Self::Named(zone) => zone,
        };

        if uses_legacy_rules && utc_seconds < START_OF_1900 {
            return look_up_offset(zone, START_OF_2025).base_utc_offset().num_seconds();
        }

        let lookup_seconds = if utc_seconds >= START_OF_2099 { shift_before_2099(utc_seconds) } else { utc_seconds };
        look_up_offset(zone, lookup_seconds).fix().local_minus_utc().into()
    }
}

fn look_up_offset(zone: Tz, utc_seconds: i64) -> TzOffset {
    let timestamp = DateTime::from_timestamp(utc_seconds, 0).unwrap_or_default();

    zone.offset_from_utc_datetime(&timestamp.naive_utc())
}

/// Returns a time from 2071 to 2099 that has the same weekday as `utc_seconds`, and the same date within one day.
fn shift_before_2099(utc_seconds: i64) -> i64 {
    let round_to_weeks = |seconds: i128| (seconds + SECONDS_PER_WEEK / 2) / SECONDS_PER_WEEK * SECONDS_PER_WEEK;
    let min_years = (utc_seconds - START_OF_2099) / (SECONDS_PER_400_YEARS / 400) + 1;

    let shift_seconds = (min_years..min_years + WEEKDAY_CYCLE_YEARS)
        .map(|years| i128::from(years) * i128::from(SECONDS_PER_400_YEARS) / 400)
        .min_by_key(|&seconds| (seconds - round_to_weeks(seconds)).abs())
        .map_or(0, round_to_weeks);

    utc_seconds - shift_seconds as i64
}

impl FromStr for ZoneId {
    type Err = Error;

    /// Parses a zone name, or an offset in Java's syntax.
    fn from_str(text: &str) -> Result<Self> {
        let name = JAVA_SHORT_IDS.iter().find(|(short_id, _)| *short_id == text).map_or(text, |(_, name)| name);
        if matches!(name, "UTC" | "GMT" | "Z" | "Etc/UTC") {
            return Ok(Self::UTC);
        }

        let offset_text = name.trim_start_matches("GMT").trim_start_matches("UTC");
        if let Ok(offset) = offset_text.parse::<FixedOffset>() {
            return Ok(Self::Fixed(offset.local_minus_utc()));
        }

        name.parse().map(Self::Named).map_err(|_| {
            Error::new_usage(format!("{name} is not a valid time zone"))
                .with_hint("Use a time zone such as Europe/Berlin, UTC or +05:30.")
        })
    }
}

impl fmt::Display for ZoneId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::UTC => formatter.write_str("UTC"),
            Self::Fixed(offset_seconds) => {
                let offset = FixedOffset::east_opt(offset_seconds).ok_or(fmt::Error)?;
                write!(formatter, "{offset}")
            }
            Self::Named(zone) => zone.fmt(formatter),
        }
    }
}

impl From<ZoneId> for String {
    fn from(zone: ZoneId) -> Self {
        zone.to_string()
    }
}

impl TryFrom<String> for ZoneId {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::temporal::{SECONDS_PER_HOUR, to_epoch_day};

    fn get_mid_month_seconds(year: i32, month: u32) -> i64 {
        i64::from(to_epoch_day(year, month, 15).unwrap()) * SECONDS_PER_DAY
    }

    #[test]
    fn offsets_follow_java_rules_before_1900_and_after_2099() {
        let zone: ZoneId = "America/Los_Angeles".parse().unwrap();

        for (year, month, expected_hours) in [(1, 1, -8), (2020, 7, -7), (5000, 7, -7), (9999, 12, -8)] {
            assert_eq!(
                zone.get_offset_seconds(get_mid_month_seconds(year, month), true),
                expected_hours * SECONDS_PER_HOUR
            );
        }
        assert!(zone.get_offset_seconds(get_mid_month_seconds(1, 1), false) > -8 * SECONDS_PER_HOUR);
    }

    #[test]
    fn gmt_offset_parses_as_fixed_zone() {
        assert_eq!("GMT+08:00".parse::<ZoneId>().unwrap(), ZoneId::Fixed(8 * 3600));
    }
}
