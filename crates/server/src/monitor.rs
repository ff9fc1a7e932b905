//! MONITOR: every command that runs, as a line of text.

use std::io::Write;

use commands::{Args, CommandError, Outcome};
use parking_lot::Mutex;
use resp::Reply;
use spec::Flags;

use crate::connection::{Connection, Modes};
use crate::dispatch::{Binding, Call, Context, Route, bind};
use crate::push::{Audience, Frame};
use crate::security::redact;
use crate::shared::{Gates, Shared};

pub const HANDLERS: &[Binding] = &[bind("monitor", monitor)];

#[derive(Default)]
pub struct Monitors(Mutex<Audience>);

impl Shared {
    pub fn set_monitoring(&self, conn: &mut Connection, on: bool) {
        if conn.modes.contains(Modes::MONITORING) != on {
            let mut audience = self.monitors.0.lock();
            if on {
                audience.add(&conn.client)
            } else {
                audience.remove(&conn.client)
            }
            conn.modes.set(Modes::MONITORING, on);
            self.set_gates(Gates::MONITORED, !audience.is_empty());
        }
    }
}

impl Call<'_> {
    /// The command's shards are still locked, so each key's commands are shown in their order.
    pub fn show_to_monitors(&self, route: &Route, args: &[&[u8]]) {
        if route.flags.contains(Flags::ADMIN) || !self.shared().gates().contains(Gates::MONITORED) {
            return;
        }
        let micros = self.shared().keyspace.clock().unix_micros();
        let origin = match &self.conn.client.peer {
            _ if self.context == Context::Script => "lua".into(),
            net::Address::Unix(path) => format!("unix:{}", path.display()),
            peer => peer.to_string(),
        };
        let mut line = Vec::new();
        let (seconds, fraction, database) =
            (micros / 1_000_000, micros % 1_000_000, self.worker.db.database());
        write!(line, "{seconds}.{fraction:06} [{database} {origin}]")
            .expect("a Vec takes any write");
        for arg in redact(route.id, args).iter() {
            line.push(b' ');
            line.extend_from_slice(resp::quote(arg).as_bytes());
        }
        self.shared().monitors.0.lock().tell(self.shared(), &Frame::MonitorLine(line).into());
    }
}

fn monitor(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    if call.context != Context::Alone {
        return Err(CommandError::fixed("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    if call.conn.modes.contains(Modes::MONITORING) {
        return Ok(reply.later());
    }
    call.worker.shared.set_monitoring(call.conn, true);
    Ok(reply.ok())
}
