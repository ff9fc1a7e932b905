use store::*;

use crate::rig::*;

fn lines(rig: &Rig, after: Position) -> Vec<String> {
    rig.store.ticket().wait().unwrap();
    let line = |change: Change| {
        let [old, new] = [change.old_data(), change.new_data()].map(|it| text(it.unwrap_or(b"-")));
        let why = if change.expired() { "expired".into() } else { text(change.note()) };
        format!("{:?} {}/{} {old} {new} {why}", change.kind(), change.name(), text(change.key()))
            .trim()
            .to_owned()
    };
    rig.catalog.feed("all").unwrap().read(after).unwrap().map(|it| line(it.unwrap())).collect()
}

#[test]
fn a_feed_tells_the_story_of_its_tables_and_outlives_them() {
    let rig = Rig::new();
    rig.define("a", "feed=all expires=at");
    rig.define("b", "feed=all");
    rig.define("silent", "");
    rig.put("a", "k", "1");
    rig.put("silent", "k", "1");
    rig.delete("a", "absent");
    {
        let (a, b) = (rig.table("a"), rig.table("b"));
        let mut batch = rig.store.lock_all([a.lock_id(b"k"), b.lock_id(b"k")]);
        batch.put(&b, b"k", b"2").unwrap();
        batch.put_with(&a, b"k", b"at=1", Put { note: b"why", ..Put::default() }).unwrap();
        batch.commit().unwrap();
        rig.pass(1);
        let mut edit = rig.catalog.edit();
        edit.remove(&b).unwrap();
        edit.announce(b.feed().unwrap(), b"dropped");
        edit.commit().unwrap();
    }
    let rig = rig.reopen();
    let story = [
        "Insert a/k - 1",
        "Insert b/k - 2",
        "Update a/k 1 at=1 why",
        "Delete a/k at=1 - expired",
        "Announcement / - - dropped",
    ];
    assert_eq!(lines(&rig, Position::default()), story);
    for (seen, change) in
        rig.catalog.feed("all").unwrap().read(Position::default()).unwrap().enumerate()
    {
        assert_eq!(lines(&rig, change.unwrap().position()), story[seen + 1..]);
    }
}

#[test]
fn a_reader_that_has_missed_trimmed_changes_is_told() {
    let rig = Rig::new();
    let before = rig.define("t", "feed=all").feed().unwrap().latest();
    let after = Position::after(rig.put("t", "old", "1").seq());
    rig.pass(60);
    rig.put("t", "new", "2");
    rig.pass(60);
    let rig = rig.reopen();
    let feed = rig.catalog.feed("all").unwrap();
    assert!(matches!(feed.read(before), Err(Error::Trimmed)));
    assert_eq!(feed.oldest(), after);
    rig.store.compact().unwrap();
    assert_eq!(lines(&rig, after), ["Insert t/new - 2"]);
}

#[tokio::test]
async fn a_waiting_reader_is_woken_once_the_change_is_synced() {
    let rig = Rig::new();
    let feed = rig.define("t", "feed=all").feed().unwrap().clone();
    let position = feed.latest();
    let reader = tokio::spawn(async move {
        feed.wait(position).await;
        feed.read(position).unwrap().count()
    });
    tokio::task::yield_now().await;
    assert!(!reader.is_finished());
    rig.put("t", "k", "");
    assert_eq!(reader.await.unwrap(), 1);
}
