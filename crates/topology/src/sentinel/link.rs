//! One outgoing connection, and the requests on it that await their replies.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use super::context::Context;
use super::{Action, LinkEnd, LinkId, TICK};
use crate::protocol::Epoch;
use crate::{Address, Moment};

/// Past this many unanswered requests, periodic ones are no longer sent.
const MAX_PENDING: usize = 100;
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// How many dials in a row follow each other quickly, before the ping period spaces them.
const QUICK_DIALS: u32 = 6;
/// A single refusal may be a listener that is being replaced.
const REFUSALS_OF_THE_DEAD: u32 = 2;

/// What a reply will be the answer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Ping,
    Info,
    Opinion,
    Fence(Epoch),
    /// INFO from a node that has accepted the fence of this epoch.
    FinalInfo(Epoch),
    Promote(Epoch),
    Follow,
    /// Follows a change of role. It may fail, as CONFIG REWRITE does on a node without a file.
    Settle,
    /// Only a refusal matters, and it is logged.
    Other(&'static str),
}

#[derive(Default)]
pub struct Link {
    connection: Option<Connection>,
    dialed_at: Option<Moment>,
    /// Dials since the node last answered.
    dials: u32,
    /// Dials refused in a row since the node closed a connection. `None` if it has not.
    refusals: Option<u32>,
}

struct Connection {
    id: LinkId,
    /// `None` while dialing.
    local_ip: Option<IpAddr>,
    heard_at: Moment,
    pending: VecDeque<Request>,
}

impl Link {
    pub fn is(&self, id: LinkId) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.id == id)
    }

    pub fn is_up(&self) -> bool {
        self.local_ip().is_some()
    }

    pub fn local_ip(&self) -> Option<IpAddr> {
        self.connection.as_ref()?.local_ip
    }

    pub fn pending(&self) -> usize {
        self.connection.as_ref().map_or(0, |connection| connection.pending.len())
    }

    pub fn has_room(&self) -> bool {
        self.is_up() && self.pending() < MAX_PENDING
    }

    pub fn awaits(&self, request: Request) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.pending.contains(&request))
    }

    /// The node closed the connection, and nothing listens at its address any more.
    pub fn looks_dead(&self) -> bool {
        self.refusals >= Some(REFUSALS_OF_THE_DEAD)
    }

    /// Dials when that is due, and gives up on a connection that has been silent for `patience`.
    pub fn maintain(
        &mut self,
        ctx: &mut Context,
        group: &str,
        to: &Address,
        patience: Option<Duration>,
    ) {
        if let Some(connection) = &self.connection {
            let is_stuck = match connection.local_ip {
                None => ctx.is_due(self.dialed_at, DIAL_TIMEOUT),
                Some(_) => {
                    ctx.is_due(self.dialed_at, ctx.timings.min_link_reconnect_period)
                        && patience
                            .is_some_and(|patience| ctx.since(connection.heard_at) > patience)
                }
            };
            if !is_stuck {
                return;
            }
            self.close(ctx);
        }
        let period = if self.dials < QUICK_DIALS { TICK / 2 } else { ctx.timings.ping_period };
        if !ctx.is_due(self.dialed_at, period) {
            return;
        }
        // The name may have moved to another machine.
        ctx.look_up(&to.host);
        let Some(ip) = ctx.hosts.ip(&to.host) else { return };
        ctx.links_made += 1;
        let id = LinkId(ctx.links_made);
        ctx.link_owners.insert(id, group.into());
        let address = SocketAddr::new(ip, to.port);
        ctx.actions.push_back(Action::Connect { link: id, address });
        self.connection =
            Some(Connection { id, local_ip: None, heard_at: ctx.now, pending: VecDeque::new() });
        (self.dialed_at, self.dials) = (Some(ctx.now), self.dials.saturating_add(1));
    }

    pub fn connected(&mut self, ctx: &Context, local_ip: IpAddr) {
        if let Some(connection) = &mut self.connection {
            (connection.local_ip, connection.heard_at) = (Some(local_ip), ctx.now);
        }
    }

    pub fn ended(&mut self, ctx: &mut Context, end: LinkEnd) {
        self.refusals = match end {
            LinkEnd::ClosedByPeer => self.refusals.or(Some(0)),
            LinkEnd::Refused => self.refusals.map(|count| count.saturating_add(1)),
            LinkEnd::Failed => None,
        };
        if let Some(connection) = self.connection.take() {
            ctx.link_owners.remove(&connection.id);
        }
    }

    pub fn close(&mut self, ctx: &mut Context) {
        if let Some(connection) = &self.connection {
            ctx.actions.push_back(Action::Close { link: connection.id });
            self.ended(ctx, LinkEnd::Failed);
        }
    }

    /// Does nothing unless the link is up.
    pub fn send(&mut self, ctx: &mut Context, request: Request, words: &[impl AsRef<[u8]>]) {
        if let Some(connection @ Connection { local_ip: Some(_), .. }) = &mut self.connection {
            connection.pending.push_back(request);
            let command = words.iter().map(|word| word.as_ref().to_vec()).collect();
            ctx.actions.push_back(Action::Send { link: connection.id, command });
        }
    }

    /// Notes that a reply has come, and says to what. A subscription's messages answer nothing.
    pub fn heard(&mut self, ctx: &Context) -> Option<Request> {
        let connection = self.connection.as_mut()?;
        connection.heard_at = ctx.now;
        connection.pending.pop_front()
    }

    /// The node has shown that it is alive.
    pub fn trust(&mut self) {
        (self.dials, self.refusals) = (0, None);
    }
}
