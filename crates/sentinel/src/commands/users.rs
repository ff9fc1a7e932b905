//! AUTH and ACL.

use std::time::{SystemTime, UNIX_EPOCH};

use acl::{AclError, Context, DEFAULT_USER, Reason, Refusal, Users};
use commands::{Args, CommandError, Outcome};
use resp::Reply;
use server::role::{NO_PASSWORD_SET, WRONG_PASSWORD, acl_command};

use super::{Handlers, error, exists};
use crate::clients::Client;
use crate::driver::Driver;

pub const HANDLERS: Handlers = &[
    ("auth", auth),
    ("acl|cat", |_, _, args, reply| acl_command::categories(args, exists, reply)),
    ("acl|deluser", |driver, client, args, reply| {
        Ok(reply.count(driver.change_users(client, |users| users.delete(args.rest()))?))
    }),
    ("acl|dryrun", |driver, _, mut args, reply| {
        Ok(match driver.users.dry_run(args.bytes()?, args.rest(), exists).map_err(error)? {
            Some(explanation) => reply.bulk(explanation),
            None => reply.ok(),
        })
    }),
    ("acl|genpass", |_, _, args, reply| acl_command::new_password(args, reply)),
    ("acl|getuser", |driver, _, mut args, reply| {
        Ok(match driver.users.get(args.bytes()?) {
            Some(user) => user.write(reply),
            None => reply.null(),
        })
    }),
    (
        "acl|list",
        |driver, _, _, reply| Ok(reply.bulks(driver.users.iter().map(|user| user.line()))),
    ),
    ("acl|load", |driver, client, _, reply| {
        let path = driver.config.aclfile.clone().ok_or(acl_command::NO_FILE)?;
        driver.change_users(client, |users| users.load_file(&path)).map(|()| reply.ok())
    }),
    ("acl|log", |driver, _, args, reply| {
        acl_command::show_log(&mut driver.acl_log, unix_millis(), args, reply)
    }),
    ("acl|save", |driver, _, _, reply| {
        let path = driver.config.aclfile.as_ref().ok_or(acl_command::NO_FILE)?;
        acl_command::save_to(path, &driver.users).map(|()| reply.ok())
    }),
    ("acl|setuser", |driver, client, mut args, reply| {
        let name = args.bytes()?;
        driver.change_users(client, |users| users.set(name, args.rest())).map(|()| reply.ok())
    }),
    ("acl|users", |driver, _, _, reply| {
        Ok(reply.bulks(driver.users.iter().map(|user| user.name())))
    }),
    ("acl|whoami", |_, client, _, reply| Ok(reply.bulk(client.user.name()))),
];

pub fn unix_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

fn auth(driver: &mut Driver, client: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let (name, password) = match *args.rest() {
        [_] if driver.users.default_user().is_nopass() => return Err(NO_PASSWORD_SET),
        [password] => (DEFAULT_USER, password),
        [name, password] => (name, password),
        _ => return Err(CommandError::SYNTAX),
    };
    driver.log_in(client, args.all()[0], name, password).map(|()| reply.ok())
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
            return Err(WRONG_PASSWORD);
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

    /// Clients take up the change at once, and those that it leaves no right to stay are closed.
    /// The users reach sentinel.conf with its next rewrite.
    fn change_users<R>(
        &mut self,
        caller: &mut Client,
        change: impl FnOnce(&mut Users) -> Result<R, AclError>,
    ) -> Result<R, CommandError> {
        let result = change(&mut self.users).map_err(error)?;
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
        Ok(result)
    }
}
