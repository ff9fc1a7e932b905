//! Copies members without a call, for the lengths that they mostly have.

/// `to.copy_from_slice(from)`
#[inline(always)]
pub(crate) fn copy_member(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..].copy_from_slice(&from[last..]);
    }
    assert_eq!(to.len(), from.len());
    match from.len() {
        8..=16 => copy_ends::<8>(to, from),
        17..=32 => copy_ends::<16>(to, from),
        _ => to.copy_from_slice(from),
    }
}

/// `to.extend_from_slice(from)`
#[inline(always)]
pub fn append_member(to: &mut Vec<u8>, from: &[u8]) {
    let start = to.len();
    if !(8..=32).contains(&from.len()) || to.capacity() - start < 32 {
        return to.extend_from_slice(from);
    }
    to.extend_from_slice(&[0; 32]);
    to.truncate(start + from.len());
    copy_member(&mut to[start..], from);
}
