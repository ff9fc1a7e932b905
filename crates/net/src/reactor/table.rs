//! The state of a reactor's connections.

use socket2::Socket;

use crate::id::{ConnId, Source};
use crate::outbox::Outbox;
use crate::tls::Session;

pub(super) struct Conn {
    pub socket: Socket,
    pub reading: Reading,
    pub writing: Writing,
    pub paused: bool,
    /// The input's end is known to follow what the socket holds.
    pub hung_up: bool,
    /// How many more small reads it takes to count as a light sender again.
    pub bulk_reads: u8,
    pub wants_drained: bool,
    /// The owner has closed it, and hears no more of it.
    pub closing: bool,
    /// Bytes for the wire. Never empty.
    pub outbox: Option<Box<Outbox>>,
    pub tls: Option<Box<Session>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    /// The driver delivers bytes as they arrive.
    Streaming,
    /// The stream was asked to end. Reading before it has would reorder the input.
    Stopping,
    /// The driver will say when the socket is readable.
    Waiting,
    /// A `ReadTurn` is on its way.
    Queued,
    /// Paused, with nothing on its way.
    Stopped,
    Ended,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Writing {
    Idle,
    /// Listed for the next exchange.
    Due,
    /// The driver will say when the socket is writable.
    Blocked,
    Failed,
}

impl Conn {
    pub fn new(socket: Socket, tls: Option<Box<Session>>) -> Self {
        Self {
            socket,
            reading: Reading::Stopped,
            writing: Writing::Idle,
            paused: false,
            hung_up: false,
            bulk_reads: 0,
            wants_drained: false,
            closing: false,
            outbox: None,
            tls,
        }
    }

    #[inline]
    pub fn unsent(&self) -> usize {
        let len = |outbox: &Option<Box<Outbox>>| outbox.as_ref().map_or(0, |outbox| outbox.len());
        len(&self.outbox) + self.tls.as_ref().map_or(0, |session| len(&session.plaintext))
    }
}

#[derive(Default)]
pub(super) struct ConnTable {
    slots: Vec<Slot>,
    vacant: Vec<u32>,
}

struct Slot {
    generation: u32,
    conn: Option<Conn>,
}

impl ConnTable {
    pub fn insert(&mut self, conn: Conn) -> ConnId {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Slot { generation: 0, conn: None });
            self.slots.len() as u32 - 1
        });
        let slot = &mut self.slots[index as usize];
        slot.generation = slot.generation % Source::LAST_GENERATION + 1;
        slot.conn = Some(conn);
        ConnId { index, generation: slot.generation }
    }

    #[inline]
    pub fn get(&self, id: ConnId) -> Option<&Conn> {
        self.slots.get(id.index()).filter(|slot| slot.generation == id.generation)?.conn.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, id: ConnId) -> Option<&mut Conn> {
        self.slot(id)?.as_mut()
    }

    pub fn remove(&mut self, id: ConnId) -> Option<Conn> {
        let conn = self.slot(id)?.take()?;
        self.vacant.push(id.index);
        Some(conn)
    }

    #[inline]
    fn slot(&mut self, id: ConnId) -> Option<&mut Option<Conn>> {
        let slot = self.slots.get_mut(id.index())?;
        (slot.generation == id.generation).then_some(&mut slot.conn)
    }
}
