//! Commands that tell something about each match.

use json::{Budget, Document, Json, Number, Path, clamped};
use keyspace::Db;
use resp::{Replied, Reply};

use super::{NO_DOCUMENT, integer_or, key_and_path, no_match, only_key_and_path, wrong_type};
use crate::{Args, Outcome};

/// How a command treats its matches.
#[derive(Clone, Copy)]
struct Reading {
    /// The type that it applies to.
    expected: &'static str,
    /// Its work grows with the size of a match.
    is_deep: bool,
    /// A legacy path without a match gives a null instead of an error.
    may_miss: bool,
}

impl Reading {
    const fn of(expected: &'static str) -> Self {
        Self { expected, is_deep: false, may_miss: false }
    }

    const fn deep(self) -> Self {
        Self { is_deep: true, ..self }
    }

    const fn may_miss(self) -> Self {
        Self { may_miss: true, ..self }
    }

    /// `answer` writes nothing for a value of the wrong type.
    fn each_match(
        self,
        document: &Document,
        path: &Path,
        reply: &mut Reply,
        answer: impl Fn(&Json, &mut Reply) -> Option<Replied>,
    ) -> Outcome {
        let (root, mut budget) = (document.root(), Budget::default());
        let mut query = budget.query(&root);
        let matches = query.select(path)?;
        if path.is_legacy() {
            return match matches.first() {
                Some(first) => answer(first, reply).ok_or_else(|| wrong_type(self.expected, first)),
                None if self.may_miss => Ok(reply.null()),
                None => Err(no_match(path)),
            };
        }
        matches.iter().try_fold(reply.array(matches.len()), |_, value| {
            if self.is_deep && matches.len() > 1 {
                query.spend(value.size())?;
            }
            Ok(answer(value, reply).unwrap_or_else(|| reply.null()))
        })
    }

    fn run(
        self,
        db: &Db,
        args: Args,
        reply: &mut Reply,
        answer: impl Fn(&Json, &mut Reply) -> Option<Replied>,
    ) -> Outcome {
        let (key, path) = only_key_and_path(args)?;
        match db.module(key)? {
            Some(document) => self.each_match(document, &path, reply, answer),
            None if path.is_legacy() => Ok(reply.null()),
            None => Err(NO_DOCUMENT),
        }
    }
}

pub fn strlen(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    Reading::of("string")
        .run(db, args, reply, |value, reply| Some(reply.count(value.as_str()?.len())))
}

pub fn arrlen(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    Reading::of("array")
        .run(db, args, reply, |value, reply| Some(reply.count(value.as_array()?.len())))
}

pub fn objlen(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let reading = Reading::of("object").may_miss();
    reading.run(db, args, reply, |value, reply| Some(reply.count(value.as_object()?.len())))
}

pub fn objkeys(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    Reading::of("object").deep().may_miss().run(db, args, reply, |value, reply| {
        let object = value.as_object()?;
        Some(object.iter().fold(reply.array(object.len()), |_, (name, _)| reply.bulk(name)))
    })
}

pub fn arrindex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, path) = key_and_path(&mut args)?;
    let sought = Json::parse(args.bytes()?)?;
    let (start, stop) = (integer_or(&mut args, 0)?, integer_or(&mut args, 0)?);
    args.finish()?;
    let document = db.module(key)?.ok_or(NO_DOCUMENT)?;
    Reading::of("array").deep().each_match(document, &path, reply, |value, reply| {
        let items = value.as_array()?;
        let end = if stop == 0 { items.len() } else { clamped(stop, items.len()) };
        let found = (clamped(start, items.len())..end).find(|&index| items[index] == sought);
        Some(reply.integer(found.map_or(-1, |index| index as i64)))
    })
}

pub fn type_(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let (key, path) = only_key_and_path(args)?;
    if reply.is_resp3() {
        reply.array(1);
    }
    let Some(document) = db.module(key)? else { return Ok(reply.null()) };
    let answer = |value: &Json, reply: &mut Reply| Some(reply.bulk(value.type_name()));
    Reading::of("a value").may_miss().each_match(document, &path, reply, answer)
}

pub fn resp(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let (key, path) = only_key_and_path(args)?;
    let Some(document) = db.module(key)? else { return Ok(reply.null()) };
    let answer = |value: &Json, reply: &mut Reply| Some(as_resp(value, reply));
    Reading::of("a value").deep().each_match(document, &path, reply, answer)
}

pub fn as_resp(value: &Json, reply: &mut Reply) -> Replied {
    match value {
        Json::Null => reply.null(),
        Json::Bool(flag) => reply.simple(if *flag { "true" } else { "false" }),
        Json::Number(Number::Integer(number)) => reply.integer(*number),
        Json::Number(Number::Unsigned(_)) => reply.big_number(&value.to_text()),
        Json::Number(Number::Float(number)) => reply.double(*number),
        Json::String(text) => reply.bulk(text),
        Json::Array(items) => {
            reply.array(1 + items.len());
            items.iter().fold(reply.simple("["), |_, item| as_resp(item, reply))
        }
        Json::Object(object) => {
            reply.array(1 + 2 * object.len());
            object.iter().fold(reply.simple("{"), |_, (name, value)| {
                reply.bulk(name);
                as_resp(value, reply)
            })
        }
    }
}

pub fn memory(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let (key, path) = only_key_and_path(args)?;
    let Some(document) = db.module::<Document>(key)? else {
        return Ok(if path.is_legacy() { reply.count(0) } else { reply.array(0) });
    };
    let whole = path.is_root().then(|| collections::module::Module::heap_bytes(document));
    Reading::of("a value").deep().each_match(document, &path, reply, |value, reply| {
        Some(reply.count(whole.unwrap_or_else(|| value.memory_usage())))
    })
}

pub fn help(_: &mut Db, _: Args, reply: &mut Reply) -> Outcome {
    Ok(spec::help(const { spec::id("json.debug") }, |_| true, reply))
}
