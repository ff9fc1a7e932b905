//! What leases and tags cost. Only larder has them, so it is compared with itself.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use testkit::{ServerProcess, eventually};

use super::data::EXPIRING_STRINGS;
use super::speed::CONNECTIONS;
use super::{Effort, ask, millis_since};
use crate::contender::{Contender, Kind, endpoint};
use crate::load::{Load, Until, fill};
use crate::report::{Figure, Target, Unit, median};
use crate::usage::cpu_time;

const FILL: &str = "
    local token = redis.call('LEASE.GET', KEYS[1])[3]
    return redis.call('LEASE.SET', KEYS[1], token, 'VALUE', ARGV[1], 'PX', 3600000, 'TAGS', 1, ARGV[2])";

/// Fills `count` keys through leases, each with a tag from the template `tag`.
fn fill_leased(server: &ServerProcess, tag: &str, count: u64) -> Result<()> {
    let hash = ask(&mut server.client(), &["SCRIPT", "LOAD", FILL])?;
    let request = format!("EVALSHA {} 1 key:<#> <32b> {tag}", hash.as_str().unwrap_or_default());
    fill(&endpoint(server), &request, count)
}

pub fn hit_against_get(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    if contender.kind != Kind::Larder {
        return Ok(Vec::new());
    }
    let (leased, plain) = (contender.start(&[])?, contender.start(&[])?);
    fill_leased(&leased, "category:<000..1000>", EXPIRING_STRINGS.1)?;
    fill(&endpoint(&plain), EXPIRING_STRINGS.0, EXPIRING_STRINGS.1)?;
    let cost = |server: &ServerProcess, command: &str, depth| -> Result<f64> {
        let request = format!("{command} key:000<0000000..2000000>");
        let mut load = Load::connect(&endpoint(server), &[&request], CONNECTIONS, depth)?;
        let before = cpu_time(server.pid())?;
        let operations = load.run(Until::Time(effort.round_time))?.operations;
        Ok((cpu_time(server.pid())? - before).as_secs_f64() / operations as f64)
    };
    let mut figures = Vec::new();
    for (what, baseline, depth) in [
        ("CPU time of a LEASE.GET hit, as a share of GET's, no pipelining", &plain, 1),
        ("the same at depth 16", &plain, 16),
        ("the same at depth 16, where GET reads the tagged keys too", &leased, 16),
    ] {
        let share = |_| Ok(cost(&leased, "LEASE.GET", depth)? / cost(baseline, "GET", depth)?);
        let shares = (0..effort.timed_rounds).map(share).collect::<Result<_>>()?;
        let share = median(shares).context("there were no rounds")?;
        figures.push(Figure::new(what, 100.0 * share, Unit::Percent, Target::AtMost(120.0)));
    }
    ensure!(leased.client().try_info("leases_granted")? == EXPIRING_STRINGS.1, "some reads missed");
    Ok(figures)
}

/// Both invalidations find the server in the same state: just filled, with a million keys.
pub fn invalidate(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    const KEYS: u64 = 1_000_000;
    if contender.kind != Kind::Larder {
        return Ok(Vec::new());
    }
    let server = contender.start(&[])?;
    let (mut client, mut times) = (server.client(), [Vec::new(), Vec::new(), Vec::new()]);
    for _ in 0..effort.timed_rounds {
        fill_leased(&server, "million", KEYS)?;
        ask(&mut client, &["SET", "single", "value"])?;
        ask(&mut client, &["TAG.ADD", "single", "one"])?;
        // The first brings the shards' locks into the CPU's cache.
        ask(&mut client, &["TAG.INVAL", "none"])?;
        for (tag, times) in ["one", "million"].into_iter().zip(&mut times) {
            let started = Instant::now();
            ask(&mut client, &["TAG.INVAL", tag])?;
            times.push(millis_since(started));
        }
        let started = Instant::now();
        ensure!(eventually(|| client.try_info("tag_sweep_pending").is_ok_and(|it| it == 0)));
        times[2].push(millis_since(started));
    }
    let [Some(one), Some(million), Some(sweep)] = times.map(median) else {
        bail!("there were no rounds")
    };
    Ok(vec![
        Figure::new("TAG.INVAL over one key", one, Unit::Millis, Target::AtMost(1.0)),
        Figure::new("TAG.INVAL over a million keys", million, Unit::Millis, Target::AtMost(1.0)),
        Figure::new(
            "the second as a share of the first",
            100.0 * million / one,
            Unit::Percent,
            Target::AtMost(150.0),
        ),
        Figure::new(
            "the sweep that then frees the million",
            sweep,
            Unit::Millis,
            Target::AtMost(1000.0),
        ),
    ])
}
