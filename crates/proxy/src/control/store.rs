//! Where the routing table is kept: in the proxy's file, or in etcd with other proxies.
//!
//! A move begins only once every member has heard of it, so a proxy that has lost etcd can go on by
//! its table. Later phases give a proxy up when its lease has run out, and one that cannot renew its
//! lease stops serving that move's keys well before.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::etcd::{Etcd, Roll};
use super::{Control, MAIN_SITE};
use crate::routing::Table;
use crate::settings::rewrite_table;

const POLL: Duration = Duration::from_millis(50);
/// While no move is under way.
const CALM_POLL: Duration = Duration::from_millis(250);
const RENEWALS_PER_LEASE: u32 = 10;

/// This proxy's standing in etcd.
#[derive(Default)]
pub struct Membership {
    pub lease: Option<i64>,
    renewed_at: Option<Instant>,
    reported: i64,
}

impl Control {
    pub(super) async fn in_etcd<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Etcd) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let etcd = self.etcd.clone().context("etcd is not configured")?;
        self.worker.offload(move || call(&etcd)).await
    }

    /// Changes the latest table and takes it up. With `revision`, only if the table is still there.
    pub(super) async fn change_table(
        &self,
        revision: Option<i64>,
        change: impl FnOnce(&mut Table) -> Result<()>,
    ) -> Result<()> {
        let _turn = self.changing.lock().await;
        let (mut table, before) = match self.etcd {
            Some(_) => self.in_etcd(Etcd::read_table).await?.context("etcd has lost the table")?,
            None => (Table::clone(&self.table()), self.revision.get()),
        };
        const RACE: &str = "the routing table was changed meanwhile";
        ensure!(revision.is_none_or(|revision| revision == before), RACE);
        change(&mut table)?;
        table.check(&self.frontend().backends)?;
        let (copy, path) = (table.clone(), self.path.clone());
        let revision = match self.etcd {
            Some(_) => {
                self.in_etcd(move |etcd| etcd.replace_table(&copy, before)).await?.context(RACE)?
            }
            None => {
                let saved = self.worker.offload(move || rewrite_table(&path, &copy)).await;
                saved.with_context(|| format!("cannot rewrite {}", self.path.display()))?;
                before + 1
            }
        };
        self.adopt_table(table, revision)
    }

    fn adopt_table(&self, table: Table, revision: i64) -> Result<()> {
        if revision != self.revision.get() {
            table.check(&self.frontend().backends)?;
            self.set_table(MAIN_SITE, table);
            self.revision.set(revision);
            self.publish();
        }
        Ok(())
    }

    /// Whether no request that went by an earlier table is still under way here.
    pub(super) fn has_drained(&self) -> bool {
        let mut earlier = self.earlier_tables.borrow_mut();
        earlier.retain(|table| table.strong_count() > 0);
        earlier.is_empty()
    }

    /// Every proxy on the roll, with whether it has fully taken up the table that this one has.
    pub(super) async fn roll_call(&self, roll: Roll) -> Result<Vec<(String, bool)>> {
        if self.etcd.is_none() {
            return Ok(vec![(self.worker.shared.run_id.clone(), self.has_drained())]);
        }
        let revision = self.revision.get();
        let proxies = self.in_etcd(move |etcd| etcd.proxies(roll)).await?;
        Ok(proxies.into_iter().map(|(id, reported)| (id, reported == revision)).collect())
    }

    /// On an operator's word that the members without a lease have stopped for good.
    pub(super) async fn forget_absent(&self) -> Result<()> {
        let forget = |etcd: &Etcd| {
            etcd.proxies(Roll::Members)?.iter().try_for_each(|(id, _)| etcd.forget_absent(id))
        };
        if self.etcd.is_some() { self.in_etcd(forget).await } else { Ok(()) }
    }

    pub(super) async fn follow_etcd(self: Rc<Self>, etcd: Arc<Etcd>) {
        let mut complaint = String::new();
        while !self.is_stopping.get() {
            let latest =
                self.exchange(&etcd).await.err().map_or(String::new(), |it| format!("{it:#}"));
            match &*latest {
                _ if latest == complaint => {}
                "" => tracing::info!("The routing table is in step with etcd again"),
                _ => tracing::warn!("Cannot follow the routing table: {latest}"),
            }
            complaint = latest;
            let is_calm = self.table().unfinished_move().is_none() && self.has_drained();
            self.worker.sleep(if is_calm { CALM_POLL } else { POLL }).await;
        }
    }

    pub(super) async fn exchange(&self, etcd: &Etcd) -> Result<()> {
        let _turn = self.changing.lock().await;
        let (began, id) = (Instant::now(), self.worker.shared.run_id.clone());
        let mut membership = self.membership.take();
        let outcome = self.renew(etcd, &mut membership, began, id).await;
        self.membership.set(membership);
        outcome
    }

    async fn renew(
        &self,
        etcd: &Etcd,
        me: &mut Membership,
        began: Instant,
        id: String,
    ) -> Result<()> {
        let is_due =
            me.renewed_at.is_none_or(|at| began - at >= etcd.lease_time / RENEWALS_PER_LEASE);
        if let Some(lease) = me.lease.filter(|_| is_due) {
            let is_alive = self.in_etcd(move |etcd| etcd.renew_lease(lease)).await?;
            *me = if is_alive {
                Membership { renewed_at: Some(began), ..*me }
            } else {
                Membership::default()
            };
        }
        let lease = match me.lease {
            Some(lease) => lease,
            None => {
                // Registering comes before reading, so no move can pass this proxy by.
                let id = id.clone();
                let join = move |etcd: &Etcd| {
                    etcd.grant_lease().and_then(|it| etcd.report(&id, it, 0).map(|()| it))
                };
                let lease = self.in_etcd(join).await?;
                *me = Membership { lease: Some(lease), renewed_at: Some(began), reported: 0 };
                lease
            }
        };
        let (table, revision) = match self.in_etcd(Etcd::read_table).await? {
            Some(stored) => stored,
            None => {
                let seed = Table::clone(&self.table());
                self.in_etcd(move |etcd| etcd.replace_table(&seed, 0)).await?;
                self.in_etcd(Etcd::read_table).await?.context("etcd has lost the table")?
            }
        };
        let adopted = self.adopt_table(table, revision);
        // A table that cannot be adopted is never reported, so no move goes on; but a proxy that
        // has only just joined may have missed one.
        if let Some(renewed_at) = me.renewed_at.filter(|_| adopted.is_ok() || me.reported != 0)
            && !self.is_stopping.get()
        {
            self.worker.shared.trust_table_until(renewed_at + etcd.lease_time * 2 / 3);
        }
        adopted?;
        if me.reported != revision && self.has_drained() {
            self.in_etcd(move |etcd| etcd.report(&id, lease, revision)).await?;
            me.reported = revision;
        }
        Ok(())
    }
}
