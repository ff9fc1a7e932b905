//! From a name to its command, without allocating or looping over the name's bytes.
//!
//! A name is folded into two words, which with its length identify it exactly up to 16 bytes.
//! Those are the key of an open-addressed table that is built at compile time.

use std::fmt;

use crate::{CommandId, count};

/// Finds the command, or the subcommand, that a request names. The arity is not checked, so a
/// container with no arguments resolves to itself.
#[inline(always)]
pub fn resolve(args: &[&[u8]]) -> Result<CommandId, ResolveError> {
    let Some(id) = args.first().and_then(|name| lookup(None, name)) else {
        return Err(ResolveError::unknown_command(args));
    };
    match args.get(1) {
        Some(name) if id.command().is_container() => resolve_subcommand(id, name),
        _ => Ok(id),
    }
}

#[inline(never)]
fn resolve_subcommand(container: CommandId, name: &[u8]) -> Result<CommandId, ResolveError> {
    lookup(Some(container), name).ok_or_else(|| ResolveError::unknown_subcommand(container, name))
}

/// Finds a command by its full name, such as `get` or `client|list`, in any case.
pub const fn find(name: &[u8]) -> Option<CommandId> {
    let mut bar = 0;
    while bar < name.len() && name[bar] != b'|' {
        bar += 1;
    }
    let (top, rest) = name.split_at(bar);
    match (lookup(None, top), rest) {
        (Some(container), [_, name @ ..]) => lookup(Some(container), name),
        (found, _) => found,
    }
}

/// [`find`] for a constant, which fails to compile if there is no such command.
pub const fn id(name: &str) -> CommandId {
    find(name.as_bytes()).expect("no command has this name")
}

/// The error reply to a request that names no known command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResolveError(Box<[u8]>);

impl ResolveError {
    /// How much of the name, and of the arguments together, the message repeats.
    const QUOTED_BYTES: usize = 128;

    /// Also serves for a command that is described here but has no handler.
    #[cold]
    pub fn unknown_command(args: &[&[u8]]) -> Self {
        let name = clip(args.first().copied().unwrap_or_default(), Self::QUOTED_BYTES);
        let mut message = [b"ERR unknown command '", name, b"'"].concat();
        if let [_, rest @ ..] = args
            && !rest.is_empty()
        {
            message.extend(b", with args beginning with: ");
            let end = message.len() + Self::QUOTED_BYTES;
            for arg in rest {
                let Some(room @ 1..) = end.checked_sub(message.len()) else { break };
                message.extend([b"'", clip(arg, room), b"' "].concat());
            }
        }
        Self(message.into())
    }

    #[cold]
    pub fn unknown_subcommand(container: CommandId, name: &[u8]) -> Self {
        let advice = format!("'. Try {} HELP.", container.command().name.to_uppercase());
        let name = clip(name, Self::QUOTED_BYTES);
        Self([b"ERR unknown subcommand '", name, advice.as_bytes()].concat().into())
    }

    /// The exact message; `Display` replaces bytes that are not UTF-8.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for ResolveError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl std::error::Error for ResolveError {}

/// Redis prints arguments as C strings, so a zero byte ends one.
fn clip(text: &[u8], limit: usize) -> &[u8] {
    &text[..text.iter().take(limit).take_while(|byte| **byte != 0).count()]
}

const SLOT_BITS: u32 = 11;
const SLOTS: usize = 1 << SLOT_BITS;
const EXACT_UP_TO: usize = 16;
const LONGEST_NAME: usize = 64;

#[derive(Clone, Copy)]
struct Slot {
    head: u64,
    tail: u64,
    /// The name's length and its container. Zero marks a free slot.
    tag: u32,
    id: CommandId,
}

static TABLE: [Slot; SLOTS] = build_table();

#[inline(always)]
const fn lookup(container: Option<CommandId>, name: &[u8]) -> Option<CommandId> {
    let Some(wanted) = Slot::fold(container, name) else { return None };
    let mut index = wanted.home();
    loop {
        let slot = &TABLE[index];
        if slot.head == wanted.head
            && slot.tail == wanted.tail
            && slot.tag == wanted.tag
            && (name.len() <= EXACT_UP_TO
                || slot.id.own_name().as_bytes().eq_ignore_ascii_case(name))
        {
            return Some(slot.id);
        }
        if slot.tag == 0 {
            return None;
        }
        index = (index + 1) % SLOTS;
    }
}

const fn build_table() -> [Slot; SLOTS] {
    assert!(count() * 2 <= SLOTS, "probes stay short only in a half-empty table");
    let mut table = [Slot { head: 0, tail: 0, tag: 0, id: CommandId(0) }; SLOTS];
    let mut id = CommandId(0);
    while id.index() < count() {
        let slot = Slot::fold(id.parent(), id.own_name().as_bytes()).expect("a name that fits");
        let mut index = slot.home();
        while table[index].tag != 0 {
            index = (index + 1) % SLOTS;
        }
        table[index] = Slot { id, ..slot };
        id.0 += 1;
    }
    table
}

impl Slot {
    /// Reads the name's two ends, which overlap unless it is long.
    #[inline(always)]
    const fn fold(container: Option<CommandId>, name: &[u8]) -> Option<Self> {
        let len = name.len();
        let (head, tail) = match *name {
            [] => return None,
            [a] => (a as u64, 0),
            [a, b] => (u16::from_le_bytes([a, b]) as u64, 0),
            [a, b, c] => (u32::from_le_bytes([a, b, c, 0]) as u64, 0),
            [a, b, c, d, ..] if len <= 8 => {
                let [e, f, g, h] = *name.last_chunk().expect("four bytes or more");
                (u64::from_le_bytes([a, b, c, d, e, f, g, h]), 0)
            }
            _ if len > LONGEST_NAME => return None,
            _ => (
                u64::from_le_bytes(*name.first_chunk().expect("over eight bytes")),
                lowercase(u64::from_le_bytes(*name.last_chunk().expect("over eight bytes"))),
            ),
        };
        let family = match container {
            Some(id) => id.0 as u32 + 1,
            None => 0,
        };
        Some(Self { head: lowercase(head), tail, tag: family << 8 | len as u32, id: CommandId(0) })
    }

    #[inline(always)]
    const fn home(&self) -> usize {
        let mixed = self.head ^ self.tail.rotate_left(29) ^ self.tag as u64;
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS)) as usize
    }
}

/// Lowers the capitals among eight bytes. Setting bit 5 of every byte would be shorter, but would
/// take a carriage return for a hyphen.
#[inline(always)]
const fn lowercase(word: u64) -> u64 {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let low_bits = word & (0x7f * EACH);
    let from_a = low_bits + (0x80 - b'A' as u64) * EACH;
    let past_z = low_bits + (0x7f - b'Z' as u64) * EACH;
    word | (from_a & !past_z & !word & (0x80 * EACH)) >> 2
}
