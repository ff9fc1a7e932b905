//! The largest few of an endless series.

/// Keeps the `capacity` items of the greatest size.
#[derive(Clone, Debug)]
pub struct Biggest<T> {
    /// Largest first.
    items: Vec<(u64, T)>,
    capacity: usize,
}

impl<T> Biggest<T> {
    pub fn new(capacity: usize) -> Self {
        Self { items: Vec::new(), capacity }
    }

    /// `item` is called only if it is kept, so most keys are never copied.
    pub fn offer(&mut self, size: u64, item: impl FnOnce() -> T) {
        let place = self.items.partition_point(|(kept, _)| *kept >= size);
        if place < self.capacity {
            self.items.truncate(self.capacity - 1);
            self.items.insert(place, (size, item()));
        }
    }

    /// Largest first, each with its size.
    pub fn items(&self) -> &[(u64, T)] {
        &self.items
    }
}
