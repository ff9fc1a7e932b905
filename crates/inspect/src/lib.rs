//! `larder inspect`: reads RDB and AOF files once, from start to end, a record at a time.

mod export;
mod files;
mod json;
mod scan;
mod summary;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::export::{Csv, JsonLines};
use crate::files::Files;
use crate::scan::{Fault, Flaw, Visitor};
use crate::summary::Summary;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// An RDB file, an AOF file, or an AOF's manifest or folder. It is only read
    file: PathBuf,
    /// How many keys, prefixes and commands to list
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u16).range(..=1000))]
    top: u16,
    /// Only says whether the file is sound
    #[arg(long, group = "job")]
    check: bool,
    /// Writes every key and logged command to standard output
    #[arg(long, group = "job", value_name = "FORMAT")]
    export: Option<Format>,
    /// Copies a torn AOF to this new file or folder, without its unfinished last write
    #[arg(long, group = "job", value_name = "COPY")]
    repair: Option<PathBuf>,
    /// Stops at a key or command that takes more of the file, since it is read into memory whole
    #[arg(long, value_name = "MB", default_value_t = 1024)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    record_limit: u32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// JSON Lines, with the values
    Jsonl,
    /// A table of names and sizes, safe to open in a spreadsheet
    Csv,
}

const EXAMPLES: &str = "\
Examples:
  larder inspect dump.rdb
  larder inspect dump.rdb --export csv > keys.csv
  larder inspect appendonlydir --repair repaired

Exit status: 0 if the file is sound or was repaired, 1 if it is not, 2 if it could not be read.";

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let files = Files::find(&arguments.file)?;
    let scan = |visitor: &mut dyn Visitor| {
        scan::all(&files.paths, u64::from(arguments.record_limit) << 20, visitor)
    };
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let flaw = match (arguments.export, &arguments.repair) {
        (Some(Format::Jsonl), _) => scan(&mut JsonLines(&mut out))?,
        (Some(Format::Csv), _) => {
            let mut csv = Csv::new(&mut out)?;
            let flaw = scan(&mut csv)?;
            csv.finish().map(|()| flaw)?
        }
        (None, Some(copy)) => match scan(&mut ())? {
            Some(Flaw { path, offset, fault: Fault::Torn }) => {
                let cut = files.copy_without_tail(&path, offset, copy)?;
                writeln!(out, "Wrote {}, without the last {cut} bytes.", copy.display())?;
                None
            }
            None => bail!("{} is sound, so no copy was made", arguments.file.display()),
            flaw => flaw.inspect(|_| eprintln!("No copy was made: only a torn end is repaired.")),
        },
        (None, None) => {
            let mut summary = Summary::new(arguments.top.into());
            let flaw = if arguments.check { scan(&mut ()) } else { scan(&mut summary) }?;
            if !arguments.check {
                summary.write(&mut out)?;
            }
            if flaw.is_none() {
                writeln!(out, "{} is sound.", arguments.file.display())?;
            }
            flaw
        }
    };
    out.flush()?;
    Ok(flaw.map_or(ExitCode::SUCCESS, |flaw| {
        eprintln!("{flaw}");
        ExitCode::FAILURE
    }))
}
