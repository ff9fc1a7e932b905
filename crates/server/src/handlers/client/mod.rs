//! CLIENT: a connection's own settings. Those subcommands that reach others are in `others`.

mod others;

use commands::{Args, CommandError, Outcome};
use identity::LibraryField;
use resp::Reply;

use crate::connection::Modes;
use crate::dispatch::{Binding, Call, Context, bind};

pub const HANDLERS: &[Binding] = &[
    bind("client|capa", capa),
    bind("client|getname", getname),
    bind("client|id", |call, _, reply| Ok(reply.integer(call.conn.client.id as i64))),
    bind("client|import-source", import_source),
    bind("client|info", info),
    bind("client|kill", others::kill),
    bind("client|list", others::list),
    bind("client|no-evict", no_evict),
    bind("client|no-touch", no_touch),
    bind("client|reply", reply_mode),
    bind("client|setinfo", setinfo),
    bind("client|setname", setname),
    bind("client|unblock", others::unblock),
];

fn setname(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let name = identity::client_name(args.bytes()?).map_err(CommandError::new)?;
    call.worker.shared.name_client(call.conn, name);
    Ok(reply.ok())
}

fn getname(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let profile = call.conn.client.profile.lock();
    Ok(reply.bulk_or_null(Some(&profile.name).filter(|name| !name.is_empty())))
}

fn setinfo(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let info = identity::library_info(args.bytes()?, args.bytes()?);
    let mut profile = call.conn.client.profile.lock();
    match info.map_err(CommandError::new)? {
        (LibraryField::Name, text) => profile.library_name = text,
        (LibraryField::Version, text) => profile.library_version = text,
    }
    Ok(reply.ok())
}

/// Capabilities that the server does not know are ignored, as in Valkey.
fn capa(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let redirects = args.rest().iter().any(|name| name.eq_ignore_ascii_case(b"redirect"));
    call.conn.client.profile.lock().follows_redirects |= redirects;
    Ok(reply.ok())
}

fn info(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let mut line = call.describe_client();
    line.push(b'\n');
    Ok(reply.text(line))
}

impl Call<'_> {
    /// This connection's line of CLIENT LIST, as it is now.
    pub fn describe_client(&mut self) -> Vec<u8> {
        if !self.conn.is_detached() {
            self.worker.publish_status(self.conn);
        }
        self.conn.client.describe(self.worker.db.now())
    }
}

fn switch(mut args: Args) -> Result<bool, CommandError> {
    match args.keyword().as_deref() {
        Some(b"ON") => Ok(true),
        Some(b"OFF") => Ok(false),
        _ => Err(CommandError::SYNTAX),
    }
}

fn import_source(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let on = switch(args);
    if !matches!(on, Ok(false)) && !call.db().config().import_mode {
        return Err(CommandError::fixed("ERR Server is not in import mode"));
    }
    let on = on?;
    call.conn.modes.set(Modes::IMPORT_SOURCE, on);
    // Later commands are admitted one by one, but the rest of a transaction is not.
    if call.context == Context::Transaction {
        call.db().set_import_source(on);
    }
    Ok(reply.ok())
}

fn no_evict(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    call.conn.client.profile.lock().no_evict = switch(args)?;
    Ok(reply.ok())
}

fn no_touch(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    call.conn.touches = !switch(args)?;
    call.worker.db.set_touching(call.conn.touches);
    Ok(reply.ok())
}

fn reply_mode(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let modes = &mut call.conn.modes;
    match args.keyword().as_deref() {
        Some(b"ON") => {
            modes.remove(Modes::REPLY_OFF | Modes::REPLY_SKIP | Modes::SKIPPING);
            return Ok(reply.ok());
        }
        Some(b"OFF") => modes.insert(Modes::REPLY_OFF),
        Some(b"SKIP") if modes.contains(Modes::REPLY_OFF) => {}
        Some(b"SKIP") => modes.insert(Modes::REPLY_SKIP),
        _ => return Err(CommandError::SYNTAX),
    }
    Ok(reply.later())
}
