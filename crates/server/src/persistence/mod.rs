//! RDB and AOF files: saving without a fork, appending, and loading.
//!
//! `dump` writes a snapshot to a file; `saver` decides when, and `rewrite` makes it an AOF's base.
//! `journal` appends the change log to the AOF. `load` reads them all back.

mod dump;
mod handlers;
mod info;
mod journal;
mod load;
mod loaders;
mod reload;
mod replace;
mod rewrite;
mod saver;
mod startup;

use std::path::PathBuf;
use std::sync::Arc;

use commands::CommandError;
use config::Config;
pub use dump::{Dump, Purpose};
pub use handlers::HANDLERS;
pub use info::info;
pub use journal::sync_forever;
pub use load::{Expired, Fields, LoadError, Loaded};
pub use loaders::{load_in_parallel, take_prefetched};
use parking_lot::Mutex;
pub use reload::{Reload, reload};
pub use saver::save_forever;
pub use startup::start;
use storage::{AofFiles, Disk, FileError, FileLock};

use crate::shared::{Gates, Shared};

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("it was cancelled")]
    Cancelled,
}

pub struct Persistence {
    pub disk: Arc<dyn Disk>,
    pub journal: journal::Journal,
    saver: saver::Saver,
    loading: load::Progress,
    /// Claimed when they are first needed. Whoever rewrites the AOF holds this throughout.
    aof_files: Mutex<Option<AofFiles>>,
    rdb_claim: Mutex<Option<(PathBuf, FileLock)>>,
}

impl Persistence {
    pub fn new(disk: Arc<dyn Disk>, now: i64) -> Self {
        Self {
            disk,
            journal: journal::Journal::default(),
            saver: saver::Saver::new(now),
            loading: load::Progress::default(),
            aof_files: Mutex::default(),
            rdb_claim: Mutex::default(),
        }
    }

    /// Makes sure that no other server writes the RDB file, and returns its path.
    fn claim_rdb(&self, config: &Config) -> Result<PathBuf, FileError> {
        let (path, mut claim) = (config.dir.join(&config.dbfilename), self.rdb_claim.lock());
        if claim.as_ref().is_none_or(|(claimed, _)| *claimed != path) {
            *claim = Some((path.clone(), self.disk.claim(&path)?));
        }
        Ok(path)
    }

    fn open_aof_files(&self, config: &Config) -> Result<AofFiles, FileError> {
        let name = config.appendfilename.to_string_lossy();
        AofFiles::open(&self.disk, &config.dir.join(&config.appenddirname), &name)
    }
}

impl Shared {
    /// Why writes are refused, if they are.
    pub fn disk_refusal(&self) -> Option<CommandError> {
        if self.persistence.saver.has_failed() && stops_writes(&self.keyspace.config()) {
            return Some(CommandError::fixed(
                "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to \
                 persist to disk. Commands that may modify the data set are disabled, because this \
                 instance is configured to report errors during writes if RDB snapshotting fails \
                 (stop-writes-on-bgsave-error option). Please check the Redis logs for details \
                 about the RDB error.",
            ));
        }
        let problem = self.persistence.journal.problem()?;
        Some(CommandError::new(format!("MISCONF Errors writing to the AOF file: {problem}")))
    }

    /// To be called whenever [`Shared::disk_refusal`] may have changed.
    pub fn review_disk_gate(&self) {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _guard = ONE_AT_A_TIME.lock();
        self.set_gates(Gates::DISK_FAILING, self.disk_refusal().is_some());
    }
}

fn stops_writes(config: &Config) -> bool {
    config.stop_writes_on_bgsave_error && !config.save.is_empty()
}
