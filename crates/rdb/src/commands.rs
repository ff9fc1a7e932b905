//! An entry as the commands that would build it, for an AOF without the RDB preamble.

use std::collections::BTreeSet;
use std::io;

use collections::Entry;
use collections::stream::{Group, Stream, StreamId};
use collections::tags::Tag;
use resp::{DoubleText, write_request};

use crate::Drain;
use crate::value::Value;
use crate::wrapped;
use crate::write::PIECE;

/// Redis passes over a RESTORE that fails while it loads an AOF, but stops at an unknown command.
pub const RESTORE_MODULE: &[u8] = b"RESTORE-MODULE";

/// The most members that one command adds.
const MEMBERS_PER_COMMAND: usize = 64;

/// Appends the commands, calling `drain` after about every 64 KB. The key must not exist when
/// they run.
pub fn write_commands(out: &mut Vec<u8>, entry: &Entry, drain: Drain) -> io::Result<()> {
    let key = entry.key();
    let mut script = Script { drain_at: out.len() + PIECE, out, drain, key };
    match Value::of(entry) {
        Value::String(string) => script.command(&[b"SET", key, &string]),
        Value::List(list) => {
            script.members(b"RPUSH", list.iter().map(|item| [item.with_bytes(Text::from_slice)]))
        }
        Value::Set(set) => script.members(b"SADD", set.iter().map(|member| [member])),
        Value::SortedSet(set) => {
            let score = |score| Text::from_slice(DoubleText::new(score).as_bytes());
            let pairs = set.iter().map(|item| [score(item.score), Text::from_slice(item.member)]);
            script.members(b"ZADD", pairs)
        }
        Value::Hash(hash) => {
            script.members(b"HSET", hash.iter().map(|field| [field.name, field.value]))?;
            let mut timed = hash.iter().filter_map(|field| Some((field.name, field.deadline?)));
            timed.try_for_each(|(name, at)| {
                script.command(&[b"HPEXPIREAT", key, &text(at), b"FIELDS", b"1", name])
            })
        }
        Value::Stream(stream) => script.stream(stream),
        Value::Module(value) => match value.command(key) {
            Some(args) => script.command(&Vec::from_iter(args.iter().map(Vec::as_slice))),
            None => {
                let payload = crate::payload::dump(entry, &config::Config::default());
                script.command(&[RESTORE_MODULE, key, b"0", &payload])
            }
        },
    }?;
    if entry.is_tagged() {
        let names = entry.tags().iter().map(Tag::name);
        let [echo, text] =
            wrapped::wrap(&Vec::from_iter([b"TAG.ADD", key].into_iter().chain(names)));
        script.command(&[&echo, &text])?;
    }
    entry.deadline().map_or(Ok(()), |at| script.command(&[b"PEXPIREAT", key, &text(at)]))
}

type Text = smallvec::SmallVec<[u8; 48]>;

fn text(integer: impl itoa::Integer) -> Text {
    Text::from_slice(itoa::Buffer::new().format(integer).as_bytes())
}

fn id_text(id: StreamId) -> Text {
    Text::from_slice(id.text().as_ref())
}

struct Script<'a> {
    out: &'a mut Vec<u8>,
    drain: Drain<'a>,
    drain_at: usize,
    key: &'a [u8],
}

impl Script<'_> {
    fn command(&mut self, args: &[&[u8]]) -> io::Result<()> {
        write_request(self.out, args);
        if self.out.len() >= self.drain_at {
            (self.drain)(self.out)?;
            self.drain_at = self.out.len() + PIECE;
        }
        Ok(())
    }

    fn members<T: AsRef<[u8]>, const N: usize>(
        &mut self,
        name: &[u8],
        members: impl Iterator<Item = [T; N]>,
    ) -> io::Result<()> {
        let (mut members, mut run, mut bytes) = (members.peekable(), Vec::new(), 0);
        while let Some(member) = members.next() {
            bytes += member.iter().map(|arg| arg.as_ref().len()).sum::<usize>();
            run.push(member);
            if run.len() == MEMBERS_PER_COMMAND || bytes >= PIECE || members.peek().is_none() {
                let args = run.iter().flatten().map(T::as_ref);
                self.command(&[name, self.key].into_iter().chain(args).collect::<Vec<_>>())?;
                run.clear();
                bytes = 0;
            }
        }
        Ok(())
    }

    /// Commands can make only an existing message pending, or record its producer. So messages
    /// that are gone but still referred to get stand-ins, which are removed again.
    fn stream(&mut self, stream: &Stream) -> io::Result<()> {
        let (key, messages) = (self.key, &stream.messages);
        let stand_ins = stand_ins(stream);
        let mut waiting = stand_ins.iter().copied().peekable();
        let mut args: Vec<&[u8]> = Vec::new();
        for message in messages.blocks().flatten() {
            while let Some(id) = waiting.next_if(|&id| id < message.id) {
                self.stand_in(id)?;
            }
            args.clear();
            args.extend(message.fields.flatten());
            self.command(&[&[b"XADD", key, &id_text(message.id)[..]], &args[..]].concat())?;
        }
        waiting.try_for_each(|id| self.stand_in(id))?;

        stream.groups.iter().try_for_each(|(name, group)| self.group(name, group))?;
        self.producers(stream)?;

        // Those before the first message may have been trimmed, which does not count as deleting.
        if !messages.is_empty() {
            let deleted = stand_ins.range(messages.first_id()..);
            self.members(b"XDEL", deleted.map(|&id| [id.text()]))?;
        }
        if !stand_ins.is_empty() {
            self.command(&[b"XTRIM", key, b"MAXLEN", &text(messages.len())])?;
        }
        let last = id_text(messages.last_id);
        let added = text(messages.entries_added.min(i64::MAX.cast_unsigned()));
        let deleted = id_text(messages.max_deleted_id.min(messages.last_id));
        self.command(&[b"XSETID", key, &last, b"ENTRIESADDED", &added, b"MAXDELETEDID", &deleted])?;
        // Only now, since a group cannot have read more than was added.
        for (name, group) in stream.groups.iter() {
            if let Some(read) = group.entries_read.map(text) {
                let last = id_text(group.last_id);
                self.command(&[b"XGROUP", b"SETID", key, name, &last, b"ENTRIESREAD", &read])?;
            }
        }
        Ok(())
    }

    fn stand_in(&mut self, id: StreamId) -> io::Result<()> {
        self.command(&[b"XADD", self.key, &id_text(id), b"", b""])
    }

    fn group(&mut self, name: &[u8], group: &Group) -> io::Result<()> {
        let key = self.key;
        self.command(&[b"XGROUP", b"CREATE", key, name, &id_text(group.last_id)])?;
        for consumer in group.consumers() {
            self.command(&[b"XGROUP", b"CREATECONSUMER", key, name, consumer.name()])?;
        }
        for (id, pending) in group.pending_from(StreamId::MIN) {
            let Some(owner) = pending.owner() else { continue };
            let (id, at, count) =
                (id_text(id), text(pending.delivered_at), text(pending.deliveries));
            let claim: &[&[u8]] = &[b"XCLAIM", key, name, owner, b"0", &id, b"TIME", &at];
            self.command(&[claim, &[b"RETRYCOUNT", &count, b"JUSTID", b"FORCE"]].concat())?;
        }
        for id in group.released() {
            let count = text(group.pending(id).expect("it is pending").deliveries);
            let release: &[&[u8]] = &[b"XNACK", key, name, b"FAIL", b"IDS", b"1", &id_text(id)];
            self.command(&[release, &[b"RETRYCOUNT", &count, b"FORCE"]].concat())?;
        }
        Ok(())
    }

    fn producers(&mut self, stream: &Stream) -> io::Result<()> {
        let (key, window) = (self.key, stream.producers.window());
        if window != Stream::new().producers.window() {
            let (seconds, size) = (text(window.seconds), text(window.size));
            self.command(&[b"XCFGSET", key, b"IDMP-DURATION", &seconds, b"IDMP-MAXSIZE", &size])?;
        }
        for (producer, tokens) in stream.producers.iter(0) {
            for (token, id) in tokens.filter(|&(_, id)| id > StreamId::MIN) {
                self.command(&[b"XIDMPRECORD", key, producer, token, &id_text(id)])?;
            }
        }
        Ok(())
    }
}

/// The IDs that are referred to but have no message. An empty stream needs one to come to exist.
fn stand_ins(stream: &Stream) -> BTreeSet<StreamId> {
    let pending = stream.groups.values().flat_map(|group| group.pending_from(StreamId::MIN));
    let recorded = stream.producers.iter(0).flat_map(|(_, tokens)| tokens);
    let first = stream.messages.is_empty().then_some(StreamId { ms: 0, seq: 1 });
    let ids = pending.map(|(id, _)| id).chain(recorded.map(|(_, id)| id)).chain(first);
    ids.filter(|&id| id > StreamId::MIN && stream.messages.get(id).is_none()).collect()
}
