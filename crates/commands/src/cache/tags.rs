//! TAG.ADD and TAG.LIST.

use collections::tags::{MAX_TAG_LEN, MAX_TAGS, Tag};
use keyspace::{Db, Event};
use resp::Reply;

use crate::{Args, CommandError, Outcome};

/// One place is kept for [`Tag::LEASED`].
const MAX_OWN_TAGS: usize = MAX_TAGS - 1;
const TOO_MANY: CommandError = CommandError::fixed("ERR a key can have at most 1000 tags");

/// A log may also name [`Tag::LEASED`].
pub fn check_tags(db: &Db, names: &[&[u8]]) -> Result<(), CommandError> {
    let lengths = usize::from(!db.is_replaying())..=MAX_TAG_LEN;
    match names.iter().all(|name| lengths.contains(&name.len())) {
        true => Ok(()),
        false => Err(CommandError::fixed("ERR a tag must have from 1 to 1024 bytes")),
    }
}

/// The names that are not among `held`, each once and in the order given.
pub(super) fn new_names<'a>(
    held: &[Tag],
    names: &[&'a [u8]],
) -> Result<Vec<&'a [u8]>, CommandError> {
    let mut seen = foldhash::HashSet::from_iter(held.iter().map(Tag::name));
    let new = Vec::from_iter(names.iter().copied().filter(|name| seen.insert(name)));
    seen.remove(Tag::LEASED);
    if seen.len() > MAX_OWN_TAGS { Err(TOO_MANY) } else { Ok(new) }
}

pub(super) fn log_added(db: &mut Db, key: &[u8], names: &[&[u8]]) {
    if db.is_logging() {
        super::log_for_larder(db, &[&[b"TAG.ADD", key], names].concat());
    }
}

/// For a command that keeps a key's tags, but has been logged as one that drops them.
pub fn log_tags_again(db: &mut Db, key: &[u8]) {
    let tags = db.is_logging().then(|| db.glance(key)).flatten().map(|entry| entry.tags().to_vec());
    if let Some(tags) = tags.filter(|tags| !tags.is_empty()) {
        log_added(db, key, &Vec::from_iter(tags.iter().map(Tag::name)));
    }
}

pub fn add(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    check_tags(db, args.rest())?;
    let Some(entry) = db.glance(key) else { return Ok(reply.count(0)) };
    let new = new_names(entry.tags(), args.rest())?;
    if !new.is_empty() {
        // A fill is logged as a SET and this, and is announced once.
        let is_fill = new.contains(&Tag::LEASED);
        db.add_tags(key, &new, (!is_fill).then_some(Event::generic("tag.add")));
        log_added(db, key, &new);
    }
    Ok(reply.count(new.len()))
}

pub fn list(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let tags = db.peek(args.bytes()?).map_or(&[][..], |entry| entry.tags());
    Ok(reply.bulks(Vec::from_iter(tags.iter().map(Tag::name).filter(|name| *name != Tag::LEASED))))
}
