//! Hadoop's SequenceFile. Hive stores an empty key and the text of one row in each record.

pub mod container;
pub mod reader;
mod sqoop_record;
pub mod writer;

use container::{SYNC_ESCAPE, SYNC_MARKER, take_header_suffix};

use crate::{
    compression::decompress::decompress_stream_prefix,
    primitives::writable::{take_fixed_length, take_length, take_length_prefixed, write_length_prefixed},
};

/// The first bytes of a SequenceFile of version 6.
pub const MAGIC: &[u8] = b"SEQ\x06";

const BYTES_WRITABLE_CLASS: &str = "org.apache.hadoop.io.BytesWritable";
const TEXT_CLASS: &str = "org.apache.hadoop.io.Text";

/// Returns the start of the header of a file with Hive's key and value classes, up to the compression flags.
pub fn build_hive_header_prefix() -> Vec<u8> {
    build_header_prefix(BYTES_WRITABLE_CLASS, TEXT_CLASS)
}

fn build_header_prefix(key_class: &str, value_class: &str) -> Vec<u8> {
    let mut header = MAGIC.to_vec();
    write_length_prefixed(key_class.as_bytes(), &mut header);
    write_length_prefixed(value_class.as_bytes(), &mut header);
    header
}

/// Returns the first row of a file whose `head` starts with Hive's header, or `None` if no row can be read.
pub fn parse_first_row(head: &[u8]) -> Option<Vec<u8>> {
    let (&[compression_flag, block_flag], mut input) =
        head.get(build_hive_header_prefix().len()..)?.split_first_chunk()?;
    let codec = take_header_suffix(compression_flag != 0, &mut input)?.codec;
    if let Some(after_escape) = input.strip_prefix(&SYNC_ESCAPE) {
        input = after_escape.get(SYNC_MARKER.len()..)?;
    }

    let stored_values = if block_flag == 0 {
        let record_length = take_fixed_length(&mut input)?;
        let key_length = take_fixed_length(&mut input)?;
        input.get(key_length..record_length)?
    } else {
        let _record_count = take_length(&mut input)?;
        let _key_lengths = take_length_prefixed(&mut input)?;
        let _keys = take_length_prefixed(&mut input)?;
        let _value_lengths = take_length_prefixed(&mut input)?;
        take_length_prefixed(&mut input)?
    };

    let values = decompress_stream_prefix(codec, stored_values).ok()?;
    take_length_prefixed(&mut &values[..]).map(Vec::from)
}
