use larder_scripting::Engine;
use resp::Value;

use crate::eval;

const LIMIT: usize = 4 << 20;

#[test]
fn a_script_that_passes_the_memory_limit_fails_and_its_memory_is_freed() {
    let engine = &mut Engine::with_memory_limit(LIMIT);
    let long_json = format!("[{}1]", "{},".repeat(100_000));
    for source in [
        "return string.rep(string.rep('x', 1e5), 1e9)",
        "local s = 'x' while true do s = s .. s end",
        "local t = {} for i = 1, 1e9 do t[i] = redis.call('echo', i .. ARGV[1]) end",
        "return cjson.decode(ARGV[1])",
    ] {
        let error = eval(engine, source, &[long_json.as_bytes()]).unwrap_err();
        assert!(error.starts_with("ERR not enough memory"), "{source}: {error}");
        assert!(engine.scripts.vm_bytes() < LIMIT / 2, "{source}");
        assert_eq!(eval(engine, "return 1", &[]), Ok(Value::Integer(1)));
    }
}

/// With its stacks grown and its strings made, nothing is refused until Lua gives up on the handler.
#[test]
fn an_error_handler_that_has_no_memory_fails_only_its_script() {
    let engine = &mut Engine::with_memory_limit(LIMIT);
    let source = "
        local function descend(depth) if depth > 0 then descend(depth - 1) end end
        local messages = {'', 'C stack ' .. 'overflow'}
        collectgarbage('stop')
        descend(2000)
        return cjson.decode(ARGV[1])";
    let long_json = format!("[{}1]", "{},".repeat(100_000));
    let error = eval(engine, source, &[long_json.as_bytes()]).unwrap_err();
    assert!(error.starts_with("ERR error in error handling"), "{error}");
    assert_eq!(eval(engine, "return 1", &[]), Ok(Value::Integer(1)));
}

#[test]
fn no_loop_outlives_a_kill() {
    let engine = &mut Engine::default();
    for body in [
        "while true do pcall(spin) end",
        "while true do xpcall(spin, spin) end",
        "xpcall(error, spin) spin()",
        "while true do coroutine.resume(coroutine.create(spin)) end",
        "while true do pcall(table.sort, {1, 2}, spin) end",
        "load(os.clock) spin()",
        "string.find(string.rep('a', 99), string.rep('a*', 50) .. 'b')",
        "while true do pcall(string.gsub, string.rep('a', 99), string.rep('.-', 50) .. 'b', '') end",
        "for _ in string.gmatch(string.rep('(', 1e6), '%b()') do end",
        "string.gsub('a', 'a', spin)",
        "local t = {} for i = 1, 99 do t = {t, t} end cjson.encode(t)",
        "local t = {} for i = 1, 99 do t[i] = t end cmsgpack.pack(t)",
    ] {
        let source = format!("local function spin() while true do end end {body}");
        let error = eval(engine, &source, &[]).unwrap_err();
        assert!(error.starts_with("ERR Script killed by user"), "{body}: {error}");
        assert_eq!(eval(engine, "for i = 1, 9999 do end return 1", &[]), Ok(Value::Integer(1)));
    }
}

#[test]
fn library_loops_that_no_kill_could_end_are_cut_short() {
    let engine = &mut Engine::default();
    let repeat = "for i = 1, 99 do string.rep('', 2^31 - 1) end return ('a'):rep(2) .. (''):rep(2)";
    assert_eq!(eval(engine, repeat, &[]), Ok(Value::Bulk(b"aa".into())));
    let insert = "local t = {} table.insert(t, ARGV[1], 7) return t[tonumber(ARGV[1])]";
    assert_eq!(eval(engine, insert, &[b"-3"]), Ok(Value::Integer(7)));
    for position in [&b"-2147483648"[..], b"2147483648"] {
        assert!(eval(engine, insert, &[position]).unwrap_err().contains("out of bounds"));
    }
}

/// The collector runs at every chance, so a value that Rust fails to keep on the stack is freed.
#[test]
fn decoders_answer_any_input_with_a_value_or_an_error() {
    let source = "
        collectgarbage('setpause', 0)
        local input, decoded = ARGV[1], 0
        for _, decode in ipairs{cjson.decode, cmsgpack.unpack} do
            local ok, value = pcall(decode, input)
            if ok then decoded = decoded + 1 pcall(cjson.encode, value) cmsgpack.pack(value) end
        end
        pcall(struct.unpack, ARGV[2], input, input:byte())
        pcall(struct.pack, ARGV[2], -1, 2^70, 0/0, '5', input)
        pcall(struct.size, ARGV[2])
        return decoded";
    let json = br#"{"a":[1,-2e3,"\ud83d\ude00\n",null,{"b":true}],"c":0x1f}"#;
    let msgpack = b"\x83\xa1a\xdc\x00\x02\xd1\xff\x00\xcb\0\0\0\0\0\0\0\0\x01\xd9\x01x\xc3\x90";
    let (engine, mut rng) = (&mut Engine::default(), fastrand::Rng::with_seed(1));
    let mut decoded = 0;
    for _ in 0..1000 {
        let mut input = if rng.bool() { json.to_vec() } else { msgpack.to_vec() };
        for _ in 0..rng.usize(..3) {
            let at = rng.usize(..input.len());
            if rng.bool() { input[at] = rng.u8(..) } else { input.truncate(at + 1) }
        }
        let format = Vec::from_iter((0..6).flat_map(|_| rng.choice(*b"<>!bBhiIlfdxcs01348")));
        decoded += eval(engine, source, &[&input, &format]).unwrap().as_integer().unwrap();
    }
    assert!((300..1000).contains(&decoded), "{decoded}");
}
