//! Sound files and payloads.

use std::io::{self, BufReader, Read};

use collections::hash::{Field, LargeHash};
use collections::list::{End, LargeList, Limit};
use collections::set::LargeSet;
use collections::stream::{BlockLimits, Stream, StreamId};
use collections::zset::LargeZSet;
use collections::{Entry, Usage};
use fastrand::Rng;
use larder_rdb::payload::{self, Payload};
use larder_rdb::{HEADER_LEN, Reader, Record, Version, Writer, write_commands};

use crate::samples::{self, DEFAULTS, assert_same};
use crate::{config, file, load, records, save};

#[test]
fn every_value_survives_a_file_and_a_payload() {
    let mut rng = Rng::with_seed(1);
    for options in ["", "--rdb-dialect valkey", "--rdbcompression no"] {
        let config = config(options);
        for len in [1, 2, 20, 130, 600, 2500] {
            let mut entries = samples::common(len, &mut rng);
            entries.extend(samples::newer(len, &mut rng));
            assert_same(&entries, &load(&save(&entries, &config)[..]).unwrap());
            let through_payload = |entry: &Entry| {
                let bytes = payload::dump(entry, &config);
                Payload::open(&bytes)?.entry(entry.key(), entry.deadline(), &config)
            };
            let restored: Result<Vec<_>, _> = entries.iter().map(through_payload).collect();
            assert_same(&entries, &restored.unwrap());
        }
    }
}

#[test]
fn the_version_is_11_unless_the_data_needs_more() {
    let mut rng = Rng::with_seed(2);
    let valkey = config("--rdb-dialect valkey");
    assert!(save(&samples::common(20, &mut rng), &valkey).starts_with(b"REDIS0011"));
    let newer = samples::newer(20, &mut rng);
    assert!(save(&newer[..1], &DEFAULTS).starts_with(b"REDIS0014"));
    assert!(save(&newer[1..], &DEFAULTS).starts_with(b"REDIS0014"));
    assert!(save(&newer[..1], &valkey).starts_with(b"VALKEY080"));
    assert!(save(&newer[1..], &valkey).starts_with(b"REDIS0011"));
}

#[test]
fn a_few_long_members_are_saved_as_redis_would_hold_them() {
    let long = [b'x'; 100];
    let values = [
        samples::build::<LargeSet>("k", |mut set| _ = set.insert(&long, Default::default())),
        samples::build::<LargeHash>("k", |mut hash| {
            hash.insert(Field::new(b"name", &long), Default::default());
        }),
        samples::build::<LargeZSet>("k", |mut set| {
            set.update(&long, Default::default(), |_| Some(-0.0));
        }),
    ];
    assert_eq!(values.each_ref().map(|value| payload::dump(value, &DEFAULTS)[0]), [2, 4, 5]);
    assert_same(&load(&save(&values, &DEFAULTS)[..]).unwrap(), &values);
}

#[test]
fn lists_of_numbered_items_shrink_and_come_back() {
    for (width, step) in [(1, 1), (8, 1), (8, 997), (30, 1), (300, 1), (9000, 1)] {
        let count = 100_000 / (width + 20);
        let items = Vec::from_iter((0..count).map(|at| format!("job:of:{:0width$}", at * step)));
        let items = Vec::from_iter(items.iter().map(String::as_bytes));
        let list = samples::build::<LargeList>("list", |mut list| {
            list.push(End::Back, &items, Limit::new(-2));
        });
        let bytes = payload::dump(&list, &DEFAULTS);
        assert!(bytes.len() < items.concat().len() * 2 / 3, "{width} digits took {}", bytes.len());
        let restored = Payload::open(&bytes).unwrap().entry(b"list", None, &DEFAULTS).unwrap();
        assert_same(&[list], &[restored]);
    }
}

#[test]
fn strings_shrink_if_they_can_and_grow_by_a_header_otherwise() {
    let mut rng = Rng::with_seed(3);
    for len in [21, 100, 300, 9000, 70_000, 5 << 20] {
        let mut noise = vec![0; len];
        rng.fill(&mut noise);
        let period = [1, 300, 8192][len % 3].min(len / 8);
        let repeated = Vec::from_iter(noise[..period].iter().copied().cycle().take(len));
        for (string, most) in [(noise, len + 16), (repeated, len * 3 / 4 + 16)] {
            let bytes = payload::dump(&Entry::string(b"", &string, None), &DEFAULTS);
            assert!(bytes.len() <= most, "{len} bytes became {}", bytes.len());
            let entry = Payload::open(&bytes).unwrap().entry(b"", None, &DEFAULTS).unwrap();
            assert!(*entry.as_str().unwrap() == string);
        }
    }
}

#[test]
fn databases_deadlines_and_usage_carry_across_batches() {
    let expected = |number: u32| {
        let usages = [None, Some(Usage::IdleSeconds(number)), Some(Usage::Frequency(number % 256))];
        (
            number / 7000,
            number.is_multiple_of(2).then_some(number.into()),
            usages[number as usize % 3],
        )
    };
    let (mut writer, mut body) = (Writer::new(&DEFAULTS), Vec::new());
    writer.aux(&mut body, b"bits", b"64");
    writer.function(&mut body, b"source");
    for number in 0..40_000 {
        let (database, deadline, usage) = expected(number);
        let entry = Entry::string(&number.to_le_bytes(), b"a short value", deadline);
        writer.entry(&mut body, database, &entry, usage);
    }
    let bytes = file(writer.version(), &body);
    let first_batch = Reader::new(&bytes[..], true).unwrap().next_batch().unwrap().unwrap();
    assert!(first_batch.len() < bytes.len() / 3);

    let all = records(BufReader::new(&bytes[..]), true).unwrap();
    assert!(matches!(&all[0], Record::Aux { name, value } if name == b"bits" && value == b"64"));
    assert!(matches!(&all[1], Record::Function(source) if source == b"source"));
    assert_eq!(all.len(), 40_002);
    for (number, record) in (0..).zip(&all[2..]) {
        let Record::Key { database, entry, usage } = record else { panic!("not a key") };
        assert_eq!((*database, entry.deadline(), *usage), expected(number));
    }
}

/// A socket whose peer has nothing more to say.
struct Silent;

impl Read for Silent {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        panic!("the reader waited for bytes beyond the file");
    }
}

#[test]
fn reading_stops_at_the_last_byte_however_the_input_arrives() {
    let entries = samples::common(20, &mut Rng::with_seed(4));
    let bytes = save(&entries, &DEFAULTS);
    for capacity in [1, 2, 7, 100, 1 << 16] {
        let socket = BufReader::with_capacity(capacity, bytes.chain(Silent));
        assert_same(&entries, &load(socket).unwrap());

        let mut aof = BufReader::with_capacity(capacity, bytes.chain(&b"*1\r\n"[..]));
        let mut reader = Reader::new(&mut aof, true).unwrap();
        while reader.next_batch().unwrap().is_some() {}
        assert_eq!(reader.offset(), bytes.len() as u64);
        assert_eq!(io::read_to_string(aof).unwrap(), "*1\r\n");
    }
}

#[test]
fn a_huge_value_leaves_in_pieces() {
    let mut rng = Rng::with_seed(5);
    let mut entries = samples::common(30_000, &mut rng);
    entries.push(samples::build::<LargeList>("long items", |mut list| {
        list.push(End::Back, &[b"a", &[7; 9000], &[8; 9000], b"b"], Limit::new(-2));
    }));
    for entry in &entries {
        let (mut out, mut drained) = (Vec::new(), Vec::new());
        let mut drain = |out: &mut Vec<u8>| {
            assert!(out.len() < 1 << 20);
            drained.append(out);
            Ok(())
        };
        Writer::new(&DEFAULTS).entry_in_pieces(&mut out, 0, entry, None, &mut drain).unwrap();
        assert!(out.len() <= 64 << 10);
        drained.append(&mut out);
        let whole = save(std::slice::from_ref(entry), &DEFAULTS);
        assert!(drained == whole[HEADER_LEN..whole.len() - 9]);
    }
    assert_same(&entries[8..], &load(&save(&entries[8..], &DEFAULTS)[..]).unwrap());

    let (list, out) = (&entries[2], &mut Vec::new());
    let mut full_disk = |_: &mut Vec<u8>| Err(io::ErrorKind::StorageFull.into());
    assert!(Writer::new(&DEFAULTS).entry_in_pieces(out, 0, list, None, &mut full_disk).is_err());
    assert!(write_commands(out, list, &mut full_disk).is_err());
}

#[test]
fn early_files_have_deadlines_in_seconds_and_no_checksum() {
    let entries = load(&b"REDIS0001\xfe\x00\xfd\x02\0\0\0\x00\x01k\x01v\xff"[..]).unwrap();
    assert_same(&entries, &[Entry::string(b"k", b"v", Some(2000))]);
}

#[test]
fn size_hints_and_empty_collections_are_skipped() {
    let body = b"\xfb\x02\x01\xf4\x05\x02\x01\xfc\x01\0\0\0\0\0\0\0\x02\x01s\x00\x00\x01k\x01v";
    let entries = load(&file(Version::REDIS, body)[..]).unwrap();
    assert_same(&entries, &[Entry::string(b"k", b"v", None)]);
}

#[test]
fn both_spellings_of_a_listpack_item_size_are_read() {
    let text = [b'x'; 16_378];
    for trailer in [&b"\x7f\xff"[..], b"\x00\xff\xff"] {
        let items = [b"\x01\0\xf0\xfa\x3f\0\0", &text[..], trailer, b"\xff"].concat();
        let size = items.len() as u32 + 4;
        let node = [&size.to_be_bytes()[..], &size.to_le_bytes(), &items].concat();
        let bytes = file(Version::COMMON, &[b"\x12\x01k\x01\x02\x80", &node[..]].concat());
        let expected = samples::build::<LargeList>("k", |mut list| {
            list.push(End::Back, &[&text], Limit::new(-2));
        });
        assert_same(&load(&bytes[..]).unwrap(), &[expected]);
    }
}

#[test]
fn a_stream_with_a_long_name_and_unlimited_nodes_loads_again() {
    let entry = samples::build::<Stream>("k", |stream| {
        for ms in 1..=3000 {
            let limits = BlockLimits { messages: 0, bytes: 0 };
            stream.messages.append(StreamId { ms, seq: 0 }, &[[&[b'n'; 40_000], b""]], limits);
        }
    });
    let loaded = load(&save(&[entry], &DEFAULTS)[..]).unwrap();
    assert_eq!(loaded[0].large_len(), Some(3000));
}
