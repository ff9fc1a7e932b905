//! Where two correct servers may differ: by chance, by their clocks, or by their data structures.

use resp::{Value, parse_i64};
pub use testkit::transcript::word;
use testkit::transcript::{Order, Pattern, promised};

/// The servers run the same command this many seconds apart at most.
const CLOCK_SLACK_SECONDS: i64 = 30;

/// A COUNT with which one page holds everything.
const WHOLE_SCAN: &[u8] = b"1000000";

/// Stands for the ID of the connection that hears of invalidations.
pub const CACHE_ID: &str = "${cache}";

const DIGEST_LEN: usize = 16;

/// Fields of XINFO that tell the time, or describe Redis's radix tree.
const VARYING_FIELDS: [&str; 7] = [
    "radix-tree-keys",
    "radix-tree-nodes",
    "seen-time",
    "active-time",
    "idle",
    "inactive",
    "pending",
];

/// Whether both servers must hold the same data after this command, and can answer it in bounded
/// space.
pub fn is_comparable(args: &[Vec<u8>]) -> bool {
    let maps_become_tables = word(args, 1).contains("SETRESP(3)");
    let args = unwrap_script(args);
    let count = args.get(2).and_then(|count| parse_i64(count));
    match &*word(args, 0) {
        // Pushes must not come between the replies, and each server has its own IDs.
        "CLIENT" if word(args, 1) == "TRACKING" && !has(args, "OFF") || has(args, CACHE_ID) => {
            let places = (0..args.len()).filter(|index| args[*index] == CACHE_ID.as_bytes());
            word(args, 3) == "REDIRECT" && places.eq([4])
        }
        // That would close the user's connections.
        "ACL" if word(args, 1) == "DELUSER" => !has(args, "ann"),
        "RESTORE" if !has(args, "ABSTTL") => !count.is_some_and(is_odd_lifetime),
        "EVAL" if word(args, 1).contains("RESTORE") => {
            !args.get(5).and_then(|ttl| parse_i64(ttl)).is_some_and(is_odd_lifetime)
        }
        // The set named `single` has one member at most.
        "SPOP" => word(args, 1) == "SINGLE" || (args.len() > 2 && !matches!(count, Some(1..1000))),
        "SRANDMEMBER" | "HRANDFIELD" | "ZRANDMEMBER" => {
            count.is_none_or(|count| count > -1000 || count == i64::MIN)
        }
        "SADD" if word(args, 1) == "SINGLE" => args[2..] == [b"only"],
        // Ranges by text are defined only where all scores are equal.
        "ZADD" if word(args, 1) == "LEX" => args[2..].iter().step_by(2).all(|score| score == b"0"),
        // Ties between texts, and a set that is not sorted at all, come in no promised order.
        "SORT" | "SORT_RO" => {
            (0..args.len()).filter(|index| word(args, *index) == "BY").all(|index| {
                let is_ordered = matches!(&*word(args, 1), "SORTABLE" | "SORTABLE-ZSET");
                !has(args, "ALPHA") && (is_ordered || word(args, index + 1).contains('*'))
            })
        }
        // Redis answers twice when it has sent the old value and then refuses the digest.
        "SET" if has(args, "GET") => (0..args.len()).all(|index| {
            !word(args, index).starts_with("IFD")
                || args.get(index + 1).is_none_or(|digest| digest.len() == DIGEST_LEN)
        }),
        // Redis cuts this index to 32 bits.
        "LSET" => count.is_none_or(|index| i32::try_from(index).is_ok()),
        // In Redis, one stream read from its history switches CLAIM off for those after it.
        "XREADGROUP" if has(args, "CLAIM") => {
            let ids = args.iter().skip_while(|arg| !arg.eq_ignore_ascii_case(b"STREAMS")).skip(1);
            let ids: Vec<_> = ids.clone().skip(ids.count() / 2).collect();
            ids.is_sorted_by_key(|id| *id != b">")
        }
        // A Lua table's keys come in no promised order.
        "XINFO" => !maps_become_tables,
        // MSETEX stores keys whose deadline has passed, and they vanish at some later moment.
        "MSETEX" => !(0..args.len()).any(|index| {
            word(args, index).ends_with("XAT") && !word(args, index + 1).starts_with("410244480")
        }),
        "BLMPOP" | "BZMPOP" => !is_short_timeout(args.get(1)),
        "BLPOP" | "BRPOP" | "BLMOVE" | "BRPOPLPUSH" | "BZPOPMIN" | "BZPOPMAX" => {
            !is_short_timeout(args.last())
        }
        // When every write fails, Redis grows the string and tells nobody.
        "BITFIELD" => {
            let mut words = (2..args.len()).map(|index| word(args, index));
            words
                .find(|word| matches!(&**word, "FAIL" | "SET" | "INCRBY"))
                .is_none_or(|it| it != "FAIL")
        }
        // larder has Valkey's options too.
        "HSETEX" => !has(args, "NX") && !has(args, "XX"),
        // Redis allocates by COUNT, so its answer depends on the machine's memory.
        "XAUTOCLAIM" => !(0..args.len()).any(|index| {
            let next = args.get(index + 1).and_then(|count| parse_i64(count));
            word(args, index) == "COUNT" && next.is_some_and(|count| count > 1 << 20)
        }),
        // An automatic ID tells the time.
        "XADD" => !args.iter().any(|arg| arg == b"*"),
        _ => true,
    }
}

/// Loosens Redis's reply to `args` until it fits any correct server's.
pub fn tolerate(args: &[Vec<u8>], reply: Pattern) -> Pattern {
    let args = unwrap_script(args);
    let mut reply = promised(args, reply);
    match &*word(args, 0) {
        "TTL" | "EXPIRETIME" | "HTTL" | "HEXPIRETIME" => blur_times(&mut reply, 1),
        "PTTL" | "PEXPIRETIME" | "HPTTL" | "HPEXPIRETIME" => blur_times(&mut reply, 1000),
        "RANDOMKEY" | "SRANDMEMBER" | "HRANDFIELD" | "ZRANDMEMBER" => keep_only_shape(&mut reply),
        "SCAN" | "SSCAN" | "HSCAN" | "ZSCAN" if !is_whole_scan(args) => {
            if let Pattern::Array(_, page) = &mut reply {
                page.fill(Pattern::Any);
            }
        }
        "DUMP" => keep_only_shape(&mut reply),
        "CLIENT" if ["GETREDIR", "TRACKINGINFO"].contains(&&*word(args, 1)) => blur_ids(&mut reply),
        "ACL" if word(args, 1) == "LOG" => children(&mut reply).iter_mut().for_each(blur_denial),
        "OBJECT" => allow_plainer_encoding(&mut reply),
        "XINFO" => blur_stream_info(&mut reply),
        // An entry is its ID, consumer, idle time and count of deliveries.
        "XPENDING" if args.len() > 3 => blur_next_to_last(&mut reply),
        "XREADGROUP" if has(args, "CLAIM") => blur_claimed(&mut reply),
        _ => {}
    }
    reply
}

/// The invalidations that one command causes, and the keys in each, come in no promised order.
pub fn tolerate_invalidations(mut messages: Vec<Pattern>) -> Vec<Pattern> {
    for message in &mut messages {
        let (Pattern::Array(_, parts) | Pattern::Push(parts)) = message else { continue };
        match parts.last_mut() {
            Some(Pattern::Array(order, _)) => *order = Order::Any,
            // After a flush, Redis sends the null of the redirecting client's protocol.
            Some(null @ Pattern::Scalar(_)) => {
                *null = Pattern::Either([Value::NullBulk, Value::Null].map(Pattern::Scalar).into());
            }
            _ => {}
        }
    }
    match messages.len() {
        0 | 1 => messages,
        count => vec![Pattern::Either(messages); count],
    }
}

/// The grammar's scripts with no keys pass their arguments to `redis.call`.
pub fn unwrap_script(args: &[Vec<u8>]) -> &[Vec<u8>] {
    if word(args, 0).starts_with("EVAL") && word(args, 2) == "0" && args.len() > 3 {
        &args[3..]
    } else {
        args
    }
}

/// It would end during the run, or overflow in Redis.
fn is_odd_lifetime(millis: i64) -> bool {
    (1..1_000_000).contains(&millis) || millis > 1 << 62
}

fn is_short_timeout(seconds: Option<&Vec<u8>>) -> bool {
    let text = String::from_utf8_lossy(seconds.map_or(&[], Vec::as_slice));
    text != "0"
        && (text.starts_with("0x") || text.parse().is_ok_and(|it| (0.0..60.0).contains(&it)))
}

pub fn has(args: &[Vec<u8>], option: &str) -> bool {
    args.iter().any(|arg| arg.eq_ignore_ascii_case(option.as_bytes()))
}

fn is_whole_scan(args: &[Vec<u8>]) -> bool {
    let cursor = if word(args, 0) == "SCAN" { 1 } else { 2 };
    let last_count = (cursor..args.len()).rfind(|index| word(args, *index) == "COUNT");
    word(args, cursor) == "0"
        && last_count.and_then(|index| args.get(index + 1)).is_some_and(|count| count == WHOLE_SCAN)
}

fn children(pattern: &mut Pattern) -> &mut [Pattern] {
    match pattern {
        Pattern::Array(_, items) | Pattern::Map(_, items) | Pattern::Set(items) => items,
        _ => &mut [],
    }
}

fn blur_times(pattern: &mut Pattern, per_second: i64) {
    let slack = CLOCK_SLACK_SECONDS * per_second;
    match *pattern {
        Pattern::Scalar(Value::Integer(time @ 1..)) => {
            *pattern = Pattern::Between((time - slack).max(0)..=time.saturating_add(slack));
        }
        _ => children(pattern).iter_mut().for_each(|item| blur_times(item, per_second)),
    }
}

fn blur_ids(pattern: &mut Pattern) {
    match pattern {
        Pattern::Scalar(Value::Integer(1..)) => *pattern = Pattern::Between(1..=i64::MAX),
        _ => children(pattern).iter_mut().for_each(blur_ids),
    }
}

fn blur_denial(entry: &mut Pattern) {
    let varies =
        |name: &str| ["age-", "client-", "timestamp-"].iter().any(|it| name.starts_with(it));
    for field in children(entry).chunks_mut(2) {
        if let [Pattern::Scalar(name), value] = field
            && name.as_str().is_some_and(varies)
        {
            *value = Pattern::Any;
        }
    }
}

fn keep_only_shape(pattern: &mut Pattern) {
    match pattern {
        Pattern::Scalar(Value::Bulk(_) | Value::Double(_)) => *pattern = Pattern::Like(b"*".into()),
        Pattern::Array(order, items) => {
            *order = Order::Fixed;
            items.iter_mut().for_each(keep_only_shape);
        }
        _ => children(pattern).iter_mut().for_each(keep_only_shape),
    }
}

/// Redis's name can depend on how a value came to be, and larder's only on what it holds now.
fn allow_plainer_encoding(pattern: &mut Pattern) {
    let Pattern::Scalar(name) = pattern else { return };
    let plainer = match name.as_str() {
        Some("listpackex" | "quicklist") => "listpack",
        _ => return,
    };
    *pattern = Pattern::Either(vec![pattern.clone(), Pattern::Scalar(Value::Bulk(plainer.into()))]);
}

fn blur_stream_info(pattern: &mut Pattern) {
    let items = children(pattern);
    for index in 1..items.len() {
        let Pattern::Scalar(name) = &items[index - 1] else { continue };
        match name.as_str().filter(|name| VARYING_FIELDS.contains(name)) {
            Some("pending") => blur_next_to_last(&mut items[index]),
            Some(_) if matches!(items[index], Pattern::Scalar(Value::Integer(0..))) => {
                items[index] = Pattern::Between(0..=i64::MAX);
            }
            _ => {}
        }
    }
    items.iter_mut().for_each(blur_stream_info);
}

/// Pending entries end with a time and a count.
fn blur_next_to_last(entries: &mut Pattern) {
    for entry in children(entries) {
        if let [.., time @ Pattern::Scalar(Value::Integer(_)), _] = children(entry) {
            *time = Pattern::Between(i64::MIN..=i64::MAX);
        }
    }
}

fn blur_claimed(pattern: &mut Pattern) {
    blur_next_to_last(pattern);
    children(pattern).iter_mut().for_each(blur_claimed);
}
