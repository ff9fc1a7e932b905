//! What a replica and its primary say before the stream begins.

use std::fmt;

use super::{ReplId, Settings};
use crate::protocol::Epoch;

/// A command's arguments.
pub type Request = Vec<Vec<u8>>;

/// Valkey sends its newer types only to a replica that claims a version which reads them.
const VALKEY_VERSION: &str = "9.1.0";

/// `REPLCONF HISTORY <id> <offset> <0|1>`: what a replica holds. Redis refuses it, harmlessly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub id: ReplId,
    pub offset: u64,
    /// Sentinels could promote this replica, so a primary that has lost the data must not wipe it.
    pub is_protected: bool,
}

impl Claim {
    /// Reads the arguments after REPLCONF.
    pub fn parse(args: &[&[u8]]) -> Option<Self> {
        let [verb, id, offset, flag] = args else { return None };
        let (id, offset) = (ReplId::parse(id)?, number(offset)?);
        verb.eq_ignore_ascii_case(b"history").then_some(Self {
            id,
            offset,
            is_protected: *flag == b"1",
        })
    }
}

/// `+HISTORY <id> <offset> <epoch> <0|1>`: what the primary holds, in answer to a [`Claim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    pub id: ReplId,
    pub offset: u64,
    pub epoch: Epoch,
    pub is_complete: bool,
}

impl Offer {
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let [b"+HISTORY", id, offset, epoch, flag] = words(line)[..] else { return None };
        let (id, offset, epoch) = (ReplId::parse(id)?, number(offset)?, number(epoch)?);
        Some(Self { id, offset, epoch, is_complete: flag == b"1" })
    }
}

/// The reply without its `+`.
impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, offset, epoch, is_complete } = self;
        write!(f, "HISTORY {id} {offset} {epoch} {}", u8::from(*is_complete))
    }
}

/// A primary's agreement to PSYNC.
pub(super) enum Grant {
    Full { id: ReplId, offset: u64 },
    Partial { id: Option<ReplId> },
}

impl Grant {
    pub fn parse(line: &[u8]) -> Option<Self> {
        match words(line)[..] {
            [b"+FULLRESYNC", id, offset] => {
                Some(Self::Full { id: ReplId::parse(id)?, offset: number(offset)? })
            }
            [b"+CONTINUE"] => Some(Self::Partial { id: None }),
            [b"+CONTINUE", id] => Some(Self::Partial { id: Some(ReplId::parse(id)?) }),
            _ => None,
        }
    }
}

/// How the primary says where a snapshot ends.
#[derive(Debug, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Mark([u8; 40]),
}

impl Framing {
    pub fn parse(line: &[u8]) -> Option<Self> {
        match line.strip_prefix(b"$EOF:") {
            Some(mark) => mark.try_into().ok().map(Self::Mark),
            None => resp::parse_u64(line.strip_prefix(b"$")?).map(Self::Length),
        }
    }
}

/// All that comes before PSYNC, to be sent at once. A login comes first, and the claim last.
pub(super) fn greeting(settings: &Settings, claim: Claim) -> Vec<Request> {
    let mut requests = Vec::new();
    if let Some(password) = &settings.password {
        let user = settings.user.iter().map(|user| user.as_bytes().to_vec());
        requests
            .push([b"AUTH".to_vec()].into_iter().chain(user).chain([password.clone()]).collect());
    }
    requests.push(request(&["REPLCONF", "listening-port", &settings.announced_port.to_string()]));
    if let Some(host) = &settings.announced_host {
        requests.push(request(&["REPLCONF", "ip-address", host]));
    }
    requests.push(request(&["REPLCONF", "capa", "eof", "capa", "psync2", "capa", "larder"]));
    requests.push(request(&["REPLCONF", "version", VALKEY_VERSION]));
    let (id, offset) = (claim.id.to_string(), claim.offset.to_string());
    let flag = if claim.is_protected { "1" } else { "0" };
    requests.push(request(&["REPLCONF", "HISTORY", &id, &offset, flag]));
    requests
}

pub(super) fn request(words: &[&str]) -> Request {
    words.iter().map(|word| word.as_bytes().to_vec()).collect()
}

fn words(line: &[u8]) -> Vec<&[u8]> {
    line.split(|byte| *byte == b' ').collect()
}

/// Offsets stay far enough below 2^63 that adding to one cannot overflow.
fn number(text: &[u8]) -> Option<u64> {
    u64::try_from(resp::parse_i64(text)?).ok().filter(|number| *number < 1 << 62)
}
