use std::net::TcpListener;
use std::time::{Duration, Instant};

use health::Metrics;
use store::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::rig::*;

#[test]
fn credentials_are_read_as_people_save_them() {
    let text = "\u{feff}# users\r\n\r\n ada : se:cr#et  # the admin\r\nbob:x\t#\n";
    let credentials = Credentials::parse(text).unwrap();
    assert_eq!(Vec::from_iter(credentials.iter()), [("ada", "se:cr#et"), ("bob", "x")]);
    assert!(credentials.verify("bob", b"x") && !credentials.verify("bob", b"y"));
    assert!(!credentials.verify("nobody", b""));
    assert_eq!(format!("{credentials:?}"), r#"["ada", "bob"]"#);
}

#[test]
fn a_bad_line_of_credentials_is_named_and_not_quoted() {
    for line in ["hunter2", ":hunter2", "bob: #hunter2", "ada:hunter2", "b\0o\0b:hunter2"] {
        let message = Credentials::parse(&format!("ada:x\n{line}")).unwrap_err().to_string();
        assert!(message.starts_with("line 2 ") && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn connections_are_limited_counted_and_allowed_to_finish_at_a_stop() {
    let rig = Rig::new();
    let access = Access { max_connections: 1, slow_request: Duration::ZERO, ..Access::default() };
    let listeners = vec![TcpListener::bind("127.0.0.1:0").unwrap()];
    let service = Service::new("echo", rig.store.clone(), listeners, access).unwrap();
    let recorder = service.clone();
    let serving = service.accept(move |mut stream| {
        recorder.record("greet", Instant::now(), false, || "é".repeat(1000));
        async move {
            stream.write_all(b"hello").await.unwrap();
            stream.read_to_end(&mut Vec::new()).await.unwrap();
            stream.write_all(b"bye").await.unwrap();
        }
    });
    let rest = async |mut client: TcpStream| {
        let mut text = String::new();
        client.read_to_string(&mut text).await.map(|_| text).unwrap()
    };
    let clients = async {
        let mut first = TcpStream::connect(service.address()).await.unwrap();
        first.read_exact(&mut [0; 5]).await.unwrap();
        assert_eq!(rest(TcpStream::connect(service.address()).await.unwrap()).await, "");
        service.stop();
        assert_eq!(rest(first).await, "bye");
    };
    tokio::join!(serving, clients);
    let mut metrics = Metrics::default();
    service.report(&mut metrics);
    for name in ["refused_connections_total", "request_errors_total", "request_duration_seconds"] {
        assert_eq!(metrics.total(&format!("larder_tables_{name}")), Some(1.0));
    }
    assert_eq!((service.connections(), service.slow_requests()[0].detail.len()), (0, 512));
}
