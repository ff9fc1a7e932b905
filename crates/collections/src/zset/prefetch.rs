//! Loads what a command will read of a large sorted set, a link at a time.
//!
//! Two chains may run side by side. A member is five loads away: the index's directory, its bucket,
//! the link to a leaf, the leaf, and the record. A rank or a score is the last three of those,
//! since the branches above them are few and mostly in the cache.

use super::LargeZSet;
use super::index::MemberHash;
use super::leaf::{NO_NODE, NodeId};
use super::tree::FIRST_LEAF;
use crate::list::resolve;
use crate::{Part, Span};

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

/// Returns what the next stage needs, or what the last one has found.
#[inline]
pub(super) fn advance<'a>(set: &LargeZSet, part: Part<'_>, stage: u8) -> Option<Part<'a>> {
    let mut way = match part {
        Part::InTree(way) => way,
        _ if stage == 0 => begin(set, part)?,
        _ => return None,
    };
    // The link to a lone leaf has come with the set's header.
    let place_stage = stage + u8::from(set.index.is_none());
    let Some((index, hash)) = set.index.as_ref().zip(way.hash) else {
        let records = approach_place(set, way, place_stage);
        return records.map(found).or((place_stage < 2).then_some(Part::InTree(way)));
    };
    match stage {
        0 => index.prefetch_directory(hash),
        1 => index.prefetch(hash),
        2 => {
            let Some(leaf) = index.leaves(hash).next() else {
                return approach_place(set, way, stage).map(found);
            };
            way.member_leaf = leaf;
            set.tree.prefetch_link_to(leaf);
        }
        3 => set.tree.leaf_if_any(way.member_leaf)?.prefetch_directory(),
        _ => {
            let member = found(set.tree.leaf_if_any(way.member_leaf)?.first_candidate(hash));
            return Some(approach_place(set, way, stage).map_or(member, found));
        }
    }
    if stage < 2 {
        approach_place(set, way, stage);
    }
    Some(Part::InTree(way))
}

#[inline]
fn found<'a>(records: &[u8]) -> Part<'a> {
    Part::Found(Span::of(records).begin())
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

/// Gives the records around the place, once its leaf has arrived.
#[inline]
fn approach_place(set: &LargeZSet, way: Way, stage: u8) -> Option<&[u8]> {
    if way.leaf == NO_NODE {
        return None;
    }
    if stage == 0 {
        set.tree.prefetch_link_to(way.leaf);
        return None;
    }
    let leaf = set.tree.leaf_if_any(way.leaf)?;
    Some(match (way.at.map(usize::from), way.hash) {
        _ if stage == 1 => {
            leaf.prefetch_directory();
            return None;
        }
        (Some(at), _) => leaf.records(at.saturating_sub(AROUND)..at + AROUND),
        (None, Some(hash)) if set.index.is_none() => leaf.first_candidate(hash),
        _ => leaf.records(0..leaf.len()),
    })
}
