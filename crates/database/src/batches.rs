//! Reads the result of a query as Arrow batches of the columns' Hive types.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tdferry_core::{
    BadValue, CancellationToken, Column, Error, ErrorKind, Result, SourceType, build_arrow_schema,
    convert::{ColumnBuilder, ConversionError},
};

use crate::{
    dialect::{MAX_UTF8_BYTES_PER_UNIT, SqlDialect, TERADATA_EXPORT_BYTES},
    odbc::{CType, ColumnBinding, ColumnValues, Rowset},
    session::Session,
};

/// The target row count of a batch. A larger batch is no faster to process, and exceeds the CPU cache.
const TARGET_BATCH_ROWS: usize = 4096;
/// Teradata truncates a value before the first character that does not fit, which is up to four bytes long.
const MIN_TRUNCATED_BYTES: usize = TERADATA_EXPORT_BYTES - 3;

const MAX_DATE_TEXT_BYTES: usize = 14;
const MAX_TIMESTAMP_TEXT_BYTES: usize = 46;
/// The maximum text length of a number. A `NUMBER(*,s)` can exceed the precision of its mapped `DECIMAL(38,s)`.
const MAX_NUMBER_TEXT_BYTES: usize = 190;
/// The bytes that are reserved in the text of a decimal in addition to its digits.
const DECIMAL_TEXT_MARGIN_BYTES: usize = 12;
/// The maximum length of a time, an interval or a period in UTF-16 code units.
const MAX_ENCODED_TEXT_UNITS: usize = 96;

/// Limits the memory that one reader uses.
#[derive(Debug, Clone, Copy)]
pub struct FetchLimits {
    /// The total size of the fetch buffers. Only the pages that the driver writes become resident.
    pub buffer_bytes: usize,
    /// The size threshold in bytes at which a batch is emitted.
    pub batch_bytes: usize,
    /// The maximum size of a value, in characters for text. A longer value is reported as a bad value.
    pub max_value_bytes: usize,
}

/// The result of fetching one batch.
pub enum FetchResult {
    /// A batch and its bad values, each of which is NULL in the batch.
    Rows(RecordBatch, Vec<BadValue>),
    /// A value reached the export width limit and may be truncated. The split must be reread with its `lob_sql`.
    PossiblyTruncated,
    /// There are no more rows.
    End,
}

/// Reads the result of a query in batches.
pub struct QueryBatchReader<'s> {
    rowset: Rowset<'s>,
    cancellation: CancellationToken,
    columns: Vec<ColumnReader>,
    schema: SchemaRef,
    batch_bytes: usize,
    is_at_end: bool,
}

impl Session {
    /// Executes `sql`, which selects `columns`. `is_lob_sql` is true if `sql` is the `lob_sql` of a split.
    pub fn open_batch_reader(
        &self,
        sql: &str,
        is_lob_sql: bool,
        columns: &[Column],
        limits: FetchLimits,
    ) -> Result<QueryBatchReader<'_>> {
        let mut statement = self.run_bulk_query(sql)?;
        let actual_count = statement.describe_columns()?.len();
        let expected_count = columns.len();
        if actual_count != expected_count {
            return Err(Error::new_failed(format!(
                "the source's columns changed during the job: found {actual_count} columns; expected {expected_count}"
            ))
            .with_hint("Rerun the same command."));
        }

        let readers: Vec<_> = columns
            .iter()
            .enumerate()
            .map(|(index, column)| ColumnReader::new(index, column, self.dialect, is_lob_sql))
            .collect();
        let bindings: Vec<_> = readers.iter().map(|reader| reader.binding).collect();

        Ok(QueryBatchReader {
            rowset: Rowset::new(statement, &bindings, limits.buffer_bytes, limits.max_value_bytes)?,
            cancellation: self.cancellation().clone(),
            columns: readers,
            schema: build_arrow_schema(columns),
            batch_bytes: limits.batch_bytes,
            is_at_end: false,
        })
    }
}

impl QueryBatchReader<'_> {
    /// Fetches and converts the next batch.
    pub fn fetch_batch(&mut self) -> Result<FetchResult> {
        let mut row_count = 0;

        while row_count == 0 || !self.is_batch_full(row_count) {
            let fetched_row_count = self.fetch_raw_rows()?;
            if fetched_row_count == 0 {
                break;
            }

            for (index, column) in self.columns.iter_mut().enumerate() {
                match self.rowset.get_column_values(index) {
                    Some(values) if column.may_be_truncated(&values) => return Ok(FetchResult::PossiblyTruncated),
                    Some(values) => column.push_values(&values),
                    None => column.builder.push_error(ConversionError::LobTooLarge),
                }
            }
            row_count += fetched_row_count;
        }
        if row_count == 0 {
            return Ok(FetchResult::End);
        }

        let mut bad_values = Vec::new();
        let arrays = self.columns.iter_mut().map(|column| column.builder.finish_array(&mut bad_values)).collect();
        let batch = RecordBatch::try_new(self.schema.clone(), arrays)
            .map_err(|error| Error::from_source(ErrorKind::Failed, error))?;

        Ok(FetchResult::Rows(batch, bad_values))
    }

    /// Fetches rows into the driver's buffers without conversion. Returns the row count, which is zero at the end.
    pub fn fetch_raw_rows(&mut self) -> Result<usize> {
        let fetch_result = if self.is_at_end { Ok(0) } else { self.rowset.advance_rows() };

        // A driver may report a cancelled query as completed.
        self.cancellation.check_cancelled()?;

        self.is_at_end = matches!(fetch_result, Ok(0));
        Ok(fetch_result?)
    }

    fn is_batch_full(&self, row_count: usize) -> bool {
        row_count >= TARGET_BATCH_ROWS
            || self.columns.iter().map(|column| column.builder.count_bytes()).sum::<usize>() >= self.batch_bytes
    }
}

/// Converts the fetched values of one column.
struct ColumnReader {
    binding: ColumnBinding,
    builder: ColumnBuilder,
    /// The declared length of a column whose values the database may truncate without a warning.
    truncatable_length: Option<usize>,
}

impl ColumnReader {
    fn new(index: usize, column: &Column, dialect: SqlDialect, is_lob_sql: bool) -> Self {
        let source_type = &column.source.source_type;
        let mut binding = choose_binding(source_type, dialect);
        let mut truncatable_length = None;

        if dialect.may_truncate(source_type) {
            if !is_lob_sql && let SourceType::Char(length) | SourceType::Varchar(length) = *source_type {
                truncatable_length = Some(length as usize);
            } else {
                binding.max_bytes = None;
            }
        }
        Self { binding, builder: ColumnBuilder::new(index, column), truncatable_length }
    }

    fn push_values(&mut self, values: &ColumnValues<'_>) {
        let builder = &mut self.builder;

        match self.binding.c_type {
            CType::Integer => builder.push_integers(values.iter_fixed()),
            CType::Float => builder.push_floats(values.iter_fixed::<f32>().map(|value| value.map(f64::from))),
            CType::Double => builder.push_floats(values.iter_fixed()),
            CType::Date => {
                let widen_fields = |[year, month, day]: [u16; 3]| (year.cast_signed().into(), month.into(), day.into());
                builder.push_dates(values.iter_fixed().map(|date| date.map(widen_fields)));
            }
            CType::Ascii => builder.push_text(values.iter_variable()),
            CType::Utf16 => builder.push_utf16(values.iter_variable()),
            CType::Binary => builder.push_binary(values.iter_variable()),
        }
    }

    /// Returns true if one of `values` is shorter than `truncatable_length` but reaches the export width limit.
    fn may_be_truncated(&self, values: &ColumnValues<'_>) -> bool {
        let Some(declared_length) = self.truncatable_length else { return false };
        let candidate_lengths = MIN_TRUNCATED_BYTES / MAX_UTF8_BYTES_PER_UNIT..declared_length;

        values.iter_variable::<u16>().flatten().any(|code_units| {
            candidate_lengths.contains(&code_units.len())
                && String::from_utf16_lossy(code_units).len() >= MIN_TRUNCATED_BYTES
        })
    }
}

/// Returns the column binding for `source_type`.
///
/// Exact numbers and timestamps are fetched as text, because ODBC's structures lose digits, offsets and leap seconds.
fn choose_binding(source_type: &SourceType, dialect: SqlDialect) -> ColumnBinding {
    let bind_bounded = |c_type, max_bytes| ColumnBinding { c_type, max_bytes: Some(max_bytes) };
    let bind_utf16 = |max_units: usize| {
        let max_units = if dialect == SqlDialect::Teradata { max_units.min(TERADATA_EXPORT_BYTES) } else { max_units };
        bind_bounded(CType::Utf16, max_units * size_of::<u16>())
    };

    match *source_type {
        SourceType::Boolean | SourceType::ByteInt | SourceType::SmallInt | SourceType::Integer | SourceType::BigInt => {
            bind_bounded(CType::Integer, size_of::<i64>())
        }
        SourceType::Real => bind_bounded(CType::Float, size_of::<f32>()),
        SourceType::Float => bind_bounded(CType::Double, size_of::<f64>()),
        SourceType::Date if dialect.fetches_dates_as_text() => bind_bounded(CType::Ascii, MAX_DATE_TEXT_BYTES),
        SourceType::Date => bind_bounded(CType::Date, size_of::<[u16; 3]>()),
        SourceType::Timestamp(_) | SourceType::ZonedTimestamp(_) => {
            bind_bounded(CType::Ascii, MAX_TIMESTAMP_TEXT_BYTES)
        }
        SourceType::Decimal { precision: 38, .. } | SourceType::Number => {
            bind_bounded(CType::Ascii, MAX_NUMBER_TEXT_BYTES)
        }
        SourceType::Decimal { precision, .. } => {
            bind_bounded(CType::Ascii, usize::from(precision) + DECIMAL_TEXT_MARGIN_BYTES)
        }
        // Teradata pads a CHAR with spaces to its export width.
        SourceType::Char(length) => bind_utf16(MAX_UTF8_BYTES_PER_UNIT * length as usize),
        // A character may be a surrogate pair.
        SourceType::Varchar(length) => bind_utf16(2 * length as usize),
        SourceType::TextEncoded(_) => bind_utf16(MAX_ENCODED_TEXT_UNITS),
        SourceType::LongText(_) | SourceType::UserDefined(_) => ColumnBinding { c_type: CType::Utf16, max_bytes: None },
        SourceType::Bytes(length) => bind_bounded(CType::Binary, length as usize),
        SourceType::Blob => ColumnBinding { c_type: CType::Binary, max_bytes: None },
    }
}
