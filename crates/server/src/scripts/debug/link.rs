//! Between a debugging session's thread and its client's connection. The session asks for one
//! command at a time, so the rest wait in the connection's input, under its usual limit.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use resp::{Limits, Output, Parsed, Reply};

use crate::client::Client;
use crate::connection::{Connection, State};
use crate::shared::Shared;
use crate::worker::Worker;

const LIMITS: Limits = Limits { max_bulk_len: 1 << 20, authenticated: true };
/// A client that sends commands and leaves this much unread is closed.
const MAX_UNSENT: usize = 64 << 20;

type Words = Vec<Vec<u8>>;

/// The connection's end. Dropping it tells the session that its client has gone.
pub struct Link {
    commands: Sender<Words>,
    is_prompting: bool,
}

/// The session's end.
pub struct Remote {
    pub shared: Arc<Shared>,
    client: Arc<Client>,
    pub commands: Receiver<Words>,
}

pub fn open(shared: Arc<Shared>, client: Arc<Client>) -> (Link, Remote) {
    let (sender, commands) = mpsc::channel();
    (Link { commands: sender, is_prompting: false }, Remote { shared, client, commands })
}

impl Remote {
    /// Shows the lines, and asks for a command.
    pub fn prompt(&self, lines: &[Vec<u8>]) {
        let mut output = encode(lines);
        self.shared.visit(&self.client, move |worker, conn| {
            if worker.unsent(conn) > MAX_UNSENT {
                worker.kill(conn);
            } else if let State::Debugging(link) = &mut conn.state {
                link.is_prompting = true;
                worker.send(conn, &mut output);
                worker.feed_debugger(conn);
            }
        });
    }

    /// Shows the last lines and the script's result, and closes the connection. The result waits,
    /// as any reply does, until the log is safe up to `logged_to`.
    pub fn finish(&self, mut lines: Vec<Vec<u8>>, mut result: Output, logged_to: Option<u64>) {
        lines.push(b"<endsession>".into());
        let mut output = encode(&lines);
        output.append(&mut result);
        self.shared.visit(&self.client, move |worker, conn| {
            logged_to.into_iter().for_each(|offset| worker.db.set_logged_to(offset));
            worker.send(conn, &mut output);
            conn.state = State::Closing;
        });
    }
}

fn encode(lines: &[Vec<u8>]) -> Output {
    let mut reply = Reply::default();
    reply.array(lines.len());
    lines.iter().for_each(|line| _ = reply.simple(line));
    reply.output
}

impl Worker {
    /// Passes on the connection's next request, if a debugging session is waiting for one.
    #[cold]
    pub fn feed_debugger(&mut self, conn: &mut Connection) {
        let Connection { state: State::Debugging(link), input, .. } = conn else { return };
        while link.is_prompting {
            let mut args = Vec::new();
            let (len, words) =
                match input.parser.parse(&input.bytes[input.start..], LIMITS, &mut args) {
                    Ok(Parsed::Array { len }) => (len, args.iter().map(|it| it.to_vec()).collect()),
                    Ok(Parsed::Inline { len, words }) => (len, words),
                    Ok(Parsed::Incomplete) => break,
                    Err(error) => {
                        let mut reply = Reply::default();
                        reply.error(format_args!("ERR Protocol error: {error}"));
                        conn.state = State::Closing;
                        return self.send(conn, &mut reply.output);
                    }
                };
            input.start += len;
            if !words.is_empty() {
                link.is_prompting = false;
                // A session that has ended is about to close the connection.
                _ = link.commands.send(words);
            }
        }
        if input.start >= input.bytes.len() / 2 {
            input.bytes.drain(..std::mem::take(&mut input.start));
        }
    }
}
