//! What a sentinel is configured with, and what it keeps across a restart.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Address;
use crate::protocol::Epoch;

/// All that sentinel.conf holds about monitoring.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// Forty hex digits.
    pub id: String,
    pub current_epoch: Epoch,
    pub settings: Settings,
    pub groups: BTreeMap<String, GroupState>,
}

/// The options of SENTINEL CONFIG.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub resolve_hostnames: bool,
    pub announce_hostnames: bool,
    pub announce_ip: Option<String>,
    pub announce_port: Option<u16>,
    /// For other sentinels.
    pub login: Login,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Login {
    pub user: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
}

/// A primary, its replicas, and the other sentinels that watch them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupState {
    pub primary: Address,
    pub options: Options,
    /// The epoch of the failover that chose `primary`.
    pub config_epoch: Epoch,
    /// The last epoch in which this sentinel voted.
    pub leader_epoch: Epoch,
    pub replicas: Vec<Address>,
    /// With their IDs.
    pub sentinels: Vec<(Address, String)>,
}

impl GroupState {
    pub fn new(primary: Address, quorum: usize, timings: &Timings) -> Self {
        let options = Options {
            quorum,
            down_after: timings.default_down_after,
            failover_timeout: timings.default_failover_timeout,
            parallel_syncs: 1,
            reboot_down_after: Duration::ZERO,
            login: Login::default(),
            notification_script: None,
            client_reconfig_script: None,
            renamed_commands: BTreeMap::new(),
        };
        let (replicas, sentinels) = Default::default();
        Self { primary, options, config_epoch: 0, leader_epoch: 0, replicas, sentinels }
    }
}

/// The options of SENTINEL SET.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub quorum: usize,
    pub down_after: Duration,
    pub failover_timeout: Duration,
    pub parallel_syncs: usize,
    /// How long a restarted primary may go on loading. Zero is for ever.
    pub reboot_down_after: Duration,
    /// For the data nodes.
    pub login: Login,
    pub notification_script: Option<String>,
    pub client_reconfig_script: Option<String>,
    /// By the usual name, in upper case.
    pub renamed_commands: BTreeMap<String, String>,
}

/// The periods of SENTINEL DEBUG.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timings {
    pub info_period: Duration,
    pub ping_period: Duration,
    pub ask_period: Duration,
    pub publish_period: Duration,
    pub default_down_after: Duration,
    pub default_failover_timeout: Duration,
    pub tilt_trigger: Duration,
    pub tilt_period: Duration,
    pub replica_reconf_timeout: Duration,
    pub min_link_reconnect_period: Duration,
    pub election_timeout: Duration,
    pub script_max_runtime: Duration,
    pub script_retry_delay: Duration,
}

impl Default for Timings {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            info_period: seconds(10),
            ping_period: seconds(1),
            ask_period: seconds(1),
            publish_period: seconds(2),
            default_down_after: seconds(30),
            default_failover_timeout: seconds(180),
            tilt_trigger: seconds(2),
            tilt_period: seconds(30),
            replica_reconf_timeout: seconds(10),
            min_link_reconnect_period: seconds(15),
            election_timeout: seconds(10),
            script_max_runtime: seconds(60),
            script_retry_delay: seconds(30),
        }
    }
}

impl Timings {
    /// Long enough for news of a failover to arrive, if there is any.
    pub(super) fn hearsay(&self) -> Duration {
        self.publish_period * 4
    }
}
