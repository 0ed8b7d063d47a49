//! Splits any record into fields, and removes their quotes and escapes.

use std::ops::Range;

use tdferry_core::{Error, ErrorContext, Result};

use crate::{
    decode::{batch_builder::BatchBuilder, column_builder::ColumnBuilder},
    dialect::parse_rules::{TextParseRules, TextProducer},
};

/// The limit on the fields of a record. Teradata's widest table has 2,048 columns.
const MAX_FIELD_COUNT: usize = 100_000;

/// How the end of a record is determined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordFraming {
    /// The dialect's line delimiter ends a record.
    LineDelimiter,
    /// The container stores each record's length, and line breaks are data.
    LengthPrefix,
}

/// The size of a record that has been split.
pub struct RecordBounds {
    /// The length in bytes, including the line delimiter.
    pub length: usize,
    /// The number of lines, which exceeds 1 if a quoted field contains a line delimiter.
    pub line_count: i64,
    /// Whether a line delimiter ends the record.
    pub is_terminated: bool,
}

/// The position of a field in its record, without its quotes.
#[derive(Clone, Copy)]
struct FieldSpan {
    start: usize,
    end: usize,
    is_quoted: bool,
    /// Whether the field contains an escape or a doubled quote.
    needs_unescaping: bool,
}

/// The end of the unquoted text of a field.
struct FieldEnd {
    offset: usize,
    /// Whether a field delimiter is at `offset`, as opposed to a line delimiter or the end of the input.
    is_field_delimiter: bool,
    has_escape: bool,
}

/// Splits one record at a time. Each token is in UTF-8, and is empty if the dialect does not use it.
pub struct FieldSplitter<'a> {
    rules: &'a TextParseRules,
    field_delimiter: Vec<u8>,
    line_delimiter: Vec<u8>,
    escape: Vec<u8>,
    quote: Vec<u8>,
    /// For each byte value, whether a delimiter or an escape starts with it.
    is_token_start: [bool; 256],
    /// The fields of the last record that was split.
    spans: Vec<FieldSpan>,
}

impl<'a> FieldSplitter<'a> {
    pub fn new(rules: &'a TextParseRules, framing: RecordFraming) -> Self {
        let encode_token = |token: Option<char>| token.map(String::from).unwrap_or_default().into_bytes();
        let field_delimiter = encode_token(Some(rules.dialect.field_delimiter));
        let line_delimiter =
            encode_token((framing == RecordFraming::LineDelimiter).then_some(rules.dialect.line_delimiter));
        let escape = encode_token(rules.dialect.escape);
        let quote = encode_token(rules.dialect.get_quote());

        let mut is_token_start = [false; 256];
        for token in [&field_delimiter, &line_delimiter, &escape] {
            if let Some(&first_byte) = token.first() {
                is_token_start[usize::from(first_byte)] = true;
            }
        }

        Self { rules, field_delimiter, line_delimiter, escape, quote, is_token_start, spans: Vec::new() }
    }

    /// Splits the record at the start of `input`. Returns `None` if the record may continue after `input`.
    pub fn split_record(&mut self, input: &[u8], is_end_of_input: bool) -> Result<Option<RecordBounds>> {
        self.spans.clear();
        let mut offset = 0;
        let mut line_count = 1;

        loop {
            let mut span = FieldSpan { start: offset, end: offset, is_quoted: false, needs_unescaping: false };
            if has_token_at(input, offset, &self.quote) {
                let Some(quoted_span) = self.find_quoted_span(input, offset + self.quote.len()) else {
                    return if is_end_of_input { Err(build_unclosed_quote_error()) } else { Ok(None) };
                };
                span = quoted_span;
                if let Some(&delimiter_byte) = self.line_delimiter.first() {
                    line_count += memchr::memchr_iter(delimiter_byte, &input[offset..span.end]).count() as i64;
                }
                offset = span.end + self.quote.len();
            }

            let field_end = self.find_field_end(input, offset);
            if field_end.offset == input.len() && !is_end_of_input {
                return Ok(None);
            }

            let has_carriage_return = !field_end.is_field_delimiter
                && self.line_delimiter == b"\n"
                && input[offset..field_end.offset].ends_with(b"\r");
            let content_end = field_end.offset - usize::from(has_carriage_return);
            if !span.is_quoted {
                span.end = content_end;
                span.needs_unescaping = field_end.has_escape;
            } else if !input[offset..content_end].trim_ascii().is_empty() {
                return Err(build_trailing_text_error(self.spans.len() + 1));
            }

            if self.spans.len() == MAX_FIELD_COUNT {
                return Err(Error::new_failed(format!("the record has more than {MAX_FIELD_COUNT} fields"))
                    .with_hint("Check --input-lines-terminated-by."));
            }
            self.spans.push(span);

            if !field_end.is_field_delimiter {
                let is_terminated = field_end.offset < input.len();
                let length = field_end.offset + if is_terminated { self.line_delimiter.len() } else { 0 };
                return Ok(Some(RecordBounds { length, line_count, is_terminated }));
            }
            offset = field_end.offset + self.field_delimiter.len();
            offset += usize::from(self.rules.has_space_after_delimiter && input.get(offset) == Some(&b' '));
        }
    }

    /// Returns true if every field of the last split `record` is empty or whitespace.
    pub fn is_blank_record(&self, record: &[u8]) -> bool {
        // In a file with one column, a quoted empty field is a value.
        let is_single_value =
            self.rules.expected_field_count == Some(1) && self.spans.len() == 1 && self.spans[0].is_quoted;
        !is_single_value && self.spans.iter().all(|span| record[span.start..span.end].trim_ascii().is_empty())
    }

    /// Returns the fields of the last split `record`, for a message or a header.
    pub fn collect_fields(&self, record: &[u8]) -> Vec<Option<String>> {
        let fields = self.spans.iter().enumerate().map(|(field_index, span)| {
            let text = &record[span.start..span.end];
            if self.is_null(text, span.is_quoted, field_index) {
                return None;
            }

            let mut value = Vec::new();
            self.unescape_into(text, span.is_quoted, &mut value);
            Some(String::from_utf8_lossy(&value).into())
        });
        fields.collect()
    }

    /// Appends the last split `record` to `batch`.
    #[inline]
    pub fn append_record(&self, record: &[u8], line_number: i64, batch: &mut BatchBuilder<'_>) -> Result<()> {
        if !self.has_expected_field_count() {
            batch.pending.malformed_records.push((line_number, self.collect_fields(record)));
            return batch.flush_if_full(record.len());
        }

        for (field_index, span) in self.spans.iter().enumerate() {
            if let Some(builder) = batch.get_builder(field_index) {
                self.append_field(record, span, field_index, builder);
            }
        }
        batch.pad_with_nulls(self.spans.len());
        batch.finish_row(line_number, record.len())
    }

    /// Splits a `record` whose length the container stores, and appends it to `batch`.
    pub fn append_framed_record(
        &mut self,
        record: &[u8],
        record_number: i64,
        batch: &mut BatchBuilder<'_>,
    ) -> Result<()> {
        self.split_record(record, true)
            .map_err(|error| error.with_context(ErrorContext::Record(record_number.cast_unsigned())))?;
        self.append_record(record, record_number, batch)
    }

    /// Appends the unquoted values at `spans` in `source`, which ends with the padding that `append_spans` needs.
    #[inline]
    pub fn append_column(
        &self,
        source: &[u8],
        spans: impl ExactSizeIterator<Item = Range<usize>> + Clone,
        field_index: usize,
        builder: &mut ColumnBuilder,
    ) {
        let first_row = builder.len();
        let first_byte = builder.value_bytes.len();
        builder.append_spans(source, spans.clone(), self.get_null_marker(field_index));

        // Escapes are rare, so a slow path re-appends the values individually if any value contains `escape_byte`.
        if let Some(&escape_byte) = self.escape.first()
            && memchr::memchr(escape_byte, &builder.value_bytes[first_byte..]).is_some()
        {
            builder.truncate_strings(first_row);
            for Range { start, end } in spans {
                let span = FieldSpan { start, end, is_quoted: false, needs_unescaping: true };
                self.append_field(source, &span, field_index, builder);
            }
        }
    }

    /// Returns the span from `start` to the closing quote, or `None` if `input` has no closing quote.
    fn find_quoted_span(&self, input: &[u8], start: usize) -> Option<FieldSpan> {
        let quote_byte = self.quote[0];
        let escape_byte = self.escape.first().copied().unwrap_or(quote_byte);
        let mut offset = start;
        let mut needs_unescaping = false;

        loop {
            offset += memchr::memchr2(quote_byte, escape_byte, input.get(offset..)?)?;
            let is_quote = has_token_at(input, offset, &self.quote);
            if is_quote && !has_token_at(input, offset + self.quote.len(), &self.quote) {
                return Some(FieldSpan { start, end: offset, is_quoted: true, needs_unescaping });
            }

            needs_unescaping = true;
            offset += if is_quote {
                2 * self.quote.len()
            } else if has_token_at(input, offset, &self.escape) {
                self.escape.len() + 1
            } else {
                1
            };
        }
    }

    /// Finds the first unescaped delimiter at or after `offset`.
    #[inline(always)]
    fn find_field_end(&self, input: &[u8], mut offset: usize) -> FieldEnd {
        let mut has_escape = false;

        loop {
            offset += input[offset..].iter().take_while(|&&byte| !self.is_token_start[usize::from(byte)]).count();
            if has_token_at(input, offset, &self.field_delimiter) {
                return FieldEnd { offset, is_field_delimiter: true, has_escape };
            }
            if offset == input.len() || has_token_at(input, offset, &self.line_delimiter) {
                return FieldEnd { offset, is_field_delimiter: false, has_escape };
            }

            if has_token_at(input, offset, &self.escape) && self.rules.producer != TextProducer::Spark {
                has_escape = true;
                offset += self.escape.len();
                // As in Hadoop, a line delimiter cannot be escaped.
                offset += usize::from(offset < input.len() && !has_token_at(input, offset, &self.line_delimiter));
            } else {
                offset += 1;
            }
        }
    }

    #[inline]
    fn has_expected_field_count(&self) -> bool {
        let Some(expected_count) = self.rules.expected_field_count else { return true };

        // Spreadsheet applications also export trailing empty cells.
        let are_all_empty = |extra_spans: &[FieldSpan]| extra_spans.iter().all(|span| span.start == span.end);
        self.spans.len() == expected_count
            || self.rules.producer == TextProducer::Csv && self.spans.get(expected_count..).is_some_and(are_all_empty)
    }

    #[inline(always)]
    fn get_null_marker(&self, field_index: usize) -> &[u8] {
        let dialect = &self.rules.dialect;
        let is_string = self.rules.is_string_field.get(field_index).is_none_or(|&is_string| is_string);
        if is_string { dialect.null_string.as_bytes() } else { dialect.null_non_string.as_bytes() }
    }

    /// Returns true if `text` denotes NULL. A null marker in optional quotes is a value, unless Sqoop wrote it.
    #[inline(always)]
    fn is_null(&self, text: &[u8], is_quoted: bool, field_index: usize) -> bool {
        let marker = self.get_null_marker(field_index);

        // Comparing the length and the first byte usually avoids a `memcmp` call.
        text.len() == marker.len()
            && text.first() == marker.first()
            && text == marker
            && (!is_quoted
                || self.rules.producer == TextProducer::Sqoop
                || self.rules.dialect.get_required_quote().is_some())
    }

    #[inline(always)]
    fn append_field(&self, record: &[u8], span: &FieldSpan, field_index: usize, builder: &mut ColumnBuilder) {
        let text = &record[span.start..span.end];
        if self.is_null(text, span.is_quoted, field_index) {
            return builder.append_null();
        }
        if !span.needs_unescaping {
            return builder.append_bytes(text);
        }

        let value_start = builder.value_bytes.len();
        self.unescape_into(text, span.is_quoted, &mut builder.value_bytes);

        let value = &builder.value_bytes[value_start..];
        if self.rules.producer == TextProducer::Sqoop && value == self.get_null_marker(field_index) {
            builder.value_bytes.truncate(value_start);
            return builder.append_null();
        }
        builder.finish_value();
    }

    fn unescape_into(&self, text: &[u8], is_quoted: bool, output: &mut Vec<u8>) {
        let is_escapable = |byte: &u8| {
            self.rules.producer != TextProducer::Spark
                || is_quoted && (self.quote.contains(byte) || self.escape.contains(byte))
        };

        let mut offset = 0;
        while offset < text.len() {
            if is_quoted && has_token_at(text, offset, &self.quote) {
                output.extend(&self.quote);
                offset += 2 * self.quote.len();
            } else if let Some(escaped_byte) = text.get(offset + self.escape.len())
                && has_token_at(text, offset, &self.escape)
                && is_escapable(escaped_byte)
            {
                output.push(match *escaped_byte {
                    b'n' => b'\n',
                    b'r' => b'\r',
                    other => other,
                });
                offset += self.escape.len() + 1;
            } else {
                output.push(text[offset]);
                offset += 1;
            }
        }
    }
}

/// Returns true if `token` is not empty and occurs at `offset` in `input`.
#[inline(always)]
fn has_token_at(input: &[u8], offset: usize, token: &[u8]) -> bool {
    match token {
        [] => false,
        [byte] => input.get(offset) == Some(byte),
        _ => input[offset..].starts_with(token),
    }
}

#[cold]
fn build_unclosed_quote_error() -> Error {
    Error::new_failed("a quoted field is unterminated")
        .with_hint("Add the closing quote. If quotes are data, specify --input-optionally-enclosed-by '\\000'.")
}

#[cold]
fn build_trailing_text_error(field_number: usize) -> Error {
    Error::new_failed(format!("field {field_number} has text after its closing quote")).with_hint(
        "Double the quotes within a value, or specify --input-escaped-by. If quotes are data, specify \
         --input-optionally-enclosed-by '\\000'.",
    )
}
