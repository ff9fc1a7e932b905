//! A line for each key and each logged command.

use std::io::{self, Write};

use anyhow::Result;
use collections::Entry;
use health::show;
use serde::Serialize;

use crate::json::{Text, ValueOf, element_count};
use crate::scan::{Logged, Visitor};

pub struct JsonLines<W>(pub W);

#[derive(Serialize)]
#[serde(untagged)]
enum Line<'a> {
    Key {
        database: u32,
        key: Text<&'a [u8]>,
        r#type: &'static str,
        bytes: usize,
        expires_at_ms: Option<i64>,
        value: ValueOf<'a>,
    },
    Command {
        database: u32,
        command: Vec<Text<&'a [u8]>>,
    },
    Library {
        library: Text<&'a [u8]>,
    },
}

impl<W: Write> JsonLines<W> {
    fn write(&mut self, line: &Line) -> Result<()> {
        serde_json::to_writer(&mut self.0, line).map_err(io::Error::from)?;
        Ok(self.0.write_all(b"\n")?)
    }
}

impl<W: Write> Visitor for JsonLines<W> {
    fn function(&mut self, source: &[u8]) -> Result<()> {
        self.write(&Line::Library { library: Text(source) })
    }

    fn key(&mut self, database: u32, entry: &Entry) -> Result<()> {
        self.write(&Line::Key {
            database,
            key: Text(entry.key()),
            r#type: entry.type_name(),
            bytes: entry.heap_bytes(),
            expires_at_ms: entry.deadline(),
            value: ValueOf(entry),
        })
    }

    fn command(&mut self, logged: &Logged) -> Result<()> {
        let command = logged.args.iter().copied().map(Text).collect();
        self.write(&Line::Command { database: logged.database, command })
    }
}

pub struct Csv<W: Write>(csv::Writer<W>);

/// The key comes first, so that its quotes also hold in a spreadsheet that splits at semicolons.
const COLUMNS: [&str; 7] =
    ["key", "database", "type", "bytes", "elements", "expires_at_ms", "command"];

impl<W: Write> Csv<W> {
    pub fn new(out: W) -> Result<Self> {
        let writer =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
        let mut csv = Self(writer);
        csv.write(COLUMNS).map(|()| csv)
    }

    fn write(&mut self, cells: [&str; COLUMNS.len()]) -> Result<()> {
        // A closed pipe must stay recognisable.
        self.0.write_record(cells).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error.into(),
            other => anyhow::anyhow!("cannot write a row: {other:?}"),
        })
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

impl<W: Write> Visitor for Csv<W> {
    fn key(&mut self, database: u32, entry: &Entry) -> Result<()> {
        let elements = element_count(entry).map(|count| count.to_string()).unwrap_or_default();
        let deadline = entry.deadline().map(|time| time.to_string()).unwrap_or_default();
        let (database, bytes) = (database.to_string(), entry.heap_bytes().to_string());
        self.write([
            &cell(entry.key()),
            &database,
            entry.type_name(),
            &bytes,
            &elements,
            &deadline,
            "",
        ])
    }

    fn command(&mut self, logged: &Logged) -> Result<()> {
        let key = cell(logged.first_key.unwrap_or_default());
        let (database, bytes) = (logged.database.to_string(), logged.bytes.to_string());
        let name = cell(logged.args[0]).replace(';', r"\x3b");
        self.write([&key, &database, "", &bytes, "", "", &name])
    }
}

/// An apostrophe keeps a spreadsheet from running what follows. One that is there already gets
/// another, so that removing the first always gives back the key.
fn cell(bytes: &[u8]) -> String {
    let text = show::whole_key(bytes);
    let start =
        text.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '\u{FEFF}');
    let is_risky = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠', '\'']);
    if is_risky { format!("'{text}") } else { text }
}
