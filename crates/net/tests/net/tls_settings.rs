use std::net::TcpListener;
use std::time::Duration;
use std::{fs, thread};

use larder_net::{ClientAuth, Dialer, TlsAcceptor, TlsConnector, TlsSettings};
use pkcs8::pkcs5::pbes2::Parameters;
use pkcs8::{LineEnding, PrivateKeyInfoRef};
use rustls::version::TLS13;
use testkit::tls::Authority;

use crate::rig::on_each_backend;
use crate::tls::{ping, settings_for};

fn complaint(settings: &TlsSettings) -> String {
    TlsAcceptor::new(settings).err().expect("the settings should be refused").to_string()
}

#[test]
fn bad_settings_are_refused_with_the_option_and_the_file() {
    let authority = Authority::generate();
    let good = settings_for(&authority);
    let check = |expected: &str, change: &dyn Fn(&mut TlsSettings)| {
        let mut settings = good.clone();
        change(&mut settings);
        let text = complaint(&settings).replace(authority.dir.path().to_str().unwrap(), "DIR");
        assert!(text.starts_with(expected), "{text}");
    };
    let junk = Some(authority.write("junk", "junk"));
    let other_key = Some(authority.write("other.key", &authority.issue("other").1.serialize_pem()));

    check("TLS needs tls-cert-file", &|s| s.cert_file = None);
    check("TLS needs tls-key-file", &|s| s.key_file = None);
    check("TLS needs tls-ca-cert-file or tls-ca-cert-dir", &|s| s.ca_cert_file = None);
    check("cannot use tls-cert-file DIR/absent: No such file", &|s| {
        s.cert_file = Some(authority.dir.path().join("absent"));
    });
    check("cannot use tls-cert-file DIR/junk: it holds no PEM", &|s| s.cert_file = junk.clone());
    check("cannot use tls-key-file DIR/junk: it holds no PEM", &|s| s.key_file = junk.clone());
    check("cannot use tls-ca-cert-file DIR/junk:", &|s| s.ca_cert_file = junk.clone());
    check("cannot use tls-key-file DIR/other.key: it does not match DIR/server.crt", &|s| {
        s.key_file = other_key.clone();
    });
    check("tls-protocols \"TLSv1.1\"", &|s| s.protocols = Some("TLSv1.1".into()));
    check("tls-protocols \"TLSv1.2 SSLv3\"", &|s| s.protocols = Some("TLSv1.2 SSLv3".into()));
    check("tls-ciphers \"AES128-SHA\"", &|s| s.ciphers = Some("AES128-SHA".into()));
    check("tls-ciphersuites \"none\"", &|s| s.ciphersuites = Some("none".into()));
}

#[test]
fn an_encrypted_key_needs_its_passphrase() {
    let authority = Authority::generate();
    let (certificate, key) = authority.issue("server");
    let scheme = Parameters::generate_pbkdf2_sha256_aes256cbc(1000, b"saltsalt", [7; 16]).unwrap();
    let key = PrivateKeyInfoRef::try_from(key.serialized_der()).unwrap();
    let key = key.encrypt_with_params(scheme, "sesame").unwrap();
    let key = key.to_pem("ENCRYPTED PRIVATE KEY", LineEnding::LF).unwrap();
    let both = Some(authority.write("both.pem", &format!("{}{}", certificate.pem(), *key)));

    let mut settings =
        TlsSettings { cert_file: both.clone(), key_file: both, ..settings_for(&authority) };
    assert!(complaint(&settings).ends_with("tls-key-file-pass is not set"));
    settings.key_file_pass = Some(b"barley".to_vec());
    assert!(complaint(&settings).ends_with("tls-key-file-pass does not decrypt it"));
    settings.key_file_pass = Some(b"sesame".to_vec());
    assert!(TlsAcceptor::new(&settings).is_ok());
}

#[test]
fn a_directory_of_authorities_is_read_as_openssl_reads_it() {
    let (ours, hashed, stray) =
        (Authority::generate(), Authority::generate(), Authority::generate());
    let dir = tempfile::tempdir().unwrap();
    let ca_cert_dir = Some(dir.path().to_owned());
    let settings = TlsSettings { ca_cert_file: None, ca_cert_dir, ..settings_for(&ours) };
    fs::write(dir.path().join("stray.crt"), stray.issuer.pem()).unwrap();
    assert!(complaint(&settings).contains("openssl rehash"));

    fs::write(dir.path().join("0123abcd.0"), hashed.issuer.pem()).unwrap();
    let server = TlsAcceptor::new(&settings).unwrap();
    on_each_backend(|rig| {
        assert!(ping(rig, &server, &ours.client(&TLS13, Some(hashed.issue("a")))).is_ok());
        assert!(ping(rig, &server, &ours.client(&TLS13, Some(stray.issue("a")))).is_err());
    });
}

#[test]
fn files_from_windows_are_read_whole() {
    let (authority, other) = (Authority::generate(), Authority::generate());
    let mut settings = settings_for(&authority);
    let as_saved = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    for path in [&settings.cert_file, &settings.key_file].into_iter().flatten() {
        fs::write(path, as_saved(&fs::read_to_string(path).unwrap())).unwrap();
    }
    let joined = [&other, &authority].map(|it| as_saved(&it.issuer.pem())).concat();
    settings.ca_cert_file = Some(authority.write("joined.crt", &joined));
    let server = TlsAcceptor::new(&settings).unwrap();
    on_each_backend(|rig| {
        for issuer in [&authority, &other] {
            ping(rig, &server, &authority.client(&TLS13, Some(issuer.issue("ann")))).unwrap();
        }
    });
}

#[test]
fn a_client_checks_the_name_that_it_dialled_against_those_that_are_listed() {
    let authority = Authority::generate();
    let is_trusted = |names: &[&str], host| {
        let key = rcgen::KeyPair::generate().unwrap();
        let params =
            rcgen::CertificateParams::new(Vec::from_iter(names.iter().map(|it| it.to_string())));
        let certificate = params.unwrap().signed_by(&key, &authority.issuer).unwrap();
        let settings = TlsSettings {
            cert_file: Some(authority.write("named.crt", &certificate.pem())),
            key_file: Some(authority.write("named.key", &key.serialize_pem())),
            auth_clients: ClientAuth::Off,
            ..settings_for(&authority)
        };
        let config = TlsAcceptor::new(&settings).unwrap().config();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            let mut server = rustls::ServerConnection::new(config).unwrap();
            _ = server.complete_io(&mut listener.accept().unwrap().0);
        });
        let tls = Some(TlsConnector::for_client(&settings).unwrap());
        Dialer { timeout: Duration::from_secs(60), source: None, tls }.dial(host, port).is_ok()
    };
    assert!(is_trusted(&["localhost"], "localhost"));
    assert!(!is_trusted(&["other.example"], "localhost"));
    assert!(is_trusted(&["other.example"], "127.0.0.1") && is_trusted(&[], "localhost"));
}
