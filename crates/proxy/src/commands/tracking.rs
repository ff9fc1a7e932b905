//! CLIENT TRACKING. The servers do the tracking, on links of the client's own, and redirect their
//! invalidations to its feeds.

use std::collections::BTreeSet;
use std::mem;

use futures_util::future::join_all;
use resp::{Replied, Reply};

use super::{Args, Call, Outcome, Refusal, SYNTAX, integer, lower};
use crate::worker::Fault;

const FLAGS: [&str; 4] = ["bcast", "optin", "optout", "noloop"];

#[derive(Clone, Default, PartialEq)]
pub struct Tracking {
    flags: BTreeSet<&'static str>,
    prefixes: BTreeSet<Vec<u8>>,
    pub redirect: Option<u64>,
    pub is_redirect_broken: bool,
    /// What CLIENT CACHING has said of the next command.
    pub caching: Option<bool>,
}

impl Tracking {
    /// As a server takes them.
    pub fn options(&self) -> Vec<Vec<u8>> {
        let prefixes = self.prefixes.iter().flat_map(|prefix| [b"prefix".to_vec(), prefix.clone()]);
        self.flags.iter().map(|flag| Vec::from(*flag)).chain(prefixes).collect()
    }

    fn parse(options: Args) -> Result<Self, Refusal> {
        let (mut tracking, mut options) = (Self::default(), options.iter());
        while let Some(option) = options.next() {
            match lower(option).as_str() {
                "redirect" => {
                    tracking.redirect =
                        Some(integer(options.next().ok_or(SYNTAX)?)?.cast_unsigned());
                }
                "prefix" => _ = tracking.prefixes.insert(options.next().ok_or(SYNTAX)?.to_vec()),
                other => {
                    _ = tracking.flags.insert(FLAGS.iter().find(|it| **it == other).ok_or(SYNTAX)?)
                }
            }
        }
        let [bcast, optin, optout, _] = FLAGS.map(|flag| tracking.flags.contains(flag));
        Err(match () {
            () if !bcast && !tracking.prefixes.is_empty() => {
                "ERR PREFIX option requires BCAST mode to be enabled"
            }
            () if bcast && (optin || optout) => {
                "ERR OPTIN and OPTOUT are not compatible with BCAST"
            }
            () if optin && optout => "ERR You can't use both OPTIN and OPTOUT",
            () => return Ok(tracking),
        }
        .into())
    }

    /// What turning tracking on again makes of it.
    fn extended(&self, mut new: Self) -> Result<Self, Refusal> {
        let has = |tracking: &Self, flag| tracking.flags.contains(flag);
        let swaps = |a, b| has(self, a) && has(&new, b);
        let mode = match () {
            () if has(self, "bcast") != has(&new, "bcast") => "BCAST mode on/off",
            () if swaps("optin", "optout") || swaps("optout", "optin") => "OPTIN/OPTOUT mode",
            () => {
                new.prefixes.extend(self.prefixes.iter().cloned());
                return Ok(new);
            }
        };
        Err(format!(
            "ERR You can't switch {mode} before disabling tracking for this client, and then \
             re-enabling it with a different mode."
        )
        .into())
    }
}

impl Call {
    pub(super) async fn set_tracking(&self, args: Args<'_>, reply: &mut Reply) -> Outcome {
        let (asked, before) =
            (Tracking::parse(&args[1..])?, self.client().session.tracking.clone());
        if asked.redirect.is_some_and(|id| self.worker.shared.find_client(self.site, id).is_none())
        {
            return Err("ERR The client ID you want redirect to does not exist".into());
        }
        let tracking = match (lower(args[0]).as_str(), &before) {
            ("off", _) => None,
            ("on", None) => Some(asked),
            ("on", Some(before)) => Some(before.extended(asked)?),
            _ => return Err(SYNTAX.into()),
        };
        self.replace_tracking(tracking);
        if let Err(fault) = self.track_everywhere().await {
            self.replace_tracking(before);
            self.worker.core().upkeep_due.push(self.key);
            return Err(fault.into());
        }
        Ok(reply.ok())
    }

    pub(super) fn replace_tracking(&self, tracking: Option<Tracking>) {
        let options = tracking.as_ref().map(Tracking::options);
        let before = mem::replace(&mut self.client().session.tracking, tracking);
        if before.as_ref().map(Tracking::options) == options {
            return;
        }
        let links = self.client().own_links.clone();
        self.client().own_links.iter_mut().for_each(|own| own.is_tracked = false);
        for own in links.iter().filter(|own| own.is_tracked) {
            self.worker.tell(own.link, &["CLIENT", "TRACKING", "OFF"]);
        }
        if links.iter().any(|own| own.is_tracked) {
            self.worker.core().invalidate_everything(self.key);
        }
        self.close_idle_feeds();
    }

    /// BCAST hears of keys that were never read, so it needs every primary. Returns whether any was
    /// missing. One that is down is added when the routing shows its return.
    pub(super) async fn track_everywhere(&self) -> Result<bool, Fault> {
        if self.client().session.tracking.as_ref().is_none_or(|it| !it.flags.contains("bcast")) {
            return Ok(false);
        }
        let is_tracked =
            |id| self.client().own_links.iter().any(|it| it.node.id == id && it.is_tracked);
        let mut missing = Vec::from_iter(self.view().primaries().cloned());
        missing.retain(|node| node.is_up() && !is_tracked(node.id));
        for outcome in join_all(missing.iter().map(|node| self.own_link(node))).await {
            outcome?;
        }
        Ok(!missing.is_empty())
    }

    pub(super) fn set_caching(&self, word: &[u8], reply: &mut Reply) -> Outcome {
        let mut client = self.client();
        let tracking = client.session.tracking.as_mut().ok_or(
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN \
             or OPTOUT mode enabled",
        )?;
        let (caching, word, mode) = match lower(word).as_str() {
            "yes" => (true, "YES", "OPTIN"),
            "no" => (false, "NO", "OPTOUT"),
            _ => return Err(SYNTAX.into()),
        };
        if !tracking.flags.contains(mode.to_lowercase().as_str()) {
            let message = format!(
                "ERR CLIENT CACHING {word} is only valid when tracking is enabled in {mode} mode."
            );
            return Err(message.into());
        }
        tracking.caching = Some(caching);
        Ok(reply.ok())
    }

    pub(super) fn redirect_id(&self) -> i64 {
        let client = self.client();
        client.session.tracking.as_ref().map_or(-1, |it| it.redirect.unwrap_or(0).cast_signed())
    }

    pub(super) fn describe_tracking(&self, reply: &mut Reply) -> Replied {
        let tracking = self.client().session.tracking.clone();
        let mut flags = vec![if tracking.is_some() { "on" } else { "off" }];
        let Tracking { flags: set, prefixes, is_redirect_broken, caching, .. } =
            tracking.unwrap_or_default();
        flags.extend(FLAGS.iter().filter(|flag| set.contains(*flag)));
        flags.extend(caching.map(|yes| if yes { "caching-yes" } else { "caching-no" }));
        flags.extend(is_redirect_broken.then_some("broken_redirect"));
        reply.map(3);
        reply.bulk("flags");
        reply.set(flags.len());
        flags.iter().for_each(|flag| _ = reply.bulk(flag));
        reply.bulk("redirect");
        reply.integer(self.redirect_id());
        reply.bulk("prefixes");
        // BCAST without a prefix listens to the empty one.
        let hears_all = prefixes.is_empty() && set.contains("bcast");
        if hears_all { reply.bulks([""]) } else { reply.bulks(&prefixes) }
    }
}
