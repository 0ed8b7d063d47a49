//! Renders dates and timestamps.

use std::io::Write;

use super::buffer::{
    ASCII_ZEROS, RenderBuffer, UNPACKED_FOUR_DIGITS, append_rendered, store_eight_digits, unpack_eight_digits,
};
use crate::temporal::{self, DAYS_PER_4_YEARS, MICROS_PER_DAY, MICROS_PER_SECOND};

const DATE_LENGTH: usize = "YYYY-MM-DD".len();
const FRACTION_OFFSET: usize = "YYYY-MM-DD HH:MM:SS.".len();

/// From this year until 2100, the calendar repeats every four years.
const FIRST_CYCLE_YEAR: u32 = 1901;
/// The epoch day of January 1 of [`FIRST_CYCLE_YEAR`].
pub(super) const FIRST_CYCLE_EPOCH_DAY: i32 = -25_202;
/// The number of whole four-year cycles before 2100.
const CYCLE_COUNT: u32 = 49;
/// The byte index of the year-of-cycle field in an entry of [`CYCLE_DATES`].
const YEAR_OF_CYCLE_INDEX: usize = 6;

/// For each day of a four-year cycle: the text `-MM-DD`, the year of the cycle from 0 to 3, and a padding byte.
static CYCLE_DATES: [[u8; 8]; DAYS_PER_4_YEARS as usize] = {
    let mut table = [*b"-00-00\0\0"; DAYS_PER_4_YEARS as usize];
    let mut day_of_cycle = 0;
    while day_of_cycle < table.len() {
        let (year, month, day) = temporal::to_year_month_day(FIRST_CYCLE_EPOCH_DAY + day_of_cycle as i32);
        let entry = &mut table[day_of_cycle];
        entry[1] += (month / 10) as u8;
        entry[2] += (month % 10) as u8;
        entry[4] += (day / 10) as u8;
        entry[5] += (day % 10) as u8;
        entry[YEAR_OF_CYCLE_INDEX] = (year - FIRST_CYCLE_YEAR) as u8;
        day_of_cycle += 1;
    }
    table
};

/// Writes `epoch_day` as `YYYY-MM-DD` at the start of `buffer`, and returns the length of the text.
#[inline(always)]
pub(super) fn render_date(epoch_day: i32, buffer: &mut RenderBuffer) -> usize {
    let days_since_first_cycle = epoch_day.wrapping_sub(FIRST_CYCLE_EPOCH_DAY).cast_unsigned();
    if days_since_first_cycle >= CYCLE_COUNT * DAYS_PER_4_YEARS {
        return render_date_outside_cycles(epoch_day, buffer);
    }

    let entry = CYCLE_DATES[(days_since_first_cycle % DAYS_PER_4_YEARS) as usize];
    let cycle_index = days_since_first_cycle / DAYS_PER_4_YEARS;
    let year = FIRST_CYCLE_YEAR + 4 * cycle_index + u32::from(entry[YEAR_OF_CYCLE_INDEX]);

    buffer[..4].copy_from_slice(&(UNPACKED_FOUR_DIGITS[year as usize] | ASCII_ZEROS as u32).to_le_bytes());
    buffer[4..12].copy_from_slice(&entry);
    DATE_LENGTH
}

fn render_date_outside_cycles(epoch_day: i32, buffer: &mut RenderBuffer) -> usize {
    let (year, month, day) = temporal::to_year_month_day(epoch_day);
    let digits = to_ascii_digits(u64::from(year * 10_000 + month * 100 + day));

    let text = [digits[0], digits[1], digits[2], digits[3], b'-', digits[4], digits[5], b'-', digits[6], digits[7]];
    buffer[..DATE_LENGTH].copy_from_slice(&text);
    DATE_LENGTH
}

/// Appends `micros` as `YYYY-MM-DD HH:MM:SS.fraction`. The fraction has no trailing zeros, but at least one digit.
pub fn append_timestamp(micros: i64, output: &mut Vec<u8>) {
    append_rendered(output, |buffer| render_timestamp(micros, buffer));
}

/// Writes the timestamp `micros` at the start of `buffer`, and returns the length of the text.
#[inline(always)]
pub(super) fn render_timestamp(micros: i64, buffer: &mut RenderBuffer) -> usize {
    render_date(micros.div_euclid(MICROS_PER_DAY) as i32, buffer);

    let micros_of_day = micros.rem_euclid(MICROS_PER_DAY);
    let seconds = (micros_of_day / MICROS_PER_SECOND) as u64;
    let digits = to_ascii_digits(seconds / 3600 * 10_000 + seconds / 60 % 60 * 100 + seconds % 60);
    let time_text = [b' ', digits[2], digits[3], b':', digits[4], digits[5], b':', digits[6], digits[7], b'.'];
    buffer[DATE_LENGTH..FRACTION_OFFSET].copy_from_slice(&time_text);

    // Multiplying by 100 left-aligns the six fraction digits in the eight-digit word.
    let fraction_digits = unpack_eight_digits((micros_of_day % MICROS_PER_SECOND) as u64 * 100);
    store_eight_digits(fraction_digits, FRACTION_OFFSET, buffer);

    let trailing_zero_count = (fraction_digits | 1).leading_zeros() as usize / 8;
    FRACTION_OFFSET + 8 - trailing_zero_count
}

#[inline(always)]
fn to_ascii_digits(value: u64) -> [u8; 8] {
    (unpack_eight_digits(value) | ASCII_ZEROS).to_le_bytes()
}

/// Appends a date as `YYYY-MM-DD` without validating it, so that messages can quote an invalid date.
pub(crate) fn append_date_fields((year, month, day): (i32, u32, u32), output: &mut Vec<u8>) {
    write!(output, "{year:04}-{month:02}-{day:02}").expect("writing to a Vec cannot fail");
}
