//! INFO. A field that Redis has is shown only where larder has a true value for it.

mod activity;
pub mod memory;
pub mod server;

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use commands::{Args, Outcome};
use keyspace::{Census, Db, InterestCounts};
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
    ("Modules", |_| {}),
    ("Commandstats", activity::commands),
    ("Errorstats", activity::errors),
    ("Latencystats", activity::latencies),
    ("Cluster", |page| page.field("cluster_enabled", u8::from(page.shared.cluster.is_some()))),
    ("Keyspace", keyspace),
];
const ONLY_WHEN_ASKED: [&str; 2] = ["Commandstats", "Latencystats"];

/// What can be learnt only with every shard locked.
#[derive(Default)]
pub struct Survey {
    pub databases: BTreeMap<u32, Census>,
    pub table_bytes: BTreeMap<u32, usize>,
    interests: InterestCounts,
}

impl Survey {
    /// Needs the token. Lets the shards go again, unless a transaction or a script holds them.
    pub fn take(call: &mut Call) -> Self {
        let db = call.db();
        let (databases, interests) = (db.census(), db.interest_counts());
        let measure =
            |&database| (database, db.in_database(database, |db: &mut Db| db.table_bytes()));
        let table_bytes = databases.keys().map(measure).collect();
        if call.context == Context::Alone {
            call.db().unlock();
        }
        Self { databases, table_bytes, interests }
    }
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
    let survey = if needs_survey { Survey::take(call) } else { Survey::default() };

    let (shared, db) = (call.shared(), &call.worker.db);
    let mut page =
        Page { shared, config: db.config(), survey: &survey, now: db.now(), text: String::new() };
    for (name, section) in SECTIONS.iter().filter(|(name, _)| is_wanted(name)) {
        let gap = if page.text.is_empty() { "" } else { "\r\n" };
        _ = write!(page.text, "{gap}# {name}\r\n");
        section(&mut page);
    }
    Ok(reply.text(page.text))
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
