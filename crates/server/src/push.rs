//! What a client is sent without asking: messages, invalidations and MONITOR's lines.
//!
//! A push always goes through the mailbox of the client's worker, which reads it between two of
//! the client's commands. So it can neither split a reply nor overtake an earlier one.

use std::sync::Arc;

use foldhash::HashSet;
use net::ConnId;
use resp::Reply;
use smallvec::SmallVec;

use crate::client::Client;
use crate::connection::{Connection, Modes};
use crate::shared::Shared;
use crate::worker::Mail;

pub enum Frame {
    /// A message's items, encoded. Only the header in front of them depends on the protocol.
    Message {
        items: usize,
        bytes: Vec<u8>,
    },
    /// No keys means all of them.
    Invalidation {
        keys: Option<Vec<Vec<u8>>>,
        redirected: bool,
    },
    RedirectBroken(u64),
    MonitorLine(Vec<u8>),
}

impl Frame {
    pub fn message(items: &[&[u8]]) -> Arc<Self> {
        let output = Vec::with_capacity(items.iter().map(|item| item.len() + 16).sum()).into();
        let mut reply = Reply { output, ..Reply::default() };
        items.iter().for_each(|item| _ = reply.bulk(item));
        Arc::new(Self::Message { items: items.len(), bytes: reply.output.into_vec() })
    }

    pub fn write(&self, conn: &Connection, reply: &mut Reply) {
        match self {
            Self::Message { items, bytes } => {
                reply.push(*items);
                reply.raw(bytes);
            }
            Self::Invalidation { keys, redirected } => {
                if reply.is_resp3() {
                    reply.push(2);
                    reply.bulk("invalidate");
                } else if *redirected && conn.modes.contains(Modes::SUBSCRIBED) {
                    reply.push(3);
                    reply.bulk("message");
                    reply.bulk("__redis__:invalidate");
                } else {
                    return;
                }
                match keys {
                    Some(keys) => reply.bulks(keys),
                    None => reply.null(),
                };
            }
            Self::RedirectBroken(id) if reply.is_resp3() => {
                reply.push(2);
                reply.bulk("tracking-redir-broken");
                reply.count(*id as usize);
            }
            Self::MonitorLine(line) if conn.modes.contains(Modes::MONITORING) => {
                _ = reply.simple(line)
            }
            Self::RedirectBroken(_) | Self::MonitorLine(_) => {}
        }
    }
}

/// A frame on its way to some of one worker's connections.
pub struct Push {
    pub frame: Arc<Frame>,
    pub to: Recipients,
    /// Those that have had it ahead of their turn.
    pub served: SmallVec<[ConnId; 1]>,
}

pub enum Recipients {
    One(ConnId),
    Many(Arc<HashSet<ConnId>>),
}

impl Recipients {
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::One(one), Self::One(other)) => one == other,
            (Self::Many(one), Self::Many(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }
}

impl Push {
    pub fn is_due_to(&self, id: ConnId) -> bool {
        let named = match &self.to {
            Recipients::One(only) => *only == id,
            Recipients::Many(all) => all.contains(&id),
        };
        named && !self.served.contains(&id)
    }
}

/// Clients grouped by worker, so that a push to all of them costs one mail for each worker.
#[derive(Default)]
pub struct Audience {
    groups: SmallVec<[(usize, Arc<HashSet<ConnId>>); 1]>,
}

impl Audience {
    pub fn len(&self) -> usize {
        self.groups.iter().map(|(_, group)| group.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn add(&mut self, client: &Client) {
        match self.groups.iter_mut().find(|(worker, _)| *worker == client.worker) {
            Some((_, group)) => _ = Arc::make_mut(group).insert(client.conn),
            None => self.groups.push((client.worker, Arc::new(HashSet::from_iter([client.conn])))),
        }
    }

    pub fn remove(&mut self, client: &Client) {
        self.groups.retain(|(worker, group)| {
            if *worker == client.worker {
                Arc::make_mut(group).remove(&client.conn);
            }
            !group.is_empty()
        });
    }

    /// Returns how many will get it.
    pub fn tell(&self, shared: &Shared, frame: &Arc<Frame>) -> usize {
        for (worker, group) in &self.groups {
            shared.post_push(*worker, frame.clone(), Recipients::Many(group.clone()));
        }
        self.len()
    }
}

impl Shared {
    pub fn push(&self, client: &Client, frame: Frame) {
        self.post_push(client.worker, Arc::new(frame), Recipients::One(client.conn));
    }

    pub fn post_push(&self, worker: usize, frame: Arc<Frame>, to: Recipients) {
        self.workers[worker].mailbox.post(Mail::Push(Push { frame, to, served: SmallVec::new() }));
    }
}
