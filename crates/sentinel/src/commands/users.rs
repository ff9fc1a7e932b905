//! AUTH and ACL.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use acl::{AclError, Context, Log, Reason, Refusal, User, Users};
use commands::{Args, CommandError, Outcome};
use identity::{Accounts, WRONG_PASSWORD};
use resp::Reply;
use spec::CommandId;

use super::{Handlers, exists};
use crate::clients::Client;
use crate::driver::Driver;

pub const HANDLERS: Handlers = &[
    ("auth", auth),
    ("acl|cat", acl),
    ("acl|deluser", acl),
    ("acl|dryrun", acl),
    ("acl|genpass", acl),
    ("acl|getuser", acl),
    ("acl|list", acl),
    ("acl|load", acl),
    ("acl|log", acl),
    ("acl|save", acl),
    ("acl|setuser", acl),
    ("acl|users", acl),
    ("acl|whoami", acl),
];

pub fn unix_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

fn auth(driver: &mut Driver, client: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let credentials = identity::credentials(args.rest(), &driver.users);
    let (name, password) = credentials.map_err(CommandError::new)?;
    driver.log_in(client, args.all()[0], name, password).map(|()| reply.ok())
}

fn acl(driver: &mut Driver, client: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    identity::acl_command(&mut Asker { driver, client }, args.all(), reply)
        .map_err(CommandError::new)
}

struct Asker<'a> {
    driver: &'a mut Driver,
    client: &'a mut Client,
}

impl Accounts for Asker<'_> {
    fn caller(&self) -> Arc<User> {
        self.client.user.clone()
    }

    fn users(&self) -> impl Deref<Target = Users> {
        &self.driver.users
    }

    fn change_users<R>(
        &mut self,
        change: impl FnOnce(&mut Users) -> Result<R, AclError>,
    ) -> Result<R, AclError> {
        change(&mut self.driver.users).inspect(|_| self.driver.follow_users(self.client))
    }

    fn refusals(&mut self) -> impl DerefMut<Target = Log> {
        &mut self.driver.acl_log
    }

    fn file(&self) -> Option<PathBuf> {
        self.driver.config.aclfile.clone()
    }

    fn has_command(&self, id: CommandId) -> bool {
        exists(id)
    }

    fn unix_millis(&self) -> u64 {
        unix_millis()
    }
}

impl Driver {
    pub(super) fn log_in(
        &mut self,
        client: &mut Client,
        command: &[u8],
        name: &[u8],
        password: &[u8],
    ) -> Result<(), CommandError> {
        let Some(user) = self.users.authenticate(name, password) else {
            self.log_refusal(client, Reason::Auth, command, name);
            return Err(CommandError::fixed(WRONG_PASSWORD));
        };
        (client.user, client.is_logged_in) = (user.clone(), true);
        Ok(())
    }

    pub(super) fn log_refusal(
        &mut self,
        client: &Client,
        reason: Reason,
        object: &[u8],
        username: &[u8],
    ) {
        let line = client.describe();
        let refusal = Refusal {
            reason,
            context: Context::TopLevel,
            object,
            username,
            client_info: line.as_bytes(),
        };
        self.acl_log.record(refusal, self.config.acllog_max_len, unix_millis());
    }

    /// Clients take up a change of users at once, and those that it leaves no right to stay are
    /// closed. The users reach sentinel.conf with its next rewrite.
    fn follow_users(&mut self, caller: &mut Client) {
        for client in self.clients.values_mut().chain([caller]) {
            match self.users.latest(&client.user) {
                Some(user) => {
                    let may_keep =
                        client.channels.iter().all(|name| user.may_use_channel(name, false))
                            && client.patterns.iter().all(|name| user.may_use_channel(name, true));
                    client.is_closing |= !may_keep;
                    client.is_logged_in |= user.is_open();
                    client.user = user.clone();
                }
                None => client.is_closing = true,
            }
        }
        self.kill_clients(|_, _, client| client.is_closing);
        if self.config.aclfile.is_none() {
            self.config.users = self.users.iter().map(|user| user.words()).collect();
        }
    }
}
