//! Carries a move through its phases. Any proxy takes over from one that has died.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;
use futures_util::future::join_all;
use health::Info;

use super::etcd::Roll;
use super::{Control, Fields, MAIN_SITE};
use crate::chase::Aim;
use crate::frame;
use crate::node::{Lane, Node};
use crate::routing::{Backend, Move, MoveRequest, Phase, Site, Table};
use crate::transfer::Transfer;
use crate::worker::accepted;

const POLL: Duration = Duration::from_millis(20);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);
const PAGE_KEYS: u32 = 200;
/// Under a rate limit, a second's keys are moved in this many steps.
const STEPS_PER_SECOND: u32 = 20;

/// What the proxy that drives a move knows of it.
#[derive(Default)]
pub struct Progress {
    /// Keys in the back end that is being scanned, and roughly how many have been looked at.
    total: u64,
    scanned: u64,
    /// This proxy's count of moved keys when the move began.
    moved_before: u64,
    waiting_for: Vec<String>,
    error: String,
}

impl Control {
    pub(super) async fn start_move(&self, request: MoveRequest) -> Result<()> {
        let (mut table, me) = (Table::clone(&self.table()), &self.worker.shared.run_id);
        let revision = self.revision.get();
        table.announce(request, me)?;
        table.check(&self.frontend().backends)?;
        self.rehearse(table.last_move.as_ref().context("a move was announced")?).await?;
        self.reset_progress();
        self.change_table(Some(revision), |latest| {
            *latest = table;
            Ok(())
        })
        .await
    }

    pub(super) async fn undo_move(&self) -> Result<()> {
        self.reset_progress();
        self.change_table(None, |table| table.undo(&self.worker.shared.run_id)).await
    }

    /// Also makes this proxy the driver, so that it can report progress.
    pub(super) async fn set_paused(&self, is_paused: bool) -> Result<()> {
        self.progress.borrow_mut().error.clear();
        let change = |table: &mut Table| {
            let current = table.last_move.as_mut().context("there has been no move")?;
            current.paused = is_paused && current.phase != Phase::Done;
            current.driver.clone_from(&self.worker.shared.run_id);
            Ok(())
        };
        self.change_table(None, change).await
    }

    fn reset_progress(&self) {
        let moved_before = self.worker.shared.counts.moved_keys.load(Relaxed);
        *self.progress.borrow_mut() = Progress { moved_before, ..Progress::default() };
    }

    pub(super) fn move_status(&self) -> Fields {
        let (table, progress) = (self.table(), self.progress.borrow());
        let Some(last) = &table.last_move else { return vec![("phase", "none".into())] };
        let moved = self.worker.shared.counts.moved_keys.load(Relaxed) - progress.moved_before;
        vec![
            ("phase", last.phase.name().into()),
            ("from", last.from.clone()),
            ("to", last.to.clone()),
            ("prefix", last.prefix.clone()),
            ("slots", last.slots.to_string()),
            ("paused", u8::from(last.paused).to_string()),
            ("driver", last.driver.clone()),
            ("moved", moved.to_string()),
            ("scanned", progress.scanned.min(progress.total).to_string()),
            ("total", progress.total.to_string()),
            ("waiting_for", progress.waiting_for.join(" ")),
            ("error", progress.error.clone()),
        ]
    }

    /// Moves one key of its own, which shows whether the source can reach the destination and
    /// whether that can read its format, before any real key depends on it.
    async fn rehearse(&self, planned: &Move) -> Result<()> {
        let backend = |name| {
            self.watcher(name).map(|it| it.backend.borrow().clone()).context("no such back end")
        };
        let (from, to) = (backend(&planned.from)?, backend(&planned.to)?);
        ensure!(
            !from.is_random() && !to.is_random(),
            "keys that are placed at random cannot be moved"
        );
        let (transfer, key) = (
            self.transfer(&from, &to, Lane::default()),
            format!("larder:move:{}", fastrand::u64(..)),
        );
        let ask = async |backend, args: &[&str]| {
            let reply =
                transfer.chase(backend, Aim::Key(key.as_bytes())).ask(transfer.lane, args).await?;
            ensure!(!frame::is_error(&reply), "{}: {}", backend.name(), frame::text(&reply));
            Ok(reply)
        };
        ask(&from, &["SET", &key, "", "PX", "10000"]).await?;
        let seen = ask(&to, &["EXISTS", &key]).await?;
        ensure!(
            frame::integer(&seen) == Some(0),
            "{} and {} share a server",
            from.name(),
            to.name()
        );
        let ends = from.primary(key.as_bytes()).zip(to.primary(key.as_bytes()));
        let (source, destination) = ends.context("a back end has no server")?;
        let outcome = transfer.migrate(source, destination, &[key.as_bytes()]).await;
        ask(if outcome.is_ok() { &to } else { &from }, &["DEL", &key]).await?;
        outcome.with_context(|| format!("{} cannot send keys to {}", from.name(), to.name()))
    }

    fn transfer<'a>(
        &'a self,
        from: &'a Arc<Backend>,
        to: &'a Arc<Backend>,
        lane: Lane,
    ) -> Transfer<'a> {
        Transfer { worker: &self.worker, site: MAIN_SITE, from, to, lane }
    }

    pub(super) async fn drive_moves(self: Rc<Self>) {
        while !self.is_stopping.get() {
            self.worker.sleep(POLL).await;
            let Some(current) = self.table().unfinished_move().cloned() else { continue };
            let revision = self.revision.get();
            let outcome = self.drive(&current, revision).await;
            let error = outcome.err().filter(|_| revision == self.revision.get());
            let error = error.map_or(String::new(), |error| format!("{error:#}"));
            if self.progress.borrow().error != error && !error.is_empty() {
                tracing::warn!(
                    "The move from {} to {} is held up: {error}",
                    current.from,
                    current.to
                );
            }
            let pause = if error.is_empty() { Duration::ZERO } else { PAUSE_AFTER_FAILURE };
            self.progress.borrow_mut().error = error;
            self.worker.sleep(pause).await;
        }
    }

    /// Takes one step, if it is this proxy's to take and its time has come.
    async fn drive(&self, current: &Move, revision: i64) -> Result<()> {
        let (me, proxies) = (&self.worker.shared.run_id, self.roll_call(Roll::Live).await?);
        if current.driver != *me {
            if proxies.iter().any(|(id, _)| *id == current.driver) {
                self.worker.sleep(PAUSE_AFTER_FAILURE).await;
                return Ok(());
            }
            tracing::info!("Taking over the move from {} to {}", current.from, current.to);
            self.reset_progress();
            let take_over = |table: &mut Table| {
                table.last_move.iter_mut().for_each(|it| it.driver.clone_from(me));
                Ok(())
            };
            return self.change_table(Some(revision), take_over).await;
        }
        let mut behind = Vec::from_iter(proxies.iter().filter(|it| !it.1).map(|it| it.0.clone()));
        if current.phase == Phase::Announced && behind.is_empty() {
            let members = self.roll_call(Roll::Members).await?.into_iter();
            behind.extend(members.filter(|it| !it.1).map(|it| it.0));
            let absent =
                Vec::from_iter(behind.iter().filter(|id| proxies.iter().all(|it| it.0 != **id)));
            ensure!(
                absent.is_empty(),
                "the proxies {absent:?} have lost etcd, and may still be serving. If they have \
                 stopped for good, say so with `larder proxy move --forget-absent`"
            );
        }
        let is_waiting = !behind.is_empty();
        self.progress.borrow_mut().waiting_for = behind;
        match current.phase {
            _ if is_waiting => return Ok(()),
            Phase::Announced | Phase::Copying if current.paused => return Ok(()),
            Phase::Announced => self.check_destination(current, revision).await?,
            // Only a scan that finds nothing shows that nothing is left.
            Phase::Copying if self.copy(current, revision).await? > 0 => return Ok(()),
            Phase::Holding | Phase::Copying | Phase::Done => {}
        }
        self.change_table(Some(revision), |table| {
            table.advance();
            Ok(())
        })
        .await?;
        let phase = self.table().last_move.as_ref().map_or("undone", |it| it.phase.name());
        tracing::info!("The move from {} to {} is now {phase}", current.from, current.to);
        Ok(())
    }

    /// The destination's copy of a key wins, so one left from earlier would replace the real one.
    async fn check_destination(&self, current: &Move, revision: i64) -> Result<()> {
        let preview = {
            let (view, mut table) = (self.worker.view(MAIN_SITE), Table::clone(&self.table()));
            table.advance();
            Site::new(
                view.settings.clone(),
                view.accounts.clone(),
                Arc::new(table),
                view.backends.clone(),
            )
        };
        self.scan(&current.to, current, revision, async |node, _, keys| {
            if let Some(key) = keys.iter().find(|key| preview.owner(key).is_moving) {
                bail!(
                    "{} already has keys that are to be moved, such as {} on {}: delete them or undo the move",
                    current.to,
                    key.escape_ascii(),
                    node.address
                );
            }
            Ok(())
        })
        .await
    }

    /// One pass over the source. Returns how many keys it found to move.
    async fn copy(&self, current: &Move, revision: i64) -> Result<usize> {
        let step =
            if current.rate == 0 { u32::MAX } else { current.rate.div_ceil(STEPS_PER_SECOND) };
        let mut found = 0;
        self.scan(&current.from, current, revision, async |node, lane, keys| {
            for keys in keys.chunks(step as usize) {
                let count = self.copy_page(node, lane, keys, revision).await?;
                found += count;
                if current.rate > 0 && count > 0 {
                    self.worker.sleep(Duration::from_secs(count as u64) / current.rate).await;
                }
            }
            Ok(())
        })
        .await?;
        Ok(found)
    }

    async fn copy_page(
        &self,
        node: &Arc<Node>,
        lane: Lane,
        keys: &[&[u8]],
        revision: i64,
    ) -> Result<usize> {
        let view = self.worker.view(MAIN_SITE);
        let transit = view
            .transit
            .filter(|_| revision == self.revision.get())
            .context("the move has changed")?;
        let (from, to) = (&view.backends[transit.from], &view.backends[transit.to]);
        // A key on the wrong server of a pool is a stale one that no client can see.
        let is_real =
            |key| from.is_cluster() || from.primary(key).is_some_and(|it| it.id == node.id);
        let mut batches = HashMap::<_, Vec<&[u8]>>::default();
        for &key in keys.iter().filter(|key| view.owner(key).is_moving && is_real(key)) {
            batches.entry((from.spot(key).slot, to.spot(key).shard)).or_default().push(key);
        }
        let transfer = self.transfer(from, to, lane);
        let copies = batches.values().map(async |keys| {
            let destination =
                to.primary(keys[0]).context("the destination has no server for a key")?;
            if transfer.migrate(node, destination, keys).await.is_err() {
                for key in keys {
                    transfer
                        .pull(key)
                        .await
                        .with_context(|| format!("key {}", key.escape_ascii()))?;
                }
            }
            Ok(keys.len())
        });
        join_all(copies).await.into_iter().sum()
    }

    /// Visits the keys that have the move's prefix, in every database and shard of a back end.
    async fn scan(
        &self,
        name: &str,
        current: &Move,
        revision: i64,
        mut visit: impl AsyncFnMut(&Arc<Node>, Lane, &[&[u8]]) -> Result<()>,
    ) -> Result<()> {
        let latest =
            || self.watcher(name).map(|it| it.backend.borrow().clone()).context("no such back end");
        let backend = latest()?;
        ensure!(!backend.shards.is_empty(), "the servers of {name} are not known");
        let stretches = self.databases(&backend).await?;
        let pattern =
            String::from_iter(current.prefix.chars().flat_map(|it| ['\\', it]).chain(['*']));
        for (node, lane) in stretches {
            let mut cursor = "0".to_owned();
            loop {
                let request = ["SCAN", &cursor, "MATCH", &pattern, "COUNT", &PAGE_KEYS.to_string()];
                let page = accepted(&node, self.worker.ask(&node, lane, &request).await)?;
                let [next, keys] = Vec::from_iter(frame::items(&page))[..] else {
                    bail!("SCAN gave no page")
                };
                visit(&node, lane, &Vec::from_iter(frame::items(keys).filter_map(frame::bulk)))
                    .await?;
                ensure!(revision == self.revision.get(), "the move has changed");
                ensure!(latest()?.layout == backend.layout, "the servers of {name} have changed");
                let mut progress = self.progress.borrow_mut();
                progress.scanned += u64::from(PAGE_KEYS);
                progress.error.clear();
                cursor = frame::text(next);
                if cursor == "0" {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Each primary's databases that have keys, of those that clients can reach.
    async fn databases(&self, backend: &Backend) -> Result<Vec<(Arc<Node>, Lane)>> {
        let has_databases = self.worker.view(MAIN_SITE).has_databases();
        let (mut stretches, mut total) = (Vec::new(), 0_u64);
        for node in backend.primaries() {
            let answer = self.worker.ask(node, Lane::default(), &["INFO", "keyspace"]).await;
            let text = frame::text(&accepted(node, answer)?);
            let (info, own) = (Info::parse(&text), node.database(Lane::default()));
            for (index, field) in info.numbered("db").filter(|it| has_databases || it.0 == own) {
                total = total.saturating_add(field.number("keys").unwrap_or(0.0) as u64);
                stretches.push((node.clone(), Lane { database: index - own, ..Lane::default() }));
            }
        }
        let mut progress = self.progress.borrow_mut();
        (progress.total, progress.scanned) = (total, 0);
        Ok(stretches)
    }
}
