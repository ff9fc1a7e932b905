//! TLS, and changes to the server's ports while it runs.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;
use std::{fs, io};

use resp::Value;
use testkit::tls::{Authority, Identity, ServerFiles, TLS13, wrap};
use testkit::transcript::Subject;
use testkit::{Client, PATIENCE, free_port};

use crate::harness::{BACKENDS, Larder, manual_clock};

struct Secured {
    server: Larder,
    authority: Authority,
    tls_port: u16,
}

fn file_options(authority: &Authority) -> [(&'static str, String); 3] {
    let ServerFiles { cert, key, ca } = authority.server_files();
    [("tls-cert-file", cert), ("tls-key-file", key), ("tls-ca-cert-file", ca)]
        .map(|(name, path)| (name, path.display().to_string()))
}

fn with_tls(options: &str, test: impl Fn(&Secured)) {
    for backend in BACKENDS {
        println!("backend: {backend}");
        let (authority, tls_port) = (Authority::generate(), free_port().unwrap());
        let files = file_options(&authority).map(|(name, path)| [format!("--{name}"), path]);
        let mut words = files.concat();
        words.extend(format!("--tls-port {tls_port} {options}").split_whitespace().map(Into::into));
        let server = Larder::start(backend, &words, manual_clock()).unwrap();
        test(&Secured { server, authority, tls_port });
    }
}

/// A client that has been answered once.
fn dial(port: u16, trusted: &Authority, identity: Option<Identity>) -> io::Result<Client> {
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let mut client = Client::over(wrap(socket, &trusted.client(&TLS13, identity)));
    client.try_call(&["PING"])?;
    Ok(client)
}

impl Secured {
    fn client_of(&self, port: u16, name: &str) -> io::Result<Client> {
        dial(port, &self.authority, Some(self.authority.issue(name)))
    }

    fn client(&self, name: &str) -> Client {
        self.client_of(self.tls_port, name).unwrap()
    }
}

#[track_caller]
fn assert_error(reply: Value, expected: &str) {
    let Value::Error(message) = reply else { panic!("{reply:?} is no error") };
    let message = String::from_utf8_lossy(&message);
    assert!(message.contains(expected), "{message}");
}

#[test]
fn tls_and_plain_clients_share_the_keyspace() {
    with_tls("", |secured| {
        let (mut writer, mut plain) = (secured.client("a"), secured.server.client());
        let value: Vec<u8> = (0..3_000_000_u32).map(|number| (number % 251) as u8).collect();
        writer.call(&[&b"SET"[..], b"big", &value]);
        assert!(plain.run("GET big").as_bytes() == Some(&value));
        assert!(secured.client("b").run("GET big").as_bytes() == Some(&value));

        let replies = writer.pipeline((0..1000).map(|_| "INCR count"));
        assert_eq!(replies.last().unwrap().as_integer(), Some(1000));
    });
}

#[test]
fn the_tls_port_refuses_plain_text_and_strangers() {
    with_tls("", |secured| {
        let Secured { authority, tls_port, .. } = secured;
        assert!(Client::connect(*tls_port).unwrap().try_call(&["SET", "k", "v"]).is_err());
        assert!(dial(*tls_port, authority, None).is_err());
        assert!(dial(*tls_port, authority, Some(Authority::generate().issue("a"))).is_err());
        assert_eq!(secured.client("a").integer("EXISTS k"), 0);

        secured.server.client().ok("CONFIG SET tls-auth-clients optional");
        assert!(dial(*tls_port, authority, None).is_ok());
    });
}

#[test]
fn a_common_name_logs_in_as_an_enabled_user() {
    with_tls("--tls-auth-clients-user CN --requirepass secret", |secured| {
        let mut admin = secured.server.client();
        admin.ok("AUTH secret");
        admin.ok("ACL SETUSER alice on >unused +@read +acl|whoami ~*");
        admin.ok("ACL SETUSER carol off +@all ~*");

        let mut alice = secured.client("alice");
        assert_eq!(alice.run("ACL WHOAMI").as_str(), Some("alice"));
        assert_error(alice.run("SET k v"), "NOPERM");
        for name in ["bob", "carol"] {
            assert_error(secured.client(name).run("GET k"), "NOAUTH");
        }
        assert_eq!(admin.info("acl_access_denied_tls_cert"), 2);

        admin.ok("CONFIG SET tls-auth-clients-user off");
        assert_error(secured.client("alice").run("GET k"), "NOAUTH");
    });
}

#[test]
fn setting_an_option_again_reloads_the_files_and_keeps_connections() {
    with_tls("--enable-protected-configs yes", |secured| {
        let (mut old, next) = (secured.client("a"), Authority::generate());
        let ours = file_options(&secured.authority);
        for ((_, from), (_, to)) in file_options(&next).iter().zip(&ours) {
            fs::copy(from, to).unwrap();
        }
        let newcomer = || dial(secured.tls_port, &next, Some(next.issue("a")));
        assert!(newcomer().is_err());

        let (name, path) = &ours[0];
        assert_eq!(old.call(&["CONFIG", "SET", name, path]).as_str(), Some("OK"));
        assert!(newcomer().is_ok());
        assert!(secured.client_of(secured.tls_port, "a").is_err());
        old.ok("PING");
    });
}

#[test]
fn a_refused_change_leaves_ports_and_certificates_as_they_were() {
    with_tls("", |secured| {
        let mut admin = secured.server.client();
        let occupant = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let (taken, free) = (occupant.local_addr().unwrap().port(), free_port().unwrap());
        for (change, error) in [
            ("tls-ciphers none".to_owned(), "'tls-ciphers') - Unable to update TLS configuration"),
            (format!("tls-port {taken} tls-auth-clients no"), "'tls-port') - Unable to listen"),
            (format!("port {free} tls-port {taken}"), "Unable to listen"),
        ] {
            assert_error(admin.run(&format!("CONFIG SET {change}")), error);
            secured.client("a").ok("PING");
            secured.server.client().ok("PING");
            assert!(dial(secured.tls_port, &secured.authority, None).is_err());
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn ports_can_swap_close_and_reopen() {
    with_tls("", |secured| {
        let (mut admin, first, second) =
            (secured.client("a"), secured.server.port(), secured.tls_port);
        admin.ok(&format!("CONFIG SET port {second} tls-port {first}"));
        secured.client_of(first, "a").unwrap();
        Client::connect(second).unwrap().ok("PING");

        admin.ok("CONFIG SET tls-port 0");
        assert!(secured.client_of(first, "a").is_err());
        admin.ok(&format!("CONFIG SET port 0 tls-port {second}"));
        secured.client_of(second, "a").unwrap();
    });
}

#[test]
fn an_unfinished_handshake_is_dropped_after_a_minute() {
    with_tls("--io-threads 1", |secured| {
        let mut silent = Client::connect(secured.tls_port).unwrap();
        let mut finished = secured.client("a");
        secured.server.advance_clock(Duration::from_secs(61)).unwrap();
        assert!(silent.read_or_closed().unwrap().is_none());
        finished.ok("PING");
    });
}

#[test]
fn a_missing_file_stops_the_server_with_its_name() {
    let port = free_port().unwrap().to_string();
    let options = ["--tls-port", &port, "--tls-cert-file", "absent.crt", "--tls-key-file", "k"];
    let error = Larder::start("mio", &options, manual_clock()).err().unwrap();
    assert!(format!("{error:#}").contains("cannot use tls-cert-file absent.crt"), "{error:#}");
}
