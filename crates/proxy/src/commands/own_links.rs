//! Connections that serve one client alone, opened when it first needs them.

use std::cell::RefMut;
use std::sync::Arc;

use super::Call;
use crate::frame;
use crate::node::{Lane, Node};
use crate::worker::{Attachment, Fault, LinkKey, Role, accepted};

impl Call {
    /// A link in the client's lane, tracked if the client is.
    pub(super) async fn own_link(&self, node: &Arc<Node>) -> Result<Attachment, Fault> {
        let lane = self.lane();
        let own = self.attach(node, lane, Role::Own(self.key)).await?;
        let options = self.client().session.tracking.as_ref().map(|it| it.options());
        let mut feed = None;
        if let Some(options) = options.filter(|_| !own.is_tracked) {
            let id = feed.insert(self.feed(node).await?).id.to_string();
            let start = ["CLIENT", "TRACKING", "ON", "REDIRECT", &id].map(Vec::from);
            self.worker.tell(own.link, &["CLIENT", "TRACKING", "OFF"]);
            self.prepare(&own, &[&start[..], &options].concat()).await?;
        }
        for request in node.lane_change(Some(own.lane), lane) {
            self.prepare(&own, &request).await?;
        }
        let has_feed = feed.map(|feed| self.worker.core().links.all.contains_key(feed.link));
        let mut client = self.client();
        let own = find(&mut client.own_links, own.link).filter(|_| has_feed != Some(false));
        let own = own.ok_or_else(|| Fault::unsent(node, "the connection was closed"))?;
        own.lane = lane;
        own.is_tracked |= has_feed.is_some();
        Ok(own.clone())
    }

    pub(super) async fn feed(&self, node: &Arc<Node>) -> Result<Attachment, Fault> {
        self.attach(node, Lane::RESP3, Role::Feed(self.key)).await
    }

    async fn prepare(&self, own: &Attachment, request: &[impl AsRef<[u8]>]) -> Result<(), Fault> {
        let answer = self.worker.send(Ok(own.link), request).await;
        accepted(&own.node, answer).map(drop).map_err(|error| {
            self.worker.core().close_link(own.link, "it could not be prepared");
            Fault::unrouted(error)
        })
    }

    async fn attach(&self, node: &Arc<Node>, lane: Lane, role: Role) -> Result<Attachment, Fault> {
        let known = self.attachments(role).iter().find(|it| it.node.id == node.id).cloned();
        if let Some(known) = known {
            return Ok(known);
        }
        let link = self.worker.core().links.open(node, lane, role)?;
        // Unlike CLIENT ID, HELLO is open to every user.
        let hello = self.worker.send(Ok(link), &["HELLO"]).await;
        let hello = hello.map_err(|fault| Fault::unsent(node, fault.reason()))?;
        if !self.worker.core().links.all.contains_key(link) {
            return Err(Fault::unsent(node, "the connection was closed"));
        }
        let id = frame::field(&hello, "id").and_then(frame::integer).unwrap_or(0);
        let fresh =
            Attachment { node: node.clone(), link, lane, id, is_tracked: false, hears_all: false };
        self.attachments(role).push(fresh.clone());
        Ok(fresh)
    }

    fn attachments(&self, role: Role) -> RefMut<'_, Vec<Attachment>> {
        RefMut::map(self.client(), |client| match role {
            Role::Feed(_) => &mut client.feeds,
            _ => &mut client.own_links,
        })
    }

    /// Closes the feeds that `is_needed` does not want.
    pub(super) fn close_feeds(&self, is_needed: impl Fn(&Attachment) -> bool) {
        let feeds = self.client().feeds.clone();
        for feed in feeds.iter().filter(|feed| !is_needed(feed)) {
            self.worker.core().close_link(feed.link, "it is no longer needed");
        }
    }

    pub(super) fn close_idle_feeds(&self) {
        let client = self.client();
        let is_needed = client.session.is_subscribed() || client.session.tracking.is_some();
        drop(client);
        self.close_feeds(|_| is_needed);
    }
}

pub fn find(attachments: &mut [Attachment], link: LinkKey) -> Option<&mut Attachment> {
    attachments.iter_mut().find(|attachment| attachment.link == link)
}
