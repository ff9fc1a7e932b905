//! Numbers as Lua's C libraries read, print and convert them.

use std::ffi::{CString, c_int};

/// C's cast on x86-64, which gives the lowest integer for whatever does not fit.
#[inline]
pub fn c_integer(number: f64) -> i64 {
    if number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}

/// The number that `strtod` finds at the start of `text`, and its length.
pub fn parse_number_prefix(text: &[u8]) -> Option<(f64, usize)> {
    if let Some(number) = str::from_utf8(text).ok().and_then(|text| text.parse().ok()) {
        return Some((number, text.len()));
    }
    let text = CString::new(text).ok()?;
    let mut end = std::ptr::null_mut();
    // SAFETY: the text is terminated.
    let number = unsafe { libc::strtod(text.as_ptr(), &raw mut end) };
    let len = end.addr() - text.as_ptr().addr();
    (len > 0).then_some((number, len))
}

/// `%g` with so many significant digits, at most 17.
pub fn write_number(out: &mut Vec<u8>, number: f64, digits: u32) {
    let (whole, digits) = (number as i64, digits.min(17));
    if whole != 0 && whole as f64 == number && whole.unsigned_abs() < 10u64.pow(digits) {
        return out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
    }
    let mut text = [0u8; 32];
    // SAFETY: the arguments match the format, and the size is the buffer's.
    let len = unsafe {
        let format = c"%.*g".as_ptr();
        libc::snprintf(text.as_mut_ptr().cast(), text.len(), format, digits as c_int, number)
    };
    out.extend_from_slice(&text[..len as usize]);
}
