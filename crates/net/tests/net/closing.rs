use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use larder_net::{Backend, Close, Mailbox, Reactor};
use socket2::SockRef;

use crate::rig::{FLOOD, noise, on_each_backend};

fn reset(client: TcpStream) {
    SockRef::from(&client).set_linger(Some(Duration::ZERO)).unwrap();
}

#[test]
fn closing_after_sending_delivers_everything_first() {
    on_each_backend(|rig| {
        for len in [0, 5, FLOOD] {
            let (mut client, conn) = rig.connect();
            rig.send(conn, &noise(len));
            rig.reactor.close(conn, Close::AfterSending);
            rig.send(conn, b"too late");
            assert!(rig.read_to_end(&mut client) == noise(len));
        }
        assert_eq!(rig.signals, []);
    });
}

#[test]
fn a_closed_connection_drops_the_input_of_a_peer_that_writes_before_it_reads() {
    on_each_backend(|rig| {
        let (mut client, conn) = rig.connect();
        let bytes = noise(FLOOD);
        rig.reactor.pause_reading(conn);
        rig.send(conn, &bytes);
        rig.reactor.close(conn, Close::AfterSending);
        rig.serve(|| client.write_all(&bytes)).unwrap();
        assert!(rig.read(&mut client, FLOOD / 2) == bytes[..FLOOD / 2]);
        assert!(rig.received.is_empty());
    });
}

#[test]
fn a_closed_connection_gives_up_on_a_peer_that_never_reads() {
    on_each_backend(|rig| {
        let (mut client, conn) = rig.connect();
        rig.reactor.set_linger(Duration::from_millis(1));
        rig.send(conn, &noise(FLOOD));
        rig.reactor.close(conn, Close::AfterSending);
        while rig.reactor.unsent(conn) > 0 {
            rig.turn(Duration::from_millis(1));
        }
        assert!(rig.read_to_end(&mut client).len() < FLOOD);
    });
}

#[test]
fn closing_now_discards_what_is_queued() {
    on_each_backend(|rig| {
        let (mut client, conn) = rig.connect();
        rig.send(conn, b"never");
        rig.reactor.close(conn, Close::Now);
        assert_eq!(rig.read_to_end(&mut client), b"");

        let (mut client, conn) = rig.connect();
        rig.send(conn, &noise(FLOOD));
        rig.turn(Duration::ZERO);
        rig.reactor.close(conn, Close::Now);
        assert!(rig.read_to_end(&mut client).len() < FLOOD);
    });
}

#[test]
fn an_old_id_never_touches_the_connection_that_took_its_index() {
    on_each_backend(|rig| {
        let ((mut first, old), (mut second, stream)) = (rig.connect(), rig.dial());
        first.write_all(b"stale").unwrap();
        rig.reactor.poll(None).unwrap();
        rig.reactor.close(old, Close::Now);
        let new = rig.reactor.adopt(stream);
        assert_eq!(old.index(), new.index());

        rig.send(old, b"stale");
        rig.reactor.pause_reading(old);
        rig.reactor.close(old, Close::Now);
        second.write_all(b"fresh").unwrap();
        rig.until(|rig| !rig.received.is_empty());
        assert_eq!((rig.received.len(), rig.input(new)), (1, &b"fresh"[..]));
        rig.send(new, b"reply");
        assert_eq!(rig.read(&mut second, 5), b"reply");
    });
}

#[test]
fn a_reset_fails_the_connection_once() {
    on_each_backend(|rig| {
        let (client, conn) = rig.connect();
        reset(client);
        rig.until_signal("failed", conn);
        rig.send(conn, b"nobody");
        rig.turn(Duration::ZERO);
        assert_eq!((rig.signals.len(), rig.reactor.unsent(conn)), (1, 0));
    });
}

#[test]
fn a_reset_is_noticed_by_a_blocked_send_while_reading_is_paused() {
    on_each_backend(|rig| {
        let (client, conn) = rig.connect();
        rig.reactor.pause_reading(conn);
        rig.send(conn, &noise(FLOOD));
        (0..3).for_each(|_| rig.turn(Duration::ZERO));
        reset(client);
        rig.until_signal("failed", conn);
        assert_eq!(rig.reactor.unsent(conn), 0);
    });
}

#[test]
fn dropping_the_reactor_closes_its_connections() {
    on_each_backend(|rig| {
        let mut clients: Vec<_> = (0..50).map(|_| rig.connect()).collect();
        rig.turn(Duration::ZERO);
        rig.reactor.close(clients[0].1, Close::Now);
        rig.reactor = Reactor::new(Backend::Mio, &Mailbox::<()>::new()).unwrap();
        for (client, _) in &mut clients {
            assert_eq!(client.read(&mut [0]).unwrap(), 0);
        }
    });
}
