use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use resp::{Output, SharedBytes};

use crate::rig::{FLOOD, has_input, noise, on_each_backend};

#[test]
fn nothing_is_sent_before_the_next_poll_or_flush() {
    on_each_backend(|rig| {
        let (mut client, conn) = rig.connect();
        let listener = rig.reactor.listen(crate::rig::loopback_listener().0);
        let mut output = Output::from(b"held".to_vec());
        rig.reactor.send(conn, &mut output);
        assert!(output.is_empty());
        assert!(rig.reactor.next_event().is_none());
        rig.reactor.unlisten(listener);
        assert!(!has_input(&client));
        assert_eq!(rig.reactor.unsent(conn), 4);

        rig.reactor.flush().unwrap();
        assert_eq!(rig.reactor.unsent(conn), 0);
        assert_eq!(rig.read(&mut client, 4), b"held");
    });
}

#[test]
fn any_mix_of_copied_and_shared_bytes_arrives_in_order() {
    on_each_backend(|rig| {
        let (mut client, conn) = rig.connect();
        let (mut rng, source) = (fastrand::Rng::with_seed(1), noise(1 << 20));
        let (mut expected, mut output) = (Vec::new(), Output::default());
        while expected.len() < FLOOD {
            let (pieces, longest) = [(1, 30), (3, 9000), (700, 20), (2, 400_000)][rng.usize(..4)];
            for _ in 0..pieces {
                let bytes = &source[rng.usize(..1000)..][..rng.usize(..longest)];
                expected.extend_from_slice(bytes);
                if rng.bool() {
                    output.push(bytes);
                } else {
                    output.push_shared(Arc::new(bytes.to_vec().into()));
                }
            }
            rig.reactor.send(conn, &mut output);
            if rng.u8(..4) == 0 {
                rig.turn(Duration::ZERO);
            }
        }
        assert!(rig.read(&mut client, expected.len()) == expected);
    });
}

#[test]
fn more_pieces_than_one_call_carries_go_without_a_wake_up() {
    on_each_backend(|rig| {
        let (mut client, conn) = rig.connect();
        let (mut output, value) = (Output::default(), SharedBytes::new(b"ab".to_vec().into()));
        (0..2000).for_each(|_| output.push_shared(Arc::clone(&value)));
        rig.reactor.send(conn, &mut output);
        assert_eq!(rig.read(&mut client, 4000), b"ab".repeat(2000));
    });
}

#[test]
fn a_shared_value_is_held_only_until_it_has_gone() {
    on_each_backend(|rig| {
        let (mut client, conn) = rig.connect();
        let (mut output, value) = (Output::default(), SharedBytes::new(noise(FLOOD).into()));
        output.push_shared(Arc::clone(&value));
        rig.reactor.send(conn, &mut output);
        rig.reactor.notify_when_drained(conn);
        rig.reactor.flush().unwrap();
        rig.turn(Duration::ZERO);
        assert!((1..FLOOD).contains(&rig.reactor.unsent(conn)));
        assert_eq!((Arc::strong_count(&value), rig.signals.len()), (2, 0));

        assert!(rig.read(&mut client, FLOOD) == **value);
        rig.until_signal("drained", conn);
        assert_eq!((Arc::strong_count(&value), rig.reactor.unsent(conn)), (1, 0));
    });
}

#[test]
fn drained_comes_once_for_each_request_even_with_nothing_to_send() {
    on_each_backend(|rig| {
        let (_client, conn) = rig.connect();
        for (count, bytes) in [(1, &b""[..]), (2, b"small")] {
            rig.send(conn, bytes);
            rig.reactor.notify_when_drained(conn);
            rig.until(|rig| rig.signals.len() == count);
        }
        rig.send(conn, b"unwatched");
        rig.turn(Duration::ZERO);
        assert_eq!(rig.signals, [("drained", conn); 2]);
    });
}

#[test]
fn a_client_that_never_reads_holds_up_no_other() {
    on_each_backend(|rig| {
        rig.echo = true;
        let ((_stuck, stuck), (mut client, _)) = (rig.connect(), rig.connect());
        rig.send(stuck, &noise(FLOOD));
        for _ in 0..20 {
            client.write_all(b"ping").unwrap();
            assert_eq!(rig.read(&mut client, 4), b"ping");
        }
        assert!(rig.reactor.unsent(stuck) > 0);
    });
}
