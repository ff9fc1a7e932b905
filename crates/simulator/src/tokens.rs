//! Fencing tokens. Every write of a client also takes a lock, and so draws one.
//!
//! Nodes here never hear of each other's terms, which is the worst that replication can do. Only
//! epochs and each node's own disk keep the tokens in order.

use std::collections::BTreeSet;
use std::ops::Range;

use topology::protocol::Epoch;
use topology::terms::Term;

use crate::sentinel::Write;
use crate::{Sabotage, Violation};

/// One node's tokens. Its term outlasts even the loss of its data.
#[derive(Default)]
pub(crate) struct Issuer {
    durable: Term,
    unused: Range<i64>,
    elected_in: Epoch,
    /// On a cluster node, its config epoch.
    pub cluster_epoch: Option<Epoch>,
    pub grants: Vec<Grant>,
}

#[derive(Clone, Copy)]
pub(crate) struct Grant {
    /// Without a tag, so that it tells the order of all grants.
    pub write: Write,
    pub is_moving: bool,
    token: i64,
}

impl Issuer {
    /// At a restart, and at a change of role or of slots.
    pub fn end_term(&mut self) {
        self.unused = 0..0;
    }

    pub fn grant(
        &mut self,
        write: Write,
        is_moving: bool,
        elected_in: Epoch,
        sabotage: Option<Sabotage>,
    ) {
        if std::mem::replace(&mut self.elected_in, elected_in) != elected_in
            || self.unused.is_empty()
        {
            let epoch = self.cluster_epoch.unwrap_or(elected_in);
            let term = match sabotage {
                Some(Sabotage::ForgetTerm) => Term::default().next(epoch),
                Some(Sabotage::TermWithoutEpoch) => self.durable.next(0),
                _ => self.durable.next(epoch),
            };
            self.durable = term.expect("epochs stay small");
            self.unused = self.durable.tokens();
        }
        self.grants.extend(self.unused.next().map(|token| Grant { write, is_moving, token }));
    }
}

/// Checks the tokens of one key. None may repeat. A primary that has been replaced without knowing
/// it goes on with lower ones, but once all is calm, each is above all that came before.
pub(crate) fn check(
    grants: impl Iterator<Item = Grant>,
    calm_after: &[Write],
) -> Option<Violation> {
    let mut grants = Vec::from_iter(grants);
    grants.sort_by_key(|grant| grant.write);
    let (mut seen, mut floor, mut calms) = (BTreeSet::new(), 0, calm_after.iter().peekable());
    grants.into_iter().find_map(|Grant { write, token, .. }| {
        while calms.next_if(|calm| **calm < write).is_some() {
            floor = seen.last().copied().unwrap_or(0);
        }
        let repeated = (!seen.insert(token)).then_some(Violation::TokenRepeated(token));
        repeated.or((token < floor).then_some(Violation::TokenFell(token)))
    })
}
