//! LOLWUT: a larder's shelves, with jars filled at random, and the version.

use commands::{Args, Outcome};
use resp::Reply;
use spec::REDIS_VERSION;

use crate::dispatch::{Binding, Call, bind};

pub const HANDLERS: &[Binding] = &[bind("lolwut", lolwut)];

const SHELVES: usize = 2;
const JARS: usize = 7;
const JAR_ROWS: usize = 3;
const PRESERVES: [&str; 5] = ["####", "oooo", "~~~~", "::::", "%%%%"];

/// There is one picture, whichever VERSION is asked for.
fn lolwut(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    if args.len() >= 2 && args.eat("VERSION") {
        args.parse::<i64>()?;
    }
    let mut rng = call.db().rng();
    let picture = String::from_iter((0..SHELVES).map(|_| shelf(&mut rng)));
    let version = env!("CARGO_PKG_VERSION");
    Ok(reply.text(format!("{picture}\nlarder {version}, serving as Redis ver. {REDIS_VERSION}\n")))
}

fn shelf(rng: &mut fastrand::Rng) -> String {
    let jars =
        [(); JARS].map(|()| (rng.usize(..JAR_ROWS), PRESERVES[rng.usize(..PRESERVES.len())]));
    let mut lines = vec!["  [==] ".repeat(JARS)];
    lines.extend((0..JAR_ROWS).map(|row| {
        jars.map(|(eaten, preserve)| format!(" |{}|", if row < eaten { "    " } else { preserve }))
            .concat()
    }));
    lines.push("=".repeat(lines[0].len() + 1));
    lines.join("\n") + "\n"
}
