//! The subcommands of CLUSTER that change the topology.

use commands::{Args, CommandError, Outcome};
use keyspace::Flush;
use resp::{Reply, parse_i64};
use topology::cluster::{Cluster, Insistence, Refusal, SLOT_COUNT, SlotChange, SlotSet};

use super::BUS_PORT_OFFSET;
use crate::dispatch::{Binding, Call};

/// Binds a handler that runs only in cluster mode, with the token.
macro_rules! in_cluster {
    ($name:literal, $handler:expr) => {
        $crate::dispatch::bind($name, |call, args, reply| {
            call.shared().cluster.as_ref().ok_or($crate::cluster::DISABLED)?;
            let handler: fn(&mut Call, Args, &mut Reply) -> Outcome = $handler;
            handler(call, args, reply)
        })
        .locking($crate::dispatch::Locking::Roam)
    };
}
pub(crate) use in_cluster;

pub const HANDLERS: &[Binding] = &[
    in_cluster!("cluster|addslots", |call, args, reply| with_slots(
        call,
        singles(args)?,
        reply,
        Cluster::add_slots
    )),
    in_cluster!("cluster|addslotsrange", |call, args, reply| with_slots(
        call,
        parse_ranges(args, "cluster|addslotsrange")?,
        reply,
        Cluster::add_slots
    )),
    in_cluster!("cluster|bumpepoch", bump_epoch),
    in_cluster!("cluster|delslots", |call, args, reply| with_slots(
        call,
        singles(args)?,
        reply,
        Cluster::delete_slots
    )),
    in_cluster!("cluster|delslotsrange", |call, args, reply| with_slots(
        call,
        parse_ranges(args, "cluster|delslotsrange")?,
        reply,
        Cluster::delete_slots
    )),
    in_cluster!("cluster|failover", failover),
    in_cluster!("cluster|flushslots", flush_slots),
    in_cluster!("cluster|forget", |call, args, reply| change(call, reply, |cluster| cluster
        .forget(args.rest()[0]))),
    in_cluster!("cluster|meet", meet),
    in_cluster!("cluster|replicate", replicate),
    in_cluster!("cluster|reset", reset),
    in_cluster!("cluster|saveconfig", |call, _, reply| tell(call, reply, Cluster::want_saving)),
    in_cluster!("cluster|set-config-epoch", set_config_epoch),
    in_cluster!("cluster|setslot", set_slot),
];

fn change(
    call: &mut Call,
    reply: &mut Reply,
    input: impl FnOnce(&mut Cluster) -> Result<(), Refusal>,
) -> Outcome {
    let worker = &mut *call.worker;
    worker
        .shared
        .change_cluster(&mut worker.db, input)
        .map_err(|refusal| CommandError::new(refusal.to_string()))?;
    Ok(reply.ok())
}

/// For an input that cannot be refused.
fn tell(call: &mut Call, reply: &mut Reply, input: impl FnOnce(&mut Cluster)) -> Outcome {
    let worker = &mut *call.worker;
    worker.shared.change_cluster(&mut worker.db, input);
    Ok(reply.ok())
}

/// REPLICAOF in cluster mode. It serves only to overrule the guard of a restarted primary.
pub fn replicaof(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let worker = &mut *call.worker;
    match args.eat("no")
        && args.eat("one")
        && worker.shared.change_cluster(&mut worker.db, Cluster::lift_guard)
    {
        true => Ok(reply.ok()),
        false => Err(CommandError::fixed("ERR REPLICAOF not allowed in cluster mode.")),
    }
}

/// The answer holds until the command ends, since it locks every shard.
fn has_keys(call: &mut Call) -> bool {
    call.db().census().values().any(|census| census.keys > 0)
}

pub fn parse_slot(arg: &[u8]) -> Result<u16, CommandError> {
    let slot = parse_i64(arg).filter(|slot| (0..SLOT_COUNT as i64).contains(slot));
    slot.map(|slot| slot as u16).ok_or(CommandError::fixed("ERR Invalid or out of range slot"))
}

fn add_once(slots: &mut SlotSet, slot: u16) -> Result<(), CommandError> {
    slots
        .insert(slot)
        .then_some(())
        .ok_or_else(|| CommandError::new(format!("ERR Slot {slot} specified multiple times")))
}

fn singles(args: Args) -> Result<SlotSet, CommandError> {
    let mut slots = SlotSet::EMPTY;
    args.rest().iter().try_for_each(|arg| add_once(&mut slots, parse_slot(arg)?))?;
    Ok(slots)
}

pub fn parse_ranges(args: Args, command: &str) -> Result<SlotSet, CommandError> {
    let (pairs, []) = args.rest().as_chunks() else { return Err(CommandError::arity(command)) };
    let mut slots = SlotSet::EMPTY;
    for [first, last] in pairs {
        let (first, last) = (parse_slot(first)?, parse_slot(last)?);
        if first > last {
            return Err(CommandError::new(format!(
                "ERR start slot number {first} is greater than end slot number {last}"
            )));
        }
        (first..=last).try_for_each(|slot| add_once(&mut slots, slot))?;
    }
    Ok(slots)
}

fn with_slots(
    call: &mut Call,
    slots: SlotSet,
    reply: &mut Reply,
    input: fn(&mut Cluster, &SlotSet) -> Result<(), Refusal>,
) -> Outcome {
    change(call, reply, |cluster| input(cluster, &slots))
}

fn flush_slots(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    if has_keys(call) {
        return Err(CommandError::fixed("ERR DB must be empty to perform CLUSTER FLUSHSLOTS."));
    }
    change(call, reply, |cluster| cluster.delete_slots(&cluster.slots_of(cluster.myself().id)))
}

fn set_slot(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let slot = parse_slot(args.bytes()?)?;
    call.shared().check_not_moving(slot)?;
    let wanted = match (args.keyword().as_deref(), args.rest()) {
        (Some(b"MIGRATING"), [name]) => SlotChange::Migrating(name),
        (Some(b"IMPORTING"), [name]) => SlotChange::Importing(name),
        (Some(b"STABLE"), []) => SlotChange::Stable,
        (Some(b"NODE"), [name]) => {
            SlotChange::Owner { name, has_keys: crate::slots::count_keys(call.db(), slot) > 0 }
        }
        _ => {
            return Err(CommandError::fixed(
                "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP",
            ));
        }
    };
    // A replica that lags may still have keys from when the slot was last here.
    if matches!(wanted, SlotChange::Importing(_)) && call.db().config().min_replicas_to_ack > 0 {
        let end = call.shared().keyspace.log().end();
        call.db().set_logged_to(end);
    }
    change(call, reply, |cluster| cluster.set_slot(slot, wanted))
}

fn meet(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let (ip, port, bus_port) = match *args.rest() {
        [ip, port] => (ip, port, None),
        [ip, port, bus_port] => (ip, port, Some(bus_port)),
        _ => return Err(CommandError::subcommand_syntax(args.all())),
    };
    let number = |text: &[u8], name: &[u8]| {
        parse_i64(text).ok_or_else(|| {
            CommandError::new([b"ERR Invalid ", name, b" port specified: ", text].concat())
        })
    };
    let base = number(port, b"base")?;
    let bus = bus_port
        .map_or(Ok(base.saturating_add(BUS_PORT_OFFSET.into())), |text| number(text, b"bus"))?;
    let [base, bus] = [base, bus].map(|port| u16::try_from(port).ok().filter(|port| *port != 0));
    let (Some(address), Some(base), Some(bus)) =
        (str::from_utf8(ip).ok().and_then(|ip| ip.parse().ok()), base, bus)
    else {
        return Err(CommandError::new(
            [b"ERR Invalid node address specified: ", ip, b":", port].concat(),
        ));
    };
    let is_tls = call.db().config().tls_cluster;
    tell(call, reply, |cluster| cluster.meet(address, base, bus, is_tls))
}

fn replicate(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let (name, has_keys) = (args.bytes()?, has_keys(call));
    change(call, reply, |cluster| cluster.replicate(name, has_keys))
}

fn failover(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let insistence = match args.keyword().as_deref() {
        _ if !args.is_empty() => return Err(CommandError::subcommand_syntax(args.all())),
        None => Insistence::Plain,
        Some(b"FORCE") => Insistence::Force,
        Some(b"TAKEOVER") => Insistence::Takeover,
        Some(_) => return Err(CommandError::SYNTAX),
    };
    change(call, reply, |cluster| cluster.fail_over(insistence))
}

fn reset(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let is_hard = match args.keyword().as_deref() {
        _ if !args.is_empty() => return Err(CommandError::subcommand_syntax(args.all())),
        None | Some(b"SOFT") => false,
        Some(b"HARD") => true,
        Some(_) => return Err(CommandError::SYNTAX),
    };
    let has_keys = has_keys(call);
    if has_keys && call.shared().bus().routing().myself().primary.is_none() {
        return Err(CommandError::fixed(
            "ERR CLUSTER RESET can't be called with master nodes containing keys",
        ));
    } else if has_keys {
        // The AOF must be emptied too, and must not take this command for the cause.
        let worker = &mut *call.worker;
        worker.shared.change_replication(&mut worker.db, |node| node.promote());
        worker.db.flush(true, Flush::Async);
        worker.db.log(&["FLUSHALL"]);
        worker.shared.invalidate_all();
    }
    tell(call, reply, |cluster| cluster.reset(is_hard))
}

fn bump_epoch(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let worker = &mut *call.worker;
    let (is_new, epoch) = worker.shared.change_cluster(&mut worker.db, |cluster| {
        (cluster.bump_epoch(), cluster.myself().config_epoch)
    });
    Ok(reply.simple(format!("{} {epoch}", if is_new { "BUMPED" } else { "STILL" })))
}

fn set_config_epoch(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let epoch: i64 = args.parse()?;
    // Room is left to count on from it.
    if !(0..1 << 62).contains(&epoch) {
        return Err(CommandError::new(format!("ERR Invalid config epoch specified: {epoch}")));
    }
    change(call, reply, |cluster| cluster.set_config_epoch(epoch as u64))
}
