//! The borrowed values that a cursor passes to an output buffer.

use rusqlite::types::Value;

use crate::error::Result;

/// One value of a result. Only Arrow tables produce `Decimal`, `Date` and `Timestamp`; SQLite returns those as text.
#[derive(Clone, Copy)]
pub enum CellValue<'a> {
    /// NULL.
    Null,
    /// An integer of any width.
    Integer(i64),
    /// A floating-point number.
    Float(f64),
    /// A character string, or the canonical text of another type.
    Text(&'a str),
    /// A byte string.
    Bytes(&'a [u8]),
    /// The number `unscaled` / 10^`scale`.
    Decimal {
        /// The unscaled integer value.
        unscaled: i128,
        /// The number of digits after the decimal point.
        scale: u8,
    },
    /// A date, in days since 1970-01-01.
    Date(i32),
    /// A timestamp, in microseconds since 1970-01-01.
    Timestamp(i64),
}

impl<'a> From<&'a Value> for CellValue<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Integer(integer) => Self::Integer(*integer),
            Value::Real(float) => Self::Float(*float),
            Value::Text(text) => Self::Text(text),
            Value::Blob(bytes) => Self::Bytes(bytes),
        }
    }
}

/// Receives the cells of one column in row order.
///
/// Producers are generic over the consumer, so that `consume_cell` is inlined into the loop for each column type.
pub trait CellConsumer {
    /// Processes the next row's cell.
    fn consume_cell(&mut self, cell: CellValue<'_>) -> Result<()>;
}
