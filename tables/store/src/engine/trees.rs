//! The four trees, and how each is tuned. All tables share them, so that a table costs no files and
//! no buffer of its own, and one budget covers any number of tables.

use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use fjall::compaction::filter::{
    CompactionFilter, CompactionFilterResult, Context, Factory, ItemAccessor, Verdict,
};
use fjall::config::{
    BlockSizePolicy, BloomConstructionPolicy, CompressionPolicy, FilterPolicy, FilterPolicyEntry,
    HashRatioPolicy, PartitioningPolicy, PinningPolicy,
};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions};
use foldhash::HashMap;

use super::{Bounds, OWN, Space};
use crate::key::Range;
use crate::{Position, Result};

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Tree {
    Rows,
    Indexes,
    /// Feeds and queues of deadlines: written at one end, and trimmed at the other.
    Log,
    Catalog,
}

impl Tree {
    pub const ALL: [Self; 4] = [Self::Rows, Self::Indexes, Self::Log, Self::Catalog];

    pub fn name(self) -> &'static str {
        ["rows", "indexes", "log", "catalog"][self as usize]
    }

    fn options(self) -> KeyspaceCreateOptions {
        let bloom = FilterPolicyEntry::Bloom(BloomConstructionPolicy::BitsPerKey(12.0));
        let (filter, hash_ratio, block_bytes) = match self {
            Self::Rows => (FilterPolicy::all(bloom), 1.33, 4 << 10),
            Self::Indexes | Self::Catalog => (FilterPolicy::all(bloom), 0.0, 4 << 10),
            Self::Log => (FilterPolicy::disabled(), 0.0, 16 << 10),
        };
        KeyspaceCreateOptions::default()
            // This is saved with the tree, so it is `upkeep::buffers` that follows the budget.
            .max_memtable_size(u64::MAX)
            .compaction_strategy(super::merges::idle_strategy())
            .filter_policy(filter)
            .data_block_hash_ratio_policy(HashRatioPolicy::all(hash_ratio))
            .data_block_size_policy(BlockSizePolicy::all(block_bytes))
            .data_block_compression_policy(CompressionPolicy::all(CompressionType::Lz4))
            // In pieces, filters and block indexes live in the cache, within the budget.
            .filter_block_partitioning_policy(PartitioningPolicy::all(true))
            .index_block_partitioning_policy(PartitioningPolicy::all(true))
            .filter_block_pinning_policy(PinningPolicy::all(true))
            .index_block_pinning_policy(PinningPolicy::all(true))
    }
}

/// How the memory budget is shared out.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub total_bytes: u64,
    /// For the write buffers that are filling. As many again may be on their way to disk, and the
    /// engine counts about half of what small entries really take.
    pub buffer_bytes: u64,
    pub cache_bytes: u64,
}

impl Budget {
    pub fn new(total_bytes: u64) -> Self {
        let total_bytes = total_bytes.max(MIB);
        let buffer_bytes = (total_bytes / 10).min(96 * MIB);
        Self { total_bytes, buffer_bytes, cache_bytes: (total_bytes - 5 * buffer_bytes) * 7 / 8 }
    }
}

pub(super) fn open(
    path: &Path,
    budget: Budget,
    kept: &Arc<RwLock<Arc<Kept>>>,
) -> Result<(Database, Vec<Keyspace>)> {
    let sweeper: Arc<dyn Factory> = Arc::new(Sweepers(kept.clone()));

    let database = Database::builder(path)
        .cache_size(budget.cache_bytes)
        .manual_journal_persist(true)
        .max_journaling_size(128 * MIB)
        .worker_threads(1)
        .with_compaction_filter_factories(Arc::new(move |name| {
            (name != Tree::Catalog.name()).then(|| sweeper.clone())
        }))
        .open()?;
    let trees = Tree::ALL.iter().map(|tree| database.keyspace(tree.name(), || tree.options()));
    let trees = trees.collect::<Result<_, _>>()?;
    Ok((database, trees))
}

/// What the synced catalog still has a use for. Compactions drop the rest, without tombstones.
#[derive(Default, PartialEq)]
pub(crate) struct Kept {
    /// Spaces from this one on are newer than this list, and are all kept.
    pub next_space: u64,
    /// Each space in use, with the last trimmed commit if it is a feed's.
    pub spaces: HashMap<Space, Option<u64>>,
}

impl Kept {
    /// The gaps between the spaces in use, and the trimmed start of each feed.
    pub fn dead_ranges(&self) -> Vec<Bounds> {
        let mut spaces =
            Vec::from_iter(self.spaces.keys().copied().chain([OWN, Space(self.next_space)]));
        spaces.sort_unstable();
        let gaps = spaces.windows(2).filter(|pair| pair[0].next() < pair[1]);
        let gaps = gaps.map(|pair| pair[0].next().key(&[])..pair[1].key(&[]));
        let trimmed = self.spaces.iter().filter_map(|(space, trimmed)| {
            let (start, end) =
                space.bounds(&Range::all().through(&Position::after((*trimmed)?).key()))?;
            Some(start..end)
        });
        gaps.chain(trimmed).collect()
    }

    pub fn has(&self, stored_key: &[u8]) -> bool {
        let space = Space::of(stored_key);
        match self.spaces.get(&space) {
            None => space == OWN || space.0 >= self.next_space,
            Some(None) => true,
            Some(Some(trimmed)) => !Position::decode(stored_key).is_ok_and(|at| at.seq <= *trimmed),
        }
    }
}

struct Sweepers(Arc<RwLock<Arc<Kept>>>);

impl Factory for Sweepers {
    fn name(&self) -> &str {
        "dropped and trimmed"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(Sweeper(self.0.read().unwrap_or_else(PoisonError::into_inner).clone()))
    }
}

struct Sweeper(Arc<Kept>);

impl CompactionFilter for Sweeper {
    fn filter_item(&mut self, item: ItemAccessor, _: &Context) -> CompactionFilterResult {
        Ok(if self.0.has(item.key()) { Verdict::Keep } else { Verdict::Destroy })
    }
}
