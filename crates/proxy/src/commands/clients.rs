//! CLIENT, which concerns the proxy's own clients and never the servers'.

use std::sync::atomic::Ordering::Relaxed;

use identity::{Facts, Kill, Kind, LibraryField, Listing};
use resp::Reply;

use super::{Args, Call, Outcome, SYNTAX, integer, is, lower};
use crate::shared::{Mail, Profile, Shared};
use crate::worker::Replies;

impl Call {
    pub(super) fn client_command(&self, name: &str, args: Args, reply: &mut Reply) -> Outcome {
        let (profile, shared) = (self.client().profile.clone(), &self.worker.shared);
        match (name, args) {
            ("id", _) => return Ok(reply.integer(profile.id.cast_signed())),
            ("getname", _) => {
                return Ok(reply
                    .bulk_or_null(Some(&profile.details.lock().name).filter(|it| !it.is_empty())));
            }
            ("info", _) => return Ok(reply.text(describe(&profile, shared))),
            ("list", _) => return self.list(args, reply),
            ("kill", _) => return self.kill(args, reply),
            ("unblock", [id, manner @ ..]) => return self.unblock(integer(id)?, manner, reply),
            ("caching", [word]) => return self.set_caching(word, reply),
            ("getredir", _) => return Ok(reply.integer(self.redirect_id())),
            ("trackinginfo", _) => return Ok(self.describe_tracking(reply)),
            ("setname", [text]) => profile.details.lock().name = identity::client_name(text)?,
            ("setinfo", [option, text]) => match identity::library_info(option, text)? {
                (LibraryField::Name, text) => profile.details.lock().library_name = text,
                (LibraryField::Version, text) => profile.details.lock().library_version = text,
            },
            ("reply", [mode]) => {
                let replies = &mut self.client().session.replies;
                *replies = match lower(mode).as_str() {
                    "on" => Replies::On,
                    "skip" if *replies != Replies::Off => Replies::Skip(2),
                    "skip" | "off" => Replies::Off,
                    _ => return Err(SYNTAX.into()),
                };
            }
            // The proxy evicts no clients, and never redirects them.
            ("no-evict", [mode]) if is(mode, "on") || is(mode, "off") => {}
            ("capa", _) => {}
            _ => return Err(SYNTAX.into()),
        }
        Ok(reply.ok())
    }

    fn list(&self, args: Args, reply: &mut Reply) -> Outcome {
        let mut all = self.worker.shared.clients_of(self.site);
        all.sort_by_key(|profile| profile.id);
        let all = Listing::parse(args)?.select(all, |profile| (profile.id, kind_of(profile)));
        Ok(reply.text(String::from_iter(all.iter().map(|it| describe(it, &self.worker.shared)))))
    }

    fn kill(&self, args: Args, reply: &mut Reply) -> Outcome {
        let own_id = self.client().profile.id;
        let order = Kill::parse(args, own_id, &self.view().accounts.users.read())?;
        let mut doomed = self.worker.shared.clients_of(self.site);
        doomed.retain(|profile| {
            let user = profile.details.lock().user.clone();
            order.selects(&Facts {
                id: profile.id,
                kind: kind_of(profile),
                peer: &profile.peer,
                local: &profile.local,
                user: &user,
                age_seconds: age_of(profile),
            })
        });
        for profile in &doomed {
            if profile.id == own_id { self.leave() } else { profile.post(Mail::Kill) }
        }
        Ok(order.answer(doomed.len(), reply)?)
    }

    fn unblock(&self, id: i64, manner: Args, reply: &mut Reply) -> Outcome {
        let with_error = identity::unblocks_with_error(manner)?;
        let target = self.worker.shared.find_client(self.site, id.cast_unsigned());
        let target = target.filter(|profile| profile.details.lock().is_blocked);
        target
            .iter()
            .for_each(|profile| profile.post(|client| Mail::Unblock { client, with_error }));
        Ok(reply.flag(target.is_some()))
    }
}

fn kind_of(profile: &Profile) -> Kind {
    Kind::of_client(profile.details.lock().subscriptions != [0; 3])
}

fn age_of(profile: &Profile) -> u64 {
    profile.connected_at.elapsed().as_secs()
}

/// A line of CLIENT LIST.
pub fn describe(profile: &Profile, shared: &Shared) -> String {
    let (Profile { id, peer, local, .. }, details) = (profile, profile.details.lock());
    let [sub, psub, ssub] = details.subscriptions;
    let marks = [
        ('P', sub + psub + ssub > 0),
        ('x', details.queued.is_some()),
        ('b', details.is_blocked),
        ('t', details.is_tracking),
    ];
    let flags = String::from_iter(marks.iter().filter(|mark| mark.1).map(|mark| mark.0));
    format!(
        "id={id} addr={peer} laddr={local} name={} age={} idle={} flags={} db={} sub={sub} \
         psub={psub} ssub={ssub} multi={} user={} resp={} lib-name={} lib-ver={}\n",
        details.name,
        age_of(profile),
        shared.started.elapsed().as_secs().saturating_sub(profile.active_at.load(Relaxed)),
        if flags.is_empty() { "N" } else { &flags },
        details.lane.database,
        details.queued.map_or(-1, |count| count as i64),
        String::from_utf8_lossy(&details.user),
        details.lane.protocol as u8,
        details.library_name,
        details.library_version,
    )
}
