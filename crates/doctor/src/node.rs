//! One server, and what it says of itself.

use std::collections::BTreeMap;

use admin::link::{Access, Link};
use anyhow::{Result, ensure};
use health::{Info, show};
use resp::Value;
use topology::Address;
use topology::cluster::SlotSet;

pub struct Node {
    /// Its address, as text that is safe to print.
    pub name: String,
    pub link: Link,
    pub access: Access,
    /// INFO, and then CLUSTER INFO.
    info: String,
    /// Empty if CONFIG is closed to this user, as it is on most hosted services.
    pub options: BTreeMap<String, String>,
    /// Known once its cluster has been surveyed.
    pub slots: Option<SlotSet>,
}

#[derive(Clone, Copy)]
pub struct Database {
    pub number: u32,
    pub keys: u64,
    pub with_ttl: u64,
}

impl Node {
    pub fn reach(access: &Access, address: &Address) -> Result<Self> {
        let mut link = access.connect(address)?;
        let info = link.text("INFO all")?;
        let options = link.try_run("CONFIG GET *")?;
        let options = pairs(&options).filter_map(|(name, value)| Some((name, value.as_str()?)));
        let options = options.map(|(name, value)| (name.into(), value.into())).collect();
        let name = name_of(address);
        let mut node = Self { name, link, access: access.clone(), info, options, slots: None };
        ensure!(node.info().fields().next().is_some(), "{address} has an empty INFO");
        if node.is_clustered() {
            let state = node.link.try_run("CLUSTER INFO")?;
            node.info.extend(["\n", state.as_str().unwrap_or_default()]);
        }
        Ok(node)
    }

    pub fn info(&self) -> Info<'_> {
        Info::parse(&self.info)
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.info().get(name)
    }

    /// Zero if the server has no such field.
    pub fn number(&self, name: &str) -> f64 {
        self.info().number(name).unwrap_or_default()
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    pub fn is_set(&self, name: &str, value: &str) -> bool {
        self.option(name) == Some(value)
    }

    /// `larder`, `valkey` or `redis`, and its version.
    pub fn product(&self) -> (&'static str, &str) {
        let version = |name| Some((name, self.field(&format!("{name}_version"))?));
        ["larder", "valkey", "redis"].into_iter().find_map(version).unwrap_or(("unknown", ""))
    }

    pub fn is_larder(&self) -> bool {
        self.product().0 == "larder"
    }

    fn mode(&self) -> Option<&str> {
        self.field("redis_mode").or(self.field("server_mode"))
    }

    pub fn is_sentinel(&self) -> bool {
        self.mode() == Some("sentinel")
    }

    pub fn has_data(&self) -> bool {
        matches!(self.role(), "primary" | "replica")
    }

    pub fn is_clustered(&self) -> bool {
        self.mode() == Some("cluster")
    }

    pub fn is_primary(&self) -> bool {
        self.role() == "primary"
    }

    pub fn role(&self) -> &'static str {
        match (self.mode(), self.field("role")) {
            (Some("sentinel"), _) => "sentinel",
            _ if self.field("proxy_servers").is_some() => "proxy",
            (_, Some("slave" | "replica")) => "replica",
            _ => "primary",
        }
    }

    pub fn databases(&self) -> Vec<Database> {
        let database = |(number, record): (u32, health::Record)| {
            let count = |name| record.number(name).unwrap_or_default() as u64;
            Database { number, keys: count("keys"), with_ttl: count("expires") }
        };
        self.info().numbered("db").map(database).collect()
    }

    pub fn keys(&self) -> u64 {
        self.databases().iter().fold(0, |sum, database| sum.saturating_add(database.keys))
    }

    /// From 0 to 1.
    pub fn share_without_ttl(&self) -> f64 {
        let databases = self.databases().into_iter();
        let without: f64 = databases.map(|it| it.keys.saturating_sub(it.with_ttl) as f64).sum();
        without / self.keys().max(1) as f64
    }

    pub fn eviction_policy(&self) -> &str {
        self.field("maxmemory_policy").unwrap_or_default()
    }

    /// Whether it is set up to drop any key when it is full.
    pub fn is_pure_cache(&self) -> bool {
        self.number("maxmemory") > 0.0 && self.eviction_policy().starts_with("allkeys")
    }
}

pub fn name_of(address: &Address) -> String {
    show::key(address.to_string().trim_end_matches(":0").as_bytes())
}

/// The names and values of a flat array. An error has none.
pub fn pairs(reply: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let pairs = reply.as_items().unwrap_or_default().as_chunks().0.iter();
    pairs.filter_map(|[name, value]| Some((name.as_str()?, value)))
}

pub fn lookup<'a>(reply: &'a Value, name: &str) -> Option<&'a Value> {
    pairs(reply).find(|pair| pair.0 == name).map(|pair| pair.1)
}

/// The message, if the reply is an error.
pub fn refusal(reply: &Value) -> Option<String> {
    match reply {
        Value::Error(message) => Some(show::key(message)),
        _ => None,
    }
}
