//! Converts stored day numbers and instants to dates and local times, using the writer's calendar and time zone.

use tdferry_core::{
    convert::ConversionError,
    render,
    temporal::{GREGORIAN_CUTOVER_DAY, MAX_EPOCH_DAY, MICROS_PER_DAY, MICROS_PER_SECOND, MIN_EPOCH_DAY},
    text_format::ZoneId,
};

use crate::{
    calendar::rebase_from_julian,
    primitives::time_units::{EpochTime, NANOS_PER_MICRO, NANOS_PER_SECOND, SECONDS_PER_DAY},
};

/// The limit on zone offset lookups, in seconds from the Unix epoch. It far exceeds the valid date range.
const MAX_ZONE_LOOKUP_SECONDS: i64 = 1 << 40;

/// The time zone and calendar with which one column was written.
#[derive(Debug, Clone, Copy)]
pub struct TimestampDecoder {
    pub zone: ZoneId,
    /// Whether zone offsets follow the rules of `java.util.TimeZone`.
    pub has_legacy_zone_rules: bool,
    /// Whether days are numbered by the hybrid calendar.
    pub is_hybrid: bool,
}

impl TimestampDecoder {
    /// Returns the proleptic day number for `stored_day`.
    pub fn decode_date(&self, stored_day: i64) -> Result<i32, ConversionError> {
        let day = i32::try_from(stored_day).map_err(|_| ConversionError::OutOfRange)?;

        match day {
            ..GREGORIAN_CUTOVER_DAY if self.is_hybrid => rebase_from_julian(day),
            MIN_EPOCH_DAY..=MAX_EPOCH_DAY => Ok(day),
            _ => Err(ConversionError::OutOfRange),
        }
    }

    /// Returns the local time of `time` in microseconds since 1970.
    #[inline]
    pub fn decode_timestamp(&self, time: EpochTime) -> Result<i64, ConversionError> {
        let lookup_seconds = time.seconds.clamp(-MAX_ZONE_LOOKUP_SECONDS, MAX_ZONE_LOOKUP_SECONDS);
        let zone_offset = self.zone.get_offset_seconds(lookup_seconds, self.has_legacy_zone_rules);
        let local_seconds = time.seconds.saturating_add(zone_offset);
        let day = self.decode_date(local_seconds.div_euclid(SECONDS_PER_DAY))?;

        if !(0..NANOS_PER_SECOND).contains(&time.nanos) {
            return Err(ConversionError::Malformed);
        }
        if time.nanos % NANOS_PER_MICRO != 0 {
            return Err(ConversionError::PrecisionLoss);
        }

        let second_of_day = local_seconds.rem_euclid(SECONDS_PER_DAY);
        Ok(i64::from(day) * MICROS_PER_DAY + second_of_day * MICROS_PER_SECOND + time.nanos / NANOS_PER_MICRO)
    }

    /// Formats a `time` that could not be decoded, for a message.
    pub fn format_timestamp(&self, time: EpochTime) -> String {
        let Ok(whole_second) = self.decode_timestamp(EpochTime { nanos: 0, ..time }) else {
            return format!("{} s since the Unix epoch", time.seconds);
        };

        // The rendered text ends in ".0", whose digit is replaced by the nanoseconds.
        let mut text = Vec::new();
        render::append_timestamp(whole_second, &mut text);
        format!("{}{:09}", String::from_utf8_lossy(&text[..text.len() - 1]), time.nanos)
    }
}
