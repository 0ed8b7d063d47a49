//! The dictionary of a string column in one stripe.

use tdferry_core::Result;

use super::{integer_rle::IntegerRleDecoder, stream::StreamReader};
use crate::{
    compression::decompress::MAX_BLOCK_BYTES,
    decode::{
        column_builder::COPY_PADDING_BYTES,
        error::{build_corruption_error, build_size_limit_error, build_truncated_column_error},
    },
};

/// The number of entry lengths that are decoded at once.
const LENGTH_BATCH_SIZE: usize = 4096;
/// The limit on empty entries. Empty entries occupy no bytes, so a corrupt entry count could otherwise exhaust memory.
const MAX_EMPTY_ENTRY_COUNT: usize = 4096;

#[derive(Clone, Copy, Default)]
struct EntrySpan {
    start: u32,
    length: u32,
}

/// The decoded entries of a dictionary.
pub struct StripeDictionary {
    /// The concatenated entries, followed by [`COPY_PADDING_BYTES`] of padding.
    bytes: Vec<u8>,
    entries: Vec<EntrySpan>,
    pub max_entry_length: usize,
}

impl StripeDictionary {
    pub fn read_from(
        mut data: StreamReader<'_>,
        mut lengths: IntegerRleDecoder<'_>,
        entry_count: usize,
    ) -> Result<Self> {
        let mut bytes = data.read_to_vec(MAX_BLOCK_BYTES + 1)?;
        if bytes.len() > MAX_BLOCK_BYTES {
            return Err(build_size_limit_error("a dictionary"));
        }

        let mut entries = Vec::new();
        let mut start = 0;
        let mut empty_entry_count = 0;
        while entries.len() < entry_count {
            for &stored_length in lengths.read_values((entry_count - entries.len()).min(LENGTH_BATCH_SIZE))? {
                let length = (u32::try_from(stored_length).ok())
                    .filter(|&length| length as usize <= bytes.len() - start as usize)
                    .ok_or_else(build_truncated_column_error)?;
                entries.push(EntrySpan { start, length });
                start += length;
                empty_entry_count += usize::from(length == 0);
            }

            if empty_entry_count > MAX_EMPTY_ENTRY_COUNT {
                return Err(build_corruption_error(format!(
                    "a dictionary has duplicate entries: more than {MAX_EMPTY_ENTRY_COUNT} entries are empty"
                )));
            }
        }

        bytes.extend([0; COPY_PADDING_BYTES]);
        let max_entry_length = entries.iter().map(|entry| entry.length).max().unwrap_or(0) as usize;
        Ok(Self { bytes, entries, max_entry_length })
    }

    /// Returns the length of the entry with `id`, or 0 if there is none.
    #[inline]
    pub fn get_entry_length(&self, id: i64) -> u32 {
        self.get_entry_span(id).length
    }

    /// Concatenates the entries with `ids`, whose lengths sum to `total_length`.
    pub fn concatenate_entries(&self, ids: &[i64], total_length: usize) -> Result<Vec<u8>> {
        // A fold without an early exit is vectorized.
        if ids.iter().fold(false, |has_invalid_id, &id| has_invalid_id | (id as usize >= self.entries.len())) {
            let entry_count = self.entries.len();
            return Err(build_corruption_error(format!("a dictionary index is out of range 0..{entry_count}")));
        }

        let mut output = Vec::with_capacity(total_length + COPY_PADDING_BYTES);
        for entry in ids.iter().map(|&id| self.get_entry_span(id)) {
            let length = entry.length as usize;
            let source = &self.bytes[entry.start as usize..];
            let end = output.len() + length;

            match source.first_chunk::<COPY_PADDING_BYTES>() {
                Some(window) if length <= COPY_PADDING_BYTES => output.extend_from_slice(window),
                _ => output.extend_from_slice(&source[..length]),
            }
            output.truncate(end);
        }
        Ok(output)
    }

    #[inline]
    fn get_entry_span(&self, id: i64) -> EntrySpan {
        self.entries.get(id as usize).copied().unwrap_or_default()
    }
}
