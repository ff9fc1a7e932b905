//! Figures and keys as people read them.

use std::fmt::Write;

/// A longer key is cut short.
const MAX_KEY_BYTES: usize = 200;

/// `1.5 MB`, in powers of 1024 as `maxmemory 1mb` counts.
pub fn bytes(bytes: f64) -> String {
    scaled(bytes, 1024.0, &[" B", " KB", " MB", " GB", " TB", " PB"])
}

/// `12.3k`
pub fn count(count: f64) -> String {
    scaled(count, 1000.0, &["", "k", "M", "G", "T"])
}

/// `250 µs`
pub fn seconds(seconds: f64) -> String {
    match seconds {
        0.0 => "0 s".into(),
        ..60.0 => scaled(seconds * 1e9, 1000.0, &[" ns", " µs", " ms", " s"]),
        ..3600.0 => scaled(seconds / 60.0, f64::INFINITY, &[" min"]),
        ..86_400.0 => scaled(seconds / 3600.0, f64::INFINITY, &[" h"]),
        _ => scaled(seconds / 86_400.0, f64::INFINITY, &[" d"]),
    }
}

/// At most three significant digits, in the largest unit that fits.
fn scaled(mut number: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while number.abs().round() >= step && unit + 1 < units.len() {
        number /= step;
        unit += 1;
    }
    let factor = match number.abs() {
        ..10.0 => 100.0,
        ..100.0 => 10.0,
        _ => 1.0,
    };
    format!("{}{}", (number * factor).round() / factor, units[unit])
}

/// Bytes from outside as one line of visible text. What is not UTF-8, or would move a terminal's
/// cursor or reorder the line, is written as `\xNN`.
pub fn key(key: &[u8]) -> String {
    let ending = if key.len() > MAX_KEY_BYTES { "…" } else { "" };
    whole_key(&key[..key.len().min(MAX_KEY_BYTES)]) + ending
}

/// Like [`key`], however long it is.
pub fn whole_key(key: &[u8]) -> String {
    let mut text = String::new();
    let escape = |text: &mut String, bytes: &[u8]| {
        bytes.iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    };
    for chunk in key.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match letter {
                '\\' => text.push_str(r"\\"),
                _ if is_invisible(letter) => escape(&mut text, letter.to_string().as_bytes()),
                _ => text.push(letter),
            }
        }
        escape(&mut text, chunk.invalid());
    }
    text
}

fn is_invisible(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
