//! Runs a connection's requests, a batch at a time.

use std::mem::take;
use std::ops::Range;

use resp::Reply;

use super::agenda::{After, Agenda, Batch, Request};
use super::{LongArgs, Worker};
use crate::connection::{Connection, Modes, State};
use crate::dispatch::{Call, Flow};

/// After this much input, the other connections get a turn.
const TURN_BYTES: usize = 256 * 1024;
/// Replies are handed to the event loop at this size, and the backlog is checked.
const SEND_BYTES: usize = 256 * 1024;
/// An input buffer up to this size is kept for the next connection that needs one.
const SPARE_BYTES: usize = 4 << 20;

/// The first requests of some input, if they were parsed with those of other connections.
pub(super) type Foreseen<'a, 'b> = Option<(&'b mut Agenda<'a>, Batch)>;

impl Worker {
    #[inline]
    pub(super) fn receive(
        &mut self,
        conn: &mut Connection,
        data: &[u8],
        foreseen: Foreseen<'_, '_>,
    ) {
        if conn.modes.contains(Modes::TLS_UNGREETED) {
            self.greet_over_tls(conn);
        }
        conn.totals.reads += 1;
        conn.totals.input_bytes += data.len() as u64;
        self.stats.reads.add(1);
        self.stats.input_bytes.add(data.len() as u64);
        if conn.is_ready() && conn.input.bytes.is_empty() {
            let used = self.run_requests(conn, data, foreseen);
            let is_kept = used == data.len() || self.set_long_arg_apart(conn, &data[used..]);
            self.keep_input(conn, if is_kept { &[] } else { &data[used..] });
        } else {
            let data = conn.input.long_args.as_mut().map_or(data, |long| long.gather(data));
            self.keep_input(conn, data);
            if conn.is_ready() {
                self.resume(conn);
            } else {
                self.feed_debugger(conn);
            }
        }
    }

    /// Makes the connection ready, and runs the requests that it has waiting.
    pub fn resume(&mut self, conn: &mut Connection) {
        conn.state = State::Ready;
        let mut bytes = take(&mut conn.input.bytes);
        let start = take(&mut conn.input.start);
        let start = start + self.run_requests(conn, &bytes[start..], None);
        let start = match self.set_long_arg_apart(conn, &bytes[start..]) {
            true => bytes.len(),
            false => start,
        };
        if start == bytes.len() {
            bytes.clear();
            if (self.spare_input.capacity()..=SPARE_BYTES).contains(&bytes.capacity()) {
                self.spare_input = bytes;
            }
        } else if start >= bytes.len() / 2 {
            bytes.drain(..start);
            conn.input.bytes = bytes;
        } else {
            (conn.input.bytes, conn.input.start) = (bytes, start);
        }
    }

    /// Keeps an unfinished request if it ends within a long argument, and says whether it did.
    fn set_long_arg_apart(&self, conn: &mut Connection, request: &[u8]) -> bool {
        let awaited = conn.input.parser.awaited_bulk(request, self.limits(conn));
        let Some(bulk) = awaited.filter(|bulk| LongArgs::applies(bulk, request.len())) else {
            return false;
        };
        // With many long arguments in one request, moving all before each would be quadratic.
        if bulk.header_at > bulk.len {
            return false;
        }
        conn.input.bytes = [&request[..bulk.header_at], b"$0\r\n"].concat();
        let long = conn.input.long_args.get_or_insert_default();
        long.begin(bulk, conn.input.stores_long_args);
        long.gather(&request[bulk.value_at..]);
        true
    }

    #[inline]
    fn keep_input(&mut self, conn: &mut Connection, data: &[u8]) {
        if !data.is_empty() {
            if conn.input.bytes.capacity() == 0 {
                conn.input.bytes = take(&mut self.spare_input);
            }
            conn.input.bytes.extend_from_slice(data);
        } else if conn.transaction.is_none() && conn.input.long_args.is_none() {
            return;
        }
        let limit = match conn.modes.contains(Modes::STRANGER) {
            true => 1 << 20,
            false => self.db.config().client_query_buffer_limit,
        };
        if conn.query_bytes() > limit {
            let client = &conn.client;
            tracing::warn!(
                "Closing client id={} addr={}: its requests pass client-query-buffer-limit",
                client.id,
                client.peer
            );
            self.stats.query_limit_disconnections.add(1);
            self.kill(conn);
        }
    }

    /// Returns how much of the input has been run.
    fn run_requests(
        &mut self,
        conn: &mut Connection,
        input: &[u8],
        mut foreseen: Foreseen<'_, '_>,
    ) -> usize {
        let mut reply = take(&mut self.reply);
        reply.protocol = conn.protocol;
        let hard_limit = self.output_limit(conn).hard;
        reply.limit = if hard_limit == 0 {
            Reply::DEFAULT_LIMIT
        } else {
            hard_limit.max(Reply::DEFAULT_LIMIT)
        };
        let mut used = 0;
        self.hold_if_backlogged(conn);
        while conn.is_ready() && used < input.len() {
            if used >= TURN_BYTES {
                self.queue(conn);
                break;
            }
            self.db.refresh();
            self.db.select(conn.database);
            conn.totals.active_at = self.db.now();
            conn.totals.batches += 1;
            let (ran, after) = match foreseen.take() {
                Some((agenda, batch)) => self.run_batch(conn, agenda, batch, &mut reply),
                None => self.parse_and_run(conn, &input[used..], &mut reply),
            };
            used += ran;
            match after {
                After::More => {}
                After::Incomplete(parser) => {
                    conn.input.parser = parser;
                    break;
                }
                After::Inline { len, words } => {
                    used += self.run_inline(conn, &words, len, &mut reply)
                }
                After::Broken(error) => {
                    Call::new(self, conn)
                        .refuse(format!("ERR Protocol error: {error}").as_bytes(), &mut reply);
                    conn.state = State::Closing;
                }
            }
        }
        self.send(conn, &mut reply.output);
        self.reply = reply;
        used
    }

    #[inline(never)]
    fn parse_and_run(
        &mut self,
        conn: &mut Connection,
        input: &[u8],
        reply: &mut Reply,
    ) -> (usize, After) {
        let long_args = conn.input.long_args.take();
        let mut agenda = Agenda::new(self.spare_args.pop().unwrap_or_default());
        let parser = take(&mut conn.input.parser);
        let batch = self.parse_batch(conn, parser, input, &mut agenda);
        if let (Some(long), Some(first)) = (&long_args, agenda.requests.first_mut()) {
            long.whole.iter().for_each(|(index, bytes)| agenda.args[*index] = bytes);
            first.long_bytes = long.bytes();
            self.db.offer(long.whole.iter().map(|(_, bytes)| bytes.clone()));
            // A long key was hashed as the empty argument that stood in for it.
            agenda.lookahead = Default::default();
        }
        let (ran, after) = self.run_batch(conn, &mut agenda, batch, reply);
        self.spare_args.push(agenda.take_args());
        drop(agenda);
        if let Some(long) = &long_args {
            self.db.offer(std::iter::empty());
            conn.input.stores_long_args = long.were_stored();
            conn.input.long_args = long_args.filter(|_| ran == 0);
        }
        (ran, after)
    }

    /// Returns how much input was run, and what follows that.
    #[inline(always)]
    fn run_batch(
        &mut self,
        conn: &mut Connection,
        agenda: &mut Agenda<'_>,
        Batch { requests, after }: Batch,
        reply: &mut Reply,
    ) -> (usize, After) {
        self.db.set_touching(conn.touches);
        let (used, all_ran) = self.run_each(conn, agenda, requests, reply);
        self.db.end_group();
        self.db.forget_key();
        (used, if all_ran { after } else { After::More })
    }

    #[inline(never)]
    fn run_each(
        &mut self,
        conn: &mut Connection,
        Agenda { args, requests, lookahead }: &mut Agenda<'_>,
        batch: Range<usize>,
        reply: &mut Reply,
    ) -> (usize, bool) {
        self.last_tick = self.shared.ticker.now();
        let mut used = 0;
        for request in &requests[batch] {
            let args = &args[request.args.clone()];
            lookahead.keep_ahead(&mut self.db, request.keys.end);
            match request.route.and_then(|route| route.sole_key(args)) {
                Some(key) => lookahead.introduce(&mut self.db, request.keys.start, key),
                None => request.keys.clone().for_each(|index| lookahead.draw_near(index)),
            }
            conn.totals.last_command = request.route.map(|route| route.id);
            let (mut call, replied) = (Call::new(self, conn), reply.output.len());
            if call.dispatch(request.route, args, reply) == Flow::Again {
                return (used, false);
            }
            let reply_len = reply.output.len().saturating_sub(replied);
            call.observe_sizes(
                request.route,
                args,
                request.end - used + request.long_bytes,
                reply_len,
            );
            used = request.end;
            if reply.output.len() >= SEND_BYTES {
                self.db.end_group();
                self.send(conn, &mut reply.output);
                self.hold_if_backlogged(conn);
            }
            if !conn.is_ready() {
                return (used, false);
            }
        }
        (used, true)
    }

    #[inline(never)]
    fn run_inline(
        &mut self,
        conn: &mut Connection,
        words: &[Vec<u8>],
        len: usize,
        reply: &mut Reply,
    ) -> usize {
        let args = Vec::from_iter(words.iter().map(Vec::as_slice));
        if args.first().is_some_and(|name| identity::is_http(name)) {
            tracing::warn!("Closing client addr={}: it speaks HTTP", conn.client.peer);
            self.kill(conn);
            return len;
        }
        let mut agenda = Agenda::new(Vec::new());
        let route = self.shared.routes.find(&args).map(|id| self.shared.routes.get(id));
        agenda.requests.push(Request {
            route,
            args: 0..args.len(),
            keys: 0..0,
            end: len,
            long_bytes: 0,
        });
        agenda.args = args;
        self.run_batch(conn, &mut agenda, Batch { requests: 0..1, after: After::More }, reply).0
    }
}
