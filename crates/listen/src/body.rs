//! Splits a request body into messages. A body is one JSON value, an array of values, or JSON Lines.

use std::fmt::Display;

use serde_json::value::RawValue;
use tdferry_core::{Error, ErrorKind, Result, utf8::strip_byte_order_mark};

/// The maximum depth of arrays and objects in a message.
const MAX_NESTING_DEPTH: usize = 128;

/// The valid messages and the invalid parts of a body.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ParsedBody {
    /// The valid messages, each terminated by a line feed.
    pub lines: String,
    /// The number of messages in `lines`.
    pub message_count: usize,
    /// The parts of the body that become dead letters.
    pub invalid_inputs: Vec<InvalidInput>,
}

/// A line or a whole body that is not a valid message.
#[derive(Debug, PartialEq, Eq)]
pub struct InvalidInput {
    /// The input, with ASCII escapes if it is not UTF-8.
    pub text: String,
    /// The `reason` field of the dead letter.
    pub reason: String,
}

impl ParsedBody {
    /// Parses a request body. An error invalidates one line of JSON Lines, but the whole of any other body.
    pub fn parse(bytes: &[u8]) -> Self {
        let bytes = strip_byte_order_mark(bytes).trim_ascii();
        let mut body = Self { lines: String::with_capacity(bytes.len() + 1), ..Self::default() };

        match parse_values(bytes) {
            Ok(values) => {
                for value in values {
                    body.add_message(value.get());
                }
            }
            Err(_) if is_json_lines(bytes) => body.add_lines(bytes),
            Err(error) => body.add_syntax_error(bytes, &error),
        }
        body
    }

    /// Parses each line of `bytes` as one message. Empty lines are skipped.
    pub fn parse_lines(bytes: &[u8]) -> Self {
        let mut body = Self::default();
        body.add_lines(bytes);
        body
    }

    fn add_lines(&mut self, bytes: &[u8]) {
        for raw_line in split_lines(bytes) {
            let line = strip_byte_order_mark(raw_line).trim_ascii();
            if line.is_empty() {
                continue;
            }

            match parse_value(line) {
                Ok(value) => self.add_message(value.get()),
                Err(error) => self.add_syntax_error(line, &error),
            }
        }
    }

    fn add_syntax_error(&mut self, bytes: &[u8], error: &dyn Display) {
        let text = match str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(_) => bytes.escape_ascii().to_string(),
        };
        self.invalid_inputs.push(InvalidInput { text, reason: format!("the message is not valid JSON: {error}") });
    }

    fn add_message(&mut self, json: &str) {
        if exceeds_max_depth(json) {
            let reason = format!("the message exceeds the maximum nesting depth of {MAX_NESTING_DEPTH}");
            self.invalid_inputs.push(InvalidInput { text: json.to_owned(), reason });
            return;
        }

        // In valid JSON a line break can only be whitespace between tokens, so a space can replace it.
        if memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some() {
            self.lines.push_str(&json.replace(['\n', '\r'], " "));
        } else {
            self.lines.push_str(json);
        }
        self.lines.push('\n');
        self.message_count += 1;
    }
}

/// Parses `bytes` as the items of one array, or else as a sequence of values.
fn parse_values(bytes: &[u8]) -> Result<Vec<&RawValue>> {
    let text = str::from_utf8(bytes).map_err(|error| Error::from_source(ErrorKind::Failed, error))?;

    if text.starts_with('[')
        && let Ok(items) = serde_json::from_str(text)
    {
        return Ok(items);
    }

    let values: serde_json::Result<_> = serde_json::Deserializer::from_str(text).into_iter().collect();
    values.map_err(|error| Error::from_source(ErrorKind::Failed, error))
}

fn parse_value(line: &[u8]) -> serde_json::Result<&RawValue> {
    serde_json::from_slice(line)
}

fn split_lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split(|&byte| byte == b'\n')
}

/// Returns true if the malformed body `bytes` is not one multiline value, and has a line that is a valid object.
fn is_json_lines(bytes: &[u8]) -> bool {
    !is_multiline_value(bytes) && split_lines(bytes).any(|line| line.starts_with(b"{") && parse_value(line).is_ok())
}

/// Returns true if the first line is an unterminated value, or the last line starts with a closing bracket.
fn is_multiline_value(bytes: &[u8]) -> bool {
    let mut lines = split_lines(bytes);

    lines.next().is_some_and(|first_line| parse_value(first_line).is_err_and(|error| error.is_eof()))
        || lines.next_back().is_some_and(|last_line| matches!(last_line.trim_ascii(), [b']' | b'}', ..]))
}

/// Returns true if the valid JSON text `json` is nested deeper than [`MAX_NESTING_DEPTH`].
fn exceeds_max_depth(json: &str) -> bool {
    // Most messages are too short, or have too few opening brackets, to need the scan below.
    if json.len() <= 2 * MAX_NESTING_DEPTH
        || memchr::memchr2_iter(b'[', b'{', json.as_bytes()).nth(MAX_NESTING_DEPTH).is_none()
    {
        return false;
    }

    let mut depth = 0;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for byte in json.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth -= 1,
            _ => {}
        }
        if depth > MAX_NESTING_DEPTH {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::ParsedBody;

    #[track_caller]
    fn assert_counts(bytes: impl AsRef<[u8]>, expected_message_count: usize, expected_invalid_count: usize) {
        let body = ParsedBody::parse(bytes.as_ref());

        assert_eq!(body.message_count, expected_message_count);
        assert_eq!(body.invalid_inputs.len(), expected_invalid_count);
    }

    #[test]
    fn json_lines_and_arrays_give_the_same_messages() {
        let lines = "{\"a\":1}\n{\"a\":2.50}\n".to_owned();
        let expected = ParsedBody { lines, message_count: 2, invalid_inputs: Vec::new() };

        assert_eq!(ParsedBody::parse(b"{\"a\":1}\n{\"a\":2.50}"), expected);
        assert_eq!(ParsedBody::parse("\u{feff}{\"a\":1}\r\n\r\n{\"a\":2.50}\r\n".as_bytes()), expected);
        assert_eq!(ParsedBody::parse(b"[\n{\"a\":1},\n {\"a\":2.50}\n]"), expected);
    }

    #[test]
    fn line_breaks_in_a_message_become_spaces() {
        assert_eq!(ParsedBody::parse(b"{\r\n\"a\":\"\\n\"}").lines, "{  \"a\":\"\\n\"}\n");
    }

    #[test]
    fn malformed_line_does_not_invalidate_other_lines() {
        assert_counts(b"{\"a\":1}\n{\"a\":\n{\"a\":\"\xff\"}\n{}", 2, 2);
        assert_counts(b"[INFO] hello\n{\"a\":1}", 1, 1);
    }

    #[test]
    fn malformed_multiline_value_is_one_invalid_input() {
        assert_counts(b"{\n\"a\": [\n1\n],\n}", 0, 1);
        assert_counts(b"[\n{\"a\":1},\n{\"a\":2}\n", 0, 1);
        assert_counts(b"{\"a\":[\n{\"a\":1}\n],}", 0, 1);
        assert_counts(b"{a:[\n{\"a\":1}\n]}", 0, 1);
    }

    #[test]
    fn nesting_limit_counts_only_brackets_outside_strings() {
        let build_nested_message = |depth| format!("{{\"a\":{}{}}}", "[".repeat(depth), "]".repeat(depth));

        assert_counts(build_nested_message(127), 1, 0);
        assert_counts(build_nested_message(128), 0, 1);
        assert_counts(build_nested_message(1_000_000), 0, 1);
        assert_counts(format!("{{\"a\":\"\\\"{}\"}}", "[".repeat(999)), 1, 0);
    }
}
