//! LCS: the longest common subsequence of two strings.

use collections::Str;
use keyspace::Db;
use resp::{Replied, Reply};

use crate::{Args, CommandError, Outcome};

const NOT_STRINGS: CommandError =
    CommandError::fixed("ERR The specified keys must contain string values");
const LEN_WITH_IDX: CommandError =
    CommandError::fixed("ERR If you want both the length and indexes, please just use IDX.");
const TOO_LARGE: CommandError = CommandError::fixed(
    "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
);

#[derive(Default)]
struct Options {
    len: bool,
    indexes: bool,
    min_match_len: usize,
    with_match_len: bool,
}

pub fn lcs(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let [first, second] = [args.bytes()?, args.bytes()?].map(|key| {
        db.string(key).map(|value| value.map_or(&[][..], Str::bytes)).or(Err(NOT_STRINGS))
    });
    let (first, second) = (first?, second?);
    let options = parse_options(args)?;
    // Redis's limit is on a table of four-byte cells. Here it bounds the time.
    let cells = (first.len() + 1).saturating_mul(second.len() + 1);
    if cells.saturating_mul(4) > db.config().proto_max_bulk_len {
        return Err(TOO_LARGE);
    }

    let runs = common_runs(first, second);
    Ok(if options.indexes {
        write_indexes(&runs, &options, reply)
    } else if options.len {
        reply.count(total_len(&runs))
    } else {
        let pieces = runs.iter().rev().map(|run| &first[run.starts[0]..][..run.len]);
        reply.bulk(pieces.collect::<Vec<_>>().concat())
    })
}

fn parse_options(mut args: Args) -> Result<Options, CommandError> {
    let mut options = Options::default();
    while let Some(word) = args.keyword() {
        match &*word {
            b"LEN" => options.len = true,
            b"IDX" => options.indexes = true,
            b"WITHMATCHLEN" => options.with_match_len = true,
            b"MINMATCHLEN" => options.min_match_len = args.parse::<i64>()?.max(0) as usize,
            _ => return Err(CommandError::SYNTAX),
        }
    }
    if options.len && options.indexes { Err(LEN_WITH_IDX) } else { Ok(options) }
}

fn write_indexes(runs: &[Run], options: &Options, reply: &mut Reply) -> Replied {
    let shown = runs.iter().filter(|run| run.len >= options.min_match_len);
    reply.map(2);
    reply.bulk("matches");
    reply.array(shown.clone().count());
    for run in shown {
        reply.array(2 + usize::from(options.with_match_len));
        for start in run.starts {
            reply.array(2);
            reply.count(start);
            reply.count(start + run.len - 1);
        }
        if options.with_match_len {
            reply.count(run.len);
        }
    }
    reply.bulk("len");
    reply.count(total_len(runs))
}

/// Bytes of the subsequence that are adjacent in both strings.
struct Run {
    starts: [usize; 2],
    len: usize,
}

fn total_len(runs: &[Run]) -> usize {
    runs.iter().map(|run| run.len).sum()
}

/// The subsequence from its end to its start. Among several, it is the one that Redis picks.
fn common_runs(first: &[u8], second: &[u8]) -> Vec<Run> {
    let words = second.len().div_ceil(64);
    let table = flat_steps(first, second, words);
    let mut runs = Vec::<Run>::new();
    let (mut rows, mut columns) = (first.len(), second.len());
    while let (Some(row), Some(column)) = (rows.checked_sub(1), columns.checked_sub(1)) {
        if first[row] == second[column] {
            match runs.last_mut().filter(|run| run.starts == [rows, columns]) {
                Some(run) => *run = Run { starts: [row, column], len: run.len + 1 },
                None => runs.push(Run { starts: [row, column], len: 1 }),
            }
            (rows, columns) = (row, column);
        } else if table[rows * words + column / 64] >> (column % 64) & 1 == 1 {
            columns = column;
        } else {
            rows = row;
        }
    }
    runs
}

/// The textbook table of lengths, with a row for each prefix of `first`. Along a row the length
/// rises by one or not at all, so a cell is one bit, set where it does not rise. A row then follows
/// from the one above by one long addition (Crochemore and others, 2001).
fn flat_steps(first: &[u8], second: &[u8], words: usize) -> Vec<u64> {
    // A row of bits for each byte of `first`, marking where `second` has it. Row 0 takes the rest.
    let (mut rows, mut row_count) = ([0u16; 256], 1);
    for &byte in first {
        if rows[usize::from(byte)] == 0 {
            (rows[usize::from(byte)], row_count) = (row_count, row_count + 1);
        }
    }
    let row_of = |byte: u8| usize::from(rows[usize::from(byte)]) * words;
    let mut places = vec![0u64; usize::from(row_count) * words];
    for (at, &byte) in second.iter().enumerate() {
        places[row_of(byte) + at / 64] |= 1 << (at % 64);
    }
    let mut table = Vec::with_capacity((first.len() + 1) * words);
    table.resize(words, u64::MAX);
    for &byte in first {
        let mut carry = false;
        for &matches in &places[row_of(byte)..][..words] {
            let above = table[table.len() - words];
            let sum;
            (sum, carry) = above.carrying_add(above & matches, carry);
            table.push(sum | above & !matches);
        }
    }
    table
}
