//! Handles a turn's events in order, with the requests of the next few connections parsed early.
//! So one connection's memory is loaded while another's commands run, even without pipelining.

use arrayvec::ArrayVec;
use net::{Chunk, ConnId, Event};
use resp::RequestParser;

use super::Worker;
use super::agenda::{Agenda, Batch};
use crate::connection::Modes;

const MOST_CONNECTIONS: usize = 64;

impl Worker {
    pub(super) fn handle_events(&mut self) {
        while self.reactor.has_events() {
            if self.reactor.arrivals().nth(1).is_some() {
                self.handle_foreseen();
            } else if let Some(event) = self.next_event() {
                self.handle(event, None);
            }
        }
    }

    fn next_event(&mut self) -> Option<Event> {
        let event = self.reactor.next_event()?;
        // What another thread did before this input was sent must be seen to come first.
        self.read_mail();
        Some(event)
    }

    /// The events stay with the reactor meanwhile, where a turn taken under a busy script finds them.
    #[inline(never)]
    fn handle_foreseen(&mut self) {
        let mut chunks = ArrayVec::<(ConnId, Chunk), MOST_CONNECTIONS>::new();
        // More would not fit the agenda.
        let mut room: usize = 16 * 1024;
        for (id, chunk) in self.reactor.arrivals().take(MOST_CONNECTIONS) {
            chunks.push((id, chunk.clone()));
            let Some(left) = room.checked_sub(chunk.len()) else { break };
            room = left;
        }
        let mut agenda = Agenda::new(self.spare_args.pop().unwrap_or_default());
        let mut batches = ArrayVec::<Option<Batch>, MOST_CONNECTIONS>::new();
        for (id, chunk) in &chunks {
            // A stranger's input is parsed under limits that an earlier chunk of it may lift.
            let conn = self.connection_at(id.index()).filter(|conn| {
                conn.is_ready()
                    && conn.input.bytes.is_empty()
                    && !conn.modes.contains(Modes::STRANGER)
            });
            batches.push(
                conn.map(|conn| {
                    self.parse_batch(conn, RequestParser::default(), chunk, &mut agenda)
                }),
            );
            if agenda.is_half_full() {
                break;
            }
        }
        for ((_, chunk), batch) in chunks.iter().zip(&mut batches) {
            let Some(event) = self.next_event() else { break };
            let is_expected = matches!(&event, Event::Received { data, .. } if data.is(chunk));
            self.handle(
                event,
                batch.take().filter(|_| is_expected).map(|batch| (&mut agenda, batch)),
            );
            if !is_expected {
                break;
            }
        }
        self.spare_args.push(agenda.take_args());
    }
}
