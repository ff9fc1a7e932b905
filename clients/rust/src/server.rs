//! Connections to one node, to the primary that sentinels name, or to a cluster.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::cluster::ClusterClient;
use redis::{
    Client, Cmd, ConnectionAddr, ConnectionInfo, ConnectionLike, ErrorKind, FromRedisValue,
    IntoConnectionInfo, RedisResult, ServerErrorKind, Value, cmd, from_redis_value,
};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_BLOCK: Duration = Duration::from_millis(2500);
const MAX_IDLE_CONNECTIONS: usize = 32;

/// A pool of blocking connections. Clones share it, and threads may share a clone.
#[derive(Clone)]
pub struct Server(Arc<Pool>);

struct Pool {
    /// The node, or for a cluster the first seed, whose settings hold for every node.
    settings: ConnectionInfo,
    kind: Kind,
    idle: Mutex<Vec<Box<dyn ConnectionLike + Send>>>,
}

enum Kind {
    Single,
    /// The sentinel that answered last comes first.
    Sentinel {
        sentinels: Mutex<Vec<ConnectionInfo>>,
        name: String,
    },
    Cluster(Box<ClusterClient>),
}

/// Each range of slots with its primary, in order. It is empty for a single node.
pub(crate) type Layout = Vec<(u16, u16, String, u16)>;

impl Server {
    pub fn single(node: impl IntoConnectionInfo) -> RedisResult<Self> {
        Ok(Self::new(node.into_connection_info()?, Kind::Single))
    }

    /// The primary that the sentinels know by `name`. `node` gives its login, its database and
    /// whether it speaks TLS; the address in it is not used.
    pub fn sentinel(
        sentinels: impl IntoIterator<Item: IntoConnectionInfo>,
        name: &str,
        node: impl IntoConnectionInfo,
    ) -> RedisResult<Self> {
        let sentinels = sentinels.into_iter().map(IntoConnectionInfo::into_connection_info);
        let sentinels = Mutex::new(sentinels.collect::<RedisResult<_>>()?);
        Ok(Self::new(node.into_connection_info()?, Kind::Sentinel { sentinels, name: name.into() }))
    }

    pub fn cluster(seeds: impl IntoIterator<Item: IntoConnectionInfo>) -> RedisResult<Self> {
        let seeds = seeds.into_iter().map(IntoConnectionInfo::into_connection_info);
        let seeds = seeds.collect::<RedisResult<Vec<_>>>()?;
        let builder = ClusterClient::builder(seeds.clone());
        // This refuses an empty list.
        let cluster = builder.connection_timeout(TIMEOUT).response_timeout(TIMEOUT).build()?;
        Ok(Self::new(seeds[0].clone(), Kind::Cluster(Box::new(cluster))))
    }

    fn new(settings: ConnectionInfo, kind: Kind) -> Self {
        Self(Arc::new(Pool { settings, kind, idle: Mutex::default() }))
    }

    /// Sends any command. In a cluster, its first argument picks the node.
    pub fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let idle = self.0.idle.lock().pop();
        let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
        let reply = command.query(&mut *connection);
        let mut idle = self.0.idle.lock();
        match &reply {
            // What broke this connection has most likely broken the others.
            Err(error) if error.is_io_error() || error.is_unrecoverable_error() => idle.clear(),
            // The primary has been replaced.
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly) => {
                idle.clear()
            }
            _ if idle.len() < MAX_IDLE_CONNECTIONS => idle.push(connection),
            _ => {}
        }
        reply
    }

    fn connect(&self) -> RedisResult<Box<dyn ConnectionLike + Send>> {
        if let Kind::Cluster(cluster) = &self.0.kind {
            return Ok(Box::new(cluster.get_connection()?));
        }
        Ok(Box::new(connect_to(self.primaries(&self.layout()?).remove(0))?))
    }

    /// Later commands find the primary afresh.
    pub(crate) fn close_idle(&self) {
        self.0.idle.lock().clear();
    }

    pub(crate) fn layout(&self) -> RedisResult<Layout> {
        let mut layout = Layout::new();
        match &self.0.kind {
            Kind::Single => {}
            Kind::Sentinel { sentinels, name } => {
                let (host, port) = find_primary(sentinels, name)?;
                layout.push((0, u16::MAX, host, port));
            }
            Kind::Cluster(_) => {
                for range in self.query::<Vec<Vec<Value>>>(cmd("CLUSTER").arg("SLOTS"))? {
                    let (first, last, node): (_, _, Vec<Value>) = leading(range, 3)?;
                    let (host, port) = leading(node, 2)?;
                    layout.push((first, last, host, port));
                }
            }
        }
        layout.sort();
        Ok(layout)
    }

    pub(crate) fn primaries(&self, layout: &Layout) -> Vec<ConnectionInfo> {
        if matches!(self.0.kind, Kind::Single) {
            return vec![self.0.settings.clone()];
        }
        let mut nodes: Vec<_> = layout.iter().map(|(_, _, host, port)| (host, *port)).collect();
        nodes.sort();
        nodes.dedup();
        let settings_for = |(node_host, node_port): (&String, u16)| {
            let mut address = self.0.settings.addr().clone();
            if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
                &mut address
            {
                (*host, *port) = (node_host.clone(), node_port);
            }
            self.0.settings.clone().set_addr(address)
        };
        nodes.into_iter().map(settings_for).collect()
    }
}

/// redis-rs's own client for sentinels waits for ever for a node that is silent.
fn find_primary(sentinels: &Mutex<Vec<ConnectionInfo>>, name: &str) -> RedisResult<(String, u16)> {
    let ask = |sentinel: &ConnectionInfo| -> RedisResult<(String, u16)> {
        let question = ("GET-MASTER-ADDR-BY-NAME", name);
        let found: Option<_> =
            cmd("SENTINEL").arg(question).query(&mut connect_to(sentinel.clone())?)?;
        found.ok_or((ErrorKind::Client, "the sentinel knows no such primary", name.into()).into())
    };
    let (mut order, mut outcome) =
        (sentinels.lock().clone(), Err((ErrorKind::Client, "no sentinel was given").into()));
    for _ in 0..order.len() {
        outcome = ask(&order[0]);
        if outcome.is_ok() {
            break;
        }
        order.rotate_left(1);
    }
    *sentinels.lock() = order;
    outcome
}

fn leading<T: FromRedisValue>(mut items: Vec<Value>, count: usize) -> RedisResult<T> {
    items.truncate(count);
    Ok(from_redis_value(Value::Array(items))?)
}

pub(crate) fn connect_to(node: ConnectionInfo) -> RedisResult<redis::Connection> {
    let connection = Client::open(node)?.get_connection_with_timeout(TIMEOUT)?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    connection.set_write_timeout(Some(TIMEOUT))?;
    Ok(connection)
}

/// The next WAIT of a wait that began at `since`. Each ends well within the socket's timeout.
pub(crate) fn wait_option(since: Instant, wait: Duration) -> Option<(&'static str, u128)> {
    let wait_ms = wait.saturating_sub(since.elapsed()).min(LONGEST_BLOCK).as_millis();
    (wait_ms > 0).then_some(("WAIT", wait_ms))
}
