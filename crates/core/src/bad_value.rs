//! Values that cause their rows to be rejected.

/// The maximum number of characters of a value that a message quotes.
const MAX_QUOTED_CHARACTERS: usize = 80;

/// How a [`BadValue`] is presented in messages and reject files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadValueKind {
    /// The value cannot be converted to its column's type.
    Invalid,
    /// The value has more than one interpretation, so a reject file marks it to prevent reloading without review.
    Ambiguous,
    /// The whole record is malformed, so the reason names no column.
    MalformedRecord,
}

/// A value that cannot be written losslessly, which causes its row to be rejected.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadValue {
    /// Selects how the value is presented.
    pub kind: BadValueKind,
    /// The index of the value's row in the batch.
    pub row_index: usize,
    /// The index of the value's column in the batch.
    pub column_index: usize,
    /// The value as text, or `None` if it could not be read, for example because of its size.
    pub text: Option<String>,
    /// The part of the error message that follows the value, such as `is too long for CHAR(2)`.
    pub reason: String,
    /// The hint for preserving the value. `None` means that mapping the column to STRING preserves the value.
    pub hint: Option<&'static str>,
}

impl BadValue {
    /// Formats the value as the part of the error message that precedes `reason`. A long value is truncated.
    pub fn format_for_message(&self) -> String {
        let Some(text) = &self.text else {
            return "a value".into();
        };

        match text.char_indices().nth(MAX_QUOTED_CHARACTERS) {
            Some((end, _)) => format!("the value {:?}...", &text[..end]),
            None => format!("the value {text:?}"),
        }
    }
}
