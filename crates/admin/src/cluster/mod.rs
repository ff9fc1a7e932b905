//! `larder cluster`. It keeps no state of its own: each command compares the cluster with what was
//! asked for and plans only the difference, so one that was interrupted can simply be run again.

mod check;
mod create;
mod local;
mod membership;
mod moving;
pub(crate) mod nodes;
pub mod plan;
mod survey;

use anyhow::Result;

pub use self::check::{Examination, examine};
use crate::link::Access;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Makes a cluster of empty nodes
    Create(create::Create),
    /// Starts a cluster on this machine, and runs it until interrupted
    Local(local::Local),
    /// Shows a cluster's nodes, and fails if something is wrong
    Check(check::Check),
    /// Adds an empty node, as a primary without slots or as a replica
    AddNode(membership::AddNode),
    /// Moves a node's slots and replicas to the others, and takes it out of the cluster
    RemoveNode(membership::RemoveNode),
    /// Evens out the slots among the primaries, and finishes interrupted moves
    Rebalance(moving::Rebalance),
}

pub fn run(Arguments { command, access }: Arguments) -> Result<()> {
    match command {
        Command::Create(command) => command.run(&access),
        Command::Local(command) => command.run(&access),
        Command::Check(command) => command.run(&access),
        Command::AddNode(command) => command.run(&access),
        Command::RemoveNode(command) => command.run(&access),
        Command::Rebalance(command) => command.run(&access),
    }
}
