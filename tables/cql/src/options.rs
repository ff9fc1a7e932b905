//! The command line's options for CQL.

const DATACENTER: &str = "datacenter1";
const CLUSTER: &str = "larder";
const TOMBSTONE_WARNING: u32 = 1000;
const TOMBSTONE_FAILURE: u32 = 100_000;
const PARTITION_WARNING_MB: u32 = 100;
const MAX_REQUEST_MB: u16 = 16;

/// The defaults of the thresholds are Cassandra's.
#[derive(clap::Args, Clone, Debug)]
#[group(skip)]
pub struct Options {
    /// This node's data center, as drivers and NetworkTopologyStrategy name it
    #[arg(long, value_name = "NAME", default_value = DATACENTER)]
    pub cql_datacenter: String,
    /// The cluster's name, as drivers are told it
    #[arg(long, value_name = "NAME", default_value = CLUSTER)]
    pub cql_cluster_name: String,
    /// Warn the client of a read that passes more tombstones than this
    #[arg(long, value_name = "COUNT", default_value_t = TOMBSTONE_WARNING)]
    pub cql_tombstone_warn_threshold: u32,
    /// Fail a read that passes more tombstones than this
    #[arg(long, value_name = "COUNT", default_value_t = TOMBSTONE_FAILURE)]
    pub cql_tombstone_failure_threshold: u32,
    /// Warn of a partition that grows past this many megabytes
    #[arg(long, value_name = "MB", default_value_t = PARTITION_WARNING_MB, value_parser = clap::value_parser!(u32).range(1..))]
    pub cql_partition_warn_mb: u32,
    /// Refuse a request of more megabytes than this
    #[arg(long, value_name = "MB", default_value_t = MAX_REQUEST_MB, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub cql_max_request_mb: u16,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            cql_datacenter: DATACENTER.into(),
            cql_cluster_name: CLUSTER.into(),
            cql_tombstone_warn_threshold: TOMBSTONE_WARNING,
            cql_tombstone_failure_threshold: TOMBSTONE_FAILURE,
            cql_partition_warn_mb: PARTITION_WARNING_MB,
            cql_max_request_mb: MAX_REQUEST_MB,
        }
    }
}
