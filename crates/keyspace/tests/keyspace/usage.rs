use std::time::Duration;

use config::{Config, MaxmemoryPolicy};
use larder_keyspace::{Expiry, Usage};

use crate::roaming_db;

#[test]
fn idle_time_is_exact_for_minutes_and_close_for_years() {
    let (mut db, clock) = roaming_db(Config::default());
    db.set_string(b"key", b"value", Expiry::Clear);
    let mut idle = 0;
    for step in [1, 59, 1740, 20_000].into_iter().chain([86_400; 730]) {
        clock.advance(Duration::from_secs(step));
        db.refresh();
        idle += step as u32;
        let Some(Usage::IdleSeconds(reported)) = db.usage(b"key") else { panic!("it exists") };
        assert!(
            idle - reported <= if idle < 2048 { 0 } else { idle / 400 },
            "{reported} for {idle}"
        );
    }
    db.entry(b"key");
    assert_eq!(db.usage(b"key"), Some(Usage::IdleSeconds(0)));
}

#[test]
fn frequency_decays_and_never_comes_back() {
    let policy = MaxmemoryPolicy::AllkeysLfu;
    let (mut db, clock) =
        roaming_db(Config { maxmemory_policy: policy, lfu_log_factor: 0, ..Config::default() });
    db.set_string(b"key", b"value", Expiry::Clear);
    (0..95).for_each(|_| _ = db.entry(b"key"));
    for minutes in (0..1000).step_by(10) {
        assert_eq!(db.usage(b"key"), Some(Usage::Frequency(100_u32.saturating_sub(minutes))));
        clock.advance(Duration::from_secs(600));
        db.refresh();
    }
}
