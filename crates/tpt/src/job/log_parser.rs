//! Parses the output of a running `tbuild` for row counts and errors.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader},
    mem,
};

use super::script::DATABASE_OPERATOR_NAME;

/// The maximum number of error lines that are retained.
const MAX_ERROR_LINES: usize = 4;
/// The code of the message with which TPT reports that the preceding error was expected and is ignored.
const ERROR_IGNORED_CODE: &str = "TPT18046";
/// The CLIv2 error names for a connection that was lost or could not be established.
const CONNECTION_ERROR_NAMES: [&str; 3] = ["EM_DBC_CRASH", "EM_NETCONN", "EM_CONNECT"];
const REDACTED_SECRET: &str = "...";

/// A row count that the database operator prints.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RowCounter {
    /// The rows that the Export operator read.
    Exported,
    /// The rows that the Export operator discarded.
    Discarded,
    /// The rows that were sent to the database.
    Sent,
    /// The rows that were inserted.
    Applied,
    /// The rows in the first error table, which the database rejected.
    Rejected,
    /// The rows in the second error table, which violate a unique primary index.
    UniquenessViolations,
    /// The duplicate rows that the Load operator discarded.
    Duplicates,
}

impl RowCounter {
    fn from_label(label: &str) -> Option<Self> {
        match label {
            "Total Rows Exported" => Some(Self::Exported),
            "Total Rows Discarded" => Some(Self::Discarded),
            "Total Rows Sent To RDBMS" => Some(Self::Sent),
            "Total Rows Applied" | "Rows Inserted" => Some(Self::Applied),
            "Total Rows in Error Table 1" | "Total Rows in Error Table" => Some(Self::Rejected),
            "Total Rows in Error Table 2" => Some(Self::UniquenessViolations),
            "Total Duplicate Rows" => Some(Self::Duplicates),
            _ => None,
        }
    }
}

/// Incrementally parses the output file of `tbuild`. Secrets are redacted from all stored or logged text.
pub(super) struct LogParser {
    reader: BufReader<File>,
    /// The buffered bytes of an unterminated line.
    partial_line: Vec<u8>,
    secrets: Vec<String>,
    row_counts: HashMap<RowCounter, u64>,
    error_lines: Vec<String>,
    last_line: String,
    has_started_connecting: bool,
}

impl LogParser {
    pub(super) fn new(log_file: File, secrets: Vec<String>) -> Self {
        Self {
            reader: BufReader::new(log_file),
            partial_line: Vec::new(),
            secrets,
            row_counts: HashMap::new(),
            error_lines: Vec::new(),
            last_line: String::new(),
            has_started_connecting: false,
        }
    }

    /// Parses the output that was printed since the last call, and returns true if there was any.
    pub(super) fn read_new_output(&mut self) -> io::Result<bool> {
        let mut has_new_output = false;

        while self.reader.read_until(b'\n', &mut self.partial_line)? > 0 {
            has_new_output = true;
            if self.partial_line.ends_with(b"\n") {
                let line = mem::take(&mut self.partial_line);
                self.parse_line(String::from_utf8_lossy(&line).trim());
            }
        }
        Ok(has_new_output)
    }

    /// Returns true once the operator connects to the database, by which time `tbuild` has read its input files.
    pub(super) fn has_started_connecting(&self) -> bool {
        self.has_started_connecting
    }

    /// Returns the first error lines.
    pub(super) fn error_lines(&self) -> &[String] {
        &self.error_lines
    }

    /// Returns the last line that is not empty.
    pub(super) fn last_line(&self) -> &str {
        &self.last_line
    }

    pub(super) fn get_row_count(&self, counter: RowCounter) -> Option<u64> {
        self.row_counts.get(&counter).copied()
    }

    /// Returns the code of the first error that the database reported.
    pub(super) fn find_database_error_code(&self) -> Option<u32> {
        self.error_lines.iter().find_map(|line| {
            let (_, details) = line.split_once("RDBMS error ")?;
            details.split(':').next()?.parse().ok()
        })
    }

    /// Returns true if an error line reports a connection that was lost or could not be established.
    pub(super) fn has_connection_error(&self) -> bool {
        self.error_lines.iter().any(|line| CONNECTION_ERROR_NAMES.iter().any(|name| line.contains(name)))
    }

    fn parse_line(&mut self, line: &str) {
        let operator_message = line.strip_prefix(DATABASE_OPERATOR_NAME).and_then(|suffix| suffix.strip_prefix(": "));
        if let Some(operator_message) = operator_message {
            self.parse_operator_message(operator_message);
        }

        let message = self.redact_secrets(operator_message.unwrap_or(line));
        tracing::debug!("tbuild: {message}");

        if message.contains(ERROR_IGNORED_CODE) {
            self.error_lines.pop();
        } else if is_error_message(&message) && self.error_lines.len() < MAX_ERROR_LINES {
            self.error_lines.push(message.clone());
        }

        if !message.is_empty() {
            self.last_line = message;
        }
    }

    fn parse_operator_message(&mut self, message: &str) {
        self.has_started_connecting |= message.starts_with("connecting sessions");

        if let Some((label, value)) = message.split_once(':')
            && let Some(counter) = RowCounter::from_label(label)
        {
            match value.trim().parse() {
                Ok(row_count) => self.row_counts.insert(counter, row_count),
                Err(_) => self.row_counts.remove(&counter),
            };
        }
    }

    fn redact_secrets(&self, text: &str) -> String {
        let mut redacted_text = text.to_owned();
        for secret in &self.secrets {
            redacted_text = redacted_text.replace(secret, REDACTED_SECRET);
        }
        redacted_text
    }
}

/// Returns true if `message` mentions an error and one of its first two words is a TPT message code.
fn is_error_message(message: &str) -> bool {
    let is_message_code =
        |word: &str| word.starts_with("TPT") && word.ends_with(|character| matches!(character, ':' | '0'..='9'));

    message.split(' ').take(2).any(is_message_code) && message.to_lowercase().contains("error")
}
