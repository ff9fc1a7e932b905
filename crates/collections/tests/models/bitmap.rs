use fastrand::Rng;
use larder_collections::bitmap::{self, Field, Operation};

/// Long stretches of one bit, with a few others among them.
fn any_bitmap(rng: &mut Rng, max_len: usize) -> Vec<u8> {
    let mut bytes = vec![if rng.bool() { 0 } else { 0xff }; rng.usize(..=max_len)];
    for _ in 0..bytes.len() >> rng.u32(..10) {
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
    }
    bytes
}

#[test]
fn counting_and_finding_match_single_bits() {
    let rng = &mut Rng::with_seed(1);
    for max_len in [3, 40, 1200].repeat(100) {
        let bytes = any_bitmap(rng, max_len);
        let end = rng.u64(..=bytes.len() as u64 * 8);
        let bits = rng.u64(..=end)..end;
        let with = |value| {
            bits.clone().filter(|&bit| bitmap::get(&bytes, bit) == value).collect::<Vec<_>>()
        };
        assert_eq!(bitmap::count_ones(&bytes, bits.clone()), with(true).len() as u64);
        for value in [false, true] {
            assert_eq!(bitmap::find(&bytes, bits.clone(), value), with(value).first().copied());
        }
    }
}

#[test]
fn a_field_changes_only_its_own_bits() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..2000 {
        let field = Field { offset: rng.u64(..90), width: rng.u32(1..=64), is_signed: true };
        let before: Vec<_> = (0..20).map(|_| rng.u8(..)).collect();
        let (mut after, value) = (before.clone(), rng.i128(field.min()..=field.max()) as i64);
        field.set(&mut after, value);
        assert_eq!(field.get(&after), value);
        for bit in 0..160 {
            let is_inside = (field.offset..field.end()).contains(&bit);
            let expected = if is_inside {
                value >> (field.end() - 1 - bit) & 1 == 1
            } else {
                bitmap::get(&before, bit)
            };
            assert_eq!(bitmap::get(&after, bit), expected);
        }
    }
}

#[test]
fn operations_match_their_truth_tables() {
    use Operation::{And, AndOr, Diff, Diff1, Not, One, Or, Xor};
    let rng = &mut Rng::with_seed(3);
    for (round, operation) in
        [And, Or, Xor, Not, Diff, Diff1, AndOr, One].repeat(12).into_iter().enumerate()
    {
        let count = if operation == Not { 1 } else { rng.usize(1..5) };
        let max_len = if round < 48 { 9 } else { 13_000 };
        let sources: Vec<_> = (0..count).map(|_| any_bitmap(rng, max_len)).collect();
        let others: Vec<_> = sources[1..].iter().map(Vec::as_slice).collect();
        let mut result = vec![0; sources.iter().map(Vec::len).max().unwrap()];
        bitmap::combine(operation, &sources[0], &others, &mut result);
        for bit in (0..result.len() as u64 * 8).step_by(7) {
            let first = bitmap::get(&sources[0], bit);
            let rest = others.iter().filter(|other| bitmap::get(other, bit)).count();
            let all = rest + usize::from(first);
            let expected = match operation {
                And => all == count,
                Or => all > 0,
                Xor => all % 2 == 1,
                Not => !first,
                Diff => first && rest == 0,
                Diff1 => !first && rest > 0,
                AndOr => first && rest > 0,
                One => all == 1,
            };
            assert_eq!(bitmap::get(&result, bit), expected, "{operation:?}, bit {bit}");
        }
    }
}
