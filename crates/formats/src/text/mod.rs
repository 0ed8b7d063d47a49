//! Delimited text. The output is identical to Sqoop's wherever Sqoop's output round-trips.

pub mod reader;
pub mod writer;
