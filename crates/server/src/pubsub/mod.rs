//! Channels, patterns and sharded channels. A message is posted to every worker under one mutex,
//! so all subscribers see messages in one order.

mod handlers;
mod notifications;

use foldhash::{HashMap, HashSet};
pub use handlers::{HANDLERS, confirm};
use parking_lot::Mutex;
use topology::cluster::SlotSet;

use crate::client::Client;
use crate::connection::{Connection, Modes};
use crate::push::{Audience, Frame};
use crate::shared::Shared;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

type Audiences = HashMap<Vec<u8>, Audience>;

#[derive(Default)]
pub struct PubSub(Mutex<[Audiences; 3]>);

/// What one connection is subscribed to.
#[derive(Default)]
pub struct Subscriptions {
    names: [HashSet<Vec<u8>>; 3],
    pub bytes: usize,
}

impl Subscriptions {
    pub fn of(&self, topic: Topic) -> &HashSet<Vec<u8>> {
        &self.names[topic as usize]
    }

    /// The count that replies to (un)subscribing carry. Sharded channels are counted apart.
    fn reported_count(&self, topic: Topic) -> usize {
        match topic {
            Topic::ShardChannel => self.of(topic).len(),
            _ => self.of(Topic::Channel).len() + self.of(Topic::Pattern).len(),
        }
    }
}

impl PubSub {
    /// How many channels or patterns have subscribers.
    pub fn count(&self, topic: Topic) -> usize {
        self.0.lock()[topic as usize].len()
    }

    fn subscribe(&self, conn: &mut Connection, topic: Topic, name: &[u8]) -> usize {
        let own = conn.subscriptions.get_or_insert_default();
        if own.names[topic as usize].insert(name.to_vec()) {
            own.bytes += size_of::<Vec<u8>>() + name.len();
            self.0.lock()[topic as usize].entry(name.to_vec()).or_default().add(&conn.client);
        }
        conn.modes.insert(Modes::SUBSCRIBED);
        own.reported_count(topic)
    }

    fn unsubscribe(&self, conn: &mut Connection, topic: Topic, name: &[u8]) -> usize {
        let Some(own) = &mut conn.subscriptions else { return 0 };
        if own.names[topic as usize].remove(name) {
            own.bytes -= size_of::<Vec<u8>>() + name.len();
            self.leave(&conn.client, topic, name);
        }
        let count = own.reported_count(topic);
        if own.names.iter().all(HashSet::is_empty) {
            conn.subscriptions = None;
            conn.modes.remove(Modes::SUBSCRIBED);
        }
        count
    }

    pub fn unsubscribe_all(&self, conn: &mut Connection) {
        let Some(own) = conn.subscriptions.take() else { return };
        conn.modes.remove(Modes::SUBSCRIBED);
        for topic in [Topic::Channel, Topic::Pattern, Topic::ShardChannel] {
            own.of(topic).iter().for_each(|name| self.leave(&conn.client, topic, name));
        }
    }

    fn leave(&self, client: &Client, topic: Topic, name: &[u8]) {
        let audiences = &mut self.0.lock()[topic as usize];
        if let Some(audience) = audiences.get_mut(name) {
            audience.remove(client);
            if audience.is_empty() {
                audiences.remove(name);
            }
        }
    }
}

impl Shared {
    /// Unsubscribes everyone from the sharded channels of some slots, and tells them.
    pub fn end_shard_subscriptions(&self, slots: &SlotSet) {
        let slots = slots.clone();
        self.ask_all(move |worker| {
            let subscribers = worker.connections().filter(|conn| conn.subscriptions.is_some());
            for id in Vec::from_iter(subscribers.map(|conn| conn.id)) {
                worker.with_connection(id, |worker, conn| {
                    handlers::leave_slots(worker, conn, &slots)
                });
            }
        });
    }

    /// Returns how many subscriptions it reached.
    pub fn publish(&self, channel: &[u8], payload: &[u8]) -> usize {
        let all = self.pubsub.0.lock();
        let mut reached = all[Topic::Channel as usize].get(channel).map_or(0, |audience| {
            audience.tell(self, &Frame::message(&[b"message", channel, payload]))
        });
        for (pattern, audience) in &all[Topic::Pattern as usize] {
            if spec::glob::matches(pattern, channel, false) {
                reached +=
                    audience.tell(self, &Frame::message(&[b"pmessage", pattern, channel, payload]));
            }
        }
        reached
    }

    pub fn publish_to_shard(&self, channel: &[u8], payload: &[u8]) -> usize {
        let all = self.pubsub.0.lock();
        let audience = all[Topic::ShardChannel as usize].get(channel);
        audience.map_or(0, |audience| {
            audience.tell(self, &Frame::message(&[b"smessage", channel, payload]))
        })
    }
}
