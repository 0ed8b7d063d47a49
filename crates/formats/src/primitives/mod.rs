//! Low-level encodings that the readers and writers of several formats share.

pub mod non_null_values;
pub mod time_units;
pub mod varint;
pub mod writable;
