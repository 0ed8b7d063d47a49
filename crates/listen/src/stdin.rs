//! Reads JSON Lines from standard input into a source.

use std::{
    io::{self, BufRead, BufReader, Read},
    thread,
    time::Duration,
};

use tdferry_core::{Context, Error, ErrorKind, Result};

use crate::{body::ParsedBody, source::MessageSource};

const READ_BUFFER_BYTES: usize = 1 << 20;

/// The delay before retrying an append to a full log.
const FULL_LOG_RETRY_DELAY: Duration = Duration::from_millis(20);

/// Appends standard input's lines to `source` until EOF. Fails if a line exceeds `max_line_bytes`.
pub fn ingest_standard_input(source: &MessageSource, max_line_bytes: u64) -> Result<()> {
    let mut input = BufReader::with_capacity(READ_BUFFER_BYTES.min(max_line_bytes as usize), io::stdin());
    let mut line_count = 0;

    loop {
        let lines = read_available_lines(&mut input, max_line_bytes)?;
        if lines.is_empty() {
            return Ok(());
        }
        if lines.len() as u64 > max_line_bytes {
            let line_number = line_count + 1;
            let description = format!("line {line_number} of standard input is longer than {max_line_bytes} bytes");
            return Err(
                Error::new_failed(description).with_hint("The preceding lines were accepted. Increase max-body.")
            );
        }

        line_count += memchr::memchr_iter(b'\n', &lines).count();
        accept_with_backpressure(source, &ParsedBody::parse_lines(&lines))?;
    }
}

/// Returns the complete lines in the buffer of `input`. If there is none, blocks until one line is complete.
///
/// That line is truncated to `max_line_bytes + 1` bytes. The result is empty at EOF.
fn read_available_lines(input: &mut impl BufRead, max_line_bytes: u64) -> Result<Vec<u8>> {
    let buffered_bytes = input.fill_buf().context(|| "cannot read standard input")?;

    if let Some(last_line_end) = memchr::memrchr(b'\n', buffered_bytes) {
        let lines = buffered_bytes[..=last_line_end].to_vec();
        input.consume(lines.len());
        return Ok(lines);
    }

    let mut line = Vec::new();
    input.take(max_line_bytes + 1).read_until(b'\n', &mut line)?;
    Ok(line)
}

/// Appends `body` to `source`, and blocks for as long as the log is full.
fn accept_with_backpressure(source: &MessageSource, body: &ParsedBody) -> Result<()> {
    loop {
        match source.accept_body(body) {
            Err(error) if error.kind() == ErrorKind::Transient => thread::sleep(FULL_LOG_RETRY_DELAY),
            result => return result,
        }
    }
}
