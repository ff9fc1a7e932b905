//! SHUTDOWN, and what signals share with it.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use commands::{Args, CommandError, Outcome};
use config::ShutdownFlags;
use keyspace::Db;
use parking_lot::Mutex;
use resp::Reply;

use crate::connection::State;
use crate::dispatch::{Binding, Call, bind};
use crate::shared::{Gates, Shared};

pub const HANDLERS: &[Binding] = &[bind("shutdown", shutdown)];

#[derive(Default)]
pub struct Shutdown {
    /// One waits for replicas, and can still be aborted.
    is_waiting: Mutex<bool>,
}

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
        let aborted = std::mem::take(&mut *call.shared().shutdown.is_waiting.lock());
        return if aborted {
            Ok(reply.ok())
        } else {
            Err(CommandError::fixed("ERR No shutdown in progress."))
        };
    }
    tracing::warn!("Client {} asked for a shutdown", call.conn.client.peer);
    // This worker may be the one that feeds the replicas, so another thread waits for them.
    let is_busy = call.shared().gates().contains(Gates::BUSY);
    if call.shared().replication.replica_count() > 0 && !flags.now && !is_busy {
        let client = call.conn.client.clone();
        call.conn.state = State::Paused;
        call.shared().blocked_clients.fetch_add(1, SeqCst);
        call.shared().in_background(move |shared| {
            let Err(CommandError::Refused(message)) = shared.shut_down(flags) else { return };
            shared.visit(&client, move |worker, conn| {
                let mut reply = Reply::new(conn.protocol);
                Call::new(worker, conn).refuse(&message, &mut reply);
                worker.abandon_wait(conn);
                worker.answer_late(conn, reply);
            });
        });
        return Ok(reply.later());
    }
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
            let (config, is_waiting) = (self.keyspace.config(), &self.shutdown.is_waiting);
            *is_waiting.lock() = true;
            let patience =
                Duration::from_secs(if flags.now { 0 } else { config.shutdown_timeout.into() });
            self.drain_replicas(patience, || !*is_waiting.lock());
            let is_aborted = !std::mem::take(&mut *is_waiting.lock());
            let is_saved = !is_aborted && self.save_for_shutdown(flags);
            if is_aborted || !is_saved && !flags.force {
                let why = if is_aborted {
                    "the shutdown was aborted"
                } else {
                    "its data could not be saved"
                };
                tracing::warn!("The server goes on, since {why}");
                self.resume_replication();
                self.unpause_by(i64::MAX);
                return Err(CommandError::fixed("ERR Errors trying to SHUTDOWN. Check logs."));
            }
            let keeps_data =
                config.appendonly || flags.save || !flags.nosave && !config.save.is_empty();
            self.end_replication(is_saved && keeps_data);
        }
        self.stop();
        Ok(())
    }
}
