//! Copies of requests for a second back end. They never hold up or fail a client's own request.

use spec::{Categories, CommandId};

use super::links::{Links, Waiter};
use crate::class::{self, Class, TRAITS};
use crate::node::Lane;
use crate::routing::Site;
use crate::shared::{Shared, add};

/// Copies a command that has keys.
pub fn copy(
    site: &Site,
    links: &mut Links,
    shared: &Shared,
    lane: Lane,
    id: CommandId,
    args: &[&[u8]],
) {
    let traits = TRAITS[id.index()];
    if site.mirrors.iter().all(Option::is_none)
        || id.command().categories.contains(Categories::PUBSUB)
    {
        return;
    }
    let mut send =
        |key, args: &[&[u8]]| copy_all(site, links, shared, lane, key, traits.is_read, &[args]);
    match traits.class {
        // The mirror has shards of its own, so each key goes alone.
        Class::Split(merge) => args[1..]
            .chunks_exact(merge.width())
            .for_each(|group| send(group[0], &[&args[..1], group].concat())),
        _ => match id.command().sole_key() {
            Some(index) => send(args[index], args),
            None => class::keys(id.command(), args).iter().take(1).for_each(|key| send(key, args)),
        },
    }
}

/// Copies requests that belong together to the mirror's shard for `key`.
pub fn copy_all(
    site: &Site,
    links: &mut Links,
    shared: &Shared,
    lane: Lane,
    key: &[u8],
    is_read: bool,
    requests: &[&[&[u8]]],
) {
    let source = site.owner(key).backend();
    let is_wanted = !is_read || site.backends[source].settings.mirror_reads;
    let Some(mirror) = site.mirrors[source].filter(|_| is_wanted) else { return };
    match site.backends[mirror].primary(key).and_then(|node| links.shared(node, lane)) {
        Some(link) => {
            requests.iter().for_each(|args| links.send(link, args, Some(Waiter::Nobody)));
            add(&shared.counts.mirrored, 1);
        }
        None => add(&shared.counts.mirror_drops, 1),
    }
}
