use larder_spec::KeyFlags;

use crate::words;

fn keys(line: &str) -> Vec<(usize, KeyFlags)> {
    let (args, mut keys) = (words(line), Vec::new());
    let command = larder_spec::resolve(&args).unwrap().command();
    command.for_each_key(&args, |index, flags| keys.push((index, flags)));
    keys
}

fn indexes(line: &str) -> Vec<usize> {
    keys(line).into_iter().map(|(index, _)| index).collect()
}

#[test]
fn keys_are_found_wherever_they_move() {
    let cases: [(&str, &[usize]); _] = [
        ("object encoding k", &[2]),
        ("mset a 1 b 2", &[1, 3]),
        ("msetex 2 a 1 b 2 ex 5", &[2, 4]),
        ("lcs a b len", &[1, 2]),
        ("blpop a b 0", &[1, 2]),
        ("pfmerge d", &[1]),
        ("zunionstore d 2 a b weights 1 2", &[1, 3, 4]),
        ("eval script 0 a", &[]),
        ("eval script 9223372036854775807 a", &[]),
        ("spublish channel message", &[]),
        ("xread count 1 streams a b 0 0", &[4, 5]),
        ("migrate host 1 k 0 0", &[3]),
        ("migrate host 1  0 0 auth keys keys a b", &[9, 10]),
    ];
    for (line, expected) in cases {
        assert_eq!(indexes(line), expected, "{line}");
    }
}

#[test]
fn values_that_look_like_keywords_hide_no_key() {
    assert_eq!(indexes("xreadgroup count 1 group streams streams streams k >"), [7]);
    assert_eq!(indexes("sort k by store get store store a store store"), [1, 9]);
    assert_eq!(indexes("georadius k 0 0 1 km store a store b"), [1, 7, 9]);
    assert_eq!(indexes("georadiusbymember k store 1 km storedist store asc"), [1, 6]);
}

#[test]
fn options_decide_whether_a_key_is_read() {
    let reads = |line| keys(line)[0].1.contains(KeyFlags::ACCESS);
    assert!(reads("set k v get"));
    assert!(!reads("set k get"));
    let writes = |line| keys(line)[0].1.contains(KeyFlags::UPDATE);
    assert!(writes("bitfield k get u8 0 set u8 0 1"));
    assert!(!writes("bitfield k overflow sat get u8 0"));
}

#[test]
fn channels_are_found_but_for_unsubscribing() {
    let channels = |line| {
        let (args, mut found) = (words(line), Vec::new());
        let command = larder_spec::resolve(&args).unwrap().command();
        command.for_each_channel(&args, |index, is_pattern| found.push((index, is_pattern)));
        found
    };
    assert_eq!(channels("publish a b"), [(1, false)]);
    assert_eq!(channels("psubscribe a b"), [(1, true), (2, true)]);
    assert_eq!(channels("unsubscribe a"), []);
}

#[test]
fn any_arguments_give_indexes_in_range() {
    let pool = words("0 1 2 -1 18446744073709551615 k  store streams keys get group limit auth2");
    let mut rng = fastrand::Rng::with_seed(7);
    for command in larder_spec::all().map(larder_spec::CommandId::command) {
        for _ in 0..200 {
            let args: Vec<_> =
                (0..rng.usize(..11)).map(|_| pool[rng.usize(..pool.len())]).collect();
            let mut found = Vec::new();
            command.for_each_key(&args, |index, _| found.push(index));
            if let Some(index) = command.sole_key().filter(|_| command.accepts(args.len())) {
                assert_eq!(found, [index], "{}", command.name);
            }
            command.for_each_channel(&args, |index, _| found.push(index));
            assert!(found.iter().all(|index| (1..args.len()).contains(index)), "{}", command.name);
        }
    }
}
