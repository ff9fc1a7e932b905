//! JSON Lines files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chrono::DateTime;

use crate::change::now_ms;

/// The path itself if it names a file, or else this hour's file in that folder.
pub fn current(path: &Path) -> PathBuf {
    if path.extension().is_some_and(|extension| extension == "jsonl") {
        return path.into();
    }
    let now = DateTime::from_timestamp_millis(now_ms() as i64).unwrap_or_default();
    path.join(format!("{}.jsonl", now.format("%Y-%m-%dT%H")))
}

/// Returns once the lines are on disk.
pub async fn append(path: PathBuf, lines: Vec<u8>) -> Result<()> {
    let write = move || {
        append_now(&path, &lines).with_context(|| format!("cannot write {}", path.display()))
    };
    tokio::task::spawn_blocking(write).await?
}

fn append_now(path: &Path, lines: &[u8]) -> io::Result<()> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    let is_new = cut_torn_line(&file)? == 0;
    file.write_all(lines)?;
    file.sync_data()?;
    if is_new { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Removes what a crash left of a last line, which is delivered again. Returns the new length.
fn cut_torn_line(file: &File) -> io::Result<u64> {
    let len = file.metadata()?.len();
    let (mut end, mut block) = (len, [0; 4096]);
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        let line_end = block.iter().rposition(|&byte| byte == b'\n');
        end = start + line_end.map_or(0, |index| index as u64 + 1);
        if line_end.is_some() {
            break;
        }
    }
    if end < len {
        file.set_len(end)?;
    }
    Ok(end)
}
