use larder_acl::{Context, Log, Reason, Refusal};
use resp::{Reply, Value};

fn refuse(log: &mut Log, key: &str, now_ms: u64) {
    let refusal = Refusal {
        reason: Reason::Key,
        context: Context::TopLevel,
        object: key.as_bytes(),
        username: b"u",
        client_info: b"id=1",
    };
    log.record(refusal, 3, now_ms);
}

/// Each entry's object, count and ID.
fn entries(log: &Log) -> Vec<String> {
    let mut reply = Reply::default();
    log.write(10, 0, &mut reply);
    let (value, _) = Value::decode(&reply.output.to_vec()).unwrap();
    let describe = |entry: &Value| {
        let fields = entry.as_items().unwrap();
        let [count, id] = [1, 15].map(|at| fields[at].as_integer().unwrap());
        format!("{} x{count} #{id}", fields[7].as_str().unwrap())
    };
    value.as_items().unwrap().iter().map(describe).collect()
}

#[test]
fn a_repeat_within_a_minute_counts_as_one_entry() {
    let mut log = Log::default();
    refuse(&mut log, "a", 0);
    refuse(&mut log, "b", 1);
    refuse(&mut log, "a", 60_000);
    assert_eq!(entries(&log), ["a x2 #0", "b x1 #1"]);
    refuse(&mut log, "b", 60_002);
    refuse(&mut log, "c", 60_003);
    assert_eq!(entries(&log), ["c x1 #3", "b x1 #2", "a x2 #0"]);
    log.clear();
    assert_eq!((entries(&log).len(), log.total(Reason::Key)), (0, 5));
}

#[test]
fn a_huge_name_is_cut() {
    let mut log = Log::default();
    refuse(&mut log, &"k".repeat(1 << 20), 0);
    assert_eq!(entries(&log), [format!("{} x1 #0", "k".repeat(4096))]);
}
