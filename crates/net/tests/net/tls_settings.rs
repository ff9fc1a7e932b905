use std::fs;

use larder_net::{TlsAcceptor, TlsSettings};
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
