//! The header suffix and the sync markers, which SequenceFile and RCFile share.

use std::ops::Range;

use tdferry_core::Result;

use crate::{
    compression::codec::Codec,
    decode::{error::build_unsupported_codec_error, input_stream::InputStream},
    primitives::writable::{take_fixed_length, take_length_prefixed, write_length_prefixed},
};

/// The sync marker of every written file.
///
/// It is constant so that the output is deterministic, and it is invalid UTF-8 so that no text row contains it.
pub const SYNC_MARKER: [u8; 16] = *b"\xfftdferry\xfe\xc0\x93\x5a\xf8\x1d\xc1\xf7";
/// The value in the record length field that indicates that a sync marker follows.
pub const SYNC_ESCAPE: [u8; 4] = (-1i32).to_be_bytes();

/// Appends the escape and the sync marker.
pub fn write_escaped_sync_marker(output: &mut Vec<u8>) {
    output.extend(SYNC_ESCAPE);
    output.extend(SYNC_MARKER);
}

/// Appends the codec class if there is one, the key-value `metadata` and the sync marker.
pub fn write_header_suffix(codec: Codec, metadata: &[(&str, &str)], output: &mut Vec<u8>) {
    if codec != Codec::None {
        write_length_prefixed(codec.to_hadoop_class().as_bytes(), output);
    }

    output.extend((metadata.len() as u32).to_be_bytes());
    for (key, value) in metadata {
        write_length_prefixed(key.as_bytes(), output);
        write_length_prefixed(value.as_bytes(), output);
    }
    output.extend(SYNC_MARKER);
}

/// Consumes the header suffix from an in-memory prefix of a file. Returns `None` if the suffix is invalid or truncated.
pub fn take_header_suffix(is_compressed: bool, input: &mut &[u8]) -> Option<ContainerHeader> {
    let codec =
        if is_compressed { str::from_utf8(take_length_prefixed(input)?).ok()?.parse().ok()? } else { Codec::None };

    let mut metadata = Vec::new();
    for _ in 0..take_fixed_length(input)? {
        let key = String::from_utf8_lossy(take_length_prefixed(input)?).into_owned();
        let value = String::from_utf8_lossy(take_length_prefixed(input)?).into_owned();
        metadata.push((key, value));
    }

    let escaped_sync_marker = [&SYNC_ESCAPE, input.split_off(..SYNC_MARKER.len())?].concat();
    Some(ContainerHeader { codec, metadata, escaped_sync_marker })
}

/// The contents of the header suffix of an existing file.
pub struct ContainerHeader {
    pub codec: Codec,
    metadata: Vec<(String, String)>,
    /// [`SYNC_ESCAPE`] followed by the file's sync marker.
    pub escaped_sync_marker: Vec<u8>,
}

impl ContainerHeader {
    /// Reads the header suffix from `stream`.
    pub fn read_from(stream: &mut InputStream, is_compressed: bool) -> Result<Self> {
        let codec = if is_compressed {
            let class_name = read_string(stream)?;
            class_name.parse().map_err(|_| build_unsupported_codec_error(format!("{class_name:?}")))?
        } else {
            Codec::None
        };

        let mut metadata = Vec::new();
        for _ in 0..stream.read_fixed_length()? {
            let key = read_string(stream)?;
            metadata.push((key, read_string(stream)?));
        }

        let escaped_sync_marker = [&SYNC_ESCAPE, stream.read_bytes(SYNC_MARKER.len())?].concat();
        Ok(Self { codec, metadata, escaped_sync_marker })
    }

    /// Returns the first metadata value for `key`.
    pub fn get_metadata(&self, key: &str) -> Option<&str> {
        self.metadata.iter().find(|(entry_key, _)| entry_key == key).map(|(_, value)| value.as_str())
    }

    /// Calls `read_record` at the start of each record of the split `byte_range`, and returns the range that was read.
    ///
    /// A record belongs to the split in which the preceding sync marker starts. The records before the first marker
    /// belong to the first split. `stream` must be at the end of the header.
    pub fn for_each_record(
        &self,
        stream: &mut InputStream,
        byte_range: &Range<u64>,
        mut read_record: impl FnMut(&mut InputStream) -> Result<()>,
    ) -> Result<Range<u64>> {
        if byte_range.start > 0 {
            stream.seek_marker(&self.escaped_sync_marker, byte_range.start)?;
        }
        let start_offset = stream.position();

        while !stream.is_at_end() {
            if !is_at_sync_escape(stream)? {
                read_record(stream)?;
            } else if stream.position() < byte_range.end {
                stream.expect_marker(&self.escaped_sync_marker)?;
            } else {
                break;
            }
        }
        Ok(start_offset..stream.position())
    }
}

/// Returns true if the next bytes of `stream` are [`SYNC_ESCAPE`].
#[inline]
pub fn is_at_sync_escape(stream: &mut InputStream) -> Result<bool> {
    Ok(stream.peek_bytes(SYNC_ESCAPE.len())?.starts_with(&SYNC_ESCAPE))
}

/// Reads a length-prefixed string, and replaces invalid UTF-8.
pub fn read_string(stream: &mut InputStream) -> Result<String> {
    Ok(String::from_utf8_lossy(stream.read_length_prefixed()?).into_owned())
}
