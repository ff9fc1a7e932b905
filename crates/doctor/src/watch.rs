//! A few seconds of a node's traffic.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use health::alerts::Throughput;
use health::show;
use resp::Value;

use crate::node::{Node, lookup, refusal};
use crate::report::Report;

/// One command in this many is ranked, which keeps the cost low.
const SAMPLE_RATIO: u32 = 10;

#[derive(Default)]
pub struct Activity {
    pub throughput: Option<Throughput>,
    /// Keys with their share of the node's bytes in and out, hottest first.
    pub hot_keys: Vec<(String, f64)>,
}

/// Compares the last third of the time with the rest.
pub fn activity(node: &mut Node, time: Duration, report: &mut Report) -> Result<Activity> {
    if time.is_zero() {
        report.gap("hot keys and throughput", node, "--watch is 0");
        return Ok(Activity::default());
    }
    let session = start_ranking(node, time)?;
    let start = commands(node)?;
    sleep(time * 2 / 3);
    let middle = commands(node)?;
    sleep(time / 3);
    let end = commands(node)?;
    let rate =
        |from: (Instant, f64), to: (Instant, f64)| (to.1 - from.1) / (to.0 - from.0).as_secs_f64();
    // CONFIG RESETSTAT makes the count go back.
    let throughput = Some(Throughput { usual: rate(start, middle), recent: rate(middle, end) })
        .filter(|it| it.usual >= 0.0 && it.recent >= 0.0);

    let mut replies = match session {
        Session::Ours => {
            node.link.pipeline([["HOTKEYS", "STOP"], ["HOTKEYS", "GET"], ["HOTKEYS", "RESET"]])?
        }
        Session::Theirs => vec![Value::Null, node.link.try_run("HOTKEYS GET")?],
        Session::None(why) => {
            if !node.eviction_policy().ends_with("lfu") {
                report.gap("hot keys", node, why);
            }
            return Ok(Activity { throughput, hot_keys: Vec::new() });
        }
    };
    let hot_keys = shares(&replies.swap_remove(1)).unwrap_or_else(|| {
        report.gap("hot keys", node, "the HOTKEYS session does not rank by NET");
        Vec::new()
    });
    Ok(Activity { throughput, hot_keys })
}

enum Session {
    Ours,
    /// Someone else's is running. It is read, and left alone.
    Theirs,
    None(&'static str),
}

fn start_ranking(node: &mut Node, time: Duration) -> Result<Session> {
    const MISSING: &str = "HOTKEYS is missing or refused, and the policy is not LFU";
    let earlier = node.link.try_run("HOTKEYS GET")?;
    if refusal(&earlier).is_some() {
        return Ok(Session::None(MISSING));
    }
    if let Some([earlier]) = earlier.as_items() {
        let is_active = lookup(earlier, "tracking-active") == Some(&Value::Integer(1));
        let why = "an earlier session's results would be lost; HOTKEYS RESET drops them";
        return Ok(if is_active { Session::Theirs } else { Session::None(why) });
    }
    // It ends by itself if this process is interrupted.
    let seconds = time.as_secs() + 10;
    let start =
        format!("HOTKEYS START METRICS 1 NET COUNT 10 DURATION {seconds} SAMPLE {SAMPLE_RATIO}");
    Ok(refusal(&node.link.try_run(&start)?).map_or(Session::Ours, |_| Session::None(MISSING)))
}

fn commands(node: &mut Node) -> Result<(Instant, f64)> {
    let count = node.link.field("INFO stats", "total_commands_processed")?;
    Ok((Instant::now(), count.and_then(|count| count.parse().ok()).unwrap_or_default()))
}

/// From a reply to HOTKEYS GET.
pub fn shares(reply: &Value) -> Option<Vec<(String, f64)>> {
    let results = reply.as_items()?.first()?;
    let number = |name| Some(lookup(results, name)?.as_integer()? as f64);
    let scale = number("sample-ratio")? / number("net-bytes-all-commands-all-slots")?.max(1.0);
    let ranked = lookup(results, "by-net-bytes")?.as_items()?.as_chunks().0.iter();
    let share = |[key, bytes]: &[Value; 2]| {
        Some((show::key(key.as_bytes()?), (bytes.as_integer()? as f64 * scale).min(1.0)))
    };
    ranked.map(share).collect()
}
