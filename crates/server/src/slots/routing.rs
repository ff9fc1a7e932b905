//! Whether this node serves a command, and if not, where the client is sent.
//!
//! Slots change hands only while the world is stopped, so the answer that counts is the one found
//! with the command's locks held.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use commands::CommandError;
use config::Config;
use keyspace::Db;
use resp::Reply;
use scripting::ScriptFlags;
use smallvec::SmallVec;
use spec::{CommandId, Flags, id};
use topology::cluster::{Peer, Routing};

use crate::client::Client;
use crate::connection::{Connection, Modes};
use crate::dispatch::{Call, Flow, Route};
use crate::handlers::transactions;
use crate::shared::Shared;
use crate::worker::Worker;

const MIGRATE: CommandId = id("migrate");
const CLUSTERSCAN: CommandId = id("clusterscan");
const SPUBLISH: CommandId = id("spublish");
const SUBSCRIBING: [CommandId; 2] = [id("ssubscribe"), id("sunsubscribe")];

/// A worker's copy of the routing, which it reads without touching a shared counter.
pub struct View {
    version: u64,
    routing: Arc<Routing>,
}

impl View {
    pub fn of(shared: &Shared) -> Option<Self> {
        shared
            .cluster
            .as_ref()
            .map(|bus| Self { version: bus.routing_version(), routing: bus.routing() })
    }

    #[inline(always)]
    fn is_current(&self, shared: &Shared) -> bool {
        shared.cluster.as_ref().is_some_and(|bus| bus.routing_version() == self.version)
    }
}

/// What a command, or a whole transaction, is routed by.
#[derive(Default)]
pub struct Query<'a> {
    keys: SmallVec<[&'a [u8]; 8]>,
    /// Sharded channels and cursors have a slot, but cannot be looked up.
    has_names: bool,
    has_keys: bool,
    is_pubsub: bool,
    writes: bool,
    asks: bool,
    is_migrate: bool,
}

impl<'a> Query<'a> {
    fn of(route: &Route, args: &[&'a [u8]]) -> Self {
        let mut query = Self { is_migrate: route.id == MIGRATE, ..Self::default() };
        query.add(route, args);
        query
    }

    pub fn add(&mut self, route: &Route, args: &[&'a [u8]]) {
        let names = match route.id {
            SPUBLISH => &args[1..2],
            CLUSTERSCAN if args[1] != b"0" => &args[1..2],
            id if SUBSCRIBING.contains(&id) => &args[1..],
            _ => &[],
        };
        self.keys.extend_from_slice(names);
        route.keys(args, |key| {
            self.keys.push(key);
            self.has_keys = true;
        });
        self.has_names |= !names.is_empty();
        self.is_pubsub |= !names.is_empty() && route.id != CLUSTERSCAN;
        self.writes |= route.writes();
        self.asks |= route.flags.contains(Flags::ASKING);
    }

    fn slot(&self) -> Option<u16> {
        self.keys.first().map(|key| spec::slot(key))
    }
}

enum Detour<'a> {
    Moved(u16, &'a Peer),
    Ask(u16, &'a Peer),
    CrossSlot,
    /// Some of its keys have moved, and some have not.
    Split,
    Unserved,
    Down,
    DownForWrites,
    /// Not a refusal: the command waits until the slot has been handed over, or has not.
    Frozen,
}

impl Detour<'_> {
    fn error(&self, config: &Config, client: &Client) -> CommandError {
        let redirect = |code, slot, peer: &Peer| {
            let (host, port) = peer
                .contact
                .endpoint(config.cluster_preferred_endpoint_type, client.is_tls(config));
            CommandError::new(format!("{code} {slot} {host}:{port}"))
        };
        CommandError::fixed(match *self {
            Self::Moved(slot, peer) => return redirect("MOVED", slot, peer),
            Self::Ask(slot, peer) => return redirect("ASK", slot, peer),
            Self::Frozen => return CommandError::Retry,
            Self::CrossSlot => "CROSSSLOT Keys in request don't hash to the same slot",
            Self::Split => "TRYAGAIN Multiple keys request during rehashing of slot",
            Self::Unserved => "CLUSTERDOWN Hash slot not served",
            Self::Down => "CLUSTERDOWN The cluster is down",
            Self::DownForWrites => "CLUSTERDOWN The cluster is down and only accepts read commands",
        })
    }

    fn error_in_script(&self, command: &str) -> String {
        match self {
            Self::Moved(..) | Self::Ask(..) | Self::Frozen => "ERR Script attempted to access a non local key in a cluster node".into(),
            Self::CrossSlot => format!("ERR Command '{command}' in script attempted to access keys that don't hash to the same slot"),
            Self::Split => format!("ERR Unable to execute command '{command}' in script because undeclared keys were accessed during rehashing of the slot"),
            Self::Unserved => "ERR Script attempted to access a slot not served".into(),
            Self::Down => "ERR Script attempted to access a key while the cluster is down".into(),
            Self::DownForWrites => "ERR Script attempted to execute a write command while the cluster is down and readonly".into(),
        }
    }
}

/// EXEC answers with these as they are, so that clients can follow them.
pub fn is_redirect(message: &[u8]) -> bool {
    ["MOVED ", "ASK ", "CROSSSLOT ", "TRYAGAIN ", "CLUSTERDOWN "]
        .iter()
        .any(|code| message.starts_with(code.as_bytes()))
}

/// In the order in which Redis decides. If `db` holds no lock, what depends on the keys is left open.
fn judge<'r>(
    routing: &'r Routing,
    db: &Db,
    conn: &Connection,
    query: &Query,
    slot: u16,
) -> Result<(), Detour<'r>> {
    let (keys, config) = (&query.keys, db.config());
    let owner = routing.owner(slot).ok_or(Detour::Unserved)?;
    if keys[1..].iter().any(|key| spec::slot(key) != slot) {
        return Err(Detour::CrossSlot);
    }
    match routing.is_up() {
        true => {}
        false if query.is_pubsub && config.cluster_allow_pubsubshard_when_down => {}
        false if query.is_pubsub || !config.cluster_allow_reads_when_down => {
            return Err(Detour::Down);
        }
        false if query.writes => return Err(Detour::DownForWrites),
        false => {}
    }
    let is_locked = query.has_keys && !db.is_unlocked();
    let can_look = is_locked && !query.has_names;
    let missing = || keys.iter().filter(|key| can_look && db.stored(key).is_none()).count();
    if routing.is_mine(slot) {
        return match routing
            .migrating_to(slot)
            .filter(|_| !query.is_migrate)
            .map(|target| (target, missing()))
        {
            _ if is_locked && db.is_frozen(slot) => Err(Detour::Frozen),
            None | Some((_, 0)) => Ok(()),
            Some((target, missing)) if missing == keys.len() => Err(Detour::Ask(slot, target)),
            Some(_) => Err(Detour::Split),
        };
    }
    let asks = query.asks || conn.modes.contains(Modes::ASKING);
    if routing.importing_from(slot).is_some() && (asks || query.is_migrate) {
        let has_several = !query.is_migrate && keys.iter().any(|key| *key != keys[0]);
        return if has_several && missing() > 0 { Err(Detour::Split) } else { Ok(()) };
    }
    let suits_replica = (conn.reads_replicas || query.is_pubsub) && !query.writes;
    if suits_replica && routing.is_in_my_shard(slot) {
        Ok(())
    } else {
        Err(Detour::Moved(slot, owner))
    }
}

impl Worker {
    fn refresh_view(&mut self) {
        if self.view.as_ref().is_some_and(|view| !view.is_current(&self.shared)) {
            self.view = View::of(&self.shared);
        }
    }
}

/// What a running script may touch.
pub struct ScriptSlots {
    is_pinned: bool,
    slot: Option<u16>,
}

impl Call<'_> {
    /// A cluster node's role and its slots change together, under the token, but admission reads
    /// them one after the other without it. It could then refuse a write that it should redirect.
    pub fn saw_half_a_failover(&mut self) -> bool {
        let Worker { view: Some(view), db, shared, .. } = &mut *self.worker else { return false };
        let is_settled = db.lock_roaming().is_ok() && view.is_current(shared);
        db.unlock();
        !is_settled || self.gates_have_moved()
    }

    /// Whether the locks that are held show at once that the command is served here. Since each slot
    /// is a shard, that takes no look at its keys.
    #[inline(always)]
    pub fn is_plainly_routed(&self) -> bool {
        let Worker { view, db, shared, .. } = &*self.worker;
        view.as_ref().is_none_or(|view| {
            db.sole_open_slot().is_some_and(|slot| view.routing.is_plainly_mine(slot))
                && view.is_current(shared)
        })
    }

    /// With the command's locks held. Gives its end, and unlocks, if it is not to run now.
    #[inline(never)]
    pub fn turn_away(&mut self, route: &Route, args: &[&[u8]], reply: &mut Reply) -> Option<Flow> {
        let error = self.check_query(&Query::of(route, args)).err()?;
        self.db().unlock();
        let CommandError::Refused(message) = error else {
            self.worker.hold_for_pause(self.conn);
            return Some(Flow::Again);
        };
        self.worker.stats.commands[route.id.index()].rejected.add(1);
        transactions::reject(self, Some(route), &message, reply);
        Some(Flow::Done)
    }

    /// Gives [`CommandError::Retry`] for a frozen slot.
    pub fn check_query(&mut self, query: &Query) -> Result<(), CommandError> {
        self.worker.refresh_view();
        let Worker { view, db, .. } = &*self.worker;
        let (Some(view), Some(slot)) = (view, query.slot()) else { return Ok(()) };
        judge(&view.routing, db, self.conn, query, slot)
            .map_err(|detour| detour.error(db.config(), &self.conn.client))
    }

    /// For admission, with nothing held: a redirect comes before other refusals, and before a
    /// command is queued.
    #[inline]
    pub fn check_slots(&mut self, route: &Route, args: &[&[u8]]) -> Result<(), CommandError> {
        if self.worker.view.is_none() { Ok(()) } else { self.check_slots_early(route, args) }
    }

    fn check_slots_early(&mut self, route: &Route, args: &[&[u8]]) -> Result<(), CommandError> {
        self.worker.refresh_view();
        let Worker { view, db, shared, .. } = &mut *self.worker;
        let Some(View { routing, .. }) = view else { return Ok(()) };
        let query = transactions::queued_query(shared, self.conn, route)
            .unwrap_or_else(|| Query::of(route, args));
        let Some(slot) = query.slot() else { return Ok(()) };
        if routing.migrating_to(slot).or(routing.importing_from(slot)).is_some() {
            // If the slot is busy, the check before the command runs will have to do.
            _ = db.lock_key(query.keys[0], false);
        }
        let verdict = judge(routing, db, self.conn, &query, slot);
        db.unlock();
        match verdict {
            Ok(()) | Err(Detour::Frozen) => Ok(()),
            Err(detour) => Err(detour.error(db.config(), &self.conn.client)),
        }
    }

    /// A script without a shebang may use every slot of this node.
    #[inline]
    pub fn script_slots(
        &self,
        flags: Option<ScriptFlags>,
        keys: &[&[u8]],
    ) -> Result<Option<ScriptSlots>, CommandError> {
        if self.worker.view.is_none() || self.worker.db.is_replaying() {
            return Ok(None);
        } else if flags.is_some_and(|flags| flags.contains(ScriptFlags::NO_CLUSTER)) {
            return Err(CommandError::fixed(
                "ERR Can not run script on cluster, 'no-cluster' flag is set.",
            ));
        }
        let is_pinned =
            flags.is_some_and(|flags| !flags.contains(ScriptFlags::ALLOW_CROSS_SLOT_KEYS));
        Ok(Some(ScriptSlots { is_pinned, slot: keys.first().map(|key| spec::slot(key)) }))
    }

    pub fn check_script_slots(
        &mut self,
        allowed: &mut ScriptSlots,
        route: &Route,
        args: &[&[u8]],
    ) -> Result<(), Vec<u8>> {
        self.worker.refresh_view();
        let (Worker { view, db, .. }, query) = (&*self.worker, Query::of(route, args));
        let (Some(view), Some(slot)) = (view, query.slot()) else { return Ok(()) };
        judge(&view.routing, db, self.conn, &query, slot)
            .map_err(|detour| detour.error_in_script(route.command.name))?;
        if allowed.is_pinned && *allowed.slot.get_or_insert(slot) != slot {
            return Err(
                b"ERR Script attempted to access keys that do not hash to the same slot".into()
            );
        }
        Ok(())
    }
}

impl Shared {
    /// Sends a waiter after its key, if that is missing from a slot that is moving away key by key.
    pub fn check_key_is_here(
        &self,
        db: &Db,
        client: &Client,
        key: &[u8],
    ) -> Result<(), CommandError> {
        let Ok(routing) = self.routing() else { return Ok(()) };
        let slot = spec::slot(key);
        let target = routing.migrating_to(slot).filter(|_| db.stored(key).is_none());
        target.map_or(Ok(()), |target| Err(Detour::Ask(slot, target).error(db.config(), client)))
    }

    /// Ends the waits that nothing on this node can end any more.
    pub(super) fn redirect_blocked(&self, old: &Routing, new: &Routing) {
        if self.blocked_clients.load(Relaxed) == 0 {
            return;
        }
        let config = self.keyspace.config();
        for client in self.clients.all() {
            let waiter = client.profile.lock().waiter.upgrade();
            let Some(slot) = waiter.and_then(|waiter| Some(spec::slot(waiter.keys.first()?)))
            else {
                continue;
            };
            let reads_replica = old.myself().primary.is_some() && new.is_in_my_shard(slot);
            let detour = match new.owner(slot) {
                _ if !new.is_up() => Detour::Down,
                _ if new.is_mine(slot) || new.importing_from(slot).is_some() || reads_replica => {
                    continue;
                }
                Some(owner) => Detour::Moved(slot, owner),
                None => Detour::Unserved,
            };
            if let CommandError::Refused(message) = detour.error(&config, &client) {
                self.end_block(&client, Some(message.into_owned()));
            }
        }
    }
}
