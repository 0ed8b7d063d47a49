//! Converts source values to Arrow arrays of a Hive type, and validates each value.
//!
//! A value whose representation differs from the target's is converted through its exact text. So there is one strict
//! parser for each Hive type, and no table of type pairs.

mod builder;
mod parse;
mod spans;
#[cfg(test)]
mod tests;
mod text_rule;
mod utf16;
mod validity;
mod values;

pub use builder::ColumnBuilder;
pub use spans::TextSpan;

pub use crate::conversion_error::ConversionError;
