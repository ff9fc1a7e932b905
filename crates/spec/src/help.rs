//! The HELP subcommand of every container.

use resp::{Replied, Reply};

use crate::CommandId;

/// Lists the subcommands of a container. Its HELP subcommand may be passed in its place.
pub fn help(container: CommandId, reply: &mut Reply) -> Replied {
    help_among(container, |_| true, reply)
}

/// [`help`], for a server that has only some of the subcommands.
pub fn help_among(id: CommandId, has: impl Fn(CommandId) -> bool, reply: &mut Reply) -> Replied {
    let container = id.parent().unwrap_or(id);
    let mut subcommands: Vec<_> = container.subcommands().filter(|id| has(*id)).collect();
    subcommands.sort_by_key(|id| id.own_name() == "help");

    reply.array(1 + 2 * subcommands.len());
    let name = container.command().name.to_uppercase();
    let heading =
        reply.simple(format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    subcommands.into_iter().fold(heading, |_, id| {
        let line = format!("{} {}", id.own_name().to_uppercase(), id.command().synopsis());
        reply.simple(line.trim_end());
        reply.simple(format!("    {}", id.command().summary))
    })
}
