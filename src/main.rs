//! The `larder` program: reads its arguments, and starts the part that they name.

use std::ffi::{OsString, c_char};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use collections::heap::usage::Counted;
use config::{Config, LogFormat};
use server::role::log;
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: Counted<Jemalloc> = Counted(Jemalloc);

/// Freed pages go back to the system within a second, and a few arenas are enough, since stored
/// entries live on larder's own heap. A thread keeps only a few long buffers of each size, which is
/// enough for a value that replaces another. From 256 KB on, zeros come from the kernel, and take no
/// memory until they are written. The options are set here because `cargo install --git` would
/// ignore them in .cargo/config.toml.
#[used]
// SAFETY: jemalloc declares this symbol weakly, for programs to define, as a pointer to a C string.
#[unsafe(export_name = "_rjem_malloc_conf")]
static mut JEMALLOC_OPTIONS: *const c_char =
    c"dirty_decay_ms:1000,muzzy_decay_ms:0,narenas:4,tcache_nslots_large:4,calloc_madvise_threshold:262144".as_ptr();

/// A multi-threaded drop-in for Redis and Valkey. Without a command, it runs the server.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    server: ServerArgs,
}

const EXAMPLES: &str = "\
Examples:
  larder
  larder server /etc/redis/redis.conf --port 7000 --maxmemory 2gb
  larder cli -p 7000 SET greeting hello

`larder help COMMAND` says more about each command.";

const SERVER_HELP: &str = "\
Any option of redis.conf can be given, and wins over the file. The commonest:
  --port 6379                     The TCP port
  --bind ADDRESS...               Where to listen; without a password, only local clients are served
  --requirepass PASSWORD          The default user's password
  --dir FOLDER                    Where the data files are
  --appendonly yes                Logs every write, besides the periodic snapshots
  --maxmemory 2gb                 The limit on memory
  --maxmemory-policy allkeys-lfu  What to evict at that limit
  --replicaof HOST PORT           Follows a primary
  --cluster-enabled yes           Makes it a cluster node
  --http-port PORT                Serves metrics and the dashboard
  --daemonize yes                 Returns once the server is ready
  --log-format json               Or logfmt

docs/configuration.md lists them all.";

const SENTINEL_HELP: &str = "\
The file is required, and is rewritten as the sentinel learns. The shortest one is a line:
  sentinel monitor NAME HOST PORT QUORUM

docs/sentinel.md has the rest.";

#[derive(Subcommand)]
enum Command {
    /// Runs the server
    #[command(version, after_help = SERVER_HELP)]
    Server(ServerArgs),
    /// Creates, checks and reshapes a cluster
    Cluster(admin::cluster::Arguments),
    /// Watches primaries, and fails them over. Takes a sentinel.conf, which it rewrites
    #[command(version, after_help = SENTINEL_HELP)]
    Sentinel(ServerArgs),
    /// Makes many servers and clusters look like one server, and moves keys between them
    Proxy(ProxyArgs),
    /// Follows a database's log, invalidates a cache by its changes, and feeds them to sinks
    Cdc(cdc::Arguments),
    /// Runs a durable table store that speaks the protocols of DynamoDB, MongoDB and Cassandra
    Tables(Box<tables::Arguments>),
    /// Sends commands to a server, from a prompt or a script
    Cli(cli::Arguments),
    /// Examines a running larder, Redis or Valkey deployment, and says what to fix
    Doctor(doctor::Arguments),
    /// Sums up, checks, repairs or exports an RDB or AOF file
    Inspect(inspect::Arguments),
    /// Prints a script that completes larder's commands and options in a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args)]
struct ServerArgs {
    /// A configuration file, and then options as in it: [FILE] [--OPTION VALUE]…
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "CONFIGURATION")]
    args: Vec<OsString>,
}

impl ServerArgs {
    /// clap leaves alone whatever follows the first of them.
    fn ask_for_help(&self) -> bool {
        self.args.iter().any(|word| word == "--help")
    }
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct ProxyArgs {
    #[command(subcommand)]
    command: Option<ProxyCommand>,
    /// How the log on standard output is written
    #[arg(long, value_parser = ["text", "json"], default_value = "text")]
    log_format: String,
    #[command(flatten)]
    proxy: Option<proxy::Arguments>,
}

#[derive(Subcommand)]
enum ProxyCommand {
    /// Moves a prefix or a range of slots to another back end, under traffic
    Move(Box<admin::proxy::Move>),
}

fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("larder: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    if let Some(word) = cli.server.args.first().and_then(|word| word.to_str()) {
        let is_understood = word.starts_with('-') || Path::new(word).exists();
        anyhow::ensure!(is_understood, "'{word}' is neither a command nor a file; try --help");
    }
    match cli.command.unwrap_or(Command::Server(cli.server)) {
        Command::Cluster(arguments) => admin::cluster::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Server(args) if args.ask_for_help() => help_with("server"),
        Command::Sentinel(args) if args.ask_for_help() => help_with("sentinel"),
        Command::Server(ServerArgs { args }) => server::run(Config::load(&args)?),
        Command::Sentinel(ServerArgs { args }) => Err(sentinel::run(&args).into()),
        Command::Proxy(arguments) => run_proxy(arguments).map(|()| ExitCode::SUCCESS),
        Command::Cdc(arguments) => cdc::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Tables(arguments) => tables::run(*arguments).map(|()| ExitCode::SUCCESS),
        Command::Cli(arguments) => Ok(status_of_tool(cli::run(arguments))),
        Command::Doctor(arguments) => Ok(status_of_tool(doctor::run(arguments))),
        Command::Inspect(arguments) => Ok(status_of_tool(inspect::run(arguments))),
        Command::Completions { shell } => Ok(status_of_tool(print_completions(shell))),
    }
}

fn help_with(command: &str) -> ! {
    Cli::command()
        .try_get_matches_from(["larder", command, "--help"])
        .expect_err("it is help")
        .exit()
}

fn run_proxy(arguments: ProxyArgs) -> anyhow::Result<()> {
    if let Some(ProxyCommand::Move(order)) = arguments.command {
        return order.run();
    }
    log::set_role(log::Role::Proxy);
    let is_json = arguments.log_format == "json";
    let log_format = if is_json { LogFormat::Json } else { LogFormat::Legacy };
    log::install(&Config { log_format, ..Config::default() })?;
    proxy::run(arguments.proxy.context("name a proxy.toml or a nutcracker.yml")?)
}

/// A tool's status 1 is its verdict, so a failure to reach one is 2.
fn status_of_tool(outcome: anyhow::Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has had enough. A socket's error would have a context around it.
        let cause = error.chain().next().and_then(|it| it.downcast_ref::<io::Error>());
        if cause.is_none_or(|it| it.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("larder: {error:#}");
        }
        ExitCode::from(2)
    })
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "larder", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
