//! Loads a running server's files again, for DEBUG RELOAD and DEBUG LOADAOF.

use std::sync::Arc;

use keyspace::{Db, Flush, Hooks};

use super::load::{Expired, LoadError};
use super::saver::Job;
use super::startup::Source;
use crate::shared::Shared;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reload {
    Rdb { saves: bool, flushes: bool },
    Aof,
}

#[derive(Debug, thiserror::Error)]
pub enum ReloadError {
    #[error("the data could not be saved first")]
    Unsaved,
    #[error("there is no complete AOF")]
    NoAof,
    #[error(transparent)]
    Load(#[from] LoadError),
}

/// `db` holds the token, and lets it go. Meanwhile other clients are answered with LOADING.
pub fn reload(shared: &Arc<Shared>, db: &mut Db, how: Reload) -> Result<(), ReloadError> {
    db.stop_the_world();
    shared.begin_loading(0);
    shared.settle(db);
    let outcome = replace_data(shared, how);
    shared.end_loading();
    outcome
}

fn replace_data(shared: &Arc<Shared>, how: Reload) -> Result<(), ReloadError> {
    let (config, persistence) = (shared.keyspace.config(), &shared.persistence);
    if matches!(how, Reload::Rdb { saves: true, .. }) && !shared.do_now(Job::Save) {
        return Err(ReloadError::Unsaved);
    }
    // Holding this keeps a rewrite from taking half-loaded data for the AOF's base.
    let files = persistence.aof_files.lock();
    let source = match (how, &*files) {
        (Reload::Rdb { .. }, _) => Source::Rdb(config.dir.join(&config.dbfilename)),
        (Reload::Aof, Some(files)) if !config.appendonly || persistence.journal.is_whole() => {
            if !shared.sync_journal() {
                return Err(ReloadError::Unsaved);
            }
            Source::Aof(files.paths())
        }
        (Reload::Aof, _) => return Err(ReloadError::NoAof),
    };
    // A missing file is noticed here, while the data is still there.
    let sizes = source.sizes(persistence).map_err(LoadError::from)?;
    if sizes.is_empty() {
        return Err(ReloadError::NoAof);
    }
    if !matches!(how, Reload::Rdb { flushes: false, .. }) {
        empty(shared);
    }
    shared.begin_loading(sizes.iter().sum());
    // On a replica, it is for the primary's stream to delete what has expired.
    let is_replica = shared.keyspace.hooks().contains(Hooks::REPLICA);
    source.load(shared, &sizes, if is_replica { Expired::Keep } else { Expired::Drop })?;
    Ok(())
}

/// No command runs on this `Db`, so nothing reaches the log.
fn empty(shared: &Shared) {
    let mut db = Db::new(shared.keyspace.clone());
    db.wait_to_roam();
    db.flush(true, Flush::Sync);
    shared.scripting.change(|engine| engine.libraries.flush());
    shared.invalidate_all();
    shared.settle(&mut db);
}
