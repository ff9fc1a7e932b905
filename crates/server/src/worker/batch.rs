//! Runs a connection's requests in batches: parse a few, load the memory that they will
//! need, and then run them in order. Their cache misses overlap, which is most of larder's speed.

use std::mem::take;

use keyspace::{Db, Lookahead};
use resp::{Limits, Parsed, ProtocolError, Reply, RequestParser};
use smallvec::SmallVec;
use spec::CommandId;

use super::{LongArgs, Worker};
use crate::connection::{Connection, Modes, State};
use crate::dispatch::{Call, Flow};
use crate::status::Totals;

const BATCH: usize = Db::MAX_HINTS;
/// A batch ends once it has this many arguments.
const MAX_ARGS: usize = 512;
/// A connection whose requests and replies average more than this deals in longer values.
const LONG_EXCHANGE: u64 = 110;
/// After this much input, the other connections get a turn.
const TURN_BYTES: usize = 256 * 1024;
/// Replies are handed to the event loop at this size, and the backlog is checked.
const SEND_BYTES: usize = 256 * 1024;
/// An input buffer up to this size is kept for the next connection that needs one.
const SPARE_BYTES: usize = 4 << 20;

struct Request {
    /// Nothing if the name is unknown.
    id: Option<CommandId>,
    /// Where its arguments end among the batch's, and where it ends in the input.
    args_end: usize,
    end: usize,
    /// The size of its arguments that are not in the input.
    long_bytes: usize,
}

/// What follows a batch in the input.
enum After {
    More,
    Incomplete,
    Inline { len: usize, words: Vec<Vec<u8>> },
    Broken(ProtocolError),
}

impl Worker {
    #[inline]
    pub(super) fn receive(&mut self, conn: &mut Connection, data: &[u8]) {
        if conn.modes.contains(Modes::TLS_UNGREETED) {
            self.greet_over_tls(conn);
        }
        conn.totals.reads += 1;
        conn.totals.input_bytes += data.len() as u64;
        self.stats.reads.add(1);
        self.stats.input_bytes.add(data.len() as u64);
        if conn.is_ready() && conn.input.bytes.is_empty() {
            let used = self.run_requests(conn, data);
            let is_kept = used == data.len() || self.set_long_arg_apart(conn, &data[used..]);
            self.keep_input(conn, if is_kept { &[] } else { &data[used..] });
        } else {
            let data = conn.input.long_args.as_mut().map_or(data, |long| long.gather(data));
            self.keep_input(conn, data);
            if conn.is_ready() {
                self.resume(conn);
            }
        }
    }

    /// Makes the connection ready, and runs the requests that it has waiting.
    pub fn resume(&mut self, conn: &mut Connection) {
        conn.state = State::Ready;
        let mut bytes = take(&mut conn.input.bytes);
        let start = take(&mut conn.input.start);
        let start = start + self.run_requests(conn, &bytes[start..]);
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
        long.begin(bulk);
        long.gather(&request[bulk.value_at..]);
        true
    }

    #[inline(always)]
    fn limits(&self, conn: &Connection) -> Limits {
        let authenticated = !conn.modes.contains(Modes::STRANGER);
        Limits { max_bulk_len: self.db.config().proto_max_bulk_len, authenticated }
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
    fn run_requests(&mut self, conn: &mut Connection, input: &[u8]) -> usize {
        let mut reply = take(&mut self.reply);
        reply.protocol = conn.protocol;
        let hard_limit = self.output_limit(conn).hard;
        reply.limit = if hard_limit == 0 {
            Reply::DEFAULT_LIMIT
        } else {
            hard_limit.max(Reply::DEFAULT_LIMIT)
        };
        let long_args = conn.input.long_args.take();
        let mut args = recycle(take(&mut self.spare_args));
        let mut used = 0;
        self.hold_if_backlogged(conn);
        while conn.is_ready() && used < input.len() {
            if used >= TURN_BYTES {
                self.queue(conn);
                break;
            }
            self.db.refresh();
            conn.totals.active_at = self.db.now();
            conn.totals.batches += 1;
            let mut requests = SmallVec::new();
            let (mut parser, rest) = (take(&mut conn.input.parser), &input[used..]);
            self.db.select(conn.database);
            let after = self.parse_batch(conn, &mut parser, rest, &mut args, &mut requests);
            if let Some(long) = long_args.as_ref().filter(|_| used == 0 && !requests.is_empty()) {
                long.whole.iter().for_each(|(index, bytes)| args[*index] = bytes);
                requests[0].long_bytes = long.bytes();
                self.db.offer(long.whole.iter().map(|(_, bytes)| bytes.clone()));
            }
            let (ran, all_ran) = self.run_batch(conn, &args, &requests, &mut reply);
            args.clear();
            used += ran;
            match after {
                _ if !all_ran => {}
                After::More => {}
                After::Incomplete => {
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
        (self.reply, self.spare_args) = (reply, recycle(args));
        if long_args.is_some() {
            self.db.offer(std::iter::empty());
            conn.input.long_args = long_args.filter(|_| used == 0);
        }
        used
    }

    #[inline(never)]
    fn parse_batch<'a>(
        &mut self,
        conn: &Connection,
        parser: &mut RequestParser,
        input: &'a [u8],
        args: &mut Vec<&'a [u8]>,
        requests: &mut SmallVec<[Request; BATCH]>,
    ) -> After {
        let (limits, routes) = (self.limits(conn), &self.shared.routes);
        // A stranger's next request may be the login that lifts the limits.
        let batch = if limits.authenticated { BATCH } else { 1 };
        let Totals { input_bytes, output_bytes, commands, .. } = conn.totals;
        let long_values = input_bytes + output_bytes > LONG_EXCHANGE * commands;
        let (mut lookahead, mut end) = (Lookahead::new(long_values), 0);
        let after = loop {
            if requests.len() == batch || lookahead.is_full() || args.len() >= MAX_ARGS {
                break After::More;
            }
            let args_start = args.len();
            match parser.parse(&input[end..], limits, args) {
                Ok(Parsed::Array { len }) => end += len,
                Ok(Parsed::Incomplete) => break After::Incomplete,
                Ok(Parsed::Inline { len, words }) => break After::Inline { len, words },
                Err(error) => break After::Broken(error),
            }
            let own = &args[args_start..];
            let id = self.recent_names.find(routes, input, own);
            // A lone small request has nothing to overlap its cache misses with.
            if let Some(id) = id.filter(|_| end < input.len() || args.len() > 3) {
                routes[id].hints(
                    own,
                    #[inline(always)]
                    |hint| lookahead.push(&self.db, hint),
                );
            }
            requests.push(Request { id, args_end: args.len(), end, long_bytes: 0 });
        };
        lookahead.load(&mut self.db);
        after
    }

    /// Returns how much input was run, and whether that was all and the connection can go on.
    #[inline(never)]
    fn run_batch(
        &mut self,
        conn: &mut Connection,
        args: &[&[u8]],
        requests: &[Request],
        reply: &mut Reply,
    ) -> (usize, bool) {
        self.db.set_touching(conn.touches);
        self.last_tick = self.shared.ticker.now();
        let (mut args_start, mut used) = (0, 0);
        for request in requests {
            let args = &args[args_start..request.args_end];
            conn.totals.last_command = request.id;
            let (mut call, replied) = (Call::new(self, conn), reply.output.len());
            if call.dispatch(request.id, args, reply) == Flow::Again {
                return (used, false);
            }
            let reply_len = reply.output.len().saturating_sub(replied);
            call.observe_sizes(
                request.id,
                args,
                request.end - used + request.long_bytes,
                reply_len,
            );
            (args_start, used) = (request.args_end, request.end);
            if reply.output.len() >= SEND_BYTES {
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
        // A web page can make a browser send HTTP here, with commands in its body.
        if args.first().is_some_and(|name| {
            name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:")
        }) {
            tracing::warn!("Closing client addr={}: it speaks HTTP", conn.client.peer);
            self.kill(conn);
            return len;
        }
        let request = Request {
            id: self.shared.routes.find(&args),
            args_end: args.len(),
            end: len,
            long_bytes: 0,
        };
        self.run_batch(conn, &args, &[request], reply).0
    }
}

/// Keeps a list's allocation for slices of another lifetime.
#[inline]
fn recycle<'a>(mut args: Vec<&[u8]>) -> Vec<&'a [u8]> {
    args.clear();
    args.into_iter().map(|_| &[][..]).collect()
}
