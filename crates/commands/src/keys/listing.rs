//! Commands that look at a whole database.

use collections::Entry;
use keyspace::Db;
use resp::Reply;
use spec::glob;

use crate::scan::{ScanOptions, Subject, parse_cursor, write_page};
use crate::{Args, Outcome};

pub fn dbsize(db: &mut Db, _: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.count(db.key_count()))
}

pub fn randomkey(db: &mut Db, _: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.bulk_or_null(db.random_entry().map(Entry::key)))
}

pub fn keys(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let pattern = args.bytes()?;
    let is_literal = !pattern.iter().any(|byte| b"*?[\\".contains(byte));
    if is_literal {
        return Ok(reply.bulks(db.glance(pattern).map(Entry::key)));
    }
    Ok(reply.counted(Reply::array, |reply| {
        let selected = db.entries().map(Entry::key).filter(|key| glob::selects(pattern, key));
        selected.fold(0, |count, key| {
            reply.bulk(key);
            count + 1
        })
    }))
}

pub fn scan(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let cursor = parse_cursor(args.bytes()?)?;
    let options = ScanOptions::parse(args, Subject::Keys)?;
    let has_type = |entry: &Entry| {
        options.type_name.is_none_or(|name| name.eq_ignore_ascii_case(entry.type_name().as_ref()))
    };
    Ok(write_page(reply, |page| {
        db.scan(cursor, options.count, |entry| {
            if has_type(entry) && options.selects(entry.key()) {
                page.push(entry.key());
            }
        })
    }))
}
