//! The tokens of fenced locks, and the string that stands for a lock.

use std::ops::Range;
use std::sync::OnceLock;

use collections::Entry;
use parking_lot::Mutex;
use smallvec::SmallVec;

/// Makes a new term durable, and gives its tokens; or else the reason.
type TermSource = Box<dyn Fn() -> Result<Range<i64>, String> + Send + Sync>;

/// Hands out tokens in rising order, to all keys from one range.
#[derive(Default)]
pub struct Fencing {
    state: Mutex<State>,
    source: OnceLock<TermSource>,
}

#[derive(Default)]
struct State {
    tokens: Range<i64>,
    /// Sorted.
    closed_slots: Vec<u16>,
}

#[derive(Debug, thiserror::Error)]
pub enum NoToken {
    #[error("TRYAGAIN Locks are not granted while their slot is moved key by key")]
    SlotMoving,
    #[error("ERR cannot begin a term of fencing tokens: {0}")]
    NoTerm(String),
}

impl Fencing {
    /// Only the first call counts.
    pub fn draw_terms_from(&self, source: TermSource) {
        _ = self.source.set(source);
    }

    /// The key's shard must be held, so that its tokens are stored in the order given.
    #[inline]
    pub fn next_token(&self, key: &[u8]) -> Result<i64, NoToken> {
        let state = &mut *self.state.lock();
        if !state.closed_slots.is_empty()
            && state.closed_slots.binary_search(&spec::slot(key)).is_ok()
        {
            return Err(NoToken::SlotMoving);
        }
        loop {
            if let Some(token) = state.tokens.next() {
                return Ok(token);
            }
            let source = self.source.get().ok_or(NoToken::NoTerm("nothing keeps them".into()))?;
            state.tokens = source().map_err(NoToken::NoTerm)?;
        }
    }

    /// Makes the next token the first of a new term.
    pub fn end_term(&self) {
        self.state.lock().tokens = 0..0;
    }

    /// Names the slots whose former owner may have given out higher tokens than this node's.
    pub fn close_slots(&self, slots: impl Iterator<Item = u16>) {
        self.state.lock().closed_slots = slots.collect();
    }
}

/// A lock is a string with a deadline, so files, replicas and Redis all keep it as it is.
#[derive(Clone, Copy)]
pub struct Lock<'a> {
    pub token: i64,
    pub owner: &'a [u8],
}

/// With the version of the format. The token, a colon and the owner follow.
const PREFIX: &[u8] = b"fence:1:";

impl<'a> Lock<'a> {
    #[inline]
    pub fn of(entry: &'a Entry) -> Option<Self> {
        let rest = entry.as_str()?.bytes().strip_prefix(PREFIX)?;
        let (token, owner) = rest.split_at(rest.iter().position(|&byte| byte == b':')?);
        Some(Self { token: resp::parse_i64(token)?, owner: &owner[1..] })
    }

    pub fn text(self) -> SmallVec<[u8; 96]> {
        let (mut text, mut digits) = (SmallVec::new(), itoa::Buffer::new());
        for part in [PREFIX, digits.format(self.token).as_bytes(), b":", self.owner] {
            text.extend_from_slice(part);
        }
        text
    }
}
