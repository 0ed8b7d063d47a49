//! Retries operations that fail with a transient error.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::{
    cancellation::CancellationToken,
    error::{ErrorKind, Result},
};

const MIN_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(60);
const DELAY_FACTOR: f32 = 4.0;

/// Calls `run_attempt` with the attempt number, from 1, and retries it up to `max_retries` times with exponential
/// backoff while it fails with [`ErrorKind::Transient`].
///
/// Once `cancellation` is cancelled, any error other than [`ErrorKind::InDoubt`] is reported as
/// [`ErrorKind::Cancelled`], because interrupting a query makes that query fail.
pub fn retry_transient_errors<T>(
    max_retries: usize,
    cancellation: &CancellationToken,
    mut run_attempt: impl FnMut(usize) -> Result<T>,
) -> Result<T> {
    let mut delays = ExponentialBuilder::new()
        .with_min_delay(MIN_DELAY)
        .with_max_delay(MAX_DELAY)
        .with_factor(DELAY_FACTOR)
        .with_max_times(max_retries)
        .with_jitter()
        .build();

    let mut attempt_number = 1;
    loop {
        let error = match run_attempt(attempt_number) {
            Ok(value) => return Ok(value),
            Err(error) if error.kind() == ErrorKind::InDoubt => return Err(error),
            Err(error) => error,
        };
        cancellation.check_cancelled()?;

        if error.kind() != ErrorKind::Transient {
            return Err(error);
        }
        let Some(delay) = delays.next() else {
            return Err(error);
        };

        tracing::warn!("Retrying in {:.1} s: {}", delay.as_secs_f64(), error.message());
        cancellation.sleep(delay)?;
        attempt_number += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    fn count_attempts(kind: ErrorKind, cancellation: &CancellationToken) -> (usize, ErrorKind) {
        let mut attempt_count = 0;
        let result: Result<()> = retry_transient_errors(1, cancellation, |attempt_number| {
            attempt_count = attempt_number;
            Err(Error::new(kind, "injected fault"))
        });

        (attempt_count, result.unwrap_err().kind())
    }

    #[test]
    fn only_transient_errors_are_retried() {
        let cancellation = CancellationToken::default();

        assert_eq!(count_attempts(ErrorKind::Transient, &cancellation), (2, ErrorKind::Transient));
        assert_eq!(count_attempts(ErrorKind::Failed, &cancellation), (1, ErrorKind::Failed));
    }

    #[test]
    fn cancellation_replaces_every_error_except_an_unknown_outcome() {
        let cancellation = CancellationToken::default();
        cancellation.cancel();

        assert_eq!(count_attempts(ErrorKind::Transient, &cancellation), (1, ErrorKind::Cancelled));
        assert_eq!(count_attempts(ErrorKind::InDoubt, &cancellation), (1, ErrorKind::InDoubt));
    }
}
