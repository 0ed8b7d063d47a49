//! The reasons for which the conversion of a single value fails.

use std::fmt::Display;

use crate::bad_value::{BadValue, BadValueKind};

/// The reason why a value cannot be converted to its column's type. It is one byte, so hot loops can return it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConversionError {
    /// The value does not have the syntax of the type.
    Malformed,
    /// The value is outside the range of the type.
    OutOfRange,
    /// The value has more significant digits than the type.
    PrecisionLoss,
    /// The value has a time of day other than midnight, and the type is DATE.
    TimeOfDayLoss,
    /// The value is a leap second.
    LeapSecond,
    /// The value exceeds the length of the type.
    TooLong,
    /// The value is not valid in its character encoding.
    InvalidUnicode,
    /// The value is larger than `--inline-lob-limit`.
    LobTooLarge,
}

impl ConversionError {
    /// Returns the `BadValue` for a failed conversion of `text` to `target_type`, with its indices in the batch.
    pub fn to_bad_value(
        self,
        row_index: usize,
        column_index: usize,
        target_type: impl Display,
        text: Option<String>,
    ) -> BadValue {
        BadValue {
            kind: BadValueKind::Invalid,
            row_index,
            column_index,
            text,
            reason: self.format_reason(target_type),
            hint: self.get_hint(),
        }
    }

    fn format_reason(self, target_type: impl Display) -> String {
        match self {
            Self::Malformed => format!("is not a valid {target_type}"),
            Self::OutOfRange => format!("is outside the range of {target_type}"),
            Self::PrecisionLoss => format!("would lose precision as {target_type}"),
            Self::TimeOfDayLoss => "would lose its time component as DATE".into(),
            Self::LeapSecond => format!("is a leap second, which {target_type} cannot represent"),
            Self::TooLong => format!("is too long for {target_type}"),
            Self::InvalidUnicode => "is not valid Unicode".into(),
            Self::LobTooLarge => "is larger than --inline-lob-limit".into(),
        }
    }

    fn get_hint(self) -> Option<&'static str> {
        match self {
            Self::InvalidUnicode => Some(
                "Correct the value in the source, or select the column as bytes. \
                 For TPT files, check --tpt-file-encoding.",
            ),
            Self::LobTooLarge => Some("Raise --inline-lob-limit."),
            _ => None,
        }
    }
}
