//! Cuts an AOF into records, and tells one whose last write was cut short from one that is damaged.

use resp::{Limits, Parsed, RequestParser};

const LIMITS: Limits = Limits { max_bulk_len: usize::MAX >> 2, authenticated: true };

/// The length of the record that `log` starts with, if it is whole. A command's arguments are
/// appended to `args`. An annotation, such as a timestamp, has none.
#[inline]
pub fn log_record<'a>(log: &'a [u8], args: &mut Vec<&'a [u8]>) -> Result<Option<usize>, String> {
    match log.first() {
        None => Ok(None),
        Some(b'#') => Ok(memchr::memchr(b'\n', log).map(|end| end + 1)),
        Some(b'*') => match RequestParser::default().parse(log, LIMITS, args) {
            Ok(Parsed::Array { len }) if log[..len].ends_with(b"\r\n") => Ok(Some(len)),
            Ok(Parsed::Incomplete) => Ok(None),
            Ok(_) => Err("a command does not end where its lengths say".into()),
            Err(error) => Err(error.to_string()),
        },
        Some(byte) => Err(format!("expected '*', found '{}'", byte.escape_ascii())),
    }
}

/// `tail` runs from the start of a command that is not whole to the end of the file.
///
/// A damaged length in the middle of a file looks like that too, by claiming all the rest as one
/// argument. Such a file still ends with a whole command, which a torn one does not.
pub fn is_torn(tail: &[u8]) -> bool {
    const MOST_TRIES: usize = 1000;
    let ends_the_file = |start: usize| {
        let (rest, mut args) = (&tail[start..], Vec::new());
        let parsed = RequestParser::default().parse(rest, LIMITS, &mut args);
        parsed == Ok(Parsed::Array { len: rest.len() }) && !args.is_empty()
    };
    !memchr::memmem::rfind_iter(tail, b"\r\n*").take(MOST_TRIES).any(|at| ends_the_file(at + 2))
}
