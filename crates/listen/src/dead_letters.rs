//! The JSON Lines files that store a source's unparsable or undeliverable messages.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tdferry_core::{Context, Result};
use tdferry_engine::{export::RejectedMessage, mapping::json::JsonMessage};
use uuid::Uuid;

use crate::{
    body::InvalidInput,
    wal::{MessageBatch, escape_file_name},
};

const INVALID_INPUT_FILE_NAME: &str = "not-json.jsonl";

/// Appends to the dead-letter files of one source.
///
/// A file is reopened for each write, so an operator can move it away at any time.
pub struct DeadLetterWriter {
    source_id: String,
    directory: PathBuf,
    write_lock: Mutex<()>,
    dead_letter_count: AtomicU64,
}

impl DeadLetterWriter {
    /// Creates a writer for files in `directory`.
    pub fn new(source_id: String, directory: PathBuf) -> Self {
        Self { source_id, directory, write_lock: Mutex::new(()), dead_letter_count: AtomicU64::new(0) }
    }

    /// Returns the number of dead letters that this writer has written.
    pub fn get_dead_letter_count(&self) -> u64 {
        self.dead_letter_count.load(Relaxed)
    }

    /// Durably appends each of `inputs` as a message whose data is a JSON string.
    pub fn write_invalid_inputs(&self, inputs: &[InvalidInput]) -> Result<()> {
        if inputs.is_empty() {
            return Ok(());
        }

        let letters = inputs.iter().map(|input| {
            let data = &serde_json::Value::from(input.text.as_str()).to_string();
            let source_id = self.source_id.as_str().into();
            format_dead_letter(
                &JsonMessage { uuid: Uuid::new_v4(), source_id, time: JsonMessage::get_current_time(), data },
                &input.reason,
            )
        });
        self.write_dead_letters(INVALID_INPUT_FILE_NAME, letters)
    }

    /// Durably appends the messages of `batch` that `target_name` rejected. `rejections` must be sorted by index.
    pub fn write_rejected_messages(
        &self,
        target_name: &str,
        batch: &MessageBatch,
        rejections: &[RejectedMessage],
    ) -> Result<()> {
        let Some(last_rejection) = rejections.last() else {
            return Ok(());
        };

        let mut pending_rejections = rejections.iter().peekable();
        let messages = batch.iter_messages(&self.source_id).take(last_rejection.index + 1);
        let letters = messages.enumerate().filter_map(|(index, message)| {
            let rejection = pending_rejections.next_if(|rejection| rejection.index == index)?;
            Some(format_dead_letter(&message, &rejection.reason))
        });
        self.write_dead_letters(&format!("{}.dead-letters.jsonl", escape_file_name(target_name)), letters)
    }

    fn write_dead_letters(&self, file_name: &str, letters: impl Iterator<Item = String>) -> Result<()> {
        let _write_guard = self.write_lock.lock();
        let path = self.directory.join(file_name);

        let written_count =
            self.append_durably(&path, letters).context(|| format!("cannot write to {}", path.display()))?;

        let previous_count = self.dead_letter_count.fetch_add(written_count, Relaxed);
        if previous_count == 0 {
            tracing::warn!(
                "Some messages could not be loaded. The messages and the reasons are in {}.",
                path.display()
            );
        }
        Ok(())
    }

    /// Appends all of `lines` to `path`, or none if a write fails, and returns the line count.
    fn append_durably(&self, path: &Path, lines: impl Iterator<Item = String>) -> io::Result<u64> {
        let file = File::options().create(true).append(true).open(path)?;
        let original_length = file.metadata()?.len();

        let line_count = write_lines(&file, lines).inspect_err(|_| {
            // A truncation error is ignored, so that the write error is returned.
            let _ = file.set_len(original_length);
        })?;

        file.sync_data()?;
        File::open(&self.directory)?.sync_all()?;
        Ok(line_count)
    }
}

fn format_dead_letter(message: &JsonMessage<'_>, reason: &str) -> String {
    message.to_json(&[("reason", reason)])
}

fn write_lines(file: &File, lines: impl Iterator<Item = String>) -> io::Result<u64> {
    let mut writer = BufWriter::new(file);
    let mut line_count = 0;

    for line in lines {
        writeln!(writer, "{line}")?;
        line_count += 1;
    }
    writer.flush()?;
    Ok(line_count)
}
