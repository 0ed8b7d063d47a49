//! The length limit, padding and normalization that a text column applies to each value.

use std::ops::RangeInclusive;

use crate::{
    column::Column, conversion_error::ConversionError, decimal::NormalizedDecimal, hive_type::HiveType,
    source_type::SourceType, utf8,
};

/// The constraints on the values of one text column.
pub(super) struct TextRule {
    max_characters: usize,
    /// If set, trailing spaces are padding, which is adjusted to this number of characters. Teradata sends a CHAR(n)
    /// with up to 3n characters.
    pub(super) padded_width: Option<usize>,
    normalization: Option<Normalization>,
}

/// A normalization that applies when a value of another type is stored as text.
#[derive(Clone, Copy)]
enum Normalization {
    /// Writes a number without an exponent, and with at least `min_scale` digits after the point.
    PlainNumber { min_scale: u8 },
    /// Removes surrounding whitespace, which Teradata adds as padding to intervals.
    Trim,
    /// Writes the fraction of a timestamp without trailing zeros, but with at least one digit.
    JavaTimestamp,
}

impl TextRule {
    pub(super) fn new(column: &Column) -> Self {
        let source_type = &column.source.source_type;

        let max_characters = match column.hive_type {
            HiveType::Char(length) | HiveType::Varchar(length) => length as usize,
            _ => usize::MAX,
        };
        let padded_width = match (source_type, column.hive_type) {
            (_, HiveType::Char(_)) => Some(max_characters),
            (SourceType::Char(length), _) => Some(max_characters.min(*length as usize)),
            _ => None,
        };

        Self { max_characters, padded_width, normalization: Normalization::from_column(column) }
    }

    /// Returns the byte lengths at which [`Self::validate_and_adjust_value`] is guaranteed to accept a value unchanged,
    /// if there are any.
    pub(super) fn get_conforming_lengths(&self, is_ascii: bool) -> Option<RangeInclusive<usize>> {
        if self.normalization.is_some() {
            return None;
        }

        match self.padded_width {
            Some(width) => is_ascii.then_some(width..=width),
            None => Some(0..=self.max_characters),
        }
    }

    /// Validates the value `bytes[start..]`, and adjusts it in place.
    #[inline(always)]
    pub(super) fn validate_and_adjust_value(&self, bytes: &mut Vec<u8>, start: usize) -> Result<(), ConversionError> {
        let value = &bytes[start..];
        let has_conforming_length = match self.padded_width {
            Some(width) => value.len() == width && value.iter().fold(0, |bits, byte| bits | byte).is_ascii(),
            None => value.len() <= self.max_characters,
        };

        if has_conforming_length && self.normalization.is_none() { Ok(()) } else { self.adjust_value(bytes, start) }
    }

    /// The slow path of [`Self::validate_and_adjust_value`].
    fn adjust_value(&self, bytes: &mut Vec<u8>, start: usize) -> Result<(), ConversionError> {
        if let Some(normalization) = self.normalization {
            normalization.normalize_value(bytes, start);
        }
        if let Some(width) = self.padded_width {
            return self.adjust_padding(bytes, start, width);
        }

        let value = &bytes[start..];
        if value.len() > self.max_characters && count_characters(value) > self.max_characters {
            return Err(ConversionError::TooLong);
        }
        Ok(())
    }

    /// Pads the value `bytes[start..]` to `width` characters, or truncates it to `width` if only spaces follow.
    #[inline]
    fn adjust_padding(&self, bytes: &mut Vec<u8>, start: usize, width: usize) -> Result<(), ConversionError> {
        let character_count = count_characters(&bytes[start..]);
        if character_count <= width {
            bytes.resize(bytes.len() + width - character_count, b' ');
            return Ok(());
        }

        let excess = &bytes[bytes.len() - (character_count - width)..];
        let non_space_bits = excess.iter().fold(0, |bits, byte| bits | (byte ^ b' '));
        let removed_count = if non_space_bits == 0 { excess.len() } else { 0 };
        bytes.truncate(bytes.len() - removed_count);

        if character_count - removed_count <= self.max_characters { Ok(()) } else { Err(ConversionError::TooLong) }
    }
}

impl Normalization {
    fn from_column(column: &Column) -> Option<Self> {
        if column.reformatter.is_some() {
            return None;
        }

        match column.source.source_type {
            SourceType::Number => Some(Self::PlainNumber { min_scale: 0 }),
            SourceType::Decimal { scale, .. } => Some(Self::PlainNumber { min_scale: scale }),
            SourceType::TextEncoded(_) => Some(Self::Trim),
            SourceType::Timestamp(_) if column.uses_sqoop_timestamp_format => Some(Self::JavaTimestamp),
            _ => None,
        }
    }

    /// Rewrites the value `bytes[start..]` in place.
    fn normalize_value(self, bytes: &mut Vec<u8>, start: usize) {
        match self {
            Self::PlainNumber { min_scale } => {
                // A value that does not consist of digits, such as PostgreSQL's NaN, is left unchanged.
                if let Ok(number) = NormalizedDecimal::parse(&bytes[start..]) {
                    bytes.truncate(start);
                    number.write_plain_notation(min_scale, bytes);
                }
            }
            Self::JavaTimestamp if bytes[start..].contains(&b'.') => {
                while bytes.ends_with(b"0") && !bytes.ends_with(b".0") {
                    bytes.pop();
                }
            }
            Self::JavaTimestamp => bytes.extend(b".0"),
            Self::Trim => {
                bytes.truncate(start + bytes[start..].trim_ascii_end().len());

                let trimmed_start = bytes.len() - bytes[start..].trim_ascii_start().len();
                bytes.drain(start..trimmed_start);
            }
        }
    }
}

#[inline]
fn count_characters(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { text.iter().filter(|&&byte| utf8::is_character_start(byte)).count() }
}
