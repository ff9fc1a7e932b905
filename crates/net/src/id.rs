//! Names for a reactor's sockets.

/// A connection of one reactor. Once it is closed, calls that name it do nothing, even if
/// another connection has taken its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConnId {
    pub(crate) index: u32,
    pub(crate) generation: u32,
}

impl ConnId {
    /// Names no connection of any reactor.
    pub const NONE: Self = Self { index: u32::MAX, generation: 0 };

    /// A small number that no other open connection of the reactor has.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

/// A listener of one reactor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ListenerId(pub(crate) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Conn(ConnId),
    Listener(ListenerId),
}

impl Source {
    /// The width of `to_bits`. Drivers may use the bits above.
    pub const BITS: u32 = 60;
    /// Generations start at 1 and wrap after this one; 0 marks a listener.
    pub const LAST_GENERATION: u32 = (1 << (Self::BITS - 32)) - 1;

    #[inline]
    pub fn to_bits(self) -> u64 {
        match self {
            Self::Conn(conn) => u64::from(conn.generation) << 32 | u64::from(conn.index),
            Self::Listener(listener) => listener.0.into(),
        }
    }

    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        let index = bits as u32;
        match (bits >> 32) as u32 & Self::LAST_GENERATION {
            0 => Self::Listener(ListenerId(index)),
            generation => Self::Conn(ConnId { index, generation }),
        }
    }
}
