//! Commands that wait, each on a connection of its client's own.

use std::time::Duration;

use futures_channel::oneshot;
use futures_util::future::{Either, select};
use resp::Reply;
use spec::CommandId;

use super::keyed::check_together;
use super::{Args, Call, Outcome};
use crate::chase::Target;
use crate::worker::{Answer, Attachment, Blocked, Life, View};
use crate::{class, frame};

const RECALLED: &[u8] = b"-UNBLOCKED client unblocked via CLIENT UNBLOCK";
/// How long a server is given to answer, before it is urged again or left.
const GRACE: Duration = Duration::from_millis(20);

struct Wait<'a> {
    keys: Args<'a>,
    view: View,
    /// Whether the proxy has ended the wait, to resume it where the keys have gone.
    is_recalled: bool,
}

impl Call {
    pub(super) async fn block(&self, id: CommandId, args: Args<'_>, reply: &mut Reply) -> Outcome {
        let keys = class::keys(id.command(), args);
        loop {
            let view = self.settle(&keys).await?;
            check_together(&view, id, args, &keys)?;
            let chase = self.chase(&view, &keys, false);
            let mut wait = Wait { keys: &keys, view, is_recalled: false };
            let answer =
                chase.run(async |target| self.attempt(target, args, &mut wait).await).await?;
            if !(wait.is_recalled && answer.starts_with(RECALLED)) {
                return Ok(reply.raw(&answer));
            }
        }
    }

    async fn attempt(&self, target: &Target, args: Args<'_>, wait: &mut Wait<'_>) -> Answer {
        let own = self.own_link(&target.node).await?;
        let mut expected = self.begin(own.link, target, args);
        self.set_blocked(&own, true);
        let answer = loop {
            let (alarm, alarmed) = oneshot::channel();
            let (life, release) = {
                let client = &mut *self.client();
                let blocked = client.blocked.get_or_insert_default();
                blocked.alarm = Some(alarm);
                (client.life, blocked.release)
            };
            wait.is_recalled |= release.is_none() && !self.renew(wait, target);
            if life == Life::Open && release.is_none() && !wait.is_recalled {
                match select(&mut expected, alarmed).await {
                    Either::Left((answer, _)) => break answer,
                    Either::Right(_) => continue,
                }
            }
            // Closing the link instead could lose an element that is already on its way.
            let manner = if release == Some(false) { "TIMEOUT" } else { "ERROR" };
            let request = ["CLIENT", "UNBLOCK", &own.id.to_string(), manner];
            let is_urged = life == Life::Open && own.id != 0 && {
                let urged = self.worker.ask(&own.node, own.lane, &request).await;
                urged.is_ok_and(|reply| !frame::is_error(&reply))
            };
            match select(&mut expected, Box::pin(self.worker.sleep(GRACE))).await {
                Either::Left((answer, _)) => break answer,
                Either::Right(_) if is_urged => {}
                Either::Right(_) => {
                    self.worker.core().close_link(own.link, "the wait had to be broken off");
                    if life != Life::Open {
                        self.worker.core().end_client(self.key, Life::Gone);
                    }
                }
            }
        };
        self.set_blocked(&own, false);
        answer
    }

    fn set_blocked(&self, own: &Attachment, is_blocked: bool) {
        let mut core = self.worker.core();
        core.links.all.get_mut(own.link).into_iter().for_each(|link| link.may_wait = is_blocked);
        core.clients[self.key].blocked = is_blocked.then(Blocked::default);
        core.clients[self.key].publish_details();
        core.schedule(self.key);
    }

    /// Trades the wait's view for the latest, unless that has its keys elsewhere.
    fn renew(&self, wait: &mut Wait, target: &Target) -> bool {
        let (old, new) = (&wait.view, self.view());
        let stays = |key: &&[u8]| {
            let (owner, before) = (new.owner(key), old.owner(key));
            let backend = &new.backends[owner.backend()];
            // A cluster's nodes send a waiting client on by themselves.
            let has_server = backend.is_cluster()
                || backend.is_random()
                || backend.primary(key).is_some_and(|node| node.id == target.node.id);
            let is_held = owner.is_moving && new.transit.is_some_and(|it| it.is_holding);
            has_server && !is_held && backend.name() == old.backends[before.backend()].name()
        };
        let stays = wait.keys.iter().all(stays);
        if stays {
            wait.view = new;
        }
        stays
    }
}
