//! A data node as the acceptor of a sentinel's orders. [`crate::protocol`] gives the argument.

use super::Node;
use crate::protocol::{Epoch, Fence, Order, STALE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{STALE} this node is bound by another order, of epoch {0}")]
pub struct Stale(pub Epoch);

impl Node {
    /// Success may be answered only once [`Node::unsaved`] has nothing.
    pub fn obey(&mut self, order: Order) -> Result<(), Stale> {
        let latest = self.fence.epoch.max(self.epoch);
        match order {
            Order::Fence(fence) if fence.epoch > latest || fence == self.fence => {
                if fence != self.fence {
                    self.report(format!(
                        "Fenced in epoch {} by the sentinel {}",
                        fence.epoch, fence.leader
                    ));
                }
                (self.fence, self.is_fence_fresh) = (fence, true);
                self.abort_failover("a sentinel has begun another");
                self.hang_up();
            }
            Order::Promote(fence) if fence == self.fence && self.is_fence_fresh => {
                self.become_primary(fence.epoch)
            }
            Order::Follow { epoch, primary } if epoch >= latest => {
                self.fence = Fence { epoch, leader: String::new() };
                match &mut self.link {
                    Some(link) if link.leads_to(&primary) => {
                        link.is_protected &= epoch == self.epoch;
                        if link.primary_epoch() < epoch {
                            self.hang_up();
                        }
                    }
                    _ => self.become_replica(primary),
                }
                self.tick_link();
            }
            Order::Elected(epoch) => self.elected_in = self.elected_in.max(epoch),
            _ => return Err(Stale(latest)),
        }
        Ok(())
    }

    /// The latest election of sentinels that has chosen this node.
    pub fn elected_in(&self) -> Epoch {
        self.elected_in.max(self.epoch)
    }

    /// Whether a later primary than this node's may exist.
    pub(super) fn is_fenced(&self) -> bool {
        self.fence.epoch > self.epoch
    }

    /// Whether a replica waits to be promoted or told whom to follow.
    pub(super) fn is_stopped(&self) -> bool {
        !self.fence.leader.is_empty()
    }
}
