//! The interface between a target's worker and its destination.

use tdferry_core::Result;
use tdferry_engine::export::RejectedMessage;

use crate::wal::MessageBatch;

/// A destination for the batches of one source. Any operation may be called again after it has failed.
pub trait BatchSink {
    /// Connects to the destination, and checks that it can receive messages.
    fn check_destination(&mut self) -> Result<()>;

    /// Writes `batch` durably, except for the rejected messages, which are returned sorted by index.
    fn write_batch(&mut self, batch: &MessageBatch) -> Result<Vec<RejectedMessage>>;

    /// Discards the connection and any cached metadata, so that the next operation reconnects.
    fn reset_connection(&mut self) {}
}
