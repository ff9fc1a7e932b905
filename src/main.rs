//! The `larder` program: reads its arguments, and starts the part that they name.

use std::ffi::{OsString, c_char};

use clap::{Parser, Subcommand};
use collections::heap::usage::Counted;
use config::Config;
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: Counted<Jemalloc> = Counted(Jemalloc);

/// Freed pages go back to the system within a second, and a few arenas are enough, since stored
/// entries live on larder's own heap. They are set here because `cargo install --git` would ignore
/// them in .cargo/config.toml.
#[used]
// SAFETY: jemalloc declares this symbol weakly, for programs to define, as a pointer to a C string.
#[unsafe(export_name = "_rjem_malloc_conf")]
static mut JEMALLOC_OPTIONS: *const c_char =
    c"dirty_decay_ms:1000,muzzy_decay_ms:0,narenas:4,tcache_max:4096".as_ptr();

/// A multi-threaded drop-in for Redis and Valkey. Without a command, it runs the server.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Runs the server
    Server(ServerArgs),
    /// Creates, checks and reshapes a cluster
    Cluster(admin::cluster::Arguments),
    /// Watches primaries, and fails them over. Takes a sentinel.conf, which it rewrites
    Sentinel(ServerArgs),
}

#[derive(clap::Args)]
struct ServerArgs {
    /// A redis.conf, and then options as in it: [FILE] [--port 7000] [--maxmemory 1gb]…
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "CONFIGURATION")]
    args: Vec<OsString>,
}

fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    match cli.command.unwrap_or(Command::Server(cli.server)) {
        Command::Cluster(arguments) => admin::cluster::run(arguments),
        Command::Server(ServerArgs { args }) => server::run(Config::load(&args)?),
        Command::Sentinel(ServerArgs { args }) => Err(sentinel::run(&args).into()),
    }
}
