//! INFO: the proxy's own figures, and the sums of its shards'.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use health::Info;
use net::Address;
use resp::{Replied, Reply};

use super::{Args, Call, lower};
use crate::frame;
use crate::routing::Site;
use crate::shared::Shared;

const PATIENCE: Duration = Duration::from_secs(2);
/// The fields that are summed over the primaries, by section.
const SUMMED: [(&str, &[&str]); 3] = [
    ("Clients", &["blocked_clients"]),
    ("Memory", &["used_memory", "used_memory_rss", "used_memory_peak", "maxmemory"]),
    ("Stats", &["expired_keys", "evicted_keys", "keyspace_hits", "keyspace_misses"]),
];
/// The sections that need no server.
const LOCAL: [&str; 4] = ["server", "persistence", "replication", "proxy"];

type Sections = Vec<(&'static str, String)>;

impl Call {
    pub(super) async fn info(&self, args: Args<'_>, reply: &mut Reply) -> Replied {
        let asked = Vec::from_iter(args.iter().map(|name| lower(name)));
        let is_all = asked.is_empty()
            || asked.iter().any(|it| matches!(&**it, "all" | "default" | "everything"));
        let view = self.view();
        self.worker.core().publish_counts();
        let mut sections = own_sections(&self.worker.shared, &[&view]);
        if let Address::Tcp(address) = self.client().profile.local {
            _ = write!(sections[0].1, "tcp_port:{}\r\n", address.port());
        }
        if is_all || asked.iter().any(|name| !LOCAL.contains(&name.as_str())) {
            // Libraries send INFO on connecting, so a dead or slow server is left out.
            let asking =
                view.primaries().map(|it| self.worker.ask_briefly(it, &["INFO"], PATIENCE));
            let replies = join_all(asking).await.into_iter().map(Option::unwrap_or_default);
            let texts = Vec::from_iter(replies.map(|reply| frame::text(&reply)));
            let bases = view.primaries().map(|node| node.reach.access.database);
            add_sums(
                &mut sections,
                &Vec::from_iter(bases.zip(texts.iter().map(|it| Info::parse(it)))),
            );
        }
        sections.retain(|(name, _)| is_all || asked.contains(&name.to_lowercase()));
        reply.text(render(&sections))
    }
}

/// What the proxy knows without asking a server.
pub fn own_info(shared: &Shared, sites: &[&Site]) -> String {
    render(&own_sections(shared, sites))
}

fn render(sections: &Sections) -> String {
    Vec::from_iter(sections.iter().map(|(name, body)| format!("# {name}\r\n{body}"))).join("\r\n")
}

fn own_sections(shared: &Shared, sites: &[&Site]) -> Sections {
    let fields = |fields: &[(&str, &dyn ToString)]| {
        String::from_iter(
            fields.iter().map(|(name, value)| format!("{name}:{}\r\n", value.to_string())),
        )
    };
    let (counts, read) = (&shared.counts, |counter: &AtomicU64| counter.load(Relaxed));
    let clients: usize = sites.iter().map(|site| site.accounts.client_count.load(Relaxed)).sum();
    let nodes = || sites.iter().flat_map(|site| &site.backends).flat_map(|backend| &backend.nodes);
    let last_move = sites.iter().find_map(|site| site.table.last_move.as_ref());
    let server = fields(&[
        ("redis_version", &spec::REDIS_VERSION),
        ("larder_version", &env!("CARGO_PKG_VERSION")),
        ("redis_mode", &"standalone"),
        ("multiplexing_api", &shared.io_backend),
        ("process_id", &std::process::id()),
        ("run_id", &shared.run_id),
        ("uptime_in_seconds", &shared.started.elapsed().as_secs()),
    ]);
    let stats = fields(&[
        ("total_connections_received", &read(&counts.connections)),
        ("total_commands_processed", &read(&counts.commands)),
        ("total_net_input_bytes", &read(&counts.input_bytes)),
        ("total_net_output_bytes", &read(&counts.output_bytes)),
        ("rejected_connections", &read(&counts.rejected_connections)),
    ]);
    let proxy = fields(&[
        ("proxy_threads", &shared.workers.len()),
        ("proxy_servers", &nodes().count()),
        ("proxy_servers_down", &nodes().filter(|node| !node.is_up()).count()),
        ("proxy_redirections", &read(&counts.redirections)),
        ("proxy_cache_hits", &read(&counts.cache_hits)),
        ("proxy_mirrored", &read(&counts.mirrored)),
        ("proxy_mirror_drops", &read(&counts.mirror_drops)),
        ("proxy_moved_keys", &read(&counts.moved_keys)),
        ("proxy_move", &last_move.map_or("none", |it| it.phase.name())),
        ("proxy_fenced", &u8::from(shared.is_fenced(Instant::now()))),
    ]);
    vec![
        ("Server", server),
        ("Clients", fields(&[("connected_clients", &clients)])),
        ("Memory", String::new()),
        ("Persistence", fields(&[("loading", &0)])),
        ("Stats", stats),
        ("Replication", fields(&[("role", &"master"), ("connected_slaves", &0)])),
        ("Cluster", fields(&[("cluster_enabled", &0)])),
        ("Proxy", proxy),
        ("Keyspace", String::new()),
    ]
}

/// Takes each primary's INFO, with the number of the database that clients know as 0.
fn add_sums(sections: &mut Sections, infos: &[(u32, Info)]) {
    let number =
        |text: Option<&str>| text.and_then(|it| it.parse::<u64>().ok()).map_or(0, u128::from);
    for (section, body) in sections {
        let summed =
            SUMMED.iter().filter(|(name, _)| name == section).flat_map(|(_, fields)| *fields);
        for field in summed {
            let sum: u128 = infos.iter().map(|(_, info)| number(info.get(field))).sum();
            _ = write!(body, "{field}:{sum}\r\n");
        }
        if *section == "Memory" {
            // Job queues check that nothing is evicted.
            let policies = infos.iter().filter_map(|(_, info)| info.get("maxmemory_policy"));
            let policy = policies.min_by_key(|policy| *policy == "noeviction");
            body.extend(policy.map(|policy| format!("maxmemory_policy:{policy}\r\n")));
        }
        if *section == "Keyspace" {
            let mut totals = BTreeMap::<u32, [u128; 3]>::new();
            for (base, info) in infos {
                for (index, field) in info.numbered("db").filter(|it| *base == 0 || it.0 == *base) {
                    let [keys, expires, ttl] =
                        ["keys", "expires", "avg_ttl"].map(|it| number(field.get(it)));
                    let total = totals.entry(index - base).or_default();
                    *total = [
                        total[0] + keys,
                        total[1] + expires,
                        total[2].saturating_add(ttl * expires),
                    ];
                }
            }
            for (index, [keys, expires, ttls]) in totals {
                let ttl = ttls / expires.max(1);
                _ = write!(body, "db{index}:keys={keys},expires={expires},avg_ttl={ttl}\r\n");
            }
        }
    }
}
