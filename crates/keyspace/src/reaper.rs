//! Frees large values off the request path.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use collections::heap;
use parking_lot::{Condvar, Mutex, MutexGuard};

#[derive(Default)]
pub(crate) struct Reaper {
    state: Mutex<State>,
    work: Condvar,
    /// Memory that is as good as free, so eviction need not find it again.
    pending_bytes: AtomicUsize,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Garbage>,
    pending_values: usize,
    freed_values: u64,
    stopped: bool,
}

pub(crate) struct Garbage {
    pub data: Box<dyn Send>,
    pub values: usize,
    pub bytes: usize,
}

impl Reaper {
    pub fn hand_over(&self, garbage: Garbage) {
        self.pending_bytes.fetch_add(garbage.bytes, Relaxed);
        let mut state = self.state.lock();
        state.pending_values += garbage.values;
        state.queue.push_back(garbage);
        self.work.notify_one();
    }

    #[inline]
    pub fn pending_bytes(&self) -> usize {
        self.pending_bytes.load(Relaxed)
    }

    pub fn progress(&self) -> (usize, u64) {
        let state = self.state.lock();
        (state.pending_values, state.freed_values)
    }

    pub fn reset_total(&self) {
        self.state.lock().freed_values = 0;
    }

    pub fn run(&self) {
        let mut state = self.state.lock();
        while !state.stopped {
            let Some(Garbage { data, values, bytes }) = state.queue.pop_front() else {
                self.work.wait(&mut state);
                continue;
            };
            MutexGuard::unlocked(&mut state, || {
                drop(data);
                heap::release_thread_cache();
            });
            self.pending_bytes.fetch_sub(bytes, Relaxed);
            state.pending_values -= values;
            state.freed_values += values as u64;
        }
    }

    pub fn stop(&self) {
        self.state.lock().stopped = true;
        self.work.notify_one();
    }
}
