//! The small form of a list: its length, the tags, then the payloads, with nothing to spare.

use std::ops::Range;

use super::item::Item;
use super::run::Run;
use crate::{Splice, varint};

#[inline]
pub(super) fn read(bytes: &[u8]) -> Run<'_> {
    if bytes.is_empty() {
        return Run::default();
    }
    let (len, header) = varint::read(bytes);
    let (tags, payloads) = bytes[header..].split_at(len as usize);
    Run { tags, len: tags.len(), payloads }
}

/// Puts `items` in the place of those in `range`.
#[inline]
pub(super) fn replace<'a>(
    bytes: &mut impl Splice,
    range: Range<usize>,
    items: impl Iterator<Item = Item<'a>> + Clone,
) {
    let (added, width) = items.clone().fold((0, 0), |(n, sum), item| (n + 1, sum + item.width()));
    let old = read(bytes);
    let len = old.len - range.len() + added;
    if len == 0 {
        bytes.splice(0..bytes.len(), 0);
        return;
    }
    let payloads = bytes.len() - old.payloads.len();
    let replaced = payloads + old.offset_of(range.start)..payloads + old.offset_of(range.end);
    let (old_header, header) = (payloads - old.len, varint::len(len as u64));

    // The bytes between the replaced tags and the replaced payloads shift by hand, so that one
    // splice, and at most one reallocation, covers both.
    let between = old_header + range.end..replaced.start;
    let between_to = old_header + range.start + added;
    let payload_at = between_to + between.len();
    if added < range.len() {
        bytes.copy_within(between, between_to);
        bytes.splice(payload_at..replaced.end, width);
    } else {
        bytes.splice(replaced, width + added - range.len());
        bytes.copy_within(between, between_to);
    }

    let (tags, mut payloads) = bytes.split_at_mut(payload_at);
    for (tag, item) in tags[old_header + range.start..].iter_mut().zip(items) {
        let payload;
        (payload, payloads) = payloads.split_at_mut(item.width());
        *tag = item.tag();
        item.write(payload);
    }
    if header != old_header {
        bytes.splice(0..old_header, header);
    }
    varint::write(&mut bytes[..header], len as u64);
}

pub(super) fn join(runs: &[Run]) -> Vec<u8> {
    let mut bytes = Vec::new();
    fill(&mut bytes, runs);
    bytes
}

/// `bytes` must be empty.
pub(super) fn fill(bytes: &mut impl Splice, runs: &[Run]) {
    let len: usize = runs.iter().map(|run| run.len).sum();
    if len == 0 {
        return;
    }
    let payload_bytes: usize = runs.iter().map(|run| run.payloads.len()).sum();
    let bytes = bytes.splice(0..0, varint::len(len as u64) + len + payload_bytes);
    let header = varint::write(bytes, len as u64);
    Run::copy_tags(runs, &mut bytes[header..]);
    Run::copy_payloads(runs, &mut bytes[header + len..]);
}
