//! Commands without keys: for one shard, for all of them, or for none.
//!
//! Which it is comes from the command's tips in `spec`, as it does for a cluster's clients.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;
use resp::Reply;
use spec::{Categories, CommandId, Flags};

use super::{Args, Call, Outcome, Refusal};
use crate::chase::{Aim, Chase};
use crate::frame;
use crate::routing::{Backend, Site};
use crate::worker::{Answer, View};

/// How the replies of all shards become one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Combine {
    AllSucceed,
    AnySucceeds,
    Sum,
    EachTrue,
    Union,
    AnyValue,
}

/// Why the proxy does not take the command, if it does not.
pub fn refusal(id: CommandId) -> Option<Refusal> {
    let (name, family) = (id.command().name, id.parent().unwrap_or(id).command().name);
    let reason = match (family, name) {
        ("cluster" | "clusterscan" | "asking" | "trimslots" | "restore-asking", _) => {
            return Some("ERR This instance has cluster support disabled".into());
        }
        ("hotkeys", _) => "use PROXY HOTKEYS",
        ("migrate", _) => "use PROXY MOVE",
        (_, "waitaof" | "client|no-touch" | "client|import-source" | "script|debug") => {
            "clients share its connections to the servers"
        }
        ("sentinel" | "debug" | "shutdown" | "failover" | "replicaof" | "slaveof", _)
        | ("sync" | "psync" | "replconf" | "pfselftest", _)
        | (_, "client|pause" | "client|unpause") => "it is for one server, so send it there",
        _ => return None,
    };
    Some(format!("ERR the proxy does not take '{name}': {reason}").into())
}

fn combination(id: CommandId) -> Option<Combine> {
    let command = id.command();
    let tip = |name| command.tips.split(' ').find_map(|tip| tip.strip_prefix(name));
    Some(match (command.name, tip("request_policy:"), tip("response_policy:")) {
        ("swapdb" | "save" | "bgsave" | "bgrewriteaof" | "lease.drop" | "tag.inval", ..) => {
            Combine::AllSucceed
        }
        ("randomkey", ..) => Combine::AnyValue,
        ("pubsub|shardchannels", ..) => Combine::Union,
        // A dead shard must not keep a script from the others. It answers NOSCRIPT when it returns.
        ("script|load", ..) => Combine::AnySucceeds,
        (_, Some("all_shards" | "all_nodes"), response) => match response {
            None => Combine::Union,
            Some("all_succeeded") => Combine::AllSucceed,
            Some("one_succeeded") => Combine::AnySucceeds,
            Some("agg_sum") => Combine::Sum,
            Some("agg_logical_and") => Combine::EachTrue,
            Some(_) => return None,
        },
        _ => return None,
    })
}

/// A transaction runs on one shard, over a connection that is not the client's.
pub fn check_in_transaction(site: &Site, id: CommandId) -> Result<(), Refusal> {
    let (command, name) = (id.command(), id.command().name);
    refusal(id).map_or(Ok(()), Err)?;
    let reason = match name {
        "ping" | "echo" => return Ok(()),
        _ if command.categories.contains(Categories::CONNECTION)
            && !name.starts_with("command")
            || name.ends_with("subscribe")
            || name == "monitor"
            || name.starts_with("acl|") =>
        {
            "it concerns the connection"
        }
        _ if site.is_one_server() => return Ok(()),
        _ if name == "scan" || combination(id).is_some() => "it concerns every shard",
        _ => return Ok(()),
    };
    Err(format!("ERR the proxy does not take '{name}' inside a transaction: {reason}").into())
}

impl Call {
    pub(super) async fn keyless(
        &self,
        id: CommandId,
        args: Args<'_>,
        reply: &mut Reply,
    ) -> Outcome {
        let command = id.command();
        let is_write = command.flags.contains(Flags::WRITE);
        let view = if is_write { self.settle(&[]).await? } else { self.view() };
        let is_read = command.flags.contains(Flags::READONLY);
        let home = |aim| Chase { aim, ..self.chase(&view, &[], is_read) };
        let answer = match (command.name, combination(id)) {
            ("spublish", _) => home(Aim::Key(args[1])).ask(self.lane(), args).await,
            ("pubsub|shardnumsub", _) if view.home().is_cluster() && args.len() > 2 => {
                reply.array(2 * (args.len() - 2));
                for &name in &args[2..] {
                    let pair =
                        home(Aim::Key(name)).ask(self.lane(), &[args[0], args[1], name]).await?;
                    reply.raw(frame::body(succeeded(&pair)?));
                }
                return Ok(reply.later());
            }
            (_, None) => home(Aim::Any).ask(self.lane(), args).await,
            (_, Some(combine)) => {
                let answers = self.broadcast(&view, id, args, combine, is_read).await;
                return write_combined(combine, answers, reply);
            }
        };
        Ok(reply.raw(&answer?))
    }

    async fn broadcast(
        &self,
        view: &View,
        id: CommandId,
        args: Args<'_>,
        combine: Combine,
        is_read: bool,
    ) -> Vec<Answer> {
        let (command, lane) = (id.command(), self.lane());
        let is_tag = command.name == "tag.inval";
        let is_for_keys = is_tag || command.categories.contains(Categories::KEYSPACE);
        // One node of a cluster takes TAG.INVAL to the others.
        let aims = |backend: &Backend| match backend.is_cluster() && is_tag {
            true => vec![Aim::Any],
            false => (0..backend.shards.len().max(1)).map(Aim::Shard).collect(),
        };
        let backends: Vec<&Arc<Backend>> =
            if is_for_keys { view.holders().collect() } else { view.serving().collect() };
        if command.flags.contains(Flags::WRITE)
            || matches!(command.name, "script|load" | "script|flush")
        {
            let mirrors = view.mirrors.iter().flatten().map(|mirror| &view.backends[*mirror]);
            let mirrors = mirrors.filter(|it| !backends.iter().any(|other| Arc::ptr_eq(it, other)));
            mirrors
                .flat_map(|it| it.primaries())
                .for_each(|it| drop(self.worker.ask(it, lane, args)));
        }

        let ask = async |backend: &Arc<Backend>, aim| {
            let chase = Chase { backend: backend.clone(), aim, ..self.chase(view, &[], is_read) };
            match (aim, combine) {
                // The shared link may be stuck behind the very script that is to be killed.
                (Aim::Shard(shard), Combine::AnySucceeds) if shard < backend.shards.len() => {
                    let node = &backend.shards[shard].primary;
                    match id.own_name() {
                        "kill" => self.worker.send(Ok(self.own_link(node).await?.link), args).await,
                        _ => self.worker.ask(node, lane, args).await,
                    }
                }
                _ => chase.ask(lane, args).await,
            }
        };
        let mut answers = Vec::new();
        // One back end after another, so that a move cannot carry a key past the command.
        for backend in backends {
            answers.extend(join_all(aims(backend).into_iter().map(|aim| ask(backend, aim))).await);
        }
        answers
    }
}

/// Passes a server's error on as it is.
pub fn succeeded(reply: &[u8]) -> Result<&[u8], Refusal> {
    if frame::is_error(reply) { Err(frame::text(reply).into()) } else { Ok(reply) }
}

fn write_combined(combine: Combine, mut answers: Vec<Answer>, out: &mut Reply) -> Outcome {
    let is_success = |answer: &Answer| answer.as_ref().is_ok_and(|it| !frame::is_error(it));
    if combine == Combine::AnySucceeds && answers.iter().any(is_success) {
        answers.retain(is_success);
    }
    let mut replies = answers.into_iter().collect::<Result<Vec<_>, _>>()?;
    let error = replies.iter().find(|reply| frame::is_error(reply));
    if let Some(reply) = error.or(replies.first().filter(|_| replies.len() == 1)) {
        return Ok(out.raw(reply));
    }
    Ok(match combine {
        Combine::AllSucceed | Combine::AnySucceeds => out.raw(&replies[0]),
        Combine::Sum => out.integer(
            replies.iter().filter_map(|it| frame::integer(it)).fold(0, i64::saturating_add),
        ),
        Combine::AnyValue => {
            fastrand::shuffle(&mut replies);
            out.raw(
                replies.iter().find(|reply| frame::bulk(reply).is_some()).unwrap_or(&replies[0]),
            )
        }
        Combine::Union => {
            let mut seen = HashSet::new();
            let items = replies.iter().flat_map(|reply| frame::items(reply));
            let items = Vec::from_iter(items.filter(|item| seen.insert(*item)));
            items.iter().fold(out.array(items.len()), |_, item| out.raw(item))
        }
        Combine::EachTrue => {
            let mut flags = vec![true; frame::items(&replies[0]).count()];
            for (flag, item) in replies.iter().flat_map(|it| frame::items(it).enumerate()) {
                flags
                    .get_mut(flag)
                    .into_iter()
                    .for_each(|flag| *flag &= frame::integer(item) == Some(1));
            }
            flags.iter().fold(out.array(flags.len()), |_, flag| out.flag(*flag))
        }
    })
}
