//! The limits on a path's shape, checked before the parser sees it.

use super::at_most;
use crate::{JsonError, MAX_DEPTH};

const MAX_BRACKET_DEPTH: usize = 32;
/// The parser backtracks over a function's arguments, which multiplies its time at each level, and
/// each filter can recurse through the whole depth of the document.
const MAX_FILTER_DEPTH: usize = 4;

/// Takes the path after its rewriting, which has turned each `=~` into a call.
pub(super) fn check(standard: &str) -> Result<(), JsonError> {
    // For each open bracket, whether it is a filter or a call.
    let mut open = Vec::new();
    let (mut bytes, mut previous, mut segments) = (standard.bytes(), b'$', 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\'' | b'"' => {
                while let Some(inside) = bytes.next().filter(|&inside| inside != byte) {
                    if inside == b'\\' {
                        bytes.next();
                    }
                }
            }
            b'[' => {
                segments += 1;
                open.push(false);
            }
            b'(' => open.push(previous.is_ascii_alphabetic()),
            b'?' => open.last_mut().into_iter().for_each(|is_filter| *is_filter = true),
            b']' | b')' => _ = open.pop(),
            _ if byte.is_ascii_whitespace() => continue,
            _ => {}
        }
        previous = byte;
        let filters = open.iter().filter(|&&is_filter| is_filter).count();
        at_most(MAX_FILTER_DEPTH, "levels of filters and functions", filters)?;
        at_most(MAX_BRACKET_DEPTH, "levels of brackets", open.len())?;
    }
    at_most(MAX_DEPTH, "segments", segments)
}
