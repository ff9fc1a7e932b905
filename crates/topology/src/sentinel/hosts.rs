//! Host names, and the IP addresses that the driver has found for them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use crate::{Address, Moment};

/// Names come from other nodes, so their number needs a bound.
const MAX_NAMES: usize = 4096;
const LOOKUP_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Hosts(BTreeMap<String, Name>);

#[derive(Default)]
struct Name {
    ip: Option<IpAddr>,
    asked_at: Option<Moment>,
    is_being_looked_up: bool,
}

impl Hosts {
    pub fn ip(&self, host: &str) -> Option<IpAddr> {
        host.parse().ok().or_else(|| self.0.get(host)?.ip)
    }

    /// Whether two addresses are one node's, however each is spelled.
    pub fn same(&self, a: &Address, b: &Address) -> bool {
        a.port == b.port
            && (a.host.eq_ignore_ascii_case(&b.host)
                || self.ip(&a.host).is_some_and(|ip| self.ip(&b.host) == Some(ip)))
    }

    /// Whether the driver should look `host` up now.
    pub fn start_lookup(&mut self, host: &str, now: Moment) -> bool {
        if host.parse::<IpAddr>().is_ok() {
            return false;
        }
        if self.0.len() >= MAX_NAMES && !self.0.contains_key(host) {
            self.0.retain(|_, name| name.is_being_looked_up);
            return false;
        }
        let name = self.0.entry(host.into()).or_default();
        let is_due = !name.is_being_looked_up
            && name.asked_at.is_none_or(|at| now.since(at) >= LOOKUP_PERIOD);
        if is_due {
            (name.asked_at, name.is_being_looked_up) = (Some(now), true);
        }
        is_due
    }

    /// A failed lookup leaves the last answer in place. Returns whether the answer is news.
    pub fn finish_lookup(&mut self, host: &str, ip: Option<IpAddr>) -> bool {
        let name = self.0.entry(host.into()).or_default();
        name.is_being_looked_up = false;
        ip.is_some() && std::mem::replace(&mut name.ip, ip) != ip
    }
}

/// Whether a word from another node can stand in a hello, an event and the configuration file.
pub fn is_plain_word(word: &str) -> bool {
    (1..=255).contains(&word.len())
        && word.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',')
}
