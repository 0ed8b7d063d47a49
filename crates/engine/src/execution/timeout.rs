//! Cancels a job that exceeds its `--timeout`.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    time::Duration,
};

use tdferry_core::{CancellationToken, Error, ErrorKind, Result};

use super::pipeline::run_concurrently;

/// The interval between cancellations of an expired job. A query that is about to start can miss one request.
const CANCEL_INTERVAL: Duration = Duration::from_millis(200);

/// Runs `job`, and cancels `cancellation` if `timeout` expires first.
///
/// The job's error is then replaced by one that names the timeout, unless the outcome of its commit is unknown.
pub fn run_with_timeout<T>(
    timeout: Option<Duration>,
    cancellation: &CancellationToken,
    job: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Some(timeout) = timeout else {
        return job();
    };

    let (running_sender, running_receiver) = mpsc::channel();
    let (has_expired, result) = run_concurrently(
        move || cancel_after_timeout(timeout, &running_receiver, cancellation),
        move || {
            let _running_sender = running_sender;
            job()
        },
    );

    match result {
        Err(error) if has_expired && error.kind() != ErrorKind::InDoubt => {
            let timeout = humantime::format_duration(timeout);
            Err(Error::new_failed(format!("the job exceeded its --timeout of {timeout}, and was stopped"))
                .with_hint("Increase --timeout or --num-mappers."))
        }
        result => result,
    }
}

/// Blocks until the sender of `running_receiver` is dropped. Returns true if `timeout` expired first.
fn cancel_after_timeout(timeout: Duration, running_receiver: &Receiver<()>, cancellation: &CancellationToken) -> bool {
    let is_running_after = |duration| running_receiver.recv_timeout(duration) == Err(RecvTimeoutError::Timeout);
    if !is_running_after(timeout) {
        return false;
    }

    cancellation.cancel();
    while is_running_after(CANCEL_INTERVAL) {
        cancellation.cancel();
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expired_job_is_cancelled_and_fails() {
        let cancellation = CancellationToken::default();

        let result = run_with_timeout(Some(Duration::ZERO), &cancellation, || cancellation.sleep(Duration::MAX));

        assert_eq!(result.unwrap_err().kind(), ErrorKind::Failed);
    }

    #[test]
    fn unknown_outcome_is_not_reported_as_a_timeout() {
        let cancellation = CancellationToken::default();
        let job = || cancellation.sleep(Duration::MAX).map_err(|error| error.with_kind(ErrorKind::InDoubt));

        let result = run_with_timeout(Some(Duration::ZERO), &cancellation, job);

        assert_eq!(result.unwrap_err().kind(), ErrorKind::InDoubt);
    }
}
