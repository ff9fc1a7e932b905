//! Puts a configuration into effect, at the start and on a reload. Everything that can fail comes
//! first, so a bad file changes nothing.

use std::collections::BTreeMap;
use std::net::ToSocketAddrs;
use std::rc::Rc;
use std::sync::Arc;

use acl::Users;
use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use net::{Listener, ListenerId, TlsAcceptor};

use super::watcher::Watcher;
use super::{Control, MAIN_SITE, SiteParts};
use crate::settings::{Endpoint, Frontend, Listen, Settings};
use crate::shared::Mail;

pub struct Door {
    listen: Listen,
    listener: Listener,
    pub id: Option<ListenerId>,
    pub site: usize,
    pub tls: Option<TlsAcceptor>,
}

impl Control {
    pub(super) async fn reload(self: &Rc<Self>) -> Result<()> {
        let _turn = self.changing.lock().await;
        let settings = Settings::load(&self.path)?;
        let etcd = self.etcd.as_ref().map(|etcd| &etcd.settings);
        ensure!(settings.etcd.as_ref() == etcd, "a change to [etcd] needs a restart");
        if self.is_native {
            let (table, frontend) = (self.table(), &settings.frontends[0]);
            if etcd.is_some() {
                table.check(&frontend.backends)?;
            } else if table.unfinished_move().is_some()
                || frontend.table.unfinished_move().is_some()
            {
                ensure!(*table == frontend.table, "the routes cannot be changed during a move");
            }
        }
        self.apply(settings).await?;
        self.open_doors();
        tracing::info!("Reloaded {}", self.path.display());
        Ok(())
    }

    pub(super) async fn apply(self: &Rc<Self>, settings: Settings) -> Result<()> {
        let mut doors = Vec::new();
        for (index, frontend) in settings.frontends.iter().enumerate() {
            check_access(frontend)?;
            let tls = frontend.tls.as_ref().map(TlsAcceptor::new).transpose()?;
            for listen in &frontend.listen {
                let is_new =
                    doors.iter().all(|door: &Door| door.listen.endpoint != listen.endpoint);
                ensure!(is_new, "{} is listened on twice", listen.endpoint);
                let (listener, id) = self.bind(listen, frontend.backlog)?;
                let tls = tls.clone().filter(|_| listen.is_tls);
                doors.push(Door { listen: listen.clone(), listener, id, site: index, tls });
            }
        }
        let mut watchers = BTreeMap::new();
        for (name, backend) in settings.backends {
            watchers.insert(name.clone(), Watcher::new(backend, self.watcher(&name).as_deref())?);
        }
        join_all(watchers.values().map(|watcher| watcher.discover(&self.worker))).await;

        watchers.values().for_each(|watcher| watcher.start(self));
        *self.watchers.borrow_mut() = watchers;
        let names = Vec::from_iter(settings.frontends.iter().map(|it| it.name.clone()));
        for site in self.sites.borrow_mut().iter_mut() {
            site.take_if(|site| !names.contains(&site.settings.name));
        }
        let numbers =
            Vec::from_iter(settings.frontends.into_iter().map(|it| self.set_frontend(it)));
        doors.iter_mut().for_each(|door| door.site = numbers[door.site]);
        for old in self.doors.replace(doors) {
            if let Some(id) =
                old.id.filter(|_| self.doors.borrow().iter().all(|new| new.id != old.id))
            {
                self.worker.core().reactor.unlisten(id);
            }
        }
        self.publish();
        self.worker.shared.tell_workers(|| Mail::UsersChanged);
        Ok(())
    }

    fn bind(&self, listen: &Listen, backlog: u32) -> Result<(Listener, Option<ListenerId>)> {
        if let Some(door) =
            self.doors.borrow().iter().find(|it| it.listen.endpoint == listen.endpoint)
        {
            return Ok((door.listener.clone(), door.id));
        }
        let bind = || match &listen.endpoint {
            Endpoint::Unix(path) => Ok(Listener::unix(path, listen.mode, backlog)?),
            Endpoint::Tcp { host, port } => {
                let address =
                    (host.as_str(), *port).to_socket_addrs()?.min_by_key(|it| it.is_ipv6());
                anyhow::Ok(Listener::tcp(address.context("the host has no address")?, backlog)?)
            }
        };
        Ok((bind().with_context(|| format!("cannot listen on {}", listen.endpoint))?, None))
    }

    pub(super) fn open_doors(&self) {
        for door in self.doors.borrow_mut().iter_mut().filter(|door| door.id.is_none()) {
            door.id = Some(self.worker.core().reactor.listen(door.listener.clone()));
            tracing::info!("Ready to accept connections on {}", door.listener.local_address());
        }
    }

    /// Returns the site's number.
    fn set_frontend(&self, frontend: Frontend) -> usize {
        let (settings, mut sites) = (Arc::new(frontend), self.sites.borrow_mut());
        let has_name = |site: &Option<SiteParts>| {
            site.as_ref().is_some_and(|it| it.settings.name == settings.name)
        };
        let known = sites.iter().position(has_name);
        let number = known.unwrap_or(sites.len());
        sites.extend(known.is_none().then_some(None));
        let site = sites[number].get_or_insert_with(|| SiteParts {
            settings: settings.clone(),
            accounts: Arc::default(),
            table: Arc::new(settings.table.clone()),
        });
        site.settings = settings.clone();
        if let Err(error) = set_users(&mut site.accounts.users.write(), &settings) {
            tracing::warn!("The users changed while they were being loaded: {error:#}");
        }
        let has_changed = *site.table != settings.table;
        drop(sites);
        // With etcd, the file's routes only start the table off.
        if has_changed && self.etcd.is_none() {
            self.set_table(number, settings.table.clone());
            self.revision.set(self.revision.get() + i64::from(number == MAIN_SITE));
        }
        number
    }
}

/// The proxy lends its clients its own login, so an open door to it is one to every server.
pub fn check_access(frontend: &Frontend) -> Result<()> {
    let mut users = Users::default();
    set_users(&mut users, frontend)?;
    if !(frontend.is_protected && users.default_user().is_open()) {
        return Ok(());
    }
    let asks_for_certificates = frontend.tls.as_ref().is_some_and(|tls| tls.ca_cert_file.is_some());
    for listen in frontend.listen.iter().filter(|listen| !(listen.is_tls && asks_for_certificates))
    {
        let Endpoint::Tcp { host, port } = &listen.endpoint else { continue };
        let addresses = (host.as_str(), *port).to_socket_addrs();
        ensure!(
            addresses.into_iter().flatten().all(|it| it.ip().to_canonical().is_loopback()),
            "anyone who reaches {} would be served without a password. Set `password`, or on a \
             network that you trust, `protected_mode = false`",
            listen.endpoint
        );
    }
    Ok(())
}

fn set_users(users: &mut Users, frontend: &Frontend) -> Result<()> {
    if let Some(path) = &frontend.acl_file {
        return Ok(users.load_file(path)?);
    }
    let is_named = |name: &[u8]| frontend.users.iter().any(|words| words[0].as_bytes() == name);
    let dropped = Vec::from_iter(users.iter().filter(|user| !is_named(user.name())).cloned());
    users.delete(&Vec::from_iter(dropped.iter().map(|user| user.name())))?;
    for words in &frontend.users {
        let rules = [&["reset".to_owned()], &words[1..]].concat();
        users
            .set(words[0].as_bytes(), &rules)
            .with_context(|| format!("in user {:?}", words[0]))?;
    }
    Ok(())
}
