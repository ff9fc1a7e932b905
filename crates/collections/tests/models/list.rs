//! Lists against a `VecDeque`.

use std::collections::VecDeque;

use fastrand::Rng;
use larder_collections::list::{Batch, End, Item, LargeList, Limit, List, ListMut};
use larder_collections::{Collection, Entry, Large, Stored, StoredMut};

struct Subject(Entry);

impl Subject {
    fn new() -> Self {
        Self(Entry::empty::<LargeList>(b"key"))
    }

    fn stored(&self) -> Stored<'_, LargeList> {
        self.0.stored().unwrap()
    }

    fn read(&self) -> List<'_> {
        LargeList::view(self.stored())
    }

    fn write(&mut self) -> ListMut<'_> {
        LargeList::view_mut(StoredMut::new(&mut self.0).unwrap())
    }

    fn overhead_per_item(&self, payload: usize) -> f64 {
        let Stored::Large(large) = self.stored() else { panic!("the list is packed") };
        large.heap_bytes() as f64 / large.len() as f64 - payload as f64
    }
}

fn bytes(item: Item) -> Vec<u8> {
    item.with_bytes(<[u8]>::to_vec)
}

/// `variety` widens the choice, from items of one width to integers, near-integers and giants.
fn any_item(rng: &mut Rng, variety: usize) -> Vec<u8> {
    const NEAR_INTEGERS: [&str; 7] = ["", "-", "-0", "007", "+1", "1 ", "9223372036854775808"];
    let len = match rng.usize(..variety) {
        0..20 => 40,
        20..60 => return (rng.i64(..) >> rng.u32(..64)).to_string().into(),
        60..65 => return NEAR_INTEGERS[rng.usize(..NEAR_INTEGERS.len())].into(),
        65..90 => rng.usize(..60),
        90..98 => rng.usize(240..260),
        _ => [4000, 8190, 20_000, 70_000][rng.usize(..4)],
    };
    vec![rng.u8(b'a'..=b'e'); len]
}

fn step(
    rng: &mut Rng,
    list: &mut Subject,
    model: &mut VecDeque<Vec<u8>>,
    variety: usize,
    limit: Limit,
) {
    let end = if rng.bool() { End::Front } else { End::Back };
    let item = any_item(rng, variety);
    match rng.usize(..20) {
        0..8 => {
            let most = if rng.usize(..10) == 0 { 400 } else { 3 };
            let items: Vec<_> = (0..rng.usize(1..most)).map(|_| any_item(rng, variety)).collect();
            let texts = Vec::from_iter(items.iter().map(Vec::as_slice));
            if end == End::Back && rng.bool() {
                let mut batch = Batch::default();
                texts.into_iter().for_each(|text| batch.push(text.into()));
                list.write().append(&batch, limit);
            } else {
                list.write().push(end, &texts, limit);
            }
            for item in items {
                if end == End::Front { model.push_front(item) } else { model.push_back(item) }
            }
        }
        8..12 => {
            let most = if rng.usize(..15) == 0 { model.len() } else { model.len().min(3) };
            let count = rng.usize(..=most);
            list.write().remove(end, count, limit);
            let start = if end == End::Front { 0 } else { model.len() - count };
            model.drain(start..start + count);
        }
        12..15 if !model.is_empty() => {
            let index = rng.usize(..model.len());
            list.write().set(index, &item, limit);
            model[index] = item;
        }
        12..19 => {
            let index = rng.usize(..=model.len());
            list.write().insert(index, &item, limit);
            model.insert(index, item);
        }
        _ => {
            let most = [1, 5, usize::MAX][rng.usize(..3)];
            let mut found: Vec<_> = (0..model.len()).filter(|&at| model[at] == item).collect();
            if end == End::Back {
                found.reverse();
            }
            found.truncate(most);
            assert_eq!(list.write().remove_equal(&item, end, most, limit), found.len());
            found.sort_unstable();
            found.iter().rev().for_each(|&at| _ = model.remove(at));
        }
    }
}

#[test]
fn behaves_as_a_deque() {
    for seed in 0..32 {
        let mut rng = Rng::with_seed(seed);
        let variety = [20, 60, 98, 100][seed as usize % 4];
        let limit = Limit::new([-2, -5, 1, 128][seed as usize / 4 % 4]);
        let (mut list, mut model) = (Subject::new(), VecDeque::new());
        for _ in 0..400 {
            step(&mut rng, &mut list, &mut model, variety, limit);
            let read = list.read();
            assert_eq!(read.len(), model.len(), "seed {seed}");
            assert_eq!(LargeList::is_void(list.stored()), model.is_empty());
            if model.is_empty() {
                continue;
            }
            let start = rng.usize(..model.len());
            let range = start..model.len().min(start + rng.usize(..40));
            assert_eq!(bytes(read.get(start)), model[start], "seed {seed}");
            assert_eq!(bytes(read.peek(End::Front)), model[0]);
            assert_eq!(bytes(read.peek(End::Back)), model[model.len() - 1]);
            let expected = model.range(range.clone()).cloned();
            assert!(read.range(range.clone()).map(bytes).eq(expected.clone()), "seed {seed}");
            assert!(read.range(range).rev().map(bytes).eq(expected.rev()), "seed {seed}");
        }
        assert!(list.read().iter().map(bytes).eq(model.iter().cloned()), "seed {seed}");
        let mut folded = VecDeque::new();
        list.read().pieces().flatten().for_each(|item| folded.push_back(bytes(item)));
        assert!(folded == model, "seed {seed}");
        assert!(list.read().iter().rev().map(bytes).eq(model.into_iter().rev()), "seed {seed}");
    }
}

#[test]
fn packs_again_at_half_the_limit() {
    let (mut list, limit) = (Subject::new(), Limit::new(4));
    list.write().push(End::Back, &[b"a", b"b", b"c", b"d"], limit);
    assert_eq!(LargeList::encoding(list.stored()), "listpack");
    list.write().push(End::Back, &[b"e"], limit);
    list.write().remove(End::Front, 2, limit);
    assert_eq!(LargeList::encoding(list.stored()), "quicklist");
    list.write().remove(End::Front, 1, limit);
    assert_eq!(LargeList::encoding(list.stored()), "listpack");
}

#[test]
fn an_item_costs_about_a_byte_and_less_if_all_are_alike() {
    for (end, widths, most) in
        [(End::Back, [15, 17], 1.15), (End::Front, [15, 17], 1.15), (End::Back, [16, 16], 0.15)]
    {
        let mut list = Subject::new();
        for width in widths.into_iter().cycle().take(200_000) {
            list.write().push(end, &[&[b'x'; 17][..width]], Limit::new(-2));
        }
        let overhead = list.overhead_per_item(16);
        assert!(overhead < most, "{overhead} bytes for {widths:?} at the {end:?}");
    }
}
