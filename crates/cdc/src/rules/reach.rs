//! Sets of keys, and the test of whether a key is in one.

use std::collections::BTreeSet;

use foldhash::HashMap;

const SPECIAL: &[u8] = b"*?[]\\";

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Reach {
    Glob(Vec<u8>),
    /// What a key template could have made. It starts with text, which may be empty.
    Pieces(Vec<Piece>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Piece {
    Text(Vec<u8>),
    Any,
    /// Keeps `product:${id}` away from `product:7:reviews`.
    Integer,
}

pub fn escape(text: &[u8]) -> Vec<u8> {
    let escaped = |byte: &u8| SPECIAL.contains(byte).then_some(b'\\').into_iter().chain([*byte]);
    text.iter().flat_map(escaped).collect()
}

impl Reach {
    /// A glob that covers it.
    pub fn glob(&self) -> Vec<u8> {
        match self {
            Reach::Glob(glob) => glob.clone(),
            Reach::Pieces(pieces) => Vec::from_iter(pieces.iter().flat_map(|piece| match piece {
                Piece::Text(text) => escape(text),
                Piece::Any | Piece::Integer => b"*".to_vec(),
            })),
        }
    }

    fn prefix(&self) -> &[u8] {
        match self {
            Reach::Glob(glob) => glob.split(|byte| SPECIAL.contains(byte)).next().unwrap_or(&[]),
            Reach::Pieces(pieces) => match pieces.first() {
                Some(Piece::Text(text)) => text,
                _ => &[],
            },
        }
    }

    fn contains(&self, key: &[u8]) -> bool {
        let pieces = match self {
            Reach::Glob(glob) => return spec::glob::matches(glob, key, false),
            Reach::Pieces(pieces) => pieces,
        };
        // `ends[n]` says whether the pieces so far can stand for the first n bytes.
        let mut ends = Vec::from_iter((0..=key.len()).map(|end| end == 0));
        for piece in pieces {
            let mut is_open = false;
            let next = (0..=key.len()).map(|end| match piece {
                Piece::Text(text) => key[..end].ends_with(text) && ends[end - text.len()],
                Piece::Any => {
                    is_open |= ends[end];
                    is_open
                }
                Piece::Integer if end == 0 => false,
                Piece::Integer => {
                    let is_digit = key[end - 1].is_ascii_digit();
                    is_open = match is_digit {
                        true => is_open || ends[end - 1],
                        false => key[end - 1] == b'-' && ends[end - 1],
                    };
                    is_open && is_digit
                }
            });
            ends = next.collect();
        }
        ends[key.len()]
    }
}

/// Many reaches, indexed by their fixed starts so that a key is tried against few of them.
pub struct Reaches<'a> {
    by_prefix: HashMap<&'a [u8], Vec<&'a Reach>>,
    prefix_lengths: BTreeSet<usize>,
}

impl<'a> Reaches<'a> {
    pub fn new(reaches: impl IntoIterator<Item = &'a Reach>) -> Reaches<'a> {
        let mut by_prefix: HashMap<_, Vec<_>> = HashMap::default();
        for reach in reaches {
            by_prefix.entry(reach.prefix()).or_default().push(reach);
        }
        Reaches { prefix_lengths: by_prefix.keys().map(|prefix| prefix.len()).collect(), by_prefix }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        let prefixes = self.prefix_lengths.iter().map_while(|&len| key.get(..len));
        prefixes.filter_map(|prefix| self.by_prefix.get(prefix)).flatten().any(|r| r.contains(key))
    }

    /// One glob that covers them all, for SCAN's MATCH.
    pub fn glob(&self) -> Vec<u8> {
        let shared = self.by_prefix.keys().copied().reduce(|one, other| {
            &one[..one.iter().zip(other).take_while(|(one, other)| one == other).count()]
        });
        [escape(shared.unwrap_or_default()), b"*".to_vec()].concat()
    }
}
