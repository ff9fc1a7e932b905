//! A connection's state, which only its own worker touches.

use std::sync::Arc;

use keyspace::ChangedKey;
use net::{Address, ConnId};
use resp::{Protocol, RequestParser};

use crate::blocking::Blocked;
use crate::client::{Client, Profile};
use crate::durability::{Awaited, Held};
use crate::handlers::transactions::{Transaction, Watching};
use crate::pubsub::Subscriptions;
use crate::scripts::debug;
use crate::status::Totals;
use crate::tracking::Tracker;
use crate::worker::LongArgs;

bitflags::bitflags! {
    /// Whatever makes a connection's commands leave the plain path. Normally none is set.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Modes: u16 {
        const STRANGER = 1;
        /// It speaks TLS, and has sent no request yet.
        const TLS_UNGREETED = 1 << 15;
        const IN_MULTI = 1 << 1;
        const SUBSCRIBED = 1 << 2;
        const MONITORING = 1 << 3;
        const TRACKING = 1 << 4;
        /// CLIENT CACHING came just before.
        const CACHING = 1 << 5;
        const REPLY_OFF = 1 << 6;
        /// CLIENT REPLY SKIP came just before.
        const REPLY_SKIP = 1 << 7;
        /// The running command is the one whose reply is skipped.
        const SKIPPING = 1 << 8;
        /// ASKING came just before, or before the transaction.
        const ASKING = 1 << 9;
        /// CLIENT IMPORT-SOURCE ON.
        const IMPORT_SOURCE = 1 << 10;
        /// It is sent the replication stream, and no replies.
        const REPLICA = 1 << 13;
        /// Only in the status of a replica's link to its primary.
        const PRIMARY = 1 << 14;
    }
}

/// Why a connection's next command is not being run.
#[derive(Default)]
pub enum State {
    #[default]
    Ready,
    /// It is in the worker's queue for another turn: its locks were busy, or it used up its turn.
    Queued,
    /// Too many of its replies are unsent.
    Backlogged,
    Blocked(Box<Blocked>),
    /// In WAIT or WAITAOF.
    Awaiting(Box<Awaited>),
    /// Its next command is one that CLIENT PAUSE holds.
    Paused,
    /// Its requests go to the Lua debugger.
    Debugging(Box<debug::Link>),
    /// It closes once its replies are sent.
    Closing,
}

pub struct Connection {
    pub id: ConnId,
    pub client: Arc<Client>,
    pub user: Arc<acl::User>,
    pub modes: Modes,
    pub state: State,
    pub protocol: Protocol,
    pub database: u32,
    /// Its reads count as uses, for eviction.
    pub touches: bool,
    /// READONLY: a cluster replica serves its reads.
    pub reads_replicas: bool,
    /// Its name shows it to be a sentinel's.
    pub is_voter: bool,
    /// SCRIPT DEBUG: how its next EVAL runs.
    pub debug_mode: Option<debug::Mode>,
    pub input: Input,
    pub transaction: Option<Box<Transaction>>,
    pub watching: Option<Box<Watching>>,
    pub subscriptions: Option<Box<Subscriptions>>,
    pub tracker: Option<Arc<Tracker>>,
    /// What its running transaction or script has changed so far, for clients in BCAST mode.
    pub unbroadcast: Vec<ChangedKey>,
    pub totals: Totals,
    /// The change log's offset just after its latest write.
    pub logged_to: u64,
    pub held: Option<Box<Held>>,
    /// When its unsent replies passed the soft limit, as Unix time in milliseconds.
    pub over_soft_limit_since: Option<i64>,
}

/// Bytes that have arrived but not been run. Most of the time there are none, and no buffer.
#[derive(Default)]
pub struct Input {
    pub bytes: Vec<u8>,
    /// Where the first request that has not run begins.
    pub start: usize,
    pub parser: RequestParser,
    pub long_args: Option<Box<LongArgs>>,
    /// The last long arguments were stored as they were, as the next ones likely will be.
    pub stores_long_args: bool,
    /// The peer will send no more.
    pub ended: bool,
    /// The peer will read no more either.
    pub broken: bool,
}

impl Input {
    pub fn len(&self) -> usize {
        self.bytes.len() - self.start + self.long_bytes()
    }

    pub fn long_bytes(&self) -> usize {
        self.long_args.as_ref().map_or(0, |long| long.bytes())
    }
}

impl Connection {
    pub fn new(client: Arc<Client>) -> Box<Self> {
        let user = client.profile.lock().user.clone();
        let is_open = user.is_open();
        Box::new(Self {
            id: client.conn,
            totals: Totals { active_at: client.connected_at, ..Totals::default() },
            client,
            user,
            modes: if is_open { Modes::empty() } else { Modes::STRANGER },
            state: State::Ready,
            protocol: Protocol::Resp2,
            database: 0,
            touches: true,
            reads_replicas: false,
            is_voter: false,
            debug_mode: None,
            input: Input::default(),
            transaction: None,
            watching: None,
            subscriptions: None,
            tracker: None,
            unbroadcast: Vec::new(),
            logged_to: 0,
            held: None,
            over_soft_limit_since: None,
        })
    }

    /// One without a socket, for commands that come from a log.
    pub fn detached() -> Box<Self> {
        let nowhere = Address::Tcp((std::net::Ipv4Addr::UNSPECIFIED, 0).into());
        let profile = Profile::new(acl::Users::default().default_user().clone());
        Self::new(Arc::new(Client {
            id: 0,
            worker: 0,
            conn: ConnId::NONE,
            peer: nowhere.clone(),
            local: nowhere,
            fd: -1,
            connected_at: 0,
            profile: profile.into(),
        }))
    }

    pub fn is_detached(&self) -> bool {
        self.id == ConnId::NONE
    }

    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready)
    }

    /// The memory that its unrun requests hold, which `client-query-buffer-limit` bounds.
    pub fn query_bytes(&self) -> usize {
        self.input.len() + self.transaction.as_ref().map_or(0, |queued| queued.bytes)
    }
}
