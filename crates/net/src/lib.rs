//! Event loops on io_uring and mio, with TLS, and mailboxes between them.
//! Knows nothing of commands.
//!
//! Each thread owns a [`Reactor`] and turns it: [`Reactor::poll`], then [`Reactor::next_event`]
//! until it runs dry, answering with [`Reactor::send`]. The reactor decides what to do about
//! each socket; a driver only carries that out on one kernel interface.

mod chunk;
mod driver;
mod id;
mod mailbox;
mod outbound;
mod outbox;
mod reactor;
mod socket;
mod tls;

pub use chunk::Chunk;
pub use driver::Backend;
pub use id::{ConnId, ListenerId};
pub use mailbox::Mailbox;
pub use outbound::{Dialer, Outbound};
pub use reactor::{Close, Event, Reactor};
pub use socket::{Address, Listener, Stream, raise_open_files_limit};
pub use tls::{ClientAuth, TlsAcceptor, TlsConnector, TlsError, TlsSettings, read_pem};
