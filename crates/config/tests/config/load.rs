use std::ffi::OsString;

use larder_config::{Config, MaxmemoryPolicy};

use crate::{Folder, value};

fn load(text: impl AsRef<[u8]>) -> Config {
    Folder::with(text).load(&[]).unwrap()
}

fn problem(text: impl AsRef<[u8]>) -> String {
    Folder::with(text).load(&[]).unwrap_err().problem
}

fn from_args(args: &[&str]) -> Config {
    Config::load(&Vec::from_iter(args.iter().map(OsString::from))).unwrap()
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for text in [
        "port 7000\nmaxmemory 2mb\nmaxmemory-policy allkeys-lru\n",
        "\u{feff}port 7000\r\nmaxmemory 2mb\r\nmaxmemory-policy allkeys-lru",
        "# old Mac\rport 7000\rmaxmemory 2mb\rmaxmemory-policy allkeys-lru\r",
        "  PORT\t7000 \n\n\tMaxMemory '2MB'\nmaxmemory-policy \"AllKeys-LRU\"\n",
        "port 7000 # it's free\nmaxmemory 2048kb #small\nmaxmemory-policy allkeys-lru #\n",
    ] {
        let config = load(text);
        let read = (config.port, config.maxmemory, config.maxmemory_policy);
        assert_eq!(read, (7000, 2 << 20, MaxmemoryPolicy::AllkeysLru), "{text:?}");
    }
}

#[test]
fn a_hash_sign_in_a_password_or_a_rule_is_no_comment() {
    for (text, password) in [
        ("requirepass #abc", "#abc"),
        ("requirepass a#b # note", "a#b"),
        (r#"requirepass "a \" # b" # note"#, "a \" # b"),
        (r"requirepass 'a \' # b'", "a ' # b"),
    ] {
        assert_eq!(value(&load(text), "requirepass"), password);
    }
    assert_eq!(problem("requirepass two #words"), "'requirepass': wrong number of arguments");
    assert_eq!(load("user ann #5e88 ~* # the admin").users, [[&b"ann"[..], b"#5e88", b"~*"]]);
}

#[test]
fn an_unknown_option_names_its_place_and_the_nearest_name() {
    let folder = Folder::with("port 1\n\nmaxmemroy 1gb\n");
    assert_eq!(
        folder.load(&[]).unwrap_err().to_string(),
        format!(
            "{}, line 3: unknown option 'maxmemroy'; the nearest name is 'maxmemory'",
            folder.path("redis.conf").display()
        )
    );
}

#[test]
fn mistakes_are_explained_without_showing_secrets() {
    assert_eq!(
        problem("port 70000"),
        "'port 70000': argument must be between 0 and 65535 inclusive"
    );
    assert_eq!(problem("maxmemory 1 gb"), "'maxmemory 1 gb': wrong number of arguments");
    assert_eq!(
        problem("requirepass=secret"),
        "only a space goes between 'requirepass' and its value"
    );
    assert_eq!(problem("requirepass \"secret"), "unbalanced quotes");
    assert!(problem(b"\xff\xfep\0o\0r\0t\0").contains("UTF-16"));
}

#[test]
fn options_that_are_unsafe_to_ignore_stop_the_start() {
    for text in ["socket-mark-id 1", "rdma-port 1"] {
        assert!(problem(text).ends_with("ignoring this option would be unsafe"), "{text}");
    }
    assert!(problem("loadmodule search.so").contains("cannot load modules"));
    let overridden = Folder::with("cluster-enabled yes\nreplicaof no one");
    assert!(!overridden.load(&["--cluster-enabled", "no"]).unwrap().cluster_enabled);
}

#[test]
fn save_lines_replace_the_defaults_and_then_add_up() {
    assert_eq!(value(&load(""), "save"), "3600 1 300 100 60 10000");
    assert_eq!(value(&load("save 9 1\nsave 8 2 7 3"), "save"), "9 1 8 2 7 3");
    assert_eq!(value(&load("save 9 1\nsave \"\"\nsave 8 2"), "save"), "8 2");
}

#[test]
fn arguments_override_the_file_in_every_form_that_redis_takes() {
    assert_eq!(Folder::with("port 1").load(&["--port", "2"]).unwrap().port, 2);
    for args in
        [&["--save", "60", "1"][..], &["--save", "60 1"], &["--save 60 1"], &["--save=60 1"]]
    {
        assert_eq!(value(&from_args(args), "save"), "60 1");
    }
    for args in [&["--save", ""][..], &["--save"], &["--save", "--port", "1"]] {
        assert_eq!(from_args(args).save, []);
    }
    assert_eq!(from_args(&["--bind", "127.0.0.1", "-::1"]).bind, ["127.0.0.1", "-::1"]);
    assert_eq!(value(&from_args(&["--requirepass", "--a b"]), "requirepass"), "--a b");
    assert_eq!(
        from_args(&["--rename-command", "KEYS", ""]).rename_command,
        [("keys".into(), "".into())]
    );
}

#[test]
fn includes_are_read_in_place_and_in_alphabetical_order() {
    let folder = Folder::with("port 1\ntimeout 1\n");
    folder.write("b.inc", "port 3");
    folder.write("a.inc", "port 2\ntimeout 2");
    folder.include("*.inc");
    folder.include("*.absent");
    let config = folder.load(&[]).unwrap();
    assert_eq!((config.port, config.timeout), (3, 2));

    folder.include("absent");
    assert!(folder.load(&[]).unwrap_err().problem.starts_with("cannot read"));
}

#[test]
fn a_relative_include_starts_at_dir_and_a_cycle_is_refused() {
    let folder = Folder::with("");
    folder.write("redis.conf", format!("dir {}\ninclude other", folder.path("").display()));
    folder.write("other", "include ./redis.conf");
    let error = folder.load(&[]).unwrap_err().to_string();
    assert!(
        error.contains("other, line 1") && error.ends_with("redis.conf includes itself"),
        "{error}"
    );
}

#[test]
fn includes_and_files_are_read_up_to_their_limits() {
    let nested = |levels: usize| {
        let folder = Folder::with("");
        folder.include("1.conf");
        for level in 1..levels {
            let next = folder.path(&format!("{}.conf", level + 1));
            folder.write(&format!("{level}.conf"), format!("include {}", next.display()));
        }
        folder.write(&format!("{levels}.conf"), "port 1");
        folder.load(&[]).map(|config| config.port).map_err(|error| error.to_string())
    };
    assert_eq!(nested(32), Ok(1));
    assert!(nested(33).unwrap_err().contains("32 levels"));
    assert!(problem(vec![b'#'; (64 << 20) + 1]).contains("larger than 64 MB"));
    assert!(load("io-threads 128").io_threads == 128 && problem("io-threads 129").contains("128"));
}
