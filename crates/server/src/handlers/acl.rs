//! The ACL command.

use std::path::{Path, PathBuf};

use ::acl::{AclError, Log, Users};
use commands::{Args, CommandError, Outcome};
use resp::Reply;
use spec::{Categories, CommandId};

use crate::connection::State;
use crate::dispatch::{Binding, Call, bind};

pub const HANDLERS: &[Binding] = &[
    bind("acl|cat", cat),
    bind("acl|deluser", deluser),
    bind("acl|dryrun", dryrun),
    bind("acl|genpass", |_, args, reply| new_password(args, reply)),
    bind("acl|getuser", getuser),
    bind("acl|list", list),
    bind("acl|load", load),
    bind("acl|log", log),
    bind("acl|save", save),
    bind("acl|setuser", setuser),
    bind("acl|users", users),
    bind("acl|whoami", whoami),
];

pub const NO_FILE: CommandError = CommandError::fixed(
    "ERR This Redis instance is not configured to use an ACL file. You may want to specify users \
     via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis \
     configuration file set) in order to store users in the Redis configuration.",
);
const NOT_SAVED: CommandError = CommandError::fixed(
    "ERR There was an error trying to save the ACLs. Please check the server logs for more \
     information",
);

fn refusal(error: AclError) -> CommandError {
    CommandError::new(error.to_string())
}

/// If the change is to the caller's own cost, its connection closes after the reply.
fn change<R>(
    call: &mut Call,
    change: impl FnOnce(&mut Users) -> Result<R, AclError>,
) -> Result<R, CommandError> {
    let result = call.shared().change_users(change).map_err(refusal)?;
    if !call.conn.refresh_user(&call.worker.shared) {
        call.conn.state = State::Closing;
    }
    Ok(result)
}

fn setuser(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let name = args.bytes()?;
    change(call, |users| users.set(name, args.rest()))?;
    Ok(reply.ok())
}

fn deluser(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.count(change(call, |users| users.delete(args.rest()))?))
}

fn getuser(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(match call.shared().users.read().get(args.bytes()?) {
        Some(user) => user.write(reply),
        None => reply.null(),
    })
}

fn list(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.bulks(call.shared().users.read().iter().map(|user| user.line())))
}

fn users(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.bulks(call.shared().users.read().iter().map(|user| user.name())))
}

fn whoami(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.bulk(call.conn.user.name()))
}

fn file(call: &mut Call) -> Result<PathBuf, CommandError> {
    call.db().config().aclfile.clone().ok_or(NO_FILE)
}

fn load(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let path = file(call)?;
    change(call, |users| users.load_file(&path))?;
    Ok(reply.ok())
}

fn save(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let path = file(call)?;
    // This lock admits readers but no change, so the later of two saves has the later users.
    let users = call.shared().users.upgradable_read();
    save_to(&path, &users).map(|()| reply.ok())
}

pub fn save_to(path: &Path, users: &Users) -> Result<(), CommandError> {
    config::replace_file(path, &users.file_text()).map_err(|error| {
        tracing::warn!("Cannot save the users to {}: {error}", path.display());
        NOT_SAVED
    })
}

fn dryrun(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let (name, shared) = (args.bytes()?, call.shared());
    let exists = |id| shared.routes.is_implemented(id);
    Ok(match shared.users.read().dry_run(name, args.rest(), exists).map_err(refusal)? {
        Some(explanation) => reply.bulk(explanation),
        None => reply.ok(),
    })
}

/// The argument of a subcommand that takes one or none.
fn at_most_one<'a>(args: Args<'a>) -> Result<Option<&'a [u8]>, CommandError> {
    match args.rest() {
        [_, _, ..] => Err(CommandError::subcommand_syntax(args.all())),
        rest => Ok(rest.first().copied()),
    }
}

fn cat(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    categories(args, |id| call.shared().routes.is_implemented(id), reply)
}

pub fn categories(args: Args, exists: impl Fn(CommandId) -> bool, reply: &mut Reply) -> Outcome {
    let Some(name) = at_most_one(args)? else {
        return Ok(reply.bulks(Vec::from_iter(Categories::all().names())));
    };
    let category = Categories::named(name).ok_or_else(|| {
        CommandError::new([b"ERR Unknown category '", &name[..name.len().min(128)], b"'"].concat())
    })?;
    let members = spec::all()
        .filter(|id| id.command().categories.contains(category))
        .filter(|id| exists(*id));
    Ok(reply.bulks(Vec::from_iter(members.map(|id| id.command().name))))
}

pub fn new_password(mut args: Args, reply: &mut Reply) -> Outcome {
    let bits = if at_most_one(args)?.is_some() { args.parse()? } else { 256 };
    Ok(reply.bulk(::acl::generate_password(bits).map_err(refusal)?))
}

fn log(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let now = call.db().now().cast_unsigned();
    show_log(&mut call.shared().acl_log.lock(), now, args, reply)
}

pub fn show_log(log: &mut Log, now_ms: u64, mut args: Args, reply: &mut Reply) -> Outcome {
    let count = match at_most_one(args)? {
        None => 10,
        Some(_) if args.eat("reset") => {
            log.clear();
            return Ok(reply.ok());
        }
        Some(_) => args.parse::<i64>()?.try_into().unwrap_or(0),
    };
    Ok(log.write(count, now_ms, reply))
}
