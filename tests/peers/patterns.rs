//! larder's own matcher of Lua patterns answers as Lua's does in Redis, errors included.

use fastrand::Rng;
use testkit::{Peer, ServerProcess};

const SCRIPT: &str = "
    local subject, pattern, template, number = unpack(ARGV)
    local function all()
        local found = {}
        for first, second in string.gmatch(subject, pattern) do found[#found + 1] = {first, second} end
        return found
    end
    local function describe(...) return select('#', ...) == 1 and table.concat({...}, '+') end
    local words = setmetatable({a = 'A', b = false, [2] = 2.5, ab = {}}, {__index = {['1'] = 'one'}})
    return {
        {pcall(string.find, subject, pattern)},
        {pcall(string.find, subject, pattern, number, number == '2')},
        {pcall(string.match, subject, pattern, number)},
        {pcall(all)},
        {pcall(string.gsub, subject, pattern, template)},
        {pcall(string.gsub, subject, pattern, describe, number)},
        {pcall(string.gsub, subject, pattern, words)},
    }";

const SUBJECT: &str = "a a b b 1 A ( ) - ] ^ \0 \x0b é";
const PATTERN: &str = "a a b . . * * + - ? ( ) () (a*) (.-) (%w) ^ $ % %a %D %s %p %z %u %x %c %( %1 %2 \
                       %0 %b() %baa %b %f[a] %f[%z] %f [ ] [ab] [^a] [a-c] []] [%a-] [^%]] [a-%%] \0";
const TEMPLATE: &str = "x %0 %1 %2 %% %y %";

fn draw(rng: &mut Rng, pieces: &str, most: usize) -> String {
    let pieces = Vec::from_iter(pieces.split(' '));
    (0..rng.usize(..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn random_patterns_match_as_in_redis() {
    let ours = ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &[] as &[&str]).unwrap();
    let theirs = Peer::Redis.start(&[] as &[&str]).unwrap();
    let (mut larder, mut redis, rng) = (ours.client(), theirs.client(), &mut Rng::with_seed(1));
    for _ in 0..5000 {
        let case = [
            draw(rng, SUBJECT, 8),
            draw(rng, PATTERN, 4),
            draw(rng, TEMPLATE, 3),
            rng.i8(-9..9).to_string(),
        ];
        let request = ["EVAL", SCRIPT, "0", &case[0], &case[1], &case[2], &case[3]];
        let expected = redis.call(&request);
        assert!(expected.as_items().is_some(), "{expected:?}");
        assert_eq!(larder.call(&request), expected, "{case:?}");
    }
}
