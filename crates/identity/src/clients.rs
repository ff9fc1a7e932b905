//! The arguments of CLIENT's subcommands.

use std::fmt::Display;

use acl::Users;
use resp::{Replied, Reply, parse_i64};

use crate::{Refusal, SYNTAX, Words, is, quoting};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Normal,
    PubSub,
    Replica,
    Primary,
}

impl Kind {
    /// For a role that has no links of replication among its clients.
    pub fn of_client(is_subscribed: bool) -> Self {
        if is_subscribed { Self::PubSub } else { Self::Normal }
    }

    fn parse(name: &[u8]) -> Result<Self, Refusal> {
        match &name.to_ascii_lowercase()[..] {
            b"normal" => Ok(Self::Normal),
            b"pubsub" => Ok(Self::PubSub),
            b"replica" | b"slave" => Ok(Self::Replica),
            b"master" | b"primary" => Ok(Self::Primary),
            _ => Err(quoting("ERR Unknown client type", name)),
        }
    }
}

/// The clients that CLIENT LIST asks for.
pub enum Listing {
    All,
    OfKind(Kind),
    Ids(Vec<u64>),
}

impl Listing {
    pub fn parse(args: Words) -> Result<Self, Refusal> {
        match args {
            [] => Ok(Self::All),
            [option, name] if is(option, "type") => Kind::parse(name).map(Self::OfKind),
            [option, ids @ ..] if is(option, "id") && !ids.is_empty() => {
                let ids = ids.iter().map(|id| parse_i64(id).map(i64::cast_unsigned));
                Ok(Self::Ids(ids.collect::<Option<_>>().ok_or("ERR Invalid client ID")?))
            }
            _ => Err(SYNTAX.into()),
        }
    }

    /// `all` is in the order of the IDs, which `identify` gives with each client's kind.
    pub fn select<T: Clone>(
        &self,
        mut all: Vec<T>,
        identify: impl Fn(&T) -> (u64, Kind),
    ) -> Vec<T> {
        match self {
            Self::All => {}
            Self::OfKind(kind) => all.retain(|client| identify(client).1 == *kind),
            Self::Ids(ids) => {
                let place = |id| all.binary_search_by_key(id, |client| identify(client).0).ok();
                return ids.iter().filter_map(place).map(|at| all[at].clone()).collect();
            }
        }
        all
    }
}

/// What CLIENT KILL can choose a client by.
pub struct Facts<'a> {
    pub id: u64,
    pub kind: Kind,
    pub peer: &'a dyn Display,
    pub local: &'a dyn Display,
    pub user: &'a [u8],
    pub age_seconds: u64,
}

/// CLIENT KILL's arguments.
#[derive(Default)]
pub struct Kill<'a> {
    id: Option<u64>,
    kind: Option<Kind>,
    peer: Option<&'a [u8]>,
    local: Option<&'a [u8]>,
    user: Option<&'a [u8]>,
    min_age_seconds: u64,
    spared: Option<u64>,
    /// An address alone, which is answered with OK.
    is_old_form: bool,
}

impl<'a> Kill<'a> {
    pub fn parse(args: Words<'a>, caller: u64, users: &Users) -> Result<Self, Refusal> {
        if let [address] = args {
            return Ok(Self { peer: Some(address), is_old_form: true, ..Self::default() });
        }
        let mut kill = Self { spared: Some(caller), ..Self::default() };
        let positive = |number: i64| (number > 0).then_some(number.cast_unsigned());
        for pair in args.chunks(2) {
            let [option, value] = *pair else { return Err(SYNTAX.into()) };
            match &option.to_ascii_lowercase()[..] {
                b"id" => {
                    let id = parse_i64(value).and_then(positive);
                    kill.id = Some(id.ok_or("ERR client-id should be greater than 0")?);
                }
                b"maxage" => {
                    let age =
                        parse_i64(value).ok_or("ERR maxage is not an integer or out of range")?;
                    kill.min_age_seconds =
                        positive(age).ok_or("ERR maxage should be greater than 0")?;
                }
                b"type" => kill.kind = Some(Kind::parse(value)?),
                b"addr" => kill.peer = Some(value),
                b"laddr" => kill.local = Some(value),
                b"user" if users.get(value).is_some() => kill.user = Some(value),
                b"user" => return Err(quoting("ERR No such user", value)),
                b"skipme" if is(value, "yes") => kill.spared = Some(caller),
                b"skipme" if is(value, "no") => kill.spared = None,
                _ => return Err(SYNTAX.into()),
            }
        }
        Ok(kill)
    }

    pub fn selects(&self, client: &Facts) -> bool {
        let is_at = |wanted: Option<&[u8]>, address: &dyn Display| {
            wanted.is_none_or(|wanted| wanted == address.to_string().as_bytes())
        };
        self.spared != Some(client.id)
            && self.id.is_none_or(|id| id == client.id)
            && self.kind.is_none_or(|kind| kind == client.kind)
            && is_at(self.peer, client.peer)
            && is_at(self.local, client.local)
            && self.user.is_none_or(|name| name == client.user)
            && client.age_seconds >= self.min_age_seconds
    }

    pub fn answer(&self, killed: usize, reply: &mut Reply) -> Result<Replied, Refusal> {
        match (self.is_old_form, killed) {
            (true, 0) => Err("ERR No such client".into()),
            (true, _) => Ok(reply.ok()),
            (false, _) => Ok(reply.count(killed)),
        }
    }
}

/// Reads what follows the ID in CLIENT UNBLOCK.
pub fn unblocks_with_error(reason: Words) -> Result<bool, Refusal> {
    match reason {
        [] => Ok(false),
        [word] if is(word, "timeout") || is(word, "error") => Ok(is(word, "error")),
        _ => Err("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR".into()),
    }
}

pub enum LibraryField {
    Name,
    Version,
}

/// CLIENT SETINFO's arguments.
pub fn library_info(option: &[u8], value: &[u8]) -> Result<(LibraryField, String), Refusal> {
    let field = match &option.to_ascii_lowercase()[..] {
        b"lib-name" => LibraryField::Name,
        b"lib-ver" => LibraryField::Version,
        _ => return Err(quoting("ERR Unrecognized option", option)),
    };
    Ok((field, label(option, value)?))
}

pub fn client_name(text: &[u8]) -> Result<String, Refusal> {
    label(b"Client names", text)
}

/// Text that cannot break CLIENT LIST's line apart.
fn label(subject: &[u8], text: &[u8]) -> Result<String, Refusal> {
    if !text.iter().all(u8::is_ascii_graphic) {
        let problem = b" cannot contain spaces, newlines or special characters.";
        return Err([b"ERR ", subject, problem].concat());
    }
    Ok(String::from_utf8_lossy(text).into_owned())
}
