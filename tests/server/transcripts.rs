//! Every case in tests/transcripts.

use keyspace::Clock;
use testkit::ServerProcess;
use testkit::transcript::{Subject, Suite};

use crate::harness::{Larder, manual_clock};

fn run_on(backend: &str) {
    let suite = Suite::load(&[concat!(env!("CARGO_MANIFEST_DIR"), "/tests/transcripts")]).unwrap();
    let tally = suite.run(|case| {
        // Memory is counted for a whole process, so a case that limits it needs its own.
        if case.mentions("maxmemory") && !case.moves_the_clock() {
            let defaults = ["--io-threads", "2", "--io-backend", backend].map(String::from);
            let options = [&defaults, case.options.as_slice()].concat();
            let process = ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options)?;
            return Ok(Some(Box::new(process) as Box<dyn Subject>));
        }
        let clock = if case.moves_the_clock() { manual_clock() } else { Clock::system() };
        Ok(Some(Box::new(Larder::start(backend, &case.options, clock)?)))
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
