//! What happened to a key, in the words of keyspace notifications.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// Its letter in `notify-keyspace-events`.
    pub class: u8,
    pub name: &'static str,
}

impl Event {
    pub const DEL: Self = Self::generic("del");
    pub const EXPIRE: Self = Self::generic("expire");
    pub const PERSIST: Self = Self::generic("persist");
    pub const SET: Self = Self::string("set");
    pub const EXPIRED: Self = Self { class: b'x', name: "expired" };
    pub const EVICTED: Self = Self { class: b'e', name: "evicted" };
    pub const NEW: Self = Self { class: b'n', name: "new" };
    pub const KEY_MISS: Self = Self { class: b'm', name: "keymiss" };
    pub const OVERWRITTEN: Self = Self { class: b'o', name: "overwritten" };
    pub const TYPE_CHANGED: Self = Self { class: b'c', name: "type_changed" };

    pub const fn generic(name: &'static str) -> Self {
        Self { class: b'g', name }
    }

    pub const fn string(name: &'static str) -> Self {
        Self { class: b'$', name }
    }

    pub const fn list(name: &'static str) -> Self {
        Self { class: b'l', name }
    }

    pub const fn set(name: &'static str) -> Self {
        Self { class: b's', name }
    }

    pub const fn hash(name: &'static str) -> Self {
        Self { class: b'h', name }
    }

    pub const fn zset(name: &'static str) -> Self {
        Self { class: b'z', name }
    }

    pub const fn stream(name: &'static str) -> Self {
        Self { class: b't', name }
    }

    pub const fn module(name: &'static str) -> Self {
        Self { class: b'd', name }
    }
}

/// An event, kept until the server publishes it.
#[derive(Debug)]
pub struct Notice {
    pub event: Event,
    pub database: u32,
    pub key: Vec<u8>,
    /// The hash fields that it concerns.
    pub members: Vec<Vec<u8>>,
}

/// A key that caching clients must be told of.
#[derive(Debug)]
pub struct ChangedKey {
    pub key: Vec<u8>,
    /// False if it expired or was evicted.
    pub by_command: bool,
}
