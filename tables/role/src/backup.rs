//! `backup` and `restore`, and the socket through which a running server gives a backup.
//!
//! The socket is in the data folder, so whoever may use it could read the data anyway. A socket's
//! path must be short, so both ends work from within that folder.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{self, Path};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use store::Store;
use tokio::task::AbortHandle;

const SOCKET: &str = "backup.sock";
/// How long a reader may take nothing, while it keeps files from being removed.
const PATIENCE: Duration = Duration::from_secs(600);

/// Sends a backup to whoever connects, until it is dropped.
pub struct BackupSocket(AbortHandle);

impl BackupSocket {
    pub fn open(dir: &Path, store: Store) -> Result<Self> {
        let bind = || {
            env::set_current_dir(dir)?;
            // This process has the folder's lock, so any socket there was left by a crash.
            _ = fs::remove_file(SOCKET);
            // Nobody can reach it under this name until only its owner may.
            let scratch = tempfile::Builder::new()
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir_in(store.scratch_dir())?;
            let hidden = scratch
                .path()
                .strip_prefix(env::current_dir()?)
                .map_err(io::Error::other)?
                .join(SOCKET);
            let listener = UnixListener::bind(&hidden)?;
            fs::set_permissions(&hidden, PermissionsExt::from_mode(0o600))?;
            fs::rename(hidden, SOCKET)?;
            listener.set_nonblocking(true)?;
            tokio::net::UnixListener::from_std(listener)
        };
        let listener =
            bind().with_context(|| format!("cannot make {SOCKET} in {}", dir.display()))?;
        let task = tokio::spawn(async move {
            loop {
                let store = store.clone();
                let reader = listener.accept().await.and_then(|(reader, _)| reader.into_std());
                let sending = reader.and_then(|reader| {
                    thread::Builder::new().name("backup".into()).spawn(move || {
                        match send(&store, reader) {
                            Ok(entries) => tracing::info!("Sent a backup of {entries} entries"),
                            Err(error) => tracing::warn!("A backup did not finish: {error}"),
                        }
                    })
                });
                if let Err(error) = sending {
                    tracing::warn!("Cannot start a backup: {error}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        });
        Ok(Self(task.abort_handle()))
    }
}

impl Drop for BackupSocket {
    fn drop(&mut self) {
        self.0.abort();
        _ = fs::remove_file(SOCKET);
    }
}

fn send(store: &Store, reader: UnixStream) -> store::Result<u64> {
    reader.set_nonblocking(false)?;
    reader.set_write_timeout(Some(PATIENCE))?;
    store.backup(reader)
}

/// The file appears, or replaces an older one, only once it is whole and on disk.
pub fn save(dir: &Path, file: &Path) -> Result<()> {
    ensure!(Store::exists(dir), "{} holds no tables; name the server's --dir", dir.display());
    if file == "-" {
        return copy(dir, BufWriter::new(io::stdout().lock())).map(drop);
    }
    let file = path::absolute(file)?;
    let cannot_write = || format!("cannot write {}", file.display());
    let folder = file.parent().with_context(cannot_write)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
    let entries = copy(dir, &mut draft)?;
    draft.as_file().sync_all().with_context(cannot_write)?;
    draft.persist(&file).with_context(cannot_write)?;
    File::open(folder)?.sync_all()?;
    println!("Saved {entries} entries to {}", file.display());
    Ok(())
}

fn copy(dir: &Path, mut out: impl Write) -> Result<u64> {
    let cannot = || format!("cannot back up {}", dir.display());
    env::set_current_dir(dir).with_context(cannot)?;
    let entries = match UnixStream::connect(SOCKET) {
        // The stream would end in the same way if the server died, so it is checked as it passes.
        Ok(server) => store::verify_backup(Tee(BufReader::new(server), &mut out)),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(error.into()),
        Err(_) => {
            let options = store::Options { memory_bytes: 64 << 20, ..store::Options::default() };
            Store::open(".", options).and_then(|store| store.backup(&mut out))
        }
    };
    let entries = entries.with_context(cannot)?;
    out.flush()?;
    Ok(entries)
}

pub fn restore(dir: &Path, file: &Path) -> Result<()> {
    let backup: Box<dyn Read> = match file == "-" {
        true => Box::new(io::stdin().lock()),
        false => {
            Box::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?)
        }
    };
    let entries = store::restore(BufReader::new(backup), dir);
    let entries = entries.with_context(|| format!("cannot restore into {}", dir.display()))?;
    println!("Restored {entries} entries into {}", dir.display());
    Ok(())
}

/// Writes out whatever is read through it.
struct Tee<R, W>(R, W);

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(out)?;
        self.1.write_all(&out[..len]).map(|()| len)
    }
}
