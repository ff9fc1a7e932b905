//! What all of a sentinel's groups share: its identity, the time, and the way out.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::hosts::Hosts;
use super::{Action, Level, LinkId, Login, Options, Settings, Timings};
use crate::protocol::Epoch;
use crate::{Address, Moment};

pub struct Context {
    pub id: String,
    /// The port that it listens on.
    pub port: u16,
    pub current_epoch: Epoch,
    pub settings: Settings,
    /// For other sentinels, if the settings name no password.
    pub own_login: Login,
    pub timings: Timings,
    /// Follows the driver's clock, but never goes back.
    pub now: Moment,
    pub tilted_since: Option<Moment>,
    pub rng: fastrand::Rng,
    pub hosts: Hosts,
    pub actions: VecDeque<Action>,
    /// Counts the changes to what is saved.
    pub version: u64,
    /// The last version known to be on disk.
    pub saved_version: u64,
    /// The group that each open link belongs to.
    pub link_owners: BTreeMap<LinkId, String>,
    pub links_made: u64,
}

impl Context {
    pub fn since(&self, moment: Moment) -> Duration {
        self.now.since(moment)
    }

    /// Whether something last done at `last` is to be done again.
    pub fn is_due(&self, last: Option<Moment>, period: Duration) -> bool {
        last.is_none_or(|last| self.since(last) >= period)
    }

    pub fn jitter(&mut self, most: Duration) -> Duration {
        most.mul_f64(self.rng.f64())
    }

    /// Asks for a save, and returns the version that will hold this change.
    pub fn changed(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    /// `options` are those of the group that the event concerns, whose script hears of warnings.
    pub fn announce(
        &mut self,
        options: Option<&Options>,
        level: Level,
        kind: &'static str,
        text: String,
    ) {
        let script = options.and_then(|options| options.notification_script.clone());
        if let (Level::Warning, Some(path)) = (level, script) {
            self.actions
                .push_back(Action::RunScript { path, args: vec![kind.into(), text.clone()] });
        }
        self.actions.push_back(Action::Announce { level, kind, text });
    }

    pub fn raise_epoch(&mut self, options: &Options, epoch: Epoch) {
        if epoch > self.current_epoch {
            self.current_epoch = epoch;
            self.changed();
            self.announce(Some(options), Level::Warning, "+new-epoch", epoch.to_string());
        }
    }

    /// Whether the host's IP address is known. If not, it is asked for where that is allowed.
    pub fn locate(&mut self, host: &str) -> bool {
        let is_known = self.hosts.ip(host).is_some();
        if !is_known {
            self.look_up(host);
        }
        is_known
    }

    pub fn look_up(&mut self, host: &str) {
        if self.settings.resolve_hostnames && self.hosts.start_lookup(host, self.now) {
            self.actions.push_back(Action::Resolve { host: host.into() });
        }
    }

    /// The address as clients and other nodes are told it.
    pub fn announced(&self, address: &Address) -> Address {
        match self.hosts.ip(&address.host) {
            Some(ip) if !self.settings.announce_hostnames => {
                Address::new(ip.to_string(), address.port)
            }
            _ => address.clone(),
        }
    }
}
