//! SCRIPT DEBUG. A debugged script runs on a thread and in a Lua state of its own, so no worker
//! waits for a person. The connection stays with its worker, which passes on what each side says.

mod link;
mod scratch;
mod session;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use commands::{Args, CommandError, Outcome};
pub use link::Link;
use resp::Reply;

use self::session::Session;
use super::Access;
use crate::connection::{Connection, Modes, State};
use crate::dispatch::{Call, Context};
use crate::shared::Shared;

const MAX_SESSIONS: usize = 8;

pub const NEEDS_SOURCE: CommandError =
    CommandError::fixed("ERR Please use EVAL instead of EVALSHA for debugging");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// YES: the script works on copies, which are then thrown away.
    Scratch,
    /// SYNC: it works on the data, and holds its locks while it stands still.
    Sync,
}

pub fn choose_mode(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    if !reply.output.is_empty() {
        return Err(CommandError::fixed("ERR SCRIPT DEBUG must be called outside a pipeline"));
    }
    call.conn.debug_mode = match args.keyword().as_deref() {
        Some(b"YES") => Some(Mode::Scratch),
        Some(b"SYNC") => Some(Mode::Sync),
        Some(b"NO") => None,
        _ => return Err(CommandError::fixed("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    };
    Ok(reply.ok())
}

/// Hands an EVAL to a new session, which has the connection from now until it closes.
#[cold]
pub(super) fn begin(
    call: &mut Call,
    mode: Mode,
    access: Access,
    args: Args,
    reply: &mut Reply,
) -> Outcome {
    if call.context != Context::Alone {
        return Err(CommandError::fixed("ERR A script cannot be debugged inside a transaction"));
    }
    let place = Place::take(&call.worker.shared)?;
    let (link, remote) = link::open(call.worker.shared.clone(), call.conn.client.clone());
    let request = args.all().iter().map(|arg| arg.to_vec()).collect();
    let session =
        Session { mode, access, request, remote, is_out_of_memory: call.is_out_of_memory };
    let Connection { protocol, database, touches, reads_replicas, .. } = *call.conn;
    let client = call.conn.client.clone();
    let work = move || {
        // The real connection cannot leave its worker.
        let mut stand_in = Connection::new(client);
        (stand_in.id, stand_in.modes) = (net::ConnId::NONE, Modes::empty());
        (stand_in.protocol, stand_in.database) = (protocol, database);
        (stand_in.touches, stand_in.reads_replicas) = (touches, reads_replicas);
        session.run(&mut stand_in, place);
    };
    let builder = thread::Builder::new().name("debugger".into()).stack_size(crate::STACK_BYTES);
    builder.spawn(work).map_err(cannot_start)?;
    call.conn.state = State::Debugging(Box::new(link));
    Ok(reply.later())
}

fn cannot_start(error: std::io::Error) -> CommandError {
    CommandError::new(format!("ERR Cannot start the debugger: {error}"))
}

/// One of the [`MAX_SESSIONS`].
struct Place(Arc<Shared>);

impl Place {
    fn take(shared: &Arc<Shared>) -> Result<Self, CommandError> {
        let place = Self(shared.clone());
        if shared.scripting.debug_sessions.fetch_add(1, Relaxed) >= MAX_SESSIONS {
            let message = format!("ERR {MAX_SESSIONS} scripts are being debugged already");
            return Err(CommandError::new(message));
        }
        Ok(place)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.scripting.debug_sessions.fetch_sub(1, Relaxed);
    }
}
