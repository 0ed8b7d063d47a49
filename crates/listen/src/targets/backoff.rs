//! The backoff between retries of a target's operation.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tdferry_core::ErrorKind;

const MIN_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(10);
const DELAY_FACTOR: f32 = 2.0;

/// The delay after an error that an operator must correct.
const PERMANENT_ERROR_DELAY: Duration = Duration::from_secs(60);

/// An unlimited sequence of retry delays.
pub struct RetryBackoff {
    delays: ExponentialBackoff,
    is_first_failure: bool,
}

impl RetryBackoff {
    /// Creates the sequence for an operation that has not failed yet.
    pub fn new() -> Self {
        let delays = ExponentialBuilder::new()
            .with_min_delay(MIN_DELAY)
            .with_max_delay(MAX_DELAY)
            .with_factor(DELAY_FACTOR)
            .without_max_times()
            .build();

        Self { delays, is_first_failure: true }
    }

    /// Returns the delay after a failure with `error_kind`.
    pub fn next_delay(&mut self, error_kind: ErrorKind) -> Duration {
        let delay = self.delays.next().unwrap_or(MAX_DELAY);
        let is_first_failure = std::mem::replace(&mut self.is_first_failure, false);

        // The first failure always uses a short delay, because its cause may be a table that has just been altered.
        if matches!(error_kind, ErrorKind::Failed | ErrorKind::Usage) && !is_first_failure {
            return PERMANENT_ERROR_DELAY;
        }

        // `backon` multiplies in `f32`, and the rounding error would appear in the log.
        Duration::from_millis((delay.as_secs_f64() * 1000.0).round() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delay_after_transient_errors_doubles_up_to_the_maximum() {
        let mut backoff = RetryBackoff::new();

        for expected_millis in [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000] {
            assert_eq!(backoff.next_delay(ErrorKind::Transient), Duration::from_millis(expected_millis));
        }
    }

    #[test]
    fn permanent_error_has_the_long_delay_unless_it_is_the_first_failure() {
        let mut backoff = RetryBackoff::new();

        assert_eq!(backoff.next_delay(ErrorKind::Failed), MIN_DELAY);
        assert_eq!(backoff.next_delay(ErrorKind::Failed), PERMANENT_ERROR_DELAY);
        assert_eq!(backoff.next_delay(ErrorKind::Transient), 4 * MIN_DELAY);
    }
}
