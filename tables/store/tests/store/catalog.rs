use store::*;

use crate::rig::*;

#[test]
fn an_edit_is_whole_or_absent_and_survives_a_restart() {
    let rig = Rig::new();
    let (old, target) = (rig.define("old", "index=tag"), rig.define("target", ""));
    rig.put("old", "k", "tag=a");
    let mut edit = rig.catalog.edit();
    assert!(matches!(edit.rename(&old, "db", "target"), Err(Error::Exists)));
    edit.remove(&old).unwrap();
    edit.set("abandoned", "x");
    drop(edit);
    assert!(old.is_current() && rig.catalog.setting("abandoned").is_none());

    let mut edit = rig.catalog.edit();
    edit.remove(&target).unwrap();
    edit.rename(&old, "db", "target").unwrap();
    edit.create("db", "old", schema("")).unwrap();
    ["type/b", "type/a", "user/a"].iter().for_each(|key| edit.set(key, key));
    edit.commit().unwrap();
    assert!(matches!(rig.store.lock(&target, b"k").put(&target, b"k", b""), Err(Error::Dropped)));
    let id = old.id();
    drop((old, target));

    let rig = rig.reopen();
    assert_eq!((rig.keys("target"), rig.keys("old")), (vec!["k".into()], vec![]));
    assert_eq!(*rig.catalog.by_id(id).unwrap().schema(), schema("index=tag"));
    assert_eq!(
        Vec::from_iter(rig.catalog.settings("type/").into_iter().map(|it| it.0)),
        ["type/a", "type/b"]
    );
    assert_whole(&rig.store, &rig.table("target"));
}

#[test]
fn a_table_belongs_to_its_protocol_and_is_kept_while_that_is_not_served() {
    let rig = Rig::new();
    rig.define("t", "index=tag");
    rig.put("t", "k", "tag=a");
    let (clock, folder) = (rig.clock.clone(), rig.close());
    {
        let store = Store::open(folder.path(), options()).unwrap();
        assert!(store.catalog::<Words>("other").unwrap().all().is_empty());
        store.compact().unwrap();
    }
    let rig = Rig::open(folder, clock, options());
    assert_eq!(rig.keys("t"), ["k"]);
    assert_whole(&rig.store, &rig.table("t"));
}

#[test]
fn hundreds_of_tables_keep_their_rows_apart() {
    let rig = Rig::new();
    let mut edit = rig.catalog.edit();
    (0..300).for_each(|number| _ = edit.create("db", &number.to_string(), schema("")).unwrap());
    edit.commit().unwrap();
    (0..300).for_each(|number| _ = rig.put(&number.to_string(), &format!("k{number}"), ""));
    rig.store.compact().unwrap();
    (0..300).for_each(|number| assert_eq!(rig.keys(&number.to_string()), [format!("k{number}")]));
}

#[test]
fn an_index_that_cannot_be_built_says_why_and_stops_no_write() {
    let rig = Rig::new();
    rig.define("t", "");
    rig.put("t", "a", "mail=x tag=!");
    rig.put("t", "b", "mail=x");
    let outcome = rig.define("t", "index=tag").indexes()[0].wait_built();
    assert!(
        matches!(outcome, Err(Error::Refused(it)) if it.downcast_ref::<std::fmt::Error>().is_some())
    );
    let outcome = rig.define("t", "unique=mail").indexes()[0].wait_built();
    assert!(
        matches!(outcome, Err(Error::Duplicate { row_key, holder, .. }) if row_key == b"b" && holder == b"a")
    );
    rig.put("t", "c", "mail=x");
    let mut entries = rig.store.snapshot().scan_index(
        &rig.table("t").indexes()[0],
        &Range::all(),
        Direction::Forward,
    );
    assert!(matches!(entries.next(), Some(Err(Error::IndexNotReady))));
    drop(entries);

    ["a", "b"].iter().for_each(|key| _ = rig.delete("t", key));
    let rig = rig.reopen();
    rig.table("t").indexes()[0].wait_built().unwrap();
    assert_whole(&rig.store, &rig.table("t"));
}

#[test]
fn marks_on_an_index_are_for_good() {
    let rig = Rig::new();
    rig.define("t", "index=tag index=size");
    rig.put("t", "k", "tag=a tag=b size=1");
    rig.delete("t", "k");
    let rig = rig.reopen();
    assert_eq!(Vec::from_iter(rig.table("t").indexes().iter().map(Index::marks)), [1, 0]);
}

#[test]
fn keys_past_the_limit_are_refused_and_bounds_past_it_work() {
    let rig = Rig::new();
    let table = rig.define("t", "index=tag expires=at");
    let (longest, huge) = ("k".repeat(MAX_KEY_BYTES), "k".repeat(100_000));
    rig.put("t", &longest, "at=5");
    assert!(matches!(rig.try_put("t", &huge, ""), Err(Error::KeyTooLong { .. })));
    assert!(matches!(rig.try_put("t", &longest, "tag=a"), Err(Error::KeyTooLong { .. })));
    rig.store.compact().unwrap();
    let count =
        |range: Range| rig.store.snapshot().scan(&table, &range, Direction::Backward).count();
    assert_eq!(
        [count(Range::all().before(huge.as_bytes())), count(Range::prefix(huge.as_bytes()))],
        [1, 0]
    );
    assert!(rig.store.get(&table, huge.as_bytes()).unwrap().is_none());
    rig.pass(5);
    assert_eq!(count(Range::all()), 0);
}

#[test]
fn a_batch_writes_only_what_it_has_locked() {
    let rig = Rig::new();
    let table = rig.define("t", "partitions=yes");
    let mut batch = rig.store.lock(&table, &KeyBuf::partition(b"p"));
    batch.put(&table, KeyBuf::partition(b"p").int(1), b"").unwrap();
    assert!(matches!(batch.put(&table, &KeyBuf::partition(b"q"), b""), Err(Error::Misuse(_))));
}
