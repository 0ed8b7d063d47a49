//! Reads a split through an ODBC session, fetching on the calling thread and writing on another.

use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use tdferry_core::{BadValue, Column, Result};
use tdferry_database::{FetchLimits, FetchResult, QueryBatchReader, Session, SplitQuery};

use super::row_source::{ReadOutcome, ReadTimes, RowSource, SinkFactory};
use crate::execution::{
    LazySession,
    pipeline::{Producer, create_channel, measure_time, run_concurrently},
};

/// Executes a split's SQL and fetches its rows.
pub(crate) struct OdbcSource<'a> {
    pub columns: &'a [Column],
    pub limits: FetchLimits,
    /// If true, wide text is fetched as LOBs, which is slow but never truncates. If false, the source declines a split
    /// in which a value reaches the maximum length that the database returns.
    pub fetches_text_as_lobs: bool,
}

impl RowSource for OdbcSource<'_> {
    fn read_split(
        &self,
        split: &SplitQuery,
        session: &mut LazySession,
        sinks: &dyn SinkFactory,
    ) -> Result<ReadOutcome> {
        let sql = match &split.lob_sql {
            Some(lob_sql) if self.fetches_text_as_lobs => lob_sql,
            _ => &split.sql,
        };

        let outcome = session.run_operation(|session| self.read_query(sql, session, sinks))?;
        if matches!(outcome, ReadOutcome::Declined) {
            tracing::info!(
                "A value has Teradata's maximum transfer length, so its split is read again with wide text as LOBs."
            );
        }
        Ok(outcome)
    }
}

impl OdbcSource<'_> {
    fn read_query(&self, sql: &str, session: &Session, sinks: &dyn SinkFactory) -> Result<ReadOutcome> {
        let start_time = Instant::now();
        let batches = session.open_batch_reader(sql, self.fetches_text_as_lobs, self.columns, self.limits)?;
        let mut fetch_time = start_time.elapsed();

        let mut sink = sinks.open_sink(0);
        let (producer, consumer) = create_channel(1);
        let (write_result, fetch_result) = run_concurrently(
            || consumer.consume_items(|(batch, bad_values)| sink.write_batch(batch, bad_values)),
            || fetch_batches(batches, producer, &mut fetch_time),
        );

        // A write error takes precedence, because the fetch then only reports a cancellation.
        let mut sink_time = write_result?;
        let is_complete = fetch_result?;
        if !is_complete {
            return Ok(ReadOutcome::Declined);
        }

        measure_time(&mut sink_time, || sink.finish())?;
        Ok(ReadOutcome::Complete(ReadTimes { fetch_time, sink_time }))
    }
}

/// Sends all batches to `producer`. Returns false if a value may have been truncated.
///
/// The cursor is closed on return, so that the database can free its spool while the last file is finished.
fn fetch_batches(
    mut batches: QueryBatchReader<'_>,
    mut producer: Producer<(RecordBatch, Vec<BadValue>)>,
    fetch_time: &mut Duration,
) -> Result<bool> {
    loop {
        match measure_time(fetch_time, || batches.fetch_batch())? {
            FetchResult::Rows(batch, bad_values) => producer.send((batch, bad_values))?,
            last => return Ok(matches!(last, FetchResult::End)),
        }
    }
}
