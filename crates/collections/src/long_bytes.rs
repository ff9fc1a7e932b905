//! Makes and grows the buffers of long strings.

use resp::LongBytes;

use crate::heap::usage::granted;
use crate::{append_uncached, heap};

/// A long buffer starts a page. So does the kernel's copy of a reply that spans several segments,
/// if the client is on the same machine, and the reply's header then puts the value a few bytes
/// further into its page there than here. At that distance, AMD's processors copy at a third of
/// their speed. Half a page is clear of that, and of the same effect on the way in.
const LEAD: usize = 2048;
const SEVERAL_SEGMENTS: usize = 60 * 1024;

fn lead_for(len: usize) -> usize {
    if len >= SEVERAL_SEGMENTS { LEAD } else { 0 }
}

/// An empty buffer for a value of `len` bytes, with room for `room` of them so far.
pub fn with_room(len: usize, room: usize) -> LongBytes {
    let lead = lead_for(len);
    let mut buffer = Vec::with_capacity(granted(lead + room));
    buffer.resize(lead, 0);
    LongBytes::after(lead, buffer)
}

pub(crate) fn copy_of(value: &[u8]) -> LongBytes {
    let mut bytes = with_room(value.len(), value.len());
    append_uncached(bytes.buffer_mut(), value);
    bytes
}

pub(crate) fn zeroed(len: usize) -> LongBytes {
    let lead = lead_for(len);
    let mut buffer = vec![0; granted(lead + len)];
    buffer.truncate(lead + len);
    LongBytes::after(lead, buffer)
}

/// Makes room for `len` bytes in all.
pub fn reserve(bytes: &mut LongBytes, len: usize) {
    let size = granted(bytes.lead() + len);
    let buffer = bytes.buffer_mut();
    buffer.reserve_exact(size.saturating_sub(buffer.len()));
}

/// Cuts the bytes, or pads them with zeros. They grow by a whole size class, so growing by small
/// steps takes linear time.
pub(crate) fn resize(bytes: &mut LongBytes, len: usize) {
    let size = bytes.lead() + len;
    let buffer = bytes.buffer_mut();
    if size > buffer.capacity() {
        buffer.reserve_exact(heap::rounded(size) - buffer.len());
    }
    buffer.resize(size, 0);
}
