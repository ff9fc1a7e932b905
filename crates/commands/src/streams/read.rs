//! XREAD and XREADGROUP: the messages that come after a position, waiting for them if asked to.

use collections::Kind;
use collections::stream::{Messages, Stream, StreamId};
use keyspace::{Db, WrongType};
use resp::{Replied, Reply, parse_i64};
use smallvec::SmallVec;

use super::ids::Ids;
use super::visit::{Names, Visit};
use super::{group_in, no_key_or_group, write_each, write_id_and_fields, write_message};
use crate::{Args, Block, CommandError, FromArg, Outcome, Timeout};

/// The soonest that a waiting CLAIM looks again when nothing is pending yet.
const MIN_CLAIM_POLL_MILLIS: i64 = 100;

#[derive(Default)]
struct Request<'a> {
    /// The names of the group and the consumer.
    member: Option<[&'a [u8]; 2]>,
    count: usize,
    timeout: Option<Timeout>,
    claim_after_millis: Option<i64>,
    skips_pending: bool,
    keys: &'a [&'a [u8]],
    positions: &'a [&'a [u8]],
}

impl<'a> Request<'a> {
    fn parse(mut args: Args<'a>, in_group: bool, now: i64) -> Result<Self, CommandError> {
        let only_in_group = |option: &str| {
            CommandError::new(format!(
                "ERR The {option} option is only supported by XREADGROUP. You called XREAD instead."
            ))
        };
        let mut request = Self { count: usize::MAX, ..Self::default() };
        loop {
            match (&*args.keyword().ok_or(CommandError::SYNTAX)?, args.len()) {
                (b"STREAMS", 1..) => break,
                (b"COUNT", _) => {
                    let count: i64 = args.parse()?;
                    request.count = if count > 0 { count as usize } else { usize::MAX };
                }
                (b"BLOCK", _) => request.timeout = Some(Timeout::from_millis(args.bytes()?, now)?),
                (b"GROUP", 2..) if !in_group => return Err(only_in_group("GROUP")),
                (b"GROUP", 2..) => request.member = Some([args.bytes()?, args.bytes()?]),
                (b"CLAIM", 1..) if !in_group => return Err(only_in_group("CLAIM")),
                (b"CLAIM", 1..) => {
                    request.claim_after_millis = Some(parse_min_idle(args.bytes()?)?)
                }
                (b"NOACK", _) if !in_group => return Err(only_in_group("NOACK")),
                (b"NOACK", _) => request.skips_pending = true,
                _ => return Err(CommandError::SYNTAX),
            }
        }
        if args.len() % 2 == 1 {
            let (command, choices) =
                if in_group { ("xreadgroup", " or '>'") } else { ("xread", ", '+', or '$'") };
            return Err(CommandError::new(format!(
                "ERR Unbalanced '{command}' list of streams: for each stream key an ID{choices} must be specified."
            )));
        }
        (request.keys, request.positions) = args.rest().split_at(args.len() / 2);
        Ok(request)
    }

    /// Writes a key's name with the messages that `write` gives for it, for each key that has some.
    /// Returns nothing, and writes nothing, if no key has.
    fn write_streams(
        &self,
        reply: &mut Reply,
        mut write: impl FnMut(usize, &mut Reply) -> Result<bool, WrongType>,
    ) -> Result<Option<Replied>, CommandError> {
        let start = reply.mark();
        let mut served = Ok(0);
        let header = if reply.is_resp3() { Reply::map } else { Reply::array };
        let replied = reply.counted(header, |reply| {
            served = self.keys.iter().enumerate().try_fold(0, |served, (at, key)| {
                if reply.is_full() {
                    return Err(CommandError::REPLY_TOO_LARGE);
                }
                let mark = reply.mark();
                if !reply.is_resp3() {
                    reply.array(2);
                }
                reply.bulk(key);
                let has_some = write(at, reply)?;
                if !has_some {
                    reply.rewind(mark);
                }
                Ok(served + usize::from(has_some))
            });
            served.as_ref().map_or(0, |served| *served)
        });
        if served? == 0 {
            reply.rewind(start);
            return Ok(None);
        }
        Ok(Some(replied))
    }
}

fn parse_min_idle(arg: &[u8]) -> Result<i64, CommandError> {
    match parse_i64(arg) {
        Some(millis @ 0..) => Ok(millis),
        Some(_) => Err(CommandError::fixed("ERR min-idle-time must be a positive integer")),
        None => Err(CommandError::fixed("ERR min-idle-time is not an integer or out of range")),
    }
}

pub fn xread(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let request = Request::parse(args, false, db.now())?;
    let mut cursors = SmallVec::<[_; 8]>::new();
    for (key, position) in request.keys.iter().zip(request.positions) {
        let messages = db.find::<Stream>(key)?.map(|stream| &stream.messages);
        cursors.push((messages, resolve_position(position, messages)?));
    }
    let replied = request.write_streams(reply, |at, reply| {
        let (Some(messages), Some(start)) = (cursors[at].0, cursors[at].1.next()) else {
            return Ok(false);
        };
        let mut found = messages.ascending(start).take(request.count).peekable();
        let has_some = found.peek().is_some();
        write_each(reply, found, write_message);
        Ok(has_some)
    })?;
    let (None, Some(timeout)) = (replied, request.timeout) else {
        return Ok(replied.unwrap_or_else(|| reply.null_array()));
    };
    // `$` must keep the meaning that it has now.
    let mut fixed: Vec<_> = args.all().iter().map(|arg| arg.to_vec()).collect();
    for (position, (_, id)) in fixed.iter_mut().rev().zip(cursors.iter().rev()) {
        if position == b"$" {
            *position = id.to_string().into();
        }
    }
    Err(Block { args: Some(fixed), ..Block::on(request.keys, Kind::Stream, timeout) }.into())
}

/// The ID after which XREAD starts.
fn resolve_position(arg: &[u8], messages: Option<&Messages>) -> Result<StreamId, CommandError> {
    match arg {
        b"$" => Ok(messages.map(|messages| messages.last_id).unwrap_or_default()),
        b"+" => {
            Ok(messages.and_then(|messages| messages.last()?.id.previous()).unwrap_or_default())
        }
        b">" => Err(CommandError::fixed(
            "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
             <consumer> option.",
        )),
        _ => StreamId::from_arg(arg),
    }
}

pub fn xreadgroup(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let request = Request::parse(args, true, db.now())?;
    let missing_group = CommandError::fixed("ERR Missing GROUP option for XREADGROUP");
    let [group, consumer] = request.member.ok_or(missing_group)?;
    let mut history_starts = SmallVec::<[_; 8]>::new();
    db.count_lookups(true);
    for (key, position) in request.keys.iter().zip(request.positions) {
        if !db.find::<Stream>(key)?.is_some_and(|stream| stream.groups.contains_key(group)) {
            return Err(no_key_or_group(key, group, " in XREADGROUP with GROUP option"));
        }
        history_starts.push(parse_history_start(position)?);
    }

    let mut retry_at = None;
    let replied = request.write_streams(reply, |at, reply| {
        let names = Names { key: request.keys[at], group, consumer };
        let has_some = db.update::<Stream, _, _>(names.key, |stream, edit| {
            let (group, messages) = group_in(stream, group).expect("it was found above");
            let mut visit = Visit::begin(group, edit, names);
            let mut written = 0;
            reply.counted(Reply::array, |reply| {
                written = match history_starts[at] {
                    Some(start) => write_history(&mut visit, messages, start, request.count, reply),
                    None => {
                        let claimed =
                            claim_idle(&mut visit, messages, &request, &mut retry_at, reply);
                        claimed + deliver_new(&mut visit, messages, &request, claimed, reply)
                    }
                };
                written
            });
            Ok(written > 0 || history_starts[at].is_some())
        })?;
        Ok(has_some == Some(true))
    })?;
    let (None, Some(timeout)) = (replied, request.timeout) else {
        return Ok(replied.unwrap_or_else(|| reply.null_array()));
    };
    Err(Block { needs_key: true, retry_at, ..Block::on(request.keys, Kind::Stream, timeout) }
        .into())
}

/// Where to start among the consumer's pending messages, or nothing to read new ones. As in Redis,
/// the highest ID means the same as `>`.
fn parse_history_start(arg: &[u8]) -> Result<Option<StreamId>, CommandError> {
    match arg {
        b">" => Ok(None),
        &[sign @ (b'$' | b'+')] => Err(CommandError::new(format!(
            "ERR The {sign} ID is meaningless in the context of XREADGROUP: you want to read the \
             history of this consumer by specifying a proper ID, or use the > ID to get new \
             messages. The {sign} ID would just return an empty result set.",
            sign = char::from(sign)
        ))),
        _ => Ok(StreamId::from_arg(arg)?.next()),
    }
}

fn write_history(
    visit: &mut Visit,
    messages: &Messages,
    start: StreamId,
    count: usize,
    reply: &mut Reply,
) -> usize {
    let ids: Ids = visit.consumer().pending_from(start).take(count).collect();
    for &id in &ids {
        if let Some(message) = messages.get(id) {
            write_message(reply, message);
            visit.redeliver(id);
        } else {
            reply.array(2);
            reply.bulk(id.text());
            reply.null_array();
        }
    }
    ids.len()
}

/// With CLAIM, takes over the messages that have waited long enough, and brings `retry_at` forward
/// to when the next one will have.
fn claim_idle(
    visit: &mut Visit,
    messages: &Messages,
    request: &Request,
    retry_at: &mut Option<i64>,
    reply: &mut Reply,
) -> usize {
    let Some(min_idle) = request.claim_after_millis else { return 0 };
    let now = visit.now();
    let mut next_due = now.saturating_add(min_idle.max(MIN_CLAIM_POLL_MILLIS));
    let mut claimed = Ids::new();
    for (id, pending) in visit.group.pending_by_age() {
        if claimed.len() == request.count || !pending.has_idled(min_idle, now) {
            next_due = pending.delivered_at.saturating_add(min_idle);
            break;
        }
        let Some(message) = messages.get(id) else { continue };
        reply.array(4);
        write_id_and_fields(reply, message);
        reply.integer(now.saturating_sub(pending.delivered_at));
        reply.integer(pending.deliveries);
        claimed.push(id);
    }
    *retry_at = Some(retry_at.map_or(next_due, |at| at.min(next_due)));
    if !claimed.is_empty() {
        claimed.iter().for_each(|&id| visit.redeliver(id));
        visit.mark_active();
    }
    claimed.len()
}

fn deliver_new(
    visit: &mut Visit,
    messages: &Messages,
    request: &Request,
    claimed: usize,
    reply: &mut Reply,
) -> usize {
    let Some(start) = visit.group.last_id.next() else { return 0 };
    let mut delivered = 0;
    for message in messages.ascending(start).take(request.count - claimed) {
        if !request.skips_pending {
            visit.assign(message.id, visit.now(), 1);
        }
        visit.group.advance(message.id, messages);
        if request.claim_after_millis.is_some() {
            reply.array(4);
            write_id_and_fields(reply, message);
            reply.count(0);
            reply.count(0);
        } else {
            write_message(reply, message);
        }
        delivered += 1;
    }
    if delivered > 0 {
        visit.save_position();
        if !request.skips_pending {
            visit.mark_active();
        }
    }
    delivered
}
