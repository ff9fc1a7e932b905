use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::time::Duration;
use std::{env, iter};

use larder_net::{Address, Listener, raise_open_files_limit};

use crate::rig::{FLOOD, loopback_listener, noise, on_each_backend};

#[test]
fn addresses_read_as_in_client_list() {
    let tcp = |text: &str| Address::Tcp(text.parse().unwrap());
    assert_eq!(tcp("10.0.0.1:6379").to_string(), "10.0.0.1:6379");
    assert_eq!(tcp("[fe80::1%2]:6379").to_string(), "[fe80::1]:6379");
    assert!(tcp("[::1]:1").is_local() && !tcp("10.0.0.1:1").is_local());
}

#[test]
fn a_stream_knows_both_ends_and_can_be_refused() {
    on_each_backend(|rig| {
        let (mut client, stream) = rig.dial();
        assert_eq!(stream.peer(), Address::Tcp(client.local_addr().unwrap()));
        assert_eq!(stream.local(), Address::Tcp(rig.address));
        for secs in [0, 1, 300, u32::MAX] {
            stream.set_keepalive(secs).unwrap();
        }
        stream.refuse(b"-ERR full\r\n");
        assert_eq!(rig.read_to_end(&mut client), b"-ERR full\r\n");
    });
}

#[test]
fn a_burst_of_callers_is_all_accepted() {
    on_each_backend(|rig| {
        raise_open_files_limit(4096);
        let clients: Vec<_> = (0..300).map(|_| TcpStream::connect(rig.address).unwrap()).collect();
        rig.until(|rig| rig.accepted.len() == clients.len());
    });
}

#[test]
fn unlisten_frees_the_port_at_once() {
    on_each_backend(|rig| {
        let (mut listener, address) = loopback_listener();
        for _ in 0..5 {
            let id = rig.reactor.listen(listener);
            let _client = TcpStream::connect(address).unwrap();
            rig.next_stream();
            rig.turn(Duration::ZERO);
            rig.reactor.unlisten(id);
            listener = Listener::tcp(address, 8).unwrap();
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn stopping_frees_the_port_while_a_reactor_has_the_listener() {
    on_each_backend(|rig| {
        let (listener, address) = loopback_listener();
        rig.reactor.listen(listener.clone());
        (0..2).for_each(|_| rig.turn(Duration::ZERO));
        listener.stop();
        rig.reactor.listen(Listener::tcp(address, 8).unwrap());
        let _client = TcpStream::connect(address).unwrap();
        assert_eq!(rig.next_stream().local(), Address::Tcp(address));
    });
}

#[test]
fn a_unix_listener_replaces_a_stale_socket_and_removes_its_own() {
    on_each_backend(|rig| {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("s");
        drop(UnixListener::bind(&path).unwrap());
        let id = rig.reactor.listen(Listener::unix(&path, 0o640, 8).unwrap());
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);

        let mut client = UnixStream::connect(&path).unwrap();
        let stream = rig.next_stream();
        assert_eq!(stream.peer().to_string(), format!("{}:0", path.display()));
        rig.reactor.adopt(stream);
        rig.echo = true;
        let bytes = noise(FLOOD);
        rig.serve(|| client.write_all(&bytes)).unwrap();
        assert!(rig.read(&mut client, FLOOD) == bytes);

        rig.reactor.unlisten(id);
        assert!(!path.exists());
    });
}

#[test]
fn a_unix_listener_leaves_an_ordinary_file_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(Listener::unix(file.path(), 0, 8).is_err());
    assert!(file.path().is_file());
}

#[test]
fn accepting_rests_while_there_are_no_descriptors() {
    // The limit is the process's, so the test runs again in one of its own.
    const INNER: &str = "LARDER_NET_FEW_FILES";
    if env::var_os(INNER).is_none() {
        let name = "listeners::accepting_rests_while_there_are_no_descriptors";
        let run = Command::new("sh")
            .args(["-c", r#"ulimit -S -n 32 && exec "$0" --exact "$1""#])
            .args([env::current_exe().unwrap(), name.into()])
            .env(INNER, "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&run.stdout);
        return assert!(report.contains("1 passed"), "{report}");
    }
    on_each_backend(|rig| {
        let limit = raise_open_files_limit(0);
        let _client = TcpStream::connect(rig.address).unwrap();
        let _all: Vec<File> = iter::from_fn(|| File::open("/dev/null").ok()).collect();
        (0..3).for_each(|_| rig.turn(Duration::ZERO));
        assert!(rig.accepted.is_empty());

        // Each of these turns can only be ended by the listener's next try.
        let start = std::time::Instant::now();
        (0..3).for_each(|_| rig.turn(Duration::from_secs(60)));
        assert!(start.elapsed() >= Duration::from_millis(20), "the loop is spinning");

        assert_eq!(raise_open_files_limit(limit + 8), limit + 8);
        rig.next_stream();
    });
}
