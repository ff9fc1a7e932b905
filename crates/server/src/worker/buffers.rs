//! The memory in clients' buffers, and `maxmemory-clients`.
//!
//! Each worker surveys its own connections on its patrol, and goes by what the others last found.

use std::cmp::Reverse;

use super::Worker;
use crate::shared::Shared;

/// All in bytes.
#[derive(Clone, Copy, Default)]
pub struct Buffers {
    pub total: usize,
    pub largest_input: usize,
    pub largest_output: usize,
    /// Both buffers of the client that would be evicted first.
    largest_evictable: usize,
}

impl Buffers {
    fn merge(self, other: Self) -> Self {
        Self {
            total: self.total + other.total,
            largest_input: self.largest_input.max(other.largest_input),
            largest_output: self.largest_output.max(other.largest_output),
            largest_evictable: self.largest_evictable.max(other.largest_evictable),
        }
    }
}

impl Shared {
    /// As of each worker's last patrol.
    pub fn client_buffers(&self) -> Buffers {
        self.workers.iter().map(|worker| *worker.buffers.lock()).fold(Buffers::default(), Buffers::merge)
    }
}

impl Worker {
    /// Publishes the sizes of this worker's buffers. While all workers' together pass the limit,
    /// closes the largest client, if it is this worker's.
    pub(super) fn survey_buffers(&mut self) {
        let mut sizes = Vec::new();
        for conn in self.connections() {
            let (input, output) = (conn.query_bytes(), self.reactor.unsent(conn.id));
            let total = input + output;
            if total > 0 {
                let largest_evictable = if conn.is_evictable { total } else { 0 };
                sizes.push((conn.id, Buffers { total, largest_input: input, largest_output: output, largest_evictable }));
            }
        }
        sizes.sort_unstable_by_key(|(_, size)| Reverse(size.largest_evictable));

        let workers = self.shared.workers.iter().enumerate().filter(|(index, _)| *index != self.index);
        let others = workers.map(|(_, worker)| *worker.buffers.lock()).fold(Buffers::default(), Buffers::merge);
        let config = self.db.config();
        let limit = config.maxmemory_clients.bytes(config.maxmemory);
        let mut total = others.total + sizes.iter().map(|(_, size)| size.total).sum::<usize>();
        let mut kept = Buffers::default();
        for (id, size) in sizes {
            let is_over = limit != 0 && total as u64 > limit;
            if is_over && size.largest_evictable >= others.largest_evictable.max(1) {
                total -= size.total;
                self.stats.evicted_clients.add(1);
                self.with_connection(id, |worker, conn| {
                    let (id, peer) = (conn.client.id, &conn.client.peer);
                    tracing::info!("Evicting client id={id} addr={peer}: its buffers hold {} bytes", size.total);
                    worker.kill(conn);
                });
            } else {
                kept = kept.merge(size);
            }
        }
        *self.shared.workers[self.index].buffers.lock() = kept;
    }
}
