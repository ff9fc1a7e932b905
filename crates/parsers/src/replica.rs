//! What a primary tells a replica before the stream begins.

use topology::replication::{Action, Boot, Framing, Node, ReplId, Restored, Settings, Step};
use topology::{Address, Moment};

use crate::{Listed, lines};

pub const PARSERS: &[Listed] = &[(
    "replica-handshake",
    handshake,
    &[
        b"+OK\n+OK\n+OK\n+HISTORY bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb 9 2 1\n\n\
          +FULLRESYNC bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb 9\n\
          $EOF:cccccccccccccccccccccccccccccccccccccccc",
        b"+OK\n+OK\n-ERR\n-NOPERM\n+FULLRESYNC bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb 0\n$88",
        b"+OK\n+OK\n+OK\n-ERR\n+CONTINUE bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb",
    ],
)];

/// Each line is a reply. A replica that gets through them is streaming.
fn handshake(input: &[u8]) {
    let restored = ReplId::parse(&[b'a'; 40]).map(|id| Restored { id, offset: 5, epoch: 1 });
    let boot = Boot { primary: Some(Address::new("primary", 1)), restored, ..Boot::default() };
    let mut node = Node::start(Settings::default(), boot);
    let dialed = node.take_actions().into_iter().find_map(|action| match action {
        Action::Dial { link, .. } => Some(link),
        _ => None,
    });
    let link = dialed.expect("a replica dials as it starts");
    let (mut step, mut lines) = (node.connected(link, true), lines(input));
    while let Step::Ask(_) = step {
        let Some(line) = lines.next() else { return };
        step = node.handle_reply(link, line);
    }
    let mut offset = 5;
    if step == Step::LoadSnapshot {
        let Some(_) = lines.next().and_then(Framing::parse) else { return };
        offset = node.snapshot_loaded(link).unwrap();
    }
    node.observe(Moment::from_millis(100), offset + 1);
    node.tick();
    assert_eq!(node.acknowledgement(link).is_some(), step != Step::Stop);
}
