//! SHUTDOWN, and what signals share with it.

use commands::{Args, CommandError, Outcome};
use config::ShutdownFlags;
use keyspace::Db;
use resp::Reply;

use crate::connection::State;
use crate::dispatch::{Binding, Call, bind};
use crate::shared::{Gates, Shared};

pub const HANDLERS: &[Binding] = &[bind("shutdown", shutdown)];

fn shutdown(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let (mut flags, mut aborts) = (ShutdownFlags::default(), false);
    while let Some(keyword) = args.keyword() {
        match &*keyword {
            b"SAVE" => flags.save = true,
            b"NOSAVE" => flags.nosave = true,
            b"NOW" => flags.now = true,
            b"FORCE" => flags.force = true,
            b"ABORT" => aborts = true,
            _ => return Err(CommandError::SYNTAX),
        }
    }
    if (flags.save && flags.nosave) || (aborts && flags != ShutdownFlags::default()) {
        return Err(CommandError::SYNTAX);
    }
    if aborts {
        // Only waiting for replicas leaves a shutdown in progress.
        return Err(CommandError::fixed("ERR No shutdown in progress."));
    }
    tracing::warn!("Client {} asked for a shutdown", call.conn.client.peer);
    call.shared().shut_down(flags)?;
    call.conn.state = State::Closing;
    Ok(reply.later())
}

impl Shared {
    /// Stops the server, unless data would be lost that `flags` ask to keep.
    pub fn shut_down(&self, flags: ShutdownFlags) -> Result<(), CommandError> {
        // A busy script has the token, and has to be abandoned.
        if !(flags.nosave && self.gates().contains(Gates::BUSY)) {
            let mut db = Db::new(self.keyspace.clone());
            db.wait_to_roam();
            self.pause(&db, i64::MAX, false);
            db.unlock();
            if !self.save_for_shutdown(flags) && !flags.force {
                tracing::warn!("The server goes on, since its data could not be saved");
                self.unpause_by(i64::MAX);
                return Err(CommandError::fixed("ERR Errors trying to SHUTDOWN. Check logs."));
            }
        }
        self.stop();
        Ok(())
    }
}
