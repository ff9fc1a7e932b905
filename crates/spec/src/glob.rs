//! Redis's patterns: `*`, `?`, `[a-z]`, `[^a]` and `\`, with its treatment of malformed ones.

/// Redis gives up on a pattern with more runs of stars than this, not counting one at its end.
const MAX_STARS: usize = 1000;

/// Whether a pattern matches all of `text`. As in Redis, only the empty pattern matches the empty
/// text; KEYS and the SCAN family want [`selects`].
///
/// Everything but a star matches exactly one byte, so after a mismatch only the latest star needs
/// to take more. That bounds the time by the product of the two lengths.
pub fn matches(mut pattern: &[u8], mut text: &[u8], ignore_case: bool) -> bool {
    if text.is_empty() {
        return pattern.is_empty();
    }
    let mut after_star = None;
    let mut stars = 0;
    while let [byte, rest_of_text @ ..] = text {
        if let [b'*', ..] = pattern {
            pattern = skip_stars(pattern);
            stars += 1;
            if pattern.is_empty() || stars > MAX_STARS {
                return pattern.is_empty();
            }
            if !ignore_case && !pattern.iter().any(|byte| b"*?[\\".contains(byte)) {
                return text.ends_with(pattern);
            }
            after_star = Some((pattern, text));
        }
        if let Some(rest) = match_byte(pattern, *byte, ignore_case) {
            (pattern, text) = (rest, rest_of_text);
        } else if let Some((retry, [_, shorter @ ..])) = after_star {
            (pattern, text) = (retry, skip_to_literal(retry, shorter, ignore_case));
            after_star = Some((pattern, text));
        } else {
            return false;
        }
    }
    skip_stars(pattern).is_empty()
}

/// The test of KEYS and of MATCH in the SCAN family, where a lone `*` takes the empty name too.
#[inline]
pub fn selects(pattern: &[u8], name: &[u8]) -> bool {
    pattern == b"*" || matches(pattern, name, false)
}

/// Passes over the bytes at which `pattern` plainly cannot start.
#[inline]
fn skip_to_literal<'a>(pattern: &[u8], text: &'a [u8], ignore_case: bool) -> &'a [u8] {
    match pattern {
        [literal, ..] if !ignore_case && !matches!(literal, b'?' | b'[' | b'\\') => {
            &text[memchr::memchr(*literal, text).unwrap_or(text.len())..]
        }
        _ => text,
    }
}

fn skip_stars(mut pattern: &[u8]) -> &[u8] {
    while let [b'*', rest @ ..] = pattern {
        pattern = rest;
    }
    pattern
}

/// The rest of the pattern, if its first element matches `byte`.
#[inline]
fn match_byte(pattern: &[u8], byte: u8, ignore_case: bool) -> Option<&[u8]> {
    let (found, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte, ignore_case);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte, ignore_case),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => {
            (fold(*literal, ignore_case) == fold(byte, ignore_case), rest)
        }
    };
    found.then_some(rest)
}

/// Whether a class holds `byte`, and the pattern after it. An unclosed class runs to the end.
fn search_class(mut class: &[u8], byte: u8, ignore_case: bool) -> (bool, &[u8]) {
    // Redis compares C chars, which are signed, so bytes from 0x80 sort below ASCII.
    let rank = |byte: u8| fold(byte, ignore_case).cast_signed();
    let mut found = false;
    loop {
        let (holds, rest) = match class {
            [b'\\', literal, rest @ ..] => (*literal == byte, rest),
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [from, b'-', to, rest @ ..] => {
                let ascending = from.cast_signed() <= to.cast_signed();
                let (low, high) = if ascending { (from, to) } else { (to, from) };
                ((rank(*low)..=rank(*high)).contains(&rank(byte)), rest)
            }
            [literal, rest @ ..] => (rank(*literal) == rank(byte), rest),
        };
        found |= holds;
        class = rest;
    }
}

#[inline]
fn fold(byte: u8, ignore_case: bool) -> u8 {
    if ignore_case { byte.to_ascii_lowercase() } else { byte }
}
