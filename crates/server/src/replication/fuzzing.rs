//! For `larder-parsers`.

use config::Config;
use topology::Moment;
use topology::replication::{Boot, Node, Settings};

use super::record::{Resumption, parse_file};

#[allow(clippy::type_complexity)]
pub const PARSERS: &[(&str, fn(&[u8]), &[&[u8]])] = &[(
    "replication-state",
    state_file,
    &[
        b"version 1\nwatched 1\nhad-replicas 1\nstopped-cleanly 1\nfence-epoch 3\nelected-in 2\n\
          fence-leader a\nrepl-stream-db 1\nrepl-id aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\n\
          repl-offset 4611686018427387903\nlarder-epoch 2\naof-bytes 9\n",
        b"version 1\r\nwatched 1\r\nhad-replicas 1\r\nstopped-cleanly 0\r\n\
          fence-epoch 18446744073709551615\r\n\
          fence-leader \r\njournaled-in 4\r\njournal-boot any\r\n",
    ],
)];

/// A node starts from any file that is accepted.
fn state_file(input: &[u8]) {
    let Ok((record, fields)) = parse_file(input) else { return };
    let restored = Resumption::from_fields(&fields, &Config::default()).map(|it| it.restored);
    let boot = Boot { record, restored, has_whole_journal: true, ..Boot::default() };
    let mut node = Node::start(Settings::default(), boot);
    node.observe(Moment::from_millis(100), node.offset() + 1);
    node.tick();
}
