use documents::{Builder, Doc, Document, MAX_DEPTH, Value, code, doc, prepare_insert};

use crate::{code_of, json};

fn every_type() -> Document {
    let inner = json("{'a': [1, {'b': null}]}");
    let pointer = b"\x02\0\0\0c\0twelve bytes";
    let mut out = Builder::new();
    for value in crate::keys::ascending().iter().flatten() {
        out.push("field", value);
    }
    out.push("", Value::CodeWithScope("f()", inner.as_doc())).push("é", Value::DbPointer(pointer));
    out.push("old", Value::Binary(2, b"\x01\0\0\0x"))
        .push("nan", f64::from_bits(0x7ff0_0000_0000_0bad));
    out.finish()
}

fn rewritten(doc: Doc) -> Document {
    let mut copy = Builder::new();
    for (name, value) in doc.iter() {
        copy.push(name, value);
    }
    copy.finish()
}

#[test]
fn every_type_comes_back_byte_for_byte() {
    let original = every_type();
    assert_eq!(rewritten(Doc::validate(original.bytes(), MAX_DEPTH).unwrap()), original);
}

#[test]
fn damage_is_refused_or_leaves_a_sound_document() {
    let original = every_type().into_bytes();
    let mut random = fastrand::Rng::with_seed(1);
    for at in 0..original.len() {
        assert_eq!(code_of(Doc::validate(&original[..at], MAX_DEPTH)), code::INVALID_BSON);
        for byte in [0, 0xff, random.u8(..20)] {
            let mut damaged = original.clone();
            damaged[at] = byte;
            if let Ok(doc) = Doc::validate(&damaged, MAX_DEPTH) {
                assert_eq!(rewritten(doc).bytes(), damaged);
            }
        }
    }
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| (1..depth).fold(doc! {}, |inner, _| doc! { "a": &inner });
    assert!(Doc::validate(nested(MAX_DEPTH).bytes(), MAX_DEPTH).is_ok());
    assert_eq!(code_of(Doc::validate(nested(MAX_DEPTH + 1).bytes(), MAX_DEPTH)), code::OVERFLOW);
    assert!(prepare_insert(nested(180).as_doc()).is_ok());
    assert_eq!(code_of(prepare_insert(nested(181).as_doc())), code::OVERFLOW);
}

#[test]
fn an_insert_gets_its_id_first() {
    let given = json("{'a': 1, '_id': 2}");
    assert_eq!(*prepare_insert(given.as_doc()).unwrap(), *json("{'_id': 2, 'a': 1}").bytes());
    let made = prepare_insert(Doc::EMPTY).unwrap();
    assert!(matches!(Doc::trusted(&made).first(), Some(("_id", Value::ObjectId(_)))));
    assert_eq!(code_of(prepare_insert(json("{'_id': [1]}").as_doc())), code::INVALID_ID_FIELD);
}
