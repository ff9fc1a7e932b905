use std::collections::HashMap;

use crate::words;

fn resolve(line: &str) -> String {
    larder_spec::resolve(&words(line))
        .map_or_else(|error| error.to_string(), |id| id.command().name.into())
}

#[test]
fn every_name_finds_its_command_in_any_case() {
    for id in larder_spec::all() {
        let name = id.command().name;
        assert_eq!(larder_spec::find(name.as_bytes()), Some(id), "{name}");
        assert_eq!(larder_spec::find(name.to_uppercase().as_bytes()), Some(id), "{name}");
        assert_eq!(resolve(&name.to_uppercase().replace('|', " ")), name);
        assert_eq!(id.parent().is_some(), name.contains('|'));
        assert_eq!(id.command().is_container(), id.subcommands().count() > 0);
    }
}

#[test]
fn no_other_spelling_finds_a_command() {
    let known: HashMap<_, _> =
        larder_spec::all().map(|id| (id.command().name.as_bytes(), id)).collect();
    let check = |name: &[u8]| {
        assert_eq!(
            larder_spec::find(name),
            known.get(&name.to_ascii_lowercase()[..]).copied(),
            "{name:?}"
        );
    };
    for name in known.keys() {
        check(&[name, &[0][..]].concat());
        for at in 0..name.len() {
            check(&name[..at]);
            check(&[&name[..=at], &name[at..]].concat());
            for bit in 0..8 {
                let mut changed = name.to_vec();
                changed[at] ^= 1 << bit;
                check(&changed);
            }
        }
    }
}

#[test]
fn unknown_names_get_redis_errors() {
    assert_eq!(resolve("foo"), "ERR unknown command 'foo'");
    assert_eq!(resolve("client|list"), "ERR unknown command 'client|list'");
    assert_eq!(resolve("f\0o a b"), "ERR unknown command 'f', with args beginning with: 'a' 'b' ");
    assert_eq!(resolve("client Foo x"), "ERR unknown subcommand 'Foo'. Try CLIENT HELP.");
    assert_eq!(resolve("object list"), "ERR unknown subcommand 'list'. Try OBJECT HELP.");
    let (long, cut) = ("x".repeat(200), "x".repeat(128));
    assert_eq!(
        resolve(&format!("{long} {long} y")),
        format!("ERR unknown command '{cut}', with args beginning with: '{cut}' ")
    );
    assert!(larder_spec::resolve(&[]).is_err());
}

#[test]
fn arity_is_exact_or_a_minimum() {
    let accepted = |name: &[u8]| {
        let command = larder_spec::find(name).unwrap().command();
        (0..5).filter(|argc| command.accepts(*argc)).collect::<Vec<_>>()
    };
    assert_eq!(accepted(b"get"), [2]);
    assert_eq!(accepted(b"set"), [3, 4]);
}

#[test]
fn a_hash_tag_picks_the_slot() {
    assert_eq!(larder_spec::slot(b"123456789"), 0x31c3);
    assert_eq!(larder_spec::slot(b"foo"), 12182);
    assert_eq!(larder_spec::slot(b"a{foo}{bar}"), 12182);
    for (key, tag) in [("{}{a}", "{}{a}"), ("{{a}}", "{a"), ("}a{", "}a{"), ("", "")] {
        assert_eq!(larder_spec::hash_tag(key.as_bytes()), tag.as_bytes());
    }
}

#[test]
fn keys_of_every_length_get_xmodems_crc() {
    let (crc, mut rng) = (crc::Crc::<u16>::new(&crc::CRC_16_XMODEM), fastrand::Rng::with_seed(1));
    for len in (0..70).cycle().take(5000) {
        let key = Vec::from_iter(
            (0..len).map(|_| [rng.u8(..), b'a', b'{', b'}'][rng.usize(..9) / 6 * rng.usize(..4)]),
        );
        let expected = crc.checksum(larder_spec::hash_tag(&key)) % 16384;
        assert_eq!(larder_spec::slot(&key), expected, "{key:?}");
    }
}
