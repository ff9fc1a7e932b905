//! Every description, joined into one array at compile time.
//!
//! A family lists its commands by name, each container followed by its subcommands.

mod bitmaps;
mod cache;
mod cluster;
mod connection;
mod generic;
mod geo;
mod hashes;
mod hyperloglog;
mod introspection;
mod json;
mod lists;
mod pubsub;
mod scripting;
mod sentinel;
mod server;
mod sets;
mod sketches;
mod sorted_sets;
mod streams;
mod strings;
mod transactions;

use crate::Command;

/// The busiest families come first, since earlier names get the better places in the lookup table.
const FAMILIES: &[(&str, &[Command])] = &[
    ("string", strings::COMMANDS),
    ("hash", hashes::COMMANDS),
    ("generic", generic::COMMANDS),
    ("list", lists::COMMANDS),
    ("set", sets::COMMANDS),
    ("sorted-set", sorted_sets::COMMANDS),
    ("transactions", transactions::COMMANDS),
    ("scripting", scripting::COMMANDS),
    ("cache", cache::COMMANDS),
    ("stream", streams::COMMANDS),
    ("pubsub", pubsub::COMMANDS),
    ("bitmap", bitmaps::COMMANDS),
    ("hyperloglog", hyperloglog::COMMANDS),
    ("geo", geo::COMMANDS),
    ("json", json::COMMANDS),
    ("bf", sketches::BLOOM),
    ("cf", sketches::CUCKOO),
    ("cms", sketches::COUNT_MIN),
    ("topk", sketches::TOP_K),
    ("tdigest", sketches::TDIGEST),
    ("connection", connection::COMMANDS),
    ("server", introspection::COMMANDS),
    ("server", server::COMMANDS),
    ("cluster", cluster::COMMANDS),
    ("sentinel", sentinel::COMMANDS),
];

pub(crate) static COMMANDS: [Command; count()] = join_families();

/// A command or subcommand. The IDs are dense, so they index per-command tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommandId(pub(crate) u16);

impl CommandId {
    /// Below [`count`].
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub const fn command(self) -> &'static Command {
        &COMMANDS[self.index()]
    }

    /// The container, if this is a subcommand.
    #[inline]
    pub const fn parent(self) -> Option<CommandId> {
        self.command().parent
    }

    pub fn subcommands(self) -> impl Iterator<Item = CommandId> + Clone {
        all().skip(self.index() + 1).take_while(move |id| id.parent() == Some(self))
    }

    /// A few commands are described only so that ACL rules can name them.
    pub fn is_served(self) -> bool {
        let container = self.parent().unwrap_or(self);
        container.command().name != "module"
    }

    /// The name without its container's: `list` for `client|list`.
    pub const fn own_name(self) -> &'static str {
        let name = self.command().name;
        match self.parent() {
            Some(parent) => name.split_at(parent.command().name.len() + 1).1,
            None => name,
        }
    }
}

/// The number of commands and subcommands.
pub const fn count() -> usize {
    let (mut families, mut count) = (FAMILIES, 0);
    while let [(_, commands), rest @ ..] = families {
        count += commands.len();
        families = rest;
    }
    count
}

/// Every command and subcommand, in the order of their indexes.
pub fn all() -> impl ExactSizeIterator<Item = CommandId> + Clone {
    (0..count() as u16).map(CommandId)
}

const fn join_families() -> [Command; count()] {
    let mut table = [FAMILIES[0].1[0]; count()];
    let (mut families, mut index, mut top) = (FAMILIES, 0, 0);
    while let [(group, family), other_families @ ..] = families {
        let mut commands = *family;
        while let [command, rest @ ..] = commands {
            table[index] = Command { group, ..*command };
            if is_subcommand_of(command.name, table[top].name) {
                table[index].parent = Some(CommandId(top as u16));
                table[top].is_container = true;
            } else {
                top = index;
            }
            (commands, index) = (rest, index + 1);
        }
        families = other_families;
    }
    table
}

const fn is_subcommand_of(name: &str, container: &str) -> bool {
    matches!(name.as_bytes().split_at_checked(container.len()),
        Some((start, [b'|', ..])) if start.eq_ignore_ascii_case(container.as_bytes()))
}
