//! A scan returns everything that stayed, however the table changed between its pages.

use std::collections::HashSet;

use testkit::Client;

use crate::harness::{Larder, manual_clock};

const STAYING: usize = 1500;
/// Items added before each page while the table grows, and removed while it shrinks.
const CHURN: usize = 1500;
const PAGES_PER_PHASE: usize = 12;

/// JavaScript clients keep cursors in doubles.
const CURSOR_LIMIT: u64 = 1 << 53;

/// The commands for one kind of table. In `item`, `{}` stands for the item's name.
struct Table {
    add: &'static str,
    item: &'static str,
    remove: &'static str,
    scan: &'static str,
}

impl Table {
    fn insert(&self, client: &mut Client, names: &[String]) {
        let items: Vec<_> = names.iter().map(|name| self.item.replace("{}", name)).collect();
        client.ok(&format!("{} {}", self.add, items.join(" ")));
    }

    fn check(&self) {
        let larder = Larder::start("auto", &["--io-threads", "1"], manual_clock()).unwrap();
        let mut client = larder.client();
        let staying: Vec<_> = (0..STAYING).map(|index| format!("staying:{index}")).collect();
        self.insert(&mut client, &staying);
        let (mut seen, mut cursor) = (HashSet::new(), 0);
        for page in 0.. {
            let batch = page % PAGES_PER_PHASE;
            let passing =
                Vec::from_iter((0..CHURN).map(|index| format!("passing:{batch}:{index}")));
            match page / PAGES_PER_PHASE {
                0 | 2 => self.insert(&mut client, &passing),
                1 | 3 => drop(client.ok(&format!("{} {}", self.remove, passing.join(" ")))),
                _ => assert!(page < 10_000, "the scan does not end"),
            }
            let reply = client.ok(&format!("{} {cursor} COUNT 40", self.scan));
            let [next, items] = reply.as_items().unwrap() else { panic!("{reply:?}") };
            seen.extend(items.as_items().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()));
            cursor = next.as_str().unwrap().parse().unwrap();
            assert!(cursor < CURSOR_LIMIT);
            if cursor == 0 {
                assert!(page >= 2 * PAGES_PER_PHASE, "the scan ended before the table shrank");
                break;
            }
        }
        let missed: Vec<_> = staying.iter().filter(|name| !seen.contains(*name)).collect();
        assert!(missed.is_empty(), "{missed:?}");
    }
}

#[test]
fn scan_returns_every_key_that_stayed() {
    Table { add: "MSET", item: "{} 1", remove: "DEL", scan: "SCAN" }.check();
}

#[test]
fn hscan_returns_every_field_that_stayed() {
    Table { add: "HSET hash", item: "{} 1", remove: "HDEL hash", scan: "HSCAN hash" }.check();
}

#[test]
fn sscan_returns_every_member_that_stayed() {
    Table { add: "SADD set", item: "{}", remove: "SREM set", scan: "SSCAN set" }.check();
}

#[test]
fn zscan_returns_every_member_that_stayed() {
    Table { add: "ZADD zset", item: "1 {}", remove: "ZREM zset", scan: "ZSCAN zset" }.check();
}
