//! What a connection shows of itself to other threads, and the line that CLIENT LIST makes of it.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use net::Address;
use resp::Protocol;
use spec::CommandId;

use crate::client::{Client, Profile};
use crate::connection::{Connection, Modes, State};
use crate::pubsub::Topic;
use crate::tracking::{Mode, redirect_of};
use crate::worker::Worker;

/// A copy that the worker makes whenever it has worked on the connection.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    pub modes: Modes,
    pub totals: Totals,
    pub is_held: bool,
    pub is_closing: bool,
    pub touches: bool,
    pub reads_replicas: bool,
    pub protocol: Protocol,
    pub database: u32,
    /// Channels, patterns and sharded channels.
    pub subscriptions: [usize; 3],
    pub queued_commands: usize,
    pub queued_bytes: usize,
    pub watched_keys: usize,
    pub input_bytes: usize,
    pub input_capacity: usize,
    pub unsent_bytes: usize,
    /// All that it holds, as `maxmemory-clients` counts it.
    pub memory: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub input_bytes: u64,
    pub output_bytes: u64,
    pub commands: u64,
    pub reads: u64,
    pub batches: u64,
    pub last_command: Option<CommandId>,
    /// Unix time in milliseconds.
    pub active_at: i64,
}

impl Worker {
    #[inline]
    pub fn publish_status(&mut self, conn: &Connection) {
        let mut status = Status {
            modes: conn.modes,
            totals: conn.totals,
            is_held: matches!(conn.state, State::Blocked(_) | State::Awaiting(_) | State::Paused),
            is_closing: matches!(conn.state, State::Closing),
            touches: conn.touches,
            reads_replicas: conn.reads_replicas,
            protocol: conn.protocol,
            database: conn.database,
            input_bytes: conn.input.len(),
            input_capacity: conn.input.bytes.capacity() + conn.input.long_bytes(),
            unsent_bytes: self.unsent(conn),
            ..Status::default()
        };
        status.memory = size_of::<Connection>() + size_of::<Client>();
        status.memory += status.input_capacity + status.unsent_bytes;
        if !conn.modes.is_empty() || conn.watching.is_some() {
            status.add_rare_parts(conn);
        }
        let before = std::mem::replace(&mut conn.client.profile.lock().status, status);
        let limit = self.db.config().maxmemory_clients.bytes(self.db.config().maxmemory) as usize;
        self.client_bytes = self.client_bytes + status.memory - before.memory;
        self.shared.workers[self.index].client_bytes.store(self.client_bytes, Relaxed);
        if limit != 0 && status.memory > before.memory {
            self.evict_clients(limit);
        }
    }

    /// Closes the clients that hold the most memory, until all together hold at most `limit`.
    #[inline(never)]
    pub fn evict_clients(&mut self, limit: usize) {
        let limit = limit.max(128 * 1024);
        if self.shared.client_bytes() <= limit {
            return;
        }
        let size = |client: std::sync::Arc<Client>| {
            let profile = client.profile.lock();
            let is_spared = profile.no_evict
                || profile.status.modes.intersects(Modes::REPLICA | Modes::PRIMARY);
            let memory = Some(profile.status.memory).filter(|_| !is_spared);
            drop(profile);
            Some((memory?, client))
        };
        let mut clients = Vec::from_iter(self.shared.clients.all().into_iter().filter_map(size));
        clients.sort_unstable_by_key(|(memory, _)| *memory);
        let mut total: usize = clients.iter().map(|(memory, _)| memory).sum();
        while total > limit
            && let Some((memory, client)) = clients.pop()
        {
            total -= memory;
            if self.shared.kill(&client) {
                tracing::info!(
                    "Evicting client id={} addr={}: it holds {memory} bytes",
                    client.id,
                    client.peer
                );
                self.stats.evicted_clients.add(1);
            }
        }
    }
}

impl Status {
    #[inline(never)]
    fn add_rare_parts(&mut self, conn: &Connection) {
        if let Some(own) = &conn.subscriptions {
            let topics = [Topic::Channel, Topic::Pattern, Topic::ShardChannel];
            self.subscriptions = topics.map(|topic| own.of(topic).len());
            self.memory += own.bytes;
        }
        if let Some(queued) = &conn.transaction {
            (self.queued_commands, self.queued_bytes) = (queued.len(), queued.bytes);
            self.memory += queued.bytes;
        }
        if let Some(watching) = &conn.watching {
            self.watched_keys = watching.len();
            self.memory += watching.bytes;
        }
        self.memory += conn.tracker.as_ref().map_or(0, |tracker| tracker.bytes);
    }
}

impl Client {
    /// The line of CLIENT LIST, without its ending.
    pub fn describe(&self, now: i64) -> Vec<u8> {
        let profile = self.profile.lock();
        let Status { totals, unsent_bytes: unsent, .. } = profile.status;
        let (status, [channels, patterns, shard_channels]) =
            (profile.status, profile.status.subscriptions);
        let queued =
            if status.modes.contains(Modes::IN_MULTI) { status.queued_commands as i64 } else { -1 };
        let mut line = Vec::new();
        write!(
            line,
            "id={} addr={} laddr={} fd={} name={} age={} idle={} flags={} db={} sub={channels} \
             psub={patterns} ssub={shard_channels} multi={queued} watch={} qbuf={} qbuf-free={} \
             argv-mem=0 multi-mem={} rbs=0 rbp=0 obl=0 oll=0 omem={unsent} omem-shared=0 \
             omem-unshared={unsent} tot-mem={} events={} cmd={} user={} redir={} resp={} lib-name={} \
             lib-ver={} io-thread={} tot-net-in={} tot-net-out={} tot-cmds={} read-events={} \
             avg-pipeline-len-sum={} avg-pipeline-len-cnt={}",
            self.id,
            self.peer,
            self.local,
            self.fd,
            profile.name,
            now / 1000 - self.connected_at / 1000,
            (now / 1000 - totals.active_at.max(self.connected_at) / 1000).max(0),
            self.flags(&profile),
            status.database,
            status.watched_keys,
            status.input_bytes,
            status.input_capacity - status.input_bytes,
            status.queued_bytes,
            status.memory,
            if unsent > 0 { "rw" } else { "r" },
            totals.last_command.map_or("NULL", |id| id.command().name),
            String::from_utf8_lossy(profile.user.name()),
            redirect_of(profile.tracker.as_deref()),
            status.protocol as u8,
            profile.library_name,
            profile.library_version,
            self.worker,
            totals.input_bytes,
            totals.output_bytes,
            totals.commands,
            totals.reads,
            totals.commands,
            totals.batches,
        )
        .expect("a Vec takes any write");
        line
    }

    pub fn flags(&self, profile: &Profile) -> String {
        let (status, tracker) = (&profile.status, profile.tracker.as_deref());
        let flags = [
            ('O', status.modes.contains(Modes::MONITORING)),
            ('S', status.modes.contains(Modes::REPLICA)),
            ('M', status.modes.contains(Modes::PRIMARY)),
            ('P', status.modes.contains(Modes::SUBSCRIBED)),
            ('x', status.modes.contains(Modes::IN_MULTI)),
            ('b', status.is_held),
            ('t', tracker.is_some()),
            ('R', tracker.is_some_and(|tracker| tracker.redirect_broken.load(Relaxed))),
            ('B', tracker.is_some_and(|tracker| matches!(tracker.mode, Mode::Broadcast { .. }))),
            ('c', status.is_closing),
            ('r', status.reads_replicas),
            ('U', matches!(self.peer, Address::Unix(_))),
            ('e', profile.no_evict),
            ('T', !status.touches),
            ('I', status.modes.contains(Modes::IMPORT_SOURCE)),
        ];
        let letters =
            String::from_iter(flags.iter().filter(|(_, on)| *on).map(|(letter, _)| letter));
        if letters.is_empty() { "N".into() } else { letters }
    }
}
