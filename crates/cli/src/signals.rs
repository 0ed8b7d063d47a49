//! Converts termination signals into the cancellation of the job.

use std::{thread, time::Duration};

use signal_hook::{
    consts::{SIGINT, SIGTERM, SIGXFSZ},
    iterator::Signals,
};
use tdferry_core::{CancellationToken, Result};

/// The interval at which the cancellation is repeated, so that it also interrupts statements that start later.
const CANCELLATION_INTERVAL: Duration = Duration::from_millis(200);

/// The time after the first signal in which further signals are duplicates: some supervisors signal a process and then
/// its group.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(200);

/// Returns a token that SIGINT or SIGTERM cancels, after which the job cleans up.
///
/// A further SIGINT exits immediately, and the next run performs the cleanup.
pub fn install_signal_handlers() -> Result<CancellationToken> {
    // Handling SIGXFSZ turns an exceeded file size limit into an ordinary write error.
    let signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    let cancellation = CancellationToken::default();

    let handler_cancellation = cancellation.clone();
    thread::spawn(move || handle_signals(signals, handler_cancellation));

    Ok(cancellation)
}

fn handle_signals(mut signals: Signals, cancellation: CancellationToken) {
    signals.forever().find(|&signal| signal != SIGXFSZ);
    tracing::warn!("Cancelling the job and cleaning up. Press Ctrl-C again to exit immediately.");

    thread::spawn(move || {
        loop {
            cancellation.cancel();
            thread::sleep(CANCELLATION_INTERVAL);
        }
    });

    thread::sleep(DUPLICATE_SIGNAL_WINDOW);
    for _duplicate_signal in signals.pending() {}

    signals.forever().find(|&signal| signal == SIGINT);
    signal_hook::low_level::exit(1);
}
