//! Commands that only larder knows, as they travel in the change log.
//!
//! A Redis replica drops a whole transaction that holds a command unknown to it, so each is the
//! argument of an ECHO.

use resp::{Limits, Parsed, RequestParser, write_request};

/// With the version of the format. A request follows.
const PREFIX: &[u8] = b"larder:1 ";

/// The ECHO that carries a command.
pub fn wrap(args: &[impl AsRef<[u8]>]) -> [Vec<u8>; 2] {
    let mut text = PREFIX.to_vec();
    write_request(&mut text, args);
    [b"ECHO".to_vec(), text]
}

/// If the arguments from `start` on are such an ECHO, puts the command's own in their place.
#[inline]
pub fn unwrap(args: &mut Vec<&[u8]>, start: usize) {
    if let [b"ECHO", text] = args[start..]
        && let Some(request) = text.strip_prefix(PREFIX)
    {
        let limits = Limits { max_bulk_len: request.len(), authenticated: true };
        let mut inner = Vec::new();
        if let Ok(Parsed::Array { .. }) =
            RequestParser::default().parse(request, limits, &mut inner)
        {
            args.splice(start.., inner);
        }
    }
}
