//! MONITOR, which shows what this proxy's own clients send.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use spec::Flags;

use crate::shared::{Mail, Profile};

#[derive(Default)]
pub struct Monitors {
    has_any: AtomicBool,
    watchers: Mutex<Vec<Arc<Profile>>>,
}

impl Monitors {
    #[inline]
    pub fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    pub fn set(&self, profile: &Arc<Profile>, is_watching: bool) {
        let mut watchers = self.watchers.lock();
        watchers.retain(|watcher| watcher.id != profile.id);
        watchers.extend(is_watching.then(|| profile.clone()));
        self.has_any.store(!watchers.is_empty(), Relaxed);
    }

    /// Leaves out the commands that may hold a password.
    #[cold]
    pub fn show(&self, sender: &Profile, database: u32, args: &[&[u8]]) {
        let hidden = Flags::ADMIN | Flags::SKIP_MONITOR | Flags::NO_AUTH;
        if !spec::resolve(args).is_ok_and(|id| !id.command().flags.intersects(hidden)) {
            return;
        }
        let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (seconds, micros) = (time.as_secs(), time.subsec_micros());
        let mut line = format!("+{seconds}.{micros:06} [{database} {}]", sender.peer).into_bytes();
        for arg in args {
            line.push(b' ');
            line.extend(resp::quote(arg).bytes());
        }
        line.extend_from_slice(b"\r\n");
        for watcher in self.watchers.lock().iter() {
            watcher.post(|client| Mail::Monitored(client, line.clone()));
        }
    }
}
