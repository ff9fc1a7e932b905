//! Random values of every type, and a way to compare them.

use std::sync::LazyLock;

use collections::hash::{Field, HashLimits, LargeHash};
use collections::list::{End, LargeList, Limit};
use collections::set::{LargeSet, SetLimits};
use collections::stream::{BlockLimits, Group, Stream, StreamId};
use collections::zset::{LargeZSet, Limits};
use collections::{Collection, Entry, StoredMut};
use config::Config;
use fastrand::Rng;

pub static DEFAULTS: LazyLock<Config> = LazyLock::new(|| crate::config(""));

/// An integer of any width, noise, or text that compresses.
pub fn text(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..4) {
        0 => (rng.i64(..) >> rng.u8(..64)).to_string().into_bytes(),
        1 => (0..rng.usize(..40)).map(|_| rng.u8(..)).collect(),
        2 => (0..rng.usize(..60)).map(|_| rng.u8(b'a'..b'c')).collect(),
        _ => format!("member:{}", rng.u16(..)).into_bytes(),
    }
}

pub fn build<T: Collection>(key: &str, fill: impl FnOnce(T::Mut<'_>)) -> Entry {
    let mut entry = Entry::empty::<T>(key.as_bytes());
    fill(T::view_mut(StoredMut::new(&mut entry).unwrap()));
    entry
}

/// Values of about `len` members that version 11 can hold.
pub fn common(len: usize, rng: &mut Rng) -> Vec<Entry> {
    let texts = Vec::from_iter((0..len).map(|_| text(rng)));
    let texts = Vec::from_iter(texts.iter().map(Vec::as_slice));
    vec![
        Entry::string(b"string", &texts.concat(), Some(rng.i64(0..))),
        Entry::string(&text(rng), texts[0], None),
        build::<LargeList>("list", |mut list| list.push(End::Back, &texts, Limit::new(-2))),
        build::<LargeSet>("set", |mut set| _ = set.insert_all(&texts, SetLimits::default())),
        build::<LargeSet>("integers", |mut set| {
            let shift = rng.u8(..60);
            for _ in 0..len {
                set.insert((rng.i64(..) >> shift).to_string().as_bytes(), SetLimits::default());
            }
        }),
        build::<LargeZSet>("scores", |mut set| {
            for member in &texts {
                let scores = [rng.f64(), rng.i64(..) as f64, f64::INFINITY, 5e-324, -7.0];
                set.update(member, Limits::default(), |_| rng.choice(scores));
            }
        }),
        hash(&texts, || None),
        build::<Stream>("stream", |stream| fill_stream(stream, &texts, rng)),
    ]
}

/// Values that need a later dialect.
pub fn newer(len: usize, rng: &mut Rng) -> Vec<Entry> {
    let texts = Vec::from_iter((0..len).map(|_| text(rng)));
    let texts = Vec::from_iter(texts.iter().map(Vec::as_slice));
    let stream = build::<Stream>("retried", |stream| {
        fill_stream(stream, &texts, rng);
        let ids = Vec::from_iter(stream.messages.descending(StreamId::MAX).map(|it| it.id).take(3));
        for id in ids {
            stream.groups.values_mut().for_each(|group| group.release(id, 2));
            stream.producers.record(b"producer", id.text().as_ref(), id, 0);
        }
    });
    let mut count = 0;
    let deadline = || {
        count += 1;
        (count % 3 != 2).then(|| rng.i64(1..=Field::MAX_DEADLINE))
    };
    vec![hash(&texts, deadline), stream]
}

fn hash(texts: &[&[u8]], mut deadline: impl FnMut() -> Option<i64>) -> Entry {
    build::<LargeHash>("hash", |mut hash| {
        for (name, value) in texts.iter().zip(texts.iter().rev()) {
            hash.insert(Field { name, value, deadline: deadline() }, HashLimits::default());
        }
    })
}

fn fill_stream(stream: &mut Stream, texts: &[&[u8]], rng: &mut Rng) {
    let mut group = Group::new(StreamId { ms: 9, seq: 9 }, rng.bool().then_some(1));
    group.see_consumer(b"ann", 1000);
    group.see_consumer(b"", 2000);
    for (at, text) in (1..).zip(texts) {
        let id = StreamId { ms: at * 1000, seq: rng.u64(..) >> rng.u8(..64) };
        let fields = [[&b"name"[..], text], [text, b"1"]];
        let limits = BlockLimits { messages: 100, bytes: 4096 };
        stream.messages.append(id, &fields[..rng.usize(1..=2)], limits);
        if rng.bool() {
            group.assign(id, if rng.bool() { b"ann" } else { b"" }, rng.i64(0..), rng.i64(0..9));
        }
        if at % 5 == 0 {
            stream.messages.delete(id);
        }
    }
    stream.groups.insert(b"group"[..].into(), group);
}

/// All that there is to know of an entry. It panics if the value is not sound.
pub fn describe(entry: &Entry) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(string) = entry.as_str() {
        lines.push(string.escape_ascii().to_string());
    } else if let Some(list) = entry.stored().map(LargeList::view) {
        lines.extend(list.iter().map(|item| format!("{item:?}")));
        assert_eq!(lines.len(), list.len());
    } else if let Some(set) = entry.stored().map(LargeSet::view) {
        assert!(set.iter().all(|member| set.contains(&member)));
        lines = distinct(set.iter().map(|member| member.escape_ascii().to_string()), set.len());
    } else if let Some(set) = entry.stored().map(LargeZSet::view) {
        assert!(
            set.iter().is_sorted() && set.iter().all(|it| set.score(it.member) == Some(it.score))
        );
        lines = distinct(set.iter().map(|item| format!("{item:?}")), set.len());
    } else if let Some(hash) = entry.stored().map(LargeHash::view) {
        assert!(hash.iter().all(|field| hash.get(field.name) == Some(field)));
        assert_eq!(hash.next_deadline(), hash.iter().filter_map(|field| field.deadline).min());
        lines = distinct(hash.iter().map(|field| format!("{field:?}")), hash.len());
    } else if let Some(stream) = entry.stored().map(Stream::view) {
        lines = describe_stream(stream);
    }
    assert!(!lines.is_empty(), "the value is empty");
    lines.push(format!("{:?} {} {:?}", entry.key(), entry.kind().name(), entry.deadline()));
    lines
}

fn distinct(lines: impl Iterator<Item = String>, len: usize) -> Vec<String> {
    let lines = std::collections::BTreeSet::from_iter(lines);
    assert_eq!(lines.len(), len);
    lines.into_iter().collect()
}

fn describe_stream(Stream { messages, groups, producers }: &Stream) -> Vec<String> {
    let all = || messages.ascending(StreamId::MIN);
    assert!(all().is_sorted_by(|a, b| a.id < b.id) && all().count() == messages.len());
    assert!(all().all(|message| message.id <= messages.last_id));
    let mut lines =
        Vec::from_iter(all().map(|it| format!("{} {:?}", it.id, Vec::from_iter(it.fields))));
    let counters = (messages.entries_added, messages.block_count());
    lines.push(format!("{} {} {counters:?}", messages.last_id, messages.max_deleted_id));
    for (name, group) in groups.iter() {
        let progress = (group.last_id, group.entries_read, group.lag(messages));
        lines.push(format!("{name:?} {progress:?} {:?}", group.released()));
        lines.extend(group.consumers().map(|consumer| format!("{consumer:?}")));
        lines.extend(group.pending_from(StreamId::MIN).map(|(id, pending)| {
            format!("{id} {:?} {} {}", pending.owner(), pending.delivered_at, pending.deliveries)
        }));
    }
    lines.push(format!("{:?} {} {}", producers.window(), producers.added, producers.duplicates));
    lines
        .extend(producers.iter(0).map(|(name, all)| format!("{name:?} {:?}", Vec::from_iter(all))));
    lines
}

#[track_caller]
pub fn assert_same(left: &[Entry], right: &[Entry]) {
    assert_eq!(left.len(), right.len());
    for (left, right) in left.iter().zip(right) {
        assert!(describe(left) == describe(right), "{} differs", left.key().escape_ascii());
    }
}
