//! New ObjectIds.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

/// The time in seconds, five bytes drawn once per process, and a counter.
pub fn new_object_id() -> [u8; 12] {
    static PROCESS: LazyLock<([u8; 8], AtomicU32)> =
        LazyLock::new(|| (fastrand::u64(..).to_le_bytes(), AtomicU32::new(fastrand::u32(..))));
    let (process, counter) = &*PROCESS;
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32;
    let mut id = [0; 12];
    id[..4].copy_from_slice(&seconds.to_be_bytes());
    id[4..9].copy_from_slice(&process[..5]);
    id[9..].copy_from_slice(&counter.fetch_add(1, Ordering::Relaxed).to_be_bytes()[1..]);
    id
}
