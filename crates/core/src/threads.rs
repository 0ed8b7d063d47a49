//! Runs work on other threads: a bounded parallel map and a periodic callback.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use rayon::{ThreadPoolBuilder, prelude::*};

use crate::error::{Error, ErrorKind, Result};

/// Calls `process_item` with the index and value of each item on at most `max_threads` threads.
///
/// Returns the results in the order of `items`. No further item is started after an error. The threads are scoped to
/// this call, so `process_item` may block on I/O without blocking the encoders' shared thread pool.
pub fn map_in_parallel<T: Sync, R: Send>(
    items: &[T],
    max_threads: usize,
    process_item: impl Fn(usize, &T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let thread_count = max_threads.min(items.len());
    if thread_count <= 1 {
        return items.iter().enumerate().map(|(index, item)| process_item(index, item)).collect();
    }

    let pool = ThreadPoolBuilder::new()
        .num_threads(thread_count)
        .build()
        .map_err(|error| Error::from_source(ErrorKind::Failed, error).with_context("cannot start worker threads"))?;

    pool.install(|| {
        items.par_iter().with_max_len(1).enumerate().map(|(index, item)| process_item(index, item)).collect()
    })
}

/// Runs `main_task` on this thread, and calls `on_tick` on another thread every `interval` until `main_task` returns.
pub fn run_with_ticker<T>(interval: Duration, mut on_tick: impl FnMut() + Send, main_task: impl FnOnce() -> T) -> T {
    let (stop_sender, stop_receiver) = mpsc::channel::<()>();

    thread::scope(|scope| {
        scope.spawn(move || {
            while stop_receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                on_tick();
            }
        });

        // Dropping the sender stops the ticker, also when `main_task` panics.
        let _stop_sender = stop_sender;
        main_task()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parallel_map_keeps_the_order_of_the_items() {
        let items: Vec<usize> = (0..100).collect();

        let results = map_in_parallel(&items, 4, |index, item| Ok(index + item)).unwrap();

        assert_eq!(results, Vec::from_iter((0..200).step_by(2)));
    }

    #[test]
    fn parallel_map_returns_the_error_of_a_failed_item() {
        let fail_on_two = |_, item: &i32| if *item == 2 { Err(Error::new_failed("item 2 failed")) } else { Ok(()) };

        let error = map_in_parallel(&[1, 2, 3], 3, fail_on_two).unwrap_err();

        assert_eq!(error.message(), "item 2 failed");
    }

    #[test]
    fn ticker_runs_until_the_main_task_returns() {
        let (tick_sender, tick_receiver) = mpsc::channel();

        let tick_count = run_with_ticker(
            Duration::from_millis(1),
            move || tick_sender.send(()).unwrap(),
            || tick_receiver.iter().take(3).count(),
        );

        assert_eq!(tick_count, 3);
    }
}
