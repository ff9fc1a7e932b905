//! HELLO and AUTH.

use acl::{DEFAULT_USER, Users};
use resp::{Protocol, Replied, Reply};
use spec::REDIS_VERSION;

use crate::{Refusal, SYNTAX, Words, client_name, is, quoting};

pub const WRONG_PASSWORD: &str = "WRONGPASS invalid username-password pair or user is disabled.";
const NO_PASSWORD_SET: &str = "ERR AUTH <password> called without any password configured for the \
    default user. Are you sure your configuration is correct?";

/// HELLO's arguments.
pub struct Greeting<'a> {
    pub protocol: Option<Protocol>,
    pub login: Option<(&'a [u8], &'a [u8])>,
    pub name: Option<String>,
}

impl<'a> Greeting<'a> {
    pub const NO_LOGIN: &'static str = "NOAUTH HELLO must be called with the client already \
        authenticated, otherwise the HELLO <proto> AUTH <user> <pass> option can be used to \
        authenticate the client and select the RESP protocol version at the same time";

    pub fn parse(mut args: Words<'a>) -> Result<Self, Refusal> {
        let protocol = match args.split_off_first().map(|version| resp::parse_i64(version)) {
            None => None,
            Some(Some(2)) => Some(Protocol::Resp2),
            Some(Some(3)) => Some(Protocol::Resp3),
            Some(Some(_)) => return Err("NOPROTO unsupported protocol version".into()),
            Some(None) => {
                return Err("ERR Protocol version is not an integer or out of range".into());
            }
        };
        let mut greeting = Self { protocol, login: None, name: None };
        loop {
            args = match args {
                [] => return Ok(greeting),
                [option, user, password, rest @ ..] if is(option, "auth") => {
                    greeting.login = Some((user, password));
                    rest
                }
                [option, name, rest @ ..] if is(option, "setname") => {
                    greeting.name = Some(client_name(name)?);
                    rest
                }
                [option, ..] => return Err(quoting("ERR Syntax error in HELLO option", option)),
            };
        }
    }

    /// A sentinel has no role.
    pub fn answer(client_id: u64, mode: &str, role: Option<&str>, reply: &mut Reply) -> Replied {
        reply.map(6 + usize::from(role.is_some()));
        for word in ["server", "redis", "version", REDIS_VERSION, "proto"] {
            reply.bulk(word);
        }
        reply.count(reply.protocol as usize);
        reply.bulk("id");
        reply.integer(client_id.cast_signed());
        let role = role.into_iter().flat_map(|role| ["role", role]);
        for word in ["mode", mode].into_iter().chain(role).chain(["modules"]) {
            reply.bulk(word);
        }
        reply.array(0)
    }
}

/// The user and the password that AUTH's arguments give.
pub fn credentials<'a>(args: Words<'a>, users: &Users) -> Result<(&'a [u8], &'a [u8]), Refusal> {
    match *args {
        [_] if users.default_user().is_nopass() => Err(NO_PASSWORD_SET.into()),
        [password] => Ok((DEFAULT_USER, password)),
        [name, password] => Ok((name, password)),
        _ => Err(SYNTAX.into()),
    }
}
