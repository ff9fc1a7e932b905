//! Spreads the decoding and storing of one RDB over several threads.

use std::io::BufRead;
use std::sync::{Arc, mpsc};
use std::vec::Drain;

use collections::Entry;
use keyspace::{Db, Hint, Usage};
use parking_lot::Mutex;

/// A decoded key, with its database.
pub type Key = (u32, Entry, Option<Usage>);

/// Each batch goes to one of the clones.
#[derive(Clone)]
pub struct Batches(Arc<Mutex<mpsc::Receiver<rdb::Batch>>>);

impl Iterator for Batches {
    type Item = rdb::Batch;

    fn next(&mut self) -> Option<rdb::Batch> {
        self.0.lock().recv().ok()
    }
}

/// Cuts an RDB into batches, and runs `load` on up to `max_threads` cores. It stops at the first
/// failure, reads nothing past the RDB's end, and returns its length.
pub fn load_in_parallel(
    input: impl BufRead,
    verifies_checksum: bool,
    max_threads: usize,
    load: impl Fn(Batches) -> Result<(), String> + Sync,
) -> Result<u64, String> {
    let mut reader =
        rdb::Reader::new(input, verifies_checksum).map_err(|error| error.to_string())?;
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(max_threads);
    let (batches, queue) = mpsc::sync_channel(2 * threads);
    // Once the loaders have all failed and dropped it, sending fails too.
    let (queue, load) = (Batches(Arc::new(Mutex::new(queue))), &load);
    std::thread::scope(|scope| {
        let loaders = Vec::from_iter(
            std::iter::repeat_n(queue, threads).map(|queue| scope.spawn(move || load(queue))),
        );
        let mut framed = Ok(());
        while framed.is_ok() && !loaders.iter().any(|loader| loader.is_finished()) {
            match reader.next_batch() {
                Ok(Some(batch)) => _ = batches.send(batch),
                Ok(None) => break,
                Err(error) => framed = Err(error.to_string()),
            }
        }
        drop(batches);
        loaders
            .into_iter()
            .try_for_each(|loader| loader.join().expect("a loader does not panic"))
            .and(framed)
    })?;
    Ok(reader.offset())
}

/// Takes a few of the keys, and loads the places where they will go into the CPU's cache.
pub fn take_prefetched<'a>(db: &mut Db, keys: &'a mut Vec<Key>) -> Option<Drain<'a, Key>> {
    let start = keys.len().saturating_sub(Db::MAX_HINTS);
    db.select(keys.get(start)?.0);
    db.prefetch(keys[start..].iter().map(|(_, entry, _)| Hint::key(entry.key())));
    Some(keys.drain(start..))
}
