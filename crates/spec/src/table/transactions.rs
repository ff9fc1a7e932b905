//! Transactions.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("discard", 1, "2.0.0", "noscript loading stale fast allow_busy @transaction")
        .summary("Drops the queued commands and leaves the transaction."),
    command("exec", 1, "1.2.0", "noscript loading stale skip_slowlog @transaction")
        .summary("Runs the queued commands as one."),
    command("multi", 1, "1.2.0", "noscript loading stale fast allow_busy @transaction")
        .summary("Begins to queue commands for EXEC."),
    command("unwatch", 1, "2.2.0", "noscript loading stale fast allow_busy @transaction")
        .summary("Stops watching all keys."),
    command("watch", -2, "2.2.0", "noscript loading stale fast allow_busy @transaction")
        .keys(&[at(1, "RO").until(-1)])
        .usage("key...")
        .summary("Makes the next EXEC fail if any of these keys changes first."),
];
