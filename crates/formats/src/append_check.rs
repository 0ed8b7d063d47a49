//! Checks that new files are compatible with a file that is already in the target directory.

use tdferry_core::{Column, Error, Result};

use crate::{
    avro,
    compression::{codec::Codec, decompress::decompress_stream_prefix},
    dialect::TextDialect,
    file_format::FileFormat,
    layout::FileLayout,
    orc, parquet, rcfile, sequence,
};

/// The number of leading and trailing bytes of a file that `FileFormat::check_appendable` requires.
pub const APPEND_CHECK_BYTES: u64 = 16 << 20;

impl FileFormat {
    /// Fails if an existing file does not have this layout and `columns`.
    ///
    /// `head` and `tail` are the first and the last bytes of the file.
    pub fn check_appendable(&self, columns: &[Column], file_name: &str, head: &[u8], tail: Vec<u8>) -> Result<()> {
        let existing_format = detect_format_name(head, &tail);
        if existing_format != self.layout.to_string() {
            return Err(Error::new_failed(format!(
                "the existing file is {existing_format}, and this import writes {}",
                self.layout
            )));
        }

        let build_header_error = || Error::new_failed("the header of the existing file is corrupt");
        match &self.layout {
            FileLayout::Text(dialect) => {
                let text = decompress_stream_prefix(Codec::from_file_name(file_name), head)?;
                check_first_row(dialect, columns.len(), &text)
            }
            FileLayout::Sequence(dialect) => {
                let first_line = sequence::parse_first_row(head).map(|row| [row, vec![b'\n']].concat());
                check_first_row(dialect, columns.len(), &first_line.unwrap_or_default())
            }
            FileLayout::RcFile(_) | FileLayout::RcBinary => {
                check_column_count(rcfile::parse_column_count(head).ok_or_else(build_header_error)?, columns.len())
            }
            FileLayout::Avro => Self::check_same_columns(
                &avro::schema::describe_fields(&avro::parse_header_schema(head).ok_or_else(build_header_error)?),
                &avro::schema::describe_fields(&avro::schema::build_schema(columns)),
            ),
            FileLayout::Orc => Self::check_same_columns(
                &orc::schema::describe_file_columns(&tail)?,
                &orc::schema::describe_columns(columns),
            ),
            FileLayout::Parquet => {
                let metadata = parquet::reader::read_footer(&tail)?;
                let new_schema = parquet::schema::build_schema(columns).map_err(parquet::convert_parquet_error)?;
                Self::check_same_columns(
                    &parquet::schema::describe_fields(metadata.file_metadata().schema()),
                    &parquet::schema::describe_fields(&new_schema),
                )
            }
        }
    }

    /// Compares the names and types of `existing_columns` and `new_columns`, and fails on the first difference.
    pub fn check_same_columns(existing_columns: &[(String, String)], new_columns: &[(String, String)]) -> Result<()> {
        check_column_count(existing_columns.len(), new_columns.len())?;

        for ((existing_name, existing_type), (new_name, new_type)) in existing_columns.iter().zip(new_columns) {
            // Old Hive releases name the columns of an ORC file `_col0`, `_col1` and so on.
            let is_same_name = existing_name.eq_ignore_ascii_case(new_name) || existing_name.starts_with("_col");
            if !is_same_name || existing_type != new_type {
                return Err(Error::new_failed(format!(
                    "the existing data has the column {existing_name} {existing_type}, but this import has \
                     {new_name} {new_type}"
                )));
            }
        }
        Ok(())
    }
}

/// Returns the display name of the layout that the magic bytes in `head` and `tail` indicate.
fn detect_format_name(head: &[u8], tail: &[u8]) -> &'static str {
    match head {
        [b'O', b'R', b'C', ..] if matches!(tail, [.., b'O', b'R', b'C', _]) => "ORC",
        _ if head.starts_with(parquet::MAGIC) && tail.ends_with(parquet::MAGIC) => "Parquet",
        _ if head.starts_with(avro::MAGIC) => "Avro",
        _ if head.starts_with(rcfile::MAGIC) => "RCFile",
        _ if head.starts_with(&sequence::build_hive_header_prefix()) => "SequenceFile",
        _ if head.starts_with(sequence::MAGIC) => "a SequenceFile with non-Hive key and value classes",
        _ => "text",
    }
}

fn check_column_count(existing_count: usize, new_count: usize) -> Result<()> {
    if existing_count != new_count {
        return Err(Error::new_failed(format!(
            "the existing data has {existing_count} columns, and this import has {new_count}"
        )));
    }
    Ok(())
}

/// Checks that the first row of `text` has `column_count` fields. Text files have no schema to compare.
fn check_first_row(dialect: &TextDialect, column_count: usize, text: &[u8]) -> Result<()> {
    match count_first_row_fields(dialect, &String::from_utf8_lossy(text)) {
        Some(field_count) if field_count != column_count => Err(Error::new_failed(format!(
            "the first row of the existing file has {field_count} fields separated by {:?}, and this import has \
             {column_count}",
            dialect.field_delimiter
        ))),
        _ => Ok(()),
    }
}

/// Returns the number of fields in the first row, or `None` if `text` has no terminated row.
fn count_first_row_fields(dialect: &TextDialect, text: &str) -> Option<usize> {
    let mut field_count = 1;
    let mut is_in_quotes = false;
    let mut characters = text.chars();

    loop {
        let character = characters.next()?;
        if Some(character) == dialect.escape {
            characters.next();
        } else if Some(character) == dialect.get_quote() {
            is_in_quotes = !is_in_quotes;
        } else if !is_in_quotes && character == dialect.field_delimiter {
            field_count += 1;
        } else if !is_in_quotes && character == dialect.line_delimiter {
            return Some(field_count);
        }
    }
}
