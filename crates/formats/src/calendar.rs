//! Converts day numbers between the proleptic Gregorian calendar and the hybrid calendar.
//!
//! The hybrid calendar, which Hive 2.3 uses, is Julian before 15 October 1582 and Gregorian from then on.

use std::{ops::Range, str::FromStr};

use serde::{Deserialize, Serialize};
use tdferry_core::{
    Error, Result,
    convert::ConversionError,
    temporal::{GREGORIAN_CUTOVER_DAY, to_epoch_day, to_year_month_day},
};

/// The day numbers of 5 to 14 October 1582, which the hybrid calendar skips.
pub(crate) const SKIPPED_DAYS: Range<i32> = GREGORIAN_CUTOVER_DAY - 10..GREGORIAN_CUTOVER_DAY;

/// The calendar of a file's day numbers before 15 October 1582.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Calendar {
    /// Proleptic, except for Parquet timestamps, which every Hive release reads as hybrid whatever the file declares.
    #[default]
    Hive4,
    /// The Gregorian calendar, extended backwards.
    Proleptic,
    /// The Julian calendar before the Gregorian reform.
    Hybrid,
}

impl FromStr for Calendar {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "hive4" => Ok(Self::Hive4),
            "proleptic" => Ok(Self::Proleptic),
            "hybrid" => Ok(Self::Hybrid),
            _ => Err(Error::new_usage(format!("unknown calendar {text:?}: expected hive4, proleptic or hybrid"))),
        }
    }
}

/// Returns the hybrid day number with the same year, month and day as `proleptic_day`.
pub(crate) fn rebase_to_hybrid(proleptic_day: i32) -> i32 {
    if proleptic_day >= GREGORIAN_CUTOVER_DAY {
        return proleptic_day;
    }

    // The calendars agree in the third century. Each leap day that only the Julian calendar has adds one day.
    let (year, month, _) = to_year_month_day(proleptic_day);
    let century = ((year - u32::from(month <= 2)) / 100).cast_signed();
    proleptic_day + century - century / 4 - 2
}

/// Returns the proleptic day number with the same year, month and day as `julian_day` in the Julian calendar.
pub(crate) fn rebase_from_julian(julian_day: i32) -> Result<i32, ConversionError> {
    /// The number of days from 1 March of the Julian year 0 to 1 January 1970.
    const DAYS_BEFORE_EPOCH: i64 = 719_470;
    const DAYS_PER_4_YEARS: i64 = 1461;
    const DAYS_PER_5_MONTHS: i64 = 153;

    // Years start in March in this calculation, so that the leap day is the last day of a year.
    let quarter_days = 4 * (i64::from(julian_day) + DAYS_BEFORE_EPOCH) + 3;
    let year = quarter_days.div_euclid(DAYS_PER_4_YEARS);
    let day_of_year = quarter_days.rem_euclid(DAYS_PER_4_YEARS) / 4;
    let month = (5 * day_of_year + 2) / DAYS_PER_5_MONTHS;
    let day_of_month = day_of_year - (DAYS_PER_5_MONTHS * month + 2) / 5 + 1;
    let year_carry = i64::from(month >= 10);

    to_epoch_day((year + year_carry) as i32, (month + 3 - 12 * year_carry) as u32, day_of_month as u32)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tdferry_core::temporal::MIN_EPOCH_DAY;

    use super::*;

    #[test]
    fn consecutive_julian_dates_have_consecutive_day_numbers() {
        let dates =
            (1..=1582).flat_map(|year| (1..=12).flat_map(move |month| (1..=31).map(move |day| (year, month, day))));
        let mut expected_day = GREGORIAN_CUTOVER_DAY;

        // Iterates in reverse from the day before the Gregorian cutover, with a leap day in every fourth year.
        for (year, month, day) in dates.rev().filter(|&date| date <= (1582, 10, 4)) {
            let proleptic_day = to_epoch_day(year, month, day);
            let is_julian_leap_day = month == 2 && day == 29 && year % 4 == 0;
            expected_day -= i32::from(proleptic_day.is_ok() || is_julian_leap_day);

            if let Ok(proleptic_day) = proleptic_day {
                assert_eq!(rebase_to_hybrid(proleptic_day), expected_day, "{year}-{month}-{day}");
            }
        }
    }

    proptest! {
        #[test]
        fn rebasing_round_trips(day in MIN_EPOCH_DAY..SKIPPED_DAYS.start) {
            prop_assert_eq!(rebase_from_julian(rebase_to_hybrid(day)), Ok(day));
        }
    }
}
