//! Any LZF stream is read as its definition says, whichever compressor made it.

use fastrand::Rng;
use larder_rdb::Version;
use larder_rdb::payload::{self, Payload};

use crate::samples::DEFAULTS;

/// Tokens of every kind, and the bytes that they stand for.
fn random_stream(rng: &mut Rng) -> (Vec<u8>, Vec<u8>) {
    let (mut tokens, mut bytes) = (Vec::new(), Vec::new());
    let most_tokens = [3, 30, 3000][rng.usize(..3)];
    let copies_in_ten = rng.u8(3..=10);
    for _ in 0..rng.usize(1..most_tokens) {
        if bytes.is_empty() || rng.u8(..10) >= copies_in_ten {
            let literals = Vec::from_iter((0..rng.usize(1..=32)).map(|_| rng.u8(..)));
            tokens.push(literals.len() as u8 - 1);
            tokens.extend(&literals);
            bytes.extend(literals);
            continue;
        }
        let [farthest, longest] = [[4, 70, 8192], [8, 40, 264]].map(|most| most[rng.usize(..3)]);
        let (distance, len) = (rng.usize(1..=farthest.min(bytes.len())), rng.usize(3..=longest));
        let [high, low] = (distance as u16 - 1).to_be_bytes();
        match len - 2 {
            short @ ..7 => tokens.extend([(short as u8) << 5 | high, low]),
            long => tokens.extend([7 << 5 | high, (long - 7) as u8, low]),
        }
        (0..len).for_each(|_| bytes.push(bytes[bytes.len() - distance]));
    }
    (tokens, bytes)
}

fn restore(tokens: &[u8], len: usize) -> Option<Vec<u8>> {
    let number = |number: usize| [&[0x80][..], &(number as u32).to_be_bytes()].concat();
    let body = [&[0, 0xC3][..], &number(tokens.len()), &number(len), tokens].concat();
    let sealed = payload::seal(body, Version::COMMON);
    let entry = Payload::open(&sealed).unwrap().entry(b"key", None, &DEFAULTS).ok()?;
    Some(entry.as_str().unwrap().to_vec())
}

#[test]
fn a_stream_gives_its_bytes_if_it_is_whole_and_has_the_stated_length() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let (tokens, bytes) = random_stream(&mut rng);
        assert!(restore(&tokens, bytes.len()).as_ref() == Some(&bytes));
        assert!(restore(&tokens, bytes.len() - 1).is_none());
        assert!(restore(&tokens, bytes.len() + 1).is_none());
        assert!(restore(&tokens[..tokens.len() - 1], bytes.len()).is_none());
    }
}

#[test]
fn a_copy_from_before_the_start_is_refused() {
    assert_eq!(restore(b"\x01ab\x20\x01", 5), Some(b"ababa".to_vec()));
    assert_eq!(restore(b"\x01ab\x20\x02", 5), None);
}
