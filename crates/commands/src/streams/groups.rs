//! XGROUP: creating and removing groups and consumers.

use collections::stream::{Group, Messages, Stream, StreamId};
use keyspace::{Db, Edit, Event};
use resp::Reply;

use super::ids::parse_position;
use super::producers::adopt_default_window;
use super::{group_in, no_group};
use crate::{Args, CommandError, FromArg, Outcome};

const NEEDS_KEY: CommandError = CommandError::fixed(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use \
     the MKSTREAM option to create an empty stream automatically.",
);

#[derive(Default)]
struct Options {
    creates_stream: bool,
    entries_read: Option<u64>,
}

impl Options {
    fn parse(mut args: Args, may_create: bool) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while !args.is_empty() {
            if may_create && args.eat("MKSTREAM") {
                options.creates_stream = true;
            } else if args.len() > 1 && args.eat("ENTRIESREAD") {
                let read: i64 = args.parse()?;
                if read < -1 {
                    return Err(CommandError::fixed(
                        "ERR value for ENTRIESREAD must be positive or -1",
                    ));
                }
                options.entries_read = read.try_into().ok();
            } else {
                return Err(CommandError::subcommand_syntax(args.all()));
            }
        }
        Ok(options)
    }

    fn entries_read(&self, messages: &Messages) -> Option<u64> {
        self.entries_read.map(|read| read.min(messages.entries_added))
    }
}

fn report(edit: &mut Edit, event: &'static str) {
    edit.changed_unseen(1);
    edit.notify(Event::stream(event));
}

fn update_group(
    db: &mut Db,
    key: &[u8],
    name: &[u8],
    work: impl FnOnce(&mut Group, &Messages, &mut Edit) -> Outcome,
) -> Outcome {
    db.update::<Stream, _, _>(key, |stream, edit| {
        let (group, messages) = group_in(stream, name).ok_or_else(|| no_group(key, name))?;
        work(group, messages, edit)
    })?
    .ok_or(NEEDS_KEY)
}

pub fn create(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args, true)?;
    db.upsert::<Stream, _, _>(key, |stream, edit| {
        if edit.is_new() && !options.creates_stream {
            return Err(NEEDS_KEY);
        }
        if args.len() > 3 {
            return Err(CommandError::subcommand_syntax(args.all()));
        }
        let id = if id == b"$" { stream.messages.last_id } else { StreamId::from_arg(id)? };
        if stream.groups.contains_key(name) {
            return Err(CommandError::fixed("BUSYGROUP Consumer Group name already exists"));
        }
        stream.groups.insert(name.into(), Group::new(id, options.entries_read(&stream.messages)));
        adopt_default_window(stream, edit);
        if edit.is_new() {
            edit.changed_silently(0);
        }
        report(edit, "xgroup-create");
        Ok(reply.ok())
    })
}

pub fn set_id(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args, false)?;
    update_group(db, key, name, |group, messages, edit| {
        if args.len() > 2 {
            return Err(CommandError::subcommand_syntax(args.all()));
        }
        group.last_id = if id == b"$" { messages.last_id } else { parse_position(id, 0)? };
        group.entries_read = options.entries_read(messages);
        report(edit, "xgroup-setid");
        Ok(reply.ok())
    })
}

pub fn destroy(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let existed = db.update::<Stream, _, CommandError>(key, |stream, edit| {
        Ok(stream.groups.remove(name).inspect(|_| report(edit, "xgroup-destroy")).is_some())
    })?;
    // Its blocked consumers are owed an error.
    db.wake(key);
    Ok(reply.flag(existed.ok_or(NEEDS_KEY)?))
}

pub fn create_consumer(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    update_group(db, key, name, |group, _, edit| {
        let is_new = group.consumer(consumer).is_none();
        if is_new {
            group.see_consumer(consumer, edit.now());
            report(edit, "xgroup-createconsumer");
        }
        Ok(reply.flag(is_new))
    })
}

pub fn delete_consumer(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    update_group(db, key, name, |group, _, edit| {
        let pending =
            group.remove_consumer(consumer).inspect(|_| report(edit, "xgroup-delconsumer"));
        Ok(reply.count(pending.unwrap_or(0)))
    })
}
