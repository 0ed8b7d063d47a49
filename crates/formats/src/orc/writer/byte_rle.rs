//! The run-length encoding of bytes, and of booleans that are packed into bytes.

use std::io;

use arrow_buffer::BooleanBuffer;
use orc_rust::proto::stream::Kind as StreamKind;

use super::stream::{ChunkCompressor, FinishedStream, PositionFormat, StreamWriter};
use crate::orc::MIN_RUN_LENGTH;

const MAX_RUN_LENGTH: usize = 130;
const MAX_LITERAL_COUNT: usize = 128;

/// Encodes a stream of bytes or bits, one row group at a time.
pub struct ByteRleEncoder {
    stream: StreamWriter,
    position_format: PositionFormat,
    pending_bytes: Vec<u8>,
    /// The number of high bits of the last pending byte that are in use, or zero if that byte is full.
    partial_bit_count: u8,
}

impl ByteRleEncoder {
    pub fn new(position_format: PositionFormat) -> Self {
        Self { stream: StreamWriter::default(), position_format, pending_bytes: Vec::new(), partial_bit_count: 0 }
    }

    pub fn write_bytes(&mut self, bytes: impl Iterator<Item = u8>) {
        self.pending_bytes.extend(bytes);
    }

    pub fn write_bits(&mut self, bits: &BooleanBuffer) {
        let words = bits.bit_chunks();
        for word in words.iter() {
            self.write_word(word, 64);
        }
        self.write_word(words.remainder_bits(), words.remainder_len());
    }

    pub fn write_set_bits(&mut self, bit_count: usize) {
        for _ in 0..bit_count / 64 {
            self.write_word(u64::MAX, 64);
        }
        self.write_word((1 << (bit_count % 64)) - 1, bit_count % 64);
    }

    pub fn start_row_group(&mut self, compressor: &mut ChunkCompressor) -> io::Result<()> {
        self.encode_pending_bytes(self.pending_bytes.len() - usize::from(self.partial_bit_count > 0));
        self.stream.start_row_group(self.partial_bit_count);
        self.stream.compress_full_chunks(compressor)
    }

    pub fn get_byte_size(&self) -> usize {
        self.stream.get_byte_size() + self.pending_bytes.len()
    }

    pub fn finish_stripe(&mut self, kind: StreamKind, compressor: &mut ChunkCompressor) -> io::Result<FinishedStream> {
        self.encode_pending_bytes(self.pending_bytes.len());
        self.partial_bit_count = 0;
        self.stream.finish_stripe(kind, self.position_format, compressor)
    }

    /// Appends the low `bit_count` bits of `word`. Arrow's bit order is LSB-first, and ORC's is MSB-first.
    fn write_word(&mut self, word: u64, bit_count: usize) {
        let partial_byte = if self.partial_bit_count > 0 { self.pending_bytes.pop().unwrap_or(0) } else { 0 };
        let bits = u128::from(partial_byte) << 120 | u128::from(word.reverse_bits()) << (64 - self.partial_bit_count);
        let total_bit_count = usize::from(self.partial_bit_count) + bit_count;

        self.pending_bytes.extend_from_slice(&bits.to_be_bytes()[..total_bit_count.div_ceil(8)]);
        self.partial_bit_count = (total_bit_count % 8) as u8;
    }

    /// Encodes the first `byte_count` pending bytes.
    fn encode_pending_bytes(&mut self, byte_count: usize) {
        let is_run_start = |[first, second, third]: &[u8; MIN_RUN_LENGTH]| (first ^ second) | (second ^ third) == 0;
        let output = &mut self.stream.buffer;
        let mut input = &self.pending_bytes[..byte_count];

        while let Some(run_start) = input.array_windows().position(is_run_start) {
            let (literals, run) = input.split_at(run_start);
            let run_length = run.iter().take(MAX_RUN_LENGTH).take_while(|&&byte| byte == run[0]).count();

            write_literals(literals, output);
            output.extend_from_slice(&[(run_length - MIN_RUN_LENGTH) as u8, run[0]]);
            input = &run[run_length..];
        }

        write_literals(input, output);
        self.pending_bytes.drain(..byte_count);
    }
}

/// Appends `literals` in groups, each prefixed with its negated length.
fn write_literals(literals: &[u8], output: &mut Vec<u8>) {
    for group in literals.chunks(MAX_LITERAL_COUNT) {
        output.push((group.len() as u8).wrapping_neg());
        output.extend_from_slice(group);
    }
}
