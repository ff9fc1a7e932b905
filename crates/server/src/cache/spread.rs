//! Takes an invalidation by tag to the other primaries of a cluster, until its
//! [`Coverage`] is whole.

use std::io;
use std::time::{Duration, Instant};

use keyspace::Db;
use resp::write_request;
use spec::Flags;
use topology::cluster::{NodeId, Routing, SLOT_COUNT};
use topology::coverage::{Applied, Coverage};

use crate::migrate::{Link, Target};
use crate::shared::{Gates, Shared};

/// For each step of a request to another node.
const TIMEOUT: Duration = Duration::from_secs(2);
/// No round begins later than this.
const PATIENCE: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_millis(20);

impl Shared {
    /// `own` is this node's answer, if it has applied the invalidation already.
    pub(super) fn spread(
        &self,
        db: &mut Db,
        tags: &[Vec<u8>],
        own: Option<Applied>,
    ) -> Result<(), String> {
        let bus = self.cluster.as_ref().expect("only a cluster node spreads invalidations");
        let tags = Vec::from_iter(tags.iter().map(Vec::as_slice));
        let (me, started) = (bus.routing().myself().id, Instant::now());
        let (mut coverage, mut problem) = (Coverage::default(), None);
        coverage.note_round(own.map(|applied| (me, applied)).as_slice());
        for round in 0.. {
            if coverage.missing().is_empty() {
                break;
            } else if started.elapsed() > PATIENCE || self.gates().contains(Gates::STOPPING) {
                let (count, reason) = (
                    coverage.missing().len(),
                    problem.unwrap_or("they are moving, or have no owner".into()),
                );
                return Err(format!(
                    "TRYAGAIN The invalidation has not reached {count} slots: {reason}"
                ));
            } else if round > 1 {
                std::thread::sleep(NAP);
            }
            let routing = bus.routing();
            let mut nodes = coverage.next_to_ask(&routing);
            let own = nodes.remove(&me).then(|| (me, self.apply_again(db, &tags)));
            let sent = Vec::from_iter(
                nodes.into_iter().map(|id| (id, self.send_apply(&routing, id, &tags))),
            );
            let heard =
                sent.into_iter().map(|(id, sent)| (id, self.hear_applied(&routing, id, sent)));
            let mut answers = Vec::new();
            for (id, answer) in heard.chain(own) {
                match answer {
                    Ok(applied) => answers.push((id, applied)),
                    Err(reason) => problem = Some(format!("node {id}: {reason}")),
                }
            }
            coverage.note_round(&answers);
        }
        self.log_deletions(db)
    }

    fn apply_again(&self, db: &mut Db, tags: &[&[u8]]) -> Result<Applied, String> {
        db.wait_to_roam();
        db.stop_the_world();
        let gates = self.gates();
        let takes_writes = !gates.pause(Flags::WRITE)
            && !gates.intersects(Gates::FOR_WRITES | Gates::GUARDED | Gates::LOADING);
        let applied = takes_writes.then(|| self.apply_on_node(db, tags));
        self.settle(db);
        applied.ok_or("it takes no writes at present".into())
    }

    fn send_apply(
        &self,
        routing: &Routing,
        id: NodeId,
        tags: &[&[u8]],
    ) -> io::Result<(Target, Link)> {
        let config = self.keyspace.config();
        let peer = routing.peer(id).ok_or(io::Error::other("it has been forgotten"))?;
        let target = Target::of_node(&peer.contact, &config);
        let mut link =
            self.node_links.take(&target).map_or_else(|| target.connect(TIMEOUT, &config), Ok)?;
        let mut requests = Vec::new();
        target.auth_request().inspect(|auth| write_request(&mut requests, auth));
        write_request(&mut requests, &[&[&b"TAG.APPLY"[..]], tags].concat());
        link.send(&mut requests).map(|()| (target, link))
    }

    fn hear_applied(
        &self,
        routing: &Routing,
        id: NodeId,
        sent: io::Result<(Target, Link)>,
    ) -> Result<Applied, String> {
        let (target, mut link) = sent.map_err(|error| error.to_string())?;
        let mut read = || link.read_status().map_err(|error| error.to_string());
        // If logging in fails, the answer after it says what that has cost.
        target.auth_request().map(|_| read()).transpose()?;
        let answer = read()?;
        self.node_links.keep(target, link, self.keyspace.clock().unix_ms());
        match answer {
            Ok(text) => Applied::parse(&String::from_utf8_lossy(&text))
                .ok_or("its answer makes no sense".into()),
            // Redis holds no tags, so it has nothing to invalidate.
            Err(error) if error.starts_with(b"ERR unknown command") => {
                let owns = |&slot: &u16| routing.owner(slot).is_some_and(|owner| owner.id == id);
                Ok(Applied {
                    settled: (0..SLOT_COUNT as u16).filter(owns).collect(),
                    ..Applied::default()
                })
            }
            Err(error) => Err(String::from_utf8_lossy(&error).into_owned()),
        }
    }
}
