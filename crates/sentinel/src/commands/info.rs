//! INFO, ROLE and COMMAND.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};
use std::path::Path;

use acl::Reason;
use commands::{Args, CommandError, Outcome};
use resp::{Replied, Reply};
use server::role::cpu_fields;
use spec::describe::Catalog;
use topology::sentinel::GroupView;

use super::users::unix_millis;
use super::{Handlers, exists};
use crate::clients::Client;
use crate::driver::Driver;

pub const HANDLERS: Handlers = &[
    ("command", |_, _, _, reply| catalog(|all| all.info(&[], reply))),
    ("command|count", |_, _, _, reply| catalog(|all| Ok(all.count(reply)))),
    ("command|docs", |_, _, args, reply| catalog(|all| all.docs(args.rest(), reply))),
    ("command|getkeys", |_, _, args, reply| catalog(|all| all.keys(args.rest(), reply))),
    ("command|getkeysandflags", |_, _, args, reply| {
        catalog(|all| all.keys_and_flags(args.rest(), reply))
    }),
    ("command|info", |_, _, args, reply| catalog(|all| all.info(args.rest(), reply))),
    ("command|list", |_, _, args, reply| catalog(|all| all.list(args.rest(), reply))),
    ("info", info),
    ("role", |driver, _, _, reply| {
        reply.array(2);
        reply.bulk("sentinel");
        Ok(reply.bulks(driver.sentinel.groups().map(GroupView::name)))
    }),
];

fn catalog(write: impl FnOnce(Catalog) -> Result<Replied, &'static str>) -> Outcome {
    write(Catalog(&exists)).map_err(CommandError::fixed)
}

struct Page<'a> {
    driver: &'a Driver,
    clients: Vec<&'a Client>,
    text: String,
}

impl Page<'_> {
    fn field(&mut self, name: impl Display, value: impl Display) {
        _ = write!(self.text, "{name}:{value}\r\n");
    }
}

type Section = fn(&mut Page);

const SECTIONS: [(&str, Section); 5] = [
    ("Server", server),
    ("Clients", clients),
    ("Stats", stats),
    ("CPU", |page| cpu_fields().into_iter().for_each(|(name, value)| page.field(name, value))),
    ("Sentinel", sentinel),
];

fn info(driver: &mut Driver, caller: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let asks = |name: &str| args.rest().iter().any(|arg| arg.eq_ignore_ascii_case(name.as_bytes()));
    let asks_all = args.is_empty() || ["all", "everything", "default"].into_iter().any(asks);
    let clients = driver.clients.values().chain([&*caller]).collect();
    Ok(reply.text(info_text(driver, clients, |name| asks_all || asks(name))))
}

pub fn info_text(
    driver: &Driver,
    clients: Vec<&Client>,
    is_wanted: impl Fn(&str) -> bool,
) -> String {
    let mut page = Page { driver, clients, text: String::new() };
    for (name, section) in SECTIONS.iter().filter(|(name, _)| is_wanted(name)) {
        let gap = if page.text.is_empty() { "" } else { "\r\n" };
        _ = write!(page.text, "{gap}# {name}\r\n");
        section(&mut page);
    }
    page.text
}

fn server(page: &mut Page) {
    let Driver { config, run_id, started_at, reactor, .. } = page.driver;
    let uptime = started_at.elapsed().as_secs();
    page.field("redis_version", spec::REDIS_VERSION);
    page.field("server_name", "larder");
    page.field("larder_version", env!("CARGO_PKG_VERSION"));
    page.field("redis_mode", "sentinel");
    page.field("arch_bits", usize::BITS);
    page.field("multiplexing_api", reactor.backend().name());
    page.field("process_id", std::process::id());
    page.field("run_id", run_id);
    page.field("tcp_port", if config.port == 0 { config.tls_port } else { config.port });
    page.field("server_time_usec", unix_millis() * 1000);
    page.field("uptime_in_seconds", uptime);
    page.field("uptime_in_days", uptime / 86_400);
    page.field("config_file", config.file.as_deref().unwrap_or(Path::new("")).display());
}

fn clients(page: &mut Page) {
    page.field("connected_clients", page.clients.len());
    page.field("maxclients", page.driver.config.maxclients);
    page.field(
        "pubsub_clients",
        page.clients.iter().filter(|client| client.subscriptions() > 0).count(),
    );
}

fn stats(page: &mut Page) {
    let Driver { totals, acl_log, .. } = page.driver;
    let channels =
        BTreeSet::from_iter(page.clients.iter().flat_map(|client| &client.channels)).len();
    let patterns =
        BTreeSet::from_iter(page.clients.iter().flat_map(|client| &client.patterns)).len();
    page.field("total_connections_received", totals.connections);
    page.field("total_commands_processed", totals.commands);
    page.field("total_net_input_bytes", totals.bytes_in);
    page.field("total_net_output_bytes", totals.bytes_out);
    page.field("rejected_connections", totals.rejections);
    page.field("pubsub_channels", channels);
    page.field("pubsub_patterns", patterns);
    page.field("total_error_replies", totals.errors);
    page.field("acl_access_denied_auth", acl_log.total(Reason::Auth));
    page.field("acl_access_denied_cmd", acl_log.total(Reason::Command));
    page.field("acl_access_denied_channel", acl_log.total(Reason::Channel));
}

fn sentinel(page: &mut Page) {
    let Driver { sentinel, scripts, crash_points, .. } = page.driver;
    let tilted_for = sentinel.tilted_for();
    page.field("sentinel_masters", sentinel.groups().len());
    page.field("sentinel_tilt", u8::from(tilted_for.is_some()));
    page.field(
        "sentinel_tilt_since_seconds",
        tilted_for.map_or(-1, |span| span.as_secs().cast_signed()),
    );
    page.field("sentinel_total_tilt", sentinel.tilts());
    page.field("sentinel_running_scripts", scripts.running());
    page.field("sentinel_scripts_queue_length", scripts.queued());
    page.field("sentinel_simulate_failure_flags", crash_points);
    for (index, group) in sentinel.groups().enumerate() {
        let (name, status, primary) = (group.name(), group.status(), group.primary_address());
        let (replicas, sentinels) = (group.replica_count(), group.sentinel_count());
        let address = format!("{}:{}", primary.host, primary.port);
        page.field(
            format_args!("master{index}"),
            format_args!("name={name},status={status},address={address},slaves={replicas},sentinels={sentinels}"),
        );
    }
}
