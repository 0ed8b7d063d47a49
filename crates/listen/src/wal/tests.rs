//! Tests of the log through appends, cursors and the files in its directory.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use proptest::{prelude::*, test_runner::RngSeed};
use tdferry_core::ErrorKind;
use tdferry_engine::mapping::json::JsonMessage;
use uuid::Uuid;

use super::{cursor::LogCursor, frame::Frame, log::WriteAheadLog, segment::Segment};
use crate::config::BatchLimits;

const SOURCE_ID: &str = "source";
const TARGET_NAME: &str = "target";

#[derive(Debug, PartialEq, Eq)]
struct OwnedMessage {
    uuid: Uuid,
    data: String,
}

impl From<JsonMessage<'_>> for OwnedMessage {
    fn from(message: JsonMessage<'_>) -> Self {
        Self { uuid: message.uuid, data: message.data.to_owned() }
    }
}

/// The operations of a listener between its start and a crash.
#[derive(Debug)]
struct ListenerRun {
    frame_message_counts: Vec<usize>,
    batch_size: usize,
    max_batch_count: usize,
    /// The number of bytes of a frame that are written before the crash.
    torn_length: usize,
}

prop_compose! {
    fn generate_run()(
        frame_message_counts in prop::collection::vec(1..9usize, 0..4),
        batch_size in 1..7usize,
        max_batch_count in 0..3usize,
        torn_length in 0..35usize,
    ) -> ListenerRun {
        ListenerRun { frame_message_counts, batch_size, max_batch_count, torn_length }
    }
}

/// Closes `log`, then reads and commits up to `max_batch_count` batches.
fn consume_batches(log: &WriteAheadLog, batch_size: usize, max_batch_count: usize) -> Vec<OwnedMessage> {
    let limits = BatchLimits { max_messages: batch_size, max_delay: Duration::ZERO };
    let mut cursor = LogCursor::open(log, 0, TARGET_NAME).unwrap();
    let mut messages = Vec::new();
    log.close();

    for _ in 0..max_batch_count {
        let Some(batch) = cursor.read_batch(limits).unwrap() else {
            break;
        };
        assert!(batch.message_count <= batch_size);
        assert_eq!(batch.message_count, batch.iter_messages(SOURCE_ID).count());

        messages.extend(batch.iter_messages(SOURCE_ID).map(OwnedMessage::from));
        cursor.commit_position().unwrap();
    }
    messages
}

fn list_segment_paths(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());

    paths.filter(|path| Segment::parse_start_offset(path).is_some()).collect()
}

/// Appends the first `torn_length` bytes of a frame to the last segment in `directory`.
fn append_torn_frame(directory: &Path, torn_length: usize) {
    let last_segment_path = list_segment_paths(directory).into_iter().max().unwrap();
    let mut file = File::options().append(true).open(last_segment_path).unwrap();

    file.write_all(&Frame::new("12345\n".into()).encode_frame()[..torn_length]).unwrap();
}

#[test]
fn full_log_rejects_appends_until_the_target_commits_and_then_deletes_consumed_segments() {
    let directory = tempfile::tempdir().unwrap();
    let frame = Frame::new("1\n".repeat(34));
    let max_backlog_bytes = 4 * frame.encoded_len();
    let log = WriteAheadLog::open(directory.path(), max_backlog_bytes, &[TARGET_NAME]).unwrap();

    for _ in 0..4 {
        log.append_frame(&frame).unwrap();
    }
    assert_eq!(log.append_frame(&frame).unwrap_err().kind(), ErrorKind::Transient);
    assert!(WriteAheadLog::open(directory.path(), max_backlog_bytes, &["other"]).is_err());

    assert_eq!(consume_batches(&log, 50, usize::MAX).len(), 4 * 34);
    log.append_frame(&frame).unwrap();
    assert_eq!(list_segment_paths(directory.path()).len(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(9), ..Default::default() })]

    #[test]
    fn each_message_is_read_once_across_restarts_and_torn_writes(runs in prop::collection::vec(generate_run(), 1..5)) {
        let directory = tempfile::tempdir().unwrap();
        let open_log = || WriteAheadLog::open(directory.path(), 1200, &[TARGET_NAME]).unwrap();
        let mut appended_messages = Vec::new();
        let mut consumed_messages = Vec::new();

        for run in runs {
            let log = open_log();
            for message_count in run.frame_message_counts {
                let lines = (0..message_count).map(|index| format!("{}\n", appended_messages.len() + index));
                let frame = Frame::new(lines.collect());
                log.append_frame(&frame).unwrap();
                appended_messages.extend(frame.iter_messages(SOURCE_ID).map(OwnedMessage::from));
            }

            consumed_messages.extend(consume_batches(&log, run.batch_size, run.max_batch_count));
            append_torn_frame(directory.path(), run.torn_length);
        }
        consumed_messages.extend(consume_batches(&open_log(), 5, usize::MAX));

        prop_assert_eq!(consumed_messages, appended_messages);
    }
}
