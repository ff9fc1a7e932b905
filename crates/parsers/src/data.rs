//! The data commands' arguments, and values that come from outside: DUMP payloads and RDB files.

use std::fs;
use std::sync::{Arc, LazyLock};

use commands::{Args, Handler};
use config::Config;
use keyspace::{Clock, Db, Keyspace};
use rdb::payload::{self, Payload};
use rdb::{Reader, Record, Version, Writer};
use resp::Reply;

use crate::{Target, borrowed, lines};

const TRANSCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/transcripts");

/// Each makes the key `k`, of another type or form.
const VALUES: &[&str] = &[
    "SET k aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab",
    "PFADD k a b c d",
    "RPUSH k a 1 -5000 1.5",
    "RPUSH k a b c d e f g h i j",
    "SADD k 1 2 70000",
    "SADD k a 1",
    "SADD k a b c d e f g",
    "ZADD k 1 a 2.5 b",
    "ZADD k 1 a 2 b 3 c 4 d 5 e inf f",
    "HSET k a 1 b 2\nHPEXPIREAT k 4000000000000 FIELDS 1 a",
    "HSET k a 1 b 2 c 3 d 4 e 5\nHPEXPIREAT k 4000000000000 FIELDS 1 a",
    "XADD k 1-1 a 1\nXADD k 2-1 b 2\nXADD k 3-1 a 3\nXDEL k 2-1\nXGROUP CREATE k g 0\n\
     XREADGROUP GROUP g c STREAMS k >\nXADD k IDMP p i * a 4",
    r#"JSON.SET k $ '{"a":[1,2.5,null],"b":"c"}'"#,
    "BF.RESERVE k 0.1 2\nBF.MADD k a b c d",
    "CF.RESERVE k 4\nCF.ADD k a",
    "CMS.INITBYDIM k 2 2\nCMS.INCRBY k a 1",
    "TOPK.RESERVE k 2 2 2 0.9\nTOPK.ADD k a b c",
    "TDIGEST.CREATE k COMPRESSION 1\nTDIGEST.ADD k 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18",
];

/// A zipmap, a ziplist and a list of ziplists, which only old servers write.
const OLD_VALUES: &[&[u8]] = &[
    b"\x09\x07\x01\x01a\x01\x00b\xff",
    b"\x0d\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf3\xff",
    b"\x0e\x01\x0e\x0e\0\0\0\x0a\0\0\0\x01\0\0\xfe\x80\xff",
];

/// Whatever was let in as `k` must stand all of this. The commands of other types are refused.
const USES: &str = "PFCOUNT k\nPFADD k x\nPFMERGE m k\nINCR k\nLINSERT k AFTER a x\nLREM k 0 b\n\
    SORT k ALPHA\nRPOP k 2\nSADD k 5 x\nSPOP k 2\nZADD k 2 x\nZRANK k b\nZRANGE k 0 9 BYSCORE\n\
    ZPOPMIN k 2\nHTTL k FIELDS 1 a\nHINCRBY k b 1\nHDEL k a\nHGETALL k\nXINFO STREAM k FULL\n\
    XINFO GROUPS k\nXADD k * a 1\nXREVRANGE k + -\nXREADGROUP GROUP g d STREAMS k >\n\
    XAUTOCLAIM k g d 0 0\nXACK k g 1-1\nXDEL k 3-1\nXTRIM k MAXLEN 1\nXPENDING k g\n\
    JSON.NUMINCRBY k $..* 1\nJSON.GET k\nBF.MADD k w x y z\nBF.INFO k\nCF.INSERT k ITEMS x x x x x\n\
    CF.DEL k a\nCF.INFO k\nCMS.INCRBY k a 1\nTOPK.INCRBY k x 99\nTOPK.LIST k\nTDIGEST.ADD k 3\n\
    TDIGEST.QUANTILE k 0 0.5 1\nTDIGEST.RANK k 2\nTDIGEST.CDF k 2\nTDIGEST.TRIMMED_MEAN k 0.1 0.9\n\
    TDIGEST.BYRANK k 1\nTDIGEST.MERGE m 1 k";

/// Small limits bring the large forms within reach, and keep values small.
static CONFIG: LazyLock<Arc<Config>> = LazyLock::new(|| {
    let options = "--proto-max-bulk-len 1mb --maxmemory 1mb --list-max-listpack-size 4 \
        --hash-max-listpack-entries 4 --set-max-listpack-entries 4 --zset-max-listpack-entries 4 \
        --set-max-intset-entries 4 --stream-node-max-entries 2";
    Arc::new(Config::load(&Vec::from_iter(options.split(' ').map(Into::into))).unwrap())
});

pub fn targets() -> [Target; 6] {
    let (mut payloads, mut files) =
        (Vec::from_iter(OLD_VALUES.iter().map(|it| it.to_vec())), vec![]);
    for commands in VALUES {
        let mut data = Data::new();
        data.run(commands.as_bytes());
        let entry = data.0.glance(b"k").expect("the commands make the key");
        let dumped = payload::dump(entry, &CONFIG);
        payloads.push(dumped[..dumped.len() - 10].to_vec());
        let (mut writer, mut file) = (Writer::new(&CONFIG), Vec::new());
        writer.header(&mut file);
        writer.entry(&mut file, 1, entry, None);
        files.push([&file[..], &rdb::footer(writer.version(), None)].concat());
    }
    let sparse = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x60\xf3\x80\x5f\x0a".to_vec();
    let (json, others) = transcripts().into_iter().partition(|case| case.starts_with(b"JSON."));
    let paths =
        ["$..a[?(@.b > 1 && @ =~ 'x+')]", "$.a[-1:0:2,1]['b']", ".a[0].b", "$[?length(@)==1]"];
    [
        Target { name: "commands", run: commands, seeds: others },
        Target { name: "json-commands", run: commands, seeds: json },
        Target { name: "json-path", run: json_path, seeds: paths.map(Vec::from).into() },
        Target { name: "hyperloglog", run: hyperloglog, seeds: vec![sparse] },
        Target { name: "dump-payload", run: dump_payload, seeds: payloads },
        Target { name: "rdb-file", run: rdb_file, seeds: files },
    ]
}

/// The first data commands of each case.
fn transcripts() -> Vec<Vec<u8>> {
    let mut paths = Vec::from_iter(fs::read_dir(TRANSCRIPTS).unwrap().map(|it| it.unwrap().path()));
    paths.sort();
    let text = String::from_iter(paths.iter().map(|path| fs::read_to_string(path).unwrap()));
    let is_for_data =
        |line: &&str| handler(&Vec::from_iter(line.split(' ').map(str::as_bytes))).is_some();
    let commands = |case: &str| {
        let lines = case.lines().filter_map(|line| line.strip_prefix("> "));
        Vec::from_iter(lines.filter(is_for_data).take(12)).join("\n").into_bytes()
    };
    text.split("\n== ").map(commands).filter(|case| !case.is_empty()).collect()
}

/// With the length of the command's name.
fn handler(args: &[&[u8]]) -> Option<(Handler, usize)> {
    static HANDLERS: LazyLock<Vec<Option<Handler>>> = LazyLock::new(|| {
        let mut all = vec![None; spec::count()];
        commands::bindings().for_each(|binding| all[binding.id.index()] = Some(binding.handler));
        all
    });
    let id = args.first().and_then(|_| spec::resolve(args).ok())?;
    let handler = HANDLERS[id.index()].filter(|_| id.command().accepts(args.len()))?;
    Some((handler, 1 + usize::from(id.parent().is_some())))
}

/// An empty keyspace, all of it locked.
struct Data(Box<Db>);

impl Data {
    fn new() -> Self {
        let mut db = Db::new(Keyspace::new(CONFIG.clone(), Clock::manual(1_700_000_000_000)));
        db.wait_to_roam();
        Self(db)
    }

    fn call(&mut self, args: &[&[u8]]) {
        let mut reply = Reply { limit: 1 << 16, ..Reply::default() };
        if let Some((handler, name_len)) = handler(args) {
            self.0.begin_command(true);
            if handler(&mut self.0, Args::new(args, name_len), &mut reply).is_ok() {
                let bytes = reply.output.to_vec();
                assert_eq!(resp::Value::decode(&bytes).map(|(_, len)| len), Ok(bytes.len()));
            }
            self.0.end_command(args);
        }
    }

    fn run(&mut self, commands: &[u8]) {
        for words in lines(commands).filter_map(|line| resp::split_words(line).ok()) {
            self.call(&borrowed(&words));
        }
    }

    /// A value that cannot be loaded again would spoil every snapshot.
    fn check(&mut self, key: &[u8]) {
        if let Some(entry) = self.0.glance(key).filter(|entry| entry.heap_bytes() < 1 << 16) {
            Payload::open(&payload::dump(entry, &CONFIG))
                .unwrap()
                .entry(key, None, &CONFIG)
                .unwrap();
            rdb::write_commands(&mut Vec::new(), entry, &mut |_| Ok(())).unwrap();
        }
    }
}

impl Drop for Data {
    fn drop(&mut self) {
        self.0.unlock();
    }
}

fn commands(input: &[u8]) {
    let mut data = Data::new();
    data.run(input);
    lines(input)
        .filter_map(|line| line.split(|it| *it == b' ').nth(1))
        .for_each(|key| data.check(key));
}

fn json_path(path: &[u8]) {
    let mut data = Data::new();
    data.call(&[b"JSON.SET", b"k", b"$", br#"{"a":[{"b":2},"xx",[1.5,null],true],"b":{"a":[]}}"#]);
    data.call(&[b"JSON.GET", b"k", path]);
    data.call(&[b"JSON.SET", b"k", path, b"[1]"]);
    data.call(&[b"JSON.DEL", b"k", path]);
    data.check(b"k");
}

fn hyperloglog(input: &[u8]) {
    let mut data = Data::new();
    data.call(&[b"SET", b"k", input]);
    data.run(
        b"PFCOUNT k\nPFADD k a b\nPFDEBUG DECODE k\nPFMERGE m k\nPFDEBUG TODENSE k\nPFCOUNT k",
    );
}

fn dump_payload(body: &[u8]) {
    static WORDS: LazyLock<Vec<Vec<Vec<u8>>>> =
        LazyLock::new(|| lines(USES.as_bytes()).flat_map(resp::split_words).collect());
    for version in [Version::REDIS, Version::VALKEY] {
        let sealed = payload::seal(body.to_vec(), version);
        let payload = Payload::open(&sealed).unwrap();
        _ = payload.functions();
        if let Ok(entry) = payload.entry(b"k", None, &CONFIG) {
            let mut data = Data::new();
            data.0.put(entry, None);
            data.check(b"k");
            WORDS.iter().for_each(|words| data.call(&borrowed(words)));
            return data.check(b"k");
        }
    }
}

fn rdb_file(input: &[u8]) {
    let Ok(mut reader) = Reader::new(input, false) else { return };
    while let Ok(Some(batch)) = reader.next_batch() {
        for record in batch.records(&CONFIG).map_while(Result::ok) {
            if let Record::Key { entry, .. } = record {
                rdb::digest::value(&entry);
            }
        }
    }
}
