//! REPLICAOF, FAILOVER, and what replicas and sentinels send: REPLCONF, PSYNC and SYNC.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use commands::{Args, CommandError, Keyword, Outcome};
use resp::{Reply, parse_i64};
use topology::Address;
use topology::protocol::Order;
use topology::replication::{Claim, FailoverRequest, Psync, ReplicaState, Resync};

use super::feed::NEEDS_MODULES;
use crate::connection::{Modes, State};
use crate::dispatch::{Binding, Call, Context, Locking, bind};
use crate::shared::Gates;

pub const HANDLERS: &[Binding] = &[
    bind("failover", failover).locking(Locking::Roam),
    bind("psync", psync).locking(Locking::Roam),
    bind("replconf", replconf),
    bind("replicaof", replicaof).locking(Locking::Roam),
    bind("role", super::info::role),
    bind("slaveof", replicaof).locking(Locking::Roam),
    bind("sync", |call, _, reply| attach(call, None, reply)).locking(Locking::Roam),
];

fn refusal(error: impl ToString) -> CommandError {
    CommandError::new(error.to_string())
}

/// A host goes into INFO and the configuration file, whose structure it must not be able to break.
fn host_name(text: &[u8]) -> Result<String, CommandError> {
    let is_plain = (1..256).contains(&text.len())
        && text.iter().all(|byte| byte.is_ascii_graphic() && *byte != b',');
    let name = is_plain.then(|| String::from_utf8_lossy(text).into_owned());
    name.ok_or(CommandError::fixed("ERR Invalid host name"))
}

fn replicaof(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    if call.shared().cluster.is_some() {
        return crate::cluster::replicaof(call, args, reply);
    }
    let worker = &mut *call.worker;
    if worker.shared.read_replication(|node| node.is_failing_over()) {
        return Err(CommandError::fixed("ERR REPLICAOF not allowed while failing over."));
    }
    let host = args.bytes()?;
    if host.eq_ignore_ascii_case(b"no") && args.eat("one") {
        worker.shared.change_replication(&mut worker.db, |node| node.promote());
        return Ok(reply.ok());
    }
    if call.conn.modes.contains(Modes::REPLICA) {
        return Err(CommandError::fixed("ERR Command is not valid when client is a replica."));
    }
    let port = args.integer_or(0..=65535, CommandError::fixed("ERR Invalid master port"))?;
    let primary = Address::new(host_name(host)?, port as u16);
    let is_new = worker.shared.change_replication(&mut worker.db, |node| node.follow(primary));
    Ok(reply.simple(if is_new { "OK" } else { "OK Already connected to specified master" }))
}

fn failover(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    if call.shared().cluster.is_some() {
        return Err(CommandError::fixed(
            "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.",
        ));
    }
    let worker = &mut *call.worker;
    if args.len() == 1 && args.eat("abort") {
        let was_running = worker
            .shared
            .change_replication(&mut worker.db, |node| node.abort_failover("a client asked"));
        return if was_running {
            Ok(reply.ok())
        } else {
            Err(CommandError::fixed("ERR No failover in progress."))
        };
    }
    let mut request = FailoverRequest::default();
    while let Some(word) = args.keyword() {
        match (&*word, args.len()) {
            (b"TIMEOUT", 1..) if request.timeout.is_none() => {
                let millis = u64::try_from(args.parse::<i64>()?).ok().filter(|millis| *millis > 0);
                let millis = millis
                    .ok_or(CommandError::fixed("ERR FAILOVER timeout must be greater than 0"))?;
                request.timeout = Some(Duration::from_millis(millis));
            }
            (b"TO", 2..) if request.target.is_none() => {
                let host = String::from_utf8_lossy(args.bytes()?);
                request.target =
                    Some(Address::new(host, u16::try_from(args.parse::<i64>()?).unwrap_or(0)));
            }
            (b"FORCE", _) if !request.is_forced => request.is_forced = true,
            _ => return Err(CommandError::SYNTAX),
        }
    }
    worker
        .shared
        .change_replication(&mut worker.db, |node| node.begin_failover(request))
        .map_err(refusal)?;
    Ok(reply.ok())
}

fn replconf(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    if let Some(order) = Order::parse(args.rest()) {
        return obey(call, order, reply);
    }
    if let Some(claim) = Claim::parse(args.rest()) {
        take_token(call)?;
        let worker = &mut *call.worker;
        let has_written = worker.shared.has_changed_since_boot();
        let offer = worker
            .shared
            .change_replication(&mut worker.db, |node| node.hear_claim(claim, has_written));
        return Ok(reply.simple(offer.map_err(refusal)?.to_string()));
    }
    let (pairs, []) = args.rest().as_chunks::<2>() else { return Err(CommandError::SYNTAX) };
    for (at, [option, value]) in pairs.iter().enumerate() {
        match &*Keyword::new(option) {
            b"ACK" => {
                acknowledge(call, value, pairs.get(at + 1));
                return Ok(reply.later());
            }
            b"GETACK" => return Ok(reply.later()),
            _ => introduce(call, option, value)?,
        }
    }
    Ok(reply.ok())
}

fn introduce(call: &mut Call, option: &[u8], value: &[u8]) -> Result<(), CommandError> {
    let introduction = call.worker.feeds.introduction(call.conn.id);
    let number = || parse_i64(value).ok_or(CommandError::NOT_AN_INTEGER);
    match option.to_ascii_lowercase().as_slice() {
        b"listening-port" => {
            introduction.port = u16::try_from(number()?).or(Err(CommandError::NOT_AN_INTEGER))?
        }
        b"ip-address" => introduction.host = Some(host_name(value)?),
        b"capa" => {
            introduction.knows_new_ids |= value.eq_ignore_ascii_case(b"psync2");
            introduction.is_larder |= value.eq_ignore_ascii_case(b"larder");
        }
        b"rdb-only" => introduction.wants_only_snapshot = number()? != 0,
        b"rdb-filter-only" if value.eq_ignore_ascii_case(b"functions") => {
            introduction.wants_only_functions = true
        }
        b"rdb-filter-only" => {
            return Err(CommandError::new(
                [b"ERR Unrecognized rdb-filter-only option: ", value].concat(),
            ));
        }
        // Valkey's replicas state their version. Every snapshot is in the oldest format that fits.
        b"version" => {}
        _ => {
            return Err(CommandError::new(
                [b"ERR Unrecognized REPLCONF option: ", option].concat(),
            ));
        }
    }
    Ok(())
}

fn acknowledge(call: &mut Call, offset: &[u8], next: Option<&[&[u8]; 2]>) {
    let number = |text| parse_i64(text).and_then(|number| u64::try_from(number).ok());
    let synced = next
        .filter(|[name, _]| name.eq_ignore_ascii_case(b"fack"))
        .and_then(|[_, value]| number(value));
    let (id, is_streaming) =
        (call.conn.client.id, call.worker.feeds.note_acknowledgement(call.conn));
    let Some(offset) = number(offset).filter(|_| is_streaming) else { return };
    call.shared().steer(|state| {
        // Only its first acknowledgement shows that it has loaded the snapshot.
        state.node.set_replica_state(id, ReplicaState::Online);
        state.node.acknowledge(id, offset, synced);
    });
    call.shared().wake_holders();
}

/// For the forms of REPLCONF that can change the node's role or history.
fn take_token(call: &mut Call) -> Result<(), CommandError> {
    if call.context != Context::Alone {
        return Err(CommandError::fixed("ERR Command not allowed inside a transaction"));
    }
    if call.shared().gates().contains(Gates::LOADING) {
        return Err(CommandError::fixed("LOADING Redis is loading the dataset in memory"));
    }
    Ok(call.db().lock_roaming()?)
}

fn obey(call: &mut Call, order: Order, reply: &mut Reply) -> Outcome {
    take_token(call)?;
    let worker = &mut *call.worker;
    worker.shared.change_replication(&mut worker.db, |node| node.obey(order)).map_err(refusal)?;
    worker.shared.settle(&mut worker.db);
    worker.shared.save_record().map_err(|error| CommandError::new(format!("ERR {error}")))?;
    Ok(reply.ok())
}

fn psync(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    attach(call, Some(Psync::parse(args.rest()).ok_or(CommandError::NOT_AN_INTEGER)?), reply)
}

/// Without a `psync`, it is a SYNC. The feed sends the answer, in its place in the stream.
fn attach(call: &mut Call, psync: Option<Psync>, reply: &mut Reply) -> Outcome {
    let Call { worker, conn, .. } = call;
    if conn.modes.contains(Modes::REPLICA) {
        return Ok(reply.later());
    }
    worker.note_writes(conn);
    if conn.held.is_some() {
        return Err(CommandError::fixed("ERR SYNC and PSYNC are invalid with pending output"));
    }
    let introduction = worker.feeds.introduction(conn.id);
    let knows_new_ids = introduction.knows_new_ids;
    // `redis-cli --rdb` only stores the snapshot, and whoever loads that is told what it lacks.
    let takes_modules = introduction.is_larder || introduction.wants_only_snapshot;
    let host = introduction.host.clone().unwrap_or_else(|| match &conn.client.peer {
        net::Address::Tcp(peer) => peer.ip().to_canonical().to_string(),
        net::Address::Unix(_) => "/unixsocket".into(),
    });
    let address = Address::new(host, introduction.port);
    if introduction.wants_only_functions {
        return send_functions(call, reply);
    }

    let (shared, id, asked) = (worker.shared.clone(), conn.client.id, psync.unwrap_or_default());
    let (spool, stats) = (&shared.replication.spool, &shared.replication.stats);
    let mut modules_until = None;
    let continuation = shared.steer_stopped(&mut worker.db, |state| {
        if !takes_modules && shared.keyspace.has_modules() {
            return Err(CommandError::new(format!("ERR {NEEDS_MODULES}")));
        }
        // Opened first, so that the backlog cannot move on before the decision.
        let mut backlog_start = spool.open(&shared.keyspace, id);
        if !takes_modules {
            let until = *modules_until.insert(shared.keyspace.modules_stored_until());
            backlog_start = backlog_start.max(until.min(shared.keyspace.log().end()));
        }
        let backlog_start = state.stream_offset(backlog_start);
        let resync = state.node.attach(id, address, asked, backlog_start);
        if !matches!(resync, Ok(Resync::Partial(_))) {
            spool.close(&shared.keyspace, id);
        }
        let resync = resync.map_err(refusal)?;
        state.replicas.insert(id, conn.client.clone());
        state.foreign.retain(|id| state.replicas.contains_key(id));
        state.foreign.extend((!takes_modules).then_some(id));
        let Resync::Partial(offset) = resync else {
            stats.full_syncs.fetch_add(1, SeqCst);
            stats.refused_partial_syncs.fetch_add(asked.from.is_some().into(), SeqCst);
            shared.request_snapshot(state, id);
            return Ok::<_, CommandError>(None);
        };
        stats.partial_syncs.fetch_add(1, SeqCst);
        spool.skip_to(&shared.keyspace, id, state.log_offset(offset));
        let own_id = state.node.history().id;
        Ok(Some(if knows_new_ids {
            format!("+CONTINUE {own_id}\r\n")
        } else {
            "+CONTINUE\r\n".into()
        }))
    })?;
    worker.begin_feed(conn, psync.is_none(), continuation, modules_until);
    Ok(reply.later())
}

/// `redis-cli --functions-rdb`.
fn send_functions(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (mut writer, mut body) = (rdb::Writer::new(call.db().config()), Vec::new());
    call.shared().scripting.change(|engine| {
        engine.libraries.iter().for_each(|library| writer.function(&mut body, &library.source));
    });
    let (version, mut checksum) = (writer.version(), rdb::Checksum::default());
    checksum.update(&body);
    let file = [&version.header()[..], &body, &rdb::footer(version, Some(&checksum))].concat();
    reply.raw(format!("${}\r\n", file.len()).as_bytes());
    call.conn.state = State::Closing;
    Ok(reply.raw(&file))
}
