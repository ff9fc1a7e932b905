//! Redis's commands for atomic moves, which go to the target; Valkey's, which go to the source; and
//! the one that the two nodes exchange.

use std::sync::Arc;

use commands::{Args, CommandError, Outcome};
use resp::{Reply, parse_i64};
use topology::cluster::{NodeId, Routing, SlotSet};
use topology::migration::{Plan, Request};

use super::{CANCELLED, Side, Stage, State, Task};
use crate::cluster::in_cluster;
use crate::cluster::{parse_ranges, parse_slot};
use crate::dispatch::{Binding, Call};

pub const HANDLERS: &[Binding] = &[
    in_cluster!("cluster|cancelslotmigrations", cancel_exports),
    in_cluster!("cluster|getslotmigrations", list_migrations),
    in_cluster!("cluster|migrateslots", migrate_slots),
    in_cluster!("cluster|migration", migration),
    in_cluster!("cluster|syncslots", sync_slots),
];

const UNKNOWN: CommandError = CommandError::fixed("ERR unknown argument");

fn refusal(reason: impl std::fmt::Display) -> CommandError {
    CommandError::new(format!("ERR {reason}"))
}

fn new_plan(source: NodeId, target: NodeId, slots: SlotSet) -> Plan {
    Plan { id: NodeId::random(&mut fastrand::Rng::new()), source, target, slots }
}

fn migration(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    match args.keyword().as_deref() {
        Some(b"IMPORT") => import(call, parse_ranges(args, "cluster|migration")?, reply),
        Some(b"CANCEL") => {
            let running =
                Vec::from_iter(select(call, args)?.into_iter().filter(|task| !task.is_over()));
            running.iter().for_each(|task| {
                call.worker.shared.cancel_move(&mut call.worker.db, task, CANCELLED)
            });
            Ok(reply.count(running.len()))
        }
        Some(b"STATUS") => {
            let limit = call.db().config().cluster_slot_migration_max_archived_tasks;
            let tasks = with_latest_ended(select(call, args)?, limit.into());
            let replied = reply.array(tasks.len());
            tasks.iter().for_each(|task| describe_as_redis(task, &task.state.lock(), reply));
            Ok(replied)
        }
        _ => Err(UNKNOWN),
    }
}

fn import(call: &mut Call, slots: SlotSet, reply: &mut Reply) -> Outcome {
    let routing = call.shared().routing()?;
    let mut owners = slots.iter().map(|slot| routing.owner(slot).map(|owner| owner.id));
    let source = owners.next().flatten().ok_or_else(|| refusal("slot has no owner"))?;
    if owners.any(|owner| owner != Some(source)) {
        return Err(refusal("slots belong to different source nodes"));
    } else if source == routing.myself().id {
        return Err(refusal("this node is already the owner of the slot range"));
    }
    drop(owners);
    let plan = new_plan(source, routing.myself().id, slots);
    let id = plan.id;
    call.worker.shared.begin_import(&mut call.worker.db, plan, true).map_err(refusal)?;
    Ok(reply.bulk(id.as_bytes()))
}

/// `ALL`, or `ID` and one.
fn select(call: &Call, mut args: Args) -> Result<Vec<Arc<Task>>, CommandError> {
    let moves = &call.shared().moves;
    match (args.keyword().as_deref(), args.rest()) {
        (Some(b"ALL"), []) => Ok(moves.tasks.lock().iter().cloned().collect()),
        (Some(b"ID"), [id]) => Ok(Vec::from_iter(NodeId::parse(id).and_then(|id| moves.find(id)))),
        (Some(b"ALL" | b"ID"), _) => Err(CommandError::arity("cluster|migration")),
        _ => Err(UNKNOWN),
    }
}

fn with_latest_ended(mut tasks: Vec<Arc<Task>>, mut limit: u64) -> Vec<Arc<Task>> {
    tasks.retain(|task| !task.is_over() || limit.checked_sub(1).map(|left| limit = left).is_some());
    tasks
}

fn migrate_slots(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let (shared, routing) = (call.shared(), call.shared().routing()?);
    let (mut plans, mut named) = (Vec::new(), SlotSet::EMPTY);
    while !args.is_empty() {
        let plan = parse_export(&routing, &mut args, &mut named)?;
        shared.check_plan(&plan, Side::Source).map_err(refusal)?;
        plans.push(plan);
    }
    if plans.len() > routing.peer_count() {
        return Err(refusal("there are more moves than nodes; name each target once"));
    }
    plans.into_iter().for_each(|plan| shared.begin_export(plan));
    Ok(reply.ok())
}

/// `SLOTSRANGE first last… NODE id`
fn parse_export(
    routing: &Routing,
    args: &mut Args,
    named: &mut SlotSet,
) -> Result<Plan, CommandError> {
    if !args.eat("SLOTSRANGE") {
        return Err(CommandError::SYNTAX);
    }
    let mut slots = SlotSet::EMPTY;
    while slots.is_empty() || args.rest().first().is_some_and(|word| parse_i64(word).is_some()) {
        let (first, last) = (parse_slot(args.bytes()?)?, parse_slot(args.bytes()?)?);
        if first > last {
            return Err(refusal(format!(
                "Start slot number {first} is greater than end slot number {last}."
            )));
        }
        for slot in first..=last {
            if !routing.is_mine(slot) {
                return Err(refusal("Slots are not served by this node."));
            } else if !named.insert(slot) {
                return Err(refusal(format!("Slot {slot} specified multiple times")));
            }
            slots.insert(slot);
        }
    }
    let name = args.eat("NODE").then(|| args.optional()).flatten().ok_or(CommandError::SYNTAX)?;
    let bad_name =
        |what| refusal(format!("{what} node name: {}", name[..name.len().min(128)].escape_ascii()));
    let target = NodeId::parse(name).ok_or_else(|| bad_name("Invalid"))?;
    routing.peer(target).ok_or_else(|| bad_name("Unknown"))?;
    if target == routing.myself().id {
        return Err(refusal("Target node can not be this node."));
    }
    Ok(new_plan(routing.myself().id, target, slots))
}

fn cancel_exports(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let mut exports = call.shared().moves.running();
    exports.retain(|task| task.side == Side::Source);
    exports
        .iter()
        .for_each(|task| call.worker.shared.cancel_move(&mut call.worker.db, task, CANCELLED));
    if exports.is_empty() { Err(refusal("No migrations ongoing")) } else { Ok(reply.ok()) }
}

fn list_migrations(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let all = call.shared().moves.tasks.lock().iter().cloned().collect();
    let tasks = with_latest_ended(all, call.db().config().cluster_slot_migration_log_max_len);
    let replied = reply.array(tasks.len());
    tasks.iter().for_each(|task| describe_as_valkey(task, &task.state.lock(), reply));
    Ok(replied)
}

impl State {
    fn error(&self) -> &str {
        self.ended
            .as_ref()
            .and_then(|(_, outcome)| outcome.as_ref().err())
            .map_or("", String::as_str)
    }

    /// `words` are for the three stages, and for success, cancellation and failure.
    fn name(&self, words: [&'static str; 6]) -> &'static str {
        words[match (&self.ended, self.stage) {
            (None, Stage::Connecting) => 0,
            (None, Stage::Streaming) => 1,
            (None, Stage::Handover) => 2,
            (Some((_, Ok(()))), _) => 3,
            _ if self.error() == CANCELLED => 4,
            _ => 5,
        }]
    }
}

fn write_texts(reply: &mut Reply, fields: &[(&str, &str)]) {
    fields.iter().flat_map(|(name, text)| [name, text]).for_each(|word| _ = reply.bulk(word));
}

fn write_numbers(reply: &mut Reply, fields: &[(&str, i64)]) {
    for (name, number) in fields {
        reply.bulk(name);
        reply.integer(*number);
    }
}

fn describe_as_redis(Task { plan, side, created_at, .. }: &Task, state: &State, reply: &mut Reply) {
    let (operation, streaming) = if *side == Side::Source {
        ("migrate", "send-stream")
    } else {
        ("import", "streaming-buffer")
    };
    reply.map(12);
    write_texts(
        reply,
        &[
            ("id", &plan.id.to_string()),
            ("slots", &full_ranges(&plan.slots)),
            ("source", &plan.source.to_string()),
            ("dest", &plan.target.to_string()),
            ("operation", operation),
            (
                "state",
                state.name(["connecting", streaming, "handoff", "completed", "canceled", "failed"]),
            ),
            ("last_error", state.error()),
        ],
    );
    write_numbers(
        reply,
        &[
            ("retries", 0),
            ("create_time", *created_at),
            ("start_time", *created_at),
            ("end_time", state.ended.as_ref().map_or(-1, |(at, _)| *at)),
            ("write_pause_ms", state.frozen_ms),
        ],
    );
}

fn describe_as_valkey(
    Task { plan, side, created_at, .. }: &Task,
    state: &State,
    reply: &mut Reply,
) {
    let (operation, streaming) = if *side == Side::Source {
        ("EXPORT", "replicating")
    } else {
        ("IMPORT", "receiving-snapshot")
    };
    reply.map(12);
    write_texts(
        reply,
        &[
            ("name", &plan.id.to_string()),
            ("operation", operation),
            ("slot_ranges", &full_ranges(&plan.slots)),
            ("target_node", &plan.target.to_string()),
            ("source_node", &plan.source.to_string()),
        ],
    );
    write_numbers(
        reply,
        &[
            ("create_time", created_at / 1000),
            ("last_update_time", state.ended.as_ref().map_or(state.heard_at, |(at, _)| *at) / 1000),
            ("last_ack_time", state.heard_at / 1000),
        ],
    );
    let name =
        state.name(["connecting", streaming, "failover-granted", "success", "cancelled", "failed"]);
    write_texts(reply, &[("state", name), ("message", state.error())]);
    // Nothing is copied on write, since nothing forks.
    write_numbers(reply, &[("cow_size", 0), ("remaining_repl_size", state.unsent_bytes as i64)]);
}

/// Unlike in CLUSTER NODES, a single slot is a range too.
fn full_ranges(slots: &SlotSet) -> String {
    Vec::from_iter(slots.ranges().map(|range| format!("{}-{}", range.start(), range.end())))
        .join(" ")
}

/// `LARDER plan request piece`. The request `export` asks the source to begin.
fn sync_slots(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let [b"LARDER", plan, request, piece] = args.rest() else {
        return Err(refusal(
            "larder moves slots atomically only to and from larder; move these key by key",
        ));
    };
    let plan = str::from_utf8(plan).ok().and_then(Plan::parse).ok_or(CommandError::SYNTAX)?;
    let (shared, db) = (&call.worker.shared, &mut call.worker.db);
    if *request == b"export" {
        shared.check_plan(&plan, Side::Source).map_err(refusal)?;
        shared.begin_export(plan);
        return Ok(reply.ok());
    }
    let request =
        str::from_utf8(request).ok().and_then(Request::parse).ok_or(CommandError::SYNTAX)?;
    let len = if let Request::Data { len, .. } = request { len } else { 0 };
    if len != piece.len() as u64 {
        return Err(CommandError::SYNTAX);
    }
    let own_id = shared.routing()?.myself().id;
    if !shared.read_cluster(|cluster| cluster.are_in_one_shard(own_id, plan.target)) {
        return Err(refusal("the move is meant for another node"));
    }
    Ok(reply.simple(shared.answer_source(db, &plan, request, piece).to_string()))
}
