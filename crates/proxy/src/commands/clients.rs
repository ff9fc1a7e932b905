//! CLIENT, which concerns the proxy's own clients and never the servers'.

use std::sync::atomic::Ordering::Relaxed;

use resp::Reply;

use super::{Args, Call, Outcome, Refusal, SYNTAX, integer, is, lower};
use crate::shared::{Mail, Profile, Shared};
use crate::worker::Replies;

type Filter<'a> = Box<dyn Fn(&Profile) -> bool + 'a>;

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
            ("setname", [text]) => profile.details.lock().name = client_name(text)?,
            ("setinfo", [option, text]) => {
                let (option, mut details) = (lower(option), profile.details.lock());
                let field = match option.as_str() {
                    "lib-name" => &mut details.library_name,
                    "lib-ver" => &mut details.library_version,
                    _ => return Err(format!("ERR Unrecognized option '{option}'").into()),
                };
                *field = label(&option, text)?;
            }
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
        let filters = match args {
            [] => Vec::new(),
            [name, values @ ..]
                if is(name, "id") && !values.is_empty()
                    || is(name, "type") && values.len() == 1 =>
            {
                values.iter().map(|value| filter(name, value)).collect::<Result<_, _>>()?
            }
            _ => return Err(SYNTAX.into()),
        };
        let mut all = self.worker.shared.clients_of(self.site);
        all.retain(|profile| filters.is_empty() || filters.iter().any(|selects| selects(profile)));
        Ok(reply.text(String::from_iter(all.iter().map(|it| describe(it, &self.worker.shared)))))
    }

    fn kill(&self, args: Args, reply: &mut Reply) -> Outcome {
        let (own_id, is_old_form) = (self.client().profile.id, args.len() == 1);
        let (mut filters, mut spares_caller) = (Vec::new(), !is_old_form);
        for pair in args.chunks(2) {
            match pair {
                [address] if is_old_form => filters.push(filter(b"addr", address)?),
                [name, value] if is(name, "skipme") && (is(value, "yes") || is(value, "no")) => {
                    spares_caller = is(value, "yes");
                }
                [name, value] => filters.push(filter(name, value)?),
                _ => return Err(SYNTAX.into()),
            }
        }
        let mut doomed = self.worker.shared.clients_of(self.site);
        doomed.retain(|it| !(spares_caller && it.id == own_id) && filters.iter().all(|f| f(it)));
        for profile in &doomed {
            if profile.id == own_id { self.leave() } else { profile.post(Mail::Kill) }
        }
        match doomed.len() {
            0 if is_old_form => Err("ERR No such client".into()),
            _ if is_old_form => Ok(reply.ok()),
            count => Ok(reply.count(count)),
        }
    }

    fn unblock(&self, id: i64, manner: Args, reply: &mut Reply) -> Outcome {
        let with_error = match manner {
            [] => false,
            [word] if is(word, "timeout") || is(word, "error") => is(word, "error"),
            _ => return Err("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR".into()),
        };
        let target = self.worker.shared.find_client(self.site, id.cast_unsigned());
        let target = target.filter(|profile| profile.details.lock().is_blocked);
        target
            .iter()
            .for_each(|profile| profile.post(|client| Mail::Unblock { client, with_error }));
        Ok(reply.flag(target.is_some()))
    }
}

fn filter<'a>(name: &[u8], value: &'a [u8]) -> Result<Filter<'a>, Refusal> {
    let is_subscriber = |profile: &Profile| profile.details.lock().subscriptions != [0; 3];
    let number = || integer(value).map(i64::cast_unsigned);
    Ok(match (lower(name).as_str(), lower(value).as_str()) {
        ("id", _) => number().map(|id| Box::new(move |it: &Profile| it.id == id))?,
        ("maxage", _) => number().map(|age| Box::new(move |it: &Profile| age_of(it) >= age))?,
        ("addr", _) => Box::new(move |it| it.peer.to_string().as_bytes() == value),
        ("laddr", _) => Box::new(move |it| it.local.to_string().as_bytes() == value),
        ("user", _) => Box::new(move |it| it.details.lock().user == value),
        ("type", "normal") => Box::new(move |it| !is_subscriber(it)),
        ("type", "pubsub") => Box::new(is_subscriber),
        ("type", "master" | "primary" | "slave" | "replica") => Box::new(|_| false),
        ("type", kind) => return Err(format!("ERR Unknown client type '{kind}'").into()),
        _ => return Err(SYNTAX.into()),
    })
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

pub fn client_name(text: &[u8]) -> Result<String, Refusal> {
    label("Client names", text)
}

fn label(what: &str, text: &[u8]) -> Result<String, Refusal> {
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(
            format!("ERR {what} cannot contain spaces, newlines or special characters.").into()
        );
    }
    Ok(String::from_utf8_lossy(text).into_owned())
}
