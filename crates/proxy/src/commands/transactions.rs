//! MULTI and WATCH. The proxy queues the commands itself, and sends them to their shard at EXEC.

use std::sync::Arc;

use futures_util::future::join_all;
use resp::{Replied, Reply};
use spec::{CommandId, Flags};

use super::keyed::{APART, check_together};
use super::{Args, Call, Outcome, Refusal, is, keyless};
use crate::chase::Target;
use crate::class::{self, TRAITS};
use crate::frame;
use crate::node::Node;
use crate::worker::{Answer, LinkKey, View, mirror};

const MAX_QUEUED_BYTES: usize = 1 << 30;
/// What keeping an argument costs beside its bytes.
const ARGUMENT_OVERHEAD: usize = 48;
const DISCARDED: &str = "EXECABORT Transaction discarded because of: ";

#[derive(Default)]
pub struct Transaction {
    queued: Vec<(CommandId, Vec<Vec<u8>>)>,
    bytes: usize,
    is_spoiled: bool,
}

pub struct Watch {
    node: Arc<Node>,
    link: LinkKey,
    keys: Vec<Vec<u8>>,
    /// Whether changes to some key may go unseen, so that EXEC must fail.
    is_broken: bool,
}

impl Transaction {
    pub fn queued(&self) -> usize {
        self.queued.len()
    }
}

impl Call {
    pub(super) fn multi(&self, reply: &mut Reply) -> Outcome {
        match &mut self.client().session.transaction {
            Some(_) => Err("ERR MULTI calls can not be nested".into()),
            none => {
                *none = Some(Transaction::default());
                Ok(reply.ok())
            }
        }
    }

    pub(super) fn queue(&self, id: CommandId, args: Args, reply: &mut Reply) -> Outcome {
        let (view, command) = (self.view(), id.command());
        if command.flags.contains(Flags::NO_MULTI) {
            return Err("ERR Command not allowed inside a transaction".into());
        }
        keyless::check_in_transaction(&view, id)?;
        let session = &mut self.client().session;
        let transaction = session.transaction.get_or_insert_default();
        transaction.bytes += args.iter().map(|arg| arg.len() + ARGUMENT_OVERHEAD).sum::<usize>();
        if transaction.bytes > MAX_QUEUED_BYTES {
            return Err("ERR the transaction is larger than 1 GB".into());
        }
        transaction.queued.push((id, args.iter().map(|arg| arg.to_vec()).collect()));
        Ok(reply.simple("QUEUED"))
    }

    /// A command that is refused before it runs makes the transaction fail, or at EXEC ends it.
    pub(super) fn spoil_transaction(&self, args: Args, refusal: Refusal) -> Refusal {
        if is(args[0], "exec") {
            self.end_transaction();
            let reason = refusal.0.strip_prefix(b"ERR ").unwrap_or(&refusal.0);
            return Refusal([DISCARDED.as_bytes(), reason].concat());
        }
        self.client().session.transaction.iter_mut().for_each(|it| it.is_spoiled = true);
        refusal
    }

    pub(super) fn discard(&self, reply: &mut Reply) -> Outcome {
        self.client().session.transaction.as_ref().ok_or("ERR DISCARD without MULTI")?;
        self.end_transaction();
        Ok(reply.ok())
    }

    pub(super) fn end_transaction(&self) {
        self.client().session.transaction = None;
        self.unwatch(&mut Reply::default());
    }

    pub(super) fn unwatch(&self, reply: &mut Reply) -> Replied {
        let watch = self.client().session.watch.take();
        watch.into_iter().for_each(|watch| self.worker.tell(watch.link, &["UNWATCH"]));
        reply.ok()
    }

    pub(super) async fn watch(&self, keys: Args<'_>, reply: &mut Reply) -> Outcome {
        if self.client().session.transaction.is_some() {
            return Err("ERR WATCH inside MULTI is not allowed".into());
        }
        let view = self.settle(keys).await?;
        let earlier = self.client().session.watch.as_ref().map(|watch| watch.keys[0].clone());
        if !view.are_together(&Vec::from_iter(keys.iter().copied().chain(earlier.as_deref()))) {
            return Err(APART.into());
        }
        let (args, mut used) = ([&[&b"WATCH"[..]], keys].concat(), None);
        let answer = self.chase(&view, keys, true).run(async |target| {
            let own = used.insert(self.own_link(&target.node).await?);
            self.begin(own.link, target, &args).await
        });
        let answer = answer.await?;
        if let Some(own) = used.filter(|_| !frame::is_error(&answer)) {
            let fresh =
                Watch { node: own.node, link: own.link, keys: Vec::new(), is_broken: false };
            let mut client = self.client();
            let watch = client.session.watch.get_or_insert(fresh);
            watch.keys.extend(keys.iter().map(|key| key.to_vec()));
            if watch.link != own.link {
                watch.is_broken = true;
                drop(client);
                self.worker.tell(own.link, &["UNWATCH"]);
            }
        }
        Ok(reply.raw(&answer))
    }

    pub(super) async fn exec(&self, reply: &mut Reply) -> Outcome {
        let transaction = self.client().session.transaction.take();
        let outcome = self.commit(&transaction.ok_or("ERR EXEC without MULTI")?, reply).await;
        self.end_transaction();
        outcome
    }

    async fn commit(&self, transaction: &Transaction, reply: &mut Reply) -> Outcome {
        if transaction.is_spoiled {
            return Err("EXECABORT Transaction discarded because of previous errors.".into());
        }
        let ids = Vec::from_iter(transaction.queued.iter().map(|(id, _)| *id));
        let queued = transaction.queued.iter().map(|(_, words)| words.iter().map(Vec::as_slice));
        let queued = Vec::from_iter(queued.map(Vec::from_iter));
        let commands = || ids.iter().copied().zip(&queued);
        let watched = self.client().session.watch.as_ref().map_or(Vec::new(), |it| it.keys.clone());
        let mut keys = Vec::from_iter(watched.iter().map(Vec::as_slice));
        keys.extend(commands().flat_map(|(id, args)| class::keys(id.command(), args)));

        let view = self.settle(&keys).await?;
        let check = |(id, args): (CommandId, &Vec<&[u8]>)| {
            self.authorize(id, args)?;
            check_together(&view, id, args, &class::keys(id.command(), args))
        };
        let together = if view.are_together(&keys) { Ok(()) } else { Err(APART.into()) };
        together
            .and_then(|()| commands().try_for_each(check))
            .map_err(|Refusal(reason)| Refusal([DISCARDED.as_bytes(), &reason].concat()))?;

        let is_read = ids.iter().all(|id| TRAITS[id.index()].is_read);
        let answer = if watched.is_empty() {
            let chase = self.chase(&view, &keys, is_read);
            let attempt = async |target: &Target| {
                self.send_transaction(self.link(&target.node).await?, target, &queued).await
            };
            chase.run(attempt).await?
        } else {
            match self.send_watched(&view, keys[0], &queued).await {
                Some(answer) => answer?,
                None => return Ok(reply.null_array()),
            }
        };
        commands().for_each(|(id, args)| self.worker.core().cache.note_request(id, args));
        if let Some(key) = keys.first().filter(|_| frame::items(&answer).next().is_some()) {
            let (multi, exec): (Args, Args) = (&[b"MULTI"], &[b"EXEC"]);
            let all = Vec::from_iter(
                [multi].into_iter().chain(queued.iter().map(Vec::as_slice)).chain([exec]),
            );
            let (lane, shared) = (self.lane(), &self.worker.shared);
            mirror::copy_all(
                &view,
                &mut self.worker.core().links,
                shared,
                lane,
                key,
                is_read,
                &all,
            );
        }
        Ok(reply.raw(&answer))
    }

    /// Gives nothing if the watch has not held, which clients take as a reason to start again.
    async fn send_watched(&self, view: &View, key: &[u8], queued: &[Vec<&[u8]>]) -> Option<Answer> {
        let watch =
            self.client().session.watch.as_ref().map(|it| (it.node.clone(), it.link, it.is_broken));
        let (node, link, is_broken) = watch?;
        let backend = &view.backends[view.owner(key).backend()];
        // Within a cluster, the node itself knows best whether it still has the key.
        let is_there = match backend.is_cluster() || backend.is_random() {
            true => backend.nodes.iter().any(|other| other.id == node.id),
            false => backend.primary(key).is_some_and(|primary| primary.id == node.id),
        };
        if is_broken || !is_there || self.own_link(&node).await.ok()?.link != link {
            return None;
        }
        let target = Target { node, is_asking: false };
        match self.send_transaction(link, &target, queued).await {
            Ok(reply) if target.node.reach.fails_over && frame::is_deferral(&reply) => {
                target.node.suspect();
                None
            }
            answer => Some(answer),
        }
    }

    /// Gives EXEC's reply, unless the server has deferred a command: then that deferral.
    async fn send_transaction(
        &self,
        link: LinkKey,
        target: &Target,
        queued: &[Vec<&[u8]>],
    ) -> Answer {
        drop(self.begin(link, target, &[b"MULTI"]));
        let queueing = Vec::from_iter(queued.iter().map(|args| self.worker.send(Ok(link), args)));
        let reply = self.worker.send(Ok(link), &["EXEC"]).await?;
        if !reply.starts_with(b"-EXECABORT") || !target.node.reach.fails_over {
            return Ok(reply);
        }
        let reason = reply[1..].strip_prefix(DISCARDED.as_bytes()).map(|it| [b"-", it].concat());
        let mut errors = join_all(queueing).await.into_iter().flatten().chain(reason);
        Ok(errors.find(|error| frame::is_deferral(error)).unwrap_or(reply))
    }
}
