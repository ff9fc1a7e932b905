//! `larder doctor`: finds a deployment's nodes, gathers facts from each with cheap commands, and
//! judges them.

mod checks;
mod discover;
pub mod fuzzing;
mod node;
mod report;
mod sample;
mod watch;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use admin::link::{Access, Url};
use anyhow::Result;

use crate::checks::Check;
use crate::node::Node;
use crate::report::Report;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("timeout", |arg| arg.default_value("10").help("How long to wait for a reply")))]
pub struct Arguments {
    /// Any node, sentinel or proxy: HOST:PORT, or a redis://, rediss:// or unix:// URL
    #[arg(default_value = "127.0.0.1:6379")]
    url: String,
    /// Prints the report as JSON
    #[arg(long)]
    json: bool,
    /// Examines this node alone, and not the others that it names
    #[arg(long)]
    node_only: bool,
    /// How many keys to look at on each primary
    #[arg(long, value_name = "KEYS", default_value_t = 10_000)]
    sample: u64,
    /// Looks at every key
    #[arg(long, conflicts_with = "sample")]
    all_keys: bool,
    /// How long to watch for hot keys and a drop in throughput; 0 for not at all
    #[arg(long, value_name = "SECONDS", default_value_t = 3)]
    watch: u16,
    /// Checks whose findings you accept, separated by commas
    #[arg(long, value_name = "CHECKS", value_delimiter = ',')]
    skip: Vec<Check>,
    /// The password of the servers behind a sentinel or a proxy, if it is another
    #[arg(long, value_name = "PASSWORD")]
    server_password: Option<String>,
    /// Their ACL user
    #[arg(long, value_name = "USER", requires = "server_password")]
    server_user: Option<String>,
    #[command(flatten)]
    access: Access,
}

const EXAMPLES: &str = "\
Examples:
  larder doctor
  larder doctor rediss://admin@cache.example.com:6380 --json
  larder doctor 10.0.0.5:26379 --skip no-ttl,persistence

Exit status: 0 without findings, 1 with findings, 2 if the node could not be examined.";

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let url: Url = arguments.url.parse()?;
    let access = arguments.access.clone().with_url(&url);
    let mut report = Report::new(&arguments.skip);
    let seed = Node::reach(&access, &url.address)?;
    let mut nodes = if arguments.node_only {
        vec![seed]
    } else {
        let login = |password| access.clone().with_login(arguments.server_user.clone(), password);
        let servers = arguments.server_password.clone().map_or_else(|| access.clone(), login);
        discover::deployment(seed, &servers, &mut report)
    };

    // All the nodes are watched over the same seconds.
    let reports = std::thread::scope(|scope| {
        let start = |node| scope.spawn(|| examine(node, &arguments));
        let threads = Vec::from_iter(nodes.iter_mut().map(start));
        Vec::from_iter(threads.into_iter().map(|it| it.join().expect("a check does not panic")))
    });
    reports.into_iter().for_each(|found| report.merge(found));
    report.finish(&nodes);

    let out = &mut io::stdout().lock();
    if arguments.json { report.write_json(out) } else { report.write_text(out) }?;
    Ok(if report.has_findings() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn examine(node: &mut Node, arguments: &Arguments) -> Report {
    let mut report = Report::new(&arguments.skip);
    if let Err(error) = run_checks(node, arguments, &mut report) {
        report.unreachable(&node.name, &error);
    }
    report
}

fn run_checks(node: &mut Node, arguments: &Arguments, report: &mut Report) -> Result<()> {
    if node.role() == "proxy" {
        checks::replication::back_ends(node, report);
        return Ok(());
    }
    checks::access::examine(node, report)?;
    if node.is_sentinel() {
        return checks::replication::quorums(node, report);
    }
    let activity = watch::activity(node, Duration::from_secs(arguments.watch.into()), report)?;
    checks::alerts(node, activity.throughput, report);
    checks::replication::examine(node, report);
    checks::settings::examine(node, report);

    let wanted = if arguments.all_keys { u64::MAX } else { arguments.sample };
    // A replica has its primary's keys.
    let has_own_keys = node.is_primary() || arguments.node_only;
    let sample = sample::keys(node, if has_own_keys { wanted } else { 0 }, report)?;
    if has_own_keys {
        checks::keys::examine(node, &sample, report);
    }
    checks::keys::hot(node, &activity, &sample, report);
    checks::balance::slots(node, report)?;
    checks::moving::examine(node, &sample, report);
    Ok(())
}
