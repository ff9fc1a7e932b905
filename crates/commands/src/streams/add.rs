//! Adding messages, and setting the ID that the next one must exceed.

use collections::stream::{
    BlockLimits, Field, MAX_MESSAGE_BYTES, Stream, StreamId, Trim, Trimmed, message_bytes,
};
use keyspace::{Db, Edit, Event};
use resp::{Replied, Reply};
use smallvec::SmallVec;

use super::ids::INVALID_ID;
use super::producers::{Idempotence, adopt_default_window};
use super::trim::{TrimOptions, XTRIM};
use crate::{Args, CommandError, FromArg, Keyword, Outcome};

#[derive(Clone, Copy, PartialEq, Eq)]
enum NewId {
    Automatic,
    InMillisecond(u64),
    Exactly(StreamId),
}

impl FromArg for NewId {
    fn from_arg(arg: &[u8]) -> Result<Self, CommandError> {
        match arg.strip_suffix(b"-*") {
            Some(ms) if ms.contains(&b'-') => Err(INVALID_ID),
            Some(ms) => Ok(Self::InMillisecond(StreamId::from_arg(ms)?.ms)),
            None => StreamId::from_arg(arg).map(Self::Exactly),
        }
    }
}

impl NewId {
    #[inline]
    fn after(self, last: StreamId, now: i64) -> Result<StreamId, CommandError> {
        let lowest = last.next().ok_or(CommandError::fixed(
            "ERR The stream has exhausted the last possible ID, unable to add more items",
        ))?;
        let id = match self {
            Self::Automatic => lowest.max(StreamId { ms: now.max(0).cast_unsigned(), seq: 0 }),
            Self::InMillisecond(ms) if ms == lowest.ms => lowest,
            Self::InMillisecond(ms) => StreamId { ms, seq: 0 },
            Self::Exactly(id) => id,
        };
        (id >= lowest).then_some(id).ok_or(CommandError::fixed(
            "ERR The ID specified in XADD is equal or smaller than the target stream top item",
        ))
    }
}

struct Addition<'a> {
    command: &'a [&'a [u8]],
    is_replayed: bool,
    creates: bool,
    idempotence: Option<Idempotence<'a>>,
    trim_options: TrimOptions,
    trim: Option<Trim>,
    id: NewId,
    fields: &'a [Field<'a>],
}

impl<'a> Addition<'a> {
    #[inline(always)]
    fn parse(db: &Db, mut args: Args<'a>) -> Result<Self, CommandError> {
        let (mut creates, mut idempotence) = (true, None);
        let mut trim_options = TrimOptions::default();
        let id = loop {
            let arg = match args.optional() {
                None | Some(b"*") => break NewId::Automatic,
                Some(arg) => arg,
            };
            match &*Keyword::new(arg) {
                b"NOMKSTREAM" => creates = false,
                word if trim_options.read(word, &mut args)? => {}
                word if Idempotence::read(word, &mut args, &mut idempotence)? => {}
                _ => break NewId::from_arg(arg)?,
            }
        };
        if idempotence.is_some() && id != NewId::Automatic && !db.is_replaying() {
            return Err(CommandError::fixed(
                "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        let trim = trim_options.finish(db)?;
        let (fields @ [_, ..], []) = args.rest().as_chunks() else {
            return Err(CommandError::arity("xadd"));
        };
        if id == NewId::Exactly(StreamId::MIN) {
            return Err(CommandError::fixed(
                "ERR The ID specified in XADD must be greater than 0-0",
            ));
        }
        let is_replayed = db.is_replaying();
        Ok(Self {
            command: args.all(),
            is_replayed,
            creates,
            idempotence,
            trim_options,
            trim,
            id,
            fields,
        })
    }

    fn apply(&self, stream: &mut Stream, edit: &mut Edit, reply: &mut Reply) -> Outcome {
        let now = edit.now();
        adopt_default_window(stream, edit);
        stream.producers.sweep(now);
        let receipt = self.idempotence.map(|given| (given.producer, given.token(self.fields)));
        let last_id = stream.messages.last_id;
        let original = receipt.as_ref().and_then(|(producer, token)| match self.id {
            // In a log, the ID says whether it was a retry: its writer had another clock, and perhaps
            // another digest. Redis leaves a retry's `*` as it is.
            NewId::Exactly(id) if self.is_replayed => Some(id).filter(|id| *id <= last_id),
            _ if self.is_replayed => Some(last_id),
            _ => stream.producers.find(producer, token, now),
        });
        if let Some(id) = original {
            stream.producers.duplicates = stream.producers.duplicates.wrapping_add(1);
            edit.changed_unseen(1);
            return Ok(self.conclude(id, Trimmed::default(), stream, edit, reply));
        }

        let id = self.id.after(stream.messages.last_id, now)?;
        if message_bytes(self.fields) > MAX_MESSAGE_BYTES {
            return Err(CommandError::fixed("ERR Elements are too large to be stored"));
        }
        let config = edit.config();
        let limits = BlockLimits {
            messages: config.stream_node_max_entries,
            bytes: config.stream_node_max_bytes,
        };
        stream.messages.append(id, self.fields, limits);
        if let Some((producer, token)) = &receipt {
            stream.producers.record(producer, token, id, now);
        }
        edit.changed(Event::stream("xadd"), 1);
        let trimmed = self.trim.map(|trim| stream.trim(trim)).unwrap_or_default();
        if trimmed.count > 0 {
            edit.notify(XTRIM);
        }
        Ok(self.conclude(id, trimmed, stream, edit, reply))
    }

    /// Logs the command with the ID that it came to, and answers with that.
    #[inline(always)]
    fn conclude(
        &self,
        id: StreamId,
        trimmed: Trimmed,
        stream: &Stream,
        edit: &mut Edit,
        reply: &mut Reply,
    ) -> Replied {
        let id = id.text();
        if edit.is_logging() {
            let derived =
                self.idempotence.and_then(|given| given.derived(self.command, self.fields));
            let mut command = SmallVec::<[&[u8]; 16]>::from_slice(self.command);
            command[self.command.len() - 2 * self.fields.len() - 1] = id.as_ref();
            if let Some((at, token)) = &derived {
                // Redis would derive another token, and could take a new message for a retry.
                command[at - 2] = b"IDMP";
                command.insert(*at, token.as_slice());
                self.trim_options.after_insertion(*at).log(edit, &command, stream, trimmed);
            } else {
                self.trim_options.log(edit, &command, stream, trimmed);
            }
        }
        reply.bulk(&id)
    }
}

pub fn xadd(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let addition = Addition::parse(db, args)?;
    db.upsert::<Stream, _, _>(key, |stream, edit| match edit.is_new() && !addition.creates {
        true => Ok(reply.null()),
        false => addition.apply(stream, edit, reply),
    })
}

pub fn xsetid(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let too_small = |what: &str, than: &str| {
        Err(CommandError::new(format!("ERR The {what} specified in XSETID is smaller than {than}")))
    };
    let (key, id) = (args.bytes()?, args.parse::<StreamId>()?);
    let (mut entries_added, mut max_deleted_id) = (None, StreamId::MIN);
    while let Some(option) = args.keyword() {
        match &*option {
            b"ENTRIESADDED" => {
                let negative = CommandError::fixed("ERR entries_added must be positive");
                entries_added = Some(u64::try_from(args.parse::<i64>()?).map_err(|_| negative)?);
            }
            b"MAXDELETEDID" => max_deleted_id = args.parse()?,
            _ => return Err(CommandError::SYNTAX),
        }
        if id < max_deleted_id {
            return too_small("ID", "the provided max_deleted_entry_id");
        }
    }
    db.update::<Stream, _, _>(key, |Stream { messages, .. }, edit| {
        if id < messages.max_deleted_id {
            return too_small("ID", "current max_deleted_entry_id");
        }
        if messages.last().is_some_and(|last| id < last.id) {
            return too_small("ID", "the target stream top item");
        }
        if entries_added.is_some_and(|added| added < messages.len() as u64) {
            return too_small("entries_added", "the target stream length");
        }
        messages.last_id = id;
        messages.entries_added = entries_added.unwrap_or(messages.entries_added);
        if max_deleted_id != StreamId::MIN {
            messages.max_deleted_id = max_deleted_id;
        }
        edit.changed_unseen(1);
        edit.notify(Event::stream("xsetid"));
        Ok(reply.ok())
    })?
    .ok_or(CommandError::NO_SUCH_KEY)
}
