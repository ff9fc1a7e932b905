//! The description of one command, and the calls that build it at compile time.

use crate::flags::next_word;
use crate::keys::{Finder, KeySpec};
use crate::{Categories, CommandId, Flags, KeyFlags};

#[derive(Clone, Copy, Debug)]
// Keeps what every request reads on one cache line, ahead of the documentation.
#[repr(C, align(64))]
pub struct Command {
    /// In lower case, such as `get` or `client|list`.
    pub name: &'static str,
    /// The number of arguments, counting the name. Negative means at least that many.
    pub arity: i32,
    pub flags: Flags,
    pub categories: Categories,
    pub(crate) finder: Option<Finder>,
    pub(crate) sole_key: Option<u8>,
    pub(crate) is_container: bool,
    pub(crate) parent: Option<CommandId>,
    pub(crate) key_specs: &'static [KeySpec],

    /// The family, as COMMAND DOCS names it.
    pub group: &'static str,
    /// The version of Redis, or else Valkey, that introduced it.
    pub since: &'static str,
    pub summary: &'static str,
    /// Hints for cluster clients and proxies, separated by spaces.
    pub tips: &'static str,
    /// The arguments, in the notation of the `usage` module.
    pub(crate) usage: &'static str,
    /// Since which version, and in favour of what.
    pub(crate) deprecation: Option<(&'static str, &'static str)>,
}

impl Command {
    /// Whether `argc` arguments, counting the name, satisfy the arity.
    #[inline]
    pub fn accepts(&self, argc: usize) -> bool {
        let wanted = self.arity.unsigned_abs() as usize;
        argc == wanted || (self.arity < 0 && argc > wanted)
    }

    /// Whether its first argument names a subcommand.
    #[inline]
    pub fn is_container(&self) -> bool {
        self.is_container
    }

    /// The index of the key, if the command always has exactly one. Any request that the command
    /// [accepts](Self::accepts) is long enough to have it.
    #[inline]
    pub fn sole_key(&self) -> Option<usize> {
        self.sole_key.map(usize::from)
    }

    /// Whether any form of the command takes a key.
    #[inline]
    pub fn has_keys(&self) -> bool {
        self.key_specs.iter().any(|spec| !spec.flags.contains(KeyFlags::NOT_KEY))
    }
}

/// Begins a description. `words` holds flags, and the `@categories` that the flags do not imply.
pub(crate) const fn command(
    name: &'static str,
    arity: i32,
    since: &'static str,
    words: &str,
) -> Command {
    let (mut flags, mut categories) = (Flags::empty(), Categories::empty());
    let mut words = words.as_bytes();
    while let Some(word) = next_word(&mut words) {
        match word {
            [b'@', name @ ..] => {
                categories = categories.union(Categories::named(name).expect("unknown category"));
            }
            name => flags = flags.union(Flags::named(name).expect("unknown flag")),
        }
    }
    Command {
        name,
        arity,
        flags,
        categories: categories.with_implied(flags),
        finder: None,
        sole_key: None,
        is_container: false,
        parent: None,
        key_specs: &[],
        group: "",
        since,
        summary: "",
        tips: "",
        usage: "",
        deprecation: None,
    }
}

impl Command {
    pub(crate) const fn keys(mut self, specs: &'static [KeySpec]) -> Self {
        self.key_specs = specs;
        if let [spec] = specs
            && let Some(index) = spec.single_index()
        {
            assert!((index as u32) < self.arity.unsigned_abs(), "the arity must cover the key");
            self.sole_key = Some(index);
        }
        self
    }

    pub(crate) const fn finder(self, finder: Finder) -> Self {
        Self { finder: Some(finder), ..self }
    }

    pub(crate) const fn tips(self, tips: &'static str) -> Self {
        Self { tips, ..self }
    }

    pub(crate) const fn usage(self, usage: &'static str) -> Self {
        Self { usage, ..self }
    }

    pub(crate) const fn deprecated(self, since: &'static str, successor: &'static str) -> Self {
        Self { deprecation: Some((since, successor)), ..self }
    }

    pub(crate) const fn summary(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }
}
