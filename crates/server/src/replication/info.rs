//! ROLE, and INFO's section on replication.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use commands::{Args, Outcome};
use resp::Reply;
use topology::Moment;
use topology::replication::{Link, LinkState, Node, ReplId, ReplicaState};

use crate::dispatch::Call;
use crate::info::Page;

#[derive(Default)]
pub struct Stats {
    pub(super) full_syncs: AtomicU64,
    pub(super) partial_syncs: AtomicU64,
    pub(super) refused_partial_syncs: AtomicU64,
    pub(super) input_bytes: AtomicU64,
    /// Commands of the primary's that failed here.
    pub failed_commands: AtomicU64,
    /// Of the snapshot that is being received. Zero if the primary did not say.
    pub(super) snapshot_bytes: AtomicU64,
    pub(super) snapshot_read: AtomicU64,
    pub is_loading_beside: AtomicBool,
    pub(super) changes_at_boot: AtomicU64,
}

impl Stats {
    fn totals(&self) -> [(&str, &AtomicU64); 5] {
        [
            ("sync_full", &self.full_syncs),
            ("sync_partial_ok", &self.partial_syncs),
            ("sync_partial_err", &self.refused_partial_syncs),
            ("total_net_repl_input_bytes", &self.input_bytes),
            ("unexpected_error_replies", &self.failed_commands),
        ]
    }

    pub fn reset(&self) {
        self.totals().into_iter().for_each(|(_, total)| total.store(0, SeqCst));
    }

    /// Its part of INFO's Stats.
    pub fn show(&self, page: &mut Page) {
        self.totals().into_iter().for_each(|(name, total)| page.field(name, total.load(SeqCst)));
        page.field(
            "total_net_repl_output_bytes",
            page.shared.total(|stats| &stats.replication_bytes),
        );
        page.field(
            "slave_expires_tracked_keys",
            page.shared.replication.local_expiries.lock().len(),
        );
    }
}

pub fn info(page: &mut Page) {
    let (shared, state) = (page.shared, page.shared.observe());
    let (node, config) = (&state.node, shared.keyspace.config());
    page.field("role", if node.link().is_some() { "slave" } else { "master" });
    if let Some(link) = node.link() {
        describe_link(page, node, link);
        page.field("slave_priority", config.replica_priority);
        page.field("slave_read_only", u8::from(config.replica_read_only));
        page.field("replica_announced", u8::from(config.replica_announced));
    }
    page.field("connected_slaves", node.replicas().len());
    node.good_replicas().into_iter().for_each(|good| page.field("min_slaves_good_slaves", good));
    for (index, replica) in node.replicas().values().enumerate() {
        let (host, port, offset) = (&replica.address.host, replica.address.port, replica.acked);
        let (state, lag) = match replica.state {
            ReplicaState::AwaitingSnapshot => ("wait_bgsave", 0),
            ReplicaState::ReceivingSnapshot => ("send_bulk", 0),
            ReplicaState::Online => ("online", node.now().since(replica.heard_at).as_secs()),
        };
        page.field(
            format_args!("slave{index}"),
            format_args!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
        );
    }
    let (history, is_active) = (node.history(), node.service().keeps_backlog);
    let backlog_start =
        state.stream_offset(shared.keyspace.log().backlog_start()).min(node.offset());
    page.field("master_failover_state", node.failover_state());
    page.field("master_replid", history.id);
    page.field("master_replid2", history.former.map_or(ReplId::ZERO, |(id, _)| id));
    page.field("master_repl_offset", node.offset());
    page.field("second_repl_offset", history.former.map_or(-1, |(_, fork)| fork as i64 + 1));
    page.field("repl_backlog_active", u8::from(is_active));
    page.field("repl_backlog_size", config.repl_backlog_size);
    page.field("repl_backlog_first_byte_offset", if is_active { backlog_start + 1 } else { 0 });
    page.field("repl_backlog_histlen", node.offset() - backlog_start);
    page.field("repl_spilled_bytes", shared.replication.spool.spilled_bytes());
    node.standing().write_info(&mut page.text);
}

fn describe_link(page: &mut Page, node: &Node, link: &Link) {
    let stats = &page.shared.replication.stats;
    let seconds_since = |moment: Moment| node.now().since(moment).as_secs() as i64;
    let (is_up, is_syncing) =
        (link.state() == LinkState::Connected, link.state() == LinkState::Sync);
    page.field("master_host", &link.primary.host);
    page.field("master_port", link.primary.port);
    page.field("master_link_status", if is_up { "up" } else { "down" });
    page.field("master_last_io_seconds_ago", if is_up { seconds_since(link.heard_at) } else { -1 });
    page.field("master_sync_in_progress", u8::from(is_syncing));
    page.field("slave_repl_offset", node.offset());
    page.field("master_total_sync_attempts", link.attempts);
    if is_syncing {
        let (total, read) = (stats.snapshot_bytes.load(SeqCst), stats.snapshot_read.load(SeqCst));
        page.field("master_sync_total_bytes", total);
        page.field("master_sync_read_bytes", read);
        page.field("master_sync_left_bytes", total.saturating_sub(read));
        let percent = if total == 0 { 0.0 } else { 100.0 * read as f64 / total as f64 };
        page.field("master_sync_perc", format_args!("{percent:.2}"));
        page.field("master_sync_last_io_seconds_ago", seconds_since(link.heard_at));
    }
    if !is_up {
        page.field("master_link_down_since_seconds", link.down_since.map_or(-1, seconds_since));
    }
    if let Some(problem) = &link.problem {
        page.field("master_link_error", problem.replace(char::is_control, " "));
    }
}

pub(super) fn role(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    Ok(call.shared().read_replication(|node| {
        let Some(link) = node.link() else {
            reply.array(3);
            reply.bulk("master");
            reply.integer(node.offset() as i64);
            let replied = reply.array(node.online_replicas().count());
            for replica in node.online_replicas() {
                reply.array(3);
                reply.bulk(&replica.address.host);
                reply.bulk(replica.address.port.to_string());
                reply.bulk(replica.acked.to_string());
            }
            return replied;
        };
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(&link.primary.host);
        reply.integer(link.primary.port.into());
        reply.bulk(match link.state() {
            LinkState::Connect => "connect",
            LinkState::Connecting => "connecting",
            LinkState::Handshake => "handshake",
            LinkState::Sync => "sync",
            LinkState::Connected => "connected",
        });
        reply.integer(if link.state() == LinkState::Connected { node.offset() as i64 } else { -1 })
    }))
}
