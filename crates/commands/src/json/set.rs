//! Commands that write or remove whole values.

use std::rc::Rc;

use collections::Entry;
use foldhash::HashMap;
use json::{Budget, Condition, Document, Json, Path, Placement, Precision, Tree};
use keyspace::{Db, Event};
use resp::Reply;

use super::{NO_DOCUMENT, key_and_path, no_match, only_key_and_path};
use crate::{Args, CommandError, Outcome};

const NOT_AT_ROOT: CommandError =
    CommandError::fixed("ERR new objects must be created at the root");

struct Write<'a> {
    key: &'a [u8],
    path: Rc<Path>,
    value: Json,
}

impl<'a> Write<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let (key, path) = key_and_path(args)?;
        Ok(Self { key, path, value: Json::parse(args.bytes()?)? })
    }

    /// Says whether the value was set.
    fn set(
        self,
        db: &mut Db,
        condition: Condition,
        budget: &mut Budget,
        event: Event,
    ) -> Result<bool, CommandError> {
        if !self.path.is_root() {
            return match self.place(db, condition, budget, event, Tree::set)? {
                None if condition != Condition::IfPresent => Err(NOT_AT_ROOT),
                is_set => Ok(is_set == Some(true)),
            };
        }
        set_document(db, self.key, self.value.into(), condition, event)
    }

    /// Says whether the value had a place, if the key exists.
    fn place(
        self,
        db: &mut Db,
        condition: Condition,
        budget: &mut Budget,
        event: Event,
        apply: fn(&mut Tree, Placement, Json),
    ) -> Result<Option<bool>, CommandError> {
        db.update_module(self.key, |document: &mut Document, edit| {
            let tree = document.tree_mut();
            let placement = budget.query(tree.root()).placement(&self.path, &self.value, condition);
            let Some(placement) = placement? else { return Ok(false) };
            apply(tree, placement, self.value);
            edit.changed(event, 1);
            Ok(true)
        })
    }
}

/// Says whether the document was set.
fn set_document(
    db: &mut Db,
    key: &[u8],
    document: Document,
    condition: Condition,
    event: Event,
) -> Result<bool, CommandError> {
    let before = db.entry(key);
    if before.is_some_and(|entry| entry.as_module::<Document>().is_none()) {
        return Err(CommandError::WRONG_TYPE);
    }
    if let (Some(_), Condition::IfAbsent) | (None, Condition::IfPresent) = (before, condition) {
        return Ok(false);
    }
    let deadline = before.and_then(Entry::deadline);
    db.put(Entry::module(key, document, deadline), Some(event));
    Ok(true)
}

pub fn set(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let ((key, path), text) = (key_and_path(&mut args)?, args.bytes()?);
    let event = Event::module("json.set");
    let is_set = match parse_set_options(args) {
        // A whole document that is stored as it comes may need no tree.
        Ok((condition, None)) if path.is_root() => {
            set_document(db, key, Document::parse(text)?, condition, event)?
        }
        options => {
            let (mut value, (condition, precision)) = (Json::parse(text)?, options?);
            if let Some(precision) = precision {
                precision.apply(&mut value)?;
            }
            Write { key, path, value }.set(db, condition, &mut Budget::default(), event)?
        }
    };
    Ok(if is_set { reply.ok() } else { reply.null() })
}

fn parse_set_options(mut args: Args) -> Result<(Condition, Option<Precision>), CommandError> {
    let (mut condition, mut precision) = (Condition::Always, None);
    while let Some(option) = args.keyword() {
        match (&*option, condition) {
            (b"NX", Condition::Always) => condition = Condition::IfAbsent,
            (b"XX", Condition::Always) => condition = Condition::IfPresent,
            (b"FPHA", _) if precision.is_none() => {
                precision = Some(Precision::named(args.bytes()?).ok_or(CommandError::SYNTAX)?);
            }
            _ => return Err(CommandError::SYNTAX),
        }
    }
    Ok((condition, precision))
}

pub fn mset(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    if !args.len().is_multiple_of(3) {
        return Err(CommandError::arity("json.mset"));
    }
    let writes = (0..args.len() / 3).map(|_| Write::parse(&mut args));
    let writes = writes.collect::<Result<Vec<_>, _>>()?;
    rehearse(db, &writes)?;
    for write in writes {
        write.set(db, Condition::Always, &mut Budget::unlimited(), Event::module("json.mset"))?;
    }
    Ok(reply.ok())
}

/// Fails if any of the writes would. A key that is written again has a copy to take the earlier ones.
fn rehearse(db: &Db, writes: &[Write]) -> Result<(), CommandError> {
    let last_writes: HashMap<_, _> = writes.iter().map(|write| write.key).zip(0..).collect();
    let (mut copies, mut budget) = (HashMap::<&[u8], Document>::default(), Budget::default());
    for (Write { key, path, value }, index) in writes.iter().zip(0..) {
        let (stored, is_last) = (db.module::<Document>(key)?, last_writes[key] == index);
        if path.is_root() {
            copies.extend((!is_last).then(|| (*key, value.clone().into())));
            continue;
        }
        let copy = copies.remove(key);
        let root = copy.as_ref().or(stored).ok_or(NOT_AT_ROOT)?.root();
        let placement = budget.query(&root).placement(path, value, Condition::Always)?;
        let placement = placement.ok_or_else(|| no_match(path))?;
        drop(root);
        if !is_last && let Some(mut copy) = copy.or_else(|| stored.cloned()) {
            copy.tree_mut().set(placement, value.clone());
            copies.insert(key, copy);
        }
    }
    Ok(())
}

pub fn merge(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (mut write, event) = (Write::parse(&mut args)?, Event::module("json.merge"));
    let budget = &mut Budget::default();
    let is_merged = if db.module::<Document>(write.key)?.is_some() {
        write.place(db, Condition::Always, budget, event, Tree::merge)? == Some(true)
    } else {
        write.value = Tree::merged_into_nothing(&write.value);
        write.set(db, Condition::Always, budget, event)?
    };
    Ok(if is_merged { reply.ok() } else { reply.null() })
}

pub fn del(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let ((key, path), event) = (only_key_and_path(args)?, Event::module("json.del"));
    if path.is_root() {
        let exists = db.module::<Document>(key)?.is_some();
        if exists {
            db.notify(event, key);
            db.remove(key);
        }
        return Ok(reply.flag(exists));
    }
    let outcome = db.update_module(key, |document: &mut Document, edit| {
        let tree = document.tree_mut();
        let removed = tree.remove(&Budget::default().query(tree.root()).targets(&path)?);
        if removed > 0 {
            edit.changed(event, removed);
        }
        Ok::<_, CommandError>((removed, tree.root().child_count() == Some(0)))
    })?;
    let (removed, is_empty) = outcome.unwrap_or_default();
    if removed > 0 && is_empty {
        db.remove(key);
    }
    Ok(reply.count(removed))
}

pub fn clear(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let (key, path) = only_key_and_path(args)?;
    let outcome = db.update_module(key, |document: &mut Document, edit| {
        let tree = document.tree_mut();
        let cleared = tree.clear(&Budget::default().query(tree.root()).targets(&path)?);
        if cleared > 0 {
            edit.changed(Event::module("json.clear"), cleared);
        }
        Outcome::Ok(reply.count(cleared))
    });
    outcome?.ok_or(NO_DOCUMENT)
}
