//! Conversion factors between units of time.

pub const SECONDS_PER_DAY: i64 = 86_400;
pub const MILLIS_PER_SECOND: i64 = 1_000;
pub const MICROS_PER_MILLI: i64 = 1_000;
pub const NANOS_PER_MICRO: i64 = 1_000;
pub const NANOS_PER_MILLI: i64 = 1_000_000;
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// A time since 1970-01-01 00:00:00 as a file stores it. The fields are not validated.
#[derive(Clone, Copy)]
pub struct EpochTime {
    pub seconds: i64,
    pub nanos: i64,
}

impl EpochTime {
    /// Splits `ticks`, in units of 1/`ticks_per_second` seconds, into seconds and nanoseconds.
    #[inline]
    pub fn from_ticks(ticks: i64, ticks_per_second: i64) -> Self {
        Self {
            seconds: ticks.div_euclid(ticks_per_second),
            nanos: ticks.rem_euclid(ticks_per_second) * (NANOS_PER_SECOND / ticks_per_second),
        }
    }
}
