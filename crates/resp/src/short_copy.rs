//! Copies short strings without a call, which would take longer than the copy.

const LONGEST: usize = 32;

/// `to.copy_from_slice(from)`
#[inline(always)]
pub fn copy_short(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..].copy_from_slice(&from[last..]);
    }
    assert_eq!(to.len(), from.len());
    match from.len() {
        8..=16 => copy_ends::<8>(to, from),
        17..=LONGEST => copy_ends::<16>(to, from),
        4..8 => copy_ends::<4>(to, from),
        2..4 => copy_ends::<2>(to, from),
        1 => to[0] = from[0],
        _ => to.copy_from_slice(from),
    }
}

/// `to.extend_from_slice(from)`
#[inline(always)]
pub fn append_short(to: &mut Vec<u8>, from: &[u8]) {
    append_between(to, [], from, []);
}

/// Appends `from` with a few bytes on either side, and looks only once for room.
#[inline(always)]
pub fn append_between<const HEAD: usize, const TAIL: usize>(
    to: &mut Vec<u8>,
    head: [u8; HEAD],
    from: &[u8],
    tail: [u8; TAIL],
) {
    const ROOM: usize = 48;
    const { assert!(HEAD + LONGEST + TAIL <= ROOM) };
    let start = to.len();
    if from.len() > LONGEST || to.capacity() - start < ROOM {
        return append_long(to, head, from, tail);
    }
    to.extend_from_slice(&[0; ROOM]);
    let room = to.last_chunk_mut::<ROOM>().expect("it was just added");
    room[..HEAD].copy_from_slice(&head);
    copy_short(&mut room[HEAD..][..from.len()], from);
    room[HEAD + from.len()..][..TAIL].copy_from_slice(&tail);
    to.truncate(start + HEAD + from.len() + TAIL);
}

#[inline(never)]
fn append_long<const HEAD: usize, const TAIL: usize>(
    to: &mut Vec<u8>,
    head: [u8; HEAD],
    from: &[u8],
    tail: [u8; TAIL],
) {
    to.extend_from_slice(&head);
    to.extend_from_slice(from);
    to.extend_from_slice(&tail);
}
