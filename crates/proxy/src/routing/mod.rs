//! From a key to a server. Everything here is immutable: a change makes a new [`Site`].

mod backend;
mod hashes;
mod ring;
mod table;

use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

pub use self::backend::{Backend, Picker, Shard, Spot};
pub use self::hashes::KeyHash;
pub use self::ring::{Distribution, Member, Ring};
pub use self::table::{Move, MoveRequest, Phase, Route, Table};
use crate::node::Node;
use crate::settings::Frontend;
use crate::shared::Accounts;

/// A front end with all that is needed to route its requests.
///
/// Whoever has a request under way holds the site that routed it, and so its table. A table that
/// nobody holds has therefore no request left, which is what a move waits for.
pub struct Site {
    pub settings: Arc<Frontend>,
    pub accounts: Arc<Accounts>,
    pub table: Arc<Table>,
    pub backends: Vec<Arc<Backend>>,
    /// Longest prefix first. The last has none.
    rules: Vec<Rule>,
    /// The back ends that hold keys. The source of a move comes first, so that whatever visits
    /// them in order cannot miss a key on its way.
    holders: Vec<usize>,
    /// For each back end, the one that gets a copy of its traffic.
    pub mirrors: Vec<Option<usize>>,
    pub transit: Option<Transit>,
    /// Changes whenever some key gets another primary.
    pub layout: u64,
    /// Whether requests may need mirroring or the cache.
    pub has_extras: bool,
}

/// A move whose keys may be on either side.
#[derive(Clone, Copy, Hash)]
pub struct Transit {
    pub from: usize,
    pub to: usize,
    pub is_holding: bool,
}

struct Rule {
    prefix: Box<[u8]>,
    /// One for each slot, or a single one for all.
    owners: Box<[Owner]>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Owner {
    backend: u16,
    pub is_moving: bool,
}

/// Keys with equal places can be named in one request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub owner: Owner,
    pub spot: Spot,
}

impl Owner {
    #[inline]
    pub fn backend(self) -> usize {
        self.backend.into()
    }
}

impl Site {
    /// `table` has passed its check against the names of `backends`.
    pub fn new(
        settings: Arc<Frontend>,
        accounts: Arc<Accounts>,
        table: Arc<Table>,
        backends: Vec<Arc<Backend>>,
    ) -> Self {
        let index = |name: &str| {
            backends.iter().position(|it| it.name() == name).expect("names have been checked")
        };
        let moved = table.unfinished_move().filter(|it| it.phase != Phase::Announced);
        let transit = moved.map(|it| Transit {
            from: index(&it.from),
            to: index(&it.to),
            is_holding: it.phase == Phase::Holding,
        });
        let rule = |prefix: &str| {
            let is_moving = moved.map(|moved| table.slots_in(moved, prefix));
            let mut owners = Vec::new();
            for run in table.owners(prefix).chunk_by(|a, b| a == b) {
                let backend = index(run[0]) as u16;
                owners.extend((owners.len()..).take(run.len()).map(|slot| Owner {
                    backend,
                    is_moving: is_moving.as_ref().is_some_and(|slots| slots[slot]),
                }));
            }
            if owners.iter().all(|owner| *owner == owners[0]) {
                owners.truncate(1);
            }
            Rule { prefix: prefix.as_bytes().into(), owners: owners.into() }
        };
        let mut rules = Vec::from_iter(table.prefixes().into_iter().map(rule));
        rules.sort_by_key(|rule| Reverse(rule.prefix.len()));

        let source = transit.map(|it| it.from);
        let routed = table.routes.iter().map(|route| index(&route.backend));
        let mut holders = Vec::from_iter(routed.chain(source));
        holders.sort_by_key(|backend| (Some(*backend) != source, *backend));
        holders.dedup();
        let layouts = Vec::from_iter(holders.iter().map(|backend| backends[*backend].layout));
        let layout = fingerprint((&table.routes, transit, layouts));
        let mirror = |backend: &Arc<Backend>| backend.settings.mirror.as_deref().map(index);
        let mirrors = Vec::from_iter(backends.iter().map(mirror));
        let has_extras = settings.cache.is_some() || mirrors.iter().any(Option::is_some);
        Self {
            settings,
            accounts,
            table,
            backends,
            rules,
            holders,
            mirrors,
            transit,
            layout,
            has_extras,
        }
    }

    #[inline]
    pub fn owner(&self, key: &[u8]) -> Owner {
        let (last, longer) = self.rules.split_last().expect("a rule has no prefix");
        let rule = longer.iter().find(|rule| key.starts_with(&rule.prefix)).unwrap_or(last);
        match *rule.owners {
            [only] => only,
            _ => rule.owners[usize::from(spec::slot(key))],
        }
    }

    #[inline]
    pub fn place(&self, key: &[u8]) -> Place {
        let owner = self.owner(key);
        Place { owner, spot: self.backends[owner.backend()].spot(key) }
    }

    /// The shard to send to at once, unless the key is moving or its shard is unknown.
    #[inline]
    pub fn ready_shard(&self, place: Place) -> Option<&Shard> {
        self.backends[place.owner.backend()].shard(place.spot).filter(|_| !place.owner.is_moving)
    }

    /// Whether one request can name all the keys.
    pub fn are_together(&self, keys: &[&[u8]]) -> bool {
        let Some((first, others)) = keys.split_first() else { return true };
        let first = self.place(first);
        let is_random = self.backends[first.owner.backend()].is_random();
        others.iter().map(|key| self.place(key)).all(|place| {
            place.owner.backend == first.owner.backend && (is_random || place.spot == first.spot)
        })
    }

    pub fn holders(&self) -> impl Iterator<Item = &Arc<Backend>> {
        self.holders.iter().map(|index| &self.backends[*index])
    }

    /// Every back end that holds keys or stands ready to, which leaves out mere mirrors.
    pub fn serving(&self) -> impl Iterator<Item = &Arc<Backend>> {
        let is_spare =
            |index| !self.holders.contains(&index) && !self.mirrors.contains(&Some(index));
        let spares = (0..self.backends.len()).filter(move |index| is_spare(*index));
        self.holders().chain(spares.map(|index| &self.backends[index]))
    }

    pub fn primaries(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.holders().flat_map(|backend| backend.primaries())
    }

    pub fn servers(&self) -> impl Iterator<Item = (&Arc<Backend>, &Arc<Node>)> {
        self.backends
            .iter()
            .flat_map(|backend| backend.nodes.iter().map(move |node| (backend, node)))
    }

    /// Whether a single standalone server has every key.
    pub fn is_one_server(&self) -> bool {
        self.primaries().count() == 1 && self.holders().all(|backend| !backend.is_cluster())
    }

    /// The back end for commands without keys.
    pub fn home(&self) -> &Arc<Backend> {
        let is_up = |backend: &&Arc<Backend>| backend.primaries().any(|node| node.is_up());
        self.holders().find(is_up).unwrap_or(&self.backends[self.holders[0]])
    }

    /// Whether clients may choose among the back ends' numbered databases.
    pub fn has_databases(&self) -> bool {
        self.backends.iter().all(|it| !it.is_cluster() && it.settings.access.database == 0)
    }
}

/// Is the same in every process of one build.
pub fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
