//! The parts of Lua's library that are written in Rust, and the header of a script.

use std::cell::RefCell;

use resp::Reply;
use scripting::{BadCommand, Engine, Host};

use crate::Listed;

pub const PARSERS: &[Listed] = &[
    (
        "cjson",
        |input| eval("cjson.decode(cjson.encode(cjson.decode(ARGV[1])))", &[input]),
        &[br#"{"a":[1,-2e3,"\ud83d\ude00\n",null,{"b":true}],"c":0x1f}"#],
    ),
    (
        "cmsgpack",
        |input| {
            let source = "pcall(cmsgpack.unpack_limit, ARGV[1], 2, ARGV[1]:byte())
                return cmsgpack.pack(cmsgpack.unpack(ARGV[1]))";
            eval(source, &[input]);
        },
        &[b"\x83\xa1a\xdc\x00\x02\xd1\xff\x00\xcb\0\0\0\0\0\0\0\0\x01\xd9\x01x\xc3\x90\x01"],
    ),
    (
        "struct",
        |input| {
            let source = "pcall(struct.size, ARGV[1])
                pcall(struct.unpack, ARGV[1], ARGV[2], tonumber(ARGV[3]))
                struct.pack(ARGV[1], tonumber(ARGV[3]), -1, 2^70, 0/0, '5', ARGV[2])";
            eval(source, &three(input));
        },
        &[b"<!4bHi3dBc0s\n\x01abcdefghijklmnopqrstuvwxyz\0\n1", b">I8xfc2\nabcdefghijklmnop\n-1"],
    ),
    (
        "lua-patterns",
        |input| {
            let source = "local pattern, text, more = unpack(ARGV)
                pcall(string.find, text, pattern, tonumber(more))
                pcall(string.gsub, text, pattern, more)
                for _ in text:gmatch(pattern) do end";
            eval(source, &three(input));
        },
        &[b"^(%a+)[^%d-]-()%b()%f[%w]%1.?$\nab (x)ab\n%1%%", b"[a-c%]]*\nabc]\n-2"],
    ),
    (
        "shebang",
        |input| {
            _ = ENGINE.with_borrow_mut(|engine| {
                engine.scripts.cache(&[b"#!", input].concat()).map(|_| engine.scripts.flush())
            })
        },
        &[b"lua flags=no-writes,allow-oom\nreturn 1"],
    ),
];

thread_local! {
    static ENGINE: RefCell<Engine> = RefCell::new(Engine::with_memory_limit(64 << 20));
}

/// Kills a script after so many polls.
struct Impatient(usize);

impl Host for Impatient {
    fn call(&mut self, _: &[&[u8]], _: &mut Reply) -> Result<(), Vec<u8>> {
        Err("ERR there is no server".into())
    }

    fn is_permitted(&mut self, _: &[&[u8]]) -> Result<bool, BadCommand> {
        Ok(false)
    }

    fn set_logged(&mut self, _: bool) {}

    fn should_stop(&mut self) -> bool {
        self.0 = self.0.saturating_sub(1);
        self.0 == 0
    }
}

fn three(input: &[u8]) -> [&[u8]; 3] {
    let mut parts = input.splitn(3, |byte| *byte == b'\n');
    [(); 3].map(|()| parts.next().unwrap_or_default())
}

fn eval(source: &str, args: &[&[u8]]) {
    ENGINE.with_borrow_mut(|engine| {
        let (sha, _) = engine.scripts.cache(source.as_bytes()).expect("the source compiles");
        let script = engine.scripts.runnable(&sha).expect("it was just cached");
        _ = script.run(&[], args, &mut Impatient(20), &mut Reply::default());
    });
}
