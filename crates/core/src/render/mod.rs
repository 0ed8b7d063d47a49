//! Renders values as text in Java's formats, which Sqoop writes and Hive reads.

mod buffer;
mod column_view;
mod datetime;
mod number;
#[cfg(test)]
mod tests;

pub use buffer::RenderBuffer;
pub use column_view::{ColumnView, ColumnVisitor};
pub(crate) use datetime::append_date_fields;
pub use datetime::append_timestamp;
pub(crate) use number::{append_boolean, append_float, append_hex};
pub use number::{append_decimal, append_integer};
