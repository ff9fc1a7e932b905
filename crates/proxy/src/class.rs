//! How each command is routed, derived from its description in `spec`.

use std::sync::LazyLock;

use spec::{Categories, Command, CommandId, Flags};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Goes to the one shard that has its keys.
    Keyed,
    /// Its keys may be on any shards.
    Split(Merge),
    /// Like `Keyed`, but may wait, and so cannot share a connection.
    Blocking,
    /// Needs the proxy's own attention.
    Other,
}

/// How the shards' replies to a split command become one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Merge {
    /// One value for each key.
    #[default]
    Values,
    Sum,
    /// OK. Each key is followed by a value.
    Stored,
}

impl Merge {
    /// The arguments for each key.
    #[inline]
    pub fn width(self) -> usize {
        if self == Self::Stored { 2 } else { 1 }
    }
}

#[derive(Clone, Copy)]
pub struct Traits {
    pub class: Class,
    /// Whether it changes nothing, so that sending it twice does no harm.
    pub is_read: bool,
    /// A cursor, for one, means nothing to another server.
    pub suits_replica: bool,
    /// Whether it may touch keys that it does not name.
    pub is_script: bool,
}

pub static TRAITS: LazyLock<Box<[Traits]>> = LazyLock::new(|| spec::all().map(traits).collect());

fn traits(id: CommandId) -> Traits {
    let command = id.command();
    let class = match command.name {
        "mget" => Class::Split(Merge::Values),
        "mset" => Class::Split(Merge::Stored),
        "del" | "unlink" | "exists" | "touch" => Class::Split(Merge::Sum),
        "watch" | "migrate" | "sort" | "sort_ro" | "restore-asking" => Class::Other,
        _ if !command.has_keys() => Class::Other,
        _ if command.flags.contains(Flags::BLOCKING) => Class::Blocking,
        _ => Class::Keyed,
    };
    let is_read = command.flags.contains(Flags::READONLY);
    let is_script = command.categories.contains(Categories::SCRIPTING) && command.has_keys();
    let suits_replica = is_read && !is_script && !command.name.ends_with("scan");
    Traits { class, is_read, suits_replica, is_script }
}

/// Whether this use of a blocking command can wait.
pub fn may_wait(command: &Command, args: &[&[u8]]) -> bool {
    let has = |word: &[u8]| args[1..].iter().any(|arg| arg.eq_ignore_ascii_case(word));
    match command.name {
        "xread" | "xreadgroup" => has(b"block"),
        "lease.get" | "fence.lock" => has(b"wait"),
        _ => true,
    }
}

pub fn keys<'a>(command: &Command, args: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let mut keys = Vec::new();
    command.for_each_key(args, |index, _| keys.push(args[index]));
    keys
}
