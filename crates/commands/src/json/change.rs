//! Commands that change each match of one type, and answer for each.

use std::rc::Rc;

use json::{Budget, Document, Json, JsonError, Number, Path, Query, Targets, Tree};
use keyspace::{Db, Event};
use resp::{Replied, Reply};

use super::inspect::as_resp;
use super::{NO_DOCUMENT, integer_or, key_and_path, no_match, only_key_and_path, wrong_type};
use crate::{Args, CommandError, Outcome};

/// A result for each match, or `None` for one of the wrong type.
type Results<R> = Vec<Option<R>>;

struct Change<'a> {
    key: &'a [u8],
    path: Rc<Path>,
    event: &'static str,
    /// The type that the command applies to.
    expected: &'static str,
}

impl Change<'_> {
    /// A legacy path also changes all its matches, and keeps only the last result.
    fn run<R>(
        &self,
        db: &mut Db,
        find: impl FnOnce(&mut Query, &Path) -> Result<Targets, JsonError>,
        apply: impl FnOnce(&mut Tree, &Targets) -> Result<Results<R>, JsonError>,
    ) -> Result<Results<R>, CommandError> {
        let outcome = db.update_module(self.key, |document: &mut Document, edit| {
            let tree = document.tree_mut();
            let targets = find(&mut Budget::default().query(tree.root()), &self.path)?;
            let mut results = apply(tree, &targets)?;
            let last = results.iter().rposition(Option::is_some);
            if last.is_some() {
                edit.changed(Event::module(self.event), 1);
            }
            match last {
                _ if !self.path.is_legacy() => Ok(results),
                Some(last) => Ok(vec![results.swap_remove(last)]),
                None => Err(match targets.values(tree.root()).next() {
                    Some(found) => wrong_type(self.expected, found),
                    None => no_match(&self.path),
                }),
            }
        });
        outcome?.ok_or(NO_DOCUMENT)
    }

    /// Replaces each scalar for which `next` gives a value, and returns those values.
    fn replace(
        &self,
        db: &mut Db,
        next: impl Fn(&Json) -> Option<Result<Json, JsonError>>,
    ) -> Result<Results<Json>, CommandError> {
        self.run(db, all_matches, |tree, targets| {
            let values = targets.values(tree.root()).map(|value| next(value).transpose());
            let values = values.collect::<Result<Vec<_>, _>>()?;
            tree.set_scalars(targets, &values);
            Ok(values)
        })
    }

    fn answer<R>(
        &self,
        results: Results<R>,
        reply: &mut Reply,
        answer: impl Fn(&mut Reply, R) -> Replied,
    ) -> Replied {
        let start = if self.path.is_legacy() { reply.later() } else { reply.array(results.len()) };
        results.into_iter().fold(start, |_, result| match result {
            Some(result) => answer(reply, result),
            None => reply.null(),
        })
    }
}

fn all_matches(query: &mut Query, path: &Path) -> Result<Targets, JsonError> {
    query.targets(path)
}

pub fn numincrby(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    calculate(db, args, reply, "json.numincrby", Number::checked_add)
}

pub fn nummultby(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    calculate(db, args, reply, "json.nummultby", Number::checked_mul)
}

fn calculate(
    db: &mut Db,
    mut args: Args,
    reply: &mut Reply,
    event: &'static str,
    operation: fn(Number, Number) -> Result<Number, JsonError>,
) -> Outcome {
    let (key, path) = key_and_path(&mut args)?;
    let operand = Json::parse(args.bytes()?)?;
    let operand = operand.as_number().ok_or_else(|| wrong_type("number", &operand))?;
    let change = Change { key, path, event, expected: "number" };
    let next = |value: &Json| Some(operation(value.as_number()?, operand).map(Json::Number));
    let mut values = change.replace(db, next)?.into_iter().map(Option::unwrap_or_default);
    if reply.is_resp3() {
        let start = reply.array(values.len());
        return Ok(values.fold(start, |_, value| as_resp(&value, reply)));
    }
    let value = if change.path.is_legacy() { values.next() } else { None };
    Ok(reply.bulk(value.unwrap_or_else(|| Json::Array(values.collect())).to_text()))
}

pub fn toggle(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let (key, path) = only_key_and_path(args)?;
    let change = Change { key, path, event: "json.toggle", expected: "boolean" };
    let values = change.replace(db, |value| Some(Ok(Json::Bool(!value.as_bool()?))))?;
    Ok(change.answer(values, reply, |reply, value| match value {
        Json::Bool(flag) if !change.path.is_legacy() => reply.flag(flag),
        _ => reply.bulk(value.to_text()),
    }))
}

pub fn strappend(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let path = Path::parse(if args.len() > 1 { args.bytes()? } else { b"." })?;
    let suffix = Json::parse(args.bytes()?)?;
    args.finish()?;
    let suffix = suffix.as_str().ok_or_else(|| wrong_type("string", &suffix))?;
    let change = Change { key, path, event: "json.strappend", expected: "string" };
    let lengths = change.run(
        db,
        |query, path| query.targets_to_extend(path, suffix),
        |tree, targets| Ok(tree.extend_strings(targets, suffix)),
    )?;
    Ok(change.answer(lengths, reply, Reply::count))
}

pub fn arrappend(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let change = on_arrays(&mut args, "json.arrappend")?;
    insert(db, change, None, args.rest(), reply)
}

pub fn arrinsert(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (change, index) = (on_arrays(&mut args, "json.arrinsert")?, args.parse()?);
    insert(db, change, Some(index), args.rest(), reply)
}

fn insert(
    db: &mut Db,
    change: Change,
    index: Option<i64>,
    values: &[&[u8]],
    reply: &mut Reply,
) -> Outcome {
    let values = values.iter().map(|text| Json::parse(text)).collect::<Result<Vec<_>, _>>()?;
    let lengths = change.run(
        db,
        |query, path| query.targets_to_insert(path, index, &values),
        |tree, targets| Ok(tree.insert(targets, index, &values)),
    )?;
    Ok(change.answer(lengths, reply, Reply::count))
}

pub fn arrpop(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (change, index) = (on_arrays(&mut args, "json.arrpop")?, integer_or(&mut args, -1)?);
    args.finish()?;
    let popped = change.run(db, all_matches, |tree, targets| Ok(tree.pop(targets, index)))?;
    Ok(change.answer(popped, reply, |reply, value| {
        reply.bulk_or_null(value.as_ref().map(Json::to_text))
    }))
}

pub fn arrtrim(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let change = on_arrays(&mut args, "json.arrtrim")?;
    let (start, stop) = (args.parse()?, args.parse()?);
    let lengths =
        change.run(db, all_matches, |tree, targets| Ok(tree.trim(targets, start, stop)))?;
    Ok(change.answer(lengths, reply, Reply::count))
}

fn on_arrays<'a>(args: &mut Args<'a>, event: &'static str) -> Result<Change<'a>, CommandError> {
    let (key, path) = key_and_path(args)?;
    Ok(Change { key, path, event, expected: "array" })
}
