//! What a task can do with its thread.

use std::cell::{RefCell, RefMut};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_channel::oneshot;
use futures_executor::LocalSpawner;
use futures_util::future::{Either, select};
use futures_util::task::LocalSpawnExt;

use super::links::{Answer, Expected, Fault, LinkKey};
use super::{Core, View};
use crate::frame;
use crate::node::{Lane, Node};
use crate::shared::{Mail, Shared};

#[derive(Clone)]
pub struct Handle {
    pub(super) core: Rc<RefCell<Core>>,
    pub(super) spawner: LocalSpawner,
    pub shared: Arc<Shared>,
}

impl Handle {
    /// Must be let go before the next `await`.
    pub fn core(&self) -> RefMut<'_, Core> {
        self.core.borrow_mut()
    }

    pub fn view(&self, site: usize) -> View {
        self.core().views[site].clone()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.spawner.spawn_local(task).expect("the pool lives as long as its thread");
    }

    pub fn send<A: AsRef<[u8]>>(&self, link: Result<LinkKey, Fault>, args: &[A]) -> Expected {
        self.core().links.call(link, args)
    }

    /// Sends a request whose reply is of no interest.
    pub fn tell<A: AsRef<[u8]>>(&self, link: LinkKey, args: &[A]) {
        drop(self.send(Ok(link), args));
    }

    /// Sends on the link that all clients share.
    pub fn ask<A: AsRef<[u8]>>(&self, node: &Arc<Node>, lane: Lane, args: &[A]) -> Expected {
        let link = self.core().links.try_shared(node, lane);
        self.send(link, args)
    }

    pub async fn sleep(&self, time: Duration) {
        let (sender, receiver) = oneshot::channel();
        self.core().timers.entry(Instant::now() + time).or_default().push(sender);
        _ = receiver.await;
    }

    /// Gives the reply, unless it is an error or takes longer than `patience`.
    pub async fn ask_briefly(
        &self,
        node: &Arc<Node>,
        args: &[&str],
        patience: Duration,
    ) -> Option<Vec<u8>> {
        match select(self.ask(node, Lane::default(), args), pin!(self.sleep(patience))).await {
            Either::Left((answer, _)) => accepted(node, answer).ok(),
            Either::Right(_) => None,
        }
    }

    /// Runs what blocks on a thread of its own.
    pub async fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ((sender, receiver), mailbox) = (oneshot::channel(), self.core().mailbox.clone());
        thread::Builder::new().spawn(move || {
            _ = sender.send(work());
            mailbox.post(Mail::Wake);
        })?;
        receiver.await?
    }
}

/// Takes a server's error reply for a failure too.
pub fn accepted(node: &Node, answer: Answer) -> Result<Vec<u8>> {
    let reply = answer?;
    if frame::is_error(&reply) {
        bail!("server {} answered: {}", node.address, frame::text(&reply));
    }
    Ok(reply)
}
