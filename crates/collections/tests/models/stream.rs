//! Streams and consumer groups against ordered maps.

use std::collections::BTreeMap;

use fastrand::Rng;
use larder_collections::stream::{
    BlockLimits, Group, Message, References, Sorted, Stream, StreamId, Threshold, Trim, Window,
};

type Fields = Vec<[Vec<u8>; 2]>;

fn id(ms: u64) -> StreamId {
    StreamId { ms, seq: 0 }
}

fn owned(message: Message) -> (StreamId, Fields) {
    (message.id, message.fields.map(|field| field.map(<[u8]>::to_vec)).collect())
}

fn any_fields(rng: &mut Rng) -> Fields {
    let names = [["a", "b"].as_slice(), &["a", "b"], &["a"], &["a", "", "c"]][rng.usize(..4)];
    let mut value = || vec![rng.u8(..); [0, 3, 25, 200][rng.usize(..4)]];
    names.iter().map(|name| [name.as_bytes().to_vec(), value()]).collect()
}

fn id_after(rng: &mut Rng, last: StreamId) -> StreamId {
    match rng.usize(..3) {
        0 => last.next().unwrap(),
        1 => StreamId { ms: last.ms + 1, seq: 0 },
        _ => StreamId { ms: last.ms + (1 << rng.u32(..40)), seq: rng.u64(..) >> rng.u32(..64) },
    }
}

fn exact(threshold: Threshold) -> Trim {
    Trim { threshold, approximate: false, most: usize::MAX, references: References::Keep }
}

/// Messages 1 to `len`, four to a block.
fn numbered(len: u64) -> Stream {
    let mut stream = Stream::new();
    for ms in 1..=len {
        stream.messages.append(id(ms), &[[b"a", b"b"]], BlockLimits { messages: 4, bytes: 0 });
    }
    stream
}

#[test]
fn behaves_as_an_ordered_map() {
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let limits = BlockLimits {
            messages: [0, 1, 5, 100][seed as usize % 4],
            bytes: [0, 300, 4096][seed as usize % 3],
        };
        let (mut stream, mut model) = (Stream::new(), BTreeMap::<StreamId, Fields>::new());
        let mut ids = vec![StreamId::MIN, StreamId::MAX];
        for _ in 0..600 {
            let some_id = ids[rng.usize(..ids.len())];
            match rng.usize(..100) {
                0..65 => {
                    let (id, fields) =
                        (id_after(&mut rng, stream.messages.last_id), any_fields(&mut rng));
                    let borrowed: Vec<_> =
                        fields.iter().map(|[name, value]| [&name[..], value]).collect();
                    stream.messages.append(id, &borrowed, limits);
                    model.insert(id, fields);
                    ids.push(id);
                }
                65..90 => {
                    assert_eq!(stream.messages.delete(some_id), model.remove(&some_id).is_some())
                }
                90..94 => {
                    let Some((last, _)) = model.pop_last() else { continue };
                    assert!(stream.messages.delete(last));
                    stream.messages.last_id = model.last_key_value().map_or(last, |(id, _)| *id);
                }
                94..99 => {
                    let count = rng.usize(..=model.len().min(12));
                    assert_eq!(
                        stream.trim(exact(Threshold::MaxLen(model.len() - count))).count,
                        count
                    );
                    (0..count).for_each(|_| _ = model.pop_first());
                }
                _ => {
                    stream.trim(exact(Threshold::MinId(some_id)));
                    model = model.split_off(&some_id);
                }
            }
            let messages = &stream.messages;
            let copied = |(id, fields): (&StreamId, &Fields)| (*id, fields.clone());
            assert_eq!(messages.len(), model.len(), "seed {seed}");
            assert_eq!(messages.first().map(owned), model.first_key_value().map(copied));
            assert_eq!(messages.last().map(owned), model.last_key_value().map(copied));
            assert_eq!(messages.get(some_id).map(owned), model.get_key_value(&some_id).map(copied));
            let (above, below) = (model.range(some_id..), model.range(..=some_id).rev());
            assert!(messages.ascending(some_id).map(owned).take(9).eq(above.map(copied).take(9)));
            assert!(messages.descending(some_id).map(owned).take(9).eq(below.map(copied).take(9)));
        }
        assert!(stream.messages.ascending(StreamId::MIN).map(owned).eq(model), "seed {seed}");
    }
}

#[test]
fn an_approximate_trim_drops_whole_blocks_within_its_limit() {
    let trim = |len, most| Trim { approximate: true, most, ..exact(Threshold::MaxLen(len)) };
    assert_eq!(numbered(12).trim(trim(9, 100)).count, 0);
    assert_eq!(numbered(12).trim(trim(3, 100)).count, 8);
    assert_eq!(numbered(12).trim(trim(0, 7)).count, 4);
}

#[test]
fn a_respectful_trim_spares_what_is_unread_or_pending() {
    let mut stream = numbered(12);
    let mut group = Group::new(id(10), None);
    group.see_consumer(b"c", 0);
    group.assign(id(2), b"c", 0, 1);
    group.release(id(9), 0);
    stream.groups.insert(b"g"[..].into(), group);
    stream.trim(Trim { references: References::Respect, ..exact(Threshold::MaxLen(0)) });
    let left = stream.messages.ascending(StreamId::MIN).map(|message| message.id.ms);
    assert_eq!(left.collect::<Vec<_>>(), [2, 9, 11, 12]);
}

#[test]
fn pending_lists_agree_with_a_queue_in_order_of_change() {
    const NAMES: [&[u8]; 3] = [b"a", b"b", b"c"];
    for seed in 0..16 {
        let mut rng = Rng::with_seed(seed);
        let mut group = Group::new(StreamId::MIN, None);
        let mut model: Vec<(StreamId, Option<&[u8]>, i64)> = Vec::new();
        for step in 0..300 {
            let (id, name, time) = (id(rng.u64(..30)), NAMES[rng.usize(..3)], rng.i64(0..5));
            let before = model.len();
            match rng.usize(..20) {
                0 => {
                    model.retain(|(_, owner, _)| *owner != Some(name));
                    assert_eq!(group.remove_consumer(name).unwrap_or(0), before - model.len());
                }
                choice => {
                    model.retain(|(other, ..)| *other != id);
                    if choice < 6 {
                        assert_eq!(group.acknowledge(id), before > model.len());
                    } else if choice < 9 {
                        group.release(id, 0);
                        model.push((id, None, 0));
                    } else {
                        group.see_consumer(name, time);
                        group.assign(id, name, time, 1);
                        model.push((id, Some(name), time));
                    }
                }
            }
            model.sort_by_key(|&(_, owner, time)| (owner.is_some(), time));
            if step > 100 {
                let by_age = group.pending_by_age().map(|(id, p)| (id, p.owner(), p.delivered_at));
                assert_eq!(by_age.collect::<Vec<_>>(), model, "seed {seed}");
            }
            for consumer in group.consumers() {
                let owned = model.iter().filter(|(_, owner, _)| *owner == Some(consumer.name()));
                let mut ids: Vec<_> = owned.map(|(id, ..)| *id).collect();
                ids.sort_unstable();
                assert!(consumer.pending_from(StreamId::MIN).eq(ids), "seed {seed}");
            }
        }
    }
}

#[test]
fn producers_forget_tokens_by_number_and_by_age() {
    let mut producers = Stream::new().producers;
    producers.set_window(Window { seconds: 1, size: 2 });
    for (token, ms) in [(b"1", 100), (b"2", 200), (b"3", 300)] {
        producers.record(b"p", token, id(ms), ms as i64);
    }
    assert_eq!(producers.find(b"p", b"1", 300), None);
    assert_eq!(producers.find(b"p", b"2", 1199), Some(id(200)));
    assert_eq!(producers.find(b"q", b"2", 1199), None);
    assert_eq!(producers.iter(1200).map(|(_, tokens)| tokens.len()).collect::<Vec<_>>(), [1]);
    assert_eq!(producers.find(b"p", b"2", 1200), None);
    assert_eq!(producers.iter(1300).count(), 0);
}

#[test]
fn producers_agree_with_a_queue_of_their_last_tokens() {
    for seed in 0..16 {
        let mut rng = Rng::with_seed(seed);
        let (mut producers, size) = (Stream::new().producers, rng.usize(1..30));
        producers.set_window(Window { seconds: 1, size });
        let mut model: Vec<Vec<(u8, StreamId)>> = vec![Vec::new(); rng.usize(1..24)];
        let mut now = 0;
        for _ in 0..2000 {
            now += if rng.usize(..400) == 0 { 900 } else { 1 };
            producers.sweep(now as i64);
            let (name, token) = (rng.usize(..model.len()), rng.u8(..40));
            let (queue, name) = (&mut model[name], [name as u8]);
            queue.retain(|(_, id)| id.ms + 1000 > now);
            let known = queue.iter().find(|(other, _)| *other == token).map(|(_, id)| *id);
            assert_eq!(producers.find(&name, &[token], now as i64), known, "seed {seed}");
            producers.record(&name, &[token], id(now), now as i64);
            queue.retain(|(other, _)| *other != token);
            queue.push((token, id(now)));
            queue.drain(..queue.len().saturating_sub(size));
        }
    }
}

#[test]
fn a_sorted_map_agrees_with_a_tree_as_it_swells_and_empties() {
    let mut rng = Rng::with_seed(1);
    let (mut map, mut model) = (Sorted::new(), BTreeMap::new());
    for step in 0..6000 {
        let key = rng.u8(..40);
        if step / 300 % 2 == 0 && rng.bool() {
            assert_eq!(map.insert(key, step), model.insert(key, step));
        } else if step % 97 == 0 {
            map.retain(|value| *value % 3 != 0);
            model.retain(|_, value| *value % 3 != 0);
        } else {
            assert_eq!(map.remove(&key), model.remove(&key));
        }
        let other = rng.u8(..40);
        assert_eq!(map.get(&other), model.get(&other));
        assert!(map.starting_at(other).rev().eq(model.range(other..).rev()));
        assert!(map.iter().eq(&model));
    }
}
