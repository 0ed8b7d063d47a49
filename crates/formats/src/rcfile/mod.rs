//! Hive's RCFile, with the text cells of ColumnarSerDe or the binary cells of LazyBinaryColumnarSerDe.

mod lazy_binary;
pub mod reader;
mod row_group;
pub mod writer;

use crate::sequence::container::take_header_suffix;

/// The first bytes of an RCFile of version 1.
pub const MAGIC: &[u8] = b"RCF\x01";

const COLUMN_COUNT_KEY: &str = "hive.io.rcfile.column.number";
/// The metadata key for the calendar of a binary file that tdferry wrote. The timestamps of such a file are in UTC.
const BINARY_CALENDAR_KEY: &str = "tdferry.binary.calendar";
const HYBRID_CALENDAR_NAME: &str = "hybrid";

/// Returns the number of columns of a file whose `head` starts with [`MAGIC`].
pub fn parse_column_count(head: &[u8]) -> Option<usize> {
    let (&compression_flag, mut input) = head.get(MAGIC.len()..)?.split_first()?;
    let header = take_header_suffix(compression_flag != 0, &mut input)?;
    header.get_metadata(COLUMN_COUNT_KEY)?.parse().ok()
}
