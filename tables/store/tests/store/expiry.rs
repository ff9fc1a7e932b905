use crate::rig::*;

#[test]
fn a_due_row_is_deleted_or_rewritten_as_its_schema_says() {
    let rig = Rig::new();
    rig.define("t", "expires=at");
    for (key, data) in [
        ("gone", "at=5"),
        ("twice", "at=5 then=9"),
        ("put off", "at=5"),
        ("put off", "at=20"),
        ("never", ""),
    ] {
        rig.put("t", key, data);
    }
    rig.pass(4);
    assert_eq!(rig.keys("t").len(), 4);
    rig.pass(1);
    assert_eq!(rig.keys("t"), ["never", "put off", "twice"]);
    let rig = rig.reopen();
    rig.pass(4);
    assert_eq!(rig.keys("t"), ["never", "put off"]);
}

#[test]
fn a_new_rule_applies_to_the_rows_that_are_there() {
    let rig = Rig::new();
    rig.define("t", "expires=at feed=all");
    for number in 0..300 {
        rig.put("t", &format!("old{number}"), "at=5");
        rig.put("t", &format!("new{number}"), "until=8");
    }
    let position = rig.define("t", "expires=until feed=all").feed().unwrap().latest();
    let rig = rig.reopen();
    rig.pass(7);
    rig.store.ticket().wait().unwrap();
    assert_eq!(rig.catalog.feed("all").unwrap().read(position).unwrap().count(), 0);
    rig.pass(1);
    let keys = rig.keys("t");
    assert!(keys.len() == 300 && keys.iter().all(|key| key.starts_with("old")));
}

#[test]
fn rows_expire_without_being_asked_to() {
    let rig = Rig::new();
    rig.define("t", "expires=at");
    rig.put("t", "k", "at=5");
    rig.clock.advance(5 * ONE_SECOND);
    wait_until(|| rig.keys("t").is_empty());
}
