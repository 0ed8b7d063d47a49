//! Encodes the columns of a batch in parallel on the cores that the mappers do not use.

use parking_lot::Mutex;

/// The minimum batch size for parallel encoding. A smaller batch encodes faster than a worker thread is scheduled.
const MIN_PARALLEL_BYTES: usize = 256 << 10;

/// Calls `encode_column` for each of `columns`, and returns the results in order.
///
/// `total_bytes` is the size of all columns. `thread_states` has one entry per thread, and the first entry is for the
/// calling thread.
///
/// The threads of a rayon scope pull columns from one shared iterator, because the cost of columns varies widely. A
/// parallel iterator cannot replace this: on the shared pool, it limits the number of threads only by fixing each
/// thread's columns in advance, and it leaves the calling thread idle.
pub fn encode_columns<C: Send, S: Send, R: Send, E: Send>(
    columns: impl ExactSizeIterator<Item = C> + Send,
    total_bytes: usize,
    thread_states: &mut [S],
    encode_column: impl Fn(C, &mut S) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let (caller_state, worker_states) = thread_states.split_first_mut().expect("a writer has at least one thread");
    if worker_states.is_empty() || total_bytes < MIN_PARALLEL_BYTES {
        return columns.map(|column| encode_column(column, caller_state)).collect();
    }

    let mut results: Vec<Option<Result<R, E>>> = (0..columns.len()).map(|_| None).collect();
    let pending_columns = Mutex::new(columns.zip(&mut results));
    let take_next_column = || pending_columns.lock().next();
    let encode_pending_columns = |state: &mut S| {
        while let Some((column, result)) = take_next_column() {
            *result = Some(encode_column(column, state));
        }
    };

    rayon::in_place_scope(|scope| {
        for worker_state in worker_states {
            scope.spawn(|_| encode_pending_columns(worker_state));
        }
        encode_pending_columns(caller_state);
    });

    results.into_iter().flatten().collect()
}
