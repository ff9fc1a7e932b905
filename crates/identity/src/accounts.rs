//! The ACL command.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use acl::{AclError, Log, User, Users};
use resp::{Replied, Reply, parse_i64};
use spec::{Categories, CommandId};

use crate::{Refusal, Words, is, quoting};

const DEFAULT_LOG_COUNT: i64 = 10;
const DEFAULT_PASSWORD_BITS: i64 = 256;
const NO_FILE: &str = "ERR This Redis instance is not configured to use an ACL file. You may want \
    to specify users via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you \
    have a Redis configuration file set) in order to store users in the Redis configuration.";
const NOT_SAVED: &str = "ERR There was an error trying to save the ACLs. Please check the server \
    logs for more information";

/// A role's users, as the client that is being answered reaches them.
pub trait Accounts {
    fn caller(&self) -> Arc<User>;
    fn users(&self) -> impl Deref<Target = Users>;
    /// Also sees to the connections that the change concerns.
    fn change_users<R>(
        &mut self,
        change: impl FnOnce(&mut Users) -> Result<R, AclError>,
    ) -> Result<R, AclError>;
    fn refusals(&mut self) -> impl DerefMut<Target = Log>;
    fn file(&self) -> Option<PathBuf>;
    fn has_command(&self, id: CommandId) -> bool;
    fn unix_millis(&self) -> u64;
}

/// Runs any subcommand but HELP. `request` starts with ACL, and its arity has been checked.
pub fn acl_command(
    accounts: &mut impl Accounts,
    request: Words,
    reply: &mut Reply,
) -> Result<Replied, Refusal> {
    let refusal = |error: AclError| error.to_string().into_bytes();
    let integer = |word| parse_i64(word).ok_or("ERR value is not an integer or out of range");
    Ok(match (&request[1].to_ascii_lowercase()[..], &request[2..]) {
        (b"whoami", _) => reply.bulk(accounts.caller().name()),
        (b"users", _) => reply.bulks(accounts.users().iter().map(|user| user.name())),
        (b"list", _) => reply.bulks(accounts.users().iter().map(|user| user.line())),
        (b"getuser", [name]) => match accounts.users().get(name) {
            Some(user) => user.write(reply),
            None => reply.null(),
        },
        (b"setuser", [name, rules @ ..]) => {
            accounts.change_users(|users| users.set(name, rules)).map_err(refusal)?;
            reply.ok()
        }
        (b"deluser", names) => {
            reply.count(accounts.change_users(|users| users.delete(names)).map_err(refusal)?)
        }
        (b"load", _) => {
            let path = accounts.file().ok_or(NO_FILE)?;
            accounts.change_users(|users| users.load_file(&path)).map_err(refusal)?;
            reply.ok()
        }
        (b"save", _) => save(accounts).map(|()| reply.ok())?,
        (b"dryrun", [name, tried @ ..]) => {
            let verdict = accounts.users().dry_run(name, tried, |id| accounts.has_command(id));
            match verdict.map_err(refusal)? {
                Some(explanation) => reply.bulk(explanation),
                None => reply.ok(),
            }
        }
        (b"genpass", bits @ ([] | [_])) => {
            let bits = bits.first().map_or(Ok(DEFAULT_PASSWORD_BITS), |bits| integer(bits))?;
            reply.bulk(acl::generate_password(bits).map_err(refusal)?)
        }
        (b"cat", []) => reply.bulks(Vec::from_iter(Categories::all().names())),
        (b"cat", [name]) => {
            let unknown = || quoting("ERR Unknown category", &name[..name.len().min(128)]);
            let category = Categories::named(name).ok_or_else(unknown)?;
            let members = spec::all().filter(|id| id.command().categories.contains(category));
            let members = members.filter(|id| accounts.has_command(*id));
            reply.bulks(Vec::from_iter(members.map(|id| id.command().name)))
        }
        (b"log", [word]) if is(word, "reset") => {
            accounts.refusals().clear();
            reply.ok()
        }
        (b"log", count @ ([] | [_])) => {
            let count = count.first().map_or(Ok(DEFAULT_LOG_COUNT), |count| integer(count))?;
            let now = accounts.unix_millis();
            accounts.refusals().write(count.try_into().unwrap_or(0), now, reply)
        }
        _ => {
            let start = "ERR unknown subcommand or wrong number of arguments for";
            let advice = [b". Try ", &request[0].to_ascii_uppercase()[..], b" HELP."].concat();
            return Err([quoting(start, request[1]), advice].concat());
        }
    })
}

fn save(accounts: &impl Accounts) -> Result<(), Refusal> {
    // With this, the later of two saves has the later users.
    static SAVING: Mutex<()> = Mutex::new(());
    let (path, _turn) = (accounts.file().ok_or(NO_FILE)?, SAVING.lock());
    let text = accounts.users().file_text();
    config::replace_file(&path, &text).map_err(|error| {
        tracing::warn!("Cannot save the users to {}: {error}", path.display());
        NOT_SAVED.into()
    })
}
