use fastrand::Rng;
use larder_collections::set::{LargeSet, SetLimits};
use larder_collections::{Blob, Collection, Entry, Kind, Splice, StoredMut, Str};

/// Lengths on both sides of every change of header, size class and form.
fn length(rng: &mut Rng) -> usize {
    const EDGES: [usize; 11] = [0, 8, 64, 256, 1024, 1076, 8000, 8192, 65_535, 70_000, 262_144];
    (EDGES[rng.usize(..EDGES.len())] + rng.usize(..5)).saturating_sub(2)
}

fn bytes(rng: &mut Rng) -> Vec<u8> {
    let mut bytes = vec![0; length(rng)];
    rng.fill(&mut bytes);
    bytes
}

#[test]
fn a_blob_is_spliced_as_a_vec_is() {
    let mut rng = Rng::with_seed(1);
    let (mut blob, mut model) = (Blob::default(), Vec::new());
    for _ in 0..300 {
        let start = rng.usize(..=model.len());
        let end = if rng.bool() { model.len() } else { rng.usize(start..=model.len()) };
        let with = if rng.bool() { bytes(&mut rng) } else { vec![7; rng.usize(..4)] };
        blob.replace(start..end, &with);
        model = [&model[..start], &with, &model[end..]].concat();
        assert!(*blob.clone() == *model);
    }
}

#[test]
fn a_string_entry_keeps_its_other_parts_through_every_change() {
    let mut rng = Rng::with_seed(2);
    let (mut key, mut value, mut deadline) = (Vec::new(), Vec::new(), None);
    let mut entry = Entry::default();
    entry.set_stamp(0xBEEF);
    entry.set_saved_bit(true);
    for _ in 0..400 {
        match rng.u8(..7) {
            0 => {
                key = bytes(&mut rng);
                entry.set_key(&key);
            }
            1 => {
                deadline = rng.bool().then(|| rng.i64(..));
                entry.set_deadline(deadline);
            }
            2 => {
                value = bytes(&mut rng);
                entry.set_string(&value);
            }
            3 => {
                value.resize(length(&mut rng), 0);
                entry.as_str_mut().unwrap().resize(value.len());
            }
            4 => entry.as_str_mut().unwrap().mark_edited(),
            5 => {
                rng.fill(&mut key);
                entry.set_key(&key);
            }
            _ if value.is_empty() => {}
            _ => {
                let at = rng.usize(..value.len());
                value[at] ^= 0xFF;
                entry.as_str_mut().unwrap()[at] ^= 0xFF;
            }
        }
        assert!(entry.key() == key && *entry.as_str().unwrap() == *value);
        assert_eq!((entry.deadline(), entry.stamp(), entry.saved_bit()), (deadline, 0xBEEF, true));
    }
}

#[test]
fn a_deadline_comes_and_goes_without_a_copy_where_its_room_is_free() {
    let (mut in_place, sizes) = (0, 1025..1153);
    for size in sizes.clone() {
        let value = vec![7; size - 5];
        let mut entry = Entry::string(b"k", &value, None);
        let (bytes, address) = (entry.heap_bytes(), entry.key().as_ptr());
        assert_eq!((bytes, entry.deadline()), (size.next_multiple_of(64), None));
        entry.set_deadline(Some(i64::MIN));
        assert!(entry.deadline().is_some_and(|deadline| deadline < 0));
        in_place += usize::from(entry.key().as_ptr() == address);
        entry.set_deadline(None);
        assert_eq!((entry.heap_bytes(), entry.deadline()), (bytes, None));
        assert!(*entry.as_str().unwrap() == *value);
    }
    assert_eq!(in_place, sizes.len() / 8 * 7);
}

#[test]
fn a_reply_keeps_the_long_string_that_it_was_given() {
    let mut entry = Entry::string(b"key", &[1; 20_000], None);
    let Some(Str::Shared(shared)) = entry.as_str() else { panic!("it is long") };
    let sent = shared.to_arc();
    entry.as_str_mut().unwrap()[0] = 2;
    assert_eq!((sent[0], entry.as_str().unwrap()[0]), (1, 2));
}

#[test]
fn a_very_long_string_takes_whole_pages_and_does_not_start_its_buffer() {
    let lead_and_size = |len| {
        let entry = Entry::string(b"key", &vec![1; len], None);
        let Some(Str::Shared(shared)) = entry.as_str() else { panic!("it is long") };
        (shared.to_arc().lead(), entry.heap_bytes() / 1024)
    };
    let found = [32 << 10, 64 << 10, 1_000_000, 1 << 20].map(lead_and_size);
    assert_eq!(found, [(0, 32), (2048, 68), (2048, 980), (2048, 1028)]);
}

#[test]
fn a_shared_collection_does_not_see_later_changes() {
    let add = |entry: &mut Entry, member: &str| {
        LargeSet::view_mut(StoredMut::new(entry).unwrap())
            .insert(member.as_bytes(), SetLimits::default());
    };
    let mut entry = Entry::empty::<LargeSet>(b"key");
    (0..200).for_each(|number| add(&mut entry, &format!("m{number}")));
    let shared = entry.share();
    add(&mut entry, "later");
    assert_eq!((shared.large_len(), entry.large_len()), (Some(200), Some(201)));

    entry.set_string(b"now a string");
    assert_eq!((entry.kind(), entry.is_large()), (Kind::String, false));
}

#[test]
fn a_common_entry_takes_no_more_than_its_bytes_and_two() {
    assert_eq!(Entry::string(&[b'k'; 14], &[b'v'; 32], None).heap_bytes(), 48);
    assert_eq!(Entry::string(&[b'k'; 14], &[b'v'; 32], Some(1)).heap_bytes(), 56);
}

#[test]
fn a_copy_past_the_cache_is_exact_at_any_alignment() {
    let mut source = vec![0; 40_000];
    Rng::with_seed(5).fill(&mut source);
    for (kept, skipped) in [(0, 0), (1, 3), (17, 64), (63, 7231), (64, 7233)] {
        let mut copy = source[..kept].to_vec();
        larder_collections::append_uncached(&mut copy, &source[skipped..]);
        assert!(copy == [&source[..kept], &source[skipped..]].concat());
    }
}
