//! Entry points for the fuzzer of parsers.

use documents::Doc;

use crate::wire::{Envelope, Request};
use crate::{collection, fields, index, scram};

const PING: &[u8] =
    b"\x24\0\0\0\x01\0\0\0\0\0\0\0\xdd\x07\0\0\0\0\0\0\0\x0f\0\0\0\x10ping\0\x01\0\0\0\0";
const SEQUENCE: &[u8] =
    b"\x26\0\0\0\x01\0\0\0\0\0\0\0\xdd\x07\0\0\0\0\0\0\0\x05\0\0\0\0\x01\x0b\0\0\0d\0\x05\0\0\0\0";
const SPEC: &[u8] = b"\x22\0\0\0\x03key\0\x0c\0\0\0\x10a\0\x01\0\0\0\0\x02name\0\x02\0\0\0a\0\0";

#[allow(clippy::type_complexity)]
pub const PARSERS: &[(&str, fn(&[u8]), &[&[u8]])] = &[
    ("mongodb-message", message, &[PING, SEQUENCE]),
    ("mongodb-definition", definition, &[SPEC]),
    ("mongodb-scram", login, &[b"n,,n=ada,r=nonce\nc=biws,r=nonce,p=AAAA"]),
];

fn message(bytes: &[u8]) {
    _ = Envelope::read(bytes).and_then(|envelope| Request::parse(bytes, envelope));
}

/// An index's specification, which is then indexed by itself, and a collection's options.
fn definition(bytes: &[u8]) {
    let Ok(doc) = Doc::validate(bytes, documents::MAX_DEPTH) else { return };
    _ = index::spec::normalize(doc, None)
        .and_then(|index| index.entries(doc, &mut Vec::new(), |_| {}));
    _ = collection::options::of_new(&mut fields::Fields::of("create", doc), i64::MAX);
}

fn login(bytes: &[u8]) {
    let users = scram::Users::new(std::iter::empty());
    let mut messages = bytes.split(|&byte| byte == b'\n');
    let mut next = || messages.next().unwrap_or_default();
    _ = users.challenge(next()).and_then(|(challenge, _)| users.verify(challenge, next()));
}
