//! The manual's limits that are cheap to reach: the last input that is taken, and the next.

use keyspace::Clock;
use resp::Value;

use crate::harness::Larder;

fn numbered(count: usize, word: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(word)).join(" ")
}

fn nested(levels: usize, open: &str, close: &str) -> String {
    open.repeat(levels) + &close.repeat(levels)
}

#[test]
fn each_limit_is_taken_and_one_more_is_refused() {
    type Request = fn(usize) -> String;
    let limits: &[(usize, Request)] = &[
        (1 << 20, |n| format!("SETRANGE string {} x", n - 1)),
        (8 << 20, |n| format!("SETBIT bits {} 1", n - 1)),
        (128, |n| format!("JSON.SET doc $ {}", nested(n, "[", "]"))),
        (128, |n| format!("JSON.GET doc ${}", ".a".repeat(n))),
        (4096, |n| format!("JSON.GET doc $.{}", "a".repeat(n - 2))),
        (4, |n| format!("JSON.GET doc ${}", nested(n, "[?@", "]"))),
        (32, |n| format!("JSON.GET doc $[?{}@.a{}]", "(".repeat(n - 2), ")".repeat(n - 2))),
        (256, |n| format!("JSON.GET texts '$[?@=~\"{}\"]'", "a".repeat(n))),
        (1024, |n| format!("JSON.GET doc {}", numbered(n, |at| format!("$.k{at}")))),
        (1024, |n| format!("CMS.INITBYDIM cms{n} 1 {n}")),
        (1024, |n| format!("TOPK.RESERVE top{n} 1 1 {n} 0.9")),
        (100_000, |n| format!("TOPK.INCRBY top1024 a {n}")),
        (100_000, |n| format!("TDIGEST.CREATE digest{n} COMPRESSION {n}")),
        (1024, |n| format!("TAG.ADD top1024 {}", "t".repeat(n))),
        (1000, |n| format!("TAG.ADD doc {}", numbered(n, |at| at.to_string()))),
        (1000, |n| format!("EVAL 'return cjson.decode(ARGV[1]) and 1' 0 {}", nested(n, "[", "]"))),
        (2000, |n| {
            let script = "cjson.decode_max_depth(9999) cjson.decode(ARGV[1])";
            format!("EVAL '{script}' 0 {}", nested(n, "[", "]"))
        }),
        (2000, |n| format!("EVAL 'cmsgpack.unpack((\"\\145\"):rep({n}) .. 1)' 0")),
        (16, |n| format!("SELECT {}", n - 1)),
    ];
    let larder = Larder::start("auto", &["--proto-max-bulk-len", "1mb"], Clock::system()).unwrap();
    let mut client = larder.client();
    client.ok(r#"JSON.SET texts $ '["a"]'"#);
    for (limit, request) in limits {
        for (size, is_refused) in [(*limit, false), (limit + 1, true)] {
            let (request, reply) = (request(size), client.run(&request(size)));
            assert_eq!(matches!(reply, Value::Error(_)), is_refused, "{size}: {request:.60}");
        }
    }
}
