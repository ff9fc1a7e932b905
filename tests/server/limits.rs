//! What one careless or hostile client can cost the others.

use std::thread;

use fastrand::Rng;
use resp::{Value, write_request};
use testkit::{Client, eventually};

use crate::harness::{in_a_process_on_each_backend, on_each_backend};

const MB: u64 = 1 << 20;

/// With one worker, the bystander shares its thread with the troublemaker.
const ONE_WORKER: &str = "--io-threads 1";

#[track_caller]
fn assert_served(client: &mut Client) {
    assert_eq!(client.run("ECHO here").as_str(), Some("here"));
}

#[track_caller]
fn await_info(client: &mut Client, field: &str, value: u64) {
    assert!(eventually(|| client.info(field) == value), "{field} is {}", client.info(field));
}

fn store_a_megabyte(client: &mut Client) {
    client.call(&["SET", "large", &"x".repeat(MB as usize)]);
}

#[test]
fn random_damage_to_requests_harms_only_its_connection() {
    const NOISE: &[u8] = b"*$\r\n-0123456789\"' \0\xff";
    on_each_backend(ONE_WORKER, |larder| {
        let (mut bystander, mut rng) = (larder.client(), Rng::with_seed(1));
        bystander.ok("SET untouched 1");
        for _ in 0..500 {
            let mut bytes = Vec::new();
            (0..3).for_each(|_| write_request(&mut bytes, &["SET", "key", "value"]));
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..bytes.len());
                let noise =
                    Vec::from_iter((0..rng.usize(..12)).map(|_| NOISE[rng.usize(..NOISE.len())]));
                bytes.splice(at..=at, noise);
            }
            larder.client().send_raw(&bytes).unwrap();
            assert_eq!(bystander.ok("GET untouched").as_str(), Some("1"));
        }
        await_info(&mut bystander, "connected_clients", 1);
    });
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    on_each_backend(ONE_WORKER, |larder| {
        let (mut slow, mut bystander) = (larder.client(), larder.client());
        for byte in b"*2\r\n$4\r\nECHO\r\n$12\r\nhello\r\nworld\r\nECHO inline\r\n" {
            slow.send_raw(&[*byte]).unwrap();
            assert_served(&mut bystander);
        }
        assert_eq!(slow.read().unwrap().as_str(), Some("hello\r\nworld"));
        assert_eq!(slow.read().unwrap().as_str(), Some("inline"));
    });
}

#[test]
fn a_header_allocates_nothing_until_its_bytes_come() {
    in_a_process_on_each_backend(ONE_WORKER, |larder| {
        let mut observer = larder.client();
        let before = observer.info("used_memory");
        let promises = ["*2\r\n$4\r\nECHO\r\n$536870912\r\nabc", "*2147483647\r\n$4\r\nMGET\r\n"];
        let promise = |header: &str| {
            let mut client = larder.client();
            // The PONG shows that the server has read this write.
            client.send_raw(format!("PING\r\n{header}").as_bytes()).unwrap();
            assert_eq!(client.read().unwrap().as_str(), Some("PONG"));
            client
        };
        let clients: Vec<_> = promises.repeat(10).into_iter().map(promise).collect();
        assert_eq!(observer.info("connected_clients"), clients.len() as u64 + 1);
        assert!(observer.info("used_memory") < before + 8 * MB);
    });
}

#[test]
fn maxclients_holds_across_workers_and_frees_its_places() {
    on_each_backend("--io-threads 4 --maxclients 5", |larder| {
        let mut clients: Vec<_> = (0..5).map(|_| larder.client()).collect();
        clients.iter_mut().for_each(assert_served);
        for _ in 0..8 {
            let mut extra = larder.client();
            let refusal = Value::Error(b"ERR max number of clients reached".into());
            assert_eq!(extra.read().unwrap(), refusal);
            assert_eq!(extra.read_or_closed().unwrap(), None);
        }
        assert_eq!(clients[0].info("rejected_connections"), 8);
        clients.pop();
        await_info(&mut clients[0], "connected_clients", 4);
        assert_served(&mut larder.client());
    });
}

#[test]
fn the_query_buffer_limit_holds_for_requests_transactions_and_blocked_clients() {
    let mut one_request = b"*100000\r\n$4\r\nMGET\r\n".to_vec();
    one_request.extend(format!("$1000\r\n{}\r\n", "x".repeat(1000)).repeat(4000).bytes());
    let sets = format!("SET key {}\r\n", "x".repeat(1000)).repeat(4000);
    let floods =
        [one_request, format!("MULTI\r\n{sets}").into(), format!("BLPOP list 0\r\n{sets}").into()];
    on_each_backend("--client-query-buffer-limit 1mb", |larder| {
        let mut observer = larder.client();
        for (count, flood) in (1..).zip(&floods) {
            let mut client = larder.client();
            // The write fails if the server has already closed the connection.
            let _ = client.send_raw(flood);
            while client.read_or_closed().unwrap().is_some() {}
            await_info(&mut observer, "client_query_buffer_limit_disconnections", count);
        }
        assert_eq!(observer.integer("EXISTS key"), 0);
    });
}

#[test]
fn the_output_buffer_limit_closes_a_client_that_asks_for_too_much() {
    on_each_backend("--client-output-buffer-limit normal 4mb 0 0", |larder| {
        let (mut greedy, mut observer) = (larder.client(), larder.client());
        store_a_megabyte(&mut observer);
        greedy.send(&[["MGET"].as_slice(), &["large"; 100]].concat()).unwrap();
        await_info(&mut observer, "client_output_buffer_limit_disconnections", 1);
        assert_eq!(greedy.read_or_closed().unwrap(), None);
        assert_eq!(observer.ok("GET large").as_bytes().unwrap().len() as u64, MB);
    });
}

#[test]
fn the_output_buffer_limit_closes_a_subscriber_that_never_reads() {
    on_each_backend("--client-output-buffer-limit pubsub 1mb 0 0", |larder| {
        let (mut deaf, mut publisher) = (larder.client(), larder.client());
        deaf.ok("SUBSCRIBE news");
        let message = "x".repeat(256 * 1024);
        let is_dropped = || publisher.call(&["PUBLISH", "news", &message]) == Value::Integer(0);
        assert!(eventually(is_dropped));
        await_info(&mut publisher, "client_output_buffer_limit_disconnections", 1);
    });
}

#[test]
fn a_client_that_never_reads_stalls_nobody_and_takes_little_memory() {
    const REQUESTS: usize = 2000;
    in_a_process_on_each_backend(ONE_WORKER, |larder| {
        let (mut deaf, mut bystander) = (larder.client(), larder.client());
        store_a_megabyte(&mut bystander);
        let before = bystander.info("used_memory");
        // Unlike GET, this has to copy what it answers with.
        deaf.send_raw("GETRANGE large 1 -2\r\n".repeat(REQUESTS).as_bytes()).unwrap();
        assert!(deaf.read().unwrap().as_bytes().is_some());
        for _ in 0..200 {
            assert!(bystander.info("used_memory") < before + 512 * MB);
        }
        drop(deaf);
        await_info(&mut bystander, "connected_clients", 1);
        assert!(eventually(|| bystander.info("used_memory") < before + 16 * MB));
    });
}

#[test]
fn a_client_may_write_a_long_pipeline_before_it_reads_anything() {
    const REQUESTS: usize = 4000;
    let text = "x".repeat(8000);
    let mut pipeline = Vec::new();
    (0..REQUESTS).for_each(|_| write_request(&mut pipeline, &["ECHO", &text]));
    on_each_backend(ONE_WORKER, |larder| {
        let mut client = larder.client();
        client.send_raw(&pipeline).unwrap();
        for _ in 0..REQUESTS {
            assert_eq!(client.read().unwrap().as_str(), Some(text.as_str()));
        }
    });
}

#[test]
fn connections_that_come_and_go_leave_nothing_behind() {
    let abandoned =
        ["BLPOP list 0", "SUBSCRIBE news", "WATCH key\r\nMULTI", "GET large", "*3\r\n$3\r\nSET"];
    on_each_backend("--io-threads 4", |larder| {
        let mut observer = larder.client();
        store_a_megabyte(&mut observer);
        thread::scope(|scope| {
            for line in abandoned {
                let visit =
                    move |_| larder.client().send_raw(format!("{line}\r\n").as_bytes()).unwrap();
                scope.spawn(move || (0..60).for_each(visit));
            }
        });
        await_info(&mut observer, "total_connections_received", 60 * abandoned.len() as u64 + 1);
        await_info(&mut observer, "connected_clients", 1);
        await_info(&mut observer, "blocked_clients", 0);
        assert_eq!(observer.integer("PUBLISH news hello"), 0);
        observer.ok("RPUSH list item");
        assert_eq!(observer.integer("LLEN list"), 1);
    });
}
