//! Typed access to the values of an Arrow array.

use arrow_array::{
    Array, BinaryArray, BooleanArray, StringArray,
    cast::AsArray,
    types::{
        Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
        TimestampMicrosecondType,
    },
};

use super::{
    buffer::{RenderBuffer, append_rendered},
    datetime::{render_date, render_timestamp},
    number::{append_boolean, append_float, append_hex, render_decimal},
};
use crate::hive_type::HiveType;

/// A column of a batch that is downcast once, so that its values can be rendered without further type checks.
pub enum ColumnView<'a> {
    /// The values of a BOOLEAN column.
    Boolean(&'a BooleanArray),
    /// The values of a TINYINT column.
    TinyInt(&'a [i8]),
    /// The values of a SMALLINT column.
    SmallInt(&'a [i16]),
    /// The values of an INT column.
    Int(&'a [i32]),
    /// The values of a BIGINT column.
    BigInt(&'a [i64]),
    /// The values of a FLOAT column.
    Float(&'a [f32]),
    /// The values of a DOUBLE column.
    Double(&'a [f64]),
    /// The unscaled values of a DECIMAL column, and their scale.
    Decimal(&'a [i128], u8),
    /// The values of a CHAR, VARCHAR or STRING column.
    Text(&'a StringArray),
    /// The values of a BINARY column.
    Binary(&'a BinaryArray),
    /// The values of a DATE column, in days since 1970.
    Date(&'a [i32]),
    /// The values of a TIMESTAMP column, in microseconds since 1970.
    Timestamp(&'a [i64]),
}

impl<'a> ColumnView<'a> {
    /// Creates a view of `array`. Panics unless `array` has the Arrow type of `hive_type`.
    pub fn new(array: &'a dyn Array, hive_type: HiveType) -> Self {
        match hive_type {
            HiveType::Boolean => Self::Boolean(array.as_boolean()),
            HiveType::TinyInt => Self::TinyInt(array.as_primitive::<Int8Type>().values()),
            HiveType::SmallInt => Self::SmallInt(array.as_primitive::<Int16Type>().values()),
            HiveType::Int => Self::Int(array.as_primitive::<Int32Type>().values()),
            HiveType::BigInt => Self::BigInt(array.as_primitive::<Int64Type>().values()),
            HiveType::Float => Self::Float(array.as_primitive::<Float32Type>().values()),
            HiveType::Double => Self::Double(array.as_primitive::<Float64Type>().values()),
            HiveType::Decimal { scale, .. } => Self::Decimal(array.as_primitive::<Decimal128Type>().values(), scale),
            HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String => Self::Text(array.as_string()),
            HiveType::Binary => Self::Binary(array.as_binary()),
            HiveType::Date => Self::Date(array.as_primitive::<Date32Type>().values()),
            HiveType::Timestamp => Self::Timestamp(array.as_primitive::<TimestampMicrosecondType>().values()),
        }
    }

    /// Passes `visitor` a renderer for the column's type. The visitor must not render a NULL value.
    #[inline(always)]
    pub fn accept_visitor(&self, visitor: impl ColumnVisitor) {
        match *self {
            Self::Boolean(values) => visitor.visit_unbounded(|row, output| append_boolean(values.value(row), output)),
            Self::TinyInt(values) => visitor.visit_bounded(|row, buffer| render_decimal(values[row].into(), 0, buffer)),
            Self::SmallInt(values) => {
                visitor.visit_bounded(|row, buffer| render_decimal(values[row].into(), 0, buffer))
            }
            Self::Int(values) => visitor.visit_bounded(|row, buffer| render_decimal(values[row].into(), 0, buffer)),
            Self::BigInt(values) => visitor.visit_bounded(|row, buffer| render_decimal(values[row].into(), 0, buffer)),
            Self::Float(values) => visitor.visit_unbounded(|row, output| append_float(values[row], output)),
            Self::Double(values) => visitor.visit_unbounded(|row, output| append_float(values[row], output)),
            Self::Decimal(values, scale) => {
                visitor.visit_bounded(|row, buffer| render_decimal(values[row], scale, buffer))
            }
            Self::Text(values) => visitor.visit_text(values.value_offsets(), values.value_data()),
            Self::Binary(values) => visitor.visit_unbounded(|row, output| append_hex(values.value(row), output)),
            Self::Date(values) => visitor.visit_bounded(|row, buffer| render_date(values[row], buffer)),
            Self::Timestamp(values) => visitor.visit_bounded(|row, buffer| render_timestamp(values[row], buffer)),
        }
    }

    /// Appends the text of the value at `row_index`, which must not be NULL.
    #[inline]
    pub fn append_value(&self, row_index: usize, output: &mut Vec<u8>) {
        self.accept_visitor(SingleValueVisitor { row_index, output });
    }

    /// Like `append_value`, but without the trailing zeros of a fraction. Used for bloom filters and partition names.
    pub fn append_normalized_value(&self, row_index: usize, output: &mut Vec<u8>) {
        self.append_value(row_index, output);

        if matches!(self, Self::Decimal(_, 1..) | Self::Timestamp(_)) {
            while output.ends_with(b"0") {
                output.pop();
            }
            output.pop_if(|byte| *byte == b'.');
        }
    }

    /// Returns the text of the value at `row_index`, which must not be NULL.
    pub fn format_value(&self, row_index: usize) -> String {
        let mut text = Vec::new();
        self.append_value(row_index, &mut text);

        String::from_utf8_lossy(&text).into_owned()
    }
}

/// A loop over the values of a column. It is a trait so that the loop is monomorphized for each column type.
pub trait ColumnVisitor {
    /// Visits values whose text fits a fixed-size buffer. `render` writes the text of the given row at the start of
    /// the buffer, and returns its length.
    fn visit_bounded(self, render: impl Fn(usize, &mut RenderBuffer) -> usize);

    /// Visits values whose text may have any length. `render` appends the text of the given row to the vector.
    fn visit_unbounded(self, render: impl Fn(usize, &mut Vec<u8>));

    /// Visits values that are already text. `offsets` delimit them in `data`.
    fn visit_text(self, offsets: &[i32], data: &[u8]);
}

/// Appends the text of the value at `row_index` to `output`.
struct SingleValueVisitor<'a> {
    row_index: usize,
    output: &'a mut Vec<u8>,
}

impl ColumnVisitor for SingleValueVisitor<'_> {
    fn visit_bounded(self, render: impl Fn(usize, &mut RenderBuffer) -> usize) {
        append_rendered(self.output, |buffer| render(self.row_index, buffer));
    }

    fn visit_unbounded(self, render: impl Fn(usize, &mut Vec<u8>)) {
        render(self.row_index, self.output);
    }

    fn visit_text(self, offsets: &[i32], data: &[u8]) {
        let start = offsets[self.row_index] as usize;
        let end = offsets[self.row_index + 1] as usize;

        self.output.extend_from_slice(&data[start..end]);
    }
}
