//! Keys grouped by the start of their names, in bounded memory.

use std::cmp::Reverse;
use std::collections::HashMap;

/// With no more groups than this, every figure is exact.
const MAX_GROUPS: usize = 4096;
const MAX_PARTS: usize = 2;
const MAX_PREFIX_BYTES: usize = 64;
const SEPARATORS: &[u8] = b":/|.#";

/// The start of a key that says what kind of thing it is: up to two parts, each with its
/// separator, ending before the first part that looks like an identifier. The last part never
/// counts. So `user:42:cart` gives `user:`, `cache:page:home` gives `cache:page:`, and `counter`
/// gives nothing.
pub fn prefix_of(key: &[u8]) -> &[u8] {
    let start = &key[..key.len().min(MAX_PREFIX_BYTES)];
    let (mut len, mut names) = (0, 0);
    for part in start.split_inclusive(|byte| SEPARATORS.contains(byte)) {
        let Some((_, name)) = part.split_last().filter(|(last, _)| SEPARATORS.contains(last))
        else {
            break;
        };
        // Django's keys start with `:1:`, so a number before any name is taken for a version.
        let is_version = names == 0 && name.len() <= 1;
        if names == MAX_PARTS || (is_identifier(name) && !is_version) {
            break;
        }
        len += part.len();
        names += usize::from(!is_version);
    }
    &key[..len]
}

/// Numbers, hashes, UUIDs and addresses are identifiers. `v2` and `oauth2` are names.
fn is_identifier(part: &[u8]) -> bool {
    let digits = part.iter().filter(|byte| byte.is_ascii_digit()).count();
    digits > 2 || part.first().is_some_and(u8::is_ascii_digit) || part.contains(&b'@')
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub keys: u64,
    pub bytes: u64,
    pub keys_without_ttl: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.keys_without_ttl += other.keys_without_ttl;
    }
}

/// Adds up keys by [`prefix_of`]. When there are too many groups, the smaller half is forgotten,
/// and counts only in the total.
#[derive(Clone, Debug, Default)]
pub struct Prefixes {
    groups: HashMap<Box<[u8]>, Usage>,
    total: Usage,
}

impl Prefixes {
    pub fn add(&mut self, key: &[u8], bytes: u64, has_ttl: bool) {
        let usage = Usage { keys: 1, bytes, keys_without_ttl: (!has_ttl).into() };
        self.total += usage;
        let prefix = prefix_of(key);
        if let Some(group) = self.groups.get_mut(prefix) {
            return *group += usage;
        }
        if self.groups.len() == MAX_GROUPS {
            let mut sizes = Vec::from_iter(self.groups.drain());
            sizes.select_nth_unstable_by_key(MAX_GROUPS / 2, |(_, usage)| Reverse(usage.bytes));
            self.groups.extend(sizes.into_iter().take(MAX_GROUPS / 2));
        }
        self.groups.insert(prefix.into(), usage);
    }

    pub fn total(&self) -> Usage {
        self.total
    }

    /// The `count` groups with the most bytes, largest first. Keys without a prefix are the group
    /// with the empty name.
    pub fn largest(&self, count: usize) -> Vec<(&[u8], Usage)> {
        let mut groups = Vec::from_iter(self.groups.iter().map(|(name, usage)| (&**name, *usage)));
        groups.sort_unstable_by_key(|&(name, usage)| (Reverse(usage.bytes), name));
        groups.truncate(count);
        groups
    }
}
