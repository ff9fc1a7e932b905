//! For `larder-parsers`.

use resp::Value;
use topology::Address;

use crate::cluster::nodes::{View, range_words};
use crate::link::framing::Replies;

#[allow(clippy::type_complexity)]
pub const PARSERS: &[(&str, fn(&[u8]), &[&[u8]])] = &[
    (
        "admin-nodes",
        nodes,
        &[b"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa :1@2 myself,master - 0 0 1 connected 0-9 16383 \
            [5->-bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb]\n\
            bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb ::1:3@4,name handshake - 0 0 0 disconnected\n"],
    ),
    ("admin-replies", replies, &[b"*2\r\n$2\r\nab\r\n%1\r\n+a\r\n:1\r\n|1\r\n+a\r\n_\r\n#t\r\n$-1\r\n",
        b"*2\r\n,1\n|1\r\n+\nab\r\n%0\r\n+a\r\n",
    ]),
];

fn nodes(input: &[u8]) {
    if let Ok(view) = View::parse(&String::from_utf8_lossy(input), &Address::new("asked", 1)) {
        assert!(view.agrees_with(&view));
        range_words(&view.own().line.slots);
    }
}

/// Replies that arrive a byte at a time are those that the decoder finds.
fn replies(input: &[u8]) {
    let (mut replies, mut rest) = (Replies::default(), input);
    for byte in input {
        replies.add(&[*byte]);
        match replies.take() {
            Ok(Some(reply)) => {
                let (whole, len) = Value::decode(rest).unwrap();
                assert_eq!(reply, whole);
                rest = &rest[len..];
            }
            Ok(None) => {}
            Err(_) => return,
        }
    }
}
