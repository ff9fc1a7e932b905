//! Tags in an entry's header, through every change of its form.

use std::sync::Arc;

use larder_collections::tags::{Tag, TagBook};
use larder_collections::{Entry, Splice};

#[test]
fn an_entry_keeps_its_tags_through_every_change_and_frees_them_with_itself() {
    let (book, mut rng) = (Arc::new(TagBook::default()), fastrand::Rng::with_seed(1));
    let (mut key, mut value, mut deadline) = (Vec::new(), Vec::new(), None);
    let (mut entry, mut names) = (Entry::string(&key, &value, deadline), Vec::<[u8; 1]>::new());
    for round in 0..600 {
        let bytes = vec![round as u8; [0, 5, 300, 9000, 70_000][rng.usize(..5)]];
        match rng.u8(..8) {
            0 => {
                names = Vec::from_iter((0..rng.u8(..4)).map(|name| [name]));
                entry.set_tags(&Vec::from_iter(names.iter().map(|name| book.enter(name))));
            }
            1 => {
                key = bytes;
                entry.set_key(&key);
            }
            2 => {
                value = bytes;
                entry.set_string(&value);
            }
            3 => {
                deadline = rng.bool().then_some(round);
                entry.set_deadline(deadline);
            }
            4 => {
                entry.as_str_mut().unwrap().splice(0..0, 3).fill(7);
                value.splice(0..0, [7; 3]);
            }
            5 => entry.as_str_mut().unwrap().mark_edited(),
            6 => entry = entry.duplicate(&key),
            _ => entry = entry.share(),
        }
        assert!(entry.key() == key && *entry.as_str().unwrap() == value);
        assert_eq!((entry.deadline(), book.count()), (deadline, names.len()));
        assert!(entry.tags().iter().map(Tag::name).eq(&names));
    }
    drop(entry);
    assert_eq!(book.count(), 0);
}

#[test]
fn an_invalidation_ends_one_generation() {
    let (book, mut old) = (Arc::new(TagBook::default()), Entry::string(b"k", b"v", None));
    old.set_tags(&[book.enter(b"t")]);
    assert!(book.invalidate(b"t", 5).is_some());
    let new = book.enter(b"t");
    assert!(old.was_dead_at(5) && !old.was_dead_at(4) && !new.was_invalid_at(5));
    drop(old);
    assert!(book.contains(b"t"));
}

#[test]
fn damaged_tags_are_refused() {
    let bytes = Tag::encode(&[Tag::loose(Tag::LEASED), Tag::loose(b"one")]);
    assert_eq!(Tag::decode(&bytes).unwrap()[1].name(), b"one");
    let too_many = [&[1][..], &[0; 2 * 1002]].concat();
    for damaged in [&bytes[..bytes.len() - 1], &bytes[1..], &[], &too_many] {
        assert!(Tag::decode(damaged).is_none());
    }
}
