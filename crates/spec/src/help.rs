//! The HELP subcommand of every container.

use resp::{Replied, Reply};

use crate::CommandId;

/// Lists those subcommands of a container that the server `has`. `id` is the container or its HELP.
pub fn help(id: CommandId, has: impl Fn(CommandId) -> bool, reply: &mut Reply) -> Replied {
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
