//! LEB128: seven bits to a byte, low bits first.

#[inline]
pub fn len(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

/// Writes at the start of `out`, and returns how many bytes that took.
#[inline]
pub fn write(out: &mut [u8], mut number: u64) -> usize {
    let mut at = 0;
    while number >= 0x80 {
        out[at] = number as u8 | 0x80;
        number >>= 7;
        at += 1;
    }
    out[at] = number as u8;
    at + 1
}

/// Reads what [`write`] wrote at the start of `bytes`: the number, and how many bytes it took.
#[inline]
pub fn read(bytes: &[u8]) -> (u64, usize) {
    let (mut number, mut at) = (0, 0);
    while bytes[at] >= 0x80 {
        number |= u64::from(bytes[at] & 0x7F) << (7 * at);
        at += 1;
    }
    (number | u64::from(bytes[at]) << (7 * at), at + 1)
}

/// Fills `out`, which is [`len`] bytes long, so that the number can be read from its far end.
#[inline]
pub fn write_backward(out: &mut [u8], number: u64) {
    write(out, number);
    out.reverse();
}

/// Reads what [`write_backward`] wrote at the end of `bytes`, as [`read`] does.
#[inline]
pub fn read_backward(bytes: &[u8]) -> (u64, usize) {
    let (mut number, mut taken) = (0, 0);
    loop {
        let byte = bytes[bytes.len() - 1 - taken];
        number |= u64::from(byte & 0x7F) << (7 * taken);
        taken += 1;
        if byte < 0x80 {
            return (number, taken);
        }
    }
}
