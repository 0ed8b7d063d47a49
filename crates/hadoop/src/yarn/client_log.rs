//! Follows the log of Hadoop's job client, which is the only source of the application's id and of its errors.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    mem,
};

use super::commands::is_stack_frame;

const MAX_ERROR_LINES: usize = 6;

/// A line that contains one of these words, in any letter case, is treated as an error message.
const ERROR_KEYWORDS: [&str; 5] = ["error", "exception", "failed", "killed", "usage"];

/// A log file that the client is still writing.
pub(super) struct ClientLog {
    reader: BufReader<File>,
    /// The start of a line whose terminator has not been written yet.
    partial_line: Vec<u8>,
    /// The most recent distinct error messages, oldest first.
    error_lines: Vec<String>,
}

impl ClientLog {
    /// Starts to follow `file` from its current position.
    pub(super) fn new(file: File) -> Self {
        Self { reader: BufReader::new(file), partial_line: Vec::new(), error_lines: Vec::new() }
    }

    /// Reads the lines that were completed since the last call, and sets `application_id` if a line contains the id.
    pub(super) fn read_new_lines(&mut self, application_id: &mut Option<String>) {
        while self.reader.read_until(b'\n', &mut self.partial_line).is_ok() && self.partial_line.ends_with(b"\n") {
            let line_bytes = mem::take(&mut self.partial_line);
            let line = String::from_utf8_lossy(&line_bytes);
            let line = line.trim_end();
            tracing::debug!("Hadoop: {line}");

            if let Some(id) = parse_application_id(line) {
                *application_id = Some(id);
            }
            if let Some((_, url)) = line.split_once("The url to track the job: ") {
                tracing::info!("Submitted {} to YARN: {url}", application_id.as_deref().unwrap_or_default());
            }
            if is_error_line(line) {
                self.record_error(line);
            }
        }
    }

    /// Returns the most recent error messages on one line.
    pub(super) fn format_errors(&self) -> String {
        self.error_lines.join(" | ")
    }

    /// Returns true if the job failed without a task failure, which means that a retry would fail in the same way.
    pub(super) fn is_job_rejected(&self) -> bool {
        let has_error_with = |text: &str| self.error_lines.iter().any(|line| line.contains(text));

        (has_error_with("not successful") || has_error_with("Error Launching")) && !has_error_with("Task")
    }

    fn record_error(&mut self, line: &str) {
        let message = line.split_once(" ERROR ").map_or(line, |(_timestamp, message)| message);

        self.error_lines.retain(|earlier_message| earlier_message != message);
        self.error_lines.push(message.to_owned());
        if self.error_lines.len() > MAX_ERROR_LINES {
            self.error_lines.remove(0);
        }
    }
}

/// Returns the YARN application id for the MapReduce job id in `line`. The two ids share their suffix.
fn parse_application_id(line: &str) -> Option<String> {
    let (_, id_suffix) = line.split_once("for job: job_").or_else(|| line.split_once("Running job: job_"))?;

    Some(format!("application_{id_suffix}"))
}

fn is_error_line(line: &str) -> bool {
    let lowercase_line = line.to_lowercase();

    !is_stack_frame(line) && ERROR_KEYWORDS.iter().any(|keyword| lowercase_line.contains(keyword))
}
