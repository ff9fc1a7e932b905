//! What every table needs to find things fast: a seeded hash, and prefetching.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use foldhash::HashSetExt;
use foldhash::quality::RandomState;

/// Seeded anew by each process, so that clients cannot choose keys that collide.
#[inline(always)]
pub fn hash_bytes(bytes: &[u8]) -> u64 {
    static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    let mut hasher = SEED.build_hasher();
    hasher.write(bytes);
    hasher.finish()
}

/// Equality without a call, for the lengths that keys mostly have.
#[inline(always)]
pub(crate) fn same_bytes(one: &[u8], other: &[u8]) -> bool {
    #[inline(always)]
    fn ends_match<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        (one.first_chunk::<N>() == other.first_chunk())
            & (one.last_chunk::<N>() == other.last_chunk())
    }
    one.len() == other.len()
        && match one.len() {
            8..=16 => ends_match::<8>(one, other),
            17..=32 => ends_match::<16>(one, other),
            _ => one == other,
        }
}

/// Equality for a search among neighbours. They often share a length and a prefix, so the last
/// byte tells them apart soonest.
#[inline(always)]
pub fn same_member(one: &[u8], other: &[u8]) -> bool {
    one.last() == other.last() && same_bytes(one, other)
}

/// Whether no two items have the same member.
pub fn are_distinct<T>(items: &[T], member: impl Fn(&T) -> &[u8]) -> bool {
    /// Up to here, comparing all pairs is quicker than hashing.
    const FEW: usize = 12;
    if items.len() <= FEW {
        let is_new = |at: usize| {
            items[..at].iter().all(|other| !same_member(member(other), member(&items[at])))
        };
        return (1..items.len()).all(is_new);
    }
    let mut seen = foldhash::HashSet::with_capacity(items.len());
    items.iter().all(|item| seen.insert(member(item)))
}

/// Starts loading the cache line at `address`, which need not be valid. It goes to the second-level
/// cache: the first has room for few loads at once, and drops a prefetch that finds none.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts loading the first `most` of some bytes.
#[inline]
pub fn prefetch_bytes(bytes: &[u8], most: usize) {
    let bytes = &bytes[..bytes.len().min(most)];
    bytes.chunks(64).for_each(|line| prefetch(line.as_ptr()));
    prefetch(bytes.as_ptr_range().end.wrapping_sub(1));
}

/// Moves a line that [`prefetch`] has loaded to the first-level cache.
#[inline(always)]
pub(crate) fn prefetch_near<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
