//! XTRIM, and the trimming options that XADD shares with it.

use collections::stream::{References, Stream, StreamId, Threshold, Trim, Trimmed};
use keyspace::{Db, Edit, Event};
use resp::Reply;
use smallvec::SmallVec;

use crate::{Args, CommandError, Outcome};

pub const XTRIM: Event = Event::stream("xtrim");

pub fn parse_references(word: &[u8]) -> Option<References> {
    match word {
        b"KEEPREF" => Some(References::Keep),
        b"DELREF" => Some(References::Delete),
        b"ACKED" => Some(References::Respect),
        _ => None,
    }
}

#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    /// Where the `~` stands among the command's arguments. The threshold follows it.
    tilde_at: Option<usize>,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// Reads the option that `word` starts, and says whether it was one of these.
    #[inline]
    pub fn read(&mut self, word: &[u8], args: &mut Args) -> Result<bool, CommandError> {
        match word {
            b"MAXLEN" | b"MINID" if !args.is_empty() => self.read_threshold(word, args)?,
            b"LIMIT" if !args.is_empty() => {
                let negative = CommandError::fixed("ERR The LIMIT argument must be >= 0.");
                self.limit = Some(usize::try_from(args.parse::<i64>()?).map_err(|_| negative)?);
            }
            _ if self.references.is_some() => return Ok(false),
            _ => {
                self.references = parse_references(word);
                return Ok(self.references.is_some());
            }
        }
        Ok(true)
    }

    fn read_threshold(&mut self, word: &[u8], args: &mut Args) -> Result<(), CommandError> {
        if self.threshold.is_some() {
            return Err(CommandError::fixed(
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
            ));
        }
        let at = args.all().len() - args.len();
        if args.len() > 1 && !args.eat("=") && args.eat("~") {
            self.tilde_at = Some(at);
        }
        self.threshold = Some(if word == b"MINID" {
            Threshold::MinId(args.parse()?)
        } else {
            let negative = CommandError::fixed("ERR The MAXLEN argument must be >= 0.");
            Threshold::MaxLen(usize::try_from(args.parse::<i64>()?).map_err(|_| negative)?)
        });
        Ok(())
    }

    /// The trim that the options ask for, if any.
    #[inline]
    pub fn finish(&self, db: &Db) -> Result<Option<Trim>, CommandError> {
        if self.threshold.is_none() && self.limit.is_some_and(|limit| limit > 0) {
            return Err(CommandError::fixed(
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
            ));
        }
        let approximate = self.tilde_at.is_some();
        let most = match self.limit {
            // A log keeps the LIMIT of a trim that it has made exact.
            _ if db.is_replaying() => usize::MAX,
            Some(_) if !approximate => {
                return Err(CommandError::fixed(
                    "ERR syntax error, LIMIT cannot be used without the special ~ option",
                ));
            }
            Some(limit @ 1..) => limit,
            None if approximate => match db.config().stream_node_max_entries {
                0 => 10_000,
                per_block => per_block.saturating_mul(100).min(1_000_000),
            },
            _ => usize::MAX,
        };
        let references = self.references.unwrap_or_default();
        Ok(self.threshold.map(|threshold| Trim { threshold, approximate, most, references }))
    }

    /// The same options, in a command that has gained an argument at this place.
    pub fn after_insertion(&self, at: usize) -> Self {
        Self { tilde_at: self.tilde_at.map(|tilde| tilde + usize::from(tilde >= at)), ..*self }
    }

    /// Logs `command` with its trim made exact, since a replica's blocks may end elsewhere.
    pub fn log(&self, edit: &mut Edit, command: &[&[u8]], stream: &Stream, trimmed: Trimmed) {
        let Some(at) = self.tilde_at else { return edit.log(command) };
        let mut len = itoa::Buffer::new();
        let min_id = trimmed.up_to.next().unwrap_or(StreamId::MAX).text();
        let mut exact = SmallVec::<[&[u8]; 16]>::from_slice(command);
        exact[at] = b"=";
        exact[at + 1] = match self.threshold {
            Some(Threshold::MinId(_)) => min_id.as_ref(),
            _ => len.format(stream.messages.len()).as_bytes(),
        };
        edit.log(&exact);
    }
}

pub fn xtrim(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let mut options = TrimOptions::default();
    while let Some(word) = args.keyword() {
        if !options.read(&word, &mut args)? {
            return Err(CommandError::SYNTAX);
        }
    }
    // Redis misses the strategy before it misses the `~`.
    if options.threshold.is_none() && options.limit == Some(0) {
        options.limit = None;
    }
    let trim = options.finish(db)?.ok_or(CommandError::fixed(
        "ERR syntax error, XTRIM must be called with a trimming strategy",
    ))?;
    let removed = super::delete::delete_from(db, key, |stream, edit| {
        let trimmed = stream.trim(trim);
        if trimmed.count > 0 {
            edit.changed(XTRIM, trimmed.count);
            options.log(edit, args.all(), stream, trimmed);
        }
        Ok(trimmed.count)
    })?;
    Ok(reply.count(removed.unwrap_or(0)))
}
