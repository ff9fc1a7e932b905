//! Messages and invalidations, from a client's feeds to the client.

use resp::{Protocol, Reply};

use super::Core;
use super::client::ClientKey;
use super::links::LinkKey;
use crate::commands::{Subscription, is_node_local};
use crate::frame;
use crate::shared::Mail;

const INVALIDATION_CHANNEL: &[u8] = b"__redis__:invalidate";
/// In place of a list of keys: all of them.
const EVERYTHING: &[u8] = b"_\r\n";

impl Core {
    pub(super) fn handle_push(&mut self, key: ClientKey, link: LinkKey, push: &[u8]) {
        let Some(client) = self.clients.get_mut(key) else { return };
        let mut items = frame::items(push);
        let (Some(kind), Some(subject)) = (items.next().and_then(frame::bulk), items.next()) else {
            return;
        };
        let name = frame::bulk(subject).unwrap_or_default();
        let (kind, channel) = match kind {
            b"invalidate" => return self.invalidate(key, subject),
            b"message" => (Subscription::Channel, name),
            b"pmessage" => {
                (Subscription::Pattern, items.next().and_then(frame::bulk).unwrap_or(name))
            }
            b"smessage" => (Subscription::Shard, name),
            // The channel's slot has moved, unless the client asked for this.
            b"sunsubscribe"
                if client.session.subscriptions[Subscription::Shard as usize].contains(name) =>
            {
                self.links.all[link].node.suspect();
                return self.upkeep_due.push(key);
            }
            _ => return,
        };
        let is_only_source = kind == Subscription::Shard
            || is_node_local(channel)
            || client.feeds.iter().any(|feed| feed.link == link && feed.hears_all);
        if is_only_source && client.session.subscriptions[kind as usize].contains(name) {
            let is_resp3 = client.session.lane.protocol == Protocol::Resp3;
            client.held_pushes.push(if is_resp3 { b'>' } else { b'*' });
            client.held_pushes.extend_from_slice(&push[1..]);
            self.schedule(key);
        }
    }

    /// Tells a tracked client, or the one that it redirects to, that `keys` have changed.
    fn invalidate(&mut self, key: ClientKey, keys: &[u8]) {
        let client = &mut self.clients[key];
        let Some(tracking) = &mut client.session.tracking else { return };
        let Some(target) = tracking.redirect else { return self.push_invalidation(key, keys) };
        if let Some(profile) = self.shared.find_client(client.site, target) {
            profile.post(|target| Mail::Invalidate(target, keys.into()));
            return;
        }
        tracking.is_redirect_broken = true;
        if client.session.lane.protocol == Protocol::Resp3 {
            let mut push = Reply::new(Protocol::Resp3);
            push.push(2);
            push.bulk("tracking-redir-broken");
            push.integer(target.cast_signed());
            client.held_pushes.extend(push.output.into_vec());
            self.schedule(key);
        }
    }

    pub(super) fn push_invalidation(&mut self, key: ClientKey, keys: &[u8]) {
        let Some(client) = self.clients.get_mut(key) else { return };
        let mut push = Reply::new(client.session.lane.protocol);
        if push.is_resp3() {
            push.push(2);
            push.bulk("invalidate");
        } else if client.session.is_subscribed() {
            push.array(3);
            push.bulk("message");
            push.bulk(INVALIDATION_CHANNEL);
        } else {
            return;
        }
        _ = if keys == EVERYTHING { push.null() } else { push.raw(keys) };
        client.held_pushes.extend(push.output.into_vec());
        self.schedule(key);
    }

    /// For when changes may have gone unheard.
    pub fn invalidate_everything(&mut self, key: ClientKey) {
        self.invalidate(key, EVERYTHING);
    }

    pub(super) fn handle_lost_link(&mut self, key: ClientKey, link: LinkKey) {
        let Some(client) = self.clients.get_mut(key) else { return };
        let mut attachments = client.own_links.iter().chain(&client.feeds);
        let Some(node) = attachments.find(|it| it.link == link).map(|it| it.node.id) else {
            return;
        };
        let own = client.own_links.iter_mut().find(|own| own.node.id == node);
        let was_tracked = own.is_some_and(|own| std::mem::take(&mut own.is_tracked));
        client.own_links.retain(|own| own.link != link);
        client.feeds.retain(|feed| feed.link != link);
        self.upkeep_due.push(key);
        if was_tracked {
            self.invalidate_everything(key);
        }
    }
}
