use fastrand::Rng;
use larder_resp::{Limits, Parsed, ProtocolError, RequestParser, write_request};

use crate::awkward_bytes;

type Request = Vec<Vec<u8>>;

const LIMITS: Limits = Limits { max_bulk_len: 1 << 20, authenticated: true };

/// The requests in bytes that arrive piece by piece, up to any error.
fn read<'a>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
    limits: Limits,
) -> (Vec<Request>, Option<ProtocolError>) {
    let (mut parser, mut input, mut requests) = (RequestParser::default(), Vec::new(), Vec::new());
    for piece in pieces {
        input.extend_from_slice(piece);
        loop {
            let mut args = Vec::new();
            let (len, request) = match parser.parse(&input, limits, &mut args) {
                Ok(Parsed::Array { len }) => (len, args.iter().map(|arg| arg.to_vec()).collect()),
                Ok(Parsed::Inline { len, words }) => (len, words),
                Ok(Parsed::Incomplete) => break assert!(args.is_empty()),
                Err(error) => return (requests, Some(error)),
            };
            requests.push(request);
            input.drain(..len);
        }
    }
    (requests, None)
}

fn random_pipeline(rng: &mut Rng) -> (Vec<Request>, Vec<u8>) {
    let mut request = || (0..rng.usize(..13)).map(|_| awkward_bytes(rng)).collect();
    let mut requests: Vec<Request> = vec![request(), request()];
    let mut bytes = Vec::new();
    requests.iter().for_each(|request| write_request(&mut bytes, request));
    bytes.extend(b"ECHO \"a b\"\r\n");
    requests.push(vec![b"ECHO".into(), b"a b".into()]);
    (requests, bytes)
}

#[test]
fn a_pipeline_may_be_split_at_any_byte() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..40 {
        let (requests, bytes) = random_pipeline(&mut rng);
        let expected = (requests, None);
        for at in 0..=bytes.len() {
            assert_eq!(read([&bytes[..at], &bytes[at..]], LIMITS), expected);
        }
        assert_eq!(read(bytes.chunks(1), LIMITS), expected);
    }
}

#[test]
fn damaged_bytes_mean_the_same_however_they_arrive() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..3000 {
        let (_, mut bytes) = random_pipeline(&mut rng);
        let at = rng.usize(..bytes.len());
        bytes.splice(at..=at, awkward_bytes(&mut rng));
        assert_eq!(read(bytes.chunks(rng.usize(1..9)), LIMITS), read([&bytes[..]], LIMITS));
    }
}

#[test]
fn a_length_may_have_any_number_of_digits() {
    let limits = Limits { max_bulk_len: 1 << 20, authenticated: true };
    for len in [0, 9, 10, 99, 100, 987, 1000, 1234, 9876, 10_000, 123_456] {
        let (value, mut bytes, mut args) = (vec![b'\r'; len], Vec::new(), Vec::new());
        write_request(&mut bytes, &[&value[..], b"last"]);
        let parsed = RequestParser::default().parse(&bytes, limits, &mut args);
        assert_eq!(parsed, Ok(Parsed::Array { len: bytes.len() }));
        assert!(args == [&value[..], b"last"]);
    }
}

#[test]
fn each_fault_has_its_error() {
    let endless = |start: &str| start.to_owned() + &"1".repeat(70_000);
    let cases = [
        ("*x\r\n".into(), ProtocolError::InvalidCount),
        ("*2147483648\r\n".into(), ProtocolError::InvalidCount),
        ("*1\r\n$-1\r\n".into(), ProtocolError::InvalidLength),
        ("*1\r\n$01\r\n".into(), ProtocolError::InvalidLength),
        ("*1\r\n$1048577\r\n".into(), ProtocolError::InvalidLength),
        ("*1\r\n:1\r\n".into(), ProtocolError::ExpectedBulk(b':')),
        ("GET \"a\r\n".into(), ProtocolError::UnbalancedQuotes),
        (endless(""), ProtocolError::InlineTooBig),
        (endless("*"), ProtocolError::CountTooBig),
        (endless("*1\r\n$"), ProtocolError::LengthTooBig),
    ];
    for (input, error) in cases {
        assert_eq!(read([input.as_bytes()], LIMITS), (vec![], Some(error)));
    }
}

#[test]
fn strangers_may_send_only_small_requests() {
    let error = |input: &[u8]| read([input], Limits { authenticated: false, ..LIMITS }).1;
    assert_eq!(error(b"*10\r\n$16384\r\n"), None);
    assert_eq!(error(b"*11\r\n"), Some(ProtocolError::UnauthenticatedCount));
    assert_eq!(error(b"*1\r\n$16385\r\n"), Some(ProtocolError::UnauthenticatedLength));
}
