//! The subcommands of CLUSTER that describe the topology.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::ops::RangeInclusive;

use commands::{Args, CommandError, Outcome};
use config::Config;
use resp::{Replied, Reply};
use topology::cluster::{Body, Cluster, Flags, Member, NodeId, ShardId};

use super::{Bus, DISABLED};
use crate::dispatch::{Binding, Call, bind};
use crate::shared::Shared;

pub const HANDLERS: &[Binding] = &[
    bind("cluster|count-failure-reports", |call, args, reply| {
        look(call, |view| Ok(reply.count(view.cluster.accusations(view.named(args)?))))
    }),
    bind("cluster|info", |call, _, reply| look(call, |view| Ok(reply.text(view.info())))),
    bind("cluster|links", |call, _, reply| look(call, |view| Ok(view.links(reply)))),
    bind("cluster|myid", |call, _, reply| {
        look(call, |view| Ok(reply.bulk(view.cluster.myself().id.as_bytes())))
    }),
    bind("cluster|myshardid", |call, _, reply| {
        look(call, |view| Ok(reply.bulk(view.cluster.myself().shard.as_bytes())))
    }),
    bind("cluster|nodes", |call, _, reply| {
        look(call, |view| {
            Ok(reply.text(view.cluster.describe(view.is_tls, |_| true).join("\n") + "\n"))
        })
    }),
    bind("cluster|replicas", replicas),
    bind("cluster|shards", |call, _, reply| look(call, |view| Ok(view.shards(reply)))),
    bind("cluster|slaves", replicas),
    bind("cluster|slots", |call, _, reply| look(call, |view| Ok(view.slots(reply)))),
];

/// The cluster, as one client is to be told of it.
struct View<'a> {
    cluster: &'a Cluster,
    bus: &'a Bus,
    config: &'a Config,
    is_tls: bool,
}

fn look(call: &Call, describe: impl FnOnce(View) -> Outcome) -> Outcome {
    let (bus, config) = (call.shared().cluster.as_ref().ok_or(DISABLED)?, call.worker.db.config());
    let is_tls = call.conn.client.is_tls(config);
    call.shared().read_cluster(|cluster| describe(View { cluster, bus, config, is_tls }))
}

impl Shared {
    /// CLUSTER INFO's text. Empty outside a cluster.
    pub fn cluster_info(&self, config: &Config) -> String {
        let info =
            |bus| self.read_cluster(|cluster| View { cluster, bus, config, is_tls: false }.info());
        self.cluster.as_ref().map(info).unwrap_or_default()
    }
}

fn replicas(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    look(call, |view| {
        let primary = view.named(args)?;
        if primary.is(Flags::REPLICA) {
            return Err(CommandError::fixed("ERR The specified node is not a master"));
        }
        Ok(reply
            .bulks(view.cluster.describe(view.is_tls, |member| member.primary == Some(primary.id))))
    })
}

fn text_field(reply: &mut Reply, name: &str, value: impl AsRef<[u8]>) {
    reply.bulk(name);
    reply.bulk(value);
}

fn number_field(reply: &mut Reply, name: &str, value: u64) {
    reply.bulk(name);
    reply.integer(value as i64);
}

impl<'a> View<'a> {
    fn named(&self, mut args: Args) -> Result<&'a Member, CommandError> {
        self.cluster.named(args.bytes()?).map_err(|refusal| CommandError::new(refusal.to_string()))
    }

    fn info(&self) -> String {
        let (cluster, traffic, mut text) = (self.cluster, self.bus.traffic.lock(), String::new());
        let mut field = |name: &str, value: &dyn Display| _ = write!(text, "{name}:{value}\r\n");
        let slots = |flags: Flags| {
            cluster
                .members()
                .filter(|member| member.is(flags))
                .map(Member::slot_count)
                .sum::<usize>()
        };
        let [assigned, suspected, failed] =
            [Flags::all(), Flags::SUSPECTED, Flags::FAILED].map(slots);
        // A client that is told `ok` must find its next command served.
        field(
            "cluster_state",
            &if cluster.is_up() && self.bus.routing().is_up() { "ok" } else { "fail" },
        );
        field("cluster_slots_assigned", &assigned);
        field("cluster_slots_ok", &(assigned - suspected - failed));
        field("cluster_slots_pfail", &suspected);
        field("cluster_slots_fail", &failed);
        field("cluster_known_nodes", &cluster.members().len());
        field("cluster_size", &cluster.members().filter(|member| member.is_voter()).count());
        field("cluster_current_epoch", &cluster.current_epoch());
        field("cluster_my_epoch", &cluster.epoch_of(cluster.myself()));
        for (way, counts) in [("sent", &traffic.sent), ("received", &traffic.received)] {
            for (kind, count) in Body::KINDS.iter().zip(counts).filter(|(_, count)| **count > 0) {
                field(&format!("cluster_stats_messages_{kind}_{way}"), count);
            }
            field(&format!("cluster_stats_messages_{way}"), &counts.iter().sum::<u64>());
        }
        field("total_cluster_links_buffer_limit_exceeded", &traffic.overflows);
        text
    }

    fn links(&self, reply: &mut Reply) -> Replied {
        let (links, traffic) = (Vec::from_iter(self.cluster.links()), self.bus.traffic.lock());
        let replied = reply.array(links.len());
        for link in links {
            let unsent = traffic.unsent.get(&link.id).map_or(0, |bytes| *bytes as u64);
            reply.map(6);
            text_field(reply, "direction", if link.is_inbound { "from" } else { "to" });
            text_field(reply, "node", link.node.as_bytes());
            number_field(reply, "create-time", link.made_at_ms);
            text_field(reply, "events", if unsent > 0 { "rw" } else { "r" });
            number_field(reply, "send-buffer-allocated", unsent);
            number_field(reply, "send-buffer-used", unsent);
        }
        replied
    }

    fn slots(&self, reply: &mut Reply) -> Replied {
        let mut replicas = BTreeMap::<NodeId, Vec<&Member>>::new();
        for member in self.cluster.members().filter(|member| health(member) == "online") {
            member
                .primary
                .into_iter()
                .for_each(|primary| replicas.entry(primary).or_default().push(member));
        }
        let ranges = Vec::from_iter(self.cluster.ranges());
        let replied = reply.array(ranges.len());
        for (range, owner) in ranges {
            let replicas = replicas.get(&owner.id).map_or(&[][..], Vec::as_slice);
            reply.array(3 + replicas.len());
            write_range(reply, &range);
            [owner].iter().chain(replicas).for_each(|member| self.write_server(reply, member));
        }
        replied
    }

    /// A node in CLUSTER SLOTS: its preferred endpoint, and then its other names.
    fn write_server(&self, reply: &mut Reply, member: &Member) {
        let (contact, preferred) = (&member.contact, self.config.cluster_preferred_endpoint_type);
        let (host, port) = contact.endpoint(preferred, self.is_tls);
        reply.array(4);
        reply.bulk_or_null((preferred != "unknown-endpoint").then_some(host));
        reply.count(port.into());
        reply.bulk(member.id.as_bytes());
        let names = [("ip", contact.client_ip()), ("hostname", &contact.hostname)];
        let names = Vec::from_iter(
            names
                .into_iter()
                .filter(|(kind, name)| *kind != preferred && (*kind == "ip" || !name.is_empty())),
        );
        reply.map(names.len());
        names.into_iter().for_each(|(kind, name)| text_field(reply, kind, name));
    }

    fn shards(&self, reply: &mut Reply) -> Replied {
        let mut shards = BTreeMap::<ShardId, (Vec<RangeInclusive<u16>>, Vec<&Member>)>::new();
        for member in self.cluster.members().filter(|member| !member.is(Flags::HANDSHAKE)) {
            shards.entry(member.shard).or_default().1.push(member);
        }
        self.cluster
            .ranges()
            .for_each(|(range, owner)| shards.entry(owner.shard).or_default().0.push(range));
        let replied = reply.array(shards.len());
        for (ranges, mut members) in shards.into_values() {
            reply.map(2);
            reply.bulk("slots");
            reply.array(ranges.len() * 2);
            ranges.iter().for_each(|range| write_range(reply, range));
            reply.bulk("nodes");
            reply.array(members.len());
            // Some clients take the first for the primary.
            members.sort_by_key(|member| !member.is_voter());
            members.into_iter().for_each(|member| self.write_shard_member(reply, member));
        }
        replied
    }

    fn write_shard_member(&self, reply: &mut Reply, member: &Member) {
        let contact = &member.contact;
        let ports = [("port", contact.client_port(false)), ("tls-port", contact.client_port(true))];
        let ports = Vec::from_iter(ports.into_iter().filter(|(_, port)| *port != 0));
        reply.map(6 + ports.len() + usize::from(!contact.hostname.is_empty()));
        text_field(reply, "id", member.id.as_bytes());
        ports.into_iter().for_each(|(name, port)| number_field(reply, name, port.into()));
        text_field(reply, "ip", contact.client_ip());
        text_field(
            reply,
            "endpoint",
            contact.endpoint(self.config.cluster_preferred_endpoint_type, self.is_tls).0,
        );
        if !contact.hostname.is_empty() {
            text_field(reply, "hostname", &contact.hostname);
        }
        text_field(reply, "role", if member.is(Flags::REPLICA) { "replica" } else { "master" });
        number_field(reply, "replication-offset", member.offset);
        text_field(reply, "health", health(member));
    }
}

fn write_range(reply: &mut Reply, range: &RangeInclusive<u16>) {
    reply.count(usize::from(*range.start()));
    reply.count(usize::from(*range.end()));
}

fn health(member: &Member) -> &'static str {
    match member.is(Flags::FAILED) {
        true => "fail",
        false if member.is(Flags::REPLICA) && member.offset == 0 && !member.is_in_step() => {
            "loading"
        }
        false => "online",
    }
}
