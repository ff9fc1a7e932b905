//! What a server loads when it starts.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use keyspace::Db;
use storage::{AofFiles, FileError, OnFile, with_suffix};

use super::Persistence;
use super::load::{Expired, LoadError};
use super::saver::Job;
use crate::replay::Replayer;
use crate::replication::Resumption;
use crate::shared::Shared;

pub(super) enum Source {
    Nothing,
    Rdb(PathBuf),
    /// The one file of Redis 6 and earlier.
    SingleAof(PathBuf),
    Aof(Vec<PathBuf>),
}

/// Claims the files and closes the gate. The returned work loads them, and opens it again.
pub fn start(
    shared: &Arc<Shared>,
) -> Result<impl FnOnce() -> Result<(), LoadError> + use<>, LoadError> {
    let (config, persistence) = (shared.keyspace.config(), &shared.persistence);
    if !config.save.is_empty() {
        match persistence.claim_rdb(&config) {
            Err(error) if error.source.kind() == ErrorKind::WouldBlock => return Err(error.into()),
            Err(error) => tracing::warn!("Saving will fail: {error}"),
            Ok(_) => {}
        }
    }
    let files = config.appendonly.then(|| persistence.open_aof_files(&config)).transpose()?;
    let exists = |path: &PathBuf| persistence.disk.exists(path).on("look for", path);
    let (single, rdb) =
        (config.dir.join(&config.appendfilename), config.dir.join(&config.dbfilename));
    let source = match files.as_ref().map(AofFiles::paths) {
        Some(paths) if !paths.is_empty() => Source::Aof(paths),
        Some(_) if exists(&single)? => Source::SingleAof(single),
        _ if exists(&rdb)? => Source::Rdb(rdb),
        _ => Source::Nothing,
    };
    let sizes = source.sizes(persistence)?;
    *persistence.aof_files.lock() = files;
    shared.begin_loading(sizes.iter().sum());

    let shared = shared.clone();
    Ok(move || {
        let resumption = match &source {
            Source::Rdb(path) => shared
                .peek_fields(path)
                .and_then(|fields| Resumption::from_fields(&fields, &config)),
            _ => None,
        };
        // Where a stream goes on, it must be the stream that deletes expired keys.
        source.load(
            &shared,
            &sizes,
            if resumption.is_some() { Expired::Keep } else { Expired::Drop },
        )?;
        shared.boot_replication(
            resumption,
            matches!(source, Source::Rdb(_)),
            matches!(source, Source::Aof(_)).then(|| sizes.iter().sum()),
        )?;
        if config.appendonly {
            resume_aof(&shared, &source, &sizes)?;
        }
        shared.persistence.saver.state.lock().saved_changes =
            shared.keyspace.total(|counters| &counters.changes);
        shared.release_replication();
        shared.slots_loaded().on("read the handovers in", &config.dir)?;
        shared.cluster.iter().for_each(|bus| bus.note_loaded());
        shared.end_loading();
        Ok(())
    })
}

impl Source {
    fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Nothing => &[],
            Self::Rdb(path) | Self::SingleAof(path) => std::slice::from_ref(path),
            Self::Aof(paths) => paths,
        }
    }

    pub(super) fn sizes(&self, persistence: &Persistence) -> Result<Vec<u64>, FileError> {
        let size = |path: &PathBuf| {
            persistence.disk.open(path, false).and_then(|file| file.size()).on("open", path)
        };
        self.paths().iter().map(size).collect()
    }

    pub(super) fn load(
        &self,
        shared: &Arc<Shared>,
        sizes: &[u64],
        expired: Expired,
    ) -> Result<(), LoadError> {
        let Some(first) = self.paths().first() else { return Ok(()) };
        let started = std::time::Instant::now();
        if let Self::Rdb(path) = self {
            shared.load_rdb_file(path, expired)?;
        } else {
            let mut replayer = Replayer::new(shared).on("replay", first)?;
            replayer.mute_effects();
            for (at, path) in self.paths().iter().enumerate() {
                shared.load_aof_file(
                    &mut replayer,
                    path,
                    sizes[at + 1..].iter().all(|size| *size == 0),
                )?;
            }
        }
        tracing::info!(
            "DB loaded from {} in {:.3} seconds",
            first.display(),
            started.elapsed().as_secs_f64()
        );
        Ok(())
    }
}

/// Goes on appending to the AOF that was loaded, or else makes one of what was.
fn resume_aof(shared: &Shared, source: &Source, sizes: &[u64]) -> Result<(), LoadError> {
    let (persistence, config) = (&shared.persistence, shared.keyspace.config());
    let last = persistence.aof_files.lock().as_ref().and_then(AofFiles::last_increment);
    let Some(path) = last else {
        if !shared.do_now(Job::Rewrite) {
            let problem = "the AOF could not be created; the log says why".into();
            return Err(LoadError::Contents {
                path: config.dir.join(&config.appenddirname),
                problem,
            });
        }
        if let Source::SingleAof(path) = source {
            persistence.disk.rename(path, &with_suffix(path, ".old")).on("rename", path)?;
        }
        return Ok(());
    };
    // What a killed process wrote may not be on the disk yet, and later writes will rest on it.
    for path in source.paths() {
        persistence.disk.open(path, false).and_then(|file| file.sync()).on("sync", path)?;
    }
    let file = persistence.disk.open(&path, true).on("open", &path)?;
    let size = file.size().on("measure", &path)?;
    let mut db = Db::new(shared.keyspace.clone());
    db.wait_to_roam();
    db.stop_the_world();
    shared.switch_journal(&mut persistence.journal.writer.lock(), Some((file, size)), true);
    db.unlock();
    let total = sizes[..sizes.len() - 1].iter().sum::<u64>() + size;
    persistence.journal.size.store(total, SeqCst);
    persistence.saver.state.lock().aof_base_size = total;
    Ok(())
}
