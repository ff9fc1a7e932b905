use std::sync::Arc;

use config::Config;
use fastrand::Rng;
use larder_keyspace::{Clock, Contended, Db, Expiry, Keyspace};

fn logged_keyspace() -> Arc<Keyspace> {
    let keyspace = Keyspace::new(Arc::new(Config::default()), Clock::manual(0));
    keyspace.keep_backlog(Some(1 << 30));
    keyspace
}

fn set(db: &mut Db, key: &[u8], value: &[u8]) {
    db.lock_key(key, true).unwrap();
    db.begin_command(true);
    db.set_string(key, value, Expiry::Clear);
    db.end_command(&[b"SET", key, value]);
}

/// The log of commands with no effect, one or two, some of them long or in another database.
fn log_of(seed: u64, in_groups: bool) -> Vec<u8> {
    let (keyspace, mut rng) = (logged_keyspace(), Rng::with_seed(seed));
    let mut db = Db::new(keyspace.clone());
    for _ in 0..500 {
        let key = [rng.u8(..12)];
        db.select(u32::from(rng.u8(..8) == 0));
        match rng.u8(..12) {
            0 | 1 => db.lock_key(&key, false).unwrap(),
            2 => set(&mut db, &key, &[0; 3000]),
            3 => {
                set(&mut db, &key, b"1");
                db.log(&[&b"PERSIST"[..], &key]);
            }
            _ => set(&mut db, &key, b"2"),
        }
        if !(in_groups && db.extend_group()) {
            db.unlock();
        }
    }
    db.end_group();
    assert!(db.is_unlocked());
    assert_eq!(db.take_logged_to(), Some(keyspace.log().end()));
    let (mut bytes, (cursor, _)) = (Vec::new(), keyspace.log().open_backlog());
    keyspace.log().read(&cursor, usize::MAX, &mut bytes);
    bytes
}

#[test]
fn groups_leave_the_log_that_single_commands_do() {
    for seed in 0..20 {
        assert!(log_of(seed, true) == log_of(seed, false), "seed {seed}");
    }
}

#[test]
fn nobody_sees_a_change_before_it_is_in_the_log() {
    let keyspace = logged_keyspace();
    let [mut writer, mut reader] = [(); 2].map(|()| Db::new(keyspace.clone()));
    for key in [b"a", b"b", b"a"] {
        set(&mut writer, key, b"1");
        assert!(writer.extend_group());
    }
    assert_eq!(keyspace.log().end(), 0);
    assert_eq!([b"a", b"b"].map(|key| reader.lock_key(key, false)), [Err(Contended); 2]);
    writer.end_group();
    assert!(keyspace.log().end() > 0);
    assert_eq!(reader.lock_keys([&b"a"[..], b"b"], false), Ok(()));
}

#[test]
fn a_group_ends_before_its_thread_waits() {
    let keyspace = logged_keyspace();
    let [mut writer, mut other] = [(); 2].map(|()| Db::new(keyspace.clone()));
    set(&mut writer, b"a", b"1");
    assert!(writer.extend_group());
    let busy = (0..=u8::MAX).map(|byte| [byte]).find(|key| other.lock_key(key, true).is_ok());
    assert_eq!(writer.lock_key(&busy.unwrap(), true), Err(Contended));
    assert!(writer.is_unlocked() && keyspace.log().end() > 0);
}
