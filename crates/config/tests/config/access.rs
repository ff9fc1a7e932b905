use larder_config::{Config, is_sensitive, options};

use crate::value;

#[test]
fn get_matches_names_and_aliases_once_each() {
    let names = |patterns: &[&str]| {
        Vec::from_iter(Config::default().get(patterns).into_iter().map(|pair| pair.0))
    };
    assert_eq!(
        names(&["HASH-max-*-entries"]),
        ["hash-max-listpack-entries", "hash-max-ziplist-entries"]
    );
    assert_eq!(names(&["port", "por?", "absent"]), ["port"]);
    assert_eq!(names(&["key-load-*"]), [""; 0]);
    assert_eq!(names(&["key-load-delay"]), ["key-load-delay"]);
}

#[test]
fn set_changes_everything_or_reports_the_first_objection() {
    let config =
        Config::default().with([("maxmemory", "1kb"), ("lua-time-limit", "7")], false).unwrap();
    assert_eq!((config.maxmemory, config.busy_reply_threshold), (1024, 7));

    let failure =
        |pairs: &[(&str, &str)]| config.with(pairs.iter().copied(), false).unwrap_err().to_string();
    assert_eq!(
        failure(&[("timeout", "x"), ("nothing", "1")]),
        "ERR Unknown option or number of arguments for CONFIG SET - 'nothing'"
    );
    assert_eq!(
        failure(&[("timeout", "1"), ("TIMEOUT", "2")]),
        "ERR CONFIG SET failed (possibly related to argument 'TIMEOUT') - duplicate parameter"
    );
    assert!(failure(&[("databases", "1")]).ends_with("can't set immutable config"));
    assert!(failure(&[("rdma-port", "1")]).ends_with("would be unsafe"));
}

#[test]
fn options_that_name_data_files_are_protected() {
    let set = |name: &str, allowed| Config::default().with([("dbfilename", name)], allowed);
    assert!(set("a.rdb", false).unwrap_err().to_string().ends_with("can't set protected config"));
    assert!(
        set("../a.rdb", true)
            .unwrap_err()
            .to_string()
            .ends_with("can't be a path, just a filename")
    );
    assert_eq!(value(&set("a.rdb", true).unwrap(), "dbfilename"), "a.rdb");
}

#[test]
fn every_default_can_be_set_again() {
    let defaults = Config::default();
    for option in options().iter().filter(|option| !option.is_fixed) {
        assert_eq!(
            defaults.with([(&option.name, option.value(&defaults))], true).unwrap(),
            defaults
        );
    }
}

#[test]
fn secrets_are_marked_and_kept_out_of_debug_output() {
    assert!(is_sensitive("RequirePass") && is_sensitive("primaryauth") && !is_sensitive("port"));
    let config = Config::default().with([("requirepass", "secret"), ("port", "1")], false).unwrap();
    assert_eq!(format!("{config:?}"), r#"{"port": "1"}"#);
}
