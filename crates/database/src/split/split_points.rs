//! Chooses the points at which a range of keys is split.
//!
//! The points only determine the balance of the splits, never which rows are read.

use tdferry_core::{
    Error, Result, SourceType, decimal, render,
    temporal::{self, MICROS_PER_DAY, MICROS_PER_SECOND},
};

use crate::dialect::SqlDialect;

/// The maximum split count for a text key. It is low because each range condition repeats all earlier split points.
const MAX_TEXT_SPLITS: usize = 128;
/// The number of characters after the common prefix that are interpolated for a text split point.
const TEXT_DIGIT_COUNT: usize = 3;
/// Teradata rejects float literals near the limits of the type.
const FLOAT_LITERAL_MAGNITUDES: std::ops::Range<f64> = 1e-300..1e308;
const MAX_DECIMAL_PRECISION: u8 = 38;
const DATE_LENGTH: usize = "YYYY-MM-DD".len();
const TIMESTAMP_LENGTH: usize = "YYYY-MM-DD HH:MM:SS".len();

/// The boundaries between consecutive ranges of a key.
#[derive(Debug, Default)]
pub struct SplitPoints {
    /// The points as SQL literals.
    pub literals: Vec<String>,
    /// True if the database is guaranteed to sort `literals` as listed. A collation or a time zone may reorder them.
    pub is_known_ascending: bool,
}

impl SplitPoints {
    /// Returns up to `split_count - 1` points between `min_key` and `max_key`, which are in the driver's text format.
    pub fn from_range(
        min_key: &str,
        max_key: &str,
        key_type: &SourceType,
        split_count: usize,
        dialect: SqlDialect,
    ) -> Result<Self> {
        let mut is_known_ascending = true;
        let mut literals = match *key_type {
            SourceType::ByteInt | SourceType::SmallInt | SourceType::Integer | SourceType::BigInt => {
                interpolate_decimals(min_key, max_key, 0, split_count).unwrap_or_default()
            }
            SourceType::Decimal { scale, .. } => interpolate_decimals(min_key, max_key, scale, split_count)
                .unwrap_or_else(|| interpolate_floats(min_key, max_key, split_count)),
            SourceType::Number | SourceType::Real | SourceType::Float => {
                interpolate_floats(min_key, max_key, split_count)
            }
            SourceType::Date => {
                let points = interpolate_timestamps(min_key, max_key, MICROS_PER_DAY, split_count);
                points.iter().map(|text| format!("DATE '{}'", &text[..DATE_LENGTH])).collect()
            }
            // Whole seconds are valid for a column of any precision.
            SourceType::Timestamp(_) | SourceType::ZonedTimestamp(_) => {
                is_known_ascending = false;
                let points = interpolate_timestamps(min_key, max_key, MICROS_PER_SECOND, split_count);
                points.iter().map(|text| format!("TIMESTAMP '{}'", &text[..TIMESTAMP_LENGTH])).collect()
            }
            SourceType::Char(_) | SourceType::Varchar(_) | SourceType::LongText(_) => {
                is_known_ascending = false;
                let points = interpolate_strings(min_key, max_key, split_count.min(MAX_TEXT_SPLITS));
                points.iter().map(|text| dialect.quote_literal(text)).collect()
            }
            _ => {
                return Err(Error::new_usage(format!("a key of type {key_type} cannot be split into ranges"))
                    .with_hint("Split by a number, a date, a timestamp or text, or on Teradata by hash."));
            }
        };

        literals.dedup();
        Ok(Self { literals, is_known_ascending })
    }

    /// Returns the points for `split_count` ranges of about equal row count. `key_row_counts` must be sorted by
    /// ascending key.
    pub fn from_row_counts(key_row_counts: &[(i64, u64)], split_count: usize) -> Self {
        let total_rows: u128 = key_row_counts.iter().map(|&(_, row_count)| u128::from(row_count)).sum();
        let mut literals = Vec::new();
        let mut preceding_rows = 0;
        let mut previous_range_index = 0;

        for &(key, row_count) in key_row_counts {
            // A key is assigned to the range that contains its median row.
            let row_count = u128::from(row_count);
            let range_index = (2 * preceding_rows + row_count) * split_count as u128 / (2 * total_rows).max(1);

            if preceding_rows > 0 && range_index > previous_range_index {
                literals.push(key.to_string());
            }
            preceding_rows += row_count;
            previous_range_index = range_index;
        }
        Self { literals, is_known_ascending: true }
    }
}

/// Returns distinct, evenly spaced points in the interval `(min, max]`.
fn interpolate_integers(min: i128, max: i128, split_count: usize) -> impl Iterator<Item = i128> {
    let key_count = if max < min { 1 } else { max.abs_diff(min) + 1 };
    let split_count = (split_count as u128).min(key_count);

    // The offset is `key_count * index / split_count`, computed without overflow.
    (1..split_count).map(move |index| {
        min.wrapping_add_unsigned(key_count / split_count * index + key_count % split_count * index / split_count)
    })
}

/// Returns `None` if a key is not a decimal with `scale` fractional digits.
fn interpolate_decimals(min_key: &str, max_key: &str, scale: u8, split_count: usize) -> Option<Vec<String>> {
    let min = decimal::parse_unscaled(min_key.as_bytes(), MAX_DECIMAL_PRECISION, scale).ok()?;
    let max = decimal::parse_unscaled(max_key.as_bytes(), MAX_DECIMAL_PRECISION, scale).ok()?;
    let format_point = |point| render_to_string(|output| render::append_decimal(point, scale, output));

    Some(interpolate_integers(min, max, split_count).map(format_point).collect())
}

fn interpolate_floats(min_key: &str, max_key: &str, split_count: usize) -> Vec<String> {
    let parse_finite = |text: &str| text.trim().parse::<f64>().ok().filter(|value| value.is_finite());
    let Some(min) = parse_finite(min_key) else { return Vec::new() };
    let Some(max) = parse_finite(max_key).filter(|&max| min < max) else { return Vec::new() };

    // The operands are divided first, so that no intermediate result overflows.
    let step = max / split_count as f64 - min / split_count as f64;

    // Teradata accepts at most 15 digits in a float literal.
    (1..split_count)
        .map(|index| (min / 2.0 + step / 2.0 * index as f64) * 2.0)
        .filter(|point| *point == 0.0 || FLOAT_LITERAL_MAGNITUDES.contains(&point.abs()))
        .map(|point| format!("{point:.13E}"))
        .collect()
}

/// Returns the text of timestamps that are multiples of `unit_micros`.
fn interpolate_timestamps(min_key: &str, max_key: &str, unit_micros: i64, split_count: usize) -> Vec<String> {
    let parse_units = |text| parse_timestamp_prefix(text).map(|micros| i128::from(micros.div_euclid(unit_micros)));
    let Some((min, max)) = parse_units(min_key).zip(parse_units(max_key)) else { return Vec::new() };
    let format_point = |point| render_to_string(|output| render::append_timestamp(point as i64 * unit_micros, output));

    interpolate_integers(min, max, split_count).map(format_point).collect()
}

/// Parses `text` up to its whole seconds, or only its date if it has a leap second. Returns `None` for infinity.
fn parse_timestamp_prefix(text: &str) -> Option<i64> {
    let parse_micros = |prefix: &str| temporal::parse_timestamp(prefix.as_bytes()).ok();

    parse_micros(text.get(..TIMESTAMP_LENGTH).unwrap_or(text)).or_else(|| parse_micros(text.get(..DATE_LENGTH)?))
}

fn render_to_string(write_text: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut text = Vec::new();
    write_text(&mut text);

    String::from_utf8_lossy(&text).into_owned()
}

/// Interpolates the characters after the common prefix of the keys, as the digits of a number.
fn interpolate_strings(min_key: &str, max_key: &str, split_count: usize) -> Vec<String> {
    // The prefix is limited to characters that need no escaping in any database's string syntax.
    let is_safe = |character: char| character.is_alphanumeric() || " #-_./:".contains(character);
    let common_prefix: String = min_key
        .chars()
        .zip(max_key.chars())
        .map_while(|(left, right)| (left == right && is_safe(left)).then_some(left))
        .collect();

    let extract_digits =
        |key: &str| key[common_prefix.len()..].trim_end().chars().take(TEXT_DIGIT_COUNT).collect::<Vec<_>>();
    let mut min_digits = extract_digits(min_key);
    let mut max_digits = extract_digits(max_key);

    // Under a case-insensitive collation, "b" sorts before "M".
    if min_digits > max_digits {
        for digit in min_digits.iter_mut().chain(&mut max_digits) {
            digit.make_ascii_uppercase();
        }
    }

    let alphabet = Alphabet::from_samples(&[&min_digits[..], &max_digits].concat());
    interpolate_integers(alphabet.parse_number(&min_digits), alphabet.parse_number(&max_digits), split_count)
        .map(|point| common_prefix.clone() + &alphabet.format_number(point))
        .collect()
}

/// The digits, in ascending order, of a positional system for numbers of [`TEXT_DIGIT_COUNT`] digits.
struct Alphabet(Vec<char>);

impl Alphabet {
    /// Includes the alphanumeric `samples`, and each ASCII class (digits, upper case, lower case) that has a sample.
    fn from_samples(samples: &[char]) -> Self {
        let mut digits: Vec<char> = samples.iter().copied().filter(|sample| sample.is_alphanumeric()).collect();
        for class in ['0'..='9', 'A'..='Z', 'a'..='z'] {
            if samples.iter().any(|sample| class.contains(sample)) {
                digits.extend(class);
            }
        }

        digits.sort_unstable();
        digits.dedup();
        Self(digits)
    }

    fn get_radix(&self) -> i128 {
        self.0.len().max(1) as i128
    }

    /// Parses `characters` as a number. A missing character is zero, and one outside the alphabet maps to an adjacent
    /// digit.
    fn parse_number(&self, characters: &[char]) -> i128 {
        (0..TEXT_DIGIT_COUNT).fold(0, |number, index| {
            let value = characters.get(index).map_or(0, |character| self.0.partition_point(|digit| digit < character));
            number * self.get_radix() + (value as i128).min(self.get_radix() - 1)
        })
    }

    fn format_number(&self, number: i128) -> String {
        let radix = self.get_radix();

        (0..TEXT_DIGIT_COUNT as u32)
            .rev()
            .map(|exponent| self.0[(number / radix.pow(exponent) % radix) as usize])
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn compute_quartile_points(min_key: &str, max_key: &str, key_type: SourceType) -> Vec<String> {
        SplitPoints::from_range(min_key, max_key, &key_type, 4, SqlDialect::Teradata).unwrap().literals
    }

    #[test]
    fn points_divide_a_range_evenly() {
        assert_eq!(compute_quartile_points("1", "100", SourceType::Integer), ["26", "51", "76"]);
        assert_eq!(compute_quartile_points("7", "7", SourceType::Integer), [""; 0]);
        assert_eq!(
            compute_quartile_points("-.50", ".49", SourceType::from_precision_and_scale(3, 2)),
            ["-0.25", "0.00", "0.25"]
        );
        assert_eq!(compute_quartile_points("2024-02-28", "2024-02-29", SourceType::Date), ["DATE '2024-02-29'"]);
        assert_eq!(
            compute_quartile_points("Clerk#000", "Clerk#999", SourceType::Varchar(9)),
            ["'Clerk#250'", "'Clerk#500'", "'Clerk#750'"]
        );
        assert_eq!(SplitPoints::from_row_counts(&[(1, 90), (2, 10), (5, 50), (9, 50)], 2).literals, ["5"]);
    }

    proptest! {
        #[test]
        fn integer_points_ascend_within_the_bounds(x: i128, y: i128, shift in 1..127u32, split_count in 1..50usize) {
            let min = x.min(y) >> shift;
            let max = x.max(y) >> shift;

            let points: Vec<_> = [min].into_iter().chain(interpolate_integers(min, max, split_count)).collect();

            prop_assert!(points.len() <= split_count);
            prop_assert!(points.is_sorted_by(|previous, next| previous < next));
            prop_assert!(points[points.len() - 1] <= max);
        }

        #[test]
        fn float_points_never_descend(min: f64, max: f64, split_count in 1..50usize) {
            let points = interpolate_floats(&min.to_string(), &max.to_string(), split_count);

            prop_assert!(points.iter().map(|point| point.parse::<f64>().unwrap()).is_sorted());
        }

        #[test]
        fn text_points_need_no_escaping(prefix in "\\PC{0,3}", min in "\\PC{0,4}", max in "\\PC{0,4}") {
            let points = interpolate_strings(&format!("{prefix}{min}"), &format!("{prefix}{max}"), 9);

            prop_assert!(points.len() < 9);
            prop_assert!(!points.concat().contains(['\'', '\\']));
        }
    }
}
