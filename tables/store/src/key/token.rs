//! Cassandra's Murmur3 token.

const C1: u64 = 0x87c3_7b91_1142_53d5;
const C2: u64 = 0x4cf5_ad43_2745_937f;

/// The first half of MurmurHash3 x64 128, as Cassandra and its drivers compute it.
///
/// No library serves: they sign-extend the bytes after the last whole block, which the reference
/// does not. They also keep the least token for the start of the ring.
pub fn token(partition_key: &[u8]) -> i64 {
    let (blocks, tail) = partition_key.as_chunks::<16>();
    let (mut h1, mut h2) = (0u64, 0u64);
    for block in blocks {
        let block = u128::from_le_bytes(*block);
        h1 = (h1 ^ mix1(block as u64)).rotate_left(27).wrapping_add(h2);
        h1 = h1.wrapping_mul(5).wrapping_add(0x52dc_e729);
        h2 = (h2 ^ mix2((block >> 64) as u64)).rotate_left(31).wrapping_add(h1);
        h2 = h2.wrapping_mul(5).wrapping_add(0x3849_5ab5);
    }
    let mut halves = [0u64; 2];
    for (place, &byte) in tail.iter().enumerate() {
        halves[place / 8] ^= (byte as i8 as u64) << (place % 8 * 8);
    }
    h1 ^= mix1(halves[0]) ^ partition_key.len() as u64;
    h2 ^= mix2(halves[1]) ^ partition_key.len() as u64;
    h1 = h1.wrapping_add(h2);
    h2 = h2.wrapping_add(h1);
    match finish(h1).wrapping_add(finish(h2)) as i64 {
        i64::MIN => i64::MAX,
        token => token,
    }
}

fn mix1(half: u64) -> u64 {
    half.wrapping_mul(C1).rotate_left(31).wrapping_mul(C2)
}

fn mix2(half: u64) -> u64 {
    half.wrapping_mul(C2).rotate_left(33).wrapping_mul(C1)
}

fn finish(mut half: u64) -> u64 {
    half = (half ^ (half >> 33)).wrapping_mul(0xff51_afd7_ed55_8ccd);
    half = (half ^ (half >> 33)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    half ^ (half >> 33)
}
