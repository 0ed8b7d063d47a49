//! Tests of the rendered formats, and of round trips through the parsers.

use proptest::prelude::*;

use super::{
    buffer::append_rendered,
    datetime::{FIRST_CYCLE_EPOCH_DAY, render_date},
    *,
};
use crate::{
    decimal::{NormalizedDecimal, POWERS_OF_TEN, parse_unscaled},
    temporal::{self, MAX_EPOCH_DAY, MICROS_PER_DAY, MIN_EPOCH_DAY},
};

fn render_to_string(append: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut output = Vec::new();
    append(&mut output);

    String::from_utf8(output).unwrap()
}

#[test]
fn floats_have_java_format() {
    for text in ["1.0E10", "1.5", "1.0E-4", "0.001", "1234567.0", "1.23456789E7", "-0.0", "NaN", "-Infinity"] {
        assert_eq!(render_to_string(|output| append_float(text.parse::<f64>().unwrap(), output)), text);
    }
    assert_eq!(render_to_string(|output| append_float(0.1f32, output)), "0.1");
    assert_eq!(render_to_string(|output| append_float(-1.25e-300, output)), "-1.25E-300");
}

#[test]
fn timestamps_keep_one_fraction_digit() {
    assert_eq!(render_to_string(|output| append_timestamp(0, output)), "1970-01-01 00:00:00.0");
    assert_eq!(render_to_string(|output| append_timestamp(-880_000, output)), "1969-12-31 23:59:59.12");
}

#[test]
fn dates_inside_and_outside_the_lookup_table_match_standard_formatting() {
    for epoch_day in FIRST_CYCLE_EPOCH_DAY - 999..60_000 {
        let (year, month, day) = temporal::to_year_month_day(epoch_day);
        let expected = render_to_string(|output| append_date_fields((year.cast_signed(), month, day), output));

        let actual = render_to_string(|output| append_rendered(output, |buffer| render_date(epoch_day, buffer)));

        assert_eq!(actual, expected);
    }
}

proptest! {
    #[test]
    fn integers_match_the_standard_library(bits: i64, shift in 0..64u32) {
        let value = bits >> shift;

        prop_assert_eq!(render_to_string(|output| append_integer(value, output)), value.to_string());
    }

    #[test]
    fn floats_round_trip(
        arbitrary_value in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL,
        significand: i32,
        exponent in -12..12,
    ) {
        for value in [arbitrary_value, f64::from(significand) * 10f64.powi(exponent)] {
            prop_assert_eq!(render_to_string(|output| append_float(value, output)).parse(), Ok(value));
            prop_assert_eq!(render_to_string(|output| append_float(value as f32, output)).parse(), Ok(value as f32));
        }
    }

    #[test]
    fn decimals_round_trip(bits: i128, precision in 1..=38usize, scale in 0..=38u8) {
        let unscaled = bits % POWERS_OF_TEN[precision];
        let normalized = NormalizedDecimal::parse(format!("{unscaled}e-{scale}").as_bytes()).unwrap();

        let text = render_to_string(|output| append_decimal(unscaled, scale, output));

        prop_assert_eq!(parse_unscaled(text.as_bytes(), 38, scale), Ok(unscaled));
        prop_assert_eq!(render_to_string(|output| normalized.write_plain_notation(scale, output)), text);
    }

    #[test]
    fn timestamps_round_trip(
        epoch_day in MIN_EPOCH_DAY..=MAX_EPOCH_DAY,
        micros_of_day in 0..MICROS_PER_DAY,
        trailing_zero_count in 0..7u32,
    ) {
        let truncated_micros_of_day = micros_of_day - micros_of_day % 10i64.pow(trailing_zero_count);
        let micros = i64::from(epoch_day) * MICROS_PER_DAY + truncated_micros_of_day;

        let text = render_to_string(|output| append_timestamp(micros, output));

        prop_assert_eq!(temporal::parse_timestamp(text.as_bytes()), Ok(micros));
    }
}
