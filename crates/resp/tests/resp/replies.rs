use larder_resp::{DecodeError, Protocol, Replied, Reply, SharedBytes, Value};

fn written(protocol: Protocol, write: impl FnOnce(&mut Reply) -> Replied) -> String {
    let mut reply = Reply::new(protocol);
    let _ = write(&mut reply);
    String::from_utf8(reply.output.to_vec()).unwrap()
}

#[test]
fn the_protocol_picks_the_wire_form() {
    #[track_caller]
    fn check(write: impl Fn(&mut Reply) -> Replied, resp2: &str, resp3: &str) {
        assert_eq!(written(Protocol::Resp2, &write), resp2);
        assert_eq!(written(Protocol::Resp3, &write), resp3);
    }
    check(Reply::null, "$-1\r\n", "_\r\n");
    check(Reply::null_array, "*-1\r\n", "_\r\n");
    check(|reply| reply.boolean(true), ":1\r\n", "#t\r\n");
    check(|reply| reply.double(1.5), "$3\r\n1.5\r\n", ",1.5\r\n");
    check(|reply| reply.big_number(b"12"), "$2\r\n12\r\n", "(12\r\n");
    check(|reply| reply.text("hi"), "$2\r\nhi\r\n", "=6\r\ntxt:hi\r\n");
    check(|reply| reply.map(50), "*100\r\n", "%50\r\n");
    check(|reply| reply.set(9), "*9\r\n", "~9\r\n");
    check(|reply| reply.push(10), "*10\r\n", ">10\r\n");
}

#[test]
fn integers_of_every_width_are_written() {
    for number in [0, 9, 10, 99, 100, -1, i64::MAX, i64::MIN] {
        assert_eq!(
            written(Protocol::Resp2, |reply| reply.integer(number)),
            format!(":{number}\r\n")
        );
    }
}

#[test]
fn strings_of_every_length_are_written() {
    let letters = String::from_iter(('a'..='z').cycle().take(130));
    let (mut reply, mut expected) = (Reply::default(), String::new());
    for len in (0..=letters.len()).chain((0..=letters.len()).rev()) {
        reply.bulk(&letters[..len]);
        expected += &format!("${len}\r\n{}\r\n", &letters[..len]);
    }
    assert_eq!(reply.output.to_vec(), expected.as_bytes());
}

#[test]
fn a_string_of_any_length_is_appended_exactly() {
    let source = Vec::from_iter(1..=40);
    for (len, room) in (0..=40).flat_map(|len| [(len, 0), (len, 33), (len, 100)]) {
        let mut copy = Vec::with_capacity(room);
        copy.push(0xFF);
        larder_resp::append_short(&mut copy, &source[..len]);
        assert_eq!(copy, [&[0xFF], &source[..len]].concat());
    }
}

#[test]
fn whole_doubles_keep_their_sign_and_size() {
    for text in ["0", "-0", "7", "-7", "0.5", "4294967295", "4294967296", "inf"] {
        let written = written(Protocol::Resp3, |reply| reply.double(text.parse().unwrap()));
        assert_eq!(written, format!(",{text}\r\n"));
    }
}

#[test]
fn a_line_break_cannot_forge_a_second_reply() {
    assert_eq!(written(Protocol::Resp2, |reply| reply.error("ERR a\r\n+OK")), "-ERR a  +OK\r\n");
}

#[test]
fn shared_values_keep_their_place_through_late_headers_and_rewinds() {
    let large = SharedBytes::new(vec![b'x'; 100_000].into());
    let text = written(Protocol::Resp2, |reply| {
        reply.counted(Reply::array, |reply| {
            let _ = reply.bulk_shared(&large);
            let mark = reply.mark();
            let _ = reply.bulk_shared(&large);
            reply.rewind(mark);
            let _ = reply.integer(7);
            2
        })
    });
    let expected = Value::Array(vec![Value::Bulk(large.to_vec()), Value::Integer(7)]);
    assert_eq!(Value::decode(text.as_bytes()), Ok((expected, text.len())));
}

#[test]
fn a_reply_cut_at_any_byte_is_incomplete() {
    let bytes = b"|1\r\n+a\r\n:1\r\n%2\r\n$3\r\na\r\n\r\n~2\r\n_\r\n#f\r\n,1.5\r\n*-1\r\n";
    for at in 0..bytes.len() {
        assert_eq!(Value::decode(&bytes[..at]), Err(DecodeError::Incomplete), "at {at}");
    }
    let expected = Value::Map(vec![
        (Value::Bulk(b"a\r\n".into()), Value::Set(vec![Value::Null, Value::Boolean(false)])),
        (Value::Double(b"1.5".into()), Value::NullArray),
    ]);
    assert_eq!(Value::decode(bytes), Ok((expected, bytes.len())));
}

#[test]
fn hostile_replies_are_errors() {
    assert_eq!(Value::decode(&b"*1\r\n".repeat(100_000)), Err(DecodeError::TooDeep));
    assert_eq!(Value::decode(b"%9223372036854775807\r\n"), Err(DecodeError::Incomplete));
    assert_eq!(Value::decode(b"$9223372036854775807\r\n"), Err(DecodeError::Incomplete));
    assert_eq!(Value::decode(b"$1\r\nabc"), Err(DecodeError::Malformed));
    assert_eq!(Value::decode(b"?\r\n"), Err(DecodeError::Malformed));
}
