//! Reads cdc.toml. Every mistake names its line, and none quotes a URL, which may hold a password.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use toml::Spanned;

use super::endpoint::{TlsFiles, expand, variable};
use super::{
    Access, Cache, Config, Endpoint, Format, Http, Redis, Sasl, Sink, SinkKind, Source, SourceKind,
    Topics,
};
use crate::rules::{Rule, Set, Template};
use crate::source::Logical;
use crate::transport::Address;

/// Two names and a prefix must fit the 63 bytes of a slot's name.
const MAX_NAME: usize = 24;

type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: Option<Text>,
    state_dir: Option<PathBuf>,
    source: Server,
    cache: Option<Server>,
    #[serde(default)]
    rule: Vec<RuleTable>,
    #[serde(default)]
    sink: Vec<Server>,
}

/// The keys of `[source]`, `[cache]` and `[[sink]]`. Each is taken out where it applies, so that
/// one which is left over can be refused.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Server {
    url: Text,
    password_env: Option<Text>,
    tls: Option<Spanned<TlsFiles>>,
    seeds: Option<Spanned<Vec<String>>>,
    replicas: Option<Spanned<Vec<Text>>>,
    streaming: Option<Spanned<bool>>,
    format: Option<Spanned<Format>>,
    group: Option<Text>,
    sasl: Option<Spanned<Sasl>>,
    column_types: Option<Spanned<BTreeMap<String, Text>>>,
    sentinel: Option<Text>,
    sentinel_password_env: Option<Text>,
    proxy: Option<Spanned<bool>>,
    servers: Option<Spanned<Vec<Text>>>,
    second_delete: Option<Text>,
    rewind: Option<Text>,
    invalidate_at_first_start: Option<Spanned<bool>>,
    name: Option<Text>,
    tables: Option<Spanned<Vec<Text>>>,
    backfill: Option<Spanned<bool>>,
    tombstones: Option<Spanned<bool>>,
    stream: Option<Text>,
    max_length: Option<Spanned<u64>>,
    headers: Option<Spanned<BTreeMap<String, Text>>>,
}

impl Server {
    fn left_over(&self) -> Option<(&'static str, usize)> {
        macro_rules! first_of {
            ($($key:ident)*) => {
                None$(.or(self.$key.as_ref().map(|value| (stringify!($key), value.span().start))))*
            };
        }
        first_of!(password_env tls seeds replicas streaming format group sasl column_types sentinel
            sentinel_password_env proxy servers second_delete rewind
            invalidate_at_first_start name tables backfill tombstones stream max_length headers)
    }
}

fn take<T>(key: &mut Option<Spanned<T>>) -> Option<T> {
    key.take().map(Spanned::into_inner)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleTable {
    table: Text,
    #[serde(default)]
    delete: Vec<Text>,
    #[serde(default)]
    tags: Vec<Text>,
    #[serde(default)]
    delete_matching: Vec<Text>,
    set: Option<SetTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SetTable {
    key: Text,
    ttl: Option<Text>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Config> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = String::from_utf8(bytes);
        let text = text.ok().with_context(|| format!("{} is not UTF-8", path.display()))?;
        Self::parse(&text, path)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Config> {
        Loader { path, text: text.trim_start_matches('\u{feff}') }.config()
    }
}

struct Loader<'a> {
    path: &'a Path,
    text: &'a str,
}

impl Loader<'_> {
    fn line(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn place(&self, offset: usize) -> String {
        format!("{}, line {}", self.path.display(), self.line(offset))
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn read<T, U>(&self, value: &Spanned<T>, read: impl FnOnce(&T) -> Result<U>) -> Result<U> {
        read(value.get_ref()).with_context(|| self.place(value.span().start))
    }

    fn take<T, U>(
        &self,
        key: &mut Option<Spanned<T>>,
        read: impl FnOnce(&T) -> Result<U>,
    ) -> Result<Option<U>> {
        key.take().map(|value| self.read(&value, read)).transpose()
    }

    fn each<U>(&self, texts: &[Text], read: impl Fn(&str) -> Result<U>) -> Result<Vec<U>> {
        texts.iter().map(|text| self.read(text, |text| read(text))).collect()
    }

    fn require<T>(&self, holds: bool, at: &Spanned<T>, otherwise: &str) -> Result<()> {
        self.read(at, |_| if holds { Ok(()) } else { Err(anyhow!("{otherwise}")) })
    }

    fn finish(&self, server: &Server) -> Result<()> {
        match server.left_over() {
            Some((key, offset)) => bail!("{}: {key} does not apply here", self.place(offset)),
            None => Ok(()),
        }
    }

    fn config(&self) -> Result<Config> {
        let mut file: File = toml::from_str(self.text).map_err(|error| {
            let mistake = formats::describe_mistake(self.text, error.span(), error.message());
            anyhow!("{}, {mistake}", self.path.display())
        })?;
        let name = self.take(&mut file.name, |name| checked_name(name))?.unwrap_or("cdc".into());
        let rules: Vec<_> = file.rule.iter().map(|rule| self.rule(rule)).collect::<Result<_>>()?;
        match (&file.cache, file.rule.first()) {
            (None, Some(rule)) => self.require(false, &rule.table, "a rule needs a [cache]")?,
            (_, None) if file.sink.is_empty() => {
                self.require(false, &file.source.url, "there is no [[rule]] and no [[sink]]")?;
            }
            _ => {}
        }
        let mut sinks: Vec<Sink> = Vec::new();
        for mut table in file.sink {
            let sink = self.sink(&mut table, &rules)?;
            let is_new = sinks.iter().all(|other| other.name != sink.name);
            self.require(is_new, &table.url, "two sinks of one kind each need their own name")?;
            sinks.push(sink);
        }
        let source = self.source(&mut file.source, &name)?;
        let can_backfill = !matches!(source.kind, SourceKind::Kafka(_));
        let is_possible = can_backfill || sinks.iter().all(|sink| !sink.has_backfill);
        self.require(is_possible, &file.source.url, "a backfill needs a database as the source")?;
        Ok(Config {
            state_dir: match file.state_dir {
                Some(folder) => self.folder().join(folder),
                // systemd names a service's folder so, and keeps /etc read-only.
                None => variable("STATE_DIRECTORY")
                    .map_or(self.path.with_extension("state"), Into::into),
            },
            cache: file.cache.as_mut().map(|table| self.cache(table)).transpose()?,
            name,
            source,
            rules,
            sinks,
        })
    }

    fn endpoint(&self, table: &mut Server) -> Result<Endpoint> {
        let mut endpoint = self.read(&table.url, |url| Endpoint::parse(url))?;
        let password = self.take(&mut table.password_env, |name| variable(name))?;
        endpoint.password = password.or(endpoint.password);
        endpoint.tls =
            self.take(&mut table.tls, |files| files.load(self.folder()))?.or(endpoint.tls);
        if matches!(endpoint.scheme.as_str(), "kafka" | "redis" | "rediss") {
            let parse = |seeds: &Vec<String>| seeds.iter().map(|one| Address::parse(one)).collect();
            endpoint.seeds = self.take(&mut table.seeds, parse)?.unwrap_or_default();
        }
        Ok(endpoint)
    }

    fn source(&self, table: &mut Server, name: &str) -> Result<Source> {
        let endpoint = self.endpoint(table)?;
        let kind = match endpoint.scheme.as_str() {
            "mysql" | "mariadb" => SourceKind::Mysql,
            "postgres" | "postgresql" => {
                self.require(!endpoint.path.is_empty(), &table.url, "the URL names no database")?;
                SourceKind::Postgres { is_streaming: take(&mut table.streaming).unwrap_or(true) }
            }
            "kafka" => SourceKind::Kafka(self.topics(table, &endpoint, name)?),
            _ => bail!(
                "{}: a source's URL starts with mysql://, postgres:// or kafka://",
                self.place(table.url.span().start)
            ),
        };
        let mut replicas = Vec::new();
        if !matches!(kind, SourceKind::Kafka(_)) {
            self.require(endpoint.user.is_some(), &table.url, "the URL names no user")?;
            replicas = self.each(&take(&mut table.replicas).unwrap_or_default(), |url| {
                let Endpoint { address, user, password, .. } = Endpoint::parse(url)?;
                let (user, password) = match user {
                    Some(user) => (Some(user), password),
                    None => (endpoint.user.clone(), endpoint.password.clone()),
                };
                let mut replica = endpoint.with_login(user, password);
                replica.address = address;
                Ok(replica)
            })?;
        }
        self.finish(table)?;
        Ok(Source { endpoint, kind, replicas })
    }

    fn topics(&self, table: &mut Server, endpoint: &Endpoint, name: &str) -> Result<Topics> {
        let format = take(&mut table.format);
        let format = self.read(&table.url, |_| {
            format.context("a Kafka source needs format = \"debezium\", \"canal\" or \"maxwell\"")
        })?;
        let mut column_types = BTreeMap::new();
        if let Format::Debezium | Format::Maxwell = format {
            for (column, kind) in take(&mut table.column_types).unwrap_or_default() {
                let is_whole = column.split('.').count() >= 3;
                self.require(is_whole, &kind, "name the column as \"database.table.column\"")?;
                column_types.insert(column, self.read(&kind, |kind| Logical::parse(kind))?);
            }
        }
        let names = endpoint.path.split(',').map(checked_topic).collect::<Result<BTreeSet<_>>>();
        Ok(Topics {
            names: Vec::from_iter(self.read(&table.url, |_| names)?),
            format,
            group: take(&mut table.group).unwrap_or_else(|| format!("larder_{name}")),
            sasl: take(&mut table.sasl).unwrap_or_default(),
            column_types,
        })
    }

    fn redis(&self, table: &mut Server, endpoint: Endpoint) -> Result<Redis> {
        let mut server = self.read(&table.url, |_| direct(endpoint))?;
        if let Some(primary) = take(&mut table.sentinel) {
            let password = self.take(&mut table.sentinel_password_env, |name| variable(name))?;
            server.access = Access::Sentinel { primary, password };
        } else if take(&mut table.proxy) == Some(true) {
            let urls = take(&mut table.servers).unwrap_or_default();
            let servers = self.each(&urls, |url| direct(Endpoint::parse(url)?))?;
            server.access = Access::Proxy { servers };
        }
        Ok(server)
    }

    fn cache(&self, table: &mut Server) -> Result<Cache> {
        let endpoint = self.endpoint(table)?;
        let time = |key: &mut Option<Text>| self.take(key, |text| duration(text));
        let cache = Cache {
            second_delete: time(&mut table.second_delete)?,
            rewind: time(&mut table.rewind)?.unwrap_or(Duration::from_secs(60)),
            invalidates_at_first_start: take(&mut table.invalidate_at_first_start) == Some(true),
            server: self.redis(table, endpoint)?,
        };
        self.finish(table)?;
        Ok(cache)
    }

    fn rule(&self, table: &RuleTable) -> Result<Rule> {
        let set = table.set.as_ref().map(|set| {
            let ttl = set.ttl.as_ref().map(|ttl| {
                let time = self.read(ttl, |text| duration(text))?;
                self.require(time.as_millis() > 0, ttl, "a ttl is at least 1ms").map(|()| time)
            });
            let key = self.read(&set.key, |text| Template::key(text))?;
            anyhow::Ok(Set { key, ttl: ttl.transpose()? })
        });
        let rule = Rule {
            line: self.line(table.table.span().start),
            table: self.read(&table.table, |name| checked_table(name))?,
            delete: self.each(&table.delete, Template::key)?,
            tags: self.each(&table.tags, Template::tag)?,
            delete_matching: self.each(&table.delete_matching, Template::pattern)?,
            set: set.transpose()?,
        };
        let acts = rule.templates().next().is_some();
        self.require(acts, &table.table, "a rule needs delete, tags, delete_matching or set")?;
        Ok(rule)
    }

    fn sink(&self, table: &mut Server, rules: &[Rule]) -> Result<Sink> {
        let (default_name, kind) = match table.url.get_ref().strip_prefix("file://") {
            Some(path) => {
                self.require(!path.is_empty(), &table.url, "the URL names no file or folder")?;
                let path = self.read(&table.url, |_| expand(path))?;
                ("file", SinkKind::Files(self.folder().join(path)))
            }
            None => self.network_sink(table)?,
        };
        let tables = BTreeSet::from_iter(match take(&mut table.tables) {
            Some(names) => self.each(&names, checked_table)?,
            None => rules.iter().map(|rule| rule.table.clone()).collect(),
        });
        self.require(!tables.is_empty(), &table.url, "the sink needs tables = [\"db.table\"]")?;
        let name = self.take(&mut table.name, |name| {
            ensure!(name != "cache" && name != "dry_run", "larder uses that name itself");
            checked_name(name)
        })?;
        let has_backfill = take(&mut table.backfill) == Some(true);
        self.finish(table)?;
        let (name, tables) = (name.unwrap_or(default_name.into()), Vec::from_iter(tables));
        Ok(Sink { name, tables, has_backfill, kind })
    }

    fn network_sink(&self, table: &mut Server) -> Result<(&'static str, SinkKind)> {
        let endpoint = self.endpoint(table)?;
        Ok(match endpoint.scheme.as_str() {
            "kafka" => {
                self.read(&table.url, |_| checked_topic(&endpoint.path))?;
                let sasl = take(&mut table.sasl).unwrap_or_default();
                let has_tombstones = take(&mut table.tombstones) == Some(true);
                ("kafka", SinkKind::Kafka { endpoint, sasl, has_tombstones })
            }
            "redis" | "rediss" => {
                let key = take(&mut table.stream).unwrap_or("changes".into());
                let max_length = take(&mut table.max_length);
                (
                    "stream",
                    SinkKind::Stream { server: self.redis(table, endpoint)?, key, max_length },
                )
            }
            "elasticsearch" => {
                ("elasticsearch", SinkKind::Elasticsearch(self.http(table, endpoint)?))
            }
            "clickhouse" => ("clickhouse", SinkKind::ClickHouse(self.http(table, endpoint)?)),
            "http" | "https" => ("webhook", SinkKind::Webhook(self.http(table, endpoint)?)),
            _ => bail!("{}: a database cannot be a sink", self.place(table.url.span().start)),
        })
    }

    fn http(&self, table: &mut Server, endpoint: Endpoint) -> Result<Http> {
        let headers =
            take(&mut table.headers).unwrap_or_default().into_iter().map(|(name, value)| {
                self.read(&value, |value| {
                    let value = expand(value)?;
                    ureq::http::HeaderName::try_from(&name)?;
                    ureq::http::HeaderValue::try_from(&value)?;
                    Ok((name, value))
                })
            });
        Ok(Http { endpoint, headers: headers.collect::<Result<_>>()? })
    }
}

fn direct(endpoint: Endpoint) -> Result<Redis> {
    ensure!(endpoint.scheme.starts_with("redis"), "the URL must start with redis:// or rediss://");
    let database = match endpoint.path.as_str() {
        "" => 0,
        number => number.parse().context("the URL's path must be a database number")?,
    };
    Ok(Redis { endpoint, database, access: Access::Direct })
}

fn duration(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text).context("a duration is like 500ms, 30s or 1h")?;
    ensure!(time.as_secs() <= u32::MAX.into(), "the duration is too long");
    Ok(time)
}

fn checked_name(name: &str) -> Result<String> {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    ensure!(
        is_plain && (1..=MAX_NAME).contains(&name.len()),
        "a name is up to {MAX_NAME} lowercase letters, digits and underscores"
    );
    Ok(name.into())
}

fn checked_table(name: &str) -> Result<String> {
    let (database, table) = crate::change::split_name(name);
    ensure!(
        !database.is_empty() && !table.is_empty() && !name.contains(char::is_control),
        "a table is named database.table, or on PostgreSQL schema.table"
    );
    Ok(name.into())
}

fn checked_topic(name: &str) -> Result<String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    ensure!(is_plain && (1..250).contains(&name.len()), "the URL must end with a topic's name");
    Ok(name.into())
}
