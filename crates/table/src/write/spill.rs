//! A temporary file on the local disk that stores rows until their partition's data file is written.
//!
//! The file is anonymous, so it is deleted when the process exits. It is row-oriented, because each of thousands of
//! partitions may receive only a few rows at a time.
//!
//! The file is a sequence of blocks. A block contains length-prefixed rows and is followed by a link: the offset
//! and length of the previous block of the same partition. Only the position of each partition's last block is kept in
//! memory.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use arrow_array::RecordBatch;
use arrow_row::{Row, RowConverter, Rows, SortField};
use arrow_schema::{ArrowError, SchemaRef};
use rustix::fs::{FallocateFlags, fallocate};
use tdferry_core::{Context, Error, Result};

/// The approximate number of bytes that are written, or decoded into a batch, at once.
const TARGET_BLOCK_BYTES: usize = 1 << 20;
const LINK_BYTES: usize = 16;
/// The disk space of a block is released after reading only if the block is longer than this.
const HOLE_PUNCH_THRESHOLD_BYTES: u64 = 256 << 10;

/// The spill file that all mappers of a job share.
pub struct SpillFile {
    file: File,
    /// The offset at which the next block is written.
    end_offset: AtomicU64,
    /// The directory that contains the file, for messages.
    directory: PathBuf,
    schema: SchemaRef,
    converter: RowConverter,
}

/// A linked list of blocks that contains a subset of the rows of one partition.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct BlockChain {
    last_block: Block,
    /// The total length of the blocks.
    pub byte_count: u64,
}

/// The position of a block, without its link. A length of 0 ends a chain.
#[derive(Debug, Clone, Copy, Default)]
struct Block {
    offset: u64,
    length: u64,
}

impl Block {
    fn to_link(self) -> [u8; LINK_BYTES] {
        (u128::from(self.length) << u64::BITS | u128::from(self.offset)).to_le_bytes()
    }

    fn from_link(link: [u8; LINK_BYTES]) -> Self {
        let bits = u128::from_le_bytes(link);

        Self { offset: bits as u64, length: (bits >> u64::BITS) as u64 }
    }
}

impl SpillFile {
    /// Creates an empty spill file in `directory` for rows with `schema`.
    pub fn new(directory: &Path, schema: SchemaRef) -> Result<Self> {
        let file = tempfile::tempfile_in(directory).map_err(|error| build_write_error(directory, error))?;
        let sort_fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone())).collect();
        let converter = RowConverter::new(sort_fields).map_err(build_conversion_error)?;

        Ok(Self { file, end_offset: AtomicU64::new(0), directory: directory.into(), schema, converter })
    }

    /// Converts `batch` to the row format of the file.
    pub(super) fn encode_rows(&self, batch: &RecordBatch) -> Result<Rows> {
        self.converter.convert_columns(batch.columns()).map_err(build_conversion_error)
    }

    /// Appends `rows` to `chain`. `block_buffer` is scratch space that the caller reuses across calls.
    pub(super) fn append_rows<'r>(
        &self,
        chain: &mut BlockChain,
        rows: impl Iterator<Item = Row<'r>>,
        block_buffer: &mut Vec<u8>,
    ) -> Result<()> {
        let mut rows = rows.peekable();

        while rows.peek().is_some() {
            block_buffer.clear();
            while let Some(row) = rows.next_if(|_| block_buffer.len() < TARGET_BLOCK_BYTES) {
                block_buffer.extend(row.data().len().to_le_bytes());
                block_buffer.extend_from_slice(row.data());
            }
            let length = block_buffer.len() as u64;
            block_buffer.extend(chain.last_block.to_link());

            let offset = self.end_offset.fetch_add(block_buffer.len() as u64, Relaxed);
            self.file.write_all_at(block_buffer, offset).map_err(|error| build_write_error(&self.directory, error))?;
            *chain = BlockChain { last_block: Block { offset, length }, byte_count: chain.byte_count + length };
        }
        Ok(())
    }

    /// Passes the rows of `chains` to `consume_batch` in append order, and releases their disk space.
    pub(super) fn drain_chains(
        &self,
        chains: &[BlockChain],
        mut consume_batch: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut pending_blocks = self.list_blocks_in_reverse(chains)?;
        let mut row_bytes = Vec::new();

        while let Some(Block { offset, length }) = pending_blocks.pop() {
            let start_index = row_bytes.len();
            row_bytes.resize(start_index + length as usize, 0);
            self.read_exact_at(&mut row_bytes[start_index..], offset)?;

            if length > HOLE_PUNCH_THRESHOLD_BYTES {
                // If the file system cannot punch holes, the space is released when the file is closed.
                let _ = fallocate(&self.file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, length);
            }

            if row_bytes.len() >= TARGET_BLOCK_BYTES || pending_blocks.is_empty() {
                consume_batch(self.decode_rows(&row_bytes)?)?;
                row_bytes.clear();
            }
        }
        Ok(())
    }

    /// Follows the links of `chains`, and returns their blocks from the last to the first.
    fn list_blocks_in_reverse(&self, chains: &[BlockChain]) -> Result<Vec<Block>> {
        let mut blocks = Vec::new();

        for chain in chains.iter().rev() {
            let mut block = chain.last_block;
            while block.length > 0 {
                let mut link = [0; LINK_BYTES];
                self.read_exact_at(&mut link, block.offset + block.length)?;

                blocks.push(block);
                block = Block::from_link(link);
            }
        }
        Ok(blocks)
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.file
            .read_exact_at(buffer, offset)
            .context(|| format!("cannot read the spill file in {}", self.directory.display()))
    }

    fn decode_rows(&self, mut row_bytes: &[u8]) -> Result<RecordBatch> {
        let parser = self.converter.parser();
        let mut rows = Vec::new();

        while let Some((&length_bytes, after_length)) = row_bytes.split_first_chunk() {
            let (row, after_row) = after_length.split_at(usize::from_le_bytes(length_bytes));
            rows.push(parser.parse(row));
            row_bytes = after_row;
        }

        let columns = self.converter.convert_rows(rows).map_err(build_conversion_error)?;
        RecordBatch::try_new(self.schema.clone(), columns).map_err(build_conversion_error)
    }
}

fn build_write_error(directory: &Path, error: io::Error) -> Error {
    Error::new_failed(format!("cannot write the spill file for partitioned rows in {}: {error}", directory.display()))
        .with_hint("Set --temp-dir to a directory with free space for about the table's uncompressed size.")
        .with_source(error)
}

fn build_conversion_error(error: ArrowError) -> Error {
    Error::new_failed(format!("cannot convert rows to or from the spill file format: {error}")).with_source(error)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Float64Array, StringArray};
    use arrow_select::concat::concat_batches;
    use proptest::prelude::*;

    use super::*;

    /// A nullable string and the bits of a float.
    type TestRow = (Option<String>, u64);

    fn build_batch<'a>(rows: impl Iterator<Item = &'a TestRow> + Clone) -> RecordBatch {
        let texts: ArrayRef = Arc::new(StringArray::from_iter(rows.clone().map(|(text, _)| text.as_ref())));
        let floats: ArrayRef = Arc::new(Float64Array::from_iter_values(rows.map(|(_, bits)| f64::from_bits(*bits))));

        RecordBatch::try_from_iter_with_nullable([("text", texts, true), ("float", floats, true)]).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(24))]

        #[test]
        fn interleaved_chains_are_drained_completely_and_in_order(mut appends: Vec<(bool, Vec<TestRow>)>) {
            let large_row = (Some("x".repeat(TARGET_BLOCK_BYTES / 2)), (-0f64).to_bits());
            appends.push((false, vec![large_row; 5]));

            let schema = build_batch([].iter()).schema();
            let spill_file = SpillFile::new(&std::env::temp_dir(), schema.clone()).unwrap();
            let mut chains = [BlockChain::default(); 2];
            for (is_second_chain, rows) in &appends {
                let encoded_rows = spill_file.encode_rows(&build_batch(rows.iter())).unwrap();
                let chain = &mut chains[usize::from(*is_second_chain)];
                spill_file.append_rows(chain, encoded_rows.iter(), &mut Vec::new()).unwrap();
            }

            let mut drained_batches = Vec::new();
            let collect_batch = |batch| {
                drained_batches.push(batch);
                Ok(())
            };
            spill_file.drain_chains(&chains, collect_batch).unwrap();

            appends.sort_by_key(|(is_second_chain, _)| *is_second_chain);
            let expected_batch = build_batch(appends.iter().flat_map(|(_, rows)| rows));
            prop_assert!(concat_batches(&schema, &drained_batches).unwrap() == expected_batch);
        }
    }
}
