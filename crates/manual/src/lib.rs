//! Writes the manual's references from the tables of commands and options.

mod commands;
mod options;

use std::path::{Path, PathBuf};
use std::{fs, io};

/// A page whose end is generated.
pub struct Page {
    pub path: PathBuf,
    pub on_disk: String,
    pub current: String,
}

pub fn pages() -> io::Result<[Page; 2]> {
    Ok([
        page("commands.md", commands::reference())?,
        page("configuration.md", options::reference())?,
    ])
}

const MARK: &str =
    "<!-- `cargo run -p larder-manual` writes the rest of this page from the code. -->";

fn page(name: &str, generated: String) -> io::Result<Page> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(name);
    let on_disk = fs::read_to_string(&path)?;
    let (written, _) =
        on_disk.split_once(MARK).ok_or_else(|| io::Error::other(format!("{name} lacks {MARK}")))?;
    Ok(Page { current: format!("{written}{MARK}\n{generated}"), path, on_disk })
}

fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', r"\|")).join(" | "))
    };
    let rule = format!("{}|\n", "|---".repeat(N));
    [line(heads.map(String::from)), rule].into_iter().chain(rows.map(line)).collect()
}

/// Groups in the order of their first members.
fn grouped<T>(items: impl Iterator<Item = (&'static str, T)>) -> Vec<(&'static str, Vec<T>)> {
    let mut groups: Vec<(&str, Vec<T>)> = Vec::new();
    for (name, item) in items {
        match groups.iter_mut().find(|group| group.0 == name) {
            Some((_, members)) => members.push(item),
            None => groups.push((name, vec![item])),
        }
    }
    groups
}
