//! Cooperative cancellation of a job from another thread.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result};

/// An operation that blocks in foreign code, and that another thread can interrupt.
pub trait Interruptible: Send + Sync {
    /// Interrupts the operation if it is running. May be called any number of times.
    fn interrupt(&self);
}

/// Signals to all threads of a job that they must stop. Clones share one state.
#[derive(Clone, Default)]
pub struct CancellationToken(Arc<TokenState>);

#[derive(Default)]
struct TokenState {
    is_cancelled: AtomicBool,
    subscribers: Mutex<Vec<Weak<dyn Interruptible>>>,
    cancelled_condition: Condvar,
}

impl Interruptible for TokenState {
    fn interrupt(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);

        // `interrupt` may block on network I/O, so the subscribers are called outside the lock.
        let subscribers: Vec<_> = self.subscribers.lock().iter().filter_map(Weak::upgrade).collect();
        self.cancelled_condition.notify_all();

        for subscriber in subscribers {
            subscriber.interrupt();
        }
    }
}

impl CancellationToken {
    /// Cancels this token and its children, and interrupts their subscribers.
    ///
    /// Call this method repeatedly until the job has stopped: an operation that was about to start can miss one call.
    pub fn cancel(&self) {
        self.0.interrupt();
    }

    /// Returns a child token that is cancelled together with `self`, and that can also be cancelled independently.
    #[must_use]
    pub fn create_child(&self) -> Self {
        let child = Self::default();
        self.subscribe(&child.0);

        if self.is_cancelled() {
            child.cancel();
        }
        child
    }

    /// Interrupts `subscriber` at each call of [`Self::cancel`], until its last `Arc` is dropped.
    pub fn subscribe(&self, subscriber: &Arc<impl Interruptible + 'static>) {
        let weak_subscriber = Arc::downgrade(subscriber);
        let mut subscribers = self.0.subscribers.lock();

        subscribers.retain(|existing| existing.strong_count() > 0);
        subscribers.push(weak_subscriber);
    }

    /// Returns true once the token has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::SeqCst)
    }

    /// Returns a [`Cancelled`](crate::ErrorKind::Cancelled) error once the token has been cancelled.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.is_cancelled() {
            return Err(Error::new_cancelled());
        }
        Ok(())
    }

    /// Sleeps for `duration`. Returns early, with an error, if the token is cancelled.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let mut guard = self.0.subscribers.lock();
        self.0.cancelled_condition.wait_while_for(&mut guard, |_| !self.is_cancelled(), duration);

        self.check_cancelled()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cancellation_propagates_to_children_but_not_to_the_parent() {
        let parent = CancellationToken::default();
        let first_child = parent.create_child();
        let second_child = parent.create_child();

        first_child.cancel();
        assert!(!parent.is_cancelled());
        assert!(!second_child.is_cancelled());

        parent.cancel();
        assert!(second_child.is_cancelled());
        assert!(parent.create_child().is_cancelled());
    }

    #[test]
    fn sleep_returns_an_error_when_another_thread_cancels() {
        let token = CancellationToken::default();

        std::thread::scope(|scope| {
            scope.spawn(|| token.cancel());
            assert!(token.sleep(Duration::MAX).is_err());
        });
    }
}
