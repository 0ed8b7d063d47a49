//! Reads delimited text. Every field is returned as a string.

mod header_detection;
mod simd_splitter;
mod splitter;

use std::{
    io::{self, BufRead, Read},
    sync::Arc,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
pub use header_detection::{TextHeader, detect_header_and_delimiters};
pub use simd_splitter::SimdSplitter;
pub use splitter::{FieldSplitter, RecordFraming};
use tdferry_core::{Error, ErrorContext, HiveType, InputFile, Result, utf8::BYTE_ORDER_MARK};

use crate::{
    compression::{
        codec::Codec,
        decompress::{MAX_BLOCK_BYTES, append_from_reader, open_decompressed_stream},
    },
    decode::{
        BatchSink, ReadRequest, ReadSummary,
        batch_builder::BatchBuilder,
        error::{build_corruption_error, wrap_corruption_error},
        input_stream::InputStream,
    },
    dialect::parse_rules::{TextParseRules, TextProducer},
};

const MIN_READ_BYTES: usize = 1 << 20;
const SAMPLE_BYTES: u64 = 256 << 10;

/// Returns true if a file with `codec` and `rules` can be read in byte-range splits.
pub fn is_splittable(codec: Codec, rules: &TextParseRules) -> bool {
    codec == Codec::None && rules.is_splittable()
}

/// Reads the start of `file`, decompressed and transcoded to UTF-8.
pub fn read_sample(file: &Arc<dyn InputFile>, codec: Codec, rules: &TextParseRules) -> Result<Vec<u8>> {
    let mut sample = Vec::new();
    open_as_utf8(file, codec, rules)?.take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(classify_read_error)?;
    Ok(sample)
}

/// Reads the lines that start in the range of `request`, or all lines if the file is not splittable.
pub fn read_split(
    file: &Arc<dyn InputFile>,
    codec: Codec,
    request: &ReadRequest<'_>,
    sink: BatchSink<'_>,
) -> Result<ReadSummary> {
    let rules = &request.options.text_rules;
    let mut parser = LineParser::new(request, sink);
    let mut input = if is_splittable(codec, rules) {
        let stream = seek_first_line(file, rules.dialect.line_delimiter as u8, request.byte_range.start)?;
        parser.summary.byte_range = stream.position()..stream.position();
        parser.end_offset = request.byte_range.end;
        Box::new(stream)
    } else {
        open_as_utf8(file, codec, rules)?
    };

    let mut buffer = Vec::new();
    let mut is_end_of_input = false;
    while !is_end_of_input && !parser.is_split_complete() {
        // An incomplete record is scanned again after each read, so `read_length` grows with `buffer.len()` to avoid
        // quadratic time.
        let read_length = MIN_READ_BYTES.max(buffer.len());
        is_end_of_input = append_from_reader(&mut input, &mut buffer, read_length).map_err(classify_read_error)?;

        let unparsed_length = parser.parse_records(&buffer, is_end_of_input)?.len();
        if unparsed_length >= MAX_BLOCK_BYTES {
            return Err(Error::new_failed(format!("line {} is 1 GiB or longer", parser.summary.line_count + 1))
                .with_hint("Check for an unterminated quoted field, and check --input-lines-terminated-by."));
        }
        buffer.drain(..buffer.len() - unparsed_length);
    }

    parser.finish_parsing()
}

/// Returns a stream at the first line that starts at or after `start_offset`.
fn seek_first_line(file: &Arc<dyn InputFile>, line_delimiter: u8, start_offset: u64) -> Result<InputStream> {
    let mut stream = InputStream::new(file, 0);

    if start_offset > 0 {
        stream.seek_marker(&[line_delimiter], start_offset - 1)?;
        stream.skip_until(line_delimiter)?;
    } else if stream.peek_bytes(BYTE_ORDER_MARK.len())?.starts_with(BYTE_ORDER_MARK.as_bytes()) {
        stream.consume(BYTE_ORDER_MARK.len());
    }
    Ok(stream)
}

/// Decompresses and transcodes `file`. A byte order mark selects the encoding if `rules.encoding` is `None`.
fn open_as_utf8(file: &Arc<dyn InputFile>, codec: Codec, rules: &TextParseRules) -> Result<Box<dyn Read>> {
    let decompressed = open_decompressed_stream(codec, InputStream::new(file, 0))?;
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(rules.encoding).utf8_passthru(true).strip_bom(true);

    Ok(Box::new(builder.build(decompressed)))
}

/// Propagates `error` if it is a storage error, and reports a codec error as corruption.
fn classify_read_error(error: io::Error) -> Error {
    let is_storage_error = error.get_ref().is_some_and(|cause| cause.is::<Error>()) || error.raw_os_error().is_some();
    if is_storage_error { error.into() } else { wrap_corruption_error(error) }
}

/// Parses the records of one split into batches.
struct LineParser<'a, 'sink> {
    rules: &'a TextParseRules,
    splitter: FieldSplitter<'a>,
    simd_splitter: SimdSplitter,
    batch: BatchBuilder<'sink>,
    /// The number of leading records that remain to be skipped.
    pending_skip_count: usize,
    /// No record that starts at or after this offset is parsed.
    end_offset: u64,
    summary: ReadSummary,
}

impl<'a, 'sink> LineParser<'a, 'sink> {
    fn new(request: &ReadRequest<'a>, sink: BatchSink<'sink>) -> Self {
        let rules = &request.options.text_rules;

        Self {
            rules,
            splitter: FieldSplitter::new(rules, RecordFraming::LineDelimiter),
            simd_splitter: SimdSplitter::new(rules, request.options.field_types.len()),
            batch: BatchBuilder::new(request, |_| HiveType::String, sink),
            pending_skip_count: rules.skip_record_count,
            end_offset: u64::MAX,
            summary: ReadSummary::default(),
        }
    }

    #[inline]
    fn is_split_complete(&self) -> bool {
        self.summary.byte_range.end >= self.end_offset
    }

    /// Parses the complete records at the start of `input`, and returns the remainder.
    fn parse_records<'input>(&mut self, mut input: &'input [u8], is_end_of_input: bool) -> Result<&'input [u8]> {
        while !self.is_split_complete() && !input.is_empty() {
            let record_length = if let Some(length) = self.parse_simple_line(input)? {
                length
            } else if let Some(length) = self.parse_general_record(input, is_end_of_input)? {
                length
            } else {
                break;
            };

            input = &input[record_length..];
            self.summary.byte_range.end += record_length as u64;
        }
        Ok(input)
    }

    /// Passes the first line of `input` to the SIMD splitter. Returns its length if the splitter accepted it.
    #[inline(always)]
    fn parse_simple_line(&mut self, input: &[u8]) -> Result<Option<usize>> {
        let line_delimiter = self.rules.dialect.line_delimiter;
        if self.pending_skip_count > 0 || !line_delimiter.is_ascii() {
            return Ok(None);
        }
        let Some(delimiter_index) = memchr::memchr(line_delimiter as u8, input) else { return Ok(None) };

        let content_length = delimiter_index - usize::from(input[..=delimiter_index].ends_with(b"\r\n"));
        if !self.simd_splitter.try_push_record(&input[..content_length], self.summary.line_count + 1) {
            return Ok(None);
        }

        self.summary.line_count += 1;
        if self.simd_splitter.is_full() {
            self.simd_splitter.drain_into(&self.splitter, &mut self.batch)?;
        }
        Ok(Some(delimiter_index + 1))
    }

    /// Parses or skips the first record of `input`. Returns its length, or `None` if more input is needed.
    #[inline]
    fn parse_general_record(&mut self, input: &[u8], is_end_of_input: bool) -> Result<Option<usize>> {
        self.simd_splitter.drain_into(&self.splitter, &mut self.batch)?;

        let line_number = self.summary.line_count + 1;
        let add_line_context = |error: Error| error.with_context(ErrorContext::Line(line_number.cast_unsigned()));
        let Some(record) = self.splitter.split_record(input, is_end_of_input).map_err(add_line_context)? else {
            return Ok(None);
        };
        if self.rules.has_terminated_rows && !record.is_terminated {
            return Err(build_corruption_error("the last row has no line delimiter"));
        }

        if self.pending_skip_count > 0
            || self.rules.producer == TextProducer::Csv && self.splitter.is_blank_record(input)
        {
            self.pending_skip_count = self.pending_skip_count.saturating_sub(1);
            self.summary.skipped_record_count += 1;
        } else {
            self.splitter.append_record(&input[..record.length], line_number, &mut self.batch)?;
        }

        self.summary.line_count += record.line_count;
        Ok(Some(record.length))
    }

    fn finish_parsing(mut self) -> Result<ReadSummary> {
        self.simd_splitter.drain_into(&self.splitter, &mut self.batch)?;
        self.batch.flush_batch()?;
        Ok(self.summary)
    }
}
