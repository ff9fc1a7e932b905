//! Copies long values to where they are stored.

/// `to.extend_from_slice(bytes)`, for memory that has not been used lately. A long value goes past
/// the cache, which saves reading the old contents, half of its time, and evicts no hot keys.
#[inline]
pub fn append_uncached(to: &mut Vec<u8>, bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if to.capacity() >= 16 * 1024 && bytes.len() >= 2048 {
        return stream(to, bytes);
    }
    to.extend_from_slice(bytes);
}

#[cfg(target_arch = "x86_64")]
fn stream(to: &mut Vec<u8>, bytes: &[u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    to.reserve(bytes.len());
    let (head, rest) = bytes.split_at(to.as_ptr_range().end.addr().wrapping_neg() % 64);
    let (lines, tail) = rest.as_chunks::<64>();
    to.extend_from_slice(head);
    let start = to.spare_capacity_mut().as_mut_ptr().cast::<__m128i>();
    // SAFETY: there is room for the lines, at an address that the head has aligned. The fence
    // comes before anything else can touch them.
    unsafe {
        for (index, piece) in lines.as_flattened().as_chunks::<16>().0.iter().enumerate() {
            _mm_stream_si128(start.add(index), _mm_loadu_si128(piece.as_ptr().cast()));
        }
        _mm_sfence();
        to.set_len(to.len() + size_of_val(lines));
    }
    to.extend_from_slice(tail);
}
