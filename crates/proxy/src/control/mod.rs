//! The thread that serves no client. It accepts connections, watches the back ends, keeps the
//! routing table, drives moves, and sends each new routing to the workers.

pub mod discovery;
mod etcd;
mod mover;
mod reload;
mod store;
mod watcher;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, mem};

use anyhow::Result;
use futures_channel::oneshot;
use futures_util::lock::Mutex;
use net::{ListenerId, Mailbox, Stream};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::etcd::Etcd;
use self::mover::Progress;
use self::reload::{Door, check_access};
use self::store::Membership;
use self::watcher::Watcher;
use crate::routing::{MoveRequest, Site, Table};
use crate::settings::{Frontend, Settings};
use crate::shared::{Accounts, Mail, Shared};
use crate::worker::{Errand, Handle, Worker};

/// The one site of a proxy.toml.
const MAIN_SITE: usize = 0;
const LONGEST_DRAIN: Duration = Duration::from_secs(2);
const DRAIN_POLL: Duration = Duration::from_millis(10);

pub type Fields = Vec<(&'static str, String)>;

/// What an operator asks of the control thread.
pub enum Order {
    Reload,
    Move(MoveRequest),
    Status,
    Pause,
    Resume,
    Undo,
    ForgetAbsent,
}

/// Where an order's outcome goes.
pub struct Receipt {
    pub sender: oneshot::Sender<Result<Fields>>,
    pub mailbox: Arc<Mailbox<Mail>>,
}

pub struct Control {
    worker: Handle,
    path: PathBuf,
    is_native: bool,
    etcd: Option<Arc<Etcd>>,
    membership: Cell<Membership>,
    sites: RefCell<Vec<Option<SiteParts>>>,
    watchers: RefCell<BTreeMap<String, Rc<Watcher>>>,
    doors: RefCell<Vec<Door>>,
    next_worker: Cell<usize>,
    /// Of the main site's table.
    revision: Cell<i64>,
    earlier_tables: RefCell<Vec<Weak<Table>>>,
    /// Held while the table or the configuration is being changed.
    changing: Mutex<()>,
    progress: RefCell<Progress>,
    is_stopping: Cell<bool>,
    /// Ends the thread's loop.
    outcome: RefCell<Option<Result<()>>>,
}

struct SiteParts {
    settings: Arc<Frontend>,
    accounts: Arc<Accounts>,
    table: Arc<Table>,
}

/// Finds the faults that need no connection to be found.
pub fn check(settings: Settings) -> Result<()> {
    settings.etcd.map(Etcd::new).transpose()?;
    for frontend in &settings.frontends {
        check_access(frontend)?;
        frontend.tls.as_ref().map(net::TlsAcceptor::new).transpose()?;
    }
    settings.backends.into_values().try_for_each(|backend| Watcher::new(backend, None).map(drop))
}

/// Returns when a signal has ended the proxy, or if it cannot start.
pub fn run(shared: Arc<Shared>, path: PathBuf, settings: Settings) -> Result<()> {
    let (hang_up, terminate) = (signal(&[SIGHUP])?, signal(&[SIGINT, SIGTERM])?);
    let mut worker = Worker::new(shared.clone(), shared.control.clone())?;
    let control = Rc::new(Control {
        worker: worker.handle.clone(),
        path,
        is_native: settings.is_native,
        etcd: settings.etcd.clone().map(Etcd::new).transpose()?.map(Arc::new),
        membership: Cell::default(),
        sites: RefCell::default(),
        watchers: RefCell::default(),
        doors: RefCell::default(),
        next_worker: Cell::new(0),
        revision: Cell::new(0),
        earlier_tables: RefCell::default(),
        changing: Mutex::new(()),
        progress: RefCell::default(),
        is_stopping: Cell::new(false),
        outcome: RefCell::default(),
    });
    control.spawn(async |control| {
        if let Err(error) = control.start(settings).await {
            control.outcome.replace(Some(Err(error)));
        }
    });
    loop {
        worker.turn()?;
        for errand in mem::take(&mut worker.handle.core().errands) {
            match errand {
                Errand::Accepted(listener, stream) => control.hand_over(listener, stream),
                Errand::Order(order, Receipt { sender, mailbox }) => {
                    control.spawn(async move |control| {
                        _ = sender.send(control.obey(order).await);
                        mailbox.post(Mail::Wake);
                    })
                }
            }
        }
        if !control.doors.borrow().is_empty() && hang_up.swap(false, Ordering::Relaxed) {
            control.spawn(async |control| {
                let outcome = control.reload().await;
                outcome.unwrap_or_else(|error| tracing::warn!("Nothing was reloaded: {error:#}"));
            });
        }
        if terminate.load(Ordering::Relaxed) && !control.is_stopping.replace(true) {
            control.spawn(async |control| control.stop().await);
        }
        if let Some(outcome) = control.outcome.take() {
            return outcome;
        }
    }
}

fn signal(numbers: &[i32]) -> io::Result<Arc<AtomicBool>> {
    let flag = Arc::<AtomicBool>::default();
    numbers.iter().try_for_each(|it| signal_hook::flag::register(*it, flag.clone()).map(drop))?;
    Ok(flag)
}

impl Control {
    fn spawn(self: &Rc<Self>, task: impl AsyncFnOnce(Rc<Self>) + 'static) {
        let control = self.clone();
        self.worker.spawn(async move { task(control).await });
    }

    async fn start(self: &Rc<Self>, settings: Settings) -> Result<()> {
        self.apply(settings).await?;
        if let Some(etcd) = &self.etcd {
            let mut outcome = self.exchange(etcd).await;
            for _ in 1..etcd.settings.endpoints.len() {
                if outcome.is_err() {
                    outcome = self.exchange(etcd).await;
                }
            }
            outcome?;
            self.worker.spawn(self.clone().follow_etcd(etcd.clone()));
        }
        if self.is_native {
            self.worker.spawn(self.clone().drive_moves());
        }
        self.open_doors();
        Ok(())
    }

    /// Lets the requests under way finish, and then leaves etcd, so that no move waits for it.
    async fn stop(&self) {
        tracing::info!("Stopping");
        let (_turn, began) = (self.changing.lock().await, Instant::now());
        for id in self.doors.take().into_iter().filter_map(|door| door.id) {
            self.worker.core().reactor.unlisten(id);
        }
        self.worker.shared.tell_workers(|| Mail::Routing(vec![None; self.sites.borrow().len()]));
        while !self.worker.shared.clients.lock().is_empty() && began.elapsed() < LONGEST_DRAIN {
            self.worker.sleep(DRAIN_POLL).await;
        }
        // The last replies leave in the workers' next turn.
        self.worker.sleep(DRAIN_POLL).await;
        if let Some(lease) =
            self.membership.take().lease.filter(|_| began.elapsed() < LONGEST_DRAIN)
        {
            let id = self.worker.shared.run_id.clone();
            _ = self.in_etcd(move |etcd| etcd.leave(&id, lease)).await;
        }
        self.outcome.replace(Some(Ok(())));
    }

    async fn obey(self: &Rc<Self>, order: Order) -> Result<Fields> {
        anyhow::ensure!(
            self.is_native || matches!(order, Order::Reload),
            "moves need a proxy.toml, where they can be recorded"
        );
        match order {
            Order::Status => return Ok(self.move_status()),
            Order::Reload => self.reload().await?,
            Order::Move(request) => self.start_move(request).await?,
            Order::Pause => self.set_paused(true).await?,
            Order::Resume => self.set_paused(false).await?,
            Order::Undo => self.undo_move().await?,
            Order::ForgetAbsent => self.forget_absent().await?,
        }
        Ok(Fields::new())
    }

    fn hand_over(&self, listener: ListenerId, stream: Stream) {
        let (doors, workers) = (self.doors.borrow(), &self.worker.shared.workers);
        let Some(door) = doors.iter().find(|door| door.id == Some(listener)) else { return };
        let worker = self.next_worker.replace((self.next_worker.get() + 1) % workers.len());
        workers[worker].post(Mail::Adopt { stream, site: door.site, tls: door.tls.clone() });
    }

    fn watcher(&self, name: &str) -> Option<Rc<Watcher>> {
        self.watchers.borrow().get(name).cloned()
    }

    fn main_site<T>(&self, read: impl FnOnce(&SiteParts) -> T) -> T {
        read(self.sites.borrow()[MAIN_SITE].as_ref().expect("a proxy.toml keeps its one site"))
    }

    fn table(&self) -> Arc<Table> {
        self.main_site(|site| site.table.clone())
    }

    fn frontend(&self) -> Arc<Frontend> {
        self.main_site(|site| site.settings.clone())
    }

    fn set_table(&self, site: usize, table: Table) {
        if let Some(site) = &mut self.sites.borrow_mut()[site] {
            let earlier = mem::replace(&mut site.table, Arc::new(table));
            self.earlier_tables.borrow_mut().push(Arc::downgrade(&earlier));
        }
    }

    fn publish(&self) {
        if self.is_stopping.get() {
            return;
        }
        let watchers = self.watchers.borrow();
        let build = |SiteParts { settings, accounts, table }: &SiteParts| {
            let backends =
                settings.backends.iter().map(|name| watchers[name].backend.borrow().clone());
            Arc::new(Site::new(
                settings.clone(),
                accounts.clone(),
                table.clone(),
                backends.collect(),
            ))
        };
        let sites = Vec::from_iter(self.sites.borrow().iter().map(|site| site.as_ref().map(build)));
        self.worker.shared.tell_workers(|| Mail::Routing(sites.clone()));
        self.worker.core().set_routing(sites.clone());
        *self.worker.shared.sites.write() = sites;
    }
}
