//! Avro object container files, with the schema that Hive's AvroSerDe derives for a table.

pub mod reader;
pub mod schema;
pub mod writer;

use serde_json::Value;

use crate::primitives::varint;

/// The first bytes of an object container file.
pub const MAGIC: &[u8] = b"Obj\x01";

const SCHEMA_KEY: &str = "avro.schema";
const CODEC_KEY: &str = "avro.codec";
/// The metadata keys for the time zone and calendar with which Hive converted dates and timestamps.
const TIME_ZONE_KEY: &str = "writer.time.zone";
const PROLEPTIC_KEY: &str = "writer.proleptic";
const LEGACY_ZONE_KEY: &str = "writer.zone.conversion.legacy";

/// Returns the schema of a file whose `head` starts with [`MAGIC`].
pub fn parse_header_schema(head: &[u8]) -> Option<Value> {
    let mut input = head.get(MAGIC.len()..)?;
    let entry_count = varint::take_signed(&mut input)?;
    if entry_count < 0 {
        let _block_size = varint::take_signed(&mut input)?;
    }

    for _ in 0..entry_count.unsigned_abs() {
        let key = take_bytes(&mut input)?;
        let value = take_bytes(&mut input)?;
        if key == SCHEMA_KEY.as_bytes() {
            return serde_json::from_slice(value).ok();
        }
    }
    None
}

/// Consumes an Avro `bytes` or `string` value from the front of `input`.
#[inline]
fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(varint::take_signed(input)?).ok()?;
    input.split_off(..length)
}
