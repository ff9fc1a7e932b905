//! The handlers of the data commands, a module for each family. Knows nothing of sockets or locks:
//! a handler runs with its keys' shards held, reads, checks, changes, and then answers.

mod args;
mod bitmaps;
mod block;
mod cache;
mod deadline;
mod error;
mod geo;
mod hashes;
mod hyperloglog;
mod json;
mod keys;
mod lists;
mod long_double;
mod multi_pop;
mod random;
mod scan;
mod sets;
mod sketches;
mod sort;
mod sorted_sets;
mod streams;
mod strings;

pub use args::{Args, FromArg, Keyword};
pub use block::{Block, Nothing, Timeout};
pub use cache::{check_tags, log_for_larder};
use collections::Part;
use collections::list::End;
pub use error::CommandError;
pub use keys::encoding_of;
use keyspace::Db;
use resp::{Replied, Reply};
use spec::Categories;

pub type Outcome = Result<Replied, CommandError>;

/// On an error, whatever the handler has written is taken back.
pub type Handler = fn(&mut Db, Args<'_>, &mut Reply) -> Outcome;

const FAMILIES: &[&[Binding]] = &[
    // One line for each family.
    bitmaps::HANDLERS,
    cache::HANDLERS,
    geo::HANDLERS,
    hashes::HANDLERS,
    hyperloglog::HANDLERS,
    json::HANDLERS,
    lists::HANDLERS,
    sets::HANDLERS,
    sketches::HANDLERS,
    sort::HANDLERS,
    sorted_sets::HANDLERS,
    keys::HANDLERS,
    streams::HANDLERS,
    strings::HANDLERS,
];

pub fn bindings() -> impl Iterator<Item = &'static Binding> {
    FAMILIES.iter().copied().flatten()
}

/// Ties a handler to its description in `spec`.
#[derive(Clone, Copy)]
pub struct Binding {
    pub id: spec::CommandId,
    pub handler: Handler,
    pub part: PartAt,
}

/// The arguments that say which part of its value a command wants. It is loaded ahead of time.
#[derive(Clone, Copy)]
pub enum PartAt {
    Nowhere,
    /// A short string comes with its key, so this is only for connections that deal in long ones.
    IfLong(&'static Part<'static>),
    /// Negative numbers count from the end.
    Member(i8),
    /// This argument and the next.
    TwoMembers(u8),
    /// This argument is the first byte's offset, and the next is the last one's.
    Bytes(u8),
    /// This argument is an offset, and the next is what to write there.
    Patch(u8),
    Size,
    Whole,
    First,
    Last,
    Beyond(End),
    /// The ends of two lists that the next two arguments name, or else the last and the first.
    Ends,
    /// This argument is a position.
    Rank(u8),
    /// The same, counted from the end.
    ReverseRank(u8),
    /// This argument is a bound on scores.
    Score(u8),
    /// The last two arguments are a score and a member.
    LastScored,
}

impl PartAt {
    /// For a command that drops or measures a string.
    const LONG_SIZE: Self = Self::IfLong(&Part::Size);
    /// For one that overwrites or moves it.
    const LONG_ENTRY: Self = Self::IfLong(&Part::Entry);

    /// The request's arity may be wrong.
    #[inline(always)]
    pub fn of<'a>(self, args: &[&'a [u8]], has_long_values: bool) -> Part<'a> {
        let arg = |index: usize| args.get(index).map_or(&[][..], |arg| arg);
        match self {
            Self::IfLong(part) if has_long_values => *part,
            Self::IfLong(_) | Self::Nowhere => Part::Nothing,
            Self::Member(index) => {
                let from = if index < 0 { args.len() } else { 0 };
                Part::Member(arg(from.wrapping_add_signed(index.into())))
            }
            _ => self.of_rarer(args),
        }
    }

    /// What is wanted of the second key, if that differs, or else another part of the only one.
    #[inline(always)]
    pub fn second<'a>(self, args: &[&'a [u8]]) -> Option<Part<'a>> {
        match self {
            Self::TwoMembers(index) => Some(Part::Member(args.get(usize::from(index) + 1)?)),
            Self::Ends => Some(Part::Beyond(named_end(args.get(4)).unwrap_or(End::Front))),
            _ => None,
        }
    }

    fn of_rarer<'a>(self, args: &[&'a [u8]]) -> Part<'a> {
        let arg = |index: u8| args.get(usize::from(index)).map_or(&[][..], |arg| arg);
        let score = |text: &[u8]| resp::parse_f64(text.strip_prefix(b"(").unwrap_or(text));
        match (self, args) {
            (Self::Bytes(index), _) => {
                let offset = |index| resp::parse_u64(arg(index))?.try_into().ok();
                Part::Bytes(offset(index).unwrap_or(0), offset(index + 1).unwrap_or(u32::MAX))
            }
            (Self::TwoMembers(index), _) => Part::Member(arg(index)),
            (Self::Patch(index), _) => {
                let first = resp::parse_u64(arg(index)).unwrap_or(0) as u32;
                Part::Bytes(first, first.saturating_add(arg(index + 1).len() as u32))
            }
            (Self::Beyond(end), _) => Part::Beyond(end),
            (Self::Ends, _) if named_end(args.get(3)) == Some(End::Front) => Part::Rank(0),
            (Self::Size, _) => Part::Size,
            (Self::First, _) => Part::Rank(0),
            (Self::Last | Self::Ends, _) => Part::Rank(-1),
            (Self::Rank(index), _) => resp::parse_i64(arg(index)).map_or(Part::Whole, Part::Rank),
            (Self::ReverseRank(index), _) => {
                resp::parse_i64(arg(index)).map_or(Part::Whole, |rank| Part::Rank(!rank))
            }
            (Self::Score(index), _) => score(arg(index)).map_or(Part::Whole, Part::Score),
            (Self::LastScored, [.., text, member]) => {
                Part::Scored(member, score(text).unwrap_or(0.0) as f32)
            }
            _ => Part::Whole,
        }
    }
}

fn named_end(arg: Option<&&[u8]>) -> Option<End> {
    End::from_arg(arg?).ok()
}

const fn bind(name: &str, handler: Handler) -> Binding {
    let id = spec::find(name.as_bytes()).expect("every handler has a description");
    let whole_values = Categories::STRING.union(Categories::KEYSPACE).union(cache::CATEGORIES);
    let is_about_members = !id.command().categories.intersects(whole_values);
    Binding {
        id,
        handler,
        part: if is_about_members { PartAt::Member(2) } else { PartAt::IfLong(&Part::Whole) },
    }
}

impl Binding {
    pub const fn wants(self, part: PartAt) -> Self {
        Self { part, ..self }
    }

    pub const fn member_at(self, index: i8) -> Self {
        Self { part: PartAt::Member(index), ..self }
    }

    pub const fn bytes_at(self, index: u8) -> Self {
        Self { part: PartAt::Bytes(index), ..self }
    }
}
