//! Requests that have been parsed and are about to run, from one connection or from several.
//! Knowing them early lets their memory be loaded meanwhile, which is most of larder's speed.

use std::ops::Range;

use arrayvec::ArrayVec;
use keyspace::Lookahead;
use resp::{Limits, Parsed, ProtocolError, RequestParser};

use super::Worker;
use crate::connection::{Connection, Modes};
use crate::dispatch::{Locking, Route};
use crate::status::Totals;

const MAX_REQUESTS: usize = 256;
const MAX_ARGS: usize = 2048;
/// A connection whose requests and replies average more than this for a key deals in longer values.
const LONG_EXCHANGE: u64 = 110;

pub(super) struct Agenda<'a> {
    pub args: Vec<&'a [u8]>,
    pub requests: ArrayVec<Request, MAX_REQUESTS>,
    pub lookahead: Lookahead<'a>,
}

pub(super) struct Request {
    /// Nothing if the name is unknown.
    pub route: Option<&'static Route>,
    pub args: Range<usize>,
    /// Among those of the lookahead.
    pub keys: Range<usize>,
    /// Where it ends in its batch's input.
    pub end: usize,
    /// The size of its arguments that are not in the input.
    pub long_bytes: usize,
}

/// One connection's requests on an agenda.
pub(super) struct Batch {
    pub requests: Range<usize>,
    pub after: After,
}

/// What follows a batch in the input.
pub(super) enum After {
    More,
    Incomplete(RequestParser),
    Inline { len: usize, words: Vec<Vec<u8>> },
    Broken(ProtocolError),
}

impl Agenda<'_> {
    /// `args` is an empty list, given for its allocation.
    #[inline(always)]
    pub fn new(args: Vec<&'static [u8]>) -> Self {
        Self { args, requests: ArrayVec::new(), lookahead: Lookahead::default() }
    }

    /// Gives the list back.
    #[inline(always)]
    pub fn take_args(&mut self) -> Vec<&'static [u8]> {
        self.args.clear();
        std::mem::take(&mut self.args).into_iter().map(|_| &[][..]).collect()
    }

    /// Whether another connection's pipeline might not fit.
    #[inline(always)]
    pub fn is_half_full(&self) -> bool {
        self.requests.len().max(self.lookahead.pushed()) >= MAX_REQUESTS / 2
            || self.args.len() >= MAX_ARGS / 2
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.requests.is_full() || self.lookahead.is_full() || self.args.len() >= MAX_ARGS
    }
}

impl Worker {
    #[inline(always)]
    pub(super) fn limits(&self, conn: &Connection) -> Limits {
        let authenticated = !conn.modes.contains(Modes::STRANGER);
        Limits { max_bulk_len: self.db.config().proto_max_bulk_len, authenticated }
    }

    /// Adds the requests at the start of `input`, which `parser` may have met before.
    #[inline(never)]
    pub(super) fn parse_batch<'a>(
        &self,
        conn: &Connection,
        mut parser: RequestParser,
        input: &'a [u8],
        agenda: &mut Agenda<'a>,
    ) -> Batch {
        let (limits, routes) = (self.limits(conn), &self.shared.routes);
        let Totals { input_bytes, output_bytes, commands, .. } = conn.totals;
        let exchange_bytes = (input_bytes + output_bytes) / commands.max(1);
        let (first, mut end) = (agenda.requests.len(), 0);
        let after = loop {
            if agenda.is_full() {
                break After::More;
            }
            let Agenda { args, requests, lookahead } = agenda;
            let (args_start, keys_start) = (args.len(), lookahead.pushed());
            match parser.parse(&input[end..], limits, args) {
                Ok(Parsed::Array { len }) => end += len,
                Ok(Parsed::Incomplete) => break After::Incomplete(parser),
                Ok(Parsed::Inline { len, words }) => break After::Inline { len, words },
                Err(error) => break After::Broken(error),
            }
            let own = &args[args_start..];
            let route = self.recent_names.find(routes, input, own);
            if let Some(route) = route {
                let long_values = exchange_bytes > LONG_EXCHANGE
                    && (route.locking != Locking::Keys
                        || exchange_bytes > LONG_EXCHANGE * (own.len() as u64 * 2 / 3));
                route.hints(
                    own,
                    long_values,
                    #[inline(always)]
                    |hint| lookahead.push(&self.db, conn.database, hint),
                );
            }
            let (args, keys) = (args_start..args.len(), keys_start..lookahead.pushed());
            requests.push(Request { route, args, keys, end, long_bytes: 0 });
            // A stranger's next request may be the login that lifts the limits.
            if !limits.authenticated {
                break After::More;
            }
        };
        Batch { requests: first..agenda.requests.len(), after }
    }
}
