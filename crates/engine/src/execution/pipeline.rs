//! Overlaps the stages of one attempt on two threads, and measures the time that each stage takes.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    thread::{self, ScopedJoinHandle},
    time::{Duration, Instant},
};

use tdferry_core::{Error, Result};

/// Creates a channel bounded to `capacity` items, so that a fast producer cannot exceed the memory budget.
pub(crate) fn create_channel<T>(capacity: usize) -> (Producer<T>, Consumer<T>) {
    let (sender, receiver) = mpsc::sync_channel(capacity);

    (Producer { sender, blocked_time: Duration::ZERO }, Consumer { receiver })
}

/// The sender of a channel. Dropping it closes the channel.
pub(crate) struct Producer<T> {
    sender: SyncSender<T>,
    blocked_time: Duration,
}

impl<T> Producer<T> {
    /// Sends `item`. Returns a cancellation error if the consumer has stopped. The consumer returns the cause.
    pub fn send(&mut self, item: T) -> Result<()> {
        measure_time(&mut self.blocked_time, || self.sender.send(item)).map_err(|_| Error::new_cancelled())
    }

    /// Closes the channel, and returns the time spent blocked on the consumer.
    pub fn finish_sending(self) -> Duration {
        self.blocked_time
    }
}

/// The receiver of a channel.
pub(crate) struct Consumer<T> {
    receiver: Receiver<T>,
}

impl<T> Consumer<T> {
    /// Calls `process_item` on each item until the stream ends or a call fails. Returns the time spent in those calls.
    pub fn consume_items(self, mut process_item: impl FnMut(T) -> Result<()>) -> Result<Duration> {
        let mut busy_time = Duration::ZERO;

        for item in self.receiver {
            measure_time(&mut busy_time, || process_item(item))?;
        }
        Ok(busy_time)
    }
}

/// Runs `background` on a new thread and `foreground` on this one, and returns both results in that order.
pub(crate) fn run_concurrently<B: Send, F>(
    background: impl FnOnce() -> B + Send,
    foreground: impl FnOnce() -> F,
) -> (B, F) {
    thread::scope(|scope| {
        let background_thread = scope.spawn(background);
        let foreground_result = foreground();

        (join_thread(background_thread), foreground_result)
    })
}

/// Joins `thread` and returns its result. If `thread` panicked, the panic resumes on the calling thread.
pub(crate) fn join_thread<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Calls `operation` and adds its duration to `total`.
pub(crate) fn measure_time<T>(total: &mut Duration, operation: impl FnOnce() -> T) -> T {
    let start_time = Instant::now();
    let result = operation();

    *total += start_time.elapsed();
    result
}
