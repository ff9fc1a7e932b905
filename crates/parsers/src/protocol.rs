//! RESP, and the small grammars that travel in it.

use std::str::FromStr;

use resp::{DoubleText, Limits, Parsed, RequestParser, Value};

use crate::{Listed, borrowed, lines};

pub const PARSERS: &[Listed] = &[
    (
        "resp-request",
        request,
        &[
            b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$10\r\n0123456789\r\nGET \"k\\x00\" 'a\\''\r\n",
            b"*5\r\n$4\r\nEVAL\r\n$1\r\nx\r\n$1\r\n2\r\n$1\r\na\r\n$1\r\nb\r\n*0\r\n",
            b"XREAD COUNT 1 STREAMS a b 0 0\nSORT k BY w STORE d\nZUNION 2 a b\nLMPOP 1 a LEFT\n",
            b"MIGRATE h 1 \"\" 0 5 AUTH p KEYS a b\nGEORADIUS k 0 0 1 m STORE d\nMSETEX 1 a b\n",
        ],
    ),
    (
        "resp-reply",
        reply,
        &[
            b"*3\r\n:1\r\n$1\r\na\r\n%1\r\n+k\r\n,1.5\r\n",
            b"|1\r\n+a\r\n_\r\n>2\r\n#t\r\n=5\r\ntxt:a\r\n",
        ],
    ),
    ("numbers", numbers, &[b"-12", b"1.5e-7", b"-0x1.8p3", b"inf", b"1e308", b"0.00001234"]),
    ("glob", glob, &[b"a*[b-d^\\]]?\\*{t}\naxcy*{t}", b"[^a-\n{}"]),
    (
        "info",
        info,
        &[
            b"# Server\r\nrole:master\r\nused_memory:9\r\nmaxmemory:10\r\nmaster_repl_offset:5\r\n\
            slave0:ip=10.0.0.2,port=1,state=online,offset=2,lag=0\r\ndb0:keys=1,expires=0\r\n\
            cmdstat_get:calls=1,usec=2\r\nlatency_percentiles_usec_get:p50=1.0\r\n\
            errorstat_ERR:count=1\r\nmaster0:name=a,status=ok,address=a:1,slaves=1\r\n",
            b"role:slave\nmaster_host:a\nmaster_port:1\nmaster_link_down_since_seconds:4\n\
            history_epoch:1\nhistory_complete:1\nfence_epoch:2\ncluster_state:ok\n",
        ],
    ),
    ("url", url, &[b"rediss://a:p%2F@[::1]:1/2", b"unix://u:p@/run/a?db=1", b"host:1"]),
];

/// Requests that arrive a byte at a time read the same as those that arrive at once.
fn request(input: &[u8]) {
    let limits = Limits { max_bulk_len: 1 << 20, authenticated: input.len().is_multiple_of(2) };
    let (mut rest, mut patient) = (input, RequestParser::default());
    loop {
        let (mut args, mut later_args) = (Vec::new(), Vec::new());
        let at_once = RequestParser::default().parse(rest, limits, &mut args);
        let bytewise = (0..=rest.len()).find_map(|len| {
            let parsed = patient.parse(&rest[..len], limits, &mut later_args);
            let is_waiting = parsed == Ok(Parsed::Incomplete);
            _ = is_waiting.then(|| patient.awaited_bulk(&rest[..len], limits));
            (!is_waiting).then_some(parsed)
        });
        assert_eq!(at_once, bytewise.unwrap_or(Ok(Parsed::Incomplete)));
        assert_eq!(args, later_args);
        let len = match at_once {
            Ok(Parsed::Array { len }) => len,
            Ok(Parsed::Inline { len, words }) => {
                let quoted = Vec::from_iter(words.iter().map(|word| resp::quote(word))).join(" ");
                assert_eq!(resp::split_words(quoted.as_bytes()).as_ref(), Ok(&words));
                find_keys(&borrowed(&words));
                len
            }
            _ => return,
        };
        find_keys(&args);
        rest = &rest[len..];
    }
}

fn find_keys(args: &[&[u8]]) {
    if !args.is_empty()
        && let Ok(id) = spec::resolve(args)
        && id.command().accepts(args.len())
    {
        id.command().for_each_key(args, |at, _| _ = spec::slot(args[at]));
        id.command().for_each_channel(args, |at, _| _ = args[at]);
    }
}

fn reply(input: &[u8]) {
    if let Ok((value, len)) = Value::decode(input) {
        assert_eq!(Value::decode(&input[..len]), Ok((value, len)));
        assert!(Value::decode(&input[..len - 1]).is_err());
    }
}

fn numbers(input: &[u8]) {
    if let Some(integer) = resp::parse_i64(input) {
        assert_eq!(integer.to_string().as_bytes(), input);
    }
    let any = input.first_chunk().map(|bits| f64::from_le_bytes(*bits)).filter(|it| !it.is_nan());
    for number in resp::parse_f64(input).into_iter().chain(any) {
        for spell in [DoubleText::new, DoubleText::shortest, DoubleText::with_17_digits] {
            assert_eq!(resp::parse_f64(spell(number).as_bytes()), Some(number));
        }
    }
}

fn glob(input: &[u8]) {
    let mut lines = lines(input);
    let (pattern, text) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    spec::glob::matches(pattern, text, true);
    if spec::glob::matches(pattern, text, false)
        && let Some(slot) = spec::slot_of_pattern(pattern)
    {
        assert_eq!(spec::slot(text), slot);
    }
    assert!(text.starts_with(health::prefix_of(text)));
}

fn info(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let metrics = health::Metrics::from_info(&health::Info::parse(&text));
    health::alerts::evaluate(&metrics, None);
    _ = metrics.to_string();
    topology::sentinel::Report::parse(&text);
}

fn url(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    _ = (admin::link::Url::from_str(&text), admin::link::parse_address(&text));
}
