//! CLIENT TRACKING and its companions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use commands::{Args, CommandError, Outcome};
use resp::Reply;

use super::{Mode, Tracker};
use crate::connection::Modes;
use crate::dispatch::{Binding, Call, bind};

pub const HANDLERS: &[Binding] = &[
    bind("client|caching", caching),
    bind("client|getredir", |call, _, reply| {
        Ok(reply.integer(redirect_of(call.conn.tracker.as_deref())))
    }),
    bind("client|tracking", tracking),
    bind("client|trackinginfo", tracking_info),
];

/// -1 without tracking, and 0 without a redirect.
pub fn redirect_of(tracker: Option<&Tracker>) -> i64 {
    tracker.map_or(-1, |tracker| tracker.redirect.unwrap_or(0) as i64)
}

#[derive(Default)]
struct Options<'a> {
    redirect: Option<u64>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
    prefixes: Vec<&'a [u8]>,
}

fn tracking(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let switch = args.keyword();
    let mut options = Options::default();
    while let Some(word) = args.keyword() {
        match &*word {
            b"REDIRECT" if options.redirect.is_some() && !args.is_empty() => {
                return Err(CommandError::fixed(
                    "ERR A client can only redirect to a single other client",
                ));
            }
            b"REDIRECT" => {
                let target = call.shared().clients.get(args.parse::<i64>()? as u64);
                let missing =
                    CommandError::fixed("ERR The client ID you want redirect to does not exist");
                options.redirect = Some(target.ok_or(missing)?.id);
            }
            b"BCAST" => options.broadcast = true,
            b"OPTIN" => options.opt_in = true,
            b"OPTOUT" => options.opt_out = true,
            b"NOLOOP" => options.no_loop = true,
            b"PREFIX" => options.prefixes.push(args.bytes()?),
            _ => return Err(CommandError::SYNTAX),
        }
    }
    let tracker = match switch.as_deref() {
        Some(b"ON") => {
            let mut tracker = Tracker {
                mode: options.mode(call.conn.tracker.as_deref())?,
                client: call.conn.client.clone(),
                redirect: options.redirect,
                no_loop: options.no_loop,
                bytes: 0,
                redirect_broken: AtomicBool::new(false),
            };
            tracker.bytes =
                tracker.prefixes().iter().map(|prefix| size_of_val(prefix) + prefix.len()).sum();
            Some(Arc::new(tracker))
        }
        Some(b"OFF") => None,
        _ => return Err(CommandError::SYNTAX),
    };
    call.worker.shared.set_tracker(call.conn, tracker);
    Ok(reply.ok())
}

impl Options<'_> {
    fn mode(&self, before: Option<&Tracker>) -> Result<Mode, CommandError> {
        let refuse = |message| Err(CommandError::fixed(message));
        let was = |mode: Mode| before.is_some_and(|before| before.mode == mode);
        if !self.broadcast && !self.prefixes.is_empty() {
            refuse("ERR PREFIX option requires BCAST mode to be enabled")
        } else if before.is_some_and(|before| before.prefixes().is_empty() == self.broadcast) {
            refuse(
                "ERR You can't switch BCAST mode on/off before disabling tracking for this client, \
                 and then re-enabling it with a different mode.",
            )
        } else if self.broadcast && (self.opt_in || self.opt_out) {
            refuse("ERR OPTIN and OPTOUT are not compatible with BCAST")
        } else if self.opt_in && self.opt_out {
            refuse("ERR You can't specify both OPTIN mode and OPTOUT mode")
        } else if self.opt_in && was(Mode::OptOut) || self.opt_out && was(Mode::OptIn) {
            refuse(
                "ERR You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, \
                 and then re-enabling it with a different mode.",
            )
        } else if self.broadcast {
            self.prefixes_beside(before.map_or(&[], Tracker::prefixes))
                .map(|prefixes| Mode::Broadcast { prefixes })
        } else {
            Ok([(self.opt_in, Mode::OptIn), (self.opt_out, Mode::OptOut)]
                .into_iter()
                .find_map(|(chosen, mode)| chosen.then_some(mode))
                .unwrap_or(Mode::Default))
        }
    }

    fn prefixes_beside(&self, existing: &[Vec<u8>]) -> Result<Vec<Vec<u8>>, CommandError> {
        const MAX_PREFIXES: usize = 10_000;
        if existing.len() + self.prefixes.len() > MAX_PREFIXES {
            return Err(CommandError::new(format!(
                "ERR A client can track at most {MAX_PREFIXES} prefixes"
            )));
        }
        for (at, &prefix) in self.prefixes.iter().enumerate() {
            let old = existing.iter().map(|other| ("an existing", other.as_slice()));
            let new = self.prefixes[at + 1..].iter().map(|&other| ("another provided", other));
            let overlaps =
                |(_, other): &(_, &[u8])| other.starts_with(prefix) || prefix.starts_with(other);
            if let Some((which, other)) = old.chain(new).find(overlaps) {
                let end = b"'. Prefixes for a single client must not overlap.";
                let parts = [
                    b"ERR Prefix '",
                    prefix,
                    b"' overlaps with ",
                    which.as_bytes(),
                    b" prefix '",
                    other,
                    end,
                ];
                return Err(CommandError::new(parts.concat()));
            }
        }
        let mut all = existing.to_vec();
        all.extend(self.prefixes.iter().map(|prefix| prefix.to_vec()));
        if self.prefixes.is_empty() {
            all.push(Vec::new());
        }
        all.sort_unstable();
        all.dedup();
        Ok(all)
    }
}

fn caching(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let tracker = call.conn.tracker.as_ref().ok_or(CommandError::fixed(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or \
         OPTOUT mode enabled",
    ))?;
    let (needed, refusal) = match args.keyword().as_deref() {
        Some(b"YES") => (
            Mode::OptIn,
            "ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.",
        ),
        Some(b"NO") => (
            Mode::OptOut,
            "ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.",
        ),
        _ => return Err(CommandError::SYNTAX),
    };
    if tracker.mode != needed {
        return Err(CommandError::fixed(refusal));
    }
    call.conn.modes.insert(Modes::CACHING);
    Ok(reply.ok())
}

fn tracking_info(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let tracker = call.conn.tracker.as_deref();
    let caching = call.conn.modes.contains(Modes::CACHING);
    let flags = tracker.map_or(vec![(true, "off")], |tracker| {
        let (opt_in, opt_out) = (tracker.mode == Mode::OptIn, tracker.mode == Mode::OptOut);
        vec![
            (true, "on"),
            (!tracker.prefixes().is_empty(), "bcast"),
            (opt_in, "optin"),
            (opt_in && caching, "caching-yes"),
            (opt_out, "optout"),
            (opt_out && caching, "caching-no"),
            (tracker.no_loop, "noloop"),
            (tracker.redirect_broken.load(Relaxed), "broken_redirect"),
        ]
    });
    reply.map(3);
    reply.bulk("flags");
    reply.counted(Reply::set, |reply| {
        flags.iter().filter(|(on, _)| *on).map(|(_, flag)| reply.bulk(flag)).count()
    });
    reply.bulk("redirect");
    reply.integer(redirect_of(tracker));
    reply.bulk("prefixes");
    Ok(reply.bulks(tracker.map_or(&[][..], Tracker::prefixes)))
}
