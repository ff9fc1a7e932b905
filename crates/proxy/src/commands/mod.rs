//! The commands that take more than forwarding, each run as a task while its client waits.

mod blocking;
mod clients;
mod connection;
mod info;
mod keyed;
mod keyless;
mod operate;
mod own_links;
mod pubsub;
mod scan;
mod tracking;
mod transactions;
mod users;
mod wait;

use std::cell::RefMut;
use std::time::Instant;

use resp::{Replied, Reply};
use spec::{CommandId, Flags};

pub use self::info::own_info;
pub use self::pubsub::{Subscription, is_node_local};
pub use self::tracking::Tracking;
pub use self::transactions::{Transaction, Watch};
use crate::class::{self, Class, TRAITS};
use crate::node::Lane;
use crate::worker::{Client, ClientKey, Fault, Gather, Handle, Life, Replies, View};

type Args<'a> = &'a [&'a [u8]];
type Outcome = Result<Replied, Refusal>;

/// The text of an error reply, starting with its code.
pub struct Refusal(Vec<u8>);

const SYNTAX: &str = "ERR syntax error";
const NOT_AN_INTEGER: &str = "ERR value is not an integer or out of range";

/// One command of one client, who stays until it has ended.
struct Call {
    worker: Handle,
    key: ClientKey,
    site: usize,
    /// Set for a request that was sent before, and so has been checked and mirrored.
    deferred_since: Option<Instant>,
}

pub async fn run(
    worker: Handle,
    client: ClientKey,
    words: Vec<Vec<u8>>,
    parts: Option<Box<Gather>>,
    deferred_since: Option<Instant>,
) {
    let call = Call::new(worker, client, deferred_since);
    let args = Vec::from_iter(words.iter().map(Vec::as_slice));
    let mut reply = Reply::new(call.lane().protocol);
    if let Err(Refusal(message)) = call.execute(&args, parts, &mut reply).await {
        reply.output.clear();
        reply.error_bytes(&message);
    }
    let mut client = call.client();
    match client.session.replies {
        Replies::On => client.out.output.append(&mut reply.output),
        Replies::Off => {}
        Replies::Skip(1) => client.session.replies = Replies::On,
        Replies::Skip(left) => client.session.replies = Replies::Skip(left - 1),
    }
    drop(client);
    call.finish();
}

/// Sets up the client's subscriptions and tracking wherever they are missing.
pub async fn upkeep(worker: Handle, client: ClientKey) {
    let call = Call::new(worker, client, None);
    let (subscribed, tracked) = (call.resubscribe().await, call.track_everywhere().await);
    if subscribed.is_err() || tracked.is_err() {
        call.worker.core().upkeep_due.push(client);
    } else if tracked.is_ok_and(|is_new| is_new) {
        call.worker.core().invalidate_everything(client);
    }
    call.finish();
}

impl Call {
    fn new(worker: Handle, key: ClientKey, deferred_since: Option<Instant>) -> Self {
        let site = worker.core().clients[key].site;
        Self { worker, key, site, deferred_since }
    }

    fn finish(self) {
        let mut client = self.client();
        client.is_busy = false;
        client.publish_details();
        drop(client);
        self.worker.core().schedule(self.key);
    }

    fn client(&self) -> RefMut<'_, Client> {
        RefMut::map(self.worker.core(), |core| &mut core.clients[self.key])
    }

    fn view(&self) -> View {
        self.worker.view(self.site)
    }

    fn lane(&self) -> Lane {
        self.client().session.lane
    }

    /// Closes the connection after this command's reply.
    fn leave(&self) {
        self.worker.core().end_client(self.key, Life::Leaving);
    }

    async fn execute(
        &self,
        args: Args<'_>,
        parts: Option<Box<Gather>>,
        reply: &mut Reply,
    ) -> Outcome {
        self.worker.core().refresh_user(self.key);
        if self.client().life >= Life::Leaving || identity::is_http(args[0]) {
            self.leave();
            return Ok(reply.later());
        }
        if is(args[0], "proxy") {
            return self.operate(args, reply).await;
        }
        let id = self.admit(args).map_err(|refusal| self.spoil_transaction(args, refusal))?;
        let name = id.command().name;
        if self.view().accounts.monitors.has_any() && self.deferred_since.is_none() {
            let profile = self.client().profile.clone();
            self.view().accounts.monitors.show(&profile, self.lane().database, args);
        }
        let ends_queueing =
            matches!(name, "exec" | "discard" | "multi" | "watch" | "quit" | "reset");
        if self.client().session.transaction.is_some() && !ends_queueing {
            return self.queue(id, args, reply).map_err(|it| self.spoil_transaction(args, it));
        }
        let outcome = self.perform(id, args, parts, reply).await;
        self.worker.core().cache.note_request(id, args);
        if !matches!(name, "client|caching" | "multi") {
            self.client().session.tracking.iter_mut().for_each(|tracking| tracking.caching = None);
        }
        outcome
    }

    fn admit(&self, args: Args) -> Result<CommandId, Refusal> {
        let id = spec::resolve(args).map_err(|error| Refusal(error.as_bytes().into()))?;
        let (command, name) = (id.command(), id.command().name);
        if !command.accepts(args.len()) {
            return Err(wrong_arity(name));
        }
        if !command.flags.contains(Flags::NO_AUTH) && self.deferred_since.is_none() {
            self.authorize(id, args)?;
        }
        let suits_listener =
            name.ends_with("subscribe") || matches!(name, "ping" | "quit" | "reset");
        if self.client().session.is_only_listening() && !suits_listener {
            return Err(identity::only_listening(name).into());
        }
        Ok(id)
    }

    async fn perform(
        &self,
        id: CommandId,
        args: Args<'_>,
        parts: Option<Box<Gather>>,
        reply: &mut Reply,
    ) -> Outcome {
        let (command, rest) = (id.command(), &args[1..]);
        match TRAITS[id.index()].class {
            Class::Blocking if class::may_wait(command, args) => {
                return self.block(id, args, reply).await;
            }
            Class::Keyed | Class::Blocking => return self.forward(id, args, reply).await,
            Class::Split(merge) => return self.split(id, merge, args, parts, reply).await,
            Class::Other => {}
        }
        if let Some(container) = id.parent().filter(|_| id.own_name() == "help") {
            return Ok(spec::help(container, |id| keyless::refusal(id).is_none(), reply));
        }
        if let Some(refusal) = keyless::refusal(id) {
            return Err(refusal);
        }
        match command.name {
            "sort" | "sort_ro" => self.forward(id, args, reply).await,
            "multi" => self.multi(reply),
            "exec" => self.exec(reply).await,
            "discard" => self.discard(reply),
            "watch" => self.watch(rest, reply).await,
            "unwatch" => Ok(self.unwatch(reply)),
            "subscribe" => self.subscribe(Subscription::Channel, rest, reply).await,
            "psubscribe" => self.subscribe(Subscription::Pattern, rest, reply).await,
            "ssubscribe" => self.subscribe(Subscription::Shard, rest, reply).await,
            "unsubscribe" => Ok(self.unsubscribe(Subscription::Channel, rest, reply).await),
            "punsubscribe" => Ok(self.unsubscribe(Subscription::Pattern, rest, reply).await),
            "sunsubscribe" => Ok(self.unsubscribe(Subscription::Shard, rest, reply).await),
            "scan" => self.scan(args, reply).await,
            "wait" => self.wait(rest, reply).await,
            "info" => Ok(self.info(rest, reply).await),
            "select" => self.select(rest[0], reply).await,
            "ping" | "echo" | "hello" | "auth" | "quit" | "reset" | "role" | "readonly"
            | "readwrite" | "monitor" => self.connection_command(command.name, rest, reply),
            "client|tracking" => self.set_tracking(&rest[1..], reply).await,
            name if name.starts_with("client|") => {
                self.client_command(id.own_name(), &rest[1..], reply)
            }
            name if name.starts_with("acl|") => self.acl_command(args, reply),
            _ => self.keyless(id, args, reply).await,
        }
    }
}

fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

/// A keyword in lower case, for matching and for messages.
fn lower(word: &[u8]) -> String {
    String::from_utf8_lossy(&word[..word.len().min(128)]).to_ascii_lowercase()
}

fn integer(word: &[u8]) -> Result<i64, Refusal> {
    resp::parse_i64(word).ok_or_else(|| NOT_AN_INTEGER.into())
}

fn wrong_arity(name: &str) -> Refusal {
    format!("ERR wrong number of arguments for '{name}' command").into()
}

impl From<&str> for Refusal {
    fn from(message: &str) -> Self {
        Self(message.into())
    }
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self(message.into())
    }
}

impl From<identity::Refusal> for Refusal {
    fn from(message: identity::Refusal) -> Self {
        Self(message)
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        format!("ERR {fault}").into()
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        format!("ERR {error:#}").into()
    }
}
