use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use larder_net::{ClientAuth, Close, ConnId, TlsAcceptor, TlsSettings};
use resp::Output;
use rustls::crypto::{CipherSuiteCommon, CryptoProvider, aws_lc_rs};
use rustls::version::{TLS12, TLS13};
use rustls::{
    CipherSuite, ClientConfig, HandshakeKind, ServerConfig, SupportedCipherSuite, Tls12CipherSuite,
    Tls13CipherSuite,
};
use testkit::tls::{Authority, ServerFiles, TlsClient, wrap};

use crate::rig::{FLOOD, Rig, has_input, noise, on_each_backend};

fn connect(rig: &mut Rig, server: &TlsAcceptor, client: &Arc<ClientConfig>) -> (TlsClient, ConnId) {
    let (socket, stream) = rig.dial();
    (wrap(socket, client), rig.reactor.adopt_tls(stream, server))
}

/// Connects, and has four bytes echoed.
pub fn ping(
    rig: &mut Rig,
    server: &TlsAcceptor,
    client: &Arc<ClientConfig>,
) -> io::Result<(TlsClient, ConnId)> {
    let (mut client, conn) = connect(rig, server, client);
    let mut reply = [0; 4];
    rig.echo = true;
    let result =
        rig.serve(|| client.write_all(b"ping").and_then(|()| client.read_exact(&mut reply)));
    rig.echo = false;
    result?;
    assert_eq!(&reply, b"ping");
    Ok((client, conn))
}

pub fn settings_for(authority: &Authority) -> TlsSettings {
    let ServerFiles { cert, key, ca } = authority.server_files();
    TlsSettings {
        cert_file: Some(cert),
        key_file: Some(key),
        ca_cert_file: Some(ca),
        ..TlsSettings::default()
    }
}

fn acceptor(authority: &Authority, change: impl FnOnce(&mut TlsSettings)) -> TlsAcceptor {
    let mut settings = TlsSettings { auth_clients: ClientAuth::Off, ..settings_for(authority) };
    change(&mut settings);
    TlsAcceptor::new(&settings).unwrap()
}

#[test]
fn large_streams_pass_both_ways_and_end_cleanly() {
    let (authority, bytes) = (Authority::generate(), noise(FLOOD));
    let server = acceptor(&authority, |_| {});
    on_each_backend(|rig| {
        for version in [&TLS12, &TLS13] {
            let (mut client, conn) = connect(rig, &server, &authority.client(version, None));
            rig.serve(|| {
                client.write_all(&bytes).unwrap();
                client.conn.send_close_notify();
                client.flush().unwrap();
            });
            rig.until_signal("eof", conn);
            assert!(rig.input(conn) == bytes);

            let mut output = Output::default();
            for part in bytes.chunks(50_001) {
                output.push(&part[..3]);
                output.push_shared(Arc::new(part[3..].to_vec().into()));
            }
            rig.reactor.send(conn, &mut output);
            assert_eq!(rig.reactor.unsent(conn), FLOOD);
            rig.reactor.close(conn, Close::AfterSending);
            // This fails without the closing alert.
            assert!(rig.read_to_end(&mut client) == bytes);
        }
    });
}

#[test]
fn many_long_outputs_take_turns_and_all_arrive() {
    let (authority, bytes) = (Authority::generate(), noise(400_000));
    let (server, config) = (acceptor(&authority, |_| {}), authority.client(&TLS13, None));
    on_each_backend(|rig| {
        let mut clients: Vec<_> = (0..12).map(|_| ping(rig, &server, &config).unwrap()).collect();
        clients.iter().for_each(|(_, conn)| rig.send(*conn, &bytes));
        for (client, _) in clients.iter_mut().rev() {
            assert!(rig.read(client, bytes.len()) == bytes);
        }
    });
}

#[test]
fn a_refusal_queued_before_the_handshake_still_arrives() {
    let authority = Authority::generate();
    let server = acceptor(&authority, |_| {});
    on_each_backend(|rig| {
        let (mut client, conn) = connect(rig, &server, &authority.client(&TLS13, None));
        rig.send(conn, b"-ERR full\r\n");
        rig.reactor.close(conn, Close::AfterSending);
        rig.turn(Duration::ZERO);
        assert!(rig.reactor.is_handshaking(conn) && !has_input(&client.sock));
        assert_eq!(rig.read_to_end(&mut client), b"-ERR full\r\n");
    });
}

#[test]
fn records_may_arrive_a_byte_at_a_time() {
    let authority = Authority::generate();
    let server = acceptor(&authority, |_| {});
    on_each_backend(|rig| {
        let (mut client, conn) = ping(rig, &server, &authority.client(&TLS13, None)).unwrap();
        let mut record = Vec::new();
        client.conn.writer().write_all(b"slowly").unwrap();
        client.conn.write_tls(&mut record).unwrap();
        for byte in record {
            client.sock.write_all(&[byte]).unwrap();
            rig.turn(Duration::ZERO);
        }
        rig.until(|rig| rig.input(conn) == b"slowly");
    });
}

#[test]
fn plain_text_or_an_abandoned_handshake_fails_the_connection() {
    let authority = Authority::generate();
    let server = acceptor(&authority, |_| {});
    on_each_backend(|rig| {
        for (bytes, is_protocol_error) in
            [(&b"*1\r\n$4\r\nPING\r\n"[..], true), (b"\x16\x03", false)]
        {
            let (mut client, conn) = connect(rig, &server, &authority.client(&TLS13, None));
            client.sock.write_all(bytes).unwrap();
            drop(client);
            rig.until_signal("failed", conn);
            assert_eq!(rig.reactor.tls_failure(conn).is_some(), is_protocol_error);
        }
        assert!(rig.received.is_empty());
    });
}

#[test]
fn client_certificates_are_checked_as_configured() {
    let (ours, theirs) = (Authority::generate(), Authority::generate());
    let (refused, anonymous, alice) = (None, Some(None), Some(Some("alice")));
    on_each_backend(|rig| {
        for (mode, expected) in [
            (ClientAuth::Required, [refused, refused, alice]),
            (ClientAuth::Optional, [anonymous, refused, alice]),
            (ClientAuth::Off, [anonymous; 3]),
        ] {
            let server = acceptor(&ours, |settings| settings.auth_clients = mode);
            for version in [&TLS12, &TLS13] {
                for (issuer, expected) in [None, Some(&theirs), Some(&ours)].iter().zip(expected) {
                    let client = ours.client(version, issuer.map(|issuer| issuer.issue("alice")));
                    let admitted = ping(rig, &server, &client).ok();
                    let name = admitted.map(|(_, conn)| rig.reactor.peer_common_name(conn));
                    assert_eq!(name.as_ref().map(Option::as_deref), expected, "{mode:?}");
                }
            }
        }
    });
}

#[test]
fn only_the_listed_protocols_are_spoken() {
    let authority = Authority::generate();
    on_each_backend(|rig| {
        for (list, expected) in [("TLSv1.1 tlsv1.2", [true, false]), ("TLSv1.3", [false, true])] {
            let server = acceptor(&authority, |settings| settings.protocols = Some(list.into()));
            let clients = [&TLS12, &TLS13].map(|version| authority.client(version, None));
            assert_eq!(clients.map(|client| ping(rig, &server, &client).is_ok()), expected);
        }
    });
}

#[test]
fn cipher_lists_choose_and_order_the_suites() {
    use CipherSuite::{
        TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 as AES128,
        TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 as AES256,
        TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256 as CHACHA20,
    };
    let authority = Authority::generate();
    on_each_backend(|rig| {
        let mut negotiate = |version, change: &dyn Fn(&mut TlsSettings)| {
            let server = acceptor(&authority, change);
            let (client, _) = ping(rig, &server, &authority.client(version, None)).unwrap();
            client.conn.negotiated_cipher_suite().unwrap().suite()
        };
        for (list, prefer_server, expected) in [
            ("DEFAULT:!MEDIUM:!aNULL", true, AES256),
            ("RC4-MD5:ECDHE-ECDSA-AES128-GCM-SHA256", false, AES128),
            ("CHACHA20:ECDHE+AESGCM", true, CHACHA20),
            ("CHACHA20:ECDHE+AESGCM", false, AES256),
            ("!AES256:HIGH:+CHACHA20", true, AES128),
            ("AES256:AES128:-AES:AES128:AES256", true, AES128),
            ("AES128:AES256:@STRENGTH", true, AES256),
        ] {
            let chosen = negotiate(&TLS12, &|settings| {
                (settings.ciphers, settings.prefer_server_ciphers) =
                    (Some(list.into()), prefer_server);
            });
            assert_eq!(chosen, expected, "{list}");
        }
        let only = "TLS_AES_128_CCM_SHA256:TLS_CHACHA20_POLY1305_SHA256";
        let chosen = negotiate(&TLS13, &|settings| settings.ciphersuites = Some(only.into()));
        assert_eq!(chosen, CipherSuite::TLS13_CHACHA20_POLY1305_SHA256);
    });
}

#[test]
fn sessions_resume_with_their_identity_unless_caching_is_off_or_they_expired() {
    let authority = Authority::generate();
    on_each_backend(|rig| {
        for (caching, secs, expected) in [(true, 300, true), (false, 300, false), (true, 0, false)]
        {
            let server = acceptor(&authority, |settings| {
                settings.auth_clients = ClientAuth::Required;
                settings.session_caching = caching;
                settings.session_cache_timeout = Duration::from_secs(secs);
            });
            for version in [&TLS12, &TLS13] {
                let client = authority.client(version, Some(authority.issue("alice")));
                ping(rig, &server, &client).unwrap();
                let (again, conn) = ping(rig, &server, &client).unwrap();
                assert_eq!(again.conn.handshake_kind() == Some(HandshakeKind::Resumed), expected);
                assert_eq!(rig.reactor.peer_common_name(conn).unwrap(), "alice");
            }
        }
    });
}

#[test]
fn a_cache_of_one_session_keeps_only_the_last() {
    let authority = Authority::generate();
    on_each_backend(|rig| {
        let server = acceptor(&authority, |settings| settings.session_cache_size = 1);
        let [first, second] = [(); 2].map(|()| authority.client(&TLS12, None));
        let resumed = [&first, &second, &second, &first].map(|client| {
            let (client, _) = ping(rig, &server, client).unwrap();
            client.conn.handshake_kind() == Some(HandshakeKind::Resumed)
        });
        assert_eq!(resumed, [false, false, true, false]);
    });
}

/// Its keys wear out after 20 records, and not after millions.
fn acceptor_with_frail_keys(authority: &Authority) -> TlsAcceptor {
    let frail =
        |common: &CipherSuiteCommon| CipherSuiteCommon { confidentiality_limit: 20, ..*common };
    let provider = aws_lc_rs::default_provider();
    let suites = provider.cipher_suites.iter().map(|suite| match *suite {
        SupportedCipherSuite::Tls12(own) => {
            SupportedCipherSuite::Tls12(Box::leak(Box::new(Tls12CipherSuite {
                common: frail(&own.common),
                ..*own
            })))
        }
        SupportedCipherSuite::Tls13(own) => {
            SupportedCipherSuite::Tls13(Box::leak(Box::new(Tls13CipherSuite {
                common: frail(&own.common),
                ..*own
            })))
        }
    });
    let provider = CryptoProvider { cipher_suites: suites.collect(), ..provider };
    ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(acceptor(authority, |_| {}).config().cert_resolver.clone())
        .into()
}

#[test]
fn worn_out_keys_are_renewed_or_else_fail_the_connection() {
    let (authority, bytes) = (Authority::generate(), noise(1 << 20));
    let server = acceptor_with_frail_keys(&authority);
    on_each_backend(|rig| {
        let (mut client, conn) = ping(rig, &server, &authority.client(&TLS13, None)).unwrap();
        rig.send(conn, &bytes);
        assert!(rig.read(&mut client, bytes.len()) == bytes);

        let (mut client, conn) = ping(rig, &server, &authority.client(&TLS12, None)).unwrap();
        rig.send(conn, &bytes);
        let received = rig.read_to_end(&mut client);
        assert!((1..bytes.len()).contains(&received.len()) && bytes.starts_with(&received));
        rig.until_signal("failed", conn);
        assert!(rig.reactor.tls_failure(conn).is_some());
    });
}
