//! Loads what a command will read of a large sorted set, a link at a time.
//!
//! Two chains may run side by side. A member is five loads away: the index's directory, its bucket,
//! the link to a leaf, the leaf, and the record. A rank or a score is the last three of those,
//! since the branches above them are few and mostly in the cache.

use super::LargeZSet;
use super::index::MemberHash;
use super::leaf::{NO_NODE, NodeId};
use super::tree::FIRST_LEAF;
use crate::Part;
use crate::list::resolve;

/// How far the chains have come. Any leaf may have changed or gone since.
#[derive(Clone, Copy)]
pub struct Way {
    hash: Option<MemberHash>,
    member_leaf: NodeId,
    /// The leaf of a rank or a score, and the position in it if that is known.
    leaf: NodeId,
    at: Option<u8>,
}

/// How many records are loaded on each side of a rank. A range goes on from there by itself.
const AROUND: usize = 2;

/// Returns what the next stage needs, if one follows.
#[inline]
pub(super) fn advance(set: &LargeZSet, part: Part<'_>, stage: u8) -> Option<Way> {
    let mut way = match part {
        Part::InTree(way) => way,
        _ if stage == 0 => begin(set, part)?,
        _ => return None,
    };
    // The link to a lone leaf has come with the set's header.
    let place_stage = stage + u8::from(set.index.is_none());
    if way.leaf != NO_NODE {
        approach_place(set, way, place_stage);
    }
    let Some((index, hash)) = set.index.as_ref().zip(way.hash) else {
        return (place_stage < 2).then_some(way);
    };
    match stage {
        0 => index.prefetch_directory(hash),
        1 => index.prefetch(hash),
        2 => {
            way.member_leaf = index.leaves(hash).next()?;
            set.tree.prefetch_link_to(way.member_leaf);
        }
        3 => set.tree.leaf_if_any(way.member_leaf)?.prefetch_directory(),
        _ => {
            set.tree.leaf_if_any(way.member_leaf)?.prefetch_candidates(hash);
            return None;
        }
    }
    Some(way)
}

#[inline]
fn begin(set: &LargeZSet, part: Part<'_>) -> Option<Way> {
    let nowhere = Way { hash: None, member_leaf: NO_NODE, leaf: NO_NODE, at: None };
    let leaf_of = |score: f64| set.tree.leaf_towards(|item| item.score < score);
    Some(match part {
        Part::Nothing => return None,
        Part::Member(member) if set.index.is_none() => {
            Way { hash: Some(MemberHash::of(member)), leaf: FIRST_LEAF, ..nowhere }
        }
        _ if set.index.is_none() => Way { leaf: FIRST_LEAF, ..nowhere },
        Part::Member(member) => Way { hash: Some(MemberHash::of(member)), ..nowhere },
        Part::Scored(member, score) => {
            Way { hash: Some(MemberHash::of(member)), leaf: leaf_of(score.into()), ..nowhere }
        }
        Part::Score(score) => Way { leaf: leaf_of(score), ..nowhere },
        Part::Rank(rank) => {
            let place = set.tree.place_of(resolve(rank, set.tree.len())?);
            Way { leaf: place.leaf, at: Some(place.at as u8), ..nowhere }
        }
        _ => return None,
    })
}

#[inline]
fn approach_place(set: &LargeZSet, way: Way, stage: u8) {
    if stage == 0 {
        return set.tree.prefetch_link_to(way.leaf);
    }
    let Some(leaf) = set.tree.leaf_if_any(way.leaf).filter(|_| stage <= 2) else { return };
    match (way.at.map(usize::from), way.hash) {
        _ if stage == 1 => leaf.prefetch_directory(),
        (Some(at), _) => leaf.prefetch_records(at.saturating_sub(AROUND)..at + AROUND),
        (None, Some(hash)) if set.index.is_none() => leaf.prefetch_candidates(hash),
        _ => leaf.prefetch_records(0..leaf.len()),
    }
}
