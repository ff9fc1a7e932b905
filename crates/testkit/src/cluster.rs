//! Clusters of server processes, of any mix of larder, Redis and Valkey.

use anyhow::{Context, Result, bail, ensure};
use resp::Value;

use crate::{ServerProcess, eventually, free_port};

/// The options that make a server a cluster node, with a free port for its bus.
pub fn node_options() -> Result<Vec<String>> {
    Ok(["--cluster-enabled", "yes", "--cluster-port", &free_port()?.to_string()]
        .map(Into::into)
        .into())
}

/// Starts primaries that share the slots evenly, each followed in the result by its replicas.
/// `start` is given each node's place and [`node_options`].
pub fn form(
    shards: usize,
    replicas: usize,
    mut start: impl FnMut(usize, Vec<String>) -> Result<ServerProcess>,
) -> Result<Vec<ServerProcess>> {
    let mut nodes = (0..shards * (replicas + 1))
        .map(|at| start(at, node_options()?))
        .collect::<Result<Vec<_>>>()?;
    nodes.iter_mut().try_for_each(ServerProcess::await_loaded)?;
    for (shard, primary) in nodes.iter().step_by(replicas + 1).enumerate() {
        let (first, end) = (shard * 16384 / shards, (shard + 1) * 16384 / shards);
        primary.ask(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1))?;
        primary.ask(&format!("CLUSTER SET-CONFIG-EPOCH {}", shard + 1))?;
    }
    for (at, node) in nodes.iter().enumerate() {
        nodes[..at].iter().try_for_each(|earlier| node.meet(earlier))?;
    }
    for shard in nodes.chunks(replicas + 1) {
        shard[1..].iter().try_for_each(|replica| replica.replicate(&shard[0]))?;
    }
    await_agreement(&Vec::from_iter(&nodes))?;
    Ok(nodes)
}

/// Waits until each node says that the cluster is up, and sees each as that one sees itself.
pub fn await_agreement(nodes: &[&ServerProcess]) -> Result<()> {
    let agree = || -> Result<bool> {
        for subject in nodes {
            let truth = subject.view_of(subject)?.map(|view| (view.primary, view.slots));
            for node in nodes {
                let view = node.view_of(subject)?.filter(|view| !view.flags.contains(",fail"));
                if view.map(|view| (view.primary, view.slots)) != truth {
                    return Ok(false);
                }
            }
            let is_linked = subject.says("INFO replication", "role:master") || subject.is_in_step();
            if !is_linked || !subject.says("CLUSTER INFO", "cluster_state:ok") {
                return Ok(false);
            }
        }
        Ok(true)
    };
    if !eventually(|| agree().unwrap_or(false)) {
        let describe =
            |node: &&ServerProcess| node.ask("CLUSTER NODES").unwrap_or_default() + &node.log();
        bail!("the nodes do not agree:\n{}", Vec::from_iter(nodes.iter().map(describe)).join("\n"));
    }
    Ok(())
}

/// A line of CLUSTER NODES.
#[derive(Debug)]
pub struct NodeView {
    pub address: String,
    pub flags: String,
    pub primary: String,
    pub slots: String,
}

impl ServerProcess {
    /// Runs one command, whose words are split at spaces. A reply that is no string is given as it prints.
    pub fn ask(&self, line: &str) -> Result<String> {
        match crate::Client::connect(self.port())?.try_call(&Vec::from_iter(line.split(' ')))? {
            Value::Error(message) => bail!("{}", String::from_utf8_lossy(&message)),
            Value::Integer(number) => Ok(number.to_string()),
            reply => Ok(reply.as_str().map_or_else(|| format!("{reply:?}"), str::to_owned)),
        }
    }

    /// Whether the reply to a command, or its error, holds some text.
    pub fn says(&self, line: &str, text: &str) -> bool {
        self.ask(line).unwrap_or_else(|error| error.to_string()).contains(text)
    }

    pub fn is_in_step(&self) -> bool {
        self.says("INFO replication", "master_link_status:up")
    }

    pub fn node_id(&self) -> Result<String> {
        self.ask("CLUSTER MYID")
    }

    pub fn bus_port(&self) -> Result<u16> {
        let address = self.view_of(self)?.context("a node lists itself")?.address;
        Ok(address.split(['@', ',']).nth(1).context("an address has a bus port")?.parse()?)
    }

    pub fn view_of(&self, other: &ServerProcess) -> Result<Option<NodeView>> {
        self.view_of_id(&other.node_id()?)
    }

    pub fn view_of_id(&self, id: &str) -> Result<Option<NodeView>> {
        let text = self.ask("CLUSTER NODES")?;
        let words = text
            .lines()
            .find(|line| line.starts_with(id))
            .map(|line| Vec::from_iter(line.split(' ')));
        Ok(words.map(|words| NodeView {
            address: words[1].into(),
            flags: words[2].into(),
            primary: words[3].into(),
            slots: words[8..].join(" "),
        }))
    }

    pub fn meet(&self, other: &ServerProcess) -> Result<()> {
        self.ask(&format!("CLUSTER MEET 127.0.0.1 {} {}", other.port(), other.bus_port()?))
            .map(drop)
    }

    /// Waits until the two know each other, and makes this node the other's replica.
    pub fn replicate(&self, primary: &ServerProcess) -> Result<()> {
        let knows = |node: &Self, other| node.view_of(other).is_ok_and(|view| view.is_some());
        ensure!(
            eventually(|| knows(self, primary) && knows(primary, self)),
            "the nodes do not meet"
        );
        self.ask(&format!("CLUSTER REPLICATE {}", primary.node_id()?)).map(drop)
    }
}
