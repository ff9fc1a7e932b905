//! Hands each key and command to a visitor, and finds the first flaw.

use std::cell::Cell;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use collections::Entry;
use config::Config;
use health::show;
use rdb::{Problem, Record};
use storage::OnFile;

const READ_BYTES: usize = 256 << 10;
/// What is read ahead of a record, or batched with it, and so is not held against its limit.
const SLACK_BYTES: u64 = 1 << 20;

pub trait Visitor {
    fn rdb_header(&mut self, _version: u16) {}

    fn field(&mut self, _name: &[u8], _value: &[u8]) {}

    fn function(&mut self, _source: &[u8]) -> Result<()> {
        Ok(())
    }

    fn key(&mut self, _database: u32, _entry: &Entry) -> Result<()> {
        Ok(())
    }

    /// A module's record, which can only be measured.
    fn foreign(&mut self, _why: &Problem, _bytes: u64) {}

    fn command(&mut self, _command: &Logged) -> Result<()> {
        Ok(())
    }
}

/// Looks at nothing.
impl Visitor for () {}

/// A command in an AOF.
pub struct Logged<'a> {
    pub database: u32,
    /// Never empty.
    pub args: &'a [&'a [u8]],
    pub first_key: Option<&'a [u8]>,
    /// In the file.
    pub bytes: u64,
}

pub struct Flaw {
    pub path: PathBuf,
    /// All before this is whole.
    pub offset: u64,
    pub fault: Fault,
}

pub enum Fault {
    /// The last write was cut short.
    Torn,
    Damaged(String),
    /// Redis may well load it.
    Unsupported(String),
}

impl fmt::Display for Flaw {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (path, offset) = (self.path.display(), self.offset);
        match &self.fault {
            Fault::Torn => write!(
                formatter,
                "{path} is torn: the write at offset {offset} was cut short. \
                 `--repair COPY` makes a copy without it."
            ),
            Fault::Damaged(why) => {
                write!(formatter, "{path} is damaged at offset {offset}: {why}.")
            }
            Fault::Unsupported(why) => {
                write!(formatter, "larder cannot load {path} at offset {offset}: {why}.")
            }
        }
    }
}

type Found = Option<(u64, Fault)>;

pub fn all(
    paths: &[PathBuf],
    record_limit: u64,
    visitor: &mut dyn Visitor,
) -> Result<Option<Flaw>> {
    let sizes = paths.iter().map(|path| Ok(fs::metadata(path).on("open", path)?.len()));
    let sizes = sizes.collect::<Result<Vec<u64>>>()?;
    let bar = admin::console::progress_in_bytes(sizes.iter().sum());
    let mut first_unknown = None;
    for (index, path) in paths.iter().enumerate() {
        let allowance = Cell::new(record_limit + SLACK_BYTES);
        let file = bar.wrap_read(File::open(path).on("open", path)?);
        let mut input = BufReader::with_capacity(READ_BYTES, Rationed(file, &allowance));
        let mut scan = Scan::new(path, record_limit, &allowance, &mut *visitor);
        let found = scan.file(&mut input)?;
        let flaw = |(offset, fault)| Flaw { path: path.clone(), offset, fault };
        first_unknown = first_unknown.or(scan.first_unknown.map(flaw));
        match found {
            None => {}
            Some((offset, Fault::Torn)) if sizes[index + 1..].iter().any(|size| *size > 0) => {
                let why = "it ends within a command or a transaction, and later files follow";
                return Ok(Some(flaw((offset, Fault::Damaged(why.into())))));
            }
            Some(found) => return Ok(Some(flaw(found))),
        }
    }
    Ok(first_unknown)
}

/// Fails once it has read its allowance. A damaged length would otherwise draw the whole rest of
/// the file into memory.
struct Rationed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(input, allowance) = self;
        if allowance.get() == 0 {
            return Err(io::Error::other("a record is damaged, or is larger than --record-limit"));
        }
        let len = input.take(allowance.get()).read(buffer)?;
        allowance.set(allowance.get() - len as u64);
        Ok(len)
    }
}

/// The reading of one file.
struct Scan<'a> {
    path: &'a Path,
    record_limit: u64,
    allowance: &'a Cell<u64>,
    visitor: &'a mut dyn Visitor,
    /// Where the next record starts.
    offset: u64,
    database: u32,
    /// Where the open transaction starts.
    transaction: Option<u64>,
    /// A command or a module that larder lacks does not hinder the reading of the rest.
    first_unknown: Found,
}

impl<'a> Scan<'a> {
    fn new(
        path: &'a Path,
        record_limit: u64,
        allowance: &'a Cell<u64>,
        visitor: &'a mut dyn Visitor,
    ) -> Self {
        let (transaction, first_unknown) = (None, None);
        Self {
            path,
            record_limit,
            allowance,
            visitor,
            offset: 0,
            database: 0,
            transaction,
            first_unknown,
        }
    }

    /// Commands may follow an RDB, as in the AOFs of Redis 4 to 6.
    fn file(&mut self, input: &mut impl BufRead) -> Result<Found> {
        let start = input.fill_buf().on("read", self.path)?;
        let is_named_rdb = self.path.extension().is_some_and(|extension| extension == "rdb");
        if rdb::is_rdb(start) || is_named_rdb {
            if let Err(error) = self.rdb(input)? {
                return self.explain(error).map(Some);
            }
        } else if !matches!(start.first(), None | Some(b'*' | b'#' | 0)) {
            bail!("{} is neither an RDB file nor an AOF", self.path.display());
        }
        self.log(input)
    }

    fn rdb(&mut self, input: &mut impl BufRead) -> Result<Result<(), rdb::Error>> {
        match self.records(input) {
            Ok(()) => Ok(Ok(())),
            Err(error) => error.downcast().map(Err),
        }
    }

    fn records(&mut self, input: &mut impl BufRead) -> Result<()> {
        let (config, mut reader) = (Config::default(), rdb::Reader::new(input, true)?.tolerant());
        self.visitor.rdb_header(reader.version().number());
        while let Some(batch) = reader.next_batch()? {
            for record in batch.records(&config) {
                match record? {
                    Record::Key { database, entry, .. } => self.visitor.key(database, &entry)?,
                    Record::Aux { name, value } => self.visitor.field(&name, &value),
                    Record::Function(source) => self.visitor.function(&source)?,
                }
            }
            if let Some((error, len)) = batch.passed_over {
                self.visitor.foreign(&error.problem, len as u64);
                if self.first_unknown.is_none() {
                    self.first_unknown = Some(self.explain(error)?);
                }
            }
            self.allowance.set(self.record_limit + SLACK_BYTES);
        }
        self.offset = reader.offset();
        Ok(())
    }

    fn explain(&self, rdb::Error { offset, key, problem }: rdb::Error) -> Result<(u64, Fault)> {
        let place = key.map(|key| format!(" (key {})", show::key(&key))).unwrap_or_default();
        let fault = match problem {
            Problem::Io(error) => {
                bail!("cannot read {} at offset {offset}{place}: {error}", self.path.display())
            }
            Problem::Unsupported(_) | Problem::Version(_) => {
                Fault::Unsupported(format!("{problem}{place}"))
            }
            Problem::Damaged(why) => Fault::Damaged(format!("{why}{place}")),
            _ => Fault::Damaged(format!("{problem}{place}")),
        };
        Ok((offset, fault))
    }

    fn log(&mut self, input: &mut impl Read) -> Result<Found> {
        let mut buffer = Vec::new();
        loop {
            let room = self.record_limit.saturating_sub(buffer.len() as u64);
            // Reading as much again as is waiting keeps a huge command linear.
            let wanted = (buffer.len() as u64).min(room).max(READ_BYTES as u64);
            self.allowance.set(if room > 0 { room + SLACK_BYTES } else { 0 });
            match input.take(wanted).read_to_end(&mut buffer) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) => {
                    bail!("cannot read {} at offset {}: {error}", self.path.display(), self.offset)
                }
            }
            // A power cut can leave zeros where the last writes should be.
            let end = buffer.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
            let start = self.offset;
            if let Err(why) = self.commands(&buffer[..end])? {
                return Ok(Some((self.offset, Fault::Damaged(why))));
            }
            buffer.drain(..(self.offset - start) as usize);
        }
        Ok(if buffer.is_empty() && self.transaction.is_none() {
            None
        } else if storage::is_torn(&buffer) {
            Some((self.transaction.unwrap_or(self.offset), Fault::Torn))
        } else {
            Some((self.offset, Fault::Damaged("a length runs past the end of the file".into())))
        })
    }

    /// Visits the whole commands at the start of `log`. The inner error is damage at `self.offset`.
    fn commands(&mut self, mut log: &[u8]) -> Result<Result<(), String>> {
        let mut args = Vec::new();
        loop {
            args.clear();
            let len = match storage::log_record(log, &mut args) {
                Ok(Some(len)) => len,
                end => return Ok(end.map(drop)),
            };
            rdb::wrapped::unwrap(&mut args, 0);
            if !args.is_empty() {
                let first_key = match self.check(&args) {
                    Ok(index) => index.map(|index| args[index]),
                    Err(why) => return Ok(Err(why)),
                };
                let (database, bytes) = (self.database, len as u64);
                self.visitor.command(&Logged { database, args: &args, first_key, bytes })?;
            }
            log = &log[len..];
            self.offset += len as u64;
        }
    }

    /// Follows SELECT and transactions, and finds the command's first key.
    fn check(&mut self, args: &[&[u8]]) -> Result<Option<usize>, String> {
        let Some(id) = spec::resolve(args).ok().filter(|id| id.is_served()) else {
            let why = || format!("it has no command '{}'", show::key(args[0]));
            self.first_unknown.get_or_insert_with(|| (self.offset, Fault::Unsupported(why())));
            return Ok(None);
        };
        let command = id.command();
        if !command.accepts(args.len()) {
            return Err(format!("'{}' has the wrong number of arguments", command.name));
        }
        match (command.name, self.transaction) {
            ("multi", None) => self.transaction = Some(self.offset),
            ("exec", Some(_)) => self.transaction = None,
            ("multi" | "exec", _) => return Err("MULTI and EXEC do not pair up".into()),
            ("select", _) => {
                let number = resp::parse_u64(args[1]).and_then(|number| number.try_into().ok());
                self.database = number.ok_or("SELECT names no database")?;
            }
            _ => {}
        }
        let mut first = None;
        command.for_each_key(args, |index, _| _ = first.get_or_insert(index));
        Ok(first)
    }
}
