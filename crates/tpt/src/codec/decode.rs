//! Decodes records into Arrow batches. One pass indexes the fields of each record, and then each column is decoded.

use std::{ffi::OsStr, fs, io, iter, ops::Range, os::unix::ffi::OsStrExt, path::Path, slice};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use encoding_rs::Encoding;
use tdferry_core::{
    BadValue, Column, Context, Error, ErrorContext, ErrorKind, Result,
    convert::{ColumnBuilder, ConversionError},
    temporal,
};

use super::{
    field_reader::{FieldIndex, FieldReader},
    layout::RecordLayout,
    number::decode_number,
    period::decode_period,
    primitives::decode_date,
    record_splitter::RecordBlock,
    wire_type::{FieldSize, LobKind, MAX_FIELD_CHARACTERS, WireType},
};

/// The size of a chunk of records, which stays in the CPU cache while each column is read from it.
const CHUNK_BYTES: usize = 192 << 10;
/// The number of rows at which a batch is emitted.
const BATCH_ROWS: usize = 4096;

/// Receives a batch and its bad values, which are NULL in the batch.
type BatchConsumer<'a> = &'a mut dyn FnMut(RecordBatch, Vec<BadValue>) -> Result<()>;

/// Decodes blocks of records that share one layout.
pub struct RecordDecoder<'a> {
    layout: &'a RecordLayout,
    field_index: FieldIndex,
    columns: Vec<OutputColumn>,
    schema: SchemaRef,
    max_lob_bytes: u64,
    /// True once a text value has reached the maximum field width, and so may be truncated.
    pub has_possible_truncation: bool,
}

struct OutputColumn {
    /// The index of the field that supplies the values, or `None` if all values are NULL.
    source_field: Option<usize>,
    builder: ColumnBuilder,
}

impl<'a> RecordDecoder<'a> {
    /// Creates a decoder that fills each of `columns` from the field whose index is in `source_fields`, or with NULLs
    /// where that is `None`. A deferred LOB that is larger than `max_lob_bytes` is a bad value.
    pub fn new(
        layout: &'a RecordLayout,
        columns: &[Column],
        source_fields: &[Option<usize>],
        max_lob_bytes: u64,
    ) -> Self {
        let output_columns = iter::zip(columns, source_fields)
            .enumerate()
            .map(|(column_index, (column, &source_field))| OutputColumn {
                source_field,
                builder: ColumnBuilder::new(column_index, column),
            })
            .collect();

        Self {
            layout,
            field_index: FieldIndex::new(layout),
            columns: output_columns,
            schema: tdferry_core::build_arrow_schema(columns),
            max_lob_bytes,
            has_possible_truncation: false,
        }
    }

    /// Decodes all records of `block`, and passes them to `consume_batch` in one or more batches.
    pub fn decode_block(&mut self, block: &RecordBlock, consume_batch: BatchConsumer<'_>) -> Result<()> {
        // A deferred LOB can be far larger than its record, so the batch's size is checked after each record.
        let has_lob_files = self.layout.lob_directory.is_some();
        let chunk_rows = if has_lob_files { 1 } else { CHUNK_BYTES * block.records.len() / block.bytes.len() + 1 };

        let mut decoded_row_count = 0;
        let mut pending_row_count = 0;
        for records in block.records.chunks(chunk_rows.min(BATCH_ROWS)) {
            let first_record_number = block.preceding_record_count + decoded_row_count as u64 + 1;
            self.field_index.index_records(&block.bytes, records, first_record_number)?;
            for column_index in 0..self.columns.len() {
                self.decode_column(column_index, &block.bytes).context(|| ErrorContext::Record(first_record_number))?;
            }
            decoded_row_count += records.len();
            pending_row_count += records.len();

            let is_oversized =
                has_lob_files && self.columns.iter().any(|column| column.builder.count_bytes() > CHUNK_BYTES);
            if pending_row_count >= BATCH_ROWS || decoded_row_count == block.records.len() || is_oversized {
                self.flush_batch(consume_batch)?;
                pending_row_count = 0;
            }
        }
        Ok(())
    }

    /// Returns true if the lengths and the dates of `record`, a range of `bytes`, are valid for the layout.
    pub(crate) fn is_valid_record(&mut self, bytes: &[u8], record: &Range<u32>) -> bool {
        if self.field_index.index_records(bytes, slice::from_ref(record), 1).is_err() {
            return false;
        }

        (0..self.layout.wire_types.len())
            .filter(|&index| self.layout.wire_types[index] == WireType::Date)
            .flat_map(|index| self.field_index.get_field(index, bytes).iter_arrays().flatten())
            .all(is_plausible_date)
    }

    fn flush_batch(&mut self, consume_batch: BatchConsumer<'_>) -> Result<()> {
        let mut bad_values = Vec::new();
        let arrays = self.columns.iter_mut().map(|column| column.builder.finish_array(&mut bad_values)).collect();
        let batch = RecordBatch::try_new(self.schema.clone(), arrays)
            .map_err(|arrow_error| Error::from_source(ErrorKind::Failed, arrow_error))?;

        consume_batch(batch, bad_values)
    }

    /// Appends the values of the current chunk, which is stored in `bytes`, to the column at `column_index`.
    fn decode_column(&mut self, column_index: usize, bytes: &[u8]) -> Result<()> {
        let layout = self.layout;
        let OutputColumn { source_field, builder } = &mut self.columns[column_index];
        let Some(source_field) = *source_field else {
            builder.push_text(iter::repeat_n(None, self.field_index.count_records()));
            return Ok(());
        };

        let field = self.field_index.get_field(source_field, bytes);
        let wire_type = layout.wire_types[source_field];
        let field_size = wire_type.get_field_size();

        match wire_type {
            WireType::Integer(1) => builder.push_integers(field.iter_decoded(i8::from_le_bytes)),
            WireType::Integer(2) => builder.push_integers(field.iter_decoded(i16::from_le_bytes)),
            WireType::Integer(4) => builder.push_integers(field.iter_decoded(i32::from_le_bytes)),
            WireType::Integer(_) => builder.push_integers(field.iter_decoded(i64::from_le_bytes)),
            WireType::Float => builder.push_floats(field.iter_decoded(f64::from_le_bytes)),
            WireType::Decimal { scale, .. } => push_decimals(builder, field, field_size, scale),
            WireType::Date => builder.push_dates(field.iter_decoded(decode_date)),
            WireType::Number => push_decoded_text(builder, field.iter_slices(field_size), decode_number),
            WireType::Period(element) => push_decoded_text(builder, field.iter_slices(field_size), |value, output| {
                decode_period(element, value, output)
            }),
            WireType::Lob { is_deferred: true, .. } => {
                for file_name in field.iter_slices(field_size) {
                    push_deferred_lob(builder, layout, wire_type, file_name, self.max_lob_bytes)?;
                }
            }
            WireType::Varchar(_) if wire_type != WireType::WIDEST_VARCHAR && layout.encoding.is_none() => {
                builder.push_spans(bytes, field.iter_spans());
            }
            _ => {
                if wire_type == WireType::WIDEST_VARCHAR {
                    self.has_possible_truncation |= field.iter_slices(field_size).flatten().any(is_possibly_truncated);
                }
                push_strings(builder, layout, wire_type, field.iter_slices(field_size));
            }
        }
        Ok(())
    }
}

/// Returns true for a valid date, and for all zeros, which is how a record without indicators represents NULL.
fn is_plausible_date(bytes: [u8; 4]) -> bool {
    let (year, month, day) = decode_date(bytes);

    bytes == [0; 4] || temporal::to_epoch_day(year, month, day).is_ok()
}

/// Returns true if `text` may have been truncated to the maximum field width.
fn is_possibly_truncated(text: &[u8]) -> bool {
    // Truncation removes the first character that does not fit, and that may have two UTF-16 code units.
    const MIN_TRUNCATED_CODE_UNITS: usize = MAX_FIELD_CHARACTERS as usize - 1;

    text.len() >= MIN_TRUNCATED_CODE_UNITS
        && String::from_utf8_lossy(text).encode_utf16().count() >= MIN_TRUNCATED_CODE_UNITS
}

fn push_decimals(builder: &mut ColumnBuilder, field: FieldReader<'_>, field_size: FieldSize, scale: u8) {
    match field_size {
        FieldSize::Fixed(1) => builder.push_decimals(field.iter_decoded(i8::from_le_bytes), scale),
        FieldSize::Fixed(2) => builder.push_decimals(field.iter_decoded(i16::from_le_bytes), scale),
        FieldSize::Fixed(4) => builder.push_decimals(field.iter_decoded(i32::from_le_bytes), scale),
        FieldSize::Fixed(8) => builder.push_decimals(field.iter_decoded(i64::from_le_bytes), scale),
        _ => builder.push_decimals(field.iter_decoded(i128::from_le_bytes), scale),
    }
}

/// Appends binary values, or text in the layout's encoding.
fn push_strings<'a>(
    builder: &mut ColumnBuilder,
    layout: &RecordLayout,
    wire_type: WireType,
    values: impl Iterator<Item = Option<&'a [u8]>>,
) {
    if matches!(wire_type, WireType::Byte(_) | WireType::Varbyte(_) | WireType::Lob { kind: LobKind::Blob, .. }) {
        builder.push_binary(values);
    } else if let Some(encoding) = layout.encoding.as_ref().and_then(|label| Encoding::for_label(label.as_bytes())) {
        push_decoded_text(builder, values, |value, output| {
            let text = encoding.decode_without_bom_handling_and_without_replacement(value)?;
            output.extend_from_slice(text.as_bytes());
            Some(())
        });
    } else {
        builder.push_text(values);
    }
}

/// Appends the text that `decode` produces for each of `values`. A value for which it returns `None` is malformed.
fn push_decoded_text<'a>(
    builder: &mut ColumnBuilder,
    values: impl Iterator<Item = Option<&'a [u8]>>,
    decode: impl Fn(&[u8], &mut Vec<u8>) -> Option<()>,
) {
    let mut text = Vec::new();

    for value in values {
        text.clear();
        if let Some(value) = value
            && decode(value, &mut text).is_none()
        {
            builder.push_error(ConversionError::Malformed);
        } else {
            builder.push_text(iter::once(value.map(|_| text.as_slice())));
        }
    }
}

/// Appends the content of the LOB file `file_name`, or NULL if there is no name.
fn push_deferred_lob(
    builder: &mut ColumnBuilder,
    layout: &RecordLayout,
    wire_type: WireType,
    file_name: Option<&[u8]>,
    max_lob_bytes: u64,
) -> Result<()> {
    let Some(file_name) = file_name else {
        push_strings(builder, layout, wire_type, iter::once(None));
        return Ok(());
    };

    // Only the last component of the name is used, so that a record cannot refer to a file in another directory.
    let base_name = Path::new(OsStr::from_bytes(file_name.trim_ascii())).file_name().unwrap_or_default();
    let path = layout.lob_directory.clone().unwrap_or_default().join(base_name);

    match read_lob_file(&path, max_lob_bytes).context(|| format!("cannot read the LOB file {}", path.display()))? {
        Some(content) => push_strings(builder, layout, wire_type, iter::once(Some(content.as_slice()))),
        None => builder.push_error(ConversionError::LobTooLarge),
    }
    Ok(())
}

/// Returns the content of the file at `path`, or `None` if it is larger than `max_bytes`.
fn read_lob_file(path: &Path, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    if fs::metadata(path)?.len() > max_bytes {
        return Ok(None);
    }
    fs::read(path).map(Some)
}
