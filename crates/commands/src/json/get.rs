//! JSON.GET and JSON.MGET, which answer with JSON text.

use std::rc::Rc;

use foldhash::HashSet;
use json::{Budget, Document, Json, JsonError, Layout, Path, Printer, Query};
use keyspace::Db;
use resp::Reply;
use smallvec::SmallVec;

use super::no_match;
use crate::{Args, CommandError, Keyword, Outcome};

const MAX_PATHS: usize = 1024;
const TOO_MANY_PATHS: CommandError = CommandError::fixed("ERR JSON.GET takes at most 1024 paths");

pub fn get(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let (mut layout, mut paths) = (Layout::default(), SmallVec::<[_; 2]>::new());
    while let Some(arg) = args.optional() {
        match &*Keyword::new(arg) {
            b"INDENT" => layout.indent = args.bytes()?,
            b"NEWLINE" => layout.newline = args.bytes()?,
            b"SPACE" => layout.space = args.bytes()?,
            // Clients still send it. Nothing is escaped that need not be.
            b"NOESCAPE" => {}
            _ if paths.len() == MAX_PATHS => return Err(TOO_MANY_PATHS),
            _ => paths.push(Path::parse(arg)?),
        }
    }
    if paths.is_empty() {
        paths.push(Path::parse(b".")?);
    }
    let Some(document) = db.module::<Document>(key)? else { return Ok(reply.null()) };
    let budget = &mut Budget::default();
    match &*paths {
        [path] => send(document, path, layout, budget, reply)?.ok_or_else(|| no_match(path)),
        _ => Ok(reply.bulk(by_path(&document.root(), &paths, layout, budget)?)),
    }
}

pub fn mget(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let (path, keys) = args.rest().split_last().ok_or(CommandError::SYNTAX)?;
    let (path, mut budget) = (Path::parse(path)?, Budget::default());
    keys.iter().try_fold(reply.array(keys.len()), |_, key| {
        let sent = match db.module::<Document>(key) {
            Ok(Some(document)) => send(document, &path, Layout::default(), &mut budget, reply)?,
            _ => None,
        };
        Ok(sent.unwrap_or_else(|| reply.null()))
    })
}

/// Sends nothing if a legacy path has no match.
fn send(
    document: &Document,
    path: &Path,
    layout: Layout,
    budget: &mut Budget,
    reply: &mut Reply,
) -> Result<Option<resp::Replied>, JsonError> {
    if path.is_root() && layout == Layout::default() {
        let text = document.text();
        return Ok(Some(if path.is_legacy() {
            reply.bulk(text)
        } else {
            reply.bulk([b"[", &*text, b"]"].concat())
        }));
    }
    let root = document.root();
    let (mut query, mut printer) = (budget.query(&root), Printer::new(layout));
    let matches = query.select(path)?;
    if path.is_legacy() && matches.is_empty() {
        return Ok(None);
    }
    print(&mut printer, &matches, path.is_legacy(), &mut query)?;
    Ok(Some(reply.bulk(printer.into_text())))
}

/// An object with a member for each path. One JSONPath among them makes all answer as JSONPaths.
fn by_path(
    root: &Json,
    paths: &[Rc<Path>],
    layout: Layout,
    budget: &mut Budget,
) -> Result<Vec<u8>, CommandError> {
    let is_legacy = paths.iter().all(|path| path.is_legacy());
    let (mut query, mut seen, mut members) = (budget.query(root), HashSet::default(), Vec::new());
    for path in paths.iter().filter(|path| seen.insert(path.text())) {
        let matches = query.select(path)?;
        if is_legacy && matches.is_empty() {
            return Err(no_match(path));
        }
        members.push((path.text(), matches));
    }
    let mut printer = Printer::new(layout);
    printer.object(members, &mut query, |printer, matches, query| {
        print(printer, &matches, is_legacy, query)
    })?;
    Ok(printer.into_text())
}

fn print(
    printer: &mut Printer,
    matches: &[&Json],
    is_legacy: bool,
    query: &mut Query,
) -> Result<(), JsonError> {
    match matches {
        [first, ..] if is_legacy => printer.value(first, query),
        _ => printer.array(matches.iter().copied(), query),
    }
}
