//! A reader and a writer of Apache ORC files with flat columns, implemented from the version 1 specification.

mod chunk;
pub mod reader;
pub mod schema;
mod tail;
pub mod writer;

use std::ops::Range;

/// The first bytes of a file, which the postscript repeats.
pub const MAGIC: &str = "ORC";

/// The timestamps that would be read back one second late.
///
/// ORC encodes a fractional second before 1970 relative to the following second, and has no negative zero.
pub const UNWRITABLE_MICROS: Range<i64> = -999_000..0;

/// The Unix time of the ORC epoch, 2015-01-01 00:00:00.
const ORC_EPOCH: i64 = 1_420_070_400;

/// The minimum run length that a run header can encode.
const MIN_RUN_LENGTH: usize = 3;

/// How the integers of a stream are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Signedness {
    /// Signed integers are stored in zigzag encoding.
    Signed,
    Unsigned,
}
