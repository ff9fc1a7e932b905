use std::io::Write;
use std::net::Shutdown;
use std::time::Duration;

use larder_net::Event;

use crate::rig::{FLOOD, fill, noise, on_each_backend};

#[test]
fn input_stays_in_order_as_a_sender_turns_heavy_and_light_again() {
    on_each_backend(|rig| {
        let (mut client, conn) = rig.connect();
        let mut sent = Vec::new();
        for len in [[1; 12], [300_000; 12], [70; 12], [9000; 12], [5; 12]].concat() {
            let bytes = noise(len);
            rig.serve(|| client.write_all(&bytes)).unwrap();
            sent.extend(bytes);
            rig.until(|rig| rig.input(conn).len() == sent.len());
        }
        assert!(rig.input(conn) == sent);
    });
}

#[test]
fn the_end_of_input_follows_its_bytes_and_leaves_sending_open() {
    on_each_backend(|rig| {
        for len in [0, 4, 20_000] {
            let (mut client, conn) = rig.connect();
            client.write_all(&noise(len)).unwrap();
            client.shutdown(Shutdown::Write).unwrap();
            rig.until_signal("eof", conn);
            assert!(rig.input(conn) == noise(len));
            rig.send(conn, b"bye");
            assert_eq!(rig.read(&mut client, 3), b"bye");
        }
        assert_eq!(rig.signals.len(), 3);
    });
}

#[test]
fn more_senders_than_buffers_are_all_heard_and_answered() {
    on_each_backend(|rig| {
        larder_net::raise_open_files_limit(4096);
        let mut clients: Vec<_> = (0..1200).map(|_| rig.connect()).collect();
        for round in 1..=3 {
            for (client, conn) in &mut clients {
                client.write_all(&conn.index().to_le_bytes()).unwrap();
                rig.send(*conn, b"x");
            }
            rig.until(|rig| clients.iter().all(|(_, conn)| rig.input(*conn).len() == round * 8));
        }
        for (client, conn) in &mut clients {
            assert_eq!(rig.input(*conn), conn.index().to_le_bytes().repeat(3));
            let mut reply = [0; 3];
            std::io::Read::read_exact(client, &mut reply).unwrap();
            assert_eq!(&reply, b"xxx");
        }
    });
}

#[test]
fn a_lone_request_is_heard_after_a_crowd_falls_silent() {
    on_each_backend(|rig| {
        let mut clients: Vec<_> = (0..64).map(|_| rig.connect()).collect();
        for round in 1..=4 {
            clients.iter_mut().for_each(|(client, _)| client.write_all(b"x").unwrap());
            rig.until(|rig| clients.iter().all(|(_, conn)| rig.input(*conn).len() == round));
        }
        let (client, conn) = &mut clients[0];
        client.write_all(b"y").unwrap();
        rig.until(|rig| rig.input(*conn) == b"xxxxy");
    });
}

#[test]
fn a_flood_gets_a_bounded_share_of_each_turn() {
    on_each_backend(|rig| {
        let ((mut flooder, flood), (mut other, quiet)) = (rig.connect(), rig.connect());
        let bytes = noise(FLOOD);
        for round in 1..=20 {
            fill(&mut flooder, &bytes);
            other.write_all(b"x").unwrap();
            rig.until(|rig| {
                rig.received.remove(&flood).is_some_and(|part| {
                    assert!(part.len() <= 256 * 1024, "{} bytes in one turn", part.len());
                    true
                }) && rig.input(quiet).len() == round
            });
        }
    });
}

#[test]
fn a_paused_connection_is_not_read_until_it_resumes() {
    on_each_backend(|rig| {
        let (mut client, conn) = rig.connect();
        rig.turn(Duration::ZERO);
        rig.reactor.pause_reading(conn);
        rig.turn(Duration::ZERO);
        let bytes = noise(FLOOD);
        let written = fill(&mut client, &bytes);
        (0..5).for_each(|_| rig.turn(Duration::ZERO));
        assert!(rig.input(conn).is_empty());

        rig.reactor.resume_reading(conn);
        rig.until(|rig| rig.input(conn).len() == written);
        assert!(rig.input(conn) == &bytes[..written]);
    });
}

#[test]
fn pausing_and_resuming_at_random_loses_nothing() {
    on_each_backend(|rig| {
        let (mut client, conn) = rig.connect();
        let (mut rng, bytes, mut written) = (fastrand::Rng::with_seed(7), noise(FLOOD), 0);
        for _ in 0..3000 {
            match rng.u8(..5) {
                0 => rig.reactor.pause_reading(conn),
                1 => rig.reactor.resume_reading(conn),
                2 => rig.turn(Duration::ZERO),
                _ => {
                    let len = if rng.u8(..40) == 0 { 40_000 } else { rng.usize(1..50) };
                    written += fill(&mut client, &bytes[written..written + len]);
                }
            }
        }
        rig.reactor.resume_reading(conn);
        rig.until(|rig| rig.input(conn).len() == written);
        assert!(rig.input(conn) == &bytes[..written]);
    });
}

#[test]
fn the_loop_turns_while_chunks_are_held() {
    on_each_backend(|rig| {
        let (mut client, conn) = rig.connect();
        let mut held = Vec::new();
        for number in 0..600_u16 {
            client.write_all(&number.to_le_bytes()).unwrap();
            while held.len() == usize::from(number) {
                rig.reactor.poll(None).unwrap();
                while let Some(Event::Received { data, .. }) = rig.reactor.next_event() {
                    rig.send(conn, &data);
                    held.push(data);
                }
            }
        }
        let expected: Vec<u8> = (0..600_u16).flat_map(u16::to_le_bytes).collect();
        assert_eq!(held.iter().flat_map(|chunk| chunk.to_vec()).collect::<Vec<_>>(), expected);
        assert_eq!(rig.read(&mut client, 1200), expected);
    });
}
