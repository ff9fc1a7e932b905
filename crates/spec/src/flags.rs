//! The three sets of flags in a description. Each is declared in the order that Redis lists it.

use bitflags::bitflags;

bitflags! {
    /// How the server must treat a command.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1 << 0;
        const READONLY = 1 << 1;
        /// May use more memory, so it is refused above `maxmemory`.
        const DENYOOM = 1 << 2;
        /// Redis has it in a module.
        const MODULE = 1 << 31;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        /// Allowed while data is being loaded.
        const LOADING = 1 << 7;
        /// Allowed on a replica that has lost its primary.
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        /// Behaves as if ASKING came before it.
        const ASKING = 1 << 11;
        const FAST = 1 << 12;
        /// Allowed before logging in, and to every user.
        const NO_AUTH = 1 << 13;
        const NO_MANDATORY_KEYS = 1 << 14;
        const NO_ASYNC_LOADING = 1 << 15;
        const NO_MULTI = 1 << 16;
        /// Allowed while a script is running too long.
        const ALLOW_BUSY = 1 << 17;

        /// Not a write, but may add to the change log.
        const MAY_REPLICATE = 1 << 18;
        /// Closed to clients unless an `enable-*-command` option opens it.
        const PROTECTED = 1 << 19;
        /// Finds keys as it runs, or needs the Lua state: takes the roaming token.
        const ROAMS = 1 << 20;
        /// Works on the whole keyspace: takes every shard.
        const ALL_SHARDS = 1 << 21;
        /// Meant for other servers, not for applications.
        const SYSCMD = 1 << 22;
        /// Redis does not have it.
        const VALKEY_ONLY = 1 << 23;
    }

    /// The groups of commands that an ACL rule can name, as in `+@read`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1 << 0;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        /// Has no commands here, but Redis's ACL files may name it.
        const ARRAY = 1 << 8;
        const BITMAP = 1 << 9;
        const HYPERLOGLOG = 1 << 10;
        const GEO = 1 << 11;
        const STREAM = 1 << 12;
        const PUBSUB = 1 << 13;
        const ADMIN = 1 << 14;
        const FAST = 1 << 15;
        const SLOW = 1 << 16;
        const BLOCKING = 1 << 17;
        const DANGEROUS = 1 << 18;
        const CONNECTION = 1 << 19;
        const TRANSACTION = 1 << 20;
        const SCRIPTING = 1 << 21;
        const CACHE = 1 << 22;
        /// Reaches keys whatever a user's key patterns are, so `+@write` does not grant it.
        const INVALIDATE = 1 << 23;
        const LOCK = 1 << 24;
        const RATELIMIT = 1 << 25;
        const BLOOM = 1 << 26;
        const CUCKOO = 1 << 27;
        const CMS = 1 << 28;
        const TOPK = 1 << 29;
        const TDIGEST = 1 << 30;
        const JSON = 1 << 31;
    }

    /// What a command does with a key. The first four describe the stored value (read only, read
    /// and written, overwritten, removed); the next four, what the user sees or changes.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct KeyFlags: u16 {
        const RO = 1 << 0;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        /// Picks a cluster slot like a key, but is not one.
        const NOT_KEY = 1 << 8;
        /// The key spec may miss keys.
        const INCOMPLETE = 1 << 9;
        /// The flags are the widest that any options need.
        const VARIABLE_FLAGS = 1 << 10;
    }
}

/// `bitflags` finds a flag by name only at run time and only in capitals.
macro_rules! by_name {
    ($($set:ident),*) => {$(
        impl $set {
            /// The flag with this name, in any case.
            pub const fn named(name: &[u8]) -> Option<Self> {
                let mut flags = <Self as bitflags::Flags>::FLAGS;
                while let [flag, rest @ ..] = flags {
                    if flag.name().as_bytes().eq_ignore_ascii_case(name) {
                        return Some(*flag.value());
                    }
                    flags = rest;
                }
                None
            }
        }
    )*};
}
by_name!(Flags, Categories, KeyFlags);

impl Flags {
    /// The names that COMMAND shows.
    pub(crate) fn names(self) -> impl Iterator<Item = String> {
        let shown =
            self & Self::from_bits_retain(Self::MAY_REPLICATE.bits() - 1).union(Self::MODULE);
        shown.iter_names().map(|(name, _)| name.to_lowercase())
    }
}

impl Categories {
    /// The names in lower case, without `@`.
    pub fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, _)| name.to_lowercase())
    }

    /// Adds the categories that follow from a command's flags.
    pub(crate) const fn with_implied(mut self, flags: Flags) -> Self {
        let mut implications: &[_] = &[
            (Flags::WRITE, Self::WRITE),
            (Flags::ADMIN, Self::ADMIN.union(Self::DANGEROUS)),
            (Flags::PUBSUB, Self::PUBSUB),
            (Flags::FAST, Self::FAST),
            (Flags::BLOCKING, Self::BLOCKING),
        ];
        while let [(flag, implied), rest @ ..] = implications {
            if flags.contains(*flag) {
                self = self.union(*implied);
            }
            implications = rest;
        }
        if flags.contains(Flags::READONLY) && !self.contains(Self::SCRIPTING) {
            self = self.union(Self::READ);
        }
        if self.contains(Self::INVALIDATE) {
            self = self.difference(Self::WRITE);
        }
        if self.contains(Self::FAST) { self } else { self.union(Self::SLOW) }
    }
}

impl KeyFlags {
    pub(crate) const fn from_words(words: &str) -> Self {
        let (mut flags, mut words) = (Self::empty(), words.as_bytes());
        while let Some(word) = next_word(&mut words) {
            flags = flags.union(Self::named(word).expect("unknown key flag"));
        }
        flags
    }

    pub(crate) fn names(self) -> impl Iterator<Item = String> {
        let spell = |name: &str| if name.len() == 2 { name.into() } else { name.to_lowercase() };
        self.iter_names().map(move |(name, _)| spell(name))
    }
}

/// Takes the text before the next space.
pub(crate) const fn next_word<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    if text.is_empty() {
        return None;
    }
    let mut len = 0;
    while len < text.len() && text[len] != b' ' {
        len += 1;
    }
    let (word, rest) = text.split_at(len);
    *text = rest.trim_ascii_start();
    Some(word)
}
