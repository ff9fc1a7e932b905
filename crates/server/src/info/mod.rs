//! INFO. A field that Redis has is shown only where larder has a true value for it.

mod activity;
pub mod memory;
pub mod server;

use std::fmt::{Display, Write};

use commands::{Args, Outcome};
use keyspace::Survey;
use resp::Reply;

use crate::dispatch::{Binding, Call, Context, Locking, bind};
use crate::shared::Shared;

pub const HANDLERS: &[Binding] = &[bind("info", info).locking(Locking::Roam)];

type Section = fn(&mut Page);

/// In the order in which they are shown.
const SECTIONS: &[(&str, Section)] = &[
    ("Server", server::server),
    ("Clients", activity::clients),
    ("Memory", memory::memory),
    ("Persistence", crate::persistence::info),
    ("Threads", activity::threads),
    ("Stats", activity::stats),
    ("Replication", crate::replication::info),
    ("CPU", server::cpu),
    ("Hotkeys", crate::hotkeys::info),
    ("Cache", crate::cache::info),
    ("Modules", |_| {}),
    ("Commandstats", activity::commands),
    ("Errorstats", activity::errors),
    ("Latencystats", activity::latencies),
    ("Cluster", |page| page.field("cluster_enabled", u8::from(page.shared.cluster.is_some()))),
    ("Keyspace", keyspace),
];
const ONLY_WHEN_ASKED: [&str; 2] = ["Commandstats", "Latencystats"];

/// Counts keys at one instant. Needs the token, and lets the shards go again, unless a transaction
/// or a script holds them.
pub fn take_survey(call: &mut Call) -> Survey {
    let (db, mut survey) = (call.db(), Survey::default());
    db.survey(0..db.shard_count(), &mut survey);
    if call.context == Context::Alone {
        call.db().unlock();
    }
    survey
}

/// The text being written, and where its values come from.
pub struct Page<'a> {
    pub shared: &'a Shared,
    config: &'a config::Config,
    survey: &'a Survey,
    /// Unix time in milliseconds.
    now: i64,
    pub text: String,
}

impl Page<'_> {
    pub fn field(&mut self, name: impl Display, value: impl Display) {
        _ = write!(self.text, "{name}:{value}\r\n");
    }

    fn field_if_known(&mut self, name: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.field(name, value);
        }
    }

    fn decimal(&mut self, name: &str, value: f64) {
        self.field(name, format_args!("{value:.2}"));
    }
}

/// Text from outside, without the characters that give INFO its structure.
fn plain(text: &str) -> String {
    text.replace(['#', ':', '\r', '\n'], "_")
}

fn info(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let asks = |name: &str| args.rest().iter().any(|arg| arg.eq_ignore_ascii_case(name.as_bytes()));
    let (all, default) = (asks("all") || asks("everything"), args.is_empty() || asks("default"));
    let is_wanted = |name: &str| all || asks(name) || (default && !ONLY_WHEN_ASKED.contains(&name));
    let needs_survey = ["Clients", "Memory", "Keyspace"].into_iter().any(is_wanted);
    let survey = if needs_survey { take_survey(call) } else { Survey::default() };
    let db = &call.worker.db;
    Ok(reply.text(write(call.shared(), db.config(), &survey, db.now(), is_wanted)))
}

/// The sections whose names are wanted.
pub fn write(
    shared: &Shared,
    config: &config::Config,
    survey: &Survey,
    now: i64,
    is_wanted: impl Fn(&str) -> bool,
) -> String {
    let mut page = Page { shared, config, survey, now, text: String::new() };
    for (name, section) in SECTIONS.iter().filter(|(name, _)| is_wanted(name)) {
        let gap = if page.text.is_empty() { "" } else { "\r\n" };
        _ = write!(page.text, "{gap}# {name}\r\n");
        section(&mut page);
    }
    page.text
}

fn keyspace(page: &mut Page) {
    for (database, census) in &page.survey.databases {
        let (keys, expires, ttl) = (census.keys, census.expiring, census.average_ttl_ms(page.now));
        page.field(
            format_args!("db{database}"),
            format_args!("keys={keys},expires={expires},avg_ttl={ttl}"),
        );
    }
}
