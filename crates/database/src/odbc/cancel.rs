//! Interrupts a running ODBC statement when its job is cancelled.

use std::sync::Arc;

use odbc_api::sys::{self, HStmt};
use parking_lot::Mutex;
use tdferry_core::{CancellationToken, Interruptible};

/// Calls `SQLCancel` on a statement handle until [`StatementCanceller::release_handle`] is called.
pub(super) struct StatementCanceller {
    handle: Mutex<Option<SendableHandle>>,
}

/// A statement handle that has not been freed.
struct SendableHandle(HStmt);

// SAFETY: the handle is only passed to SQLCancel, which ODBC defines for use from another thread.
unsafe impl Send for SendableHandle {}

impl StatementCanceller {
    /// Subscribes `handle` to `cancellation`. The caller must call [`Self::release_handle`] before it frees `handle`.
    pub(super) fn subscribe_to_token(handle: HStmt, cancellation: &CancellationToken) -> Arc<Self> {
        let canceller = Arc::new(Self { handle: Mutex::new(Some(SendableHandle(handle))) });
        cancellation.subscribe(&canceller);
        canceller
    }

    /// Waits for a running `SQLCancel` to return, and prevents further calls.
    pub(super) fn release_handle(&self) {
        *self.handle.lock() = None;
    }
}

impl Interruptible for StatementCanceller {
    fn interrupt(&self) {
        if let Some(handle) = &*self.handle.lock() {
            // SAFETY: `release_handle` clears the handle, under this lock, before the statement is freed.
            let _ = unsafe { sys::SQLCancel(handle.0) };
        }
    }
}
