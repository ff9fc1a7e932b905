//! Damaged files and payloads are refused, or give sound values. They never panic.

use std::io::BufReader;

use collections::Collection;
use collections::list::{End, Item, LargeList, Limit};
use fastrand::Rng;
use larder_rdb::payload::{self, Payload};
use larder_rdb::{Problem, Version, write_commands};

use crate::samples::{self, DEFAULTS, assert_same, describe};
use crate::{config, entries, file, load, records, save};

/// Encodings that the writer never makes: zipmap, ziplists, text scores and the first streams.
const OLD_VALUES: &[&[u8]] = &[
    b"\x09\x0d\x02\x01a\x01\x00b\x01c\x01\x01dx\xff",
    b"\x0a\x14\x14\0\0\0\x0f\0\0\0\x03\0\0\x01a\x03\xf3\x02\xc0\x00\x01\xff",
    b"\x0c\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf3\xff",
    b"\x0e\x01\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf3\xff",
    b"\x03\x02\x01a\x031.5\x01b\xfe",
    b"\x0f\x00\x00\x05\x00\x01\x01g\x05\x00\x00\x01\x01c\x01\0\0\0\0\0\0\0\x00",
];

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    const TELLING: [u8; 12] = [0, 1, 2, 0x3F, 0x40, 0x7F, 0x80, 0x81, 0xC3, 0xF4, 0xFE, 0xFF];
    for _ in 0..rng.usize(1..4) {
        let (at, other) = (rng.usize(..bytes.len()), rng.usize(..bytes.len()));
        match rng.u8(..8) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes[at] ^= 1 << rng.u8(..8),
            2 => bytes[at] = bytes[at].wrapping_add_signed(rng.i8(-2..3)),
            3 => bytes[at] = rng.choice(TELLING).unwrap(),
            4 => bytes[at] = bytes[other],
            5 => bytes.insert(at, rng.u8(..)),
            6 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xFF),
            _ => _ = bytes.splice(at..=at, [0x81].into_iter().chain(rng.u64(..).to_be_bytes())),
        }
    }
}

fn rounds() -> usize {
    std::env::var("LARDER_RDB_FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap())
}

#[test]
fn a_mutated_payload_is_refused_or_sound() {
    let mut rng = Rng::with_seed(1);
    let mut seeds = Vec::from_iter(OLD_VALUES.iter().map(|body| (body.to_vec(), Version::COMMON)));
    let unpacked = "--rdbcompression no --hash-max-listpack-entries 0 --set-max-listpack-entries 0 \
                    --zset-max-listpack-entries 0";
    for options in ["", "--rdbcompression no", "--rdb-dialect valkey", unpacked] {
        let config = config(options);
        let version = if options.contains("valkey") { Version::VALKEY } else { Version::REDIS };
        for entry in samples::common(3, &mut rng).iter().chain(&samples::newer(3, &mut rng)) {
            let bytes = payload::dump(entry, &config);
            let entry = Payload::open(&bytes).unwrap().entry(b"", None, &config).unwrap();
            let bytes = payload::dump(&entry, &config);
            seeds.push((bytes[..bytes.len() - 10].to_vec(), version));
        }
    }

    let (mut accepted, mut refused) = (0, 0);
    for (seed, version) in seeds {
        let restore = |body: Vec<u8>| {
            Payload::open(&payload::seal(body, version))?.entry(b"key", None, &DEFAULTS)
        };
        restore(seed.clone()).unwrap();
        for _ in 0..rounds() {
            let mut body = seed.clone();
            mutate(&mut body, &mut rng);
            let Ok(entry) = restore(body) else {
                refused += 1;
                continue;
            };
            accepted += 1;
            write_commands(&mut Vec::new(), &entry, &mut |_| Ok(())).unwrap();
            // Whatever was let in must not spoil the next snapshot.
            let entries = [entry];
            let reloaded = load(&save(&entries, &DEFAULTS)[..]).unwrap();
            assert_eq!(describe(&entries[0]).len(), describe(&reloaded[0]).len());
        }
    }
    assert!(accepted > refused / 20 && refused > accepted / 20);
}

#[test]
fn a_mutated_file_is_refused_by_its_checksum_and_harmless_without() {
    let mut rng = Rng::with_seed(2);
    let mut originals = samples::common(3, &mut rng);
    originals.extend(samples::newer(3, &mut rng));
    let seed = save(&originals, &DEFAULTS);
    for _ in 0..rounds() * 5 {
        let mut bytes = seed.clone();
        mutate(&mut bytes, &mut rng);
        // A header that names a version before 5 announces no checksum.
        if let (Ok(loaded), true) = (load(&bytes[..]), bytes.starts_with(b"REDIS0014")) {
            assert_same(&originals, &loaded);
        }
        let input = BufReader::with_capacity(rng.usize(1..300), &bytes[..]);
        let unchecked = records(input, false).map(entries).unwrap_or_default();
        unchecked.iter().for_each(|entry| _ = describe(entry));
    }
}

#[test]
fn a_file_that_is_cut_anywhere_says_so() {
    let bytes = save(&samples::newer(3, &mut Rng::with_seed(3)), &DEFAULTS);
    for len in 0..bytes.len() {
        assert!(load(&bytes[..len]).err().unwrap().is_truncated(), "at {len}");
    }
}

fn refusal(version: Version, body: &[u8]) -> String {
    load(&file(version, body)[..]).err().expect("the file is refused").to_string()
}

#[test]
fn errors_name_the_offset_the_key_and_the_type() {
    assert_eq!(
        refusal(Version::REDIS, b"\x00\x01a\x01b\x1c\x03arr\x01\x00"),
        "at offset 14, key \"arr\": the array type is not supported"
    );
    assert_eq!(
        refusal(Version::COMMON, b"\x07\x04seen\x81\x30\x16\xe5\xa2\x89\xbe\xf8\x04"),
        "at offset 9, key \"seen\": the module type MBbloom-- is not supported"
    );
    assert_eq!(
        refusal(Version::COMMON, b"\x07\x03doc\x81\x45\xe2\x52\x38\xdf\x91\x2c\x09"),
        "at offset 9, key \"doc\": version 9 of the module type ReJSON-RL is not supported"
    );
    assert_eq!(
        refusal(Version::COMMON, b"\x07\x03doc\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x02\x01\x00"),
        "at offset 9, key \"doc\": the value of module type ReJSON-RL is damaged: a field is \
         missing or unreadable"
    );
    assert_eq!(
        refusal(Version::VALKEY, b"\x18\x01h"),
        "at offset 9, key \"h\": value type 24 is not supported"
    );
    assert_eq!(
        refusal(Version::COMMON, b"\xfe\x00\x02\x01s\x02\x011\xc0\x01"),
        "at offset 11, key \"s\": the data is damaged: a member is there twice"
    );
    assert!(matches!(load(&b"REDIS0015\xff"[..]).err().unwrap().problem, Problem::Version(15)));
}

#[test]
fn a_claimed_length_is_not_allocated() {
    let huge = b"\x81\x3f\xff\xff\xff\xff\xff\xff\xff";
    for start in [&b"\x00"[..], b"\x00\xc3\x02", b"\x01", b"\x02", b"\x04", b"\x05", b"\x15"] {
        let value = [start, huge, b"\x00a"].concat();
        let bytes = payload::seal(value.clone(), Version::COMMON);
        assert!(Payload::open(&bytes).unwrap().entry(b"k", None, &DEFAULTS).is_err());
        refusal(Version::COMMON, &[&value[..1], b"\x01k", &value[1..]].concat());
    }
}

#[test]
fn a_node_of_texts_of_one_length_is_checked_like_any_other() {
    let restore = |node: &[u8]| {
        let body = [b"\x12\x01\x02", &[node.len() as u8][..], node].concat();
        let bytes = payload::seal(body, Version::COMMON);
        Payload::open(&bytes).unwrap().entry(b"k", None, &DEFAULTS)
    };
    let list_of = |items: [&[u8]; 2]| {
        samples::build::<LargeList>("k", |mut list| list.push(End::Back, &items, Limit::new(-2)))
    };
    let sound = *b"\x0f\0\0\0\x02\0\x82ab\x03\x82cd\x03\xff";
    assert_same(&[restore(&sound).unwrap()], &[list_of([b"ab", b"cd"])]);
    for (at, _) in sound.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_lowercase()) {
        let mut damaged = sound;
        damaged[at] ^= 1;
        assert!(restore(&damaged).is_err(), "at {at}");
    }
    let digits = restore(b"\x0f\0\0\0\x02\0\x82ab\x03\x8212\x03\xff").unwrap();
    assert_eq!(LargeList::view(digits.stored().unwrap()).get(1), Item::Integer(12));
}

#[test]
fn a_repeat_is_found_far_into_a_large_collection() {
    for (tag, after_member) in [(2, &b""[..]), (4, b"\x01v"), (5, &[0; 8])] {
        let mut body = [&[tag][..], b"\x01k\x80", &5001_u32.to_be_bytes()].concat();
        for member in (0..5000_u16).chain([0]) {
            body.extend([&[2][..], &member.to_le_bytes(), after_member].concat());
        }
        assert!(refusal(Version::COMMON, &body).ends_with("a member is there twice"));
    }
}
