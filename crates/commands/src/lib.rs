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
    /// Negative numbers count from the end.
    Member(i8),
    /// This argument is the first byte's offset, and the next is the last one's.
    Bytes(u8),
}

const fn bind(name: &str, handler: Handler) -> Binding {
    let id = spec::find(name.as_bytes()).expect("every handler has a description");
    let whole_values = Categories::STRING.union(Categories::KEYSPACE).union(cache::CATEGORIES);
    let is_about_members = !id.command().categories.intersects(whole_values);
    Binding {
        id,
        handler,
        part: if is_about_members { PartAt::Member(2) } else { PartAt::Nowhere },
    }
}

impl Binding {
    /// The value is still loaded ahead of time, with an empty name for the member.
    pub const fn without_member(self) -> Self {
        self.member_at(i8::MAX)
    }

    pub const fn member_at(self, index: i8) -> Self {
        Self { part: PartAt::Member(index), ..self }
    }

    pub const fn bytes_at(self, index: u8) -> Self {
        Self { part: PartAt::Bytes(index), ..self }
    }
}
