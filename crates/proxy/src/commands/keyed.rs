//! Commands with keys, when they cannot simply be forwarded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use resp::Reply;
use spec::CommandId;

use super::{Args, Call, Outcome, Refusal, is, wrong_arity};
use crate::chase::{Aim, Chase, Target};
use crate::class::{self, Merge, TRAITS};
use crate::node::Node;
use crate::routing::Move;
use crate::routing::Site;
use crate::transfer::Transfer;
use crate::worker::{Answer, Expected, Fault, Gather, Life, LinkKey, View, mirror};

/// Longer than it takes to give up a dead proxy, with the default lease.
const LONGEST_HOLD: Duration = Duration::from_secs(30);
const LONGEST_FENCE: Duration = Duration::from_secs(1);
const HOLD_POLL: Duration = Duration::from_millis(5);
/// How many of one command's keys are brought over at once.
const PULLS_AT_ONCE: usize = 256;

pub const APART: &str = "CROSSSLOT Keys in request don't hash to the same shard, so it cannot be \
                         atomic. Give them one {hash tag} and one route";
const PATTERN_APART: &str = "ERR BY and GET patterns could name keys on other shards. Give them \
                             the key's {hash tag} and route, and let any move of it finish";

impl Call {
    pub(super) async fn forward(
        &self,
        id: CommandId,
        args: Args<'_>,
        reply: &mut Reply,
    ) -> Outcome {
        let keys = class::keys(id.command(), args);
        let view = self.settle(&keys).await?;
        check_together(&view, id, args, &keys)?;
        self.mirror(&view, id, args);
        Ok(reply.raw(&self.send_whole(&view, id, args, &keys).await?))
    }

    async fn send_whole(
        &self,
        view: &View,
        id: CommandId,
        args: Args<'_>,
        keys: Args<'_>,
    ) -> Answer {
        let chase = self.chase(view, keys, TRAITS[id.index()].is_read);
        chase
            .run(async |target| self.begin(self.link(&target.node).await?, target, args).await)
            .await
    }

    pub(super) async fn split(
        &self,
        id: CommandId,
        merge: Merge,
        args: Args<'_>,
        parts: Option<Box<Gather>>,
        reply: &mut Reply,
    ) -> Outcome {
        if !(args.len() - 1).is_multiple_of(merge.width()) {
            return Err(wrong_arity(id.command().name));
        }
        let keys = class::keys(id.command(), args);
        let mut gather = parts.unwrap_or_else(|| {
            let mut gather = Box::<Gather>::default();
            gather.reset(merge, keys.len());
            gather
        });
        let (open, first_part) = (gather.reopen(), gather.parts.len());
        let view = self.settle(&Vec::from_iter(open.iter().map(|key| keys[*key]))).await?;
        self.mirror(&view, id, args);
        open.into_iter().for_each(|key| gather.assign(key, view.place(keys[key])));
        let requests = Vec::from_iter((first_part..gather.parts.len()).map(|part| {
            let mut request = Vec::new();
            gather.request(part, args, |arg| request.push(arg));
            request
        }));
        let mut answers = Vec::new();
        // Setting up a tracked client's links cannot be done twice at once.
        let at_once = if self.client().session.tracking.is_some() { 1 } else { usize::MAX };
        for requests in requests.chunks(at_once) {
            let sent = requests.iter().map(|part| self.send_whole(&view, id, part, &part[1..2]));
            answers.extend(join_all(sent).await);
        }
        for (part, answer) in (first_part..).zip(answers) {
            gather.accept(part, &answer?, false);
        }
        gather.write(reply);
        Ok(reply.later())
    }

    /// Waits until the keys may be used, and brings those that are moving to their destination.
    /// The view must be held until they have been used.
    pub(super) async fn settle(&self, keys: Args<'_>) -> Result<View, Refusal> {
        let began = self.deferred_since.unwrap_or_else(Instant::now);
        loop {
            let view = self.view();
            let moving = Vec::from_iter(keys.iter().filter(|key| view.owner(key).is_moving));
            let is_affected =
                |it: &Move| keys.is_empty() || keys.iter().any(|key| it.may_move(key));
            let is_fenced = self.worker.core().is_fenced
                && view.table.unfinished_move().is_some_and(is_affected);
            let (patience, cause) = match view.transit.filter(|_| !moving.is_empty()) {
                _ if is_fenced => {
                    (LONGEST_FENCE, "this proxy has lost touch with etcd during a move")
                }
                Some(transit) if transit.is_holding => {
                    (LONGEST_HOLD, "the key is about to be moved")
                }
                Some(transit) => {
                    let (from, to) = (&view.backends[transit.from], &view.backends[transit.to]);
                    let (worker, site, lane) = (&self.worker, self.site, self.lane());
                    let transfer = Transfer { worker, site, from, to, lane };
                    for keys in moving.chunks(PULLS_AT_ONCE) {
                        let pulled = join_all(keys.iter().map(|key| transfer.pull(key))).await;
                        pulled.into_iter().collect::<anyhow::Result<()>>()?;
                    }
                    return Ok(view.clone());
                }
                None => return Ok(view.clone()),
            };
            drop(view);
            if began.elapsed() > patience || self.client().life == Life::Gone {
                return Err(format!("TRYAGAIN the command was not run, because {cause}").into());
            }
            self.worker.sleep(HOLD_POLL).await;
        }
    }

    /// For the shard of the first key, or any shard if there are none.
    pub(super) fn chase<'a>(&'a self, view: &View, keys: &[&'a [u8]], is_read: bool) -> Chase<'a> {
        let (backend, aim) = match keys.first() {
            Some(key) => (view.backends[view.owner(key).backend()].clone(), Aim::Key(key)),
            None => (view.home().clone(), Aim::Any),
        };
        let (worker, site, failing_since) = (&self.worker, self.site, self.deferred_since);
        Chase { worker, site, backend, aim, is_read, failing_since }
    }

    pub(super) async fn link(&self, node: &Arc<Node>) -> Result<LinkKey, Fault> {
        if self.client().session.tracking.is_some() {
            return Ok(self.own_link(node).await?.link);
        }
        let lane = self.lane();
        self.worker.core().links.try_shared(node, lane)
    }

    /// Sends a request, after those that must come just before it.
    pub(super) fn begin(&self, link: LinkKey, target: &Target, args: Args) -> Expected {
        let caching = self.client().session.tracking.as_ref().and_then(|it| it.caching);
        if target.is_asking {
            self.worker.tell(link, &["ASKING"]);
            // Each of the two applies to the next command only, so this read goes untracked.
            if caching == Some(true) {
                self.worker.core().invalidate_everything(self.key);
            }
        } else if let Some(caching) = caching {
            self.worker.tell(link, &["CLIENT", "CACHING", if caching { "YES" } else { "NO" }]);
        }
        self.worker.send(Ok(link), args)
    }

    fn mirror(&self, view: &View, id: CommandId, args: Args) {
        if self.deferred_since.is_none() {
            let lane = self.lane();
            mirror::copy(view, &mut self.worker.core().links, &self.worker.shared, lane, id, args);
        }
    }
}

pub fn check_together(site: &Site, id: CommandId, args: Args, keys: Args) -> Result<(), Refusal> {
    if !site.are_together(keys) {
        return Err(APART.into());
    }
    let is_near = |pattern: &[u8]| {
        let fixed = pattern.split(|byte| *byte == b'*').next().unwrap_or_default();
        let owner = site.owner(fixed);
        let has_tag = site.backends[owner.backend()].tag(fixed).len() < fixed.len();
        has_tag && !owner.is_moving && site.are_together(&[keys[0], fixed])
    };
    if site.is_one_server() || sort_patterns(id, args).all(is_near) {
        Ok(())
    } else {
        Err(PATTERN_APART.into())
    }
}

/// The arguments of SORT that name further keys.
pub fn sort_patterns<'a>(id: CommandId, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> {
    let options = if id.command().name.starts_with("sort") { &args[2..] } else { &[] };
    let patterns = options.windows(2).filter(|pair| is(pair[0], "by") || is(pair[0], "get"));
    patterns.map(|pair| pair[1]).filter(|pattern| pattern.contains(&b'*'))
}
