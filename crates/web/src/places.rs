//! The limit on connections. A newcomer takes the place of whoever has been silent longest, so that
//! idle peers cannot keep out a scrape or a probe.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;

const MAX_CONNECTIONS: usize = 256;

pub struct Places {
    free: Arc<Semaphore>,
    /// Each connection's task, with the number of its last sign of life.
    taken: Mutex<Vec<(Arc<AtomicU64>, AbortHandle)>>,
    signs: AtomicU64,
}

/// Free once every clone is gone. An answer that is being made holds one, which bounds those too.
#[derive(Clone)]
pub struct Place {
    places: Arc<Places>,
    last_sign: Arc<AtomicU64>,
    _permit: Arc<OwnedSemaphorePermit>,
}

impl Places {
    pub fn new() -> Arc<Self> {
        let free = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Arc::new(Self { free, taken: Mutex::default(), signs: AtomicU64::new(0) })
    }

    /// Returns once the connection has a place and a task.
    pub async fn admit<F>(self: &Arc<Self>, serve: impl FnOnce(Place) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.make_room();
        let Ok(permit) = self.free.clone().acquire_owned().await else { return };
        let place =
            Place { places: self.clone(), last_sign: Arc::default(), _permit: Arc::new(permit) };
        place.note_request();
        let last_sign = place.last_sign.clone();
        self.taken.lock().push((last_sign, tokio::spawn(serve(place)).abort_handle()));
    }

    fn make_room(&self) {
        let mut taken = self.taken.lock();
        taken.retain(|(_, task)| !task.is_finished());
        if taken.len() >= MAX_CONNECTIONS
            && let Some(quietest) = (0..taken.len()).min_by_key(|at| taken[*at].0.load(Relaxed))
        {
            taken.swap_remove(quietest).1.abort();
        }
    }
}

impl Place {
    pub fn note_request(&self) {
        self.last_sign.store(self.places.signs.fetch_add(1, Relaxed), Relaxed);
    }
}
