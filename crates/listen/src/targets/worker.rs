//! The loop that reads batches from the log and delivers them to one target.

use std::sync::atomic::Ordering::Relaxed;

use tdferry_core::{CancellationToken, ErrorKind, Result};
use tdferry_hadoop::HadoopEnvironment;

use super::{
    backoff::RetryBackoff,
    files::FileSink,
    sink::BatchSink,
    table::{BulkExportSink, DirectInsertSink},
};
use crate::{
    config::{SinkConfig, TargetConfig},
    source::{MessageSource, TargetStatus},
    wal::LogCursor,
};

/// Delivers the messages of one source to one target, at least once each.
pub struct TargetWorker<'a> {
    source: &'a MessageSource,
    target_index: usize,
    config: &'a TargetConfig,
    status: &'a TargetStatus,
    sink: Box<dyn BatchSink + 'a>,
    cancellation: &'a CancellationToken,
}

impl<'a> TargetWorker<'a> {
    /// Creates the worker for the target at `target_index` of `source`, without connecting.
    pub fn new(
        source: &'a MessageSource,
        target_index: usize,
        config: &'a TargetConfig,
        environment: &'a HadoopEnvironment,
        cancellation: &'a CancellationToken,
    ) -> Self {
        let sink: Box<dyn BatchSink> = match &config.sink {
            SinkConfig::DirectInsert(job) => Box::new(DirectInsertSink::new(job, &source.id, cancellation)),
            SinkConfig::BulkExport(job) => Box::new(BulkExportSink::new(job, &source.id, environment, cancellation)),
            SinkConfig::Files(root) => Box::new(FileSink::new(root, &source.id, environment)),
        };

        Self { source, target_index, config, status: &source.targets[target_index], sink, cancellation }
    }

    /// Fails if the target is misconfigured. A target that is unreachable is only marked as down.
    pub fn check_target(&mut self) -> Result<()> {
        let Err(error) = self.sink.check_destination() else {
            return Ok(());
        };
        if error.kind() != ErrorKind::Transient {
            return Err(error.with_context(self.config.name.as_str()));
        }

        self.status.is_down.store(true, Relaxed);
        tracing::warn!("{} is unavailable at startup: {}", self.config.name, error.message());
        Ok(())
    }

    /// Delivers batches until the log is closed and fully read, or the worker is cancelled.
    pub fn deliver_batches(mut self) -> Result<()> {
        let target_name = &self.config.name;
        let dead_letters = &self.source.dead_letters;
        let mut cursor = LogCursor::open(&self.source.log, self.target_index, target_name)?;

        while let Some(batch) = cursor.read_batch(self.config.batch_limits)? {
            // Each step is retried separately, so that the failure of a later step does not write the batch again.
            let rejections = self.retry_until_success(|sink| sink.write_batch(&batch))?;
            self.retry_until_success(|_| dead_letters.write_rejected_messages(target_name, &batch, &rejections))?;
            self.retry_until_success(|_| cursor.commit_position())?;

            self.status.delivered_count.fetch_add((batch.message_count - rejections.len()) as u64, Relaxed);
        }
        Ok(())
    }

    /// Calls `operation` until it succeeds, and updates the target's status. Fails only on cancellation.
    fn retry_until_success<T>(&mut self, mut operation: impl FnMut(&mut dyn BatchSink) -> Result<T>) -> Result<T> {
        let target_name = &self.config.name;
        let mut backoff = RetryBackoff::new();

        loop {
            self.cancellation.check_cancelled()?;
            let error = match operation(self.sink.as_mut()) {
                Ok(value) => {
                    if self.status.is_down.swap(false, Relaxed) {
                        tracing::info!("{target_name} is accepting messages again.");
                    }
                    return Ok(value);
                }
                Err(error) => error,
            };

            // An error that the cancellation caused is not a failure of the target.
            self.cancellation.check_cancelled()?;
            self.status.is_down.store(true, Relaxed);
            self.sink.reset_connection();

            let delay = backoff.next_delay(error.kind());
            tracing::warn!("{target_name} failed, and will be retried in {delay:?}: {error}");
            self.cancellation.sleep(delay)?;
        }
    }
}
