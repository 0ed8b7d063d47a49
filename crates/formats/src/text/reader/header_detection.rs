//! Detects the delimiters of a CSV file, its header, and any title rows above the header.

use tdferry_core::identifiers;

use super::splitter::{FieldSplitter, RecordFraming};
use crate::dialect::parse_rules::TextParseRules;

const CANDIDATE_DELIMITERS: [char; 5] = [',', ';', '\t', '|', '\u{1}'];
const SAMPLE_RECORD_COUNT: usize = 50;
/// The number of matching column names that identifies a record as a header, regardless of its other cells.
const CONCLUSIVE_NAME_COUNT: usize = 3;

/// The header row of a text file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TextHeader {
    /// The trimmed cells, excluding trailing empty cells.
    pub names: Vec<String>,
}

/// One of the first records of a file.
struct SampleRecord {
    field_count: usize,
    /// The trimmed cells, excluding trailing empty cells.
    cells: Vec<String>,
}

impl SampleRecord {
    fn count_non_empty_cells(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn is_header(&self, column_names: &[&str]) -> bool {
        let is_column_name =
            |cell: &&String| identifiers::find_normalized_index(cell, column_names.iter().copied()).is_some();
        let name_count = self.cells.iter().filter(is_column_name).count();

        name_count > 0
            && (2 * name_count >= self.count_non_empty_cells()
                || name_count >= column_names.len().min(CONCLUSIVE_NAME_COUNT))
    }
}

/// The first records of a file, split with one candidate field delimiter.
struct DelimiterCandidate {
    delimiter: char,
    records: Vec<SampleRecord>,
}

impl DelimiterCandidate {
    fn new(sample: &[u8], rules: &TextParseRules, delimiter: char) -> Self {
        let mut rules = rules.clone();
        rules.dialect.field_delimiter = delimiter;

        let mut splitter = FieldSplitter::new(&rules, RecordFraming::LineDelimiter);
        let mut input = sample;
        let mut records = Vec::new();
        while records.len() < rules.skip_record_count + SAMPLE_RECORD_COUNT
            && !input.is_empty()
            && let Ok(Some(record)) = splitter.split_record(input, true)
        {
            let fields = splitter.collect_fields(input);
            let mut cells: Vec<_> =
                fields.iter().map(|field| field.as_deref().unwrap_or("null").trim().to_owned()).collect();
            while cells.pop_if(|cell| cell.is_empty()).is_some() {}

            records.push(SampleRecord { field_count: fields.len(), cells });
            input = &input[record.length..];
        }

        Self { delimiter, records }
    }

    /// Returns the index of the first header. Preceding records must have fewer cells, or else they may be data.
    fn find_header_index(&self, skip_count: usize, column_names: &[&str]) -> Option<usize> {
        let index = (skip_count..self.records.len()).find(|&index| self.records[index].is_header(column_names))?;
        let header_width = self.records[index].count_non_empty_cells();

        let title_records = &self.records[skip_count..index];
        title_records.iter().all(|record| record.count_non_empty_cells() < header_width).then_some(index)
    }

    /// Returns true if most non-blank records have `field_count` fields, ignoring trailing empty fields.
    fn has_field_count(&self, skip_count: usize, field_count: usize) -> bool {
        let records = self.records.iter().skip(skip_count).filter(|record| !record.cells.is_empty());
        let is_match = |record: &&SampleRecord| (record.cells.len()..=record.field_count).contains(&field_count);

        2 * records.clone().filter(is_match).count() > records.count()
    }
}

/// Updates the line delimiter and the skipped records of `rules` from `sample`, and returns the header if there is one.
///
/// The field delimiter is updated too if `may_detect_delimiter`. `column_names` are the names that a header may have,
/// and `expected_field_count` identifies the delimiter of a file without a header.
pub fn detect_header_and_delimiters(
    sample: &[u8],
    rules: &mut TextParseRules,
    may_detect_delimiter: bool,
    column_names: &[&str],
    expected_field_count: usize,
) -> Option<TextHeader> {
    if rules.dialect.line_delimiter == '\n' && !sample.contains(&b'\n') && sample.contains(&b'\r') {
        rules.dialect.line_delimiter = '\r';
    }

    // Excel declares the field delimiter in a first line of this form.
    if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = *sample {
        rules.skip_record_count = rules.skip_record_count.max(1);
        if may_detect_delimiter {
            rules.dialect.field_delimiter = delimiter.into();
        }
    }

    let mut delimiters = vec![rules.dialect.field_delimiter];
    if may_detect_delimiter {
        delimiters
            .extend(CANDIDATE_DELIMITERS.into_iter().filter(|&delimiter| delimiter != rules.dialect.field_delimiter));
    }
    let mut candidates: Vec<_> =
        delimiters.into_iter().map(|delimiter| DelimiterCandidate::new(sample, rules, delimiter)).collect();

    // Selects the widest header. `candidates` is reversed because `max_by_key` returns the last of equal maximums.
    let widest_header = (candidates.iter().rev())
        .filter_map(|candidate| Some((candidate, candidate.find_header_index(rules.skip_record_count, column_names)?)))
        .max_by_key(|&(candidate, header_index)| candidate.records[header_index].cells.len());

    if let Some((candidate, header_index)) = widest_header {
        let names = candidate.records[header_index].cells.clone();
        let spaced_header = names.join(&format!("{} ", candidate.delimiter));
        rules.dialect.field_delimiter = candidate.delimiter;
        rules.has_space_after_delimiter =
            names.len() > 1 && memchr::memmem::find(sample, spaced_header.as_bytes()).is_some();
        rules.skip_record_count = header_index + 1;
        return Some(TextHeader { names });
    }

    candidates.retain(|candidate| candidate.has_field_count(rules.skip_record_count, expected_field_count));
    if let [candidate] = &candidates[..] {
        rules.dialect.field_delimiter = candidate.delimiter;
    }
    None
}
