use store::*;

use crate::rig::*;

#[test]
fn the_first_writer_of_a_row_wins() {
    let rig = Rig::new();
    let table = rig.define("t", "");
    let (mut first, mut second) = (rig.store.begin(), rig.store.begin());
    first.put(&table, b"k", b"first").unwrap();
    assert!(rig.store.is_claimed(&table, b"k") && rig.store.get(&table, b"k").unwrap().is_none());
    assert!(matches!(second.put(&table, b"k", b"second"), Err(Error::Conflict)));
    first.commit().unwrap();
    assert!(!rig.store.is_claimed(&table, b"k") && second.get(&table, b"k").unwrap().is_none());
    assert!(matches!(second.delete(&table, b"k"), Err(Error::Conflict)));
    second.put(&table, b"other", b"second").unwrap();
    second.commit().unwrap();
    assert_eq!(rig.keys("t"), ["k", "other"]);
}

#[test]
fn a_transaction_loses_whole_to_what_changed_under_it() {
    let interferences: [fn(&Rig); 3] = [
        |rig| _ = rig.put("t", "b", ""),
        |rig| _ = rig.put("t", "c", "mail=x"),
        |rig| {
            let mut edit = rig.catalog.edit();
            edit.truncate(&rig.table("t")).unwrap();
            edit.commit().unwrap();
        },
    ];
    let rig = Rig::new();
    for interfere in interferences {
        let table = rig.define("t", "unique=mail");
        rig.delete("t", "c");
        let mut transaction = rig.store.begin();
        transaction.put(&table, b"a", b"").unwrap();
        transaction.put(&table, b"b", b"mail=x").unwrap();
        interfere(&rig);
        assert!(matches!(transaction.commit(), Err(Error::Conflict)));
        assert!(!rig.keys("t").contains(&"a".into()));
        assert_whole(&rig.store, &rig.table("t"));
    }
}

#[test]
fn an_index_made_during_a_transaction_gets_its_rows() {
    let rig = Rig::new();
    let table = rig.define("t", "");
    let mut transaction = rig.store.begin();
    transaction.put(&table, b"k", b"tag=a").unwrap();
    let indexed = rig.define("t", "index=tag");
    assert!(!transaction.snapshot().can_use(&indexed.indexes()[0]));
    transaction.commit().unwrap();
    assert_eq!(assert_indexes_agree(&rig.store.snapshot(), &indexed), [1]);
}

#[test]
fn a_transaction_cannot_outgrow_the_memory_budget() {
    let rig = Rig::with(Options { memory_bytes: 4 << 20, ..options() });
    let (table, mut transaction) = (rig.define("t", ""), rig.store.begin());
    let outcome = (0..20).try_for_each(|key| transaction.put(&table, &[key], &[0; 100_000]));
    assert!(matches!(outcome, Err(Error::TransactionTooLarge { .. })));
}

#[test]
fn a_receipt_commits_with_its_writes_and_lasts_as_long_as_asked() {
    let rig = Rig::new();
    let recall = |rig: &Rig, id: &[u8]| {
        let receipts = rig.catalog.receipts();
        rig.store.lock(receipts, id).recall(receipts, id).unwrap().map(|row| text(row.data()))
    };
    for id in [&b"kept"[..], b"aborted"] {
        let mut transaction = rig.store.begin();
        transaction.remember(rig.catalog.receipts(), id, b"done", 10 * ONE_SECOND).unwrap();
        (id == b"kept").then(|| transaction.commit().unwrap());
    }
    let rig = rig.reopen();
    rig.pass(9);
    assert_eq!((recall(&rig, b"kept"), recall(&rig, b"aborted")), (Some("done".into()), None));
    rig.pass(1);
    assert_eq!(recall(&rig, b"kept"), None);
    rig.pass(2);
    assert!(rig.store.get(rig.catalog.receipts(), b"kept").unwrap().is_none());
}
