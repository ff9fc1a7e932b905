//! How other threads reach an event loop.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use parking_lot::Mutex;

use crate::driver::Waker;

/// Messages for one reactor's thread. `Reactor::poll` does not sleep while any are waiting.
pub struct Mailbox<M> {
    messages: Mutex<Vec<M>>,
    pub(crate) bell: Arc<Bell>,
}

impl<M> Mailbox<M> {
    pub fn new() -> Self {
        Self { messages: Mutex::default(), bell: Arc::default() }
    }

    /// Leaves a message. It costs a system call only if the loop may be asleep.
    pub fn post(&self, message: M) {
        self.messages.lock().push(message);
        self.bell.ring();
    }

    /// Whether `take` may find anything. It is one load.
    #[inline]
    pub fn has_mail(&self) -> bool {
        self.bell.rung.load(Acquire)
    }

    /// Moves the waiting messages to the end of `into`, oldest first.
    #[inline]
    pub fn take(&self, into: &mut Vec<M>) {
        if self.has_mail() {
            // Cleared first, so that a message posted meanwhile rings again.
            self.bell.rung.store(false, SeqCst);
            into.append(&mut self.messages.lock());
        }
    }
}

impl<M> Default for Mailbox<M> {
    fn default() -> Self {
        Self::new()
    }
}

/// Each side sets its own flag and then reads the other's, so at least one sees both:
/// either the loop stays awake or the poster wakes it.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Bell {
    rung: AtomicBool,
    asleep: AtomicBool,
    waker: Mutex<Option<Waker>>,
}

impl Bell {
    pub fn connect(&self, waker: Waker) {
        *self.waker.lock() = Some(waker);
    }

    fn ring(&self) {
        self.rung.store(true, SeqCst);
        if self.asleep.load(SeqCst)
            && self.asleep.swap(false, SeqCst)
            && let Some(wake) = &*self.waker.lock()
        {
            wake();
        }
    }

    /// Announces that the loop is about to sleep, and returns whether it may.
    pub fn try_sleep(&self) -> bool {
        self.asleep.store(true, SeqCst);
        !self.rung.load(SeqCst)
    }

    pub fn mark_awake(&self) {
        self.asleep.store(false, Relaxed);
    }
}
