//! Reads Parquet files. This module fetches, validates and decompresses pages, and the `parquet` crate decodes them.

mod catch_panic;
mod footer;
mod metadata;
mod page_header;
mod page_reader;
mod row_group;
mod thrift;

use std::sync::Arc;

use arrow_array::{
    ArrayRef, RecordBatch,
    cast::AsArray,
    types::{Int64Type, TimestampMicrosecondType, TimestampNanosecondType},
};
pub use footer::read_footer;
use metadata::{AnnotatedMetadata, ColumnPlan, FieldStorage};
use row_group::RowGroupSource;
use tdferry_core::{InputFile, Result, temporal::MICROS_PER_SECOND};

use crate::{
    decode::{
        BatchSink, DecodedBatch, FileField, ReadRequest, ReadSummary,
        error::{build_corruption_error, build_truncated_column_error},
        normalize::{decode_timestamps, normalize_array},
    },
    primitives::time_units::{EpochTime, MILLIS_PER_SECOND, NANOS_PER_MICRO},
};

/// Reads the top-level fields from the footer of `file`.
pub fn read_fields(file: &dyn InputFile) -> Result<Vec<FileField>> {
    Ok(AnnotatedMetadata::read_from(file)?.list_fields())
}

/// Reads the row groups whose first data page starts in the range of `request`.
pub fn read_split(file: &Arc<dyn InputFile>, request: &ReadRequest<'_>, sink: BatchSink<'_>) -> Result<ReadSummary> {
    let metadata = AnnotatedMetadata::read_from(&**file)?;
    let footer = metadata.get_footer();
    let microsecond_fields = metadata.build_microsecond_fields();
    let projection = Projection::new(&metadata, request)?;

    let row_group_total: i128 = footer.row_groups().iter().map(|row_group| i128::from(row_group.num_rows())).sum();
    if row_group_total != footer.file_metadata().num_rows().into() {
        let file_row_count = footer.file_metadata().num_rows();
        return Err(build_corruption_error(format!(
            "the sum of the row group row counts differs from the file's row count: found {row_group_total}, expected \
             {file_row_count}"
        )));
    }

    let is_zone_assumed = projection.columns.iter().any(|column| column.is_zone_assumed);
    let mut summary = ReadSummary { byte_range: request.byte_range.clone(), is_zone_assumed, ..ReadSummary::default() };

    for row_group in footer.row_groups() {
        let offset = row_group.columns().first().map_or(0, |chunk| chunk.data_page_offset().cast_unsigned());
        if !request.byte_range.contains(&offset.min(file.get_length() - 1)) {
            continue;
        }

        // Nanoseconds overflow outside the years 1677 to 2262, and microseconds silently drop digits. INT96 fields are
        // therefore decoded in both units.
        let source = RowGroupSource::new(file, footer, row_group, request.options.batch_bytes);
        let batch_rows = source.choose_batch_rows(&projection.field_indices)?;
        let mut nanos_reader = source.open_reader(metadata.arrow_fields(), &projection.int96_indices, batch_rows)?;
        let mut reader = source.open_reader(&microsecond_fields, &projection.field_indices, batch_rows)?;

        let previous_row_count = summary.line_count;
        while let Some(batch) = reader.read_batch()? {
            let nanos_batch = nanos_reader.read_batch()?.ok_or_else(build_truncated_column_error)?;
            let mut output = projection.convert_batch(&batch, &nanos_batch)?;
            output.line_numbers = (summary.line_count + 1..).take(batch.num_rows()).collect();
            summary.line_count += batch.num_rows() as i64;
            sink(output)?;
        }

        if summary.line_count - previous_row_count != row_group.num_rows() {
            let row_count = summary.line_count - previous_row_count;
            let declared_count = row_group.num_rows();
            return Err(build_corruption_error(format!(
                "the row group at offset {offset} has {row_count} rows, but declares {declared_count}"
            )));
        }
    }
    Ok(summary)
}

/// The projected fields of a file.
struct Projection {
    /// The projected fields in output order.
    columns: Vec<ColumnPlan>,
    /// The indices of the projected fields in ascending order, which is the order of the library's batches.
    field_indices: Vec<usize>,
    /// The subset of `field_indices` that is stored as INT96.
    int96_indices: Vec<usize>,
}

impl Projection {
    fn new(metadata: &AnnotatedMetadata, request: &ReadRequest<'_>) -> Result<Self> {
        let plans = request.projection.iter().map(|projected| metadata.plan_column(projected, request.options));
        let columns = plans.collect::<Result<Vec<_>>>()?;

        let mut field_indices: Vec<_> = columns.iter().map(|column| column.field_index).collect();
        field_indices.sort_unstable();

        let int96_columns = columns.iter().filter(|column| column.storage == FieldStorage::Int96);
        let mut int96_indices: Vec<_> = int96_columns.map(|column| column.field_index).collect();
        int96_indices.sort_unstable();

        Ok(Self { columns, field_indices, int96_indices })
    }

    /// Converts and reorders the columns of `batch`. `nanos_batch` contains its INT96 columns in nanoseconds.
    fn convert_batch(&self, batch: &RecordBatch, nanos_batch: &RecordBatch) -> Result<DecodedBatch> {
        let mut output = DecodedBatch::default();

        for (column_index, column) in self.columns.iter().enumerate() {
            let array = find_array(batch, &self.field_indices, column.field_index);
            let decoder = &column.timestamp_decoder;

            output.arrays.push(match column.storage {
                FieldStorage::Int96 => {
                    let nanos_array = find_array(nanos_batch, &self.int96_indices, column.field_index);
                    let times = (array.as_primitive::<TimestampMicrosecondType>().iter())
                        .zip(nanos_array.as_primitive::<TimestampNanosecondType>().values())
                        .map(|(micros, &wrapped_nanos)| Some(combine_int96_units(micros?, wrapped_nanos)));
                    decode_timestamps(times, decoder, column_index, &mut output.bad_values)
                }
                FieldStorage::SqoopMillis => {
                    let times = (array.as_primitive::<Int64Type>().iter())
                        .map(|millis| Some(EpochTime::from_ticks(millis?, MILLIS_PER_SECOND)));
                    decode_timestamps(times, decoder, column_index, &mut output.bad_values)
                }
                FieldStorage::Standard => normalize_array(array, decoder, column_index, &mut output.bad_values)?,
            });
        }

        debug_assert!(output.arrays.iter().all(|array| array.len() == batch.num_rows()));
        Ok(output)
    }
}

/// Returns the array of the field at `field_index` from a `batch` of the fields at `sorted_field_indices`.
fn find_array<'a>(batch: &'a RecordBatch, sorted_field_indices: &[usize], field_index: usize) -> &'a ArrayRef {
    batch.column(sorted_field_indices.binary_search(&field_index).unwrap_or_default())
}

/// Combines `micros` with the sub-microsecond digits of `wrapped_nanos`, the same time in nanoseconds modulo 2^64.
#[inline]
fn combine_int96_units(micros: i64, wrapped_nanos: i64) -> EpochTime {
    let time = EpochTime::from_ticks(micros, MICROS_PER_SECOND);
    let extra_nanos = wrapped_nanos.wrapping_sub(micros.wrapping_mul(NANOS_PER_MICRO));
    EpochTime { nanos: time.nanos.saturating_add(extra_nanos), ..time }
}
