//! Executes splits on threads of this process, each thread with its own session.

use std::{
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use tdferry_core::{Error, ErrorKind, Result, retry::retry_transient_errors};

use super::{
    options::JobContext,
    session::LazySession,
    task::{SplitAttempt, SplitTask},
};

/// The interval between stop requests after a failure. A query that is about to start can miss one request.
const STOP_INTERVAL: Duration = Duration::from_millis(200);

/// The index of a split and the result of its last attempt.
type SplitResult<T> = (usize, Result<<T as SplitTask>::Output>);

/// The threads that execute the splits of one job.
pub(super) struct ThreadPool<'a, T: SplitTask> {
    pub task: &'a T,
    pub splits: &'a [T::Split],
    pub thread_count: usize,
    pub max_retries: usize,
    pub context: JobContext<'a>,
}

impl<T: SplitTask> ThreadPool<'_, T> {
    /// Executes the splits `pending_indices`, and stores each output at its index in `outputs`.
    ///
    /// The first thread uses `first_session`. After a failure, the other attempts are stopped and awaited.
    pub fn run_splits(
        &self,
        pending_indices: &[usize],
        first_session: &mut LazySession,
        outputs: &mut [Option<T::Output>],
    ) -> Result<()> {
        let queue = &SplitQueue { pending_indices, next_position: AtomicUsize::new(0) };
        let (sender, receiver) = mpsc::channel();

        thread::scope(|scope| {
            for _ in 1..self.thread_count {
                let mut session = first_session.clone_disconnected();
                let sender = sender.clone();
                scope.spawn(move || self.run_thread(queue, &mut session, &sender));
            }
            scope.spawn(move || self.run_thread(queue, first_session, &sender));

            self.receive_results(&receiver, outputs)
        })
    }

    /// Executes splits from `queue` until it is empty or one of them fails.
    fn run_thread(&self, queue: &SplitQueue<'_>, session: &mut LazySession, sender: &Sender<SplitResult<T>>) {
        while let Some(split_index) = queue.pop_index() {
            let split = &self.splits[split_index];
            let result = run_with_retries(self.task, split, split_index, self.max_retries, session, self.context);

            let has_failed = result.is_err();
            if sender.send((split_index, result)).is_err() || has_failed {
                return;
            }
        }
    }

    /// Waits for all threads. Returns the first error that was not caused by stopping an attempt.
    fn receive_results(&self, receiver: &Receiver<SplitResult<T>>, outputs: &mut [Option<T::Output>]) -> Result<()> {
        let mut failure: Option<Error> = None;

        loop {
            match receiver.recv_timeout(STOP_INTERVAL) {
                Ok((split_index, Ok(output))) => outputs[split_index] = Some(output),
                Ok((_, Err(error))) => {
                    if failure.as_ref().is_none_or(|earlier| earlier.kind() == ErrorKind::Cancelled) {
                        failure = Some(error);
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return failure.map_or(Ok(()), Err),
            }

            if failure.is_some() {
                self.task.stop_attempts();
            }
        }
    }
}

/// Assigns each pending split to exactly one thread.
struct SplitQueue<'a> {
    pending_indices: &'a [usize],
    next_position: AtomicUsize,
}

impl SplitQueue<'_> {
    fn pop_index(&self) -> Option<usize> {
        self.pending_indices.get(self.next_position.fetch_add(1, Relaxed)).copied()
    }
}

/// Executes one split, retrying transient failures, and updates the job's progress.
pub(super) fn run_with_retries<T: SplitTask>(
    task: &T,
    split: &T::Split,
    split_index: usize,
    max_retries: usize,
    session: &mut LazySession,
    context: JobContext<'_>,
) -> Result<T::Output> {
    let output = retry_transient_errors(max_retries, context.cancellation, |number| {
        context.progress.record_attempt(number);
        task.run_split(split, SplitAttempt { split_index, number }, session)
    })?;

    context.progress.finished_split_count.fetch_add(1, Relaxed);
    Ok(output)
}
