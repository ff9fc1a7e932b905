//! `larder tables`: one store, its front ends and its HTTP port. Knows no protocol's details.

mod backup;
mod monitor;
mod options;
mod server;

use std::path::PathBuf;

use anyhow::Result;

use options::{Folder, ServerOptions};

const EXAMPLES: &str = "\
Examples:
  larder tables
  larder tables --dir /var/lib/larder-tables --mongodb-port 27017 --memory 8gb
  larder tables backup --dir /var/lib/larder-tables monday.backup

docs/tables.md has the rest.";

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    server: ServerOptions,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Copies every table as of one moment to a file, whether or not a server has the folder open
    Backup {
        #[command(flatten)]
        folder: Folder,
        /// The file to write, or - for standard output
        file: PathBuf,
    },
    /// Makes a new data folder from a backup
    Restore {
        #[command(flatten)]
        folder: Folder,
        /// The backup, or - for standard input
        file: PathBuf,
    },
}

pub fn run(arguments: Arguments) -> Result<()> {
    match arguments.command {
        None => server::run(&arguments.server),
        Some(Command::Backup { folder, file }) => backup::save(&folder.dir, &file),
        Some(Command::Restore { folder, file }) => backup::restore(&folder.dir, &file),
    }
}
