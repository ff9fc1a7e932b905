//! Requests are parsed ahead of their turn, across connections. None of that may show.

use fastrand::Rng;
use resp::{Value, write_request};

use crate::harness::on_each_backend;

/// One connection's requests, and the replies that they are owed.
fn script(client: usize, rng: &mut Rng) -> (Vec<u8>, Vec<Value>) {
    let (mut requests, mut replies) = (Vec::new(), Vec::new());
    let ok = || Value::Simple(b"OK".to_vec());
    for round in 1..=150 {
        // Values look like requests, in case a piece that starts within one is taken for one.
        let value = b"*1\r\n$8\r\nFLUSHALL\r\n"
            .repeat([1, 3, 60, 2000][rng.usize(..4).min(rng.usize(..4))]);
        let padding = if rng.u8(..50) == 0 { 40_000 } else { rng.usize(..20) };
        let key = format!("{client}:{round}:{}", "k".repeat(padding));
        write_request(&mut requests, &["SELECT", &rng.u8(..3).to_string()]);
        write_request(&mut requests, &[b"SET", key.as_bytes(), &value]);
        write_request(&mut requests, &["SELECT", "3"]);
        requests.extend(format!("INCR count:{client}\r\n").bytes());
        write_request(&mut requests, &[b"SET", key.as_bytes(), &value]);
        write_request(&mut requests, &["MGET", &key, "missing"]);
        let found = Value::Array(vec![Value::Bulk(value), Value::NullBulk]);
        replies.extend([ok(), ok(), ok(), Value::Integer(round), ok(), found]);
    }
    (requests, replies)
}

#[test]
fn pipelines_cut_at_any_place_on_many_connections_get_their_own_replies() {
    on_each_backend("--io-threads 1", |larder| {
        let mut rng = Rng::with_seed(7);
        let scripts = Vec::from_iter((0..12).map(|client| script(client, &mut rng)));
        let mut clients =
            Vec::from_iter(scripts.iter().map(|(requests, _)| (larder.client(), &requests[..])));
        while clients.iter().any(|(_, unsent)| !unsent.is_empty()) {
            for (client, unsent) in &mut clients {
                let longest = [40, 400, 4000][rng.usize(..3)];
                let len = rng.usize(1..=longest).min(unsent.len());
                client.send_raw(unsent.split_off(..len).unwrap()).unwrap();
            }
        }
        for ((client, _), (_, replies)) in clients.iter_mut().zip(&scripts) {
            replies.iter().for_each(|reply| assert!(client.read().unwrap() == *reply));
        }
        assert_eq!(clients[0].0.integer("DBSIZE"), 12 * 151);
    });
}

#[test]
fn requests_that_arrive_with_a_runaway_script_are_answered_while_it_runs() {
    on_each_backend(
        "--io-threads 1 --busy-reply-threshold 10 --enable-debug-command yes",
        |larder| {
            let [mut sleeper, mut runner, mut reader, mut killer] =
                [(); 4].map(|()| larder.client());
            for client in [&mut runner, &mut reader, &mut killer] {
                client.ok("PING");
            }
            // The worker is held up, so that it finds the others' requests all at once.
            sleeper.send(&["DEBUG", "SLEEP", "0.02"]).unwrap();
            runner.send(&["EVAL", "while true do end", "0"]).unwrap();
            reader.send(&["GET", "key"]).unwrap();
            reader.read().unwrap();
            assert!(testkit::eventually(|| killer.run("SCRIPT KILL").as_str() == Some("OK")));
            assert!(
                matches!(runner.read().unwrap(), Value::Error(text) if text.starts_with(b"ERR Script killed"))
            );
        },
    );
}
