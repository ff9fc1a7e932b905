//! Listeners.
//!
//! Both backends wait for readiness and then call `accept`. io_uring's multishot accept gives no
//! peer address, keeps the open-files limit from when it was armed, and drops connections that it
//! has accepted when it is cancelled.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use super::{Event, Reactor};
use crate::driver::Notice;
use crate::id::{ListenerId, Source};
use crate::socket::Listener;

const ACCEPTS_PER_TURN: u32 = 128;
const RETRY_AFTER: Duration = Duration::from_millis(50);

pub(super) struct Listening {
    id: ListenerId,
    listener: Listener,
    state: State,
    registered: bool,
    accepted_this_turn: u32,
    /// Keeps a lasting failure to one line in the log.
    failure_logged: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    /// A `ReadTurn` is on its way.
    Queued,
    /// Out of descriptors or memory. The socket stays readable, so waiting on it would spin.
    Resting,
    /// By `Listener::stop`.
    Stopped,
}

impl Reactor {
    /// Starts accepting connections from `listener`.
    pub fn listen(&mut self, listener: Listener) -> ListenerId {
        let id = ListenerId(self.listeners_made);
        self.listeners_made = self.listeners_made.wrapping_add(1);
        self.listeners.push(Listening {
            id,
            listener,
            state: State::Queued,
            registered: false,
            accepted_this_turn: 0,
            failure_logged: false,
        });
        self.next_turn.push(Notice::ReadTurn(Source::Listener(id)));
        id
    }

    /// Drops a listener. If no other handle to it is left, its address is free when this returns.
    pub fn unlisten(&mut self, id: ListenerId) {
        let Some(position) = self.listeners.iter().position(|entry| entry.id == id) else { return };
        let Listening { listener, .. } = self.listeners.swap_remove(position);
        self.driver.deregister(Source::Listener(id), listener.raw_fd());
        // Queued requests must not outlive the descriptor. The next poll reports any error.
        let _ = self.driver.exchange(&mut [], Some(Duration::ZERO), &mut self.notices);
    }

    pub(super) fn handle_caller(&mut self, id: ListenerId) -> Option<Event> {
        self.listeners.iter().find(|entry| entry.id == id && entry.state == State::Waiting)?;
        self.accept(id)
    }

    pub(super) fn accept(&mut self, id: ListenerId) -> Option<Event> {
        let entry = self.listeners.iter_mut().find(|entry| entry.id == id)?;
        let (source, fd) = (Source::Listener(id), entry.listener.raw_fd());
        let registered = if entry.registered { Ok(()) } else { self.driver.register(source, fd) };
        entry.registered = registered.is_ok();

        let stream = match registered.and_then(|()| entry.listener.accept()) {
            Ok(stream) => Some(stream),
            Err(error) if concerns_one_caller(&error) => None,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                (entry.state, entry.accepted_this_turn) = (State::Waiting, 0);
                entry.failure_logged = false;
                self.driver.await_readable(source, fd);
                return None;
            }
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                entry.state = State::Stopped;
                return None;
            }
            Err(error) => {
                if !std::mem::replace(&mut entry.failure_logged, true) {
                    tracing::warn!("Cannot accept on {}: {error}", entry.listener.local_address());
                }
                entry.state = State::Resting;
                self.accept_retry.get_or_insert_with(|| Instant::now() + RETRY_AFTER);
                return None;
            }
        };
        entry.state = State::Queued;
        entry.accepted_this_turn = (entry.accepted_this_turn + 1) % ACCEPTS_PER_TURN;
        if entry.accepted_this_turn == 0 {
            self.next_turn.push(Notice::ReadTurn(source));
        } else {
            self.notices.push_back(Notice::ReadTurn(source));
        }
        stream.map(|stream| Event::Accepted { listener: id, stream })
    }

    /// Wakes resting listeners if it is time, or else says when it will be.
    pub(super) fn retry_accepting(&mut self, now: Instant) -> Option<Instant> {
        if self.accept_retry.take_if(|retry| *retry <= now).is_some() {
            for entry in self.listeners.iter_mut().filter(|entry| entry.state == State::Resting) {
                entry.state = State::Queued;
                self.next_turn.push(Notice::ReadTurn(Source::Listener(entry.id)));
            }
        }
        self.accept_retry
    }
}

fn concerns_one_caller(error: &io::Error) -> bool {
    use ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted};
    matches!(error.kind(), ConnectionAborted | ConnectionReset | Interrupted)
}
