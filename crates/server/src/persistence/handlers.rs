//! SAVE, BGSAVE, BGREWRITEAOF and LASTSAVE.

use commands::{Args, CommandError, Outcome};
use resp::Reply;

use super::saver::Job;
use crate::dispatch::{Binding, Call, Context, Locking, bind};

pub const HANDLERS: &[Binding] = &[
    bind("bgrewriteaof", bgrewriteaof),
    bind("bgsave", bgsave).locking(Locking::Roam),
    bind("lastsave", |call, _, reply| {
        Ok(reply.integer(call.shared().persistence.saver.state.lock().saved_at / 1000))
    }),
    bind("save", save).locking(Locking::Roam),
];

const SAVING: CommandError = CommandError::fixed("ERR Background save already in progress");

fn is_doing(call: &Call, job: Job) -> bool {
    call.shared().persistence.saver.state.lock().is_doing(job)
}

/// Only this worker's connections wait for it.
fn save(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    if is_doing(call, Job::Save) {
        return Err(SAVING);
    }
    match call.save_here() {
        Some(true) => Ok(reply.ok()),
        Some(false) => Err(CommandError::fixed("ERR")),
        None if call.context == Context::Alone => Err(CommandError::Retry),
        None => Err(SAVING),
    }
}

impl Call<'_> {
    /// Saves on this thread, letting go of the token. Nothing if it cannot begin now.
    fn save_here(&mut self) -> Option<bool> {
        let worker = &mut *self.worker;
        let dump = (self.context == Context::Alone)
            .then(|| worker.shared.begin_save(&mut worker.db))??;
        worker.shared.settle(&mut worker.db);
        Some(worker.shared.finish_save(dump))
    }

    /// With save points, what FLUSHALL removed must not come back at the next start.
    pub fn save_after_flush(&mut self, args: &[&[u8]]) {
        if !self.db().config().save.is_empty() && !self.db().is_replaying() {
            self.db().log(args);
            if self.save_here().is_none() {
                self.shared().persistence.saver.schedule(Job::Save);
            }
        }
    }
}

fn bgsave(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let (option, worker) = (args.keyword(), &mut *call.worker);
    args.finish()?;
    let saver = &worker.shared.persistence.saver;
    let may_wait = match option.as_deref() {
        None => call.context != Context::Alone,
        Some(b"SCHEDULE") => true,
        Some(b"CANCEL") if saver.cancel(Job::Save) => {
            return Ok(reply.simple("Background saving cancelled"));
        }
        Some(b"CANCEL") => {
            return Err(CommandError::fixed(
                "ERR Background saving is currently not in progress or scheduled",
            ));
        }
        Some(_) => return Err(CommandError::SYNTAX),
    };
    if saver.state.lock().is_doing(Job::Save) {
        return Err(SAVING);
    }
    // In a transaction, the instant must not fall between two of its commands.
    let may_begin = call.context == Context::Alone && !saver.state.lock().is_rewriting();
    match may_begin.then(|| worker.shared.begin_save(&mut worker.db)).flatten() {
        Some(dump) => {
            worker.shared.save_in_background(dump);
            Ok(reply.simple("Background saving started"))
        }
        None if may_wait => {
            saver.schedule(Job::Save);
            Ok(reply.simple("Background saving scheduled"))
        }
        None => Err(CommandError::fixed(
            "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE \
             in order to schedule a BGSAVE whenever possible.",
        )),
    }
}

fn bgrewriteaof(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let saver = &call.shared().persistence.saver;
    if saver.state.lock().is_rewriting() {
        return Err(CommandError::fixed(
            "ERR Background append only file rewriting already in progress",
        ));
    }
    let waits = saver.is_running() || call.context != Context::Alone;
    saver.schedule(Job::Rewrite);
    Ok(reply.simple(match waits {
        true => "Background append only file rewriting scheduled",
        false => "Background append only file rewriting started",
    }))
}
