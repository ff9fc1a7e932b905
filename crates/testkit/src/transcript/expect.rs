//! Turns one server's replies into what any correct server may answer.

use resp::Value;

use super::{Args, Order, Pattern};

/// Follows one connection's commands, since the replies inside EXEC's belong to earlier ones.
#[derive(Default)]
pub struct Expectations {
    queued: Vec<Args>,
}

impl Expectations {
    /// `reply` as a pattern, after `loosen` has seen each command with its own part of it.
    pub fn after(
        &mut self,
        args: &Args,
        reply: &Value,
        loosen: fn(&[Vec<u8>], Pattern) -> Pattern,
    ) -> Pattern {
        let name = word(args, 0);
        if reply.as_bytes() == Some(b"QUEUED") {
            self.queued.push(args.clone());
        } else if matches!(&*name, "EXEC" | "DISCARD" | "RESET") {
            let queued = std::mem::take(&mut self.queued);
            if let Some(replies) = reply.as_items().filter(|items| items.len() == queued.len()) {
                let each =
                    queued.iter().zip(replies).map(|(args, reply)| loosen(args, reply.into()));
                return Pattern::Array(Order::Fixed, each.collect());
            }
        }
        loosen(args, reply.into())
    }
}

/// An argument in capitals, or nothing if there are too few.
pub fn word(args: &[Vec<u8>], index: usize) -> String {
    args.get(index).map(|arg| String::from_utf8_lossy(arg).to_uppercase()).unwrap_or_default()
}

/// Leaves open what Redis does not promise about a reply, such as the order of a set.
pub fn promised(args: &[Vec<u8>], exact: Pattern) -> Pattern {
    match (&*word(args, 0), &*word(args, 1)) {
        ("KEYS" | "SMEMBERS" | "SINTER" | "SUNION" | "SDIFF" | "SPOP" | "SRANDMEMBER", _)
        | ("HKEYS" | "HVALS", _)
        | ("PUBSUB", "CHANNELS" | "SHARDCHANNELS")
        | ("ACL", "CAT")
        | ("COMMAND", "LIST") => in_order(Order::Any, exact),
        ("HGETALL", _) | ("CONFIG", "GET") => in_order(Order::AnyPairs, exact),
        ("SCAN" | "SSCAN", _) => scan_page(Order::Any, exact),
        ("HSCAN", _) if (3..args.len()).any(|index| word(args, index) == "NOVALUES") => {
            scan_page(Order::Any, exact)
        }
        ("HSCAN" | "ZSCAN", _) => scan_page(Order::AnyPairs, exact),
        ("HELLO", _) if !matches!(exact, Pattern::Scalar(_)) => Pattern::Any,
        ("CLIENT", "ID") if matches!(exact, Pattern::Scalar(Value::Integer(_))) => {
            Pattern::Between(1..=i64::MAX)
        }
        _ => exact,
    }
}

fn in_order(order: Order, pattern: Pattern) -> Pattern {
    let width = if order == Order::AnyPairs { 2 } else { 1 };
    match pattern {
        Pattern::Array(_, items) if items.len() > width => Pattern::Array(order, items),
        Pattern::Map(_, items) if items.len() > 2 => Pattern::Map(Order::AnyPairs, items),
        other => other,
    }
}

/// A cursor, then the items.
fn scan_page(order: Order, mut pattern: Pattern) -> Pattern {
    if let Pattern::Array(_, parts) = &mut pattern
        && let Some(items) = parts.pop()
    {
        parts.push(in_order(order, items));
    }
    pattern
}
