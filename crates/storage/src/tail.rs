//! Tells an AOF whose last write was cut short from one that is damaged.

use resp::{Limits, Parsed, RequestParser};

/// `tail` runs from the start of a command that is not whole to the end of the file.
///
/// A damaged length in the middle of a file looks like that too, by claiming all the rest as one
/// argument. Such a file still ends with a whole command, which a torn one does not.
pub fn is_torn(tail: &[u8]) -> bool {
    const MOST_TRIES: usize = 1000;
    let limits = Limits { max_bulk_len: usize::MAX >> 2, authenticated: true };
    let ends_the_file = |start: usize| {
        let (rest, mut args) = (&tail[start..], Vec::new());
        let parsed = RequestParser::default().parse(rest, limits, &mut args);
        parsed == Ok(Parsed::Array { len: rest.len() }) && !args.is_empty()
    };
    !memchr::memmem::rfind_iter(tail, b"\r\n*").take(MOST_TRIES).any(|at| ends_the_file(at + 2))
}
