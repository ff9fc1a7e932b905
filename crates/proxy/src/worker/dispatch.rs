//! The request path: from a client's bytes to the links, with no allocation.
//!
//! A request that is at all unusual waits for those before it, and is then run by a task.

use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use resp::{Limits, Parsed};
use spec::{Command, CommandId};

use super::cache::Cache;
use super::client::{Client, ClientKey, Life};
use super::links::{LinkKey, Links, Waiter};
use super::pipeline::{MAX_BULK_LEN, SpareGathers};
use super::{Core, Job, mirror};
use crate::class::{self, Class, Merge, TRAITS, Traits};
use crate::hot_keys::SAMPLING;
use crate::node::Node;
use crate::routing::{Place, Site};
use crate::shared::Shared;

const PING: CommandId = spec::id("ping");
const PUBLISH: CommandId = spec::id("publish");
const GET: CommandId = spec::id("get");

/// Buffers that every dispatch reuses.
#[derive(Default)]
pub struct Scratch {
    args: Vec<&'static [u8]>,
    part_links: Vec<LinkKey>,
    until_sample: u32,
}

struct Dispatch<'a> {
    key: ClientKey,
    client: &'a mut Client,
    site: &'a Site,
    shared: &'a Shared,
    traits: &'a [Traits],
    links: &'a mut Links,
    gathers: &'a mut SpareGathers,
    cache: &'a mut Cache,
    jobs: &'a mut Vec<Job>,
    scratch: &'a mut Scratch,
    now: Instant,
}

/// Why dispatching stopped.
enum Stop {
    NeedsInput,
    /// The batch must end first.
    Sealed,
    Task(Vec<Vec<u8>>),
    Broken(resp::ProtocolError),
}

impl Core {
    pub(super) fn dispatch(&mut self, key: ClientKey) {
        let client = &mut self.clients[key];
        let view = &self.views[client.site];
        // Under new routes, a request could overtake one that went by the old.
        let is_outdated = client.pinned.as_ref().is_some_and(|pinned| !Rc::ptr_eq(pinned, view));
        if is_outdated || client.pipeline.is_sealed {
            return;
        }
        let is_plain = client.session.is_plain() && !self.is_fenced;
        let (input, before) = (mem::take(&mut client.pipeline.input), client.pipeline.next_index());
        let stop = Dispatch {
            key,
            client,
            site: view,
            shared: &self.shared,
            traits: &TRAITS,
            links: &mut self.links,
            gathers: &mut self.gathers,
            cache: &mut self.cache,
            jobs: &mut self.jobs,
            scratch: &mut self.scratch,
            now: self.now,
        }
        .run(&input, is_plain);
        client.pipeline.input = input;
        self.tally.commands += u64::from(client.pipeline.next_index() - before);
        if client.pipeline.in_flight > 0 && client.pinned.is_none() {
            client.pinned = Some(view.clone());
        }

        let is_idle = client.pipeline.in_flight == 0;
        match stop {
            Stop::NeedsInput if client.pipeline.is_empty() => {
                if client.life == Life::HungUp {
                    self.end_client(key, Life::Leaving);
                }
                return;
            }
            Stop::NeedsInput => {}
            Stop::Sealed => client.pipeline.is_sealed = true,
            Stop::Task(words) => {
                client.is_busy = true;
                self.tally.commands += 1;
                let job = Job::Command { client: key, words, parts: None, deferred_since: None };
                return self.jobs.push(job);
            }
            Stop::Broken(error) => {
                client.out.error(format_args!("ERR Protocol error: {error}"));
                return self.end_client(key, Life::Leaving);
            }
        }
        if is_idle {
            self.schedule(key);
        }
    }
}

impl Dispatch<'_> {
    fn run(&mut self, input: &[u8], is_plain: bool) -> Stop {
        let authenticated = self.client.session.is_logged_in;
        let limits = Limits { max_bulk_len: MAX_BULK_LEN, authenticated };
        let mut args = mem::take(&mut self.scratch.args);
        let monitors = Some(&self.site.accounts.monitors).filter(|it| it.has_any());
        let stop = loop {
            let pipeline = &mut self.client.pipeline;
            if !pipeline.has_room() {
                break Stop::Sealed;
            }
            args.clear();
            let parsed = pipeline.parser.parse(&input[pipeline.taken..], limits, &mut args);
            let (len, words) = match parsed {
                Ok(Parsed::Incomplete) => break Stop::NeedsInput,
                Ok(Parsed::Array { len }) if is_plain && self.forward(&args) => {
                    if let Some(monitors) = monitors {
                        monitors.show(
                            &self.client.profile,
                            self.client.session.lane.database,
                            &args,
                        );
                    }
                    self.client.pipeline.taken += len;
                    continue;
                }
                _ if !self.client.pipeline.is_empty() => break Stop::Sealed,
                Ok(Parsed::Array { len }) => (len, args.iter().map(|arg| arg.to_vec()).collect()),
                Ok(Parsed::Inline { len, words }) => (len, words),
                Err(error) => break Stop::Broken(error),
            };
            self.client.pipeline.taken += len;
            if !words.is_empty() {
                break Stop::Task(words);
            }
        };
        // Collecting in place keeps the buffer, and frees it of the input's lifetime.
        args.clear();
        self.scratch.args = args.into_iter().map(|_| &[][..]).collect();
        stop
    }

    /// Returns false, having done nothing, if the request needs a task.
    #[inline]
    fn forward(&mut self, args: &[&[u8]]) -> bool {
        let Ok(id) = spec::resolve(args) else { return false };
        let (command, traits) = (id.command(), self.traits[id.index()]);
        if !command.accepts(args.len())
            || !(self.client.session.user.is_unrestricted() || self.is_allowed(id, args))
        {
            return false;
        }
        if self.site.has_extras && id == GET && self.answer_from_cache(args[1]) {
            return true;
        }
        let needs_primary = self.client.has_written || self.client.session.tracking.is_some();
        let reader = (traits.suits_replica && !needs_primary).then(|| self.client.profile.id);
        let first_key = match traits.class {
            Class::Keyed => self.forward_whole(command, args, traits, reader),
            Class::Split(merge) => self.forward_parts(merge, args, traits, reader),
            Class::Blocking if !class::may_wait(command, args) => {
                self.forward_whole(command, args, traits, reader)
            }
            Class::Other if id == PING && args.len() == 1 => {
                self.client.pipeline.push_answered(b"+PONG\r\n");
                return true;
            }
            // A message may announce an earlier write, so it must not overtake one.
            Class::Other if id == PUBLISH && !self.client.has_written => {
                return self.publish(args).is_some();
            }
            Class::Blocking | Class::Other => None,
        };
        let Some(first_key) = first_key else { return false };
        self.client.has_written |= !traits.is_read;
        if self.site.has_extras {
            self.cache.note_request(id, args);
            mirror::copy(self.site, self.links, self.shared, self.client.session.lane, id, args);
        }
        self.count(id, args, first_key);
        true
    }

    fn is_allowed(&self, id: CommandId, args: &[&[u8]]) -> bool {
        let user = &self.client.session.user;
        let needs_care = self.traits[id.index()].is_script && !self.site.settings.trust_scripts;
        !user.is_stale() && !needs_care && user.check(id, args).is_ok()
    }

    /// Returns the index of the first key.
    #[inline]
    fn forward_whole(
        &mut self,
        command: &Command,
        args: &[&[u8]],
        traits: Traits,
        reader: Option<u64>,
    ) -> Option<usize> {
        let (first_key, place) = match command.sole_key() {
            Some(index) => (index, self.site.place(args[index])),
            None => self.common_place(command, args)?,
        };
        let link = self.link(self.site.ready_shard(place)?.server(reader))?;
        self.links.send(link, args, Some(self.waiter(0)));
        self.client.pipeline.push_sent(traits.is_read, None);
        Some(first_key)
    }

    fn publish(&mut self, args: &[&[u8]]) -> Option<()> {
        let link = self.links.shared(self.site.home().spokesman()?, self.client.session.lane)?;
        self.links.send(link, args, Some(self.waiter(0)));
        self.client.pipeline.push_sent(false, None);
        Some(())
    }

    fn common_place(&self, command: &Command, args: &[&[u8]]) -> Option<(usize, Place)> {
        let (mut first, mut are_together) = (None, true);
        command.for_each_key(args, |index, _| {
            let place = self.site.place(args[index]);
            are_together &= first.get_or_insert((index, place)).1 == place;
        });
        first.filter(|_| are_together)
    }

    fn forward_parts(
        &mut self,
        merge: Merge,
        args: &[&[u8]],
        traits: Traits,
        reader: Option<u64>,
    ) -> Option<usize> {
        let groups = args[1..].chunks_exact(merge.width());
        if !groups.remainder().is_empty() {
            return None;
        }
        let mut gather = self.gathers.take();
        gather.reset(merge, groups.len());
        groups.enumerate().for_each(|(key, group)| gather.assign(key, self.site.place(group[0])));
        self.scratch.part_links.clear();
        for part in &gather.parts {
            let link = self.link(self.site.ready_shard(part.place)?.server(reader))?;
            self.scratch.part_links.push(link);
        }
        for (part, &link) in self.scratch.part_links.iter().enumerate() {
            let out = self.links.begin(link, Some(self.waiter(part)));
            out.array(gather.request_len(part));
            gather.request(part, args, |arg| _ = out.bulk(arg));
        }
        if gather.parts.len() == 1 {
            self.gathers.give(gather);
            self.client.pipeline.push_sent(traits.is_read, None);
        } else {
            self.client.pipeline.push_sent(traits.is_read, Some(gather));
        }
        Some(1)
    }

    #[inline]
    fn waiter(&self, part: usize) -> Waiter {
        let index = self.client.pipeline.next_index();
        Waiter::Client { client: self.key, index, part: part as u32 }
    }

    /// A tracked client has links of its own, to primaries only, which a task sets up.
    #[inline]
    fn link(&mut self, node: &Arc<Node>) -> Option<LinkKey> {
        let lane = self.client.session.lane;
        if self.client.session.tracking.is_none() {
            return self.links.shared(node, lane);
        }
        let own = self.client.own_links.iter().find(|own| own.node.id == node.id)?;
        (own.is_tracked && own.lane == lane).then_some(own.link)
    }

    fn answer_from_cache(&mut self, key: &[u8]) -> bool {
        let session = &self.client.session;
        let may_use = session.lane.database == 0 && session.tracking.is_none();
        let Some(frame) = self.cache.get(key, self.now).filter(|_| may_use) else { return false };
        self.client.pipeline.push_answered(frame);
        self.cache.hits += 1;
        self.count(GET, &[b"", key], 1);
        true
    }

    #[inline]
    fn count(&mut self, id: CommandId, args: &[&[u8]], first_key: usize) {
        match self.scratch.until_sample.checked_sub(1) {
            Some(left) => self.scratch.until_sample = left,
            None => self.sample(id, args, first_key),
        }
    }

    #[cold]
    fn sample(&mut self, id: CommandId, args: &[&[u8]], first_key: usize) {
        // A fixed stride could fall into step with a client's pattern.
        self.scratch.until_sample = fastrand::u32(..2 * SAMPLING - 1);
        let key = match self.traits[id.index()].class {
            Class::Split(merge) => {
                args[1 + fastrand::usize(..args.len() - 1) / merge.width() * merge.width()]
            }
            _ => args[first_key],
        };
        let rate = self.site.accounts.hot_keys.lock().note(key, self.now);
        if let Some(settings) = &self.site.settings.cache
            && id == GET
            && rate >= settings.min_rate.into()
            && let Some(ticket) = self.cache.reserve(key, settings, self.now)
        {
            self.jobs.push(Job::Fill { key: key.into(), ticket, site: self.client.site });
        }
    }
}
