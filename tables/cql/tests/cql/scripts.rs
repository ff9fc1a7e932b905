//! Plays the files in `scripts/`, each on a server of its own.
//!
//! | line | meaning |
//! |---|---|
//! | `> statement` | runs it; the lines below are its rows, and it must succeed |
//! | `= a \| b` | the names of the result's columns |
//! | `! text` | it fails, with this in its message |
//! | `? text` | it warns, with this in its warning |
//! | `~ advance 5`, `~ restart` | moves the clock by seconds, and lets expiry catch up; restarts |
//! | `# text` | a comment |
//!
//! A SELECT's rows are also read one and two to a page.

use crate::client::Client;
use crate::rig::Rig;

macro_rules! scripts {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            play(include_str!(concat!("scripts/", stringify!($name), ".txt")));
        }
    )*};
}

scripts!(cells, collections, conditions, queries, schema, types);

fn play(script: &str) {
    let options = cql::Options {
        cql_tombstone_warn_threshold: 4,
        cql_tombstone_failure_threshold: 8,
        ..Default::default()
    };
    let mut rig = Rig::new(options);
    let mut client = rig.client();
    let mut lines =
        script.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).peekable();
    let mut faults = Vec::new();
    while let Some(line) = lines.next() {
        let expected: Vec<&str> =
            std::iter::from_fn(|| lines.next_if(|line| !line.starts_with(['>', '~']))).collect();
        if let Some(seconds) = line.strip_prefix("~ advance ") {
            rig.advance(seconds.parse().unwrap());
            rig.catch_up();
        } else if line == "~ restart" {
            rig.restart();
            client = rig.client();
        } else if let Err(found) = check(&mut client, &line[2..], &expected) {
            faults.push(format!("{line}\n  expected {expected:?}\n  found    {found}"));
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

fn check(client: &mut Client, statement: &str, expected: &[&str]) -> Result<(), String> {
    let marked = |mark| expected.iter().find_map(|line| line.strip_prefix(mark));
    let response = client.query(statement);
    if let Some((_, message)) = &response.error {
        return marked("! ")
            .filter(|text| message.contains(text))
            .map(drop)
            .ok_or(format!("! {message}"));
    }
    let rows: Vec<String> = response.rows.iter().map(|row| row.join(" | ")).collect();
    let wanted = expected.iter().filter(|line| !line.starts_with(['=', '?']));
    let (columns, warnings) = (response.columns.join(" | "), response.warnings.concat());
    if !wanted.eq(&rows)
        || marked("= ").is_some_and(|names| names != columns)
        || marked("? ").is_some_and(|text| !warnings.contains(text))
    {
        return Err(format!("{rows:?} in {columns}; {warnings}"));
    }
    let can_page = statement.starts_with("SELECT")
        && !(statement.contains("k IN") && statement.contains("ORDER BY"));
    match [1, 2]
        .into_iter()
        .find(|&size| can_page && client.paged(statement, size) != response.rows)
    {
        Some(size) => Err(format!("other rows in pages of {size}")),
        None => Ok(()),
    }
}
