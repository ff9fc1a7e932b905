//! Rows that outgrow memory, in a file with no name, so that even a crash leaves nothing behind.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::{Context, Doc, Document, Error, Meta, Result, Row, Rows, code, doc, fail};

const BUFFER_BYTES: usize = 64 << 10;

/// A row and its key.
pub(crate) type Entry = (Vec<u8>, Row);

pub(super) fn memory(entry: &Entry) -> usize {
    size_of::<Entry>() + entry.0.len() + entry.1.document.bytes().len()
}

#[derive(Default)]
pub(super) struct Spill(Option<Arc<File>>);

/// Entries that were written together.
#[derive(Clone)]
pub(super) struct Run {
    file: Arc<File>,
    offset: u64,
    count: usize,
}

fn failed(error: io::Error) -> Error {
    Error::new(code::FILE_STREAM_FAILED, format!("A query's temporary file failed: {error}"))
}

impl Context {
    /// Where to put what exceeds the memory limit, if the command allows that at all.
    pub(crate) fn spill_dir(&self) -> Result<&std::path::Path> {
        match &self.spill_dir {
            Some(dir) => Ok(dir),
            None => fail!(
                code::QUERY_EXCEEDED_MEMORY_LIMIT_NO_DISK_USE_ALLOWED,
                "Exceeded memory limit of {} bytes, but did not opt in to external sorting. Pass allowDiskUse:true to opt in.",
                self.memory_limit
            ),
        }
    }
}

impl Spill {
    pub fn write(
        &mut self,
        entries: impl Iterator<Item = Entry>,
        context: &Context,
    ) -> Result<Run> {
        let dir = context.spill_dir()?;
        let file = match &self.0 {
            Some(file) => file,
            None => {
                let file = std::fs::create_dir_all(dir).and_then(|()| tempfile::tempfile_in(dir));
                self.0.insert(Arc::new(file.map_err(failed)?))
            }
        };
        write_run(file, entries).map_err(failed)
    }
}

fn write_run(file: &Arc<File>, entries: impl Iterator<Item = Entry>) -> io::Result<Run> {
    let mut run = Run { file: file.clone(), offset: (&**file).stream_position()?, count: 0 };
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, &**file);
    for (key, Row { document, meta }) in entries {
        let meta = doc! { "s": meta.text_score, "d": meta.distance, "l": meta.location.as_deref() };
        for piece in [&key, document.bytes(), meta.bytes()] {
            out.write_all(&(piece.len() as u32).to_le_bytes())?;
            out.write_all(piece)?;
        }
        run.count += 1;
    }
    out.flush().map(|()| run)
}

impl Run {
    pub fn read(&self) -> impl Iterator<Item = Result<Entry>> + Send + use<> {
        let mut input = BufReader::with_capacity(BUFFER_BYTES, self.clone());
        let mut piece = move || {
            let mut length = [0; 4];
            input.read_exact(&mut length).map_err(failed)?;
            let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
            input.read_exact(&mut bytes).map(|()| bytes).map_err(failed)
        };
        (0..self.count).map(move |_| {
            let (key, document, meta) = (piece()?, Document::trusted(piece()?), piece()?);
            let meta = Doc::trusted(&meta);
            let location = meta.get("l").present().map(|location| Box::new(location.to_owned()));
            let meta = Meta {
                text_score: meta.get("s").as_f64(),
                distance: meta.get("d").as_f64(),
                location,
            };
            Ok((key, Row { document, meta }))
        })
    }
}

impl Read for Run {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// Rows that can be read any number of times.
pub(crate) struct Spool {
    runs: Vec<Run>,
    rest: Arc<[Entry]>,
}

impl Spool {
    pub fn fill(rows: Rows, context: &Context) -> Result<Spool> {
        let (mut spill, mut runs, mut rest, mut bytes) =
            (Spill::default(), Vec::new(), Vec::new(), 0);
        for row in rows {
            let entry = (Vec::new(), row?);
            bytes += memory(&entry);
            rest.push(entry);
            if bytes > context.memory_limit {
                runs.push(spill.write(rest.drain(..), context)?);
                bytes = 0;
            }
        }
        Ok(Spool { runs, rest: rest.into() })
    }

    pub fn rows(&self) -> Rows {
        let spilled =
            self.runs.clone().into_iter().flat_map(|run| run.read()).map(|entry| Ok(entry?.1));
        let rest = self.rest.clone();
        Box::new(spilled.chain((0..rest.len()).map(move |index| Ok(rest[index].1.clone()))))
    }
}
