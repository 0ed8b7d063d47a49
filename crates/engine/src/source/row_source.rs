//! The interface between a source of rows and the writers of an import.

use std::time::Duration;

use arrow_array::RecordBatch;
use tdferry_core::{BadValue, Result};
use tdferry_database::{FetchLimits, SplitQuery};

use crate::execution::LazySession;

/// Reads the rows of one split as Arrow batches of the import's columns.
pub(crate) trait RowSource: Sync {
    /// Writes all rows of `split` to sinks from `sinks`, and finishes those sinks only if the rows are complete.
    ///
    /// After an error or [`ReadOutcome::Declined`], the caller discards what the sinks have received.
    fn read_split(&self, split: &SplitQuery, session: &mut LazySession, sinks: &dyn SinkFactory)
    -> Result<ReadOutcome>;
}

/// The result of [`RowSource::read_split`].
pub(crate) enum ReadOutcome {
    /// All rows were written.
    Complete(ReadTimes),
    /// The source cannot read these rows losslessly, so the next source must read the split from its start.
    Declined,
}

/// The durations of the two overlapping stages of a read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReadTimes {
    /// The time spent waiting for the source.
    pub fetch_time: Duration,
    /// The time spent decoding and in the sinks, summed over all threads.
    pub sink_time: Duration,
}

/// The resources that a source may use for one split.
#[derive(Clone, Copy)]
pub(crate) struct ReadLimits {
    /// The sizes of buffers, batches and single values.
    pub fetch: FetchLimits,
    /// The number of threads that decode a TPT stream.
    pub decoder_count: usize,
}

/// Opens one sink for each thread that produces batches.
pub(crate) trait SinkFactory: Sync {
    /// Opens the sink with the 0-based index `sink_index`.
    fn open_sink(&self, sink_index: usize) -> Box<dyn BatchSink + '_>;
}

/// Receives the batches of one thread.
pub(crate) trait BatchSink: Send {
    /// Writes `batch`, which contains NULL at the positions of `bad_values`.
    fn write_batch(&mut self, batch: RecordBatch, bad_values: Vec<BadValue>) -> Result<()>;

    /// Completes the output.
    fn finish(self: Box<Self>) -> Result<()>;
}
