//! The sinks that load batches into a Teradata table.

use std::io::{BufWriter, Write};

use tdferry_core::{CancellationToken, ErrorKind, Result};
use tdferry_engine::{
    execution::JobContext,
    export::{ConvertedMessages, DirectInserter, ExportInput, ExportJob, ExportRun, RejectedMessage},
    progress::Progress,
};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_table::{RunId, TableSource};
use tempfile::NamedTempFile;

use super::sink::BatchSink;
use crate::wal::MessageBatch;

/// Inserts each batch through a session that stays open between batches.
pub struct DirectInsertSink<'a> {
    job: &'a ExportJob,
    source_id: &'a str,
    cancellation: &'a CancellationToken,
    inserter: Option<DirectInserter<'a>>,
}

impl<'a> DirectInsertSink<'a> {
    /// Creates a sink for the table of `job`, without logging on.
    pub fn new(job: &'a ExportJob, source_id: &'a str, cancellation: &'a CancellationToken) -> Self {
        Self { job, source_id, cancellation, inserter: None }
    }

    /// Returns the open inserter, or opens a new inserter if none is open or the table's columns have changed.
    fn ensure_inserter(&mut self) -> Result<&mut DirectInserter<'a>> {
        if let Some(inserter) = &mut self.inserter
            && !inserter.is_schema_current()?
        {
            self.inserter = None;
        }

        let inserter = match self.inserter.take() {
            Some(inserter) => inserter,
            None => DirectInserter::open(self.job, self.cancellation)?,
        };
        Ok(self.inserter.insert(inserter))
    }

    /// Returns the messages of `batch` that cannot be converted to rows of the table, sorted by index.
    fn find_unconvertible_messages(&mut self, batch: &MessageBatch) -> Result<Vec<RejectedMessage>> {
        let messages = batch.iter_messages(self.source_id);
        let ConvertedMessages { rejected, .. } = self.ensure_inserter()?.convert_messages(messages)?;

        Ok(rejected)
    }
}

impl BatchSink for DirectInsertSink<'_> {
    fn check_destination(&mut self) -> Result<()> {
        self.ensure_inserter()?;
        Ok(())
    }

    fn write_batch(&mut self, batch: &MessageBatch) -> Result<Vec<RejectedMessage>> {
        let messages = batch.iter_messages(self.source_id);
        let inserter = self.ensure_inserter()?;

        let mut converted_messages = inserter.convert_messages(messages)?;
        inserter.insert_messages(&mut converted_messages)?;

        converted_messages.rejected.sort();
        Ok(converted_messages.rejected)
    }

    fn reset_connection(&mut self) {
        self.inserter = None;
    }
}

/// Writes each batch to a temporary file, and runs an export of that file.
pub struct BulkExportSink<'a> {
    job: &'a ExportJob,
    source_id: &'a str,
    environment: &'a HadoopEnvironment,
    cancellation: &'a CancellationToken,
    /// Validates the messages before an export, and inserts them if the export fails.
    insert_sink: DirectInsertSink<'a>,
}

impl<'a> BulkExportSink<'a> {
    /// Creates a sink for the table of `job`, without logging on.
    pub fn new(
        job: &'a ExportJob,
        source_id: &'a str,
        environment: &'a HadoopEnvironment,
        cancellation: &'a CancellationToken,
    ) -> Self {
        let insert_sink = DirectInsertSink::new(job, source_id, cancellation);

        Self { job, source_id, environment, cancellation, insert_sink }
    }

    /// Writes the messages of `batch` as JSON Lines, except those in `rejections`, which must be sorted by index.
    fn write_batch_file(&self, batch: &MessageBatch, rejections: &[RejectedMessage]) -> Result<NamedTempFile> {
        let temp_directory = &self.job.options.temp_directory;
        let file = tempfile::Builder::new().prefix("tdferry_").suffix(".jsonl").tempfile_in(temp_directory)?;

        let mut writer = BufWriter::new(file.as_file());
        for (index, message) in batch.iter_messages(self.source_id).enumerate() {
            if rejections.binary_search_by_key(&index, |rejection| rejection.index).is_err() {
                writeln!(writer, "{}", message.to_json(&[]))?;
            }
        }
        writer.flush()?;
        drop(writer);

        Ok(file)
    }

    /// Exports the file at `uri` under a new run id.
    fn export_file(&self, uri: String) -> Result<()> {
        let mut job = self.job.clone();
        job.options.run_id = RunId::generate();

        let input = ExportInput { source: TableSource::Path(uri), partition_filter: Default::default() };
        let progress = Progress::default();
        let context =
            JobContext { environment: self.environment, progress: &progress, cancellation: self.cancellation };
        let completed_export = ExportRun { job: &job, input: &input, context }.run_export()?;

        if let Err(error) = completed_export.acknowledge_commit() {
            tracing::warn!("Could not clean up after the export of a batch: {}", error.message());
        }
        Ok(())
    }
}

impl BatchSink for BulkExportSink<'_> {
    fn check_destination(&mut self) -> Result<()> {
        self.insert_sink.check_destination()
    }

    fn write_batch(&mut self, batch: &MessageBatch) -> Result<Vec<RejectedMessage>> {
        let rejections = self.insert_sink.find_unconvertible_messages(batch)?;
        let batch_file = self.write_batch_file(batch, &rejections)?;
        let uri = format!("file://{}", std::path::absolute(batch_file.path())?.display());

        match self.export_file(uri) {
            Ok(()) => Ok(rejections),
            // The database may have rejected a single row, which direct inserts can identify.
            Err(error) if error.kind() == ErrorKind::Failed => {
                tracing::warn!("The export of a batch failed, so the batch is inserted directly: {}", error.message());
                self.insert_sink.write_batch(batch)
            }
            Err(error) => Err(error),
        }
    }

    fn reset_connection(&mut self) {
        self.insert_sink.reset_connection();
    }
}
