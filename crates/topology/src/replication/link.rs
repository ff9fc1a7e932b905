//! A replica's link to its primary: dial, greet, sync, stream, and start over.

use std::time::Duration;

use super::handshake::{Grant, greeting, request};
use super::{Action, Claim, History, Node, Offer, ReplId, Request};
use crate::{Address, Moment};

/// Sentinels wait for a refused dial, so dials follow each other quickly.
const REDIAL: Duration = Duration::from_millis(50);
/// After the primary has said no.
const RETRY: Duration = Duration::from_millis(250);
/// A snapshot is costly to the primary, so the wait after each bad one doubles, up to this.
const MAX_RETRY: Duration = Duration::from_secs(16);
/// The kernel's own retries soon grow too far apart to notice that a partition has healed.
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);

/// One attempt to connect. Inputs that name any but the latest are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// What the driver does next on a link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Send these, if there are any, and give the next line to [`Node::handle_reply`].
    Ask(Vec<Request>),
    /// Load the snapshot that follows, call [`Node::snapshot_loaded`], and apply the stream.
    LoadSnapshot,
    /// Apply the stream.
    Stream,
    /// The link is over.
    Stop,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkEnd {
    /// Nothing listens at the address.
    Refused,
    /// The primary closed or reset the connection.
    Closed,
    Failed(String),
    /// The snapshot or the stream could not be used. Only a full sync can get past that.
    Unusable(String),
}

/// In ROLE's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    Connect,
    Connecting,
    Handshake,
    Sync,
    Connected,
}

#[derive(Debug)]
pub struct Link {
    pub primary: Address,
    pub heard_at: Moment,
    /// When the stream last stopped, if it ever ran.
    pub down_since: Option<Moment>,
    /// Why the last attempt ended, until one succeeds.
    pub problem: Option<String>,
    /// Dials since this primary was named.
    pub attempts: u64,
    /// The data came from this primary, and nobody has since told the replica to follow it anew.
    pub(super) is_protected: bool,
    id: LinkId,
    phase: Phase,
    /// A larder primary's answer to the claim.
    offer: Option<Offer>,
    /// The node has yet to reach the offset of that offer.
    is_catching_up: bool,
    was_closed: bool,
    was_refused: bool,
    bad_syncs: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Idle { until: Moment },
    Dialing,
    Greeting { replies_left: usize, logs_in: bool },
    Asking { may_continue: bool },
    Loading { id: ReplId, offset: u64 },
    Streaming,
}

impl Link {
    pub(super) fn new(primary: Address, now: Moment, is_protected: bool) -> Self {
        Self {
            primary,
            heard_at: now,
            down_since: None,
            problem: None,
            attempts: 0,
            is_protected,
            id: LinkId(0),
            phase: Phase::Idle { until: now },
            offer: None,
            is_catching_up: false,
            was_closed: false,
            was_refused: false,
            bad_syncs: 0,
        }
    }

    pub fn state(&self) -> LinkState {
        match self.phase {
            Phase::Idle { .. } => LinkState::Connect,
            Phase::Dialing => LinkState::Connecting,
            Phase::Greeting { .. } | Phase::Asking { .. } => LinkState::Handshake,
            Phase::Loading { .. } => LinkState::Sync,
            Phase::Streaming => LinkState::Connected,
        }
    }

    /// Whether the node's data came from this primary.
    pub fn has_primarys_data(&self) -> bool {
        self.is_protected
    }

    pub(super) fn leads_to(&self, primary: &Address) -> bool {
        self.primary.port == primary.port && self.primary.host.eq_ignore_ascii_case(&primary.host)
    }

    pub(super) fn is_refused(&self) -> bool {
        self.was_closed && self.was_refused
    }

    /// Redis has no epochs, which counts as the first.
    pub(super) fn primary_epoch(&self) -> u64 {
        self.offer.map_or(0, |offer| offer.epoch)
    }
}

impl Node {
    /// The primary has a new address. Unlike [`Node::follow`], this is no leave to wipe the data.
    pub fn readdress(&mut self, primary: Address) {
        self.hang_up();
        self.link.iter_mut().for_each(|link| link.primary = primary.clone());
        self.tick_link();
    }

    /// Whether what arrives on this link may still be applied.
    pub fn is_current(&self, id: LinkId) -> bool {
        self.link.as_ref().is_some_and(|link| link.id == id && link.state() != LinkState::Connect)
    }

    fn current(&mut self, id: LinkId) -> Option<&mut Link> {
        let is_current = self.is_current(id);
        self.link.as_mut().filter(|_| is_current)
    }

    /// The dial succeeded. Nothing from an earlier link may be applied from here on.
    pub fn connected(&mut self, id: LinkId, has_data: bool) -> Step {
        let may_lead = has_data && self.keeps_backlog && self.settings.priority > 0;
        let is_protected = may_lead
            && self.is_watched()
            && self.link.as_ref().is_some_and(|link| link.is_protected);
        let requests = greeting(
            &self.settings,
            Claim { id: self.history.id, offset: self.offset, is_protected },
        );
        let (now, logs_in) = (self.now, self.settings.password.is_some());
        let Some(link) = self.current(id) else { return Step::Stop };
        link.phase = Phase::Greeting { replies_left: requests.len(), logs_in };
        (link.heard_at, link.was_refused) = (now, false);
        Step::Ask(requests)
    }

    /// Takes one line from the primary, without its ending. An empty one only shows it to be alive.
    pub fn handle_reply(&mut self, id: LinkId, line: &[u8]) -> Step {
        self.heard_from_primary(id);
        let Some(link) = self.current(id) else { return Step::Stop };
        match link.phase {
            _ if line.is_empty() => Step::Ask(Vec::new()),
            Phase::Greeting { logs_in, .. } if is_fatal(line, logs_in) => self.turned_down(line),
            Phase::Greeting { replies_left: 1, .. } => {
                link.offer = Offer::parse(line);
                self.ask_to_sync()
            }
            Phase::Greeting { replies_left, .. } => {
                link.phase = Phase::Greeting { replies_left: replies_left - 1, logs_in: false };
                Step::Ask(Vec::new())
            }
            Phase::Asking { may_continue } => match Grant::parse(line) {
                Some(Grant::Partial { .. }) if !may_continue => self.turned_down(line),
                Some(grant) => self.take_grant(grant),
                None => self.turned_down(line),
            },
            _ => self.turned_down(line),
        }
    }

    fn turned_down(&mut self, line: &[u8]) -> Step {
        let said = line[..line.len().min(300)].escape_ascii().to_string().replace("\\'", "'");
        self.give_up(format!("the primary answered {said}"), RETRY)
    }

    fn ask_to_sync(&mut self) -> Step {
        let Some(link) = &mut self.link else { return Step::Stop };
        let (theirs, promised) = (link.primary_epoch(), self.fence.epoch);
        if theirs < promised {
            let problem = format!(
                "it is the primary of epoch {theirs}, and this node is fenced at {promised}"
            );
            return self.give_up(problem, RETRY);
        }
        let may_continue = self.keeps_backlog && link.bad_syncs == 0;
        link.phase = Phase::Asking { may_continue };
        let (id, next) = (self.history.id.to_string(), (self.offset + 1).to_string());
        Step::Ask(vec![match may_continue {
            true if self.failover.is_some() => request(&["PSYNC", &id, &next, "FAILOVER"]),
            true => request(&["PSYNC", &id, &next]),
            false => request(&["PSYNC", "?", "-1"]),
        }])
    }

    fn take_grant(&mut self, grant: Grant) -> Step {
        let is_handing_over = self.failover.take().is_some();
        let Some(link) = &mut self.link else { return Step::Stop };
        let id = match grant {
            Grant::Full { id, .. } => id,
            Grant::Partial { id } => id.unwrap_or(self.history.id),
        };
        if !is_handing_over && link.offer.is_some_and(|offer| offer.id != id) {
            return self.give_up("its history changed during the handshake".into(), REDIAL);
        }
        // Following a primary is a promise to go back to none before it.
        self.fence.epoch = self.fence.epoch.max(link.primary_epoch());
        if let Grant::Full { offset, .. } = grant {
            link.phase = Phase::Loading { id, offset };
            return Step::LoadSnapshot;
        }
        if id != self.history.id {
            self.history.rename(id, self.offset);
            self.drop_replicas();
        }
        self.begin_streaming("partial");
        Step::Stream
    }

    /// The old data has been dropped to make room for a snapshot.
    pub fn data_dropped(&mut self) {
        (self.keeps_backlog, self.epoch, self.is_complete) = (false, 0, false);
        self.fork_history();
    }

    /// Returns the offset at which the snapshot stands, if it is to replace the data now.
    pub fn snapshot_loaded(&mut self, link: LinkId) -> Option<u64> {
        let Phase::Loading { id, offset } = self.current(link)?.phase else { return None };
        self.data_dropped();
        (self.history, self.offset, self.keeps_backlog) = (History::new(id), offset, true);
        self.begin_streaming("full");
        Some(offset)
    }

    fn begin_streaming(&mut self, kind: &str) {
        let Some(link) = &mut self.link else { return };
        (link.phase, link.heard_at, link.problem, link.bad_syncs) =
            (Phase::Streaming, self.now, None, 0);
        (link.is_protected, link.is_catching_up, link.was_closed) = (true, true, false);
        let text =
            format!("In step with {} by a {kind} sync, at offset {}", link.primary, self.offset);
        self.report(text);
        self.note_catching_up();
    }

    pub(super) fn note_catching_up(&mut self) {
        let Some(link) = self.link.as_mut().filter(|link| link.is_catching_up) else { return };
        if link.offer.is_none_or(|offer| offer.offset <= self.offset) {
            link.is_catching_up = false;
            self.epoch = link.primary_epoch();
            self.is_complete = link.offer.is_none_or(|offer| offer.is_complete);
        }
    }

    /// Some of the snapshot or of the stream has arrived.
    pub fn heard_from_primary(&mut self, id: LinkId) {
        let now = self.now;
        self.current(id).into_iter().for_each(|link| link.heard_at = now);
    }

    /// The offset to send in `REPLCONF ACK`, unless the link is over.
    pub fn acknowledgement(&self, id: LinkId) -> Option<u64> {
        let link =
            self.link.as_ref().filter(|link| link.id == id && link.phase == Phase::Streaming)?;
        // Until the node shows the primary's epoch, a failover would not know to prefer it.
        Some(if link.primary_epoch() > self.epoch { 0 } else { self.offset })
    }

    pub fn link_ended(&mut self, id: LinkId, end: LinkEnd) {
        let Some(link) = self.current(id) else { return };
        link.was_refused = end == LinkEnd::Refused;
        link.was_closed |= end == LinkEnd::Closed;
        let (problem, wait) = match end {
            LinkEnd::Refused => ("the connection was refused".into(), REDIAL),
            LinkEnd::Closed if link.phase == Phase::Streaming => {
                ("it closed the link".into(), Duration::ZERO)
            }
            LinkEnd::Closed => ("it closed the link before the sync was over".into(), REDIAL),
            LinkEnd::Failed(problem) => (problem, RETRY),
            LinkEnd::Unusable(problem) => {
                link.bad_syncs = link.bad_syncs.saturating_add(1);
                (problem, MAX_RETRY.min(RETRY * (1 << link.bad_syncs.min(8))))
            }
        };
        self.give_up(problem, wait);
        self.tick_link();
    }

    fn give_up(&mut self, problem: String, wait: Duration) -> Step {
        self.hang_up();
        let Some(link) = &mut self.link else { return Step::Stop };
        link.phase = Phase::Idle { until: self.now + wait };
        if link.problem.as_ref() != Some(&problem) {
            let text = format!("Cannot replicate from {}: {problem}", link.primary);
            link.problem = Some(problem);
            self.report(text);
        }
        self.abort_failover("its target did not take over");
        Step::Stop
    }

    pub(super) fn hang_up(&mut self) {
        let Some(link) = self.link.as_mut().filter(|link| link.state() != LinkState::Connect)
        else {
            return;
        };
        if link.phase == Phase::Streaming {
            link.down_since = Some(self.now);
        }
        (link.phase, link.offer, link.is_catching_up) =
            (Phase::Idle { until: self.now }, None, false);
        self.actions.push(Action::HangUp(link.id));
    }

    pub(super) fn tick_link(&mut self) {
        let (now, timeout, is_stopped) = (self.now, self.settings.timeout, self.is_stopped());
        let Some(link) = &mut self.link else { return };
        match link.phase {
            Phase::Idle { until } if until <= now && !is_stopped => {
                self.links_made += 1;
                (link.id, link.phase, link.heard_at) =
                    (LinkId(self.links_made), Phase::Dialing, now);
                link.attempts += 1;
                self.actions.push(Action::Dial { link: link.id, primary: link.primary.clone() });
            }
            Phase::Idle { .. } => {}
            phase => {
                let patience =
                    if phase == Phase::Dialing { timeout.min(DIAL_TIMEOUT) } else { timeout };
                if now.since(link.heard_at) > patience {
                    link.was_refused = false;
                    self.give_up(
                        format!("it was silent for {} seconds", patience.as_secs()),
                        Duration::ZERO,
                    );
                }
            }
        }
    }
}

/// A primary need not know every option, but it must let the replica in.
fn is_fatal(reply: &[u8], answers_login: bool) -> bool {
    match reply.strip_prefix(b"-") {
        Some(error) => {
            answers_login || !(error.starts_with(b"ERR") || error.starts_with(b"NOPERM"))
        }
        None => !reply.starts_with(b"+"),
    }
}
