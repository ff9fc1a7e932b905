//! The small commands of a connection.

use commands::{Args, CommandError, Keyword, Outcome};
use resp::{Protocol, Replied, Reply};

use super::auth;
use super::client::client_name;
use crate::connection::{Modes, State};
use crate::dispatch::{Binding, Call, Context, bind};

/// The Redis whose replies larder gives. Clients choose their features by it.
pub const REDIS_VERSION: &str = "8.8.0";

pub const HANDLERS: &[Binding] = &[
    bind("echo", echo),
    bind("hello", hello),
    bind("ping", ping),
    bind("quit", quit),
    bind("reset", reset),
    bind("time", time),
];

fn ping(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let as_message = call.conn.modes.contains(Modes::SUBSCRIBED)
        && !reply.is_resp3()
        && matches!(call.context, Context::Alone | Context::Transaction);
    match args.rest() {
        [_, _, ..] => Err(CommandError::arity("ping")),
        words if as_message => {
            Ok(reply.bulks([b"pong", words.first().copied().unwrap_or_default()]))
        }
        [message] => Ok(reply.bulk(message)),
        [] => Ok(reply.raw(b"+PONG\r\n")),
    }
}

fn echo(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let text = args.bytes()?;
    if call.db().is_replaying() {
        call.shared().terms.note_echo(text);
        crate::slots::note_echo(&call.worker.shared, &mut call.worker.db, text);
    }
    Ok(reply.bulk(text))
}

fn quit(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    call.conn.state = State::Closing;
    Ok(reply.ok())
}

fn time(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let micros = call.shared().keyspace.clock().unix_micros();
    reply.array(2);
    reply.bulk_integer(micros / 1_000_000);
    Ok(reply.bulk_integer(micros % 1_000_000))
}

/// HELLO's arguments.
pub struct Greeting<'a> {
    pub protocol: Option<Protocol>,
    pub login: Option<(&'a [u8], &'a [u8])>,
    pub name: Option<String>,
}

impl<'a> Greeting<'a> {
    pub const NO_LOGIN: CommandError = CommandError::fixed(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
         <proto> AUTH <user> <pass> option can be used to authenticate the client and select \
         the RESP protocol version at the same time",
    );

    pub fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let protocol = match args.optional().map(resp::parse_i64) {
            None => None,
            Some(Some(2)) => Some(Protocol::Resp2),
            Some(Some(3)) => Some(Protocol::Resp3),
            Some(Some(_)) => {
                return Err(CommandError::fixed("NOPROTO unsupported protocol version"));
            }
            Some(None) => {
                return Err(CommandError::fixed(
                    "ERR Protocol version is not an integer or out of range",
                ));
            }
        };
        let (mut login, mut name) = (None, None);
        while let Some(option) = args.optional() {
            match (&*Keyword::new(option), args.len()) {
                (b"AUTH", 2..) => login = Some((args.bytes()?, args.bytes()?)),
                (b"SETNAME", 1..) => name = Some(client_name(args.bytes()?)?),
                _ => {
                    return Err(CommandError::new(
                        [b"ERR Syntax error in HELLO option '", option, b"'"].concat(),
                    ));
                }
            }
        }
        Ok(Self { protocol, login, name })
    }

    /// A sentinel has no role.
    pub fn answer(client_id: u64, mode: &str, role: Option<&str>, reply: &mut Reply) -> Replied {
        reply.map(6 + usize::from(role.is_some()));
        for word in ["server", "redis", "version", REDIS_VERSION, "proto"] {
            reply.bulk(word);
        }
        reply.count(reply.protocol as usize);
        reply.bulk("id");
        reply.integer(client_id as i64);
        let role = role.into_iter().flat_map(|role| ["role", role]);
        for word in ["mode", mode].into_iter().chain(role).chain(["modules"]) {
            reply.bulk(word);
        }
        reply.array(0)
    }
}

fn hello(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let Greeting { protocol, login, name } = Greeting::parse(args)?;
    if let Some((user, password)) = login {
        auth::log_in(call, user, password)?;
    }
    if call.conn.modes.contains(Modes::STRANGER) {
        return Err(Greeting::NO_LOGIN);
    }
    if let Some(name) = name {
        call.worker.shared.name_client(call.conn, name);
    }
    let protocol = protocol.unwrap_or(call.conn.protocol);
    (call.conn.protocol, reply.protocol) = (protocol, protocol);
    let is_replica = call.shared().keyspace.hooks().contains(keyspace::Hooks::REPLICA);
    let role = if is_replica { "replica" } else { "master" };
    Ok(Greeting::answer(call.conn.client.id, call.shared().mode(), Some(role), reply))
}

fn reset(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    call.worker.forget_interests(call.conn);
    auth::log_out(call);
    let conn = &mut *call.conn;
    conn.modes.remove(Modes::REPLY_OFF | Modes::REPLY_SKIP);
    (conn.protocol, reply.protocol) = (Protocol::Resp2, Protocol::Resp2);
    (conn.database, conn.touches, conn.reads_replicas) = (0, true, false);
    call.worker.db.select(0);
    call.worker.db.set_touching(true);
    let mut profile = conn.client.profile.lock();
    (profile.name, profile.no_evict) = (String::new(), false);
    Ok(reply.simple("RESET"))
}
