//! Encodes string and binary columns with dictionary encoding, or with direct encoding if the cardinality is high.

use std::io;

use orc_rust::proto::stream::Kind as StreamKind;
use tdferry_core::HiveType;

use super::{
    integer_rle::IntegerRleEncoder,
    stream::{ChunkCompressor, FinishedStream, PositionFormat, StreamWriter},
};
use crate::{
    encode::{BufferedSize, column_statistics::ValueAggregates, dictionary::Dictionary},
    orc::Signedness,
    primitives::non_null_values::ValueSpan,
};

/// The values of a stripe as dictionary IDs. They are encoded when the stripe ends and the entries can be sorted.
#[derive(Default)]
struct DictionaryStripe {
    dictionary: Dictionary,
    /// The IDs of each row group.
    row_groups: Vec<Vec<u32>>,
    value_count: usize,
}

/// A dictionary entry after sorting.
#[derive(Clone, Copy, Default)]
struct SortedEntry {
    rank: u32,
    length: u32,
}

/// Encodes one string or binary column.
pub struct StringEncoder {
    /// The bytes and the lengths of the values, or of the dictionary entries.
    data: StreamWriter,
    lengths: IntegerRleEncoder,
    /// The dictionary state, or `None` for the rest of the file after the column has fallen back to direct encoding.
    dictionary_stripe: Option<DictionaryStripe>,
    /// The aggregates of each encoded row group. With a dictionary they are computed after sorting, which is cheaper.
    row_group_aggregates: Vec<ValueAggregates>,
}

impl StringEncoder {
    /// Creates an encoder that starts with a dictionary unless `hive_type` is BINARY.
    pub fn new(hive_type: HiveType) -> Self {
        Self {
            data: StreamWriter::default(),
            lengths: IntegerRleEncoder::new(Signedness::Unsigned),
            dictionary_stripe: hive_type.is_text().then(DictionaryStripe::default),
            row_group_aggregates: Vec::new(),
        }
    }

    pub fn start_row_group(&mut self) {
        if let Some(stripe) = &mut self.dictionary_stripe {
            if let Some(previous_ids) = stripe.row_groups.last_mut() {
                previous_ids.shrink_to_fit();
            }
            stripe.row_groups.push(Vec::new());
        } else {
            self.data.start_row_group(0);
            self.lengths.start_row_group();
            self.row_group_aggregates.push(ValueAggregates::Empty);
        }
    }

    /// Appends the values at `spans` in `data`.
    pub fn write_values(
        &mut self,
        spans: &[ValueSpan],
        data: &[u8],
        compressor: &mut ChunkCompressor,
    ) -> io::Result<()> {
        let Some(DictionaryStripe { dictionary, row_groups, value_count }) = &mut self.dictionary_stripe else {
            let enclosing_bytes = spans.first().zip(spans.last()).map(|(first, last)| &data[first.start..last.end]);
            return self.write_direct_values(
                spans.iter().map(|span| span.get_bytes(data)),
                enclosing_bytes,
                compressor,
            );
        };

        let ids = row_groups.last_mut().expect("a row group is open");
        ids.extend(spans.iter().map(|&span| dictionary.intern_bytes(data, span)));
        *value_count += spans.len();

        if dictionary.should_fall_back(*value_count) {
            self.fall_back_to_direct(compressor)?;
        }
        Ok(())
    }

    /// Returns the aggregates of each row group of the finished stripe.
    pub fn take_row_group_aggregates(&mut self) -> Vec<ValueAggregates> {
        std::mem::take(&mut self.row_group_aggregates)
    }

    pub fn estimate_size(&self) -> BufferedSize {
        let Some(DictionaryStripe { dictionary, value_count, .. }) = &self.dictionary_stripe else {
            return BufferedSize::from_encoded(self.data.get_byte_size() + self.lengths.get_byte_size());
        };

        let bits_per_id = dictionary.len().max(2).ilog2() as usize;
        BufferedSize {
            memory_bytes: dictionary.estimate_memory() + size_of::<u32>() * value_count,
            file_bytes: dictionary.get_data_size() / 2 + value_count * bits_per_id / 8,
        }
    }

    /// Appends the streams of the stripe to `streams`, and returns the size of its dictionary if it has one.
    pub fn finish_stripe(
        &mut self,
        streams: &mut Vec<FinishedStream>,
        compressor: &mut ChunkCompressor,
    ) -> io::Result<Option<u32>> {
        if let Some(stripe) =
            self.dictionary_stripe.take_if(|stripe| stripe.dictionary.is_effective(stripe.value_count))
        {
            let entry_count = stripe.dictionary.len() as u32;
            let mut ranks = self.write_sorted_dictionary(stripe, compressor)?;

            streams.push(ranks.finish_stripe(StreamKind::Data, compressor)?);
            streams.push(self.lengths.finish_stripe(StreamKind::Length, compressor)?);
            streams.push(self.data.finish_stripe(StreamKind::DictionaryData, PositionFormat::Bytes, compressor)?);
            self.dictionary_stripe = Some(DictionaryStripe::default());
            return Ok(Some(entry_count));
        }

        self.fall_back_to_direct(compressor)?;
        streams.push(self.data.finish_stripe(StreamKind::Data, PositionFormat::Bytes, compressor)?);
        streams.push(self.lengths.finish_stripe(StreamKind::Length, compressor)?);
        Ok(None)
    }

    /// Writes the entries in sorted order, and returns the stream of each value's rank in that order.
    fn write_sorted_dictionary(
        &mut self,
        stripe: DictionaryStripe,
        compressor: &mut ChunkCompressor,
    ) -> io::Result<IntegerRleEncoder> {
        let DictionaryStripe { dictionary, row_groups, .. } = stripe;
        let sorted_ids = dictionary.sort_ids();

        let mut entries_by_id = vec![SortedEntry::default(); dictionary.len()];
        for (rank, &id) in sorted_ids.iter().enumerate() {
            let entry = dictionary.get_entry(id);
            entries_by_id[id as usize] = SortedEntry { rank: rank as u32, length: entry.len() as u32 };
            self.data.write_bytes(entry, compressor)?;
        }
        self.lengths.write_values(sorted_ids.iter().map(|&id| dictionary.get_entry(id).len() as i64), compressor)?;

        let mut rank_encoder = IntegerRleEncoder::new(Signedness::Unsigned);
        for mut values in row_groups {
            // Each ID is replaced by its rank in place.
            let mut total_length = 0;
            for value in &mut values {
                let entry = entries_by_id[*value as usize];
                *value = entry.rank;
                total_length += entry.length as usize;
            }

            rank_encoder.start_row_group();
            rank_encoder.write_values(values.iter().map(|&rank| rank.into()), compressor)?;

            let bound_ranks = values.iter().copied().min().into_iter().chain(values.iter().copied().max());
            let bounds = bound_ranks.map(|rank| dictionary.get_entry(sorted_ids[rank as usize]));
            self.row_group_aggregates.push(ValueAggregates::from_bytes(bounds, total_length));
        }
        Ok(rank_encoder)
    }

    /// Appends `values` without a dictionary.
    ///
    /// If `values` are in one buffer, `enclosing_bytes` spans the first value to the last. If there are no gaps between
    /// the values, `enclosing_bytes` is copied in one operation.
    fn write_direct_values<'a>(
        &mut self,
        values: impl Iterator<Item = &'a [u8]> + Clone,
        enclosing_bytes: Option<&[u8]>,
        compressor: &mut ChunkCompressor,
    ) -> io::Result<()> {
        let total_length = values.clone().map(<[u8]>::len).sum();
        if let Some(contiguous_bytes) = enclosing_bytes.filter(|bytes| bytes.len() == total_length) {
            self.data.write_bytes(contiguous_bytes, compressor)?;
        } else {
            for value in values.clone() {
                self.data.write_bytes(value, compressor)?;
            }
        }
        self.lengths.write_values(values.clone().map(|value| value.len() as i64), compressor)?;

        let aggregates = self.row_group_aggregates.last_mut().expect("a row group is open");
        aggregates.merge_aggregates(ValueAggregates::from_bytes(values, total_length));
        Ok(())
    }

    /// Discards the dictionary, if there is one, and encodes the values of the stripe again without it.
    fn fall_back_to_direct(&mut self, compressor: &mut ChunkCompressor) -> io::Result<()> {
        let Some(DictionaryStripe { dictionary, row_groups, .. }) = self.dictionary_stripe.take() else {
            return Ok(());
        };

        for ids in row_groups {
            self.start_row_group();
            self.write_direct_values(ids.iter().map(|&id| dictionary.get_entry(id)), None, compressor)?;
        }
        Ok(())
    }
}
