//! Decodes the run-length encoding of bytes, and of booleans that are packed into bytes.

use arrow_buffer::BooleanBuffer;
use tdferry_core::Result;

use super::stream::StreamReader;
use crate::orc::MIN_RUN_LENGTH;

/// Decodes a stream of bytes or bits.
pub struct ByteRleDecoder<'a> {
    stream: StreamReader<'a>,
    decoded_bytes: Vec<u8>,
    consumed_bits: usize,
}

impl<'a> ByteRleDecoder<'a> {
    pub fn new(stream: StreamReader<'a>) -> Self {
        Self { stream, decoded_bytes: Vec::new(), consumed_bits: 0 }
    }

    pub fn read_bytes(&mut self, byte_count: usize) -> Result<&[u8]> {
        self.decode_lookahead_bytes(8 * byte_count)?;
        self.consumed_bits = 8 * byte_count;
        Ok(&self.decoded_bytes[..byte_count])
    }

    /// Returns the next `bit_count` bits without consuming them.
    pub fn peek_bits(&mut self, bit_count: usize) -> Result<BooleanBuffer> {
        // ORC's bit order is MSB-first, and Arrow's is LSB-first.
        let bitmap: Vec<_> = self.decode_lookahead_bytes(bit_count)?.iter().map(|byte| byte.reverse_bits()).collect();
        Ok(BooleanBuffer::new(bitmap.into(), self.consumed_bits, bit_count))
    }

    pub fn read_bits(&mut self, bit_count: usize) -> Result<BooleanBuffer> {
        let bits = self.peek_bits(bit_count)?;
        self.consumed_bits += bit_count;
        Ok(bits)
    }

    /// Discards the consumed bytes, and returns the bytes that contain the next `bit_count` bits.
    fn decode_lookahead_bytes(&mut self, bit_count: usize) -> Result<&[u8]> {
        self.decoded_bytes.drain(..self.consumed_bits / 8);
        self.consumed_bits %= 8;
        let byte_count = (self.consumed_bits + bit_count).div_ceil(8);

        while self.decoded_bytes.len() < byte_count {
            let header = self.stream.read_bytes(1)?[0].cast_signed();
            if header >= 0 {
                let value = self.stream.read_bytes(1)?[0];
                self.decoded_bytes.resize(self.decoded_bytes.len() + header as usize + MIN_RUN_LENGTH, value);
            } else {
                self.decoded_bytes.extend_from_slice(self.stream.read_bytes(header.unsigned_abs().into())?);
            }
        }
        Ok(&self.decoded_bytes[..byte_count])
    }
}
