//! Supplies the pages of one row group to the library's Arrow decoder.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::Fields;
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ParquetRecordBatchReader, RowGroups},
        parquet_to_arrow_field_levels,
    },
    basic::Type as PhysicalType,
    column::page::{Page, PageIterator, PageReader},
    errors::Result as ParquetResult,
    file::metadata::{ParquetMetaData, RowGroupMetaData},
};
use tdferry_core::{InputFile, Result};

use super::{
    catch_panic::{catch_library_panic, run_callback},
    page_reader::{ChunkPageReader, FirstError},
};
use crate::decode::{MAX_BATCH_ROWS, input_stream::compute_column_read_size};

/// The maximum ratio of a batch's size to its target size, if every row repeats the longest dictionary entries.
const MAX_BATCH_GROWTH: usize = 32;
/// The approximate memory overhead of a decoded value, in addition to its encoded size.
const VALUE_OVERHEAD_BYTES: usize = 12;

/// The source of the pages of one row group.
pub struct RowGroupSource<'a> {
    file: &'a Arc<dyn InputFile>,
    file_metadata: &'a ParquetMetaData,
    row_group: &'a RowGroupMetaData,
    batch_bytes: usize,
    /// The readers whose first page has been peeked at, by leaf column index.
    opened_readers: RefCell<HashMap<usize, ChunkPageReader>>,
    first_error: FirstError,
}

impl<'a> RowGroupSource<'a> {
    pub fn new(
        file: &'a Arc<dyn InputFile>,
        file_metadata: &'a ParquetMetaData,
        row_group: &'a RowGroupMetaData,
        batch_bytes: usize,
    ) -> Self {
        let opened_readers = RefCell::default();
        Self { file, file_metadata, row_group, batch_bytes, opened_readers, first_error: FirstError::default() }
    }

    /// Returns the row count at which a batch of the fields at `sorted_field_indices` has the target size.
    pub fn choose_batch_rows(&self, sorted_field_indices: &[usize]) -> Result<usize> {
        let schema = self.file_metadata.file_metadata().schema_descr();
        let mut total_bytes = 0;
        let mut max_row_bytes = 0;

        for (leaf_index, chunk) in self.row_group.columns().iter().enumerate() {
            if sorted_field_indices.binary_search(&schema.get_column_root_idx(leaf_index)).is_ok() {
                let decoded_size = chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0));
                total_bytes += u128::from(decoded_size.unsigned_abs());
                max_row_bytes += self.measure_longest_entry(leaf_index)?;
            }
        }

        let average_row_bytes = (total_bytes / u128::from(self.row_group.num_rows().unsigned_abs().max(1))) as usize;
        let row_bytes = (average_row_bytes.saturating_add(VALUE_OVERHEAD_BYTES * sorted_field_indices.len()))
            .max(max_row_bytes / MAX_BATCH_GROWTH);
        Ok((self.batch_bytes / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS))
    }

    /// Opens a reader of the fields at `field_indices`. `arrow_fields` has the Arrow type of each field of the file.
    pub fn open_reader(
        &self,
        arrow_fields: &Fields,
        field_indices: &[usize],
        batch_rows: usize,
    ) -> Result<BatchReader> {
        let schema = self.file_metadata.file_metadata().schema_descr();
        let result = catch_library_panic(|| {
            let projection = ProjectionMask::roots(schema, field_indices.iter().copied());
            let levels = parquet_to_arrow_field_levels(schema, projection, Some(arrow_fields))?;
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, self, batch_rows, None)
        })?;

        let inner = result.map_err(|error| self.first_error.get_or_wrap_error(error))?;
        Ok(BatchReader { inner, first_error: self.first_error.clone() })
    }

    /// Returns the length of a column's longest dictionary entry, which any number of rows may repeat.
    fn measure_longest_entry(&self, leaf_index: usize) -> Result<usize> {
        let chunk = self.row_group.column(leaf_index);
        if chunk.column_type() != PhysicalType::BYTE_ARRAY {
            return Ok(chunk.column_descr().type_length().max(0) as usize);
        }

        let mut page_reader = self.take_page_reader(leaf_index)?;
        let mut max_length = 0;
        if let Some(Page::DictionaryPage { buf: entries, .. }) = page_reader.peek_first_page()? {
            let mut input = &entries[..];
            while let Some((&length_prefix, remaining)) = input.split_first_chunk() {
                let length = remaining.len().min(u32::from_le_bytes(length_prefix) as usize);
                max_length = max_length.max(length);
                input = &remaining[length..];
            }
        }

        self.opened_readers.borrow_mut().insert(leaf_index, page_reader);
        Ok(max_length)
    }

    fn take_page_reader(&self, leaf_index: usize) -> Result<ChunkPageReader> {
        if let Some(page_reader) = self.opened_readers.borrow_mut().remove(&leaf_index) {
            return Ok(page_reader);
        }

        // The library sums the declared sizes, which can overflow in a corrupt file.
        let total_bytes = catch_library_panic(|| self.row_group.compressed_size())?.unsigned_abs();
        let chunk = self.row_group.column(leaf_index);
        let read_size = compute_column_read_size(chunk.compressed_size().unsigned_abs(), total_bytes, self.batch_bytes);
        ChunkPageReader::new(self.file, chunk, read_size, self.first_error.clone())
    }
}

impl RowGroups for RowGroupSource<'_> {
    fn num_rows(&self) -> usize {
        self.row_group.num_rows() as usize
    }

    fn column_chunks(&self, leaf_index: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let page_reader =
            run_callback(|| self.take_page_reader(leaf_index).map_err(|error| self.first_error.record_error(error)))?;
        Ok(Box::new(SingleChunkIterator(Some(page_reader))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.row_group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file_metadata
    }
}

/// Decodes a subset of the fields of a row group.
pub struct BatchReader {
    inner: ParquetRecordBatchReader,
    first_error: FirstError,
}

impl BatchReader {
    /// Returns the next batch, or `None` at the end of the row group.
    pub fn read_batch(&mut self) -> Result<Option<RecordBatch>> {
        let result = catch_library_panic(|| self.inner.next())?;
        result.transpose().map_err(|error| self.first_error.get_or_wrap_error(error))
    }
}

/// Yields the page reader of a column's only chunk.
struct SingleChunkIterator(Option<ChunkPageReader>);

impl Iterator for SingleChunkIterator {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for SingleChunkIterator {}
