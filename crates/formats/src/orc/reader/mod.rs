//! Reads ORC files. The reader buffers part of each stream, never a whole stripe.

mod byte_rle;
mod column;
mod dictionary;
mod integer_rle;
mod row_validity;
mod stream;

use std::{cell::RefCell, ops::Range};

use column::ColumnReader;
use foldhash::HashMap;
use orc_rust::proto::{self, CalendarKind, stream::Kind as StreamKind, r#type::Kind as TypeKind};
use stream::StreamReader;
use tdferry_core::{Error, InputFile, Result, text_format::ZoneId};

use super::{
    chunk::ChunkDecompressor,
    schema::{is_spark_local_timestamp, parse_hive_type},
    tail::{FileTail, read_message},
};
use crate::{
    compression::decompress::MAX_BLOCK_BYTES,
    decode::{
        BatchSink, DecodedBatch, FileField, MAX_BATCH_ROWS, ReadRequest, ReadSummary,
        error::{build_corruption_error, build_non_record_schema_error, build_size_limit_error, parse_writer_zone},
        input_stream::compute_column_read_size,
        timestamp_decoder::TimestampDecoder,
    },
};

const JAVA_WRITER_ID: u32 = 0;
/// The type that later Hive releases assume for the decimals of Hive 0.11, which have no precision.
const LEGACY_DECIMAL_PRECISION: u32 = 38;
const LEGACY_DECIMAL_SCALE: u32 = 18;
/// The first fields of the root struct in the files of an ACID table.
const ACID_FIELD_NAMES: [&str; 2] = ["operation", "originalTransaction"];
/// The initial row count of the batches of a stripe.
const INITIAL_BATCH_ROWS: usize = MAX_BATCH_ROWS / 16;

/// Reads the top-level fields from the footer of `file`.
pub fn read_fields(file: &dyn InputFile) -> Result<Vec<FileField>> {
    let types = read_validated_tail(file)?.footer.types;
    let root = &types[0];

    let fields = root
        .field_names
        .iter()
        .zip(&root.subtypes)
        .map(|(name, &type_id)| FileField { name: name.clone(), hive_type: parse_hive_type(&types[type_id as usize]) });
    Ok(fields.collect())
}

/// Reads the stripes that start in the range of `request`.
pub fn read_split(file: &dyn InputFile, request: &ReadRequest<'_>, sink: BatchSink<'_>) -> Result<ReadSummary> {
    let tail = read_validated_tail(file)?;
    let stripe_row_total: u128 = tail.footer.stripes.iter().map(|stripe| u128::from(stripe.number_of_rows())).sum();
    if stripe_row_total != tail.footer.number_of_rows().into() {
        let file_row_count = tail.footer.number_of_rows();
        return Err(build_corruption_error(format!(
            "the sum of the stripe row counts differs from the file's row count: found {stripe_row_total}, expected \
             {file_row_count}"
        )));
    }

    let decompressor = ChunkDecompressor::from_postscript(&tail.postscript)?.map(RefCell::new);
    let mut summary = ReadSummary { byte_range: request.byte_range.clone(), ..ReadSummary::default() };

    for stripe in &tail.footer.stripes {
        if !request.byte_range.contains(&stripe.offset().min(file.get_length() - 1)) {
            continue;
        }

        let mut columns = open_stripe(file, &tail, stripe, decompressor.as_ref(), request, &mut summary)?;
        let mut remaining_rows = stripe.number_of_rows();
        let mut row_count = INITIAL_BATCH_ROWS;
        while remaining_rows > 0 {
            row_count = choose_batch_rows(&mut columns, row_count, remaining_rows, request.options.batch_bytes)?;
            remaining_rows -= row_count as u64;

            let mut batch = DecodedBatch {
                line_numbers: (summary.line_count + 1..).take(row_count).collect(),
                ..DecodedBatch::default()
            };
            for column in &mut columns {
                batch.arrays.push(column.read_array(row_count, &mut batch.bad_values)?);
            }
            summary.line_count += row_count as i64;
            sink(batch)?;
        }
    }
    Ok(summary)
}

/// Reads the tail, and fails if its types are invalid, or if the file is encrypted or belongs to an ACID table.
fn read_validated_tail(file: &dyn InputFile) -> Result<FileTail> {
    let mut tail = FileTail::read_from(file)?;
    let type_count = tail.footer.types.len();

    for (type_id, orc_type) in tail.footer.types.iter_mut().enumerate() {
        if !orc_type.subtypes.iter().all(|&child_id| (type_id + 1..type_count).contains(&(child_id as usize))) {
            return Err(build_corruption_error(format!(
                "the ORC types do not form a tree: each subtype ID of type {type_id} must be greater than {type_id} \
                 and less than {type_count}"
            )));
        }
        if orc_type.kind() == TypeKind::Decimal && orc_type.precision() == 0 {
            orc_type.precision = Some(LEGACY_DECIMAL_PRECISION);
            orc_type.scale = Some(LEGACY_DECIMAL_SCALE);
        }
    }

    if tail.footer.encryption.as_ref().is_some_and(|encryption| !encryption.variants.is_empty()) {
        return Err(Error::new_failed(
            "the file has encrypted columns, for which only masked values can be read without the keys",
        )
        .with_hint("Copy the rows to a table without column encryption in Hive, and export that table."));
    }

    let root = &tail.footer.types[0];
    if root.field_names.iter().take(ACID_FIELD_NAMES.len()).eq(ACID_FIELD_NAMES) {
        return Err(Error::new_failed(
            "the file belongs to an ACID table, whose files contain row events instead of rows",
        )
        .with_hint("Copy the rows to an external table in Hive, and export that table."));
    }
    if root.kind() != TypeKind::Struct || root.field_names.len() != root.subtypes.len() {
        return Err(build_non_record_schema_error());
    }
    Ok(tail)
}

/// Returns the row count, at most `remaining_rows`, of a batch of about `batch_bytes`, using stream lookahead.
///
/// The result exceeds `previous_row_count` by at most 25%.
fn choose_batch_rows(
    columns: &mut [ColumnReader<'_>],
    previous_row_count: usize,
    remaining_rows: u64,
    batch_bytes: usize,
) -> Result<usize> {
    let max_row_count = (previous_row_count + previous_row_count / 4 + 1).min(MAX_BATCH_ROWS);
    let mut row_count = remaining_rows.min(max_row_count as u64) as usize;

    loop {
        let column_sizes = columns.iter_mut().map(|column| column.estimate_batch_size(row_count));
        let estimated_bytes = column_sizes.sum::<Result<u64>>()? as usize;
        if row_count == 1 && estimated_bytes > MAX_BLOCK_BYTES {
            return Err(build_size_limit_error("a row"));
        }
        if row_count == 1 || estimated_bytes <= batch_bytes {
            return Ok(row_count);
        }
        row_count = (row_count * batch_bytes / estimated_bytes * 3 / 4).max(1);
    }
}

/// Returns a reader for each projected column of `stripe`, and records in `summary` whether a zone had to be assumed.
fn open_stripe<'a>(
    file: &'a dyn InputFile,
    tail: &FileTail,
    stripe: &proto::StripeInformation,
    decompressor: Option<&'a RefCell<ChunkDecompressor>>,
    request: &ReadRequest<'_>,
    summary: &mut ReadSummary,
) -> Result<Vec<ColumnReader<'a>>> {
    let data_end = stripe.offset().saturating_add(stripe.index_length()).saturating_add(stripe.data_length());
    let stripe_footer: proto::StripeFooter = read_message(file, &tail.postscript, data_end, stripe.footer_length())?;
    let stream_ranges = locate_streams(&stripe_footer, stripe.offset()..data_end)?;

    let writer_zone = parse_writer_zone(Some(stripe_footer.writer_timezone()).filter(|name| !name.is_empty()))?;
    let is_java_writer = tail.footer.writer() == JAVA_WRITER_ID;
    let is_hybrid = match tail.footer.calendar() {
        CalendarKind::UnknownCalendar => request.options.is_hybrid_or(is_java_writer),
        calendar => calendar == CalendarKind::JulianGregorian,
    };

    let mut columns = Vec::new();
    for (column_index, projected) in request.projection.iter().enumerate() {
        let type_id = tail.footer.types[0].subtypes[projected.field_index];
        let orc_type = &tail.footer.types[type_id as usize];
        let (Some(hive_type), Some(encoding)) =
            (parse_hive_type(orc_type), stripe_footer.columns.get(type_id as usize))
        else {
            return Err(build_corruption_error(format!(
                "the column with type ID {type_id} has no type or no encoding"
            )));
        };

        // Hive 0.11 to 1.1 store instants and declare no zone.
        let is_local_time = orc_type.kind() == TypeKind::Timestamp;
        summary.is_zone_assumed |= is_local_time && writer_zone.is_none();
        let timestamp_decoder = TimestampDecoder {
            zone: if is_local_time { writer_zone.unwrap_or(request.options.zone) } else { ZoneId::UTC },
            has_legacy_zone_rules: is_java_writer,
            is_hybrid: is_hybrid && !is_spark_local_timestamp(orc_type),
        };

        let open_stream = |kind: StreamKind| {
            let key = StreamKey { type_id, kind: kind.into() };
            let range = stream_ranges.get(&key).cloned().unwrap_or_default();
            let read_size =
                compute_column_read_size(range.end - range.start, stripe.data_length(), request.options.batch_bytes);
            StreamReader::new(file, decompressor, range, read_size)
        };
        columns.push(ColumnReader::new(
            column_index,
            orc_type.kind(),
            hive_type,
            encoding,
            timestamp_decoder,
            open_stream,
        )?);
    }
    Ok(columns)
}

/// Identifies a stream within its stripe.
#[derive(PartialEq, Eq, Hash)]
struct StreamKey {
    type_id: u32,
    kind: i32,
}

/// Returns the byte range of each stream of a stripe whose index and data occupy `stripe_range`.
fn locate_streams(footer: &proto::StripeFooter, stripe_range: Range<u64>) -> Result<HashMap<StreamKey, Range<u64>>> {
    let mut stream_ranges = HashMap::default();
    let mut offset = stripe_range.start;

    for stream in &footer.streams {
        let end = offset.saturating_add(stream.length());
        stream_ranges.insert(StreamKey { type_id: stream.column(), kind: stream.kind.unwrap_or(0) }, offset..end);
        offset = end;
    }

    if offset > stripe_range.end {
        let stripe_end = stripe_range.end;
        return Err(build_corruption_error(format!(
            "a stripe's streams end at offset {offset}, expected at most {stripe_end}"
        )));
    }
    Ok(stream_ranges)
}
