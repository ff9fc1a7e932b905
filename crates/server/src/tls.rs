//! What the server does about TLS beyond the encryption, which is the event loop's.

use std::time::Duration;

use config::{Config, TlsAuthClients, TlsAuthClientsUser};
use net::{ClientAuth, TlsAcceptor, TlsConnector, TlsError, TlsSettings};
use resp::Output;

use crate::connection::{Connection, Modes, State};
use crate::dispatch::Call;
use crate::worker::{PROTECTED_MODE, Worker};

/// A peer that never finishes its handshake must not keep one of `maxclients` for ever.
const HANDSHAKE_MS: i64 = 60_000;

/// Reads the certificates and keys, if TLS is on.
pub fn load(config: &Config) -> Result<Option<TlsAcceptor>, TlsError> {
    if config.tls_port == 0 {
        return Ok(None);
    }
    TlsAcceptor::new(&settings(config)).map(Some)
}

/// For the cluster bus, which has no passwords, and so always asks for a certificate.
pub fn mutual_acceptor(config: &Config) -> Result<TlsAcceptor, TlsError> {
    TlsAcceptor::new(&TlsSettings { auth_clients: ClientAuth::Required, ..settings(config) })
}

/// For connections that this server opens. It shows the client certificate, or else its own.
pub fn connector(config: &Config) -> Result<TlsConnector, TlsError> {
    let mut settings = settings(config);
    if config.tls_client_cert_file.is_some() {
        settings.cert_file = config.tls_client_cert_file.clone();
        settings.key_file = config.tls_client_key_file.clone();
        settings.key_file_pass = config.tls_client_key_file_pass.clone();
    }
    TlsConnector::new(&settings)
}

fn settings(config: &Config) -> TlsSettings {
    TlsSettings {
        cert_file: config.tls_cert_file.clone(),
        key_file: config.tls_key_file.clone(),
        key_file_pass: config.tls_key_file_pass.clone(),
        ca_cert_file: config.tls_ca_cert_file.clone(),
        ca_cert_dir: config.tls_ca_cert_dir.clone(),
        auth_clients: match config.tls_auth_clients {
            TlsAuthClients::No => ClientAuth::Off,
            TlsAuthClients::Optional => ClientAuth::Optional,
            TlsAuthClients::Yes => ClientAuth::Required,
        },
        protocols: config.tls_protocols.clone(),
        ciphers: config.tls_ciphers.clone(),
        ciphersuites: config.tls_ciphersuites.clone(),
        prefer_server_ciphers: config.tls_prefer_server_ciphers,
        session_caching: config.tls_session_caching,
        session_cache_size: config.tls_session_cache_size,
        session_cache_timeout: Duration::from_secs(config.tls_session_cache_timeout),
    }
}

impl Worker {
    /// Runs before a TLS connection's first request, when its peer is known and can be answered.
    #[cold]
    pub fn greet_over_tls(&mut self, conn: &mut Connection) {
        conn.modes.remove(Modes::TLS_UNGREETED);
        self.db.refresh();
        if self.is_protected_from(&conn.client.peer) {
            self.stats.connections_rejected.add(1);
            self.send(conn, &mut Output::from(PROTECTED_MODE.to_vec()));
            conn.state = State::Closing;
        } else if self.db.config().tls_auth_clients_user == TlsAuthClientsUser::CommonName
            && let Some(name) = self.reactor.peer_common_name(conn.id)
        {
            self.log_in_by_certificate(conn, name.as_bytes());
        }
    }

    fn log_in_by_certificate(&mut self, conn: &mut Connection, name: &[u8]) {
        let user = self.shared.users.read().get(name).filter(|user| user.is_enabled()).cloned();
        match user {
            Some(user) => {
                conn.modes.remove(Modes::STRANGER);
                conn.set_user(user);
            }
            None => Call::new(self, conn).log_refusal(acl::Reason::TlsCert, b"", name),
        }
    }

    pub fn end_overdue_handshakes(&mut self) {
        let overdue = self.connections().filter(|conn| {
            conn.modes.contains(Modes::TLS_UNGREETED)
                && self.db.now() - conn.client.connected_at > HANDSHAKE_MS
                && self.reactor.is_handshaking(conn.id)
        });
        for id in Vec::from_iter(overdue.map(|conn| conn.id)) {
            self.with_connection(id, Self::kill);
        }
    }

    pub fn log_tls_failure(&self, conn: &Connection) {
        if let Some(reason) = self.reactor.tls_failure(conn.id) {
            tracing::info!("TLS failed with {}: {reason}", conn.client.peer);
        }
    }
}
