//! The commands about a slot's keys, and those that steer a connection's routing.

use commands::{Args, CommandError, Outcome};
use keyspace::Flush;
use resp::Reply;
use topology::cluster::{SLOT_COUNT, SlotSet};

use super::{scan, stats};
use crate::cluster::in_cluster;
use crate::cluster::{parse_ranges, parse_slot};
use crate::connection::Modes;
use crate::dispatch::{Binding, Call, bind};

pub const HANDLERS: &[Binding] = &[
    bind("asking", asking),
    in_cluster!("cluster|countkeysinslot", count_keys_in_slot),
    in_cluster!("cluster|flushslot", flush_slot),
    in_cluster!("cluster|getkeysinslot", get_keys_in_slot),
    bind("cluster|keyslot", key_slot),
    in_cluster!("cluster|slot-stats", stats::slot_stats),
    in_cluster!("clusterscan", scan::cluster_scan),
    bind("readonly", |call, _, reply| set_reads_replicas(call, true, reply)),
    bind("readwrite", |call, _, reply| set_reads_replicas(call, false, reply)),
    in_cluster!("trimslots", trim_slots),
];

fn require_cluster(call: &Call) -> Result<(), CommandError> {
    call.shared().cluster.as_ref().map(drop).ok_or(crate::cluster::DISABLED)
}

fn asking(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    require_cluster(call)?;
    call.conn.modes.insert(Modes::ASKING);
    Ok(reply.ok())
}

fn set_reads_replicas(call: &mut Call, reads: bool, reply: &mut Reply) -> Outcome {
    require_cluster(call)?;
    call.conn.reads_replicas = reads;
    Ok(reply.ok())
}

fn key_slot(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    require_cluster(call)?;
    Ok(reply.count(spec::slot(args.bytes()?).into()))
}

fn in_range(slot: i64) -> Option<u16> {
    u16::try_from(slot).ok().filter(|&slot| usize::from(slot) < SLOT_COUNT)
}

fn count_keys_in_slot(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let slot = in_range(args.parse()?).ok_or(CommandError::fixed("ERR Invalid slot"))?;
    Ok(reply.count(call.db().slot_key_count(slot)))
}

fn get_keys_in_slot(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let (Some(slot), Ok(count)) = (in_range(args.parse()?), args.parse::<i64>()?.try_into()) else {
        return Err(CommandError::fixed("ERR Invalid slot or number of keys"));
    };
    Ok(reply
        .bulks(Vec::from_iter(call.db().slot_entries(slot).take(count).map(|entry| entry.key()))))
}

fn flush_slot(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let slot = parse_slot(args.bytes()?)?;
    let how = crate::handlers::databases::flush_mode(call.db(), args)?;
    let (shared, db) = (&call.worker.shared, &mut call.worker.db);
    shared.check_not_moving(slot)?;
    if shared.drop_keys(db, &SlotSet::from_iter([slot]), how) {
        db.note_change();
    }
    Ok(reply.ok())
}

fn trim_slots(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    if !args.eat("RANGES") {
        return Err(CommandError::fixed("ERR missing ranges argument"));
    }
    let count = args.parse::<i64>()?;
    if count.checked_mul(2) != Some(args.len() as i64) {
        return Err(CommandError::fixed("ERR invalid number of ranges"));
    }
    let slots = parse_ranges(args, "trimslots")?;
    let (shared, db) = (&call.worker.shared, &mut call.worker.db);
    // In a log, the slots may have changed hands since, in either direction.
    if !db.is_replaying() {
        let routing = shared.routing()?;
        if let Some(slot) = slots.iter().find(|&slot| routing.is_in_my_shard(slot)) {
            return Err(CommandError::new(format!("ERR the slot {slot} is served by this node")));
        }
        slots.iter().try_for_each(|slot| shared.check_not_moving(slot))?;
    }
    if shared.drop_keys(db, &slots, Flush::Async) {
        db.note_change();
    }
    Ok(reply.ok())
}
