//! The cluster slot of a key.

pub const SLOT_COUNT: usize = 16384;

/// XMODEM's CRC16.
const POLYNOMIAL: u16 = 0x1021;
const CHUNK: usize = 16;

/// What each byte adds to the CRC from each place before the end of a chunk. A cluster node does
/// this for every request, and most keys are shorter than the chunks of a library's fast path, so
/// there each lookup would wait for the one before it. Here they are independent. The upper half
/// has a bit for each place that says whether the byte is an opening brace.
static TERMS: [[u32; 256]; CHUNK] = {
    let (mut terms, mut byte) = ([[0; 256]; CHUNK], 0);
    while byte < 256 {
        let (mut crc, mut bit) = ((byte as u16) << 8, 0);
        while bit < 8 * CHUNK {
            crc = if crc >> 15 == 1 { crc << 1 ^ POLYNOMIAL } else { crc << 1 };
            terms[bit / 8][byte] = crc as u32 | ((byte as u8 == b'{') as u32) << (16 + bit / 8);
            bit += 1;
        }
        byte += 1;
    }
    terms
};

/// Below [`SLOT_COUNT`].
#[inline]
pub fn slot(key: &[u8]) -> u16 {
    let quick = (key.len() <= CHUNK).then(|| sum_of_terms(key)).and_then(|sum| sum.try_into().ok());
    quick.unwrap_or_else(|| crc(hash_tag(key))) % SLOT_COUNT as u16
}

#[inline(always)]
fn sum_of_terms(chunk: &[u8]) -> u32 {
    chunk.iter().rev().zip(&TERMS).fold(0, |sum, (&byte, terms)| sum ^ terms[usize::from(byte)])
}

fn crc(bytes: &[u8]) -> u16 {
    let (head, chunks) = bytes.as_rchunks::<CHUNK>();
    chunks.iter().fold(sum_of_terms(head) as u16, |crc, chunk| {
        let [high, low] = crc.to_be_bytes().map(usize::from);
        (sum_of_terms(chunk) ^ TERMS[CHUNK - 1][high] ^ TERMS[CHUNK - 2][low]) as u16
    })
}

/// The part of a key that picks its slot: what its first braces hold, or else all of it.
#[inline]
pub fn hash_tag(key: &[u8]) -> &[u8] {
    let tag = memchr::memchr(b'{', key).and_then(|open| {
        let rest = &key[open + 1..];
        Some(&rest[..memchr::memchr(b'}', rest)?])
    });
    tag.filter(|tag| !tag.is_empty()).unwrap_or(key)
}

/// The slot of every key that fits a pattern, if the pattern fixes their tag.
pub fn slot_of_pattern(pattern: &[u8]) -> Option<u16> {
    let literal = pattern.split(|byte| b"*?[\\".contains(byte)).next()?;
    (literal.len() == pattern.len() || hash_tag(literal).len() < literal.len())
        .then(|| slot(literal))
}
