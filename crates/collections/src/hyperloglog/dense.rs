//! Six bits a register, low bits first, so that four registers fill three bytes.

use multiversion::multiversion;

use super::REGISTERS;

pub const BYTES: usize = REGISTERS / 4 * 3;
const MASK: u32 = 0x3f;

#[inline]
pub fn get(body: &[u8], index: usize) -> u8 {
    (group_value(&body.as_chunks().0[index / 4]) >> shift(index) & MASK) as u8
}

#[inline]
pub fn set(body: &mut [u8], index: usize, value: u8) {
    let group = &mut body.as_chunks_mut().0[index / 4];
    let others = group_value(group) & !(MASK << shift(index));
    *group = group_bytes(others | u32::from(value) << shift(index));
}

/// Raises each of `registers` to at least its counterpart in `body`.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512vbmi", "x86_64+avx2"))]
pub fn merge_into(body: &[u8], registers: &mut [u8; REGISTERS]) {
    // Spreading into words and comparing bytes are separate loops, because each then vectorises.
    const BLOCK: usize = 1024;
    let blocks = body.as_chunks::<{ BLOCK / 4 * 3 }>().0;
    for (block, registers) in blocks.iter().zip(registers.as_chunks_mut::<BLOCK>().0) {
        let mut spread = [[0; 4]; BLOCK / 4];
        for (group, four) in block.as_chunks().0.iter().zip(&mut spread) {
            let value = group_value(group);
            let lane = |nth: usize| (value >> shift(nth) & MASK) << (8 * nth);
            *four = (lane(0) | lane(1) | lane(2) | lane(3)).to_le_bytes();
        }
        for (register, &value) in registers.iter_mut().zip(spread.as_flattened()) {
            *register = value.max(*register);
        }
    }
}

const PACKED_BLOCK: usize = 3 * 64;
/// A block of packed registers, and the byte that follows it.
type Window = [u8; PACKED_BLOCK + 1];

/// Raises each register of `body` to at least its counterpart in `other`, without unpacking them.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512vbmi", "x86_64+avx2"))]
pub fn raise(mut body: &mut [u8], mut other: &[u8]) {
    while let (Some(ours), Some(theirs)) = (body.first_chunk(), other.first_chunk()) {
        let greater = greater_of(ours, theirs);
        body[..PACKED_BLOCK].copy_from_slice(&greater);
        (body, other) = (&mut body[PACKED_BLOCK..], &other[PACKED_BLOCK..]);
    }
    let [mut ours, mut theirs] = [[0; _]; 2];
    ours[..PACKED_BLOCK].copy_from_slice(body);
    theirs[..PACKED_BLOCK].copy_from_slice(other);
    body.copy_from_slice(&greater_of(&ours, &theirs));
}

/// The low part of a byte holds the top of one register, and so is the greater of the two. Its high
/// part holds the bottom of the next, and follows that one's top, which is in the next byte. The
/// loop vectorises only if it writes elsewhere.
#[inline(always)]
fn greater_of(ours: &Window, theirs: &Window) -> [u8; PACKED_BLOCK] {
    const fn repeated(group: [u8; 3]) -> [u8; PACKED_BLOCK] {
        let (mut masks, mut at) = ([0; _], 0);
        while at < PACKED_BLOCK {
            masks[at] = group[at % 3];
            at += 1;
        }
        masks
    }
    const LOW: [u8; PACKED_BLOCK] = repeated([0x3f, 0x0f, 0x03]);
    const NEXT_LOW: [u8; PACKED_BLOCK] = repeated([0x0f, 0x03, 0]);
    let mut greater = [0; _];
    for at in 0..PACKED_BLOCK {
        let bottoms = [ours[at] & !LOW[at], theirs[at] & !LOW[at]];
        let tops = [ours[at + 1] & NEXT_LOW[at], theirs[at + 1] & NEXT_LOW[at]];
        let our_bottom = if tops[0] >= tops[1] { bottoms[0] } else { 0 };
        let their_bottom = if tops[1] >= tops[0] { bottoms[1] } else { 0 };
        greater[at] = (ours[at] & LOW[at]).max(theirs[at] & LOW[at]) | our_bottom.max(their_bottom);
    }
    greater
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512vbmi", "x86_64+avx2"))]
pub fn pack(registers: &[u8; REGISTERS], body: &mut [u8]) {
    for (four, group) in registers.as_chunks().0.iter().zip(body.as_chunks_mut().0) {
        let word = u32::from_le_bytes(*four);
        let field = |nth: usize| (word >> (8 * nth) & MASK) << shift(nth);
        *group = group_bytes(field(0) | field(1) | field(2) | field(3));
    }
}

#[inline(always)]
fn shift(index: usize) -> usize {
    index % 4 * 6
}

#[inline(always)]
fn group_value(&[low, middle, high]: &[u8; 3]) -> u32 {
    u32::from(low) | u32::from(middle) << 8 | u32::from(high) << 16
}

#[inline(always)]
fn group_bytes(value: u32) -> [u8; 3] {
    [value as u8, (value >> 8) as u8, (value >> 16) as u8]
}
