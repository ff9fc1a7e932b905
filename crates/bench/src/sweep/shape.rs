//! The shapes of data, and the picking of keys and members from it.

use fastrand::Rng;

/// Between them, the shapes have both ends of every dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Shape {
    /// Short keys and values, in collections of ten
    Small,
    /// Long keys, members and values, and a few keys get most requests
    Long,
    /// Collections of 10,000, and strings of 20 KB
    Large,
    /// The small shape, one request at a time
    Unpipelined,
}

impl Shape {
    pub const ALL: [Self; 4] = [Self::Small, Self::Long, Self::Large, Self::Unpipelined];

    pub fn name(self) -> &'static str {
        ["small", "long", "large", "unpipelined"][self as usize]
    }

    pub fn depth(self) -> usize {
        if self == Self::Unpipelined { 1 } else { 16 }
    }

    /// The least ratio to the faster peer.
    pub fn target(self) -> f64 {
        if self == Self::Unpipelined { 1.0 } else { 1.5 }
    }

    /// The shape whose data this one uses.
    pub fn stored(self) -> Self {
        if self == Self::Unpipelined { Self::Small } else { self }
    }

    pub fn layout(self, is_collection: bool) -> Layout {
        let (keys, size, value_len) = match (self.stored(), is_collection) {
            (Self::Long, false) => (50_000, 1, 1000),
            (Self::Long, true) => (10_000, 10, 1000),
            (Self::Large, false) => (4000, 1, 20_000),
            (Self::Large, true) => (40, 10_000, 16),
            (_, false) => (500_000, 1, 16),
            (_, true) => (50_000, 10, 16),
        };
        let is_skewed = self == Self::Long;
        Layout { keys, size, value_len, name_len: if is_skewed { 100 } else { 14 }, is_skewed }
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub keys: usize,
    /// The members of each key.
    pub size: usize,
    /// Of keys and members.
    pub name_len: usize,
    pub value_len: usize,
    is_skewed: bool,
}

/// What one request is about.
#[derive(Clone, Copy, Default)]
pub struct Pick {
    pub key: usize,
    pub member: usize,
    /// How many earlier picks of the batch have this key, if the batch is without repeats.
    pub nth: usize,
    /// No other pick has it.
    pub serial: usize,
}

pub struct Picker {
    layout: Layout,
    /// Shuffled, so that neither the hot keys nor successive ones are neighbours in memory.
    keys: Vec<u32>,
    serial: usize,
    rng: Rng,
}

impl Picker {
    pub fn new(layout: Layout) -> Self {
        let (mut keys, mut rng) = (Vec::from_iter(0..layout.keys as u32), Rng::with_seed(1));
        rng.shuffle(&mut keys);
        Self { layout, keys, serial: 0, rng }
    }

    /// Independent picks.
    pub fn any(&mut self, count: usize) -> Vec<Pick> {
        let Layout { keys, size, is_skewed, .. } = self.layout;
        let pick = |_| {
            // A uniform logarithm gives Zipf's law.
            let zipf = |rng: &mut Rng| (keys as f64).powf(rng.f64()) as usize - 1;
            let rank = if is_skewed { zipf(&mut self.rng) } else { self.rng.usize(..keys) };
            self.serial += 1;
            let (key, member) = (self.keys[rank] as usize, self.rng.usize(..size));
            Pick { key, member, nth: 0, serial: self.serial }
        };
        (0..count).map(pick).collect()
    }

    /// No key is picked again before all the others, and no member of it twice.
    pub fn without_repeats(&mut self, count: usize) -> Vec<Pick> {
        /// A prime, so that its multiples reach every member.
        const STRIDE: usize = 7919;
        let Layout { keys, size, .. } = self.layout;
        let start = self.rng.usize(..size);
        let pick = |at| {
            self.serial += 1;
            let (key, nth) = (self.keys[self.serial % keys] as usize, at / keys);
            Pick {
                key,
                member: (start + (key * 31 + nth) * STRIDE) % size,
                nth,
                serial: self.serial,
            }
        };
        (0..count).map(pick).collect()
    }
}
