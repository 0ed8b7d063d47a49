//! The record that the log stores for one request.
//!
//! | Part    | Bytes | Content                                              |
//! |---------|-------|------------------------------------------------------|
//! | Header  | 4     | The length of the payload                            |
//! |         | 4     | The CRC-32 of the payload                            |
//! | Payload | 8     | The arrival time                                     |
//! |         | 16    | The UUID of the first message                        |
//! |         | rest  | The messages, each of them terminated by a line feed |
//!
//! Numbers are little-endian.

use std::ops::Range;

use tdferry_engine::mapping::json::JsonMessage;
use uuid::Uuid;

/// The size of the fields that precede the messages in a payload.
pub const PAYLOAD_PREFIX_BYTES: usize = size_of::<i64>() + size_of::<u128>();

/// The fields that precede a payload.
pub struct FrameHeader {
    /// The length of the payload in bytes.
    pub payload_length: u32,
    /// The CRC-32 of the payload.
    pub checksum: u32,
}

impl FrameHeader {
    /// The encoded size of a header.
    pub const BYTES: usize = 8;

    /// Decodes a header.
    pub fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let (fields, _) = bytes.as_chunks();

        Self { payload_length: u32::from_le_bytes(fields[0]), checksum: u32::from_le_bytes(fields[1]) }
    }

    fn write_to(&self, buffer: &mut [u8]) {
        buffer.copy_from_slice([self.payload_length.to_le_bytes(), self.checksum.to_le_bytes()].as_flattened());
    }
}

/// The messages of one request.
#[derive(Debug, PartialEq, Eq)]
pub struct Frame {
    /// Microseconds since the Unix epoch.
    arrival_time: i64,
    first_uuid: u128,
    /// The messages, each terminated by a line feed.
    pub lines: String,
}

impl Frame {
    /// Creates a frame for `lines`, with the current time and a random UUID.
    pub fn new(lines: String) -> Self {
        Self { arrival_time: JsonMessage::get_current_time(), first_uuid: Uuid::new_v4().as_u128(), lines }
    }

    /// Iterates over all messages.
    pub fn iter_messages<'a>(&'a self, source_id: &'a str) -> impl Iterator<Item = JsonMessage<'a>> {
        self.iter_messages_in(source_id, 0..self.lines.len())
    }

    /// Iterates over the messages in `byte_range` of [`Self::lines`].
    ///
    /// A message's UUID is derived from the index of its first byte, so every read returns the same UUID.
    pub fn iter_messages_in<'a>(
        &'a self,
        source_id: &'a str,
        byte_range: Range<usize>,
    ) -> impl Iterator<Item = JsonMessage<'a>> {
        let mut line_start = byte_range.start;

        memchr::memchr_iter(b'\n', self.lines[byte_range.clone()].as_bytes()).map(move |index_in_range| {
            let line_end = byte_range.start + index_in_range;
            let uuid = Uuid::from_u128(self.first_uuid ^ line_start as u128);
            let data = &self.lines[line_start..line_end];
            line_start = line_end + 1;

            JsonMessage { uuid, source_id: source_id.into(), time: self.arrival_time, data }
        })
    }

    /// Returns the length of the result of [`Self::encode_frame`].
    pub fn encoded_len(&self) -> u64 {
        (FrameHeader::BYTES + PAYLOAD_PREFIX_BYTES + self.lines.len()) as u64
    }

    /// Returns the header followed by the payload.
    pub fn encode_frame(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.encoded_len() as usize);
        bytes.resize(FrameHeader::BYTES, 0);
        bytes.extend_from_slice(&self.arrival_time.to_le_bytes());
        bytes.extend_from_slice(&self.first_uuid.to_le_bytes());
        bytes.extend_from_slice(self.lines.as_bytes());

        let (header_bytes, payload) = bytes.split_at_mut(FrameHeader::BYTES);
        FrameHeader { payload_length: payload.len() as u32, checksum: crc32fast::hash(payload) }.write_to(header_bytes);
        bytes
    }

    /// Decodes `payload`. Returns `None` if it is malformed or does not match the checksum in `header`.
    pub fn decode_frame(header: &FrameHeader, payload: &[u8]) -> Option<Self> {
        if crc32fast::hash(payload) != header.checksum {
            return None;
        }

        let (time_bytes, remainder) = payload.split_first_chunk()?;
        let (uuid_bytes, line_bytes) = remainder.split_first_chunk()?;
        Some(Self {
            arrival_time: i64::from_le_bytes(*time_bytes),
            first_uuid: u128::from_le_bytes(*uuid_bytes),
            lines: str::from_utf8(line_bytes).ok()?.to_owned(),
        })
    }
}
