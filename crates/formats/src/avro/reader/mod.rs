//! Reads Avro object container files. Scalar fields are decoded, and nested fields are skipped.

mod header;
mod scalar_field;
mod skip;

use std::sync::Arc;

use header::AvroHeader;
use scalar_field::ValueEncoding;
use skip::ValueSkipper;
use tdferry_core::{HiveType, InputFile, Result, text_format::ZoneId};

use super::{LEGACY_ZONE_KEY, PROLEPTIC_KEY, TIME_ZONE_KEY};
use crate::{
    compression::{codec::Codec, decompress::decompress_block},
    decode::{
        BatchSink, FileField, ReadRequest, ReadSummary,
        batch_builder::BatchBuilder,
        error::{build_corruption_error, parse_writer_zone, wrap_corruption_error},
        input_stream::InputStream,
        timestamp_decoder::TimestampDecoder,
    },
};

/// Reads the top-level fields from the header of `file`.
pub fn read_fields(file: &Arc<dyn InputFile>) -> Result<Vec<FileField>> {
    let fields = AvroHeader::read_from(&mut InputStream::new(file, 0))?.fields.into_iter();
    Ok(fields.map(|field| FileField { hive_type: field.get_hive_type(), name: field.name }).collect())
}

/// Reads the blocks of the split of `request`. A block belongs to the split in which the preceding sync marker starts.
pub fn read_split(file: &Arc<dyn InputFile>, request: &ReadRequest<'_>, sink: BatchSink<'_>) -> Result<ReadSummary> {
    let mut stream = InputStream::new(file, 0);
    let header = AvroHeader::read_from(&mut stream)?;
    let codec = header.get_codec()?;
    let mut summary = ReadSummary::default();
    let timestamp_decoders = build_timestamp_decoders(&header, request, &mut summary)?;

    // The sync marker that ends the header precedes the first block.
    stream = InputStream::new(file, stream.position() - header.sync_marker.len() as u64);
    stream.seek_marker(&header.sync_marker, request.byte_range.start)?;
    summary.byte_range.start = stream.position();

    let get_field_type = |field_index: usize| header.fields[field_index].get_hive_type().unwrap_or(HiveType::String);
    let mut decoder = BlockDecoder {
        header: &header,
        codec,
        timestamp_decoders,
        max_symbol_bytes: header.sum_longest_enum_symbols(),
        batch: BatchBuilder::new(request, get_field_type, sink),
        record_count: 0,
    };

    while stream.position() < request.byte_range.end && !stream.is_at_end() {
        stream.expect_marker(&header.sync_marker)?;
        if !stream.is_at_end() {
            decoder.decode_block(&mut stream)?;
        }
    }
    decoder.batch.flush_batch()?;

    summary.byte_range.end = stream.position();
    summary.line_count = decoder.record_count;
    Ok(summary)
}

/// Returns a decoder for each field of the file, and records in `summary` whether a time zone had to be assumed.
fn build_timestamp_decoders(
    header: &AvroHeader,
    request: &ReadRequest<'_>,
    summary: &mut ReadSummary,
) -> Result<Vec<TimestampDecoder>> {
    let is_hybrid = if let Some(is_proleptic) = header.get_metadata(PROLEPTIC_KEY) {
        is_proleptic != "true"
    } else if let Some(spark_version) = header.get_metadata("org.apache.spark.version") {
        spark_version < "3" || header.get_metadata("org.apache.spark.legacyDateTime").is_some()
    } else {
        request.options.is_hybrid_or(true)
    };

    let writer_zone = parse_writer_zone(header.get_metadata(TIME_ZONE_KEY))?;
    let has_legacy_zone_rules =
        header.get_metadata(LEGACY_ZONE_KEY).map_or(writer_zone.is_none() && is_hybrid, |value| value == "true");
    let utc_decoder = TimestampDecoder { zone: ZoneId::UTC, has_legacy_zone_rules, is_hybrid };
    let mut decoders = vec![utc_decoder; header.fields.len()];

    for projected in request.projection.iter().filter(|projected| !projected.should_keep_utc) {
        if let Some(scalar) = &header.fields[projected.field_index].scalar
            && let ValueEncoding::Timestamp { is_instant: true, .. } = scalar.encoding
        {
            decoders[projected.field_index].zone = writer_zone.unwrap_or(request.options.zone);
            summary.is_zone_assumed = writer_zone.is_none();
        }
    }
    Ok(decoders)
}

/// Decodes blocks into batches.
struct BlockDecoder<'a, 'sink> {
    header: &'a AvroHeader,
    codec: Codec,
    /// One decoder for each field of the file.
    timestamp_decoders: Vec<TimestampDecoder>,
    /// The maximum increase in the decoded size of a row, in bytes, from expanding enum indices to symbols.
    max_symbol_bytes: usize,
    batch: BatchBuilder<'sink>,
    record_count: i64,
}

impl BlockDecoder<'_, '_> {
    /// Decodes the next block of `stream`, and checks that a sync marker follows it.
    fn decode_block(&mut self, stream: &mut InputStream) -> Result<()> {
        let declared_count = stream.read_signed_varint()?;
        let stored_length = stream.read_signed_varint()?;
        let offset = stream.position();
        let block = decompress_and_verify(self.codec, stream.read_bytes(stored_length as usize)?)?;

        let build_error = || {
            build_corruption_error(format!(
                "the block at offset {offset} does not contain exactly {declared_count} records"
            ))
        };
        let row_count =
            usize::try_from(declared_count).ok().filter(|&count| count <= block.len()).ok_or_else(build_error)?;

        let AvroHeader { fields, named_types, sync_marker, .. } = self.header;
        let mut skipper = ValueSkipper::new(named_types, block.len() + fields.len());
        let mut input = &block[..];

        for _ in 0..row_count {
            let initial_length = input.len();
            for (field_index, field) in fields.iter().enumerate() {
                let result = match (&field.scalar, self.batch.get_builder(field_index)) {
                    (Some(scalar), Some(builder)) => {
                        scalar.decode_value(&mut input, &self.timestamp_decoders[field_index], builder)
                    }
                    _ => skipper.skip_value(&field.schema, &mut input, 0),
                };
                result.ok_or_else(build_error)?;
            }

            self.record_count += 1;
            self.batch.finish_row(self.record_count, initial_length - input.len() + self.max_symbol_bytes)?;
        }

        if !input.is_empty() || !stream.peek_bytes(sync_marker.len())?.starts_with(sync_marker) {
            return Err(build_error());
        }
        Ok(())
    }
}

/// Decompresses a `stored` block, and verifies the trailing CRC-32 of a Snappy block.
fn decompress_and_verify(codec: Codec, stored: &[u8]) -> Result<Vec<u8>> {
    if codec == Codec::Snappy
        && let Some((compressed, checksum)) = stored.split_last_chunk()
    {
        let block = decompress_block(codec, compressed).map_err(wrap_corruption_error)?;
        if libdeflater::crc32(&block) != u32::from_be_bytes(*checksum) {
            let expected_crc32 = u32::from_be_bytes(*checksum);
            return Err(build_corruption_error(format!(
                "a Snappy block does not match its checksum: expected CRC-32 {expected_crc32:#010x}"
            )));
        }
        return Ok(block);
    }

    decompress_block(codec, stored).map_err(wrap_corruption_error)
}
