//! Open results, which are read in blocks of rows and one column at a time.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use rusqlite::types::{Value, ValueRef};
use tempfile::SpooledTempFile;

use crate::{arrow::ArrowScan, cell::CellConsumer, error::Result, faults::Fault};

/// The size in bytes at which a spool spills from memory to a temporary file.
const SPOOL_MEMORY_BYTES: usize = 4 << 20;

const NULL_TAG: u8 = 0;
const INTEGER_TAG: u8 = 1;
const REAL_TAG: u8 = 2;
const TEXT_TAG: u8 = 3;
const BLOB_TAG: u8 = 4;

/// The origin of a cursor's rows.
pub enum RowSource {
    /// The materialized result of a SQLite query.
    Spool(Spool),
    /// A scan that reads an Arrow table directly.
    Arrow(ArrowScan),
}

/// A forward-only cursor.
pub struct Cursor {
    source: RowSource,
    fetched_count: u64,
    fault: Option<&'static Fault>,
}

impl Cursor {
    /// Creates a cursor that stops after `fault.after_rows` rows, if there is a `fault`.
    pub fn new(source: RowSource, fault: Option<&'static Fault>) -> Self {
        Self { source, fetched_count: 0, fault }
    }

    /// Returns the fault that the next fetch must inject.
    pub fn get_pending_fault(&self) -> Option<&'static Fault> {
        self.fault.filter(|fault| self.fetched_count >= fault.after_rows)
    }

    /// Advances to the next block of at most `max_rows` rows, and returns the block's row count.
    pub fn fetch_block(&mut self, mut max_rows: usize) -> Result<usize> {
        if let Some(fault) = self.fault {
            max_rows = max_rows.min((fault.after_rows - self.fetched_count) as usize);
        }

        let row_count = match &mut self.source {
            RowSource::Spool(spool) => spool.fetch_block(max_rows)?,
            RowSource::Arrow(scan) => scan.fetch_block(max_rows),
        };
        self.fetched_count += row_count as u64;
        Ok(row_count)
    }

    /// Passes the current block's cells in column `column_index` to `consumer`.
    pub fn read_column(&self, column_index: usize, consumer: &mut impl CellConsumer) -> Result<()> {
        match &self.source {
            RowSource::Spool(spool) => spool.read_column(column_index, consumer),
            RowSource::Arrow(scan) => scan.read_column(column_index, consumer),
        }
    }
}

/// A result that is materialized before its first row is returned, as in Teradata.
///
/// Each value is encoded as a tag and a little-endian 64-bit word. The word is a number, or the length of the bytes
/// that follow it.
pub struct Spool {
    file: BufReader<SpooledTempFile>,
    column_count: usize,
    remaining_rows: usize,
    /// The values of the current block, in row-major order.
    block: Vec<Value>,
}

impl Spool {
    /// Materializes the first `column_count` columns of `rows`.
    pub fn from_rows(mut rows: rusqlite::Rows<'_>, column_count: usize) -> Result<Self> {
        let mut writer = BufWriter::new(tempfile::spooled_tempfile(SPOOL_MEMORY_BYTES));
        let mut row_count = 0;
        while let Some(row) = rows.next()? {
            for column_index in 0..column_count {
                write_value(&mut writer, row.get_ref(column_index)?)?;
            }
            row_count += 1;
        }

        let mut file = writer.into_inner().map_err(io::IntoInnerError::into_error)?;
        file.rewind()?;
        Ok(Self { file: BufReader::new(file), column_count, remaining_rows: row_count, block: Vec::new() })
    }

    /// Returns the number of rows that have not been fetched.
    pub fn remaining_rows(&self) -> usize {
        self.remaining_rows
    }

    fn fetch_block(&mut self, max_rows: usize) -> Result<usize> {
        let row_count = max_rows.min(self.remaining_rows);
        self.remaining_rows -= row_count;

        self.block.clear();
        for _ in 0..row_count * self.column_count {
            self.block.push(read_value(&mut self.file)?);
        }
        Ok(row_count)
    }

    fn read_column(&self, column_index: usize, consumer: &mut impl CellConsumer) -> Result<()> {
        let mut values = self.block.iter().skip(column_index).step_by(self.column_count);
        values.try_for_each(|value| consumer.consume_cell(value.into()))
    }
}

fn write_value(writer: &mut impl Write, value: ValueRef<'_>) -> io::Result<()> {
    let (tag, word, bytes): (u8, u64, &[u8]) = match value {
        ValueRef::Null => (NULL_TAG, 0, &[]),
        ValueRef::Integer(integer) => (INTEGER_TAG, integer.cast_unsigned(), &[]),
        ValueRef::Real(float) => (REAL_TAG, float.to_bits(), &[]),
        ValueRef::Text(text) => (TEXT_TAG, text.len() as u64, text),
        ValueRef::Blob(bytes) => (BLOB_TAG, bytes.len() as u64, bytes),
    };

    writer.write_all(&[tag])?;
    writer.write_all(&word.to_le_bytes())?;
    writer.write_all(bytes)
}

fn read_value(reader: &mut impl Read) -> io::Result<Value> {
    let mut header = [0; 1 + size_of::<u64>()];
    reader.read_exact(&mut header)?;
    let [tag, word_bytes @ ..] = header;
    let word = u64::from_le_bytes(word_bytes);

    let mut read_bytes = || -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; word as usize];
        reader.read_exact(&mut bytes)?;
        Ok(bytes)
    };

    Ok(match tag {
        NULL_TAG => Value::Null,
        INTEGER_TAG => Value::Integer(word.cast_signed()),
        REAL_TAG => Value::Real(f64::from_bits(word)),
        TEXT_TAG => Value::Text(String::from_utf8(read_bytes()?).map_err(io::Error::other)?),
        _ => Value::Blob(read_bytes()?),
    })
}
