//! Reads the log in batches on behalf of one target.

use std::{
    ops::Range,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use tdferry_core::Result;
use tdferry_engine::mapping::json::JsonMessage;

use super::{
    frame::Frame,
    log::WriteAheadLog,
    position::{LogPosition, build_position_path},
};
use crate::config::BatchLimits;

/// The number of log bytes at which no further frame is added to a batch.
const MAX_BATCH_BYTES: u64 = 64 << 20;

/// Consecutive messages of the log, which a target receives together.
#[derive(Default)]
pub struct MessageBatch {
    slices: Vec<FrameSlice>,
    /// The number of messages in the batch.
    pub message_count: usize,
}

/// Consecutive whole lines of a frame.
struct FrameSlice {
    frame: Arc<Frame>,
    byte_range: Range<usize>,
}

impl MessageBatch {
    /// Iterates over the messages in log order.
    pub fn iter_messages<'a>(&'a self, source_id: &'a str) -> impl Iterator<Item = JsonMessage<'a>> {
        self.slices.iter().flat_map(|slice| slice.frame.iter_messages_in(source_id, slice.byte_range.clone()))
    }
}

/// The read position of one target.
pub struct LogCursor<'a> {
    log: &'a WriteAheadLog,
    target_index: usize,
    position_path: PathBuf,
    /// The position of the first message that has not been read.
    next_position: LogPosition,
    /// The frame at `next_position`, if the previous batch ended inside that frame.
    partial_frame: Option<Arc<Frame>>,
}

impl<'a> LogCursor<'a> {
    /// Opens a cursor at the committed position of `target_name`.
    ///
    /// `target_index` is the index of `target_name` in the names that `log` was opened with.
    pub fn open(log: &'a WriteAheadLog, target_index: usize, target_name: &str) -> Result<Self> {
        let position_path = build_position_path(log.directory(), target_name);
        let next_position = LogPosition::load_position(&position_path)?;

        Ok(Self { log, target_index, position_path, next_position, partial_frame: None })
    }

    /// Blocks until a batch reaches one of `limits`. Returns `None` once the log is closed and fully read.
    pub fn read_batch(&mut self, limits: BatchLimits) -> Result<Option<MessageBatch>> {
        // A batch must be delivered before it fills the log.
        let max_bytes = MAX_BATCH_BYTES.min(self.log.max_backlog_bytes() / 2);
        let start_offset = self.next_position.frame_offset;
        let mut batch = MessageBatch::default();
        let mut first_read_time: Option<Instant> = None;

        while batch.message_count < limits.max_messages && self.next_position.frame_offset - start_offset < max_bytes {
            let timeout = first_read_time.map_or(Duration::MAX, |time| limits.max_delay.saturating_sub(time.elapsed()));
            let Some(frame) = self.fetch_frame(timeout)? else {
                break;
            };

            first_read_time.get_or_insert_with(Instant::now);
            self.consume_messages(frame, limits.max_messages, &mut batch);
        }
        Ok(first_read_time.is_some().then_some(batch))
    }

    /// Records durably that every batch read so far has been delivered, and lets the log delete consumed segments.
    pub fn commit_position(&mut self) -> Result<()> {
        self.next_position.save_position(&self.position_path)?;
        self.log.advance_target(self.target_index, self.next_position.frame_offset)
    }

    /// Returns the frame at `next_position`, or `None` if the log is closed or `timeout` expires before there is one.
    fn fetch_frame(&mut self, timeout: Duration) -> Result<Option<Arc<Frame>>> {
        if let Some(frame) = self.partial_frame.take() {
            return Ok(Some(frame));
        }
        Ok(self.log.wait_for_frame(self.next_position.frame_offset, timeout)?.map(Arc::new))
    }

    /// Adds the unread messages of `frame` to `batch`, until `batch` has `max_messages`, and advances past them.
    fn consume_messages(&mut self, frame: Arc<Frame>, max_messages: usize, batch: &mut MessageBatch) {
        let start_index = self.next_position.byte_index;
        let unread_bytes = frame.lines.as_bytes().get(start_index..).unwrap_or_default();

        let mut end_index = start_index;
        for line_end in memchr::memchr_iter(b'\n', unread_bytes).take(max_messages - batch.message_count) {
            end_index = start_index + line_end + 1;
            batch.message_count += 1;
        }

        if end_index < frame.lines.len() {
            self.next_position.byte_index = end_index;
            self.partial_frame = Some(Arc::clone(&frame));
        } else {
            self.next_position = LogPosition::from_frame_offset(self.next_position.frame_offset + frame.encoded_len());
        }

        if end_index > start_index {
            batch.slices.push(FrameSlice { frame, byte_range: start_index..end_index });
        }
    }
}
