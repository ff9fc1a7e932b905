//! The server's users: where they come from, and how a change reaches live connections.
//!
//! A connection holds one version of its user, and a change marks that version stale. The next
//! command sees the mark, so enforcement never waits for mail. Mail only closes the connections
//! that may send no further command: subscribers, and those that are blocked or idle.

mod enforce;
mod redact;

use std::sync::Arc;

use acl::{AclError, User, Users};
use config::{AclPubsubDefault, Config};
pub use redact::redact;

use crate::StartError;
use crate::connection::{Connection, Modes};
use crate::pubsub::Topic;
use crate::shared::Shared;
use crate::worker::Worker;

/// Applies `requirepass`, and then the `user` lines or the ACL file.
pub fn load_users(config: &Config) -> Result<Users, StartError> {
    let refuse = |error: AclError| {
        StartError::Config(error.to_string().trim_start_matches("ERR ").to_owned())
    };
    let mut users = Users::default();
    users.all_channels_by_default = config.acl_pubsub_default == AclPubsubDefault::AllChannels;
    users.set_default_password(config.requirepass.as_deref());
    for (name, rules) in config.users.iter().filter_map(|line| line.split_first()) {
        users.define(name, rules).map_err(refuse)?;
    }
    if let Some(path) = &config.aclfile {
        if !config.users.is_empty() {
            let message = "users are defined both by `user` lines and by `aclfile`: keep one";
            return Err(StartError::Config(message.into()));
        }
        users.load_file(path).map_err(refuse)?;
    }
    if config.requirepass.is_some() && users.default_user().is_nopass() {
        tracing::warn!("ACL rules override `requirepass`: the default user needs no password");
    }
    Ok(users)
}

impl Shared {
    /// The only way to change users.
    pub fn change_users<R>(&self, change: impl FnOnce(&mut Users) -> R) -> R {
        let result = change(&mut self.users.write());
        self.ask_all(Worker::review_users);
        result
    }

    /// Follows a CONFIG SET.
    pub fn reconfigure_users(&self, old: &Config, new: &Config) {
        if old.acl_pubsub_default != new.acl_pubsub_default {
            let all_channels = new.acl_pubsub_default == AclPubsubDefault::AllChannels;
            self.change_users(|users| users.all_channels_by_default = all_channels);
        }
        if old.requirepass != new.requirepass {
            self.change_users(|users| users.set_default_password(new.requirepass.as_deref()));
        }
    }

    /// What CONFIG REWRITE writes after `user`: nothing, if the users have a file of their own.
    pub fn user_lines(&self) -> Vec<Vec<Vec<u8>>> {
        if self.keyspace.config().aclfile.is_some() {
            return Vec::new();
        }
        self.users.read().iter().map(|user| user.words()).collect()
    }

    /// `None` if the user was deleted.
    fn latest_user(&self, user: &User) -> Option<Arc<User>> {
        self.users.read().latest(user).cloned()
    }
}

impl Worker {
    fn review_users(&mut self) {
        let stale = self.connections().filter(|conn| conn.user.is_stale());
        for id in Vec::from_iter(stale.map(|conn| conn.id)) {
            self.with_connection(id, |worker, conn| {
                if !conn.refresh_user(&worker.shared) {
                    worker.kill(conn);
                }
            });
        }
    }
}

impl Connection {
    pub fn set_user(&mut self, user: Arc<User>) {
        self.client.profile.lock().user = user.clone();
        self.user = user;
    }

    /// Takes up the latest version of its user, and says whether the connection may stay open.
    pub fn refresh_user(&mut self, shared: &Shared) -> bool {
        if !self.user.is_stale() {
            return true;
        }
        let Some(user) = shared.latest_user(&self.user) else { return false };
        if !self.may_keep_subscriptions(&user) {
            return false;
        }
        // A stranger's user is the default one, which may just have lost its password.
        if user.is_open() {
            self.modes.remove(Modes::STRANGER);
        }
        self.set_user(user);
        true
    }

    fn may_keep_subscriptions(&self, user: &User) -> bool {
        let Some(subscriptions) = &self.subscriptions else { return true };
        [Topic::Channel, Topic::Pattern, Topic::ShardChannel].into_iter().all(|topic| {
            let is_pattern = topic == Topic::Pattern;
            subscriptions.of(topic).iter().all(|name| user.may_use_channel(name, is_pattern))
        })
    }
}
