//! TLS, on rustls.

mod connector;
mod files;
mod resumption;
mod session;
mod settings;
mod subject;
mod suites;

pub use connector::TlsConnector;
pub use files::read_pem;
pub(crate) use session::Session;
pub use settings::{ClientAuth, TlsAcceptor, TlsError, TlsSettings};
