//! The commands of pub/sub.

use commands::{Args, CommandError, Outcome};
use resp::{Replied, Reply};
use topology::cluster::SlotSet;

use super::Topic::{self, Channel, Pattern, ShardChannel};
use crate::connection::Connection;
use crate::dispatch::{Binding, Call, Context, Locking, bind};
use crate::worker::Worker;

/// A sharded channel is described as a key, so that clients route by it, but needs no lock.
const fn keyless(binding: Binding) -> Binding {
    binding.locking(Locking::None)
}

pub const HANDLERS: &[Binding] = &[
    bind("psubscribe", |call, args, reply| subscribe(call, args, reply, Pattern)),
    bind("publish", publish),
    bind("pubsub|channels", |call, args, reply| channels(call, args, reply, Channel)),
    bind("pubsub|numpat", |call, _, reply| Ok(reply.count(call.shared().pubsub.count(Pattern)))),
    bind("pubsub|numsub", |call, args, reply| numsub(call, args, reply, Channel)),
    bind("pubsub|shardchannels", |call, args, reply| channels(call, args, reply, ShardChannel)),
    bind("pubsub|shardnumsub", |call, args, reply| numsub(call, args, reply, ShardChannel)),
    bind("punsubscribe", |call, args, reply| unsubscribe(call, args, reply, Pattern)),
    keyless(bind("spublish", spublish)),
    keyless(bind("ssubscribe", |call, args, reply| subscribe(call, args, reply, ShardChannel))),
    bind("subscribe", |call, args, reply| subscribe(call, args, reply, Channel)),
    keyless(bind("sunsubscribe", |call, args, reply| unsubscribe(call, args, reply, ShardChannel))),
    bind("unsubscribe", |call, args, reply| unsubscribe(call, args, reply, Channel)),
];

fn publish(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    pass_to_other_nodes(call, "PUBLISH", args);
    Ok(reply.count(call.shared().publish(args.bytes()?, args.bytes()?)))
}

fn spublish(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    pass_to_other_nodes(call, "SPUBLISH", args);
    Ok(reply.count(call.shared().publish_to_shard(args.bytes()?, args.bytes()?)))
}

/// The name is spelled out, since the command may have been renamed here.
fn pass_to_other_nodes(call: &mut Call, name: &str, args: Args) {
    if let (Some(bus), [channel, message]) = (&call.shared().cluster, args.rest()) {
        bus.publish(channel, message, name == "SPUBLISH");
    } else if call.shared().replication.keeps_backlog()
        && let [channel, message] = args.rest()
    {
        call.db().log_aside(&[name.as_bytes(), channel, message]);
    }
}

pub fn confirm(reply: &mut Reply, action: &str, name: Option<&[u8]>, count: usize) -> Replied {
    reply.push(3);
    reply.bulk(action);
    reply.bulk_or_null(name);
    reply.count(count)
}

fn subscribe(call: &mut Call, args: Args, reply: &mut Reply, topic: Topic) -> Outcome {
    if topic == ShardChannel && call.context != Context::Alone {
        return Err(CommandError::fixed("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    let action = ["subscribe", "psubscribe", "ssubscribe"][topic as usize];
    for name in args.rest() {
        let count = call.worker.shared.pubsub.subscribe(call.conn, topic, name);
        confirm(reply, action, Some(name), count);
    }
    Ok(reply.later())
}

fn unsubscribe(call: &mut Call, args: Args, reply: &mut Reply, topic: Topic) -> Outcome {
    let action = ["unsubscribe", "punsubscribe", "sunsubscribe"][topic as usize];
    let own = call.conn.subscriptions.as_deref();
    let names = match args.rest() {
        [] => Vec::from_iter(own.into_iter().flat_map(|own| own.of(topic)).cloned()),
        named => named.iter().map(|name| name.to_vec()).collect(),
    };
    if names.is_empty() {
        return Ok(confirm(reply, action, None, own.map_or(0, |own| own.reported_count(topic))));
    }
    for name in &names {
        let count = call.worker.shared.pubsub.unsubscribe(call.conn, topic, name);
        // No message of a channel may follow the confirmation that it has been left.
        if call.context == Context::Alone {
            call.worker.receive_pushes(call.conn, reply);
        }
        confirm(reply, action, Some(name), count);
    }
    Ok(reply.later())
}

pub(super) fn leave_slots(worker: &mut Worker, conn: &mut Connection, slots: &SlotSet) {
    let names = conn.subscriptions.iter().flat_map(|own| own.of(ShardChannel));
    let mut reply = Reply::new(conn.protocol);
    for name in Vec::from_iter(names.filter(|name| slots.contains(spec::slot(name))).cloned()) {
        let count = worker.shared.pubsub.unsubscribe(conn, ShardChannel, &name);
        worker.receive_pushes(conn, &mut reply);
        confirm(&mut reply, "sunsubscribe", Some(&name), count);
    }
    worker.send(conn, &mut reply.output);
}

fn channels(call: &mut Call, args: Args, reply: &mut Reply, topic: Topic) -> Outcome {
    if args.len() > 1 {
        return Err(CommandError::subcommand_syntax(args.all()));
    }
    let selects = |name: &&Vec<u8>| {
        args.rest().iter().all(|pattern| spec::glob::matches(pattern, name, false))
    };
    let all = call.shared().pubsub.0.lock();
    Ok(reply.bulks(Vec::from_iter(all[topic as usize].keys().filter(selects))))
}

fn numsub(call: &mut Call, args: Args, reply: &mut Reply, topic: Topic) -> Outcome {
    let all = call.shared().pubsub.0.lock();
    let replied = reply.array(args.len() * 2);
    for &name in args.rest() {
        reply.bulk(name);
        reply.count(all[topic as usize].get(name).map_or(0, |audience| audience.len()));
    }
    Ok(replied)
}
