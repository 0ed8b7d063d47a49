//! The life cycle of a listener: it checks the targets, accepts messages, and drains the logs.

use std::{
    panic::resume_unwind,
    sync::{Arc, atomic::Ordering::Relaxed, mpsc},
    thread::{self, Scope, ScopedJoinHandle},
    time::{Duration, Instant},
};

use tdferry_core::{CancellationToken, Error, ErrorKind, Result};
use tdferry_hadoop::HadoopEnvironment;

use crate::{
    config::ListenerConfig,
    routes::build_router,
    server::HttpServer,
    source::{MessageSource, check_unconfigured_sources},
    stdin::ingest_standard_input,
    targets::TargetWorker,
};

/// The interval at which the main thread checks whether other threads have finished.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

type WorkerHandle<'scope> = ScopedJoinHandle<'scope, Result<()>>;

/// The counts of one run of a listener, over all sources.
pub struct ListenerTotals {
    /// The number of messages that were written to a log.
    pub accepted_count: u64,
    /// The number of dead letters that were written.
    pub dead_letter_count: u64,
}

/// Runs until `shutdown` is cancelled, or until standard input ends if that is the only source.
///
/// Returns an [`ErrorKind::Transient`] error if a target still has a backlog after `config.drain_timeout`.
pub fn run_listener(
    config: &ListenerConfig,
    environment: &HadoopEnvironment,
    shutdown: &CancellationToken,
) -> Result<ListenerTotals> {
    check_unconfigured_sources(config)?;
    let sources: Arc<[MessageSource]> =
        config.sources.iter().map(|source_config| MessageSource::open(source_config, config)).collect::<Result<_>>()?;

    // The workers have their own token, because they continue to deliver after `shutdown`.
    let worker_cancellation = CancellationToken::default();

    thread::scope(|scope| {
        let (check_sender, check_receiver) = mpsc::channel();
        let workers = spawn_workers(scope, config, &sources, environment, &worker_cancellation, &check_sender);

        let check_result: Result<()> = check_receiver.iter().take(workers.len()).collect();
        let ingest_result = check_result.and_then(|()| ingest_messages(config, &sources, &workers, shutdown));
        for source in sources.iter() {
            source.log.close();
        }

        // If standard input has ended and no shutdown is requested, the drain timeout does not start.
        let mut shutdown_time = None;
        while !workers.iter().all(WorkerHandle::is_finished) {
            let has_timed_out = shutdown.is_cancelled()
                && shutdown_time.get_or_insert_with(Instant::now).elapsed() > config.drain_timeout;
            if ingest_result.is_err() || has_timed_out {
                worker_cancellation.cancel();
            }
            thread::sleep(POLL_INTERVAL);
        }

        join_workers(workers, ingest_result)
    })?;

    Ok(ListenerTotals {
        accepted_count: sources.iter().map(|source| source.accepted_count.load(Relaxed)).sum(),
        dead_letter_count: sources.iter().map(|source| source.dead_letters.get_dead_letter_count()).sum(),
    })
}

/// Spawns a thread for each target. Each thread sends its startup check result to `check_sender` before delivery.
fn spawn_workers<'scope>(
    scope: &'scope Scope<'scope, '_>,
    config: &'scope ListenerConfig,
    sources: &'scope [MessageSource],
    environment: &'scope HadoopEnvironment,
    cancellation: &'scope CancellationToken,
    check_sender: &mpsc::Sender<Result<()>>,
) -> Vec<WorkerHandle<'scope>> {
    let mut workers = Vec::new();

    for (source, source_config) in sources.iter().zip(&config.sources) {
        for (target_index, target_config) in source_config.targets.iter().enumerate() {
            let check_sender = check_sender.clone();

            workers.push(scope.spawn(move || {
                let mut worker = TargetWorker::new(source, target_index, target_config, environment, cancellation);
                let check_result = worker.check_target();

                // A send fails only if the main thread has stopped waiting for the checks.
                let _ = check_sender.send(check_result.clone());
                check_result?;
                worker.deliver_batches()
            }));
        }
    }
    workers
}

/// Accepts messages until `shutdown` is cancelled, the last source ends, or one of `workers` fails.
fn ingest_messages(
    config: &ListenerConfig,
    sources: &Arc<[MessageSource]>,
    workers: &[WorkerHandle<'_>],
    shutdown: &CancellationToken,
) -> Result<()> {
    let has_http_source = sources.iter().any(|source| source.token.is_some());
    let has_broadcast = sources.iter().any(|source| source.broadcast.is_some());
    let server = if has_http_source || has_broadcast {
        Some(HttpServer::start_server(config, build_router(Arc::clone(sources), config.max_body_bytes))?)
    } else {
        None
    };

    // This thread is not scoped, because a blocking read of standard input cannot be interrupted.
    let mut stdin_thread = sources.iter().position(|source| source.token.is_none()).map(|source_index| {
        let sources = Arc::clone(sources);
        let max_line_bytes = config.max_body_bytes;
        thread::spawn(move || ingest_standard_input(&sources[source_index], max_line_bytes))
    });

    // While the logs are open, a worker finishes only with an error.
    let has_failed_worker = || workers.iter().any(WorkerHandle::is_finished);

    let mut result = Ok(());
    while result.is_ok() && (has_http_source || stdin_thread.is_some()) && !has_failed_worker() {
        if shutdown.sleep(POLL_INTERVAL).is_err() {
            break;
        }
        if let Some(finished_thread) = stdin_thread.take_if(|thread| thread.is_finished()) {
            result = finished_thread.join().unwrap_or_else(|panic| resume_unwind(panic));
        }
    }
    if result.is_ok() && has_failed_worker() {
        // `join_workers` replaces this error with that of the worker.
        result = Err(Error::new_cancelled());
    }

    if let Some(server) = server {
        server.stop_accepting();
        for broadcast in sources.iter().filter_map(|source| source.broadcast.as_ref()) {
            broadcast.close();
        }
        server.wait_for_connections();
    }
    result
}

/// Joins `workers`, and returns the first error of `ingest_result` and the workers that is not a cancellation.
///
/// If all errors are cancellations, the drain timeout has expired.
fn join_workers(workers: Vec<WorkerHandle<'_>>, ingest_result: Result<()>) -> Result<()> {
    let mut errors = Vec::from_iter(ingest_result.err());
    for worker in workers {
        if let Err(error) = worker.join().unwrap_or_else(|panic| resume_unwind(panic)) {
            errors.push(error);
        }
    }
    if errors.is_empty() {
        return Ok(());
    }

    if let Some(error) = errors.into_iter().find(|error| error.kind() != ErrorKind::Cancelled) {
        return Err(error);
    }
    Err(Error::new(ErrorKind::Transient, "a target still has undelivered messages after drain-timeout")
        .with_hint("The messages remain in the log, and are delivered when the listener is restarted."))
}
