//! The sink that writes each batch as a SequenceFile.

use std::{path::PathBuf, sync::Arc};

use tdferry_core::{Context, Result};
use tdferry_engine::{export::RejectedMessage, mapping::json::JsonMessage};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::{FileSystem, Location, create_missing_directories};
use uuid::Uuid;

use super::sink::BatchSink;
use crate::wal::MessageBatch;

/// The subdirectory for incomplete files. No source id can contain its plus sign.
const STAGING_DIRECTORY_NAME: &str = "+tmp";

const MICROS_PER_MILLI: i64 = 1000;

/// Streams each batch to a file in the staging directory, and then moves the file to the source's directory.
pub struct FileSink<'a> {
    root: &'a Location,
    staging_directory: PathBuf,
    output_directory: PathBuf,
    source_id: &'a str,
    environment: &'a HadoopEnvironment,
}

impl<'a> FileSink<'a> {
    /// Creates a sink that writes to the subdirectory `source_id` of `root`.
    pub fn new(root: &'a Location, source_id: &'a str, environment: &'a HadoopEnvironment) -> Self {
        let staging_directory = root.path.join(STAGING_DIRECTORY_NAME);
        let output_directory = root.path.join(source_id);

        Self { root, staging_directory, output_directory, source_id, environment }
    }

    /// Creates the staging and output directories if they are missing, and returns their file system.
    fn prepare_directories(&self) -> Result<Arc<dyn FileSystem>> {
        let file_system = self.environment.file_system(self.root)?;

        for directory in [&self.staging_directory, &self.output_directory] {
            create_missing_directories(&*file_system, directory)
                .context(|| format!("cannot create directories in {}", self.root))?;
        }
        Ok(file_system)
    }

    fn write_file(
        &self,
        file_system: &dyn FileSystem,
        batch: &MessageBatch,
        first_message: &JsonMessage<'_>,
    ) -> Result<()> {
        // A retried batch starts with the same message, so it replaces the incomplete file of the failed attempt.
        let staging_path = self.staging_directory.join(format!("{}.seq", first_message.uuid));
        file_system.delete_recursively(&staging_path)?;

        let mut file = file_system.create_file(&staging_path)?;
        let pairs =
            batch.iter_messages(self.source_id).map(|message| (Uuid::new_v4().to_string(), message.to_json(&[])));
        tdferry_formats::write_text_pairs(&mut file, pairs)?;
        file.close()?;

        let file_name = format!("{}-{}.seq", first_message.time / MICROS_PER_MILLI, Uuid::new_v4());
        file_system.rename(&staging_path, &self.output_directory.join(file_name))?;
        Ok(file_system.sync_directory(&self.output_directory)?)
    }
}

impl BatchSink for FileSink<'_> {
    fn check_destination(&mut self) -> Result<()> {
        self.prepare_directories()?;
        Ok(())
    }

    fn write_batch(&mut self, batch: &MessageBatch) -> Result<Vec<RejectedMessage>> {
        let file_system = self.prepare_directories()?;

        if let Some(first_message) = batch.iter_messages(self.source_id).next() {
            self.write_file(&*file_system, batch, &first_message)
                .context(|| format!("cannot write to {}", self.root))?;
        }
        Ok(Vec::new())
    }
}
