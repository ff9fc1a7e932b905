use fastrand::Rng;
use larder_collections::hyperloglog::{EMPTY, Invalid, Registers, Sketch, SketchMut, Union};

fn sketch_of(elements: std::ops::Range<u32>, max_sparse_bytes: usize) -> Vec<u8> {
    let mut bytes = EMPTY.to_vec();
    let mut sketch = SketchMut::new(&mut bytes, max_sparse_bytes).unwrap();
    for element in elements {
        sketch.add(&element.to_le_bytes()).unwrap();
    }
    bytes
}

fn registers(bytes: &[u8]) -> Registers {
    Registers::of(Sketch::new(bytes).unwrap()).unwrap()
}

#[test]
fn both_encodings_hold_the_same_registers_and_count() {
    for count in [1, 30, 400, 3000] {
        let [sparse, dense] = [usize::MAX, 0].map(|max_bytes| sketch_of(0..count, max_bytes));
        assert_eq!(registers(&sparse).values(), registers(&dense).values());
        let [sparse, dense] = [&sparse, &dense].map(|bytes| Sketch::new(bytes).unwrap());
        assert!(dense.is_dense() && !sparse.is_dense());
        assert_eq!(sparse.count(), dense.count());
        assert!(dense.count().unwrap().abs_diff(count.into()) <= u64::from(count / 30));
    }
}

#[test]
fn a_union_equals_a_sketch_of_all_the_elements() {
    // The parts are both sparse, one of each, and both dense.
    for (end, is_dense) in [(600, false), (2400, true), (3000, true), (9000, true), (200_000, true)]
    {
        let mut union = Union::default();
        for part in [0..end / 2, end / 3..end] {
            union.merge(Sketch::new(&sketch_of(part, 3000)).unwrap()).unwrap();
        }
        let (mut bytes, whole) = (EMPTY.to_vec(), registers(&sketch_of(0..end, 3000)));
        SketchMut::new(&mut bytes, 3000).unwrap().assign(&union);
        assert_eq!(Sketch::new(&bytes).unwrap().is_dense(), is_dense);
        assert_eq!(registers(&bytes).values(), whole.values());
        assert_eq!(union.count(), whole.count());
    }
}

#[test]
fn a_dense_union_has_the_greater_of_any_two_registers() {
    let rng = &mut Rng::with_seed(1);
    let mut sketches = [(); 2].map(|()| sketch_of(0..1, 0));
    let mut union = Union::default();
    for sketch in &mut sketches {
        rng.fill(&mut sketch[16..]);
        union.merge(Sketch::new(sketch).unwrap()).unwrap();
    }
    let mut bytes = EMPTY.to_vec();
    SketchMut::new(&mut bytes, 3000).unwrap().assign(&union);
    let [one, other] = sketches.map(|sketch| registers(&sketch));
    let greater = one.values().iter().zip(other.values()).map(|(one, other)| *one.max(other));
    assert_eq!(registers(&bytes).values(), Vec::from_iter(greater));
}

#[test]
fn damaged_runs_are_refused_or_stay_usable() {
    let rng = &mut Rng::with_seed(1);
    let (intact, mut refused) = (sketch_of(0..200, 3000), 0);
    for _ in 0..300 {
        let mut bytes = intact.clone();
        bytes[rng.usize(16..intact.len())] = rng.u8(..);
        if rng.bool() {
            bytes.resize(rng.usize(16..intact.len() * 2), rng.u8(..));
        }
        let was_valid = Sketch::new(&bytes).unwrap().count().is_ok();
        let mut sketch = SketchMut::new(&mut bytes, 3000).unwrap();
        let added = (0..20).try_for_each(|_| sketch.add(&rng.u32(..).to_le_bytes()).map(drop));
        let outcome = added.and_then(|()| sketch.make_dense());
        assert_eq!(outcome, if was_valid { Ok(true) } else { Err(Invalid::Corrupt) });
        refused += usize::from(!was_valid);
    }
    assert!(refused > 200);
}
