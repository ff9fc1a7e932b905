//! The data side of a cluster, on real processes.

mod admin;
mod moves;
mod routing;
mod secured;

use resp::Value;
use testkit::cluster::form;
use testkit::{Client, ServerProcess};

const LARDER: &str = env!("CARGO_BIN_EXE_larder");

/// The slot of the key `b`, which the first of two shards has. `a` is in the second's.
const SLOT: u16 = 3300;

fn start(mut options: Vec<String>, more: &str) -> anyhow::Result<ServerProcess> {
    options.extend(
        format!("--io-threads 2 --enable-debug-command yes {more}")
            .split_whitespace()
            .map(Into::into),
    );
    options.extend(["--save".into(), String::new()]);
    ServerProcess::larder(LARDER, &options)
}

/// Two primaries, each followed by its replicas.
fn two_shards(replicas: usize, more: &str) -> Vec<ServerProcess> {
    form(2, replicas, |_, options| start(options, more)).unwrap()
}

#[track_caller]
fn refusal(client: &mut Client, line: &str) -> String {
    match client.run(line) {
        Value::Error(message) => String::from_utf8(message).unwrap(),
        reply => panic!("{line} gave {reply:?}"),
    }
}

fn redirect(code: &str, slot: u16, to: &ServerProcess) -> String {
    format!("{code} {slot} 127.0.0.1:{}", to.port())
}
