//! Every case in tests/transcripts.

use keyspace::Clock;
use testkit::transcript::Suite;

use crate::harness::{Larder, manual_clock};

fn run_on(backend: &str) {
    let suite = Suite::load(&[concat!(env!("CARGO_MANIFEST_DIR"), "/tests/transcripts")]).unwrap();
    let tally = suite.run(|case| {
        let clock = if case.moves_the_clock() { manual_clock() } else { Clock::system() };
        Larder::start(backend, &case.options, clock).map(Some)
    });
    tally.assert_passed();
}

#[test]
fn on_the_default_backend() {
    run_on("auto");
}

#[test]
fn on_mio() {
    run_on("mio");
}
