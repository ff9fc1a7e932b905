//! For `larder-parsers`.

use config::{Config, Place, SentinelLine};

use crate::file;

#[allow(clippy::type_complexity)]
pub const PARSERS: &[(&str, fn(&[u8]), &[&[u8]])] = &[(
    "sentinel-conf",
    lines,
    &[b"myid aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\nmonitor a 10.0.0.1 1 2\nauth-pass a 'p q'\n\
        down-after-milliseconds a 5\nknown-replica a ::1 2\nknown-sentinel a 10.0.0.3 1 b\n\
        rename-command a config c\nresolve-hostnames yes\nannounce-port 1\ncurrent-epoch 3\n"],
)];

/// Each line is what follows `sentinel`. What a sentinel saves, it must read back the same.
fn lines(input: &[u8]) {
    let read = |lines: Vec<Vec<Vec<u8>>>| {
        let line = |words| SentinelLine { place: Place::CommandLine, words };
        file::read(&Config::default(), &Vec::from_iter(lines.into_iter().map(line)))
    };
    let lines = input.split(|byte| *byte == b'\n').flat_map(resp::split_words);
    if let Ok(file) = read(lines.filter(|words| !words.is_empty()).collect())
        && !file.state.id.is_empty()
    {
        assert_eq!(read(file.lines()).unwrap().state, file.state);
    }
}
