//! Subscriptions to events, and the hellos of other sentinels.

use std::collections::BTreeSet;

use commands::{Args, CommandError, Outcome};
use resp::Reply;
use server::role::confirm_subscription;
use topology::sentinel::HELLO_CHANNEL;

use super::Handlers;
use crate::clients::Client;
use crate::driver::Driver;

type Topics = fn(&mut Client) -> &mut BTreeSet<Vec<u8>>;

const CHANNELS: Topics = |client| &mut client.channels;
const PATTERNS: Topics = |client| &mut client.patterns;

pub const HANDLERS: Handlers = &[
    ("psubscribe", |_, client, args, reply| subscribe(client, PATTERNS, args, reply)),
    ("publish", publish),
    ("punsubscribe", |_, client, args, reply| unsubscribe(client, PATTERNS, args, reply)),
    ("subscribe", |_, client, args, reply| subscribe(client, CHANNELS, args, reply)),
    ("unsubscribe", |_, client, args, reply| unsubscribe(client, CHANNELS, args, reply)),
];

fn publish(driver: &mut Driver, _: &mut Client, mut args: Args, reply: &mut Reply) -> Outcome {
    if args.bytes()? != HELLO_CHANNEL.as_bytes() {
        return Err(CommandError::fixed(
            "ERR Only HELLO messages are accepted by Sentinel instances.",
        ));
    }
    driver.sentinel.handle_hello(args.bytes()?);
    Ok(reply.integer(1))
}

fn subscribe(client: &mut Client, topics: Topics, args: Args, reply: &mut Reply) -> Outcome {
    for name in args.rest() {
        topics(client).insert(name.to_vec());
        confirm_subscription(reply, client.last_command, Some(name), client.subscriptions());
    }
    Ok(reply.later())
}

fn unsubscribe(client: &mut Client, topics: Topics, args: Args, reply: &mut Reply) -> Outcome {
    let names = match args.rest() {
        [] => Vec::from_iter(topics(client).clone()),
        named => named.iter().map(|name| name.to_vec()).collect(),
    };
    if names.is_empty() {
        confirm_subscription(reply, client.last_command, None, client.subscriptions());
    }
    for name in names {
        topics(client).remove(&name);
        confirm_subscription(reply, client.last_command, Some(&name), client.subscriptions());
    }
    Ok(reply.later())
}
