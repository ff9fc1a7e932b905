//! Spreads keys over a pool's servers, exactly as Twemproxy does.

use memchr::memchr;
use serde::Deserialize;

use super::hashes::md5_words;
use crate::settings::Hashing;

const KETAMA_POINTS_PER_SERVER: f32 = 160.0;
/// A hash's top bits say where on the ring to start looking.
const INDEX_BITS: u32 = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    #[default]
    Ketama,
    Modula,
    Random,
}

pub struct Ring {
    hashing: Hashing,
    /// Ascending bounds, each with the shard that takes the values up to it. The last is the
    /// greatest value that can occur.
    points: Vec<(u32, u16)>,
    /// For ketama, the first point at or past each stretch of hashes.
    index: Vec<u32>,
}

#[derive(Hash)]
pub struct Member<'a> {
    pub shard: u16,
    pub name: &'a str,
    pub weight: u32,
}

impl Ring {
    /// `members` is not empty, and its weights are above zero with a sum that fits.
    pub fn new(hashing: Hashing, members: &[Member]) -> Self {
        if hashing.distribution == Distribution::Ketama {
            let points = ketama_points(members);
            let starts = (0..1 << INDEX_BITS).map(|top| top << (u32::BITS - INDEX_BITS));
            let index = starts.map(|start| points.partition_point(|it| it.0 < start) as u32);
            return Self { hashing, index: index.collect(), points };
        }
        let is_weighted = hashing.distribution == Distribution::Modula;
        let points = members.iter().scan(0, |total, member| {
            *total += if is_weighted { member.weight } else { 1 };
            Some((*total - 1, member.shard))
        });
        Self { hashing, points: points.collect(), index: Vec::new() }
    }

    pub fn is_random(&self) -> bool {
        self.hashing.distribution == Distribution::Random
    }

    #[inline]
    pub fn shard(&self, key: &[u8]) -> u16 {
        let hash = self.hashing.hash.of(self.tag(key));
        let at = match self.hashing.distribution {
            Distribution::Ketama => {
                let mut at = self.index[(hash >> (u32::BITS - INDEX_BITS)) as usize] as usize;
                while self.points[at].0 < hash {
                    at += 1;
                }
                at
            }
            Distribution::Modula => {
                let value = hash % (self.points[self.points.len() - 1].0 + 1);
                self.points.partition_point(|point| point.0 < value)
            }
            Distribution::Random => fastrand::usize(..self.points.len()),
        };
        self.points[at].1
    }

    /// The part of a key that is hashed.
    #[inline]
    pub fn tag<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        let tag = self.hashing.tag.and_then(|[open, close]| {
            let rest = &key[memchr(open, key)? + 1..];
            Some(&rest[..memchr(close, rest)?])
        });
        tag.filter(|tag| !tag.is_empty()).unwrap_or(key)
    }
}

fn ketama_points(members: &[Member]) -> Vec<(u32, u16)> {
    let total: u32 = members.iter().map(|member| member.weight).sum();
    let mut points = Vec::new();
    for member in members {
        // The rounding of single precision decides how many points a server gets.
        let share = member.weight as f32 / total as f32;
        let digests = (share * KETAMA_POINTS_PER_SERVER / 4.0 * members.len() as f32) as u32;
        for number in 0..digests {
            let words = md5_words(format!("{}-{number}", member.name).as_bytes());
            points.extend(words.map(|word| (word, member.shard)));
        }
    }
    points.sort_by_key(|point| point.0);
    // Past the last point, the ring comes round to the first.
    points.push((u32::MAX, points[0].1));
    points
}
