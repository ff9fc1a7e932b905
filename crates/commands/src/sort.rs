//! SORT and SORT_RO.

use std::cmp::Ordering;
use std::ops::Range;

use collections::hash::LargeHash;
use collections::list::{End, LargeList, Limit};
use collections::set::LargeSet;
use collections::zset::{LargeZSet, Limits, Order};
use collections::{Blob, Collection, Entry};
use keyspace::{Db, Event};
use memchr::{memchr, memmem};
use resp::{Reply, parse_f64};

use crate::{Args, Binding, CommandError, Outcome, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("sort", |db, args, reply| sort(db, args, true, reply)).wants(PartAt::Whole),
    bind("sort_ro", |db, args, reply| sort(db, args, false, reply)).wants(PartAt::Whole),
];

const NOT_A_NUMBER: CommandError =
    CommandError::fixed("ERR One or more scores can't be converted into double");
/// A stored result is logged as RPUSHes of at most this many items.
const ITEMS_PER_EFFECT: usize = 1024;

fn sort(db: &mut Db, args: Args, may_store: bool, reply: &mut Reply) -> Outcome {
    let request = Request::parse(args, may_store, db.config().cluster_enabled)?;
    unpack_sorted_set(db, request.key);
    db.count_lookups(true);
    let elements = match db.entry(request.key) {
        Some(entry) => request.arrange(db, entry)?,
        None => Vec::new(),
    };
    let mut name = Vec::new();
    let mut values = elements
        .iter()
        .flat_map(|element| request.gets.iter().map(move |pattern| (pattern, &**element)));
    let Some(destination) = request.destination else {
        let header = reply.array(elements.len() * request.gets.len());
        return values.try_fold(header, |_, (pattern, element)| {
            let replied = reply.bulk_or_null(pattern.look_up(db, element, &mut name));
            if reply.is_full() { Err(CommandError::REPLY_TOO_LARGE) } else { Ok(replied) }
        });
    };
    let look_up = |(pattern, element): (&Pattern<'_>, _)| {
        Blob::from(pattern.look_up(db, element, &mut name).unwrap_or_default())
    };
    let items: Vec<Blob> = values.map(look_up).collect();
    store(db, destination, &items);
    Ok(reply.count(items.len()))
}

/// Redis sorts only the large form, and leaves the set in it, which OBJECT ENCODING shows.
fn unpack_sorted_set(db: &mut Db, key: &[u8]) {
    let stored = db.glance(key).and_then(Entry::stored::<LargeZSet>);
    if stored.is_some_and(|stored| LargeZSet::view(stored).is_listpack()) {
        _ = db.update::<LargeZSet, _, CommandError>(key, |mut zset, _| {
            zset.expect_members(usize::MAX, Limits::default());
            Ok(())
        });
    }
}

/// The result is logged, not the command: ties and other keys' deadlines could make a replay differ.
fn store(db: &mut Db, key: &[u8], items: &[Blob]) {
    let items: Vec<&[u8]> = items.iter().map(|item| &**item).collect();
    if db.is_logging() {
        if db.glance(key).is_some() {
            db.log(&[b"DEL", key]);
        }
        for batch in items.chunks(ITEMS_PER_EFFECT) {
            db.log(&[&[b"RPUSH", key], batch].concat());
        }
    }
    let limit = Limit::new(db.config().list_max_listpack_size.into());
    db.store::<LargeList, _>(key, Event::list("sortstore"), |mut list| {
        list.push(End::Back, &items, limit);
    });
}

struct Request<'a> {
    key: &'a [u8],
    by: Pattern<'a>,
    /// BY was given a pattern without a star.
    keeps_order: bool,
    is_alpha: bool,
    is_descending: bool,
    offset: usize,
    count: usize,
    gets: Vec<Pattern<'a>>,
    destination: Option<&'a [u8]>,
}

impl<'a> Request<'a> {
    fn parse(mut args: Args<'a>, may_store: bool, in_cluster: bool) -> Result<Self, CommandError> {
        let mut request = Self {
            key: args.bytes()?,
            by: Pattern::Element,
            keeps_order: false,
            is_alpha: false,
            is_descending: false,
            offset: 0,
            count: usize::MAX,
            gets: Vec::new(),
            destination: None,
        };
        let key = request.key;
        let check_slot = |option, pattern| {
            if !in_cluster || spec::slot_of_pattern(pattern) == Some(spec::slot(key)) {
                return Ok(());
            }
            Err(CommandError::new(format!(
                "ERR {option} option of SORT denied in Cluster mode when keys formed by the \
                 pattern may be in different slots."
            )))
        };
        while let Some(word) = args.keyword() {
            match &*word {
                b"ASC" => request.is_descending = false,
                b"DESC" => request.is_descending = true,
                b"ALPHA" => request.is_alpha = true,
                b"LIMIT" if args.len() >= 2 => {
                    request.offset = args.parse::<i64>()?.try_into().unwrap_or(0);
                    request.count = args.parse::<i64>()?.try_into().unwrap_or(usize::MAX);
                }
                b"BY" => {
                    let text = args.bytes()?;
                    request.by = Pattern::new(text);
                    if matches!(request.by, Pattern::Key { .. }) {
                        check_slot("BY", text)?;
                    }
                    request.keeps_order |= !matches!(request.by, Pattern::Key { .. });
                }
                b"GET" => {
                    let text = args.bytes()?;
                    if text != b"#" {
                        check_slot("GET", text)?;
                    }
                    request.gets.push(Pattern::new(text));
                }
                b"STORE" if may_store => request.destination = Some(args.bytes()?),
                _ => return Err(CommandError::SYNTAX),
            }
        }
        if request.gets.is_empty() {
            request.gets.push(Pattern::Element);
        }
        Ok(request)
    }

    /// The elements that LIMIT selects, in their order.
    fn arrange(&self, db: &Db, entry: &Entry) -> Result<Vec<Blob>, CommandError> {
        let mut elements = Vec::new();
        if let Some(list) = entry.stored().map(LargeList::view) {
            let items = list.range(self.ranks_to_read(list.len()));
            elements.extend(items.map(|item| item.with_bytes(|bytes| Blob::from(bytes))));
        } else if let Some(zset) = entry.stored().map(LargeZSet::view) {
            let ranks = self.ranks_to_read(zset.len());
            zset.for_each(ranks, Order::Ascending, |item| elements.push(item.member.into()));
        } else {
            let set = entry.stored().map(LargeSet::view).ok_or(CommandError::WRONG_TYPE)?;
            let members = set.iter().map(|member| Blob::from(&*member));
            return match (self.keeps_order, self.destination.is_some() || db.is_scripted()) {
                (false, _) => self.sort(db, members.collect()),
                // A set has no order to keep, so for STORE or a script it gets that of its bytes.
                (true, true) => {
                    Ok(self.select(members.collect(), |a, b| self.direct(a[..].cmp(b))))
                }
                (true, false) => Ok(members.skip(self.offset).take(self.count).collect()),
            };
        }
        if !self.keeps_order {
            return self.sort(db, elements);
        }
        if self.is_descending {
            elements.reverse();
        }
        Ok(elements)
    }

    /// A collection whose own order is kept is read only where LIMIT points.
    fn ranks_to_read(&self, len: usize) -> Range<usize> {
        let window = self.window(len);
        match (self.keeps_order, self.is_descending) {
            (false, _) => 0..len,
            (true, false) => window,
            (true, true) => len - window.end..len - window.start,
        }
    }

    fn window(&self, len: usize) -> Range<usize> {
        self.offset.min(len)..self.offset.saturating_add(self.count).min(len)
    }

    fn sort(&self, db: &Db, mut elements: Vec<Blob>) -> Result<Vec<Blob>, CommandError> {
        let mut name = Vec::new();
        let weights = elements.iter().map(|element| self.by.look_up(db, element, &mut name));
        let order: Vec<usize> = if self.is_alpha {
            // Equal weights keep their order, in either direction.
            let compare = |a: &(Option<&[u8]>, usize), b: &(Option<&[u8]>, usize)| {
                self.direct(a.0.cmp(&b.0)).then(a.1.cmp(&b.1))
            };
            self.select(weights.zip(0..).collect(), compare).into_iter().map(|(_, at)| at).collect()
        } else {
            let scores = weights.map(|weight| weight.map_or(Some(0.0), parse_f64));
            let scores = scores.zip(0..).map(|(score, at)| Some((score?, at)));
            let compare = |a: &(f64, usize), b: &(f64, usize)| {
                let by_score = a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal);
                self.direct(by_score.then_with(|| elements[a.1][..].cmp(&elements[b.1])))
            };
            let scores = scores.collect::<Option<_>>().ok_or(NOT_A_NUMBER)?;
            self.select(scores, compare).into_iter().map(|(_, at)| at).collect()
        };
        Ok(order.into_iter().map(|at| std::mem::take(&mut elements[at])).collect())
    }

    /// Sorts no more than what LIMIT selects, and drops the rest.
    fn select<T>(&self, mut items: Vec<T>, compare: impl Fn(&T, &T) -> Ordering) -> Vec<T> {
        let window = self.window(items.len());
        if window.end < items.len() {
            items.select_nth_unstable_by(window.end, &compare);
            items.truncate(window.end);
        }
        if window.start > 0 {
            items.select_nth_unstable_by(window.start - 1, &compare);
            items.drain(..window.start);
        }
        items.sort_unstable_by(compare);
        items
    }

    fn direct(&self, ordering: Ordering) -> Ordering {
        if self.is_descending { ordering.reverse() } else { ordering }
    }
}

/// Where BY or GET finds a value for an element.
enum Pattern<'a> {
    /// `#`
    Element,
    /// `prefix*suffix`, a string; or `prefix*suffix->field`, a field of a hash.
    Key {
        prefix: &'a [u8],
        suffix: &'a [u8],
        field: Option<&'a [u8]>,
    },
    Nothing,
}

impl<'a> Pattern<'a> {
    fn new(text: &'a [u8]) -> Self {
        let Some(star) = memchr(b'*', text) else {
            return if text == b"#" { Self::Element } else { Self::Nothing };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        match memmem::find(rest, b"->").map(|arrow| (&rest[..arrow], &rest[arrow + 2..])) {
            Some((suffix, field @ [_, ..])) => Self::Key { prefix, suffix, field: Some(field) },
            _ => Self::Key { prefix, suffix: rest, field: None },
        }
    }

    /// `name` is room in which to spell the key. A key of the wrong type counts as missing.
    fn look_up<'v>(&self, db: &'v Db, element: &'v [u8], name: &mut Vec<u8>) -> Option<&'v [u8]> {
        let Self::Key { prefix, suffix, field } = *self else {
            return matches!(self, Self::Element).then_some(element);
        };
        name.clear();
        [prefix, element, suffix].iter().for_each(|part| name.extend_from_slice(part));
        match field {
            Some(field) => db.find::<LargeHash>(name).ok()??.at(db.now()).value(field),
            None => Some(db.string(name).ok()??.bytes()),
        }
    }
}
