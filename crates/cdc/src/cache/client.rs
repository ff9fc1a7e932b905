//! Sends pipelines to one server, the primary that Sentinel names, a cluster or a proxy.
//!
//! It follows slots as they move, but never a failover: that is an error, since its caller must
//! find out what the new primary missed.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use resp::{Value, write_request};

use super::link::Link;
use crate::config::{Access, Redis};
use crate::problem::Refusal;
use crate::transport::Address;

const MAX_REDIRECTS: u32 = 16;
const TRY_AGAIN_STEP: Duration = Duration::from_millis(10);

pub struct Command {
    slot: u16,
    request: Vec<u8>,
}

impl Command {
    /// Its first argument is its key.
    pub fn new(args: &[&[u8]]) -> Command {
        let mut request = Vec::with_capacity(args.iter().map(|arg| arg.len() + 12).sum());
        write_request(&mut request, args);
        Command { slot: args.get(1).map_or(0, |key| spec::slot(key)), request }
    }
}

pub struct Client {
    server: Redis,
    /// The address that last answered, so that a dead Sentinel is not waited for every second.
    entry: Address,
    links: Vec<Link>,
    behind_proxy: Vec<Link>,
    /// For each slot, an index of `links`. Empty outside a cluster.
    owners: Vec<usize>,
}

impl Client {
    pub async fn connect(server: &Redis) -> Result<Client> {
        let mut failure = anyhow!("no address");
        for address in server.endpoint.addresses() {
            match Client::connect_through(server, address).await {
                Ok(client) => return Ok(client),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn connect_through(server: &Redis, entry: Address) -> Result<Client> {
        let address = ask_sentinel(server, &entry).await?.unwrap_or_else(|| entry.clone());
        let links = vec![open_database(server, &address).await?];
        let mut client = Client {
            server: server.clone(),
            entry,
            links,
            behind_proxy: Vec::new(),
            owners: Vec::new(),
        };
        if !client.is_proxy() {
            let info = client.links[0].call(&["INFO"]).await?;
            let says = |field: &str| info.as_str().is_some_and(|info| info.contains(field));
            if says("_mode:cluster") {
                client.owners = client.read_owners().await?;
                // A replica only shows the way. It would refuse the writes that go to every server.
                if says("role:slave") && !client.owners.contains(&0) {
                    client.links.remove(0);
                    client.owners.iter_mut().for_each(|owner| *owner -= 1);
                }
            } else if says("_mode:sentinel") {
                bail!(Refusal(format!(
                    "{address} is a Sentinel: add sentinel = \"PRIMARY'S NAME\""
                )));
            } else if says("proxy_servers:") {
                client.server.access = Access::Proxy { servers: Vec::new() };
            } else {
                ensure!(!says("role:slave"), "{address} is a replica");
            }
        }
        Ok(client)
    }

    pub fn is_proxy(&self) -> bool {
        matches!(self.server.access, Access::Proxy { .. })
    }

    pub fn is_cluster(&self) -> bool {
        !self.owners.is_empty()
    }

    pub fn shards(&self) -> Vec<usize> {
        let is_primary = |shard: &usize| !self.is_cluster() || self.owners.contains(shard);
        (0..self.links.len()).filter(is_primary).collect()
    }

    pub fn shard_of(&self, key: &[u8]) -> usize {
        self.owner(spec::slot(key))
    }

    fn owner(&self, slot: u16) -> usize {
        self.owners.get(usize::from(slot)).copied().unwrap_or(0)
    }

    pub fn owners(&self) -> &[usize] {
        &self.owners
    }

    /// Links to every server that may hold keys, even one that is importing its first slot.
    pub(super) async fn open_servers(&mut self) -> Result<&mut [Link]> {
        match &self.server.access {
            Access::Proxy { servers } if !servers.is_empty() => {
                for server in &servers[self.behind_proxy.len()..] {
                    self.behind_proxy.push(open_database(server, &server.endpoint.address).await?);
                }
                Ok(&mut self.behind_proxy)
            }
            _ => Ok(&mut self.links),
        }
    }

    /// Takes up slots that have moved, and fails if a primary has been replaced.
    pub async fn refresh(&mut self) -> Result<()> {
        if self.is_cluster() {
            let before = self.shards();
            self.owners = self.read_owners().await?;
            if let Some(&gone) = before.iter().find(|shard| !self.owners.contains(shard)) {
                bail!("{} is no longer a primary", self.links[gone].address);
            }
        }
        if !matches!(self.server.access, Access::Sentinel { .. }) {
            return Ok(());
        }
        // The old primary may still take writes. With every Sentinel down, none can replace it.
        let mut sentinels = self.server.endpoint.addresses();
        sentinels.sort_by_key(|sentinel| *sentinel != self.entry);
        for sentinel in sentinels {
            if let Ok(Some(primary)) = ask_sentinel(&self.server, &sentinel).await {
                ensure!(primary == self.links[0].address, "Sentinel has promoted {primary}");
                self.entry = sentinel;
                break;
            }
        }
        Ok(())
    }

    async fn read_owners(&mut self) -> Result<Vec<usize>> {
        let asked = self.shards()[0];
        let reply = self.links[asked].call(&["CLUSTER", "SLOTS"]).await?;
        let mut owners = vec![None; spec::SLOT_COUNT];
        for range in reply.as_items().unwrap_or_default() {
            let (first, last, host, port) =
                slot_range(range).context("CLUSTER SLOTS is not valid")?;
            let link = self.link_to(Address::new(host, port), asked).await?;
            owners.get_mut(first..=last).context("CLUSTER SLOTS is not valid")?.fill(Some(link));
        }
        self.server.endpoint.learn(self.links.iter().map(|link| link.address.clone()));
        owners.into_iter().collect::<Option<_>>().context("some slots of the cluster have no owner")
    }

    /// An empty host is that of the node which named it.
    async fn link_to(&mut self, mut address: Address, named_by: usize) -> Result<usize> {
        if address.host.is_empty() {
            address.host.clone_from(&self.links[named_by].address.host);
        }
        if let Some(index) = self.links.iter().position(|link| link.address == address) {
            return Ok(index);
        }
        self.links.push(Link::open(&self.server.endpoint, &address).await?);
        Ok(self.links.len() - 1)
    }

    /// The replies, errors included, in the order of the commands. After an `Err` the client is
    /// out of step, and must be dropped.
    pub async fn execute(&mut self, commands: &[Command]) -> Result<Vec<Value>> {
        let mut replies = vec![Value::Null; commands.len()];
        // Each command still to run, and the link that an ASK sent it to.
        let mut waiting = Vec::from_iter((0..commands.len()).map(|index| (index, None)));
        for round in 0..MAX_REDIRECTS {
            let mut requests = vec![Vec::new(); self.links.len()];
            let mut sent = Vec::with_capacity(waiting.len());
            for (index, asked) in waiting.drain(..) {
                let command: &Command = &commands[index];
                let link = Option::unwrap_or(asked, self.owner(command.slot));
                if asked.is_some() {
                    write_request(&mut requests[link], &["ASKING"]);
                }
                requests[link].extend_from_slice(&command.request);
                sent.push((index, link, asked.is_some()));
            }
            for (link, request) in self.links.iter_mut().zip(requests) {
                if !request.is_empty() {
                    link.send(&request).await?;
                }
            }
            let mut has_moved = false;
            for (index, link, was_asked) in sent {
                if was_asked {
                    self.links[link].reply().await?;
                }
                replies[index] = self.links[link].reply().await?;
                let Value::Error(message) = &replies[index] else { continue };
                match Vec::from_iter(String::from_utf8_lossy(message).split(' '))[..] {
                    ["ASK", _, target] if self.is_cluster() => {
                        let target = self.link_to(Address::parse(target)?, link).await?;
                        waiting.push((index, Some(target)));
                    }
                    ["MOVED", ..] if self.is_cluster() => {
                        has_moved = true;
                        waiting.push((index, None));
                    }
                    ["TRYAGAIN", ..] => waiting.push((index, None)),
                    _ => {}
                }
            }
            if waiting.is_empty() {
                return Ok(replies);
            }
            tokio::time::sleep(TRY_AGAIN_STEP * round).await;
            if has_moved {
                self.refresh().await?;
            }
        }
        bail!("the cluster keeps redirecting a command")
    }

    pub async fn execute_one(&mut self, args: &[&[u8]]) -> Result<Value> {
        Ok(self.execute(&[Command::new(args)]).await?.remove(0))
    }
}

async fn open_database(server: &Redis, address: &Address) -> Result<Link> {
    let mut link = Link::open(&server.endpoint, address).await?;
    if server.database != 0 {
        link.call(&["SELECT", &server.database.to_string()]).await?;
    }
    Ok(link)
}

/// One item of a reply to CLUSTER SLOTS.
pub fn slot_range(range: &Value) -> Option<(usize, usize, &str, u16)> {
    let [first, last, primary, ..] = range.as_items()? else { return None };
    let [host, port, ..] = primary.as_items()? else { return None };
    let number = |value: &Value| u16::try_from(value.as_integer()?).ok();
    Some((number(first)?.into(), number(last)?.into(), host.as_str().unwrap_or(""), number(port)?))
}

/// One item of a reply to SENTINEL SENTINELS.
pub fn sentinel_address(fields: &Value) -> Option<Address> {
    let (pairs, _) = fields.as_items()?.as_chunks();
    let field = |name| pairs.iter().find(|[own, _]| own.as_str() == Some(name))?[1].as_str();
    Some(Address::new(field("ip")?, field("port")?.parse().ok()?))
}

/// The primary's address, if the server is under Sentinel.
async fn ask_sentinel(server: &Redis, sentinel: &Address) -> Result<Option<Address>> {
    let Access::Sentinel { primary, password } = &server.access else { return Ok(None) };
    let login = server.endpoint.with_login(None, password.clone());
    let mut link = Link::open(&login, sentinel).await?;
    let reply = link.call(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", primary]).await?;
    let Some([host, port]) = reply.as_items() else {
        bail!(Refusal(format!("the Sentinel at {sentinel} watches no primary named {primary}")));
    };
    let others = link.try_call(&["SENTINEL", "SENTINELS", primary]).await?;
    let others = others.as_items().unwrap_or_default().iter().filter_map(sentinel_address);
    server.endpoint.learn(others.chain([sentinel.clone()]));
    Ok(Some(Address::new(host.as_str().unwrap_or(""), port.as_str().unwrap_or("").parse()?)))
}
