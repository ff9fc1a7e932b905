mod numbers;
mod replies;
mod requests;
mod words;

/// Short strings, rich in the bytes that mean something to a parser.
fn awkward_bytes(rng: &mut fastrand::Rng) -> Vec<u8> {
    const ALPHABET: &[u8] = b"\r\n*$-+:%~_\"'\\ \t\x00\xffax0123";
    let longest = if rng.u8(..8) == 0 { 150 } else { 12 };
    (0..rng.usize(..longest)).map(|_| ALPHABET[rng.usize(..ALPHABET.len())]).collect()
}
