//! redis.conf, the ACL file, and the AOF's manifest and framing.

use std::fs;

use acl::Users;
use config::Config;
use formats::conf;
use storage::Manifest;

use crate::Listed;

pub const PARSERS: &[Listed] = &[
    (
        "redis-conf",
        redis_conf,
        &[
            b"port 7000 # note\r\nsave 60 1\nmaxmemory 1gb\nbind 127.0.0.1 -::1\ndir \"/a\\x41\"\n",
            b"client-output-buffer-limit replica 1mb 2kb 3\nnotify-keyspace-events KEA\n\
              replicaof a 1\nunixsocketperm 700\nmaxmemory-clients 5%\noom-score-adj-values 0 1 2\n\
              latency-tracking-info-percentiles 50 99.9\nshutdown-on-sigint now nosave\n\
              user a on #b\nrename-command a ''\nmaxmemory-policy allkeys-lfu\n",
        ],
    ),
    (
        "acl-file",
        acl_file,
        &[
            b"user a on >p ~k* %R~r &c +@read -get +select|0 +config|get (~s +set) # note\r\n",
            b"user default off nopass allkeys resetchannels allcommands clearselectors reset (%W~x &y)",
            b"user a (~' &b))",
        ],
    ),
    (
        "aof",
        aof,
        &[
            b"file a.rdb seq 1 type b\nfile \"a b\" seq 2 type i startoffset 0\n",
            b"#TS:1\r\n*2\r\n$4\r\nECHO\r\n$20\r\nlarder:1 *1\r\n$1\r\na\r\n\r\n*1\r\n$4\r\nEX",
        ],
    ),
];

fn redis_conf(input: &[u8]) {
    for directive in conf::lines(input).filter_map(|line| line.directive(|_| false).ok()?) {
        // It would read this machine's files.
        if directive.name.starts_with("include") {
            return;
        }
        let text = conf::format_directive("name", &directive.values);
        let again = conf::Line { number: 1, text: &text }.directive(|_| false);
        assert_eq!(again.unwrap().unwrap().values, directive.values);
    }
    thread_local!(static FILE: tempfile::NamedTempFile = tempfile::NamedTempFile::new().unwrap());
    let path = FILE.with(|file| file.path().to_owned());
    fs::write(&path, input).unwrap();
    if !input.to_ascii_lowercase().windows(7).any(|word| word == b"include")
        && let Ok(config) = Config::load(&[path.into()])
    {
        config.get(["*"]);
    }
}

/// What ACL SAVE writes must load, or the server would not start again.
fn acl_file(input: &[u8]) {
    let [mut users, mut again] = [(); 2].map(|()| Users::default());
    _ = users.load_text(input, "fuzzed");
    _ = users.set(b"set", &Vec::from_iter(input.split(|byte| *byte == b' ')));
    again.load_text(&users.file_text(), "saved").unwrap();
    assert_eq!(
        again.file_text().escape_ascii().to_string(),
        users.file_text().escape_ascii().to_string()
    );
}

fn aof(input: &[u8]) {
    if let Ok(manifest) = Manifest::parse(input) {
        assert!(
            Manifest::parse(manifest.to_text().as_bytes()).unwrap().parts().eq(manifest.parts())
        );
    }
    let (mut rest, mut args) = (input, Vec::new());
    while let Ok(Some(len)) = storage::log_record(rest, &mut args) {
        rdb::wrapped::unwrap(&mut args, 0);
        args.clear();
        rest = &rest[len..];
    }
    storage::is_torn(rest);
}
