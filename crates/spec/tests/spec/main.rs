mod describe;
mod glob;
mod keys;
mod lookup;

/// Splits at every space, so two in a row make an empty argument.
fn words(line: &str) -> Vec<&[u8]> {
    line.split(' ').map(str::as_bytes).collect()
}
