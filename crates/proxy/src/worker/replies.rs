//! What happens on links: they connect, bring replies and pushes, fall silent and fail.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, mem};

use net::Close;
use resp::Reply;

use super::links::{Fault, LinkKey, Role, Waiter};
use super::{Core, KEPT_BUFFER, Peer};
use crate::frame::{self, Malformed};
use crate::node::Dialed;
use crate::shared::add;

const LONGEST_HOLD: Duration = Duration::from_micros(200);
const FULL_BATCH_BYTES: usize = 16 << 10;

impl Core {
    pub(super) fn handle_dialed(&mut self, key: LinkKey, dialed: io::Result<Dialed>) {
        let Some(link) = self.links.all.get_mut(key) else { return };
        let conn = dialed.and_then(|dialed| match dialed {
            Dialed::Tcp(outbound) => self.reactor.adopt_outbound(outbound),
            Dialed::Unix(stream) => Ok(self.reactor.adopt(stream)),
        });
        let conn = match conn {
            Ok(conn) => conn,
            Err(error) => return self.fail_link(key, error),
        };
        let (requests, mut greeting) = (link.node.greeting(link.lane), Reply::default());
        requests.iter().for_each(|words| _ = greeting.bulks(words));
        self.reactor.send(conn, &mut greeting.output);
        (link.conn, link.greeting_left) = (conn, requests.len());
        self.set_peer(conn, Peer::Link(key));
        self.release_if_greeted(key);
    }

    fn release_if_greeted(&mut self, key: LinkKey) {
        let link = &mut self.links.all[key];
        if link.greeting_left == 0 {
            link.is_ready = true;
            self.links.dirty.push(key);
        }
    }

    /// One write for each link and turn, however many clients had requests for it. Returns when to
    /// come back for those that were held.
    ///
    /// A write costs as much as forwarding dozens of requests. So while a server is still working
    /// on the last batch, a small one waits a moment for company.
    pub(super) fn flush_links(&mut self) -> Option<Instant> {
        let mut earliest: Option<Instant> = None;
        self.links.dirty.retain(|key| {
            let Some(link) = self.links.all.get_mut(*key).filter(|it| it.is_ready) else {
                return false;
            };
            let is_busy = link.role == Role::Shared && link.waiters.len() > link.unflushed;
            if is_busy && link.out.output.len() < FULL_BATCH_BYTES {
                let due = *link.held_since.get_or_insert(self.now) + LONGEST_HOLD;
                if self.now < due {
                    earliest = Some(earliest.map_or(due, |earliest| earliest.min(due)));
                    return true;
                }
            }
            (link.is_dirty, link.unflushed, link.held_since) = (false, 0, None);
            self.reactor.send(link.conn, &mut link.out.output);
            link.set_backlog(self.reactor.unsent(link.conn));
            link.note_write(self.now);
            false
        });
        earliest
    }

    pub(super) fn handle_link_input(&mut self, key: LinkKey, data: &[u8]) {
        let Some(link) = self.links.all.get_mut(key) else { return };
        link.silent_since = None;
        link.set_backlog(self.reactor.unsent(link.conn));
        let waiting = link.waiters.len();
        let mut kept = mem::take(&mut link.input);
        let is_continued = !kept.is_empty();
        if is_continued {
            kept.extend_from_slice(data);
        }
        let Some(left) = self.take_replies(key, if is_continued { &kept } else { data }) else {
            return;
        };
        if is_continued {
            kept.drain(..kept.len() - left);
        } else {
            kept.extend_from_slice(&data[data.len() - left..]);
        }
        let link = &mut self.links.all[key];
        link.note_replies(waiting.saturating_sub(link.waiters.len()), self.now);
        if !kept.is_empty() || kept.capacity() <= KEPT_BUFFER {
            link.input = kept;
        }
    }

    /// Returns how many bytes are left over, or nothing if the link has gone.
    fn take_replies(&mut self, key: LinkKey, mut input: &[u8]) -> Option<usize> {
        loop {
            let link = self.links.all.get_mut(key)?;
            if input.is_empty() {
                return Some(0);
            }
            let frame = match link.scanner.scan(input) {
                Ok(Some(len)) => input.split_off(..len)?,
                Ok(None) => return Some(input.len()),
                Err(Malformed) => {
                    self.fail_link(key, "its reply is not RESP");
                    return None;
                }
            };
            let is_plain = link.is_ready && !matches!(frame[0], b'>' | b'-' | b'!');
            match link.waiters.front() {
                Some(&Waiter::Client { client, index, part }) if is_plain => {
                    link.waiters.pop_front();
                    self.deliver(client, index, part, frame, false);
                }
                _ => self.take_unusual_reply(key, frame),
            }
        }
    }

    fn take_unusual_reply(&mut self, key: LinkKey, frame: &[u8]) {
        let link = &mut self.links.all[key];
        match link.role {
            _ if !link.is_ready && frame::is_error(frame) => {
                self.fail_link(key, frame::text(frame))
            }
            _ if !link.is_ready => {
                link.greeting_left -= 1;
                self.release_if_greeted(key);
            }
            Role::Feed(client) if frame[0] == b'>' => self.handle_push(client, key, frame),
            Role::Cache if frame[0] == b'>' => self.cache.handle_push(frame),
            _ if frame[0] == b'>' => {}
            // A subscription that succeeds has no reply, so an error cannot be told its waiter.
            Role::Feed(_) if frame::is_error(frame) => {
                link.complaint.get_or_insert_with(|| frame.to_vec());
            }
            _ => {
                let is_deferred = link.node.reach.fails_over && frame::is_deferral(frame);
                match link.waiters.pop_front() {
                    Some(Waiter::Client { client, index, part }) => {
                        self.deliver(client, index, part, frame, is_deferred);
                    }
                    Some(Waiter::Task(sender)) => {
                        _ = sender.send(Ok(link.complaint.take().unwrap_or_else(|| frame.into())));
                    }
                    Some(Waiter::Nobody) if is_deferred => link.node.suspect(),
                    Some(Waiter::Nobody) => {}
                    None => self.fail_link(key, "it sent a reply to no request"),
                }
            }
        }
    }

    pub(super) fn fail_link(&mut self, key: LinkKey, reason: impl Display) {
        let Some(link) = self.links.all.get(key) else { return };
        if link.role != Role::Probe {
            link.node.suspect();
            add(&link.node.counts.failures, link.waiters.len() as u64);
        }
        self.close_link(key, reason);
    }

    pub fn close_link(&mut self, key: LinkKey, reason: impl Display) {
        let Some(link) = self.links.remove(key) else { return };
        self.reactor.close(link.conn, Close::Now);
        add(&link.node.counts.requests, link.requests);
        let fault = match link.is_ready {
            true => Fault::lost(&link.node, reason),
            false => Fault::unsent(&link.node, reason),
        };
        let frame = fault.to_frame();
        for waiter in link.waiters {
            match waiter {
                Waiter::Client { client, index, part } => {
                    let is_read = self.clients[client].pipeline.is_read(index);
                    let is_deferred = link.node.reach.fails_over && fault.allows_retry(is_read);
                    self.deliver(client, index, part, &frame, is_deferred);
                }
                Waiter::Task(sender) => _ = sender.send(Err(fault.clone())),
                Waiter::Nobody => {}
            }
        }
        match link.role {
            Role::Own(client) | Role::Feed(client) => self.handle_lost_link(client, key),
            Role::Cache => self.cache.handle_lost_link(key),
            Role::Shared | Role::Probe => {}
        }
    }

    /// Ends the links that are overdue, or whose nodes are down or no longer used.
    pub(super) fn inspect_links(&mut self) {
        let mut ended = Vec::new();
        for (key, link) in &mut self.links.all {
            add(&link.node.counts.requests, mem::take(&mut link.requests));
            if link.is_ready && link.set_backlog(self.reactor.unsent(link.conn)) {
                link.silent_since = None;
            }
            let is_blocked = link.may_wait && link.is_ready;
            let is_owed = !link.waiters.is_empty() && !is_blocked;
            link.silent_since = is_owed.then(|| link.silent_since.unwrap_or(self.now));
            let limit = link.node.reach.access.timeout;
            if link.silent_since.zip(limit).is_some_and(|(since, limit)| self.now - since >= limit)
            {
                add(&link.node.counts.timeouts, 1);
                ended.push((key, "it timed out".into()));
            } else if link.waiters.is_empty() && link.node.is_retired.load(Relaxed) {
                ended.push((key, "it is no longer in use".into()));
            } else if let Some(outage) = link.node.outage().filter(|_| link.role != Role::Probe) {
                ended.push((key, outage.reason));
            }
        }
        ended.into_iter().for_each(|(key, reason)| self.fail_link(key, reason));
    }
}
