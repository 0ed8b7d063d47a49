//! Buffers the pages of one column of the current row group.

use arrow_array::Array;
use arrow_buffer::BooleanBufferBuilder;
use parquet::{
    basic::{Encoding, PageType},
    column::{page::Page, writer::ColumnCloseResult},
    errors::Result,
    file::{
        metadata::{ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats},
        reader::Length,
    },
    schema::types::ColumnDescPtr,
};
use tdferry_core::{HiveType, render::ColumnView};

use super::{
    page_compressor::{PageCompressor, SerializedPage},
    page_list::PageList,
    rle_hybrid::write_definition_levels,
    statistics::RowStatistics,
    value_encoder::PageValueEncoder,
};
use crate::encode::{BufferedSize, column_statistics::ValueAggregates};

/// The row limit of a page, as in parquet-mr, so that page pruning remains effective for small values.
const MAX_PAGE_ROWS: usize = 20_000;
/// The approximate memory overhead of a finished page, excluding its data.
const PAGE_OVERHEAD_BYTES: usize = 2 * size_of::<DataPage>();

struct DataPage {
    serialized: SerializedPage,
    encoding: Encoding,
    statistics: RowStatistics,
}

/// A complete column chunk.
pub struct FinishedChunk {
    pub pages: PageList,
    /// The chunk's entries for the footer and the page indexes.
    pub metadata: ColumnCloseResult,
}

/// Writes the column chunks of one column.
pub struct ColumnChunkWriter {
    hive_type: HiveType,
    descriptor: ColumnDescPtr,
    /// The size at which a page is finished, and above which dictionary encoding falls back to PLAIN.
    page_size: usize,
    finished_pages: Vec<DataPage>,
    finished_page_bytes: usize,
    /// Whether the chunk contains only ASCII strings.
    is_ascii: bool,
    values: PageValueEncoder,
    page_validity: BooleanBufferBuilder,
    page_null_count: usize,
    page_aggregates: ValueAggregates,
}

impl ColumnChunkWriter {
    pub fn new(hive_type: HiveType, descriptor: ColumnDescPtr, page_size: usize) -> Self {
        Self {
            hive_type,
            descriptor,
            page_size,
            finished_pages: Vec::new(),
            finished_page_bytes: 0,
            is_ascii: hive_type.is_text(),
            values: PageValueEncoder::new(hive_type),
            page_validity: BooleanBufferBuilder::new(0),
            page_null_count: 0,
            page_aggregates: ValueAggregates::Empty,
        }
    }

    pub fn write_array(&mut self, array: &dyn Array, compressor: &mut PageCompressor) -> Result<()> {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        match nulls {
            Some(nulls) => self.page_validity.append_buffer(nulls.inner()),
            None => self.page_validity.append_n(array.len(), true),
        }
        self.page_null_count += array.null_count();

        let cells = ColumnView::new(array, self.hive_type);
        if self.is_ascii
            && let ColumnView::Text(strings) = cells
        {
            let offsets = strings.value_offsets();
            self.is_ascii = strings.value_data()[offsets[0] as usize..offsets[strings.len()] as usize].is_ascii();
        }

        self.page_aggregates.merge_aggregates(self.values.write_values(&cells, nulls));
        if self.values.should_fall_back_to_plain(self.page_size) {
            self.page_aggregates.merge_aggregates(self.values.aggregate_dictionary_strings());
            self.values.fall_back_to_plain();
        }

        if self.page_validity.len() >= MAX_PAGE_ROWS || self.values.get_page_size() >= self.page_size {
            self.finish_page(compressor)?;
        }
        Ok(())
    }

    pub fn estimate_size(&self) -> BufferedSize {
        let open_page_bytes = self.values.get_page_size();
        let overhead_bytes = self.finished_pages.len() * PAGE_OVERHEAD_BYTES + self.values.estimate_dictionary_memory();

        BufferedSize {
            memory_bytes: self.finished_page_bytes + open_page_bytes + overhead_bytes,
            file_bytes: self.finished_page_bytes + open_page_bytes / 2,
        }
    }

    /// Returns the chunk and resets the writer for the next row group.
    pub fn finish_chunk(&mut self, compressor: &mut PageCompressor) -> Result<FinishedChunk> {
        if !self.page_validity.is_empty() {
            self.finish_page(compressor)?;
        }
        let data_pages = std::mem::take(&mut self.finished_pages);
        let is_ascii = std::mem::replace(&mut self.is_ascii, self.hive_type.is_text());
        self.finished_page_bytes = 0;

        let encoding_counts = count_pages_by_encoding(&data_pages);
        let mut pages = PageList::default();
        let mut uncompressed_size = 0;
        if let Some(dictionary_page) = self.finish_dictionary(&data_pages, compressor)? {
            uncompressed_size += dictionary_page.uncompressed_length;
            pages.push_page(dictionary_page.bytes);
        }
        let data_offset = pages.len();

        let mut column_index = ColumnIndexBuilder::new(self.descriptor.physical_type());
        let mut offset_index = OffsetIndexBuilder::new();
        let mut chunk_statistics = RowStatistics::default();
        for DataPage { serialized, statistics, .. } in data_pages {
            append_index_entry(&statistics, self.hive_type, &mut column_index);
            offset_index.append_row_count(statistics.row_count as i64);
            offset_index.append_offset_and_size(pages.len() as i64, serialized.bytes.len() as i32);

            uncompressed_size += serialized.uncompressed_length;
            pages.push_page(serialized.bytes);
            chunk_statistics.merge_statistics(statistics);
        }

        let mut metadata_builder = ColumnChunkMetaData::builder(self.descriptor.clone())
            .set_compression(compressor.get_compression()?)
            .set_encodings(encoding_counts.iter().map(|entry| entry.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(encoding_counts)
            .set_total_compressed_size(pages.len() as i64)
            .set_total_uncompressed_size(uncompressed_size as i64)
            .set_num_values(chunk_statistics.row_count as i64)
            .set_dictionary_page_offset((data_offset > 0).then_some(0))
            .set_data_page_offset(data_offset as i64);
        if let Some(statistics) = chunk_statistics.to_chunk_statistics(self.hive_type, is_ascii) {
            metadata_builder = metadata_builder.set_statistics(statistics);
        }

        let metadata = ColumnCloseResult {
            bytes_written: pages.len(),
            rows_written: chunk_statistics.row_count as u64,
            metadata: metadata_builder.build()?,
            bloom_filter: None,
            column_index: if column_index.valid() { Some(column_index.build()?) } else { None },
            offset_index: Some(offset_index.build()),
        };
        Ok(FinishedChunk { pages, metadata })
    }

    fn finish_page(&mut self, compressor: &mut PageCompressor) -> Result<()> {
        let row_count = self.page_validity.len();
        let null_count = std::mem::take(&mut self.page_null_count);
        let max_level_bytes = row_count / 7 + 16;

        let mut body = Vec::with_capacity(max_level_bytes + self.values.get_page_size());
        write_definition_levels(self.page_validity.finish().values(), row_count, null_count, &mut body);
        self.page_aggregates.merge_aggregates(self.values.aggregate_dictionary_strings());
        let encoding = self.values.finish_page(&mut body);

        let serialized = compressor.serialize_page(&body, |compressed| Page::DataPage {
            buf: compressed,
            num_values: row_count as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        self.finished_page_bytes += serialized.bytes.len();

        let statistics = RowStatistics { row_count, null_count, aggregates: std::mem::take(&mut self.page_aggregates) };
        self.finished_pages.push(DataPage { serialized, encoding, statistics });
        Ok(())
    }

    /// Resets the dictionary, and returns its page if one of `data_pages` refers to it.
    fn finish_dictionary(
        &mut self,
        data_pages: &[DataPage],
        compressor: &mut PageCompressor,
    ) -> Result<Option<SerializedPage>> {
        let is_referenced = data_pages.iter().any(|page| page.encoding == Encoding::PLAIN_DICTIONARY);
        let Some(dictionary) = self.values.take_dictionary(is_referenced) else { return Ok(None) };

        let page = compressor.serialize_page(&dictionary.entries, |compressed| Page::DictionaryPage {
            buf: compressed,
            num_values: dictionary.entry_count,
            encoding: Encoding::PLAIN_DICTIONARY,
            is_sorted: false,
        })?;
        Ok(Some(page))
    }
}

/// Counts `data_pages` by encoding, including the dictionary page if they reference one.
fn count_pages_by_encoding(data_pages: &[DataPage]) -> Vec<PageEncodingStats> {
    let count_pages = |encoding| data_pages.iter().filter(|page| page.encoding == encoding).count() as i32;
    let dictionary_encoded_count = count_pages(Encoding::PLAIN_DICTIONARY);

    let counts = [
        (PageType::DATA_PAGE, Encoding::PLAIN_DICTIONARY, dictionary_encoded_count),
        (PageType::DATA_PAGE, Encoding::PLAIN, count_pages(Encoding::PLAIN)),
        (PageType::DICTIONARY_PAGE, Encoding::PLAIN_DICTIONARY, dictionary_encoded_count.min(1)),
    ];
    let entries = counts.map(|(page_type, encoding, count)| PageEncodingStats { page_type, encoding, count });
    entries.into_iter().filter(|entry| entry.count > 0).collect()
}

/// Appends the bounds of a page to `column_index`. A page with values but without bounds invalidates the index.
fn append_index_entry(page: &RowStatistics, hive_type: HiveType, column_index: &mut ColumnIndexBuilder) {
    let null_count = page.null_count as i64;
    if page.null_count == page.row_count {
        return column_index.append(true, Vec::new(), Vec::new(), null_count);
    }

    let statistics = page.to_page_statistics(hive_type);
    match statistics.min_bytes_opt().zip(statistics.max_bytes_opt()) {
        Some((min, max)) => column_index.append(false, min.into(), max.into(), null_count),
        None => column_index.to_invalid(),
    }
}
