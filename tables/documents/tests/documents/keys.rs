use documents::{Collation, Decimal, OwnedValue, Value, compare, key};

use crate::json;

fn decimal(coefficient: i128, exponent: i32) -> Value<'static> {
    let sign = u128::from(coefficient < 0) << 127;
    let bits = sign | ((exponent + 6176) as u128) << 113 | coefficient.unsigned_abs();
    Value::Decimal(Decimal::from_bytes(bits.to_le_bytes()))
}

/// Groups of equal values, in MongoDB's order.
pub fn ascending() -> Vec<Vec<OwnedValue>> {
    use Value::*;
    let containers =
        ["{}", "{'b': 1}", "{'b': 1, 'a': 1}", "{'c': 0}", "{'a': ''}", "[1]", "[1, 2]", "['']"]
            .map(json);
    let [a, b, c, d, e, f, g, h] = containers.each_ref().map(|container| container.as_doc());
    let groups: &[&[Value]] = &[
        &[MinKey],
        &[Undefined],
        &[Null],
        &[Double(f64::NAN)],
        &[Double(f64::NEG_INFINITY)],
        &[decimal(-2, 400)],
        &[decimal(-1, 400)],
        &[Long(i64::MIN), Double(i64::MIN as f64)],
        &[Long(i64::MIN + 1)],
        &[Long(i64::MIN + 2), decimal(i128::from(i64::MIN + 2), 0)],
        &[decimal(-1, -400)],
        &[Int(0), Double(-0.0), decimal(0, 30)],
        &[decimal(1, -400)],
        &[decimal(1, -1)],
        &[Double(0.1)],
        &[Int(1), Long(1), Double(1.0), decimal(1000, -3)],
        &[Long(1 << 53), Double((1_i64 << 53) as f64)],
        &[Long((1 << 53) + 1)],
        &[Long(i64::MAX)],
        &[Double(i64::MAX as f64)],
        &[decimal(1, 400)],
        &[Double(f64::INFINITY)],
        &[String("")],
        &[String("\0")],
        &[String("\x01")],
        &[String("a"), Symbol("a")],
        &[String("a\0b")],
        &[String("é")],
        &[Document(a)],
        &[Document(b)],
        &[Document(c)],
        &[Document(d)],
        &[Document(e)],
        &[Array(a)],
        &[Array(f)],
        &[Array(g)],
        &[Array(h)],
        &[Binary(9, b"z")],
        &[Binary(0, b"\0\0")],
        &[ObjectId([0; 12])],
        &[Bool(false)],
        &[Bool(true)],
        &[Date(-1)],
        &[Date(0)],
        &[Timestamp(u64::MAX)],
        &[Regex("a", "i")],
        &[Regex("ab", "")],
        &[Code("f")],
        &[CodeWithScope("f", b)],
        &[MaxKey],
    ];
    groups.iter().map(|group| group.iter().map(|&value| value.to_owned()).collect()).collect()
}

#[test]
fn keys_and_comparisons_give_mongodbs_order() {
    let groups = ascending();
    let ranked = || {
        groups
            .iter()
            .enumerate()
            .flat_map(|(rank, group)| group.iter().map(move |value| (rank, value.get())))
    };
    for ((a_rank, a), (b_rank, b)) in ranked().flat_map(|a| ranked().map(move |b| (a, b))) {
        let (a_key, b_key) = (key::of(a, None), key::of(b, None));
        assert_eq!(compare(a, b, None), a_rank.cmp(&b_rank), "{a} and {b}");
        assert_eq!(a_key.cmp(&b_key), a_rank.cmp(&b_rank), "the keys of {a} and {b}");

        let mut compound = [a_key.as_slice(), &b_key].concat();
        assert_eq!(key::length(&compound, false), a_key.len());
        key::invert(&mut compound);
        assert_eq!(key::length(&compound, true), a_key.len());
    }
}

#[test]
fn a_collation_orders_keys_too() {
    let spec = json("{'locale': 'en', 'strength': 1, 'numericOrdering': true}");
    let collation = Collation::parse(spec.as_doc()).unwrap();
    let key = |text: &str| key::of(text.into(), collation.as_ref());
    assert_eq!(key("Café"), key("cafe"));
    assert!(key("a9") < key("A10") && key("A10") < key("b"));
}
