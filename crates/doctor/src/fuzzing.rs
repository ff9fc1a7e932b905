//! For `larder-parsers`.

use resp::Value;

use crate::discover::{instances, names, proxied};
use crate::node::{name_of, refusal};
use crate::sample::Sample;
use crate::watch::shares;

#[allow(clippy::type_complexity)]
pub const PARSERS: &[(&str, fn(&[u8]), &[&[u8]])] = &[(
    "doctor-replies",
    reply,
    &[
        b"*1\r\n*8\r\n+name\r\n+a\r\n+ip\r\n+::1\r\n+port\r\n+1\r\n+address\r\n+[::1]:2\r\n",
        b"*1\r\n*6\r\n+sample-ratio\r\n:10\r\n+net-bytes-all-commands-all-slots\r\n:900\r\n\
          +by-net-bytes\r\n*2\r\n$2\r\nk\x1b\r\n:7\r\n",
        b"*5\r\n$6\r\nuser:1\r\n+hash\r\n:-1\r\n:9223372036854775807\r\n:5\r\n",
        b"-NOPERM no\x07\r\n",
    ],
)];

/// The reply goes to every reader. What they give for the report is safe to print.
fn reply(input: &[u8]) {
    let Ok((reply, _)) = Value::decode(input) else { return };
    let addresses = instances(&reply).chain(proxied(&reply));
    let mut shown = Vec::from_iter(addresses.map(|it| name_of(&it)).chain(refusal(&reply)));
    names(&reply).for_each(drop);
    for (key, share) in shares(&reply).unwrap_or_default() {
        assert!(share <= 1.0);
        shown.push(key);
    }
    if let Some([key, replies @ ..]) = reply.as_items().filter(|items| items.len() > 3) {
        let mut sample = Sample::default();
        // Sizes are summed, so one key alone could not overflow.
        (0..3).for_each(|database| sample.add(database, key.as_bytes().unwrap_or(b""), replies));
        shown.extend(sample.types.into_values());
    }
    assert!(!shown.concat().contains(char::is_control));
}
