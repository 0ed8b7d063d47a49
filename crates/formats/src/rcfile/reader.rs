//! Reads RCFiles with text or binary cells.

use std::sync::Arc;

use tdferry_core::{Error, HiveType, InputFile, Result, text_format::ZoneId};

use super::{
    BINARY_CALENDAR_KEY, COLUMN_COUNT_KEY, HYBRID_CALENDAR_NAME, MAGIC,
    lazy_binary::{self, EMPTY_STRING_MARKER},
    row_group::{ColumnCells, RowGroup},
};
use crate::{
    decode::{
        BatchSink, MAX_BATCH_ROWS, ReadRequest, ReadSummary,
        batch_builder::{BatchBuilder, SIZE_CHECKS_PER_BATCH, VALUE_OVERHEAD_BYTES},
        error::build_corruption_error,
        input_stream::InputStream,
        timestamp_decoder::TimestampDecoder,
    },
    sequence::container::{ContainerHeader, is_at_sync_escape},
    text::reader::{FieldSplitter, RecordFraming},
};

/// Reads the row groups of the split of `request`.
pub fn read_split(file: &Arc<dyn InputFile>, request: &ReadRequest<'_>, sink: BatchSink<'_>) -> Result<ReadSummary> {
    let options = request.options;
    let mut stream = InputStream::new(file, 0);
    let header = read_header(&mut stream)?;
    let column_count = get_column_count(&header, options.text_rules.expected_field_count)?;

    let calendar_name = header.get_metadata(BINARY_CALENDAR_KEY);
    let is_binary = match options.has_binary_cells {
        Some(is_binary) => is_binary,
        None if calendar_name.is_some() => true,
        None => {
            detect_binary_cells(InputStream::new(file, stream.position()), &header, column_count, &options.field_types)?
        }
    };
    let timestamp_decoder = TimestampDecoder {
        zone: if calendar_name.is_some() { ZoneId::UTC } else { options.zone },
        has_legacy_zone_rules: true,
        is_hybrid: calendar_name.map_or(options.is_hybrid_or(true), |name| name == HYBRID_CALENDAR_NAME),
    };

    let get_field_type = |field_index: usize| match options.field_types.get(field_index) {
        Some(&hive_type) if is_binary => hive_type,
        _ => HiveType::String,
    };
    let mut decoder = RowGroupDecoder {
        request,
        is_binary,
        timestamp_decoder,
        splitter: FieldSplitter::new(&options.text_rules, RecordFraming::LengthPrefix),
        batch: BatchBuilder::new(request, get_field_type, sink),
        cell_offsets: Vec::new(),
        record_count: 0,
    };

    let is_projected = |column_index| request.projection.iter().any(|projected| projected.field_index == column_index);
    let byte_range = header.for_each_record(&mut stream, &request.byte_range, |stream| {
        decoder.decode_row_group(RowGroup::read_from(stream, header.codec, column_count, is_projected)?)
    })?;
    decoder.batch.flush_batch()?;

    let is_zone_assumed = is_binary && calendar_name.is_none() && options.field_types.contains(&HiveType::Timestamp);
    Ok(ReadSummary { byte_range, line_count: decoder.record_count, skipped_record_count: 0, is_zone_assumed })
}

fn read_header(stream: &mut InputStream) -> Result<ContainerHeader> {
    // The first version of RCFile has the header of a SequenceFile.
    let has_sequence_file_header = stream.read_bytes(MAGIC.len())? != MAGIC;
    if has_sequence_file_header {
        let _key_class = stream.read_length_prefixed()?;
        let _value_class = stream.read_length_prefixed()?;
    }

    let flag_count = if has_sequence_file_header { 2 } else { 1 };
    let is_compressed = stream.read_bytes(flag_count)?[0] != 0;
    ContainerHeader::read_from(stream, is_compressed)
}

/// Returns the column count in `header`, and fails if it differs from `expected_count`.
fn get_column_count(header: &ContainerHeader, expected_count: Option<usize>) -> Result<usize> {
    let Some(column_count) = header.get_metadata(COLUMN_COUNT_KEY).and_then(|text| text.parse().ok()) else {
        return Err(build_corruption_error(format!("the RCFile header has no column count in {COLUMN_COUNT_KEY}")));
    };

    if let Some(expected_count) = expected_count
        && expected_count != column_count
    {
        return Err(Error::new_failed(format!("the file has {column_count} columns, expected {expected_count}"))
            .with_hint("List the file's columns in order with --columns."));
    }
    Ok(column_count)
}

/// Returns true if the first row group has a cell that cannot be text. `stream` must be at the end of the header.
fn detect_binary_cells(
    mut stream: InputStream,
    header: &ContainerHeader,
    column_count: usize,
    field_types: &[HiveType],
) -> Result<bool> {
    if is_at_sync_escape(&mut stream)? {
        stream.expect_marker(&header.escaped_sync_marker)?;
    }
    if stream.is_at_end() {
        return Ok(false);
    }

    let row_group = RowGroup::read_from(&mut stream, header.codec, column_count, |_| true)?;
    let mut typed_columns = row_group.columns.iter().flatten().zip(field_types);
    Ok(typed_columns.any(|(cells, &hive_type)| ColumnCells::iter(cells).any(|cell| is_binary_cell(cell, hive_type))))
}

/// Returns true if `cell` cannot be text. A text cell never contains the empty string marker, and numbers and dates in
/// text are printable ASCII.
fn is_binary_cell(cell: &[u8], hive_type: HiveType) -> bool {
    match hive_type {
        HiveType::Binary => false,
        _ if hive_type.is_text() => cell == [EMPTY_STRING_MARKER],
        _ => cell.iter().any(|byte| !(b' '..=b'~').contains(byte)),
    }
}

/// Decodes the cells of row groups into batches.
struct RowGroupDecoder<'a, 'sink> {
    request: &'a ReadRequest<'a>,
    is_binary: bool,
    timestamp_decoder: TimestampDecoder,
    splitter: FieldSplitter<'a>,
    batch: BatchBuilder<'sink>,
    /// A reused buffer for the boundaries of the cells of one column.
    cell_offsets: Vec<usize>,
    record_count: i64,
}

impl RowGroupDecoder<'_, '_> {
    fn decode_row_group(&mut self, row_group: RowGroup) -> Result<()> {
        let RowGroup { row_count, mut columns } = row_group;
        let total_bytes: usize = columns.iter().flatten().map(|cells| cells.bytes.len()).sum();
        let row_bytes = total_bytes / row_count.max(1) + VALUE_OVERHEAD_BYTES * self.request.projection.len();
        let step_bytes = self.request.options.batch_bytes / SIZE_CHECKS_PER_BATCH;
        let max_step_rows = (step_bytes / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS / SIZE_CHECKS_PER_BATCH);

        for first_row in (0..row_count).step_by(max_step_rows) {
            let step_rows = max_step_rows.min(row_count - first_row);
            for (field_index, cells) in columns.iter_mut().enumerate() {
                if let Some(cells) = cells {
                    self.decode_cells(cells, field_index, step_rows)?;
                }
            }

            for _ in 0..step_rows {
                self.batch.pad_with_nulls(columns.len());
            }
            self.batch.pending.line_numbers.extend((self.record_count + 1..).take(step_rows));
            self.record_count += step_rows as i64;
            self.batch.flush_if_full(step_rows * row_bytes)?;
        }
        Ok(())
    }

    /// Appends the next `cell_count` of `cells` to the builder of `field_index`.
    fn decode_cells(&mut self, cells: &mut ColumnCells, field_index: usize, cell_count: usize) -> Result<()> {
        let Some(builder) = self.batch.get_builder(field_index) else { return Ok(()) };
        cells.take_offsets(cell_count, &mut self.cell_offsets);
        let spans = self.cell_offsets.array_windows().map(|&[start, end]| start..end);

        if !self.is_binary {
            self.splitter.append_column(&cells.bytes, spans, field_index, builder);
            return Ok(());
        }

        for (row, span) in spans.enumerate() {
            if lazy_binary::decode_cell(&cells.bytes[span], &self.timestamp_decoder, builder).is_none() {
                return Err(Error::new_failed(format!(
                    "column {} of record {} is not a binary {}",
                    field_index + 1,
                    self.record_count + row as i64 + 1,
                    builder.hive_type
                ))
                .with_hint("An RCFile has no schema. Export its Hive table, or load a table with the same types."));
            }
        }
        Ok(())
    }
}
