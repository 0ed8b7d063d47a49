//! The reject file of an export: CSV with the reason in its first column. A corrected file can be exported again.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};
use tdferry_core::{BadValue, BadValueKind, Context, Error, Result, text_format};
use tdferry_database::{
    TargetColumn,
    load::{DuplicateKey, StagingTable},
};
use tdferry_storage::{PutCondition, Storage};

use super::limit::RejectLimit;
use crate::mapping::{MappedFileReader, REJECT_REASON_COLUMN};

/// Common field separators, each with its command-line representation.
const SEPARATORS: [(char, &str); 5] = [('\u{1}', "\\001"), ('\t', "\\t"), ('|', "|"), (';', ";"), (',', ",")];

/// A row that cannot be loaded.
pub(crate) struct BadRow {
    /// The line or record number, counted from the start of the row's split.
    pub line: i64,
    pub problem: String,
    /// A hint for correcting the row, if there is any.
    pub remedy: Option<String>,
    /// The text of each loaded column, or `None` for NULL.
    pub cells: Vec<Option<String>>,
}

impl BadRow {
    /// Returns the row that contains `bad_values`. `cells` contains NULL in the columns of `bad_values`.
    pub fn from_bad_values(
        columns: &[TargetColumn],
        line: i64,
        bad_values: &[BadValue],
        mut cells: Vec<Option<String>>,
    ) -> Self {
        let mut problems = Vec::new();
        for bad_value in bad_values {
            cells[bad_value.column_index] = match &bad_value.text {
                Some(text) if bad_value.kind == BadValueKind::Ambiguous => Some(mark_for_review(text)),
                text => text.clone(),
            };
            problems.push(format!(
                "column {}: {} {}",
                columns[bad_value.column_index].name,
                bad_value.format_for_message(),
                bad_value.reason
            ));
        }

        let problem = match bad_values.iter().find(|bad_value| bad_value.kind == BadValueKind::MalformedRecord) {
            Some(malformed_record) => malformed_record.reason.clone(),
            None => problems.join("; "),
        };
        let remedy = bad_values.iter().find_map(|bad_value| bad_value.hint).map(str::to_owned);
        Self { line, problem, remedy, cells }
    }

    /// Returns the row for a text record that has the wrong number of `fields`.
    pub fn from_malformed_record(reader: &MappedFileReader<'_>, line: i64, fields: &[Option<String>]) -> Self {
        let rules = &reader.options.text_rules;
        let separator = rules.dialect.field_delimiter;
        let expected_count = rules.expected_field_count.unwrap_or_default();

        // The reject file is comma-separated, so an ambiguous number could be parsed with a different decimal mark.
        let mut cells = reader.reorder_cells(fields);
        for text in cells.iter_mut().flatten() {
            let has_two_values =
                matches!(text_format::normalize_number(text), [Some(point), Some(comma)] if point != comma);
            if separator != ',' && has_two_values {
                *text = mark_for_review(text);
            }
        }

        Self {
            line,
            problem: format!("the record has {} field(s), where {expected_count} are expected", fields.len()),
            remedy: Some(build_field_count_hint(fields, separator, expected_count)),
            cells,
        }
    }

    /// Returns the row for `duplicate`, whose key is already in the target of `staging` or in an earlier input row.
    pub fn from_duplicate_key(staging: &StagingTable, duplicate: DuplicateKey) -> Self {
        let mut key_conditions = Vec::new();
        for &column_index in &duplicate.key_indices {
            let value = duplicate.values[column_index]
                .as_deref()
                .map_or("NULL".into(), |text| format!("{:?}", text.trim_end()));
            key_conditions.push(format!("{} = {value}", staging.columns[column_index].name));
        }

        let other_row =
            if duplicate.is_in_target { staging.target.name.to_string() } else { "an earlier row of the input".into() };
        Self {
            line: duplicate.line.cast_signed(),
            problem: format!("duplicate key: {} is already in {other_row}", key_conditions.join(", ")),
            remedy: duplicate.is_in_target.then(|| "To update existing rows, specify --update-key.".into()),
            cells: duplicate.values,
        }
    }
}

/// Prefixes `text` so that its conversion fails, which prevents a misparsed value until the user has reviewed it.
fn mark_for_review(text: &str) -> String {
    format!("?{text}")
}

/// Suggests the flags for a record that `separator` splits into `fields` although `expected_count` are needed.
fn build_field_count_hint(fields: &[Option<String>], separator: char, expected_count: usize) -> String {
    let record: String = fields.iter().flatten().map(String::as_str).collect();
    let likely_separator = SEPARATORS.iter().find(|(candidate, _)| {
        *candidate != separator && expected_count > 1 && record.matches(*candidate).count() + 1 == expected_count
    });

    match likely_separator {
        Some(('\u{1}', _)) => concat!(
            r"The file appears to be in Hive's text format. Specify --input-fields-terminated-by '\001', ",
            r"and if its NULL is \N, --input-null-string '\\N' and --input-null-non-string '\\N'."
        )
        .into(),
        Some((_, flag_value)) => format!(
            "The file's separator appears to be '{flag_value}', not {separator:?}. Specify \
             --input-fields-terminated-by '{flag_value}'."
        ),
        None if fields.len() > expected_count => {
            "A value that contains the separator requires quotes or --input-escaped-by. \
             Otherwise check --input-fields-terminated-by and --columns."
                .into()
        }
        None => "Check --input-fields-terminated-by. --columns specifies the file's columns, \
             and --skip-lines skips a title."
            .into(),
    }
}

/// Rejected rows as lines of CSV in a temporary file.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RejectBuffer {
    #[serde(rename = "rows")]
    pub row_count: u64,
    #[serde(skip)]
    file: Option<BufWriter<File>>,
}

impl RejectBuffer {
    /// Returns a buffer in `temp_directory` of `row_count` rows that another process has formatted as `lines`.
    pub fn from_lines(row_count: u64, lines: &[u8], temp_directory: &Path) -> Result<Self> {
        let mut buffer = Self { row_count, file: None };
        buffer.ensure_file(temp_directory)?.write_all(lines)?;

        Ok(buffer)
    }

    /// Copies the buffered lines to `output`, and empties the buffer.
    pub fn copy_to(&mut self, output: &mut dyn Write) -> io::Result<()> {
        if let Some(mut file) = self.take_rewound_file()? {
            io::copy(&mut file, output)?;
        }
        Ok(())
    }

    fn take_rewound_file(&mut self) -> io::Result<Option<File>> {
        let Some(writer) = self.file.take() else {
            return Ok(None);
        };

        let mut file = writer.into_inner()?;
        file.rewind()?;
        Ok(Some(file))
    }

    fn ensure_file(&mut self, temp_directory: &Path) -> Result<&mut BufWriter<File>> {
        let file = match self.file.take() {
            Some(file) => file,
            None => BufWriter::new(tempfile::tempfile_in(temp_directory).context(|| {
                format!("cannot create a temporary file for the bad rows in {}", temp_directory.display())
            })?),
        };

        Ok(self.file.insert(file))
    }
}

/// Counts and buffers the bad rows of one split.
pub(crate) struct RejectCollector<'a> {
    limit: RejectLimit<'a>,
    reader: &'a MappedFileReader<'a>,
    /// The offset at which the split begins in its file.
    start_offset: u64,
    /// The number of lines before `start_offset`. They are counted when the first row is rejected.
    preceding_line_count: Option<i64>,
    temp_directory: &'a Path,
    pub buffer: RejectBuffer,
}

impl<'a> RejectCollector<'a> {
    /// Returns a collector for the split that `reader` reads from `start_offset`.
    pub fn new(
        limit: RejectLimit<'a>,
        reader: &'a MappedFileReader<'a>,
        start_offset: u64,
        temp_directory: &'a Path,
    ) -> Self {
        Self {
            limit,
            reader,
            start_offset,
            preceding_line_count: None,
            temp_directory,
            buffer: RejectBuffer::default(),
        }
    }

    /// Buffers `row`, or fails with the row's rejection reason if the job's reject limit is exceeded.
    pub fn add_row(&mut self, row: BadRow) -> Result<()> {
        let preceding_line_count = match self.preceding_line_count {
            Some(count) => count,
            None => *self.preceding_line_count.insert(self.reader.count_lines_before(self.start_offset)?),
        };
        let line = preceding_line_count + row.line;
        let reason =
            format!("{}, {} {line}: {}", self.reader.input.location, self.reader.get_record_noun(), row.problem);

        self.buffer.row_count += 1;
        if !self.limit.try_count_row() {
            let hints: Vec<String> = row.remedy.into_iter().chain([self.limit.build_hint()]).collect();
            return Err(Error::new_failed(reason).with_hint(hints.join(" ")));
        }

        let cells = [Some(reason.as_str())].into_iter().chain(row.cells.iter().map(Option::as_deref));
        self.buffer.ensure_file(self.temp_directory)?.write_all(format_line(cells).as_bytes())?;
        Ok(())
    }
}

/// Stores a header for `columns` and the lines of all `buffers` at `path`, replacing an existing file atomically.
pub(crate) fn write_reject_file(
    columns: &[TargetColumn],
    buffers: Vec<RejectBuffer>,
    storage: &dyn Storage,
    path: &Path,
) -> io::Result<()> {
    let names = [REJECT_REASON_COLUMN].into_iter().chain(columns.iter().map(|column| column.name.as_str()));
    let header = format_line(names.map(Some));

    let mut remaining_files = Vec::new();
    for mut buffer in buffers.into_iter().rev() {
        remaining_files.extend(buffer.take_rewound_file()?);
    }
    let mut content = header.as_bytes().chain(ConcatenatedFiles { remaining_files });

    storage.prepare_directory(path.parent().unwrap_or(path))?;
    storage.put_file(path, &mut content, PutCondition::Always)
}

/// Reads several files as one stream.
struct ConcatenatedFiles {
    /// The remaining files, in reverse order of reading.
    remaining_files: Vec<File>,
}

impl Read for ConcatenatedFiles {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(file) = self.remaining_files.last_mut() {
            let byte_count = file.read(buffer)?;
            if byte_count > 0 || buffer.is_empty() {
                return Ok(byte_count);
            }
            self.remaining_files.pop();
        }
        Ok(0)
    }
}

/// Formats one CSV line. Every value is quoted, so that an unquoted `null` means NULL.
fn format_line<'t>(cells: impl Iterator<Item = Option<&'t str>>) -> String {
    let quote_cell =
        |cell: Option<&str>| cell.map_or("null".into(), |text| format!("\"{}\"", text.replace('"', "\"\"")));
    let fields: Vec<String> = cells.map(quote_cell).collect();

    fields.join(",") + "\n"
}
