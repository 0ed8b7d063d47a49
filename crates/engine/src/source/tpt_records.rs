//! Decodes a stream of TPT's binary records on several threads, each with its own sink.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tdferry_core::{Column, Error, ErrorContext, ErrorKind, Result};
use tdferry_tpt::codec::{RecordBlock, RecordDecoder, RecordLayout};

use super::row_source::{BatchSink, ReadLimits, ReadOutcome, ReadTimes, SinkFactory};
use crate::execution::pipeline::{Consumer, create_channel, join_thread};

/// The capacity of each decoder's queue, in blocks.
const QUEUED_BLOCKS: usize = 2;

/// The layout, field mapping and query of an import's TPT records.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TptReadPlan {
    /// The binary layout of a record.
    pub layout: RecordLayout,
    /// For each of the import's columns, the index of the record field that supplies it.
    #[serde(rename = "fields")]
    pub field_indices: Vec<Option<usize>>,
    /// The query of the Export operator. `None` if the records are in files.
    pub sql: Option<String>,
}

/// Receives a block of records and the name of the file or stream that it came from.
pub(super) type BlockHandler<'a> = &'a mut dyn FnMut(RecordBlock, &Arc<str>) -> Result<()>;

enum DecoderMessage {
    Records {
        block: RecordBlock,
        origin: Arc<str>,
    },
    /// All records have been sent. If the channel closes without this message, the rows are incomplete.
    End,
}

/// Distributes blocks of records round-robin to decoder threads.
pub(super) struct RecordPipeline<'a> {
    pub plan: &'a TptReadPlan,
    pub columns: &'a [Column],
    pub limits: ReadLimits,
}

impl RecordPipeline<'_> {
    /// Decodes the blocks that `read_blocks` passes to its handler. Declines if a value may have been truncated.
    pub fn decode_blocks(
        &self,
        sinks: &dyn SinkFactory,
        read_blocks: impl FnOnce(BlockHandler<'_>) -> Result<()>,
    ) -> Result<ReadOutcome> {
        let start_time = Instant::now();

        thread::scope(|scope| {
            let mut producers = Vec::new();
            let mut decoder_threads = Vec::new();
            for sink_index in 0..self.limits.decoder_count {
                let (producer, consumer) = create_channel(QUEUED_BLOCKS);
                producers.push(producer);
                decoder_threads.push(scope.spawn(move || self.run_decoder(consumer, sinks.open_sink(sink_index))));
            }

            let mut block_count = 0;
            let mut read_result = read_blocks(&mut |block, origin| {
                let producer_index = block_count % producers.len();
                block_count += 1;
                producers[producer_index].send(DecoderMessage::Records { block, origin: origin.clone() })
            });
            if read_result.is_ok() {
                read_result = producers.iter_mut().try_for_each(|producer| producer.send(DecoderMessage::End));
            }

            let blocked_time: Duration = producers.into_iter().map(|producer| producer.finish_sending()).sum();
            let fetch_time = start_time.elapsed().saturating_sub(blocked_time);
            let decoder_results = decoder_threads.into_iter().map(join_thread).collect();

            combine_results(read_result, decoder_results, fetch_time)
        })
    }

    /// Returns the time that the thread was busy, or `None` if a value may have been truncated.
    fn run_decoder(
        &self,
        consumer: Consumer<DecoderMessage>,
        sink: Box<dyn BatchSink + '_>,
    ) -> Result<Option<Duration>> {
        let max_value_bytes = self.limits.fetch.max_value_bytes as u64;
        let mut decoder =
            RecordDecoder::new(&self.plan.layout, self.columns, &self.plan.field_indices, max_value_bytes);
        let mut open_sink = Some(sink);

        let result = consumer.consume_items(|message| match (message, &mut open_sink) {
            (DecoderMessage::Records { block, origin }, Some(sink)) => {
                let result = decoder.decode_block(&block, &mut |batch, bad_values| sink.write_batch(batch, bad_values));
                if decoder.has_possible_truncation {
                    return Err(Error::new_cancelled());
                }
                result.map_err(|error| error.with_context(ErrorContext::Path(origin.to_string())))
            }
            _ => open_sink.take().map_or(Ok(()), BatchSink::finish),
        });

        if decoder.has_possible_truncation {
            return Ok(None);
        }
        let busy_time = result?;
        if open_sink.is_some() {
            return Err(Error::new_cancelled());
        }
        Ok(Some(busy_time))
    }
}

/// Combines the threads' results. Precedence, highest first: a possible truncation, an error, a cancellation.
fn combine_results(
    read_result: Result<()>,
    decoder_results: Vec<Result<Option<Duration>>>,
    fetch_time: Duration,
) -> Result<ReadOutcome> {
    let mut errors = Vec::from_iter(read_result.err());
    let mut sink_time = Duration::ZERO;

    for result in decoder_results {
        match result {
            Ok(Some(busy_time)) => sink_time += busy_time,
            Ok(None) => return Ok(ReadOutcome::Declined),
            Err(error) => errors.push(error),
        }
    }

    match errors.into_iter().min_by_key(|error| error.kind() == ErrorKind::Cancelled) {
        Some(error) => Err(error),
        None => Ok(ReadOutcome::Complete(ReadTimes { fetch_time, sink_time })),
    }
}
