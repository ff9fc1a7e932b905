//! Between the bus and replication. The bus plays the part of the sentinels: it watches a
//! [`Node`] through [`DataState`], and steers it by [`Duty`].

use std::time::Duration;

use super::{At, Body, Cluster, DataClaim, ME, Member, NodeId};
use crate::Address;
use crate::protocol::{Epoch, Fence, Order, Standing};
use crate::replication::{LinkState, Node};

/// How replication stands on this node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DataState {
    /// False by default, which stands for a node that is still reading its files.
    pub(super) is_loaded: bool,
    pub(super) offset: u64,
    pub(super) standing: Standing,
    /// See [`Node::resumable_epoch`].
    pub(super) resumable_epoch: Option<Epoch>,
    /// The fence is on disk.
    is_saved: bool,
    pub(super) primary: Option<Address>,
    /// The data came from that primary.
    is_copy: bool,
    /// For how long the stream has not run. Absent if it never has.
    age: Option<Duration>,
}

impl DataState {
    pub fn of(node: &Node) -> Self {
        let link = node.link();
        Self {
            is_loaded: true,
            offset: node.offset(),
            standing: node.standing(),
            resumable_epoch: node.resumable_epoch(),
            is_saved: node.unsaved().is_none(),
            primary: link.map(|link| link.primary.clone()),
            is_copy: link.is_some_and(|link| link.has_primarys_data()),
            age: link.and_then(|link| match link.state() {
                LinkState::Connected => Some(node.now().since(link.heard_at)),
                _ => link.down_since.map(|since| node.now().since(since)),
            }),
        }
    }
}

/// Something to be done to the data node, in order, while no command runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Duty {
    Follow(Address),
    /// The same primary has a new address.
    Readdress(Address),
    Promote,
    Obey(Order),
    VoterJoined,
    VoterLeft {
        by_peer: bool,
    },
    /// Hold writes for at most this long. Answered by [`Cluster::note_paused`].
    Pause(Duration),
    Resume,
}

impl Duty {
    /// Does replication's part. Pausing is the driver's.
    pub fn apply(&self, node: &mut Node) {
        match self {
            Self::Follow(primary) => _ = node.follow(primary.clone()),
            Self::Readdress(primary) => node.readdress(primary.clone()),
            Self::Promote => node.promote(),
            // A refusal shows in the next `DataState`.
            Self::Obey(order) => _ = node.obey(order.clone()),
            Self::VoterJoined => node.voter_joined(),
            Self::VoterLeft { by_peer } => node.voter_left(*by_peer),
            Self::Pause(_) | Self::Resume => {}
        }
    }
}

/// What replication has been told.
#[derive(Default)]
pub(super) struct Steering {
    /// The primary, where it was, and its history's epoch.
    following: Option<(NodeId, Address, Epoch)>,
    /// The data is another shard's, until the new primary's has replaced it.
    pub is_foreign: bool,
    /// It owned slots when it started.
    pub has_restarted: bool,
    /// It knows its replicas from its file, and the guard that it started with is yet to be judged.
    may_lift_guard: bool,
    /// A change of shard waits to be passed on.
    must_leave: bool,
}

impl Cluster {
    pub fn take_duties(&mut self) -> Vec<Duty> {
        std::mem::take(&mut self.duties)
    }

    pub fn has_duties(&self) -> bool {
        !self.duties.is_empty()
    }

    /// Where a replica finds its primary. Replication starts with this.
    pub fn primary_address(&self) -> Option<Address> {
        let contact = &self.my_primary()?.contact;
        (!contact.ip.is_empty()).then(|| {
            Address::new(&contact.ip, contact.node_port(self.settings.replicates_over_tls))
        })
    }

    pub(super) fn start_steering(&mut self, had_file: bool) {
        self.steering.may_lift_guard = had_file;
        self.steering.following =
            self.myself().primary.zip(self.primary_address()).map(|(id, address)| (id, address, 0));
        self.steering.has_restarted = self.myself().is_voter();
        // A node is one of its own voters, so even a cluster of one shard counts as watched.
        self.duties.push(Duty::VoterJoined);
    }

    pub(super) fn observe_data(&mut self, data: DataState) {
        self.data = data;
        self.steering.is_foreign &= self.steering.must_leave
            || !self.holds_primarys_data() && self.myself().primary.is_some();
        let (standing, myself) = (&self.data.standing, &mut self.members[ME]);
        let claim = DataClaim {
            history_epoch: if self.steering.is_foreign { 0 } else { standing.history_epoch },
            fence_epoch: match self.data.is_saved {
                _ if self.steering.is_foreign => 0,
                true => standing.fence.epoch,
                false => myself.data.fence_epoch,
            },
            is_complete: standing.history_complete && !self.steering.is_foreign,
            is_guarded: standing.restart_guard,
        };
        myself.offset = if self.steering.is_foreign { 0 } else { self.data.offset };
        // Other nodes offer a replica to clients only once they know it to be in step.
        self.must_announce |=
            claim.is_complete && !myself.data.is_complete && myself.primary.is_some();
        if std::mem::replace(&mut myself.data, claim) != claim {
            let shard = myself.shard;
            if self.is_abdicating() {
                self.broadcast(&Body::Fail(self.myself().id), |_| true);
            }
            self.notify(|member| member.shard == shard);
            self.touch();
        }
        let is_first = self.data.is_loaded && std::mem::take(&mut self.steering.may_lift_guard);
        if is_first && claim.is_guarded && self.myself().primary.is_none() && !self.is_abdicating()
        {
            // No replica could be elected, so there is nothing to wait for.
            self.duties.push(Duty::Promote);
        }
    }

    /// A primary that has restarted without its disk learns so only from a replica.
    pub(crate) fn may_have_lost_data(&self) -> bool {
        let myself = self.myself();
        self.steering.has_restarted
            && !myself.data.is_complete
            && self.replicas_of(myself.id).next().is_some()
    }

    pub(super) fn note_change_of_shard(&mut self) {
        (self.steering.is_foreign, self.steering.must_leave) = (true, true);
    }

    pub(super) fn holds_primarys_data(&self) -> bool {
        let is_told = |(id, address, _): &(NodeId, Address, Epoch)| {
            Some(*id) == self.myself().primary && Some(address) == self.data.primary.as_ref()
        };
        self.data.is_copy && self.steering.following.as_ref().is_some_and(is_told)
    }

    /// `cluster-replica-validity-factor`. Old data is still better than what a restart has left.
    pub(super) fn has_fresh_data(&self, has_primary_restarted: bool) -> bool {
        let (timeout, factor) = (self.settings.node_timeout, self.settings.validity_factor);
        let limit = timeout
            .saturating_mul(factor.saturating_add(1))
            .saturating_add(self.settings.replication_ping_period);
        let is_fresh = has_primary_restarted || self.data.age.is_some_and(|age| age <= limit);
        self.uses_fences()
            || factor == 0 && !has_primary_restarted
            || self.holds_primarys_data() && is_fresh
    }

    pub(super) fn shard_members(&self) -> impl Iterator<Item = &Member> {
        self.members().filter(|member| member.shard == self.myself().shard)
    }

    /// Whether failovers in this shard must lose no acknowledged write.
    pub fn uses_fences(&self) -> bool {
        self.data.standing.min_replicas_to_ack > 0
            && self.shard_members().all(|member| member.dialect.is_none() || member.is_larder())
    }

    /// Whether this is a primary that knows of no reason why it should be replaced.
    pub fn is_leading(&self) -> bool {
        let Standing { fence, history_epoch, restart_guard, .. } = &self.data.standing;
        let is_primary = self.myself().primary.is_none() && self.data.primary.is_none();
        self.data.is_loaded && is_primary && !restart_guard && fence.epoch <= *history_epoch
    }

    /// Whether a node of this shard has promised to serve no primary as early as the present one.
    pub(super) fn is_half_fenced(&self) -> bool {
        let (myself, head) = (self.myself(), &self.members[self.head_of(ME)]);
        let is_ahead = |member: &Member| {
            member.data.fence_epoch.max(member.data.history_epoch) > head.data.history_epoch
        };
        // A node that has not been heard since this process started has no known epoch.
        self.uses_fences()
            && (head.is_larder() || head.is_failing())
            && !myself.data.is_guarded
            && self.shard_members().any(|member| !member.is_failing() && is_ahead(member))
    }

    pub(super) fn accept_fence(&mut self, leader: At, epoch: Epoch) {
        let leader = &self.members[leader];
        if leader.shard == self.myself().shard && !self.steering.is_foreign && self.uses_fences() {
            self.duties
                .push(Duty::Obey(Order::Fence(Fence { epoch, leader: leader.id.to_string() })));
        }
    }

    /// Begins an epoch after all that this node knows of, or has promised.
    pub(super) fn next_history_epoch(&mut self) -> Epoch {
        let promised = self
            .shard_members()
            .map(|member| member.data.fence_epoch.max(member.data.history_epoch));
        self.current_epoch = promised.fold(self.greatest_epoch(), Epoch::max) + 1;
        self.promise();
        self.current_epoch
    }

    /// Makes replication a primary on an operator's word, whatever that loses.
    pub(super) fn promote_unasked(&mut self) -> Epoch {
        let fence =
            Fence { epoch: self.next_history_epoch(), leader: self.myself().id.to_string() };
        match self.uses_fences() {
            true => self.duties.extend(
                [Order::Fence(fence.clone()), Order::Promote(fence.clone())].map(Duty::Obey),
            ),
            false => self.duties.push(Duty::Promote),
        }
        fence.epoch
    }

    /// `REPLICAOF NO ONE` on a restarted primary. Returns false if it was not waiting to be replaced.
    pub fn lift_guard(&mut self) -> bool {
        let is_guarded = self.myself().data.is_guarded && self.myself().primary.is_none();
        if is_guarded {
            self.promote_unasked();
        }
        is_guarded
    }

    /// Has replication follow the node that the cluster names.
    pub(super) fn steer(&mut self, is_round: bool) {
        if !self.data.is_loaded {
            return;
        }
        let Standing { fence, history_epoch, .. } = &self.data.standing;
        let promised = fence.epoch.max(*history_epoch);
        let uses_fences = self.uses_fences() && !self.steering.must_leave;
        // `min-replicas-to-ack` was turned off in the middle of a failover.
        let is_abandoned =
            is_round && !uses_fences && !fence.leader.is_empty() && fence.epoch > *history_epoch;
        let (Some(primary), Some(address)) = (self.my_primary(), self.primary_address()) else {
            if self.myself().primary.is_none() {
                (self.steering.following, self.steering.must_leave) = (None, false);
                self.duties.extend(is_abandoned.then_some(Duty::Promote));
            }
            return;
        };
        let (id, epoch) = (primary.id, primary.data.history_epoch);
        let mut told = None;
        if let Some((_, old, told_epoch)) =
            self.steering.following.as_mut().filter(|(followed, ..)| *followed == id)
        {
            told = Some(*told_epoch);
            if *old != address {
                old.clone_from(&address);
                self.duties.push(Duty::Readdress(address.clone()));
            }
        }
        let duty = match uses_fences {
            true if epoch >= promised && told.is_none_or(|told| told < epoch) => {
                Duty::Obey(Order::Follow { epoch, primary: address.clone() })
            }
            false if told.is_none() || is_abandoned || self.steering.must_leave => {
                Duty::Follow(address.clone())
            }
            _ => return,
        };
        self.duties.push(duty);
        (self.steering.following, self.steering.must_leave) = (Some((id, address, epoch)), false);
    }

    /// Replication holds writes if its replicas and most voters hang up together.
    pub(super) fn count_voter(&mut self, at: At) {
        let member = &mut self.members[at];
        if !member.is_voter() {
            self.uncount_voter(at, false);
        } else if member.inbound.is_some() && !std::mem::replace(&mut member.is_counted, true) {
            self.duties.push(Duty::VoterJoined);
        }
    }

    pub(super) fn uncount_voter(&mut self, at: At, by_peer: bool) {
        if std::mem::take(&mut self.members[at].is_counted) {
            self.duties.push(Duty::VoterLeft { by_peer });
        }
    }
}
