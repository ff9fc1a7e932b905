//! What a client says about its own connection, which the proxy answers itself.

use identity::Greeting;
use resp::{Replied, Reply};

use super::{Args, Call, Outcome, SYNTAX, integer, wrong_arity};
use crate::frame;
use crate::worker::{Fault, Session};

impl Call {
    pub(super) fn connection_command(&self, name: &str, args: Args, reply: &mut Reply) -> Outcome {
        Ok(match (name, args) {
            ("ping", [_, _, ..]) => return Err(wrong_arity(name)),
            ("ping", _) if self.client().session.is_only_listening() => {
                reply.bulks([b"pong", args.first().copied().unwrap_or_default()])
            }
            ("ping", []) => reply.simple("PONG"),
            ("ping" | "echo", [message]) => reply.bulk(message),
            ("hello", _) => self.hello(args, reply)?,
            ("auth", _) => {
                let (user, password) =
                    identity::credentials(args, &self.view().accounts.users.read())?;
                self.log_in("AUTH", user, password).map(|()| reply.ok())?
            }
            ("quit", _) => {
                self.leave();
                reply.ok()
            }
            ("reset", _) => self.reset(reply),
            ("monitor", _) => {
                self.set_monitoring(true);
                reply.ok()
            }
            ("role", _) => reply.raw(b"*3\r\n$6\r\nmaster\r\n:0\r\n*0\r\n"),
            ("readonly" | "readwrite", _) => reply.ok(),
            _ => return Err(SYNTAX.into()),
        })
    }

    fn hello(&self, args: Args, reply: &mut Reply) -> Outcome {
        let Greeting { protocol, login, name } = Greeting::parse(args)?;
        login.map_or(Ok(()), |(user, password)| self.log_in("HELLO", user, password))?;
        let mut client = self.client();
        if !client.session.is_logged_in {
            return Err(Greeting::NO_LOGIN.into());
        }
        name.into_iter().for_each(|name| client.profile.details.lock().name = name);
        let protocol = protocol.unwrap_or(client.session.lane.protocol);
        (client.session.lane.protocol, reply.protocol) = (protocol, protocol);
        Ok(Greeting::answer(client.profile.id, "standalone", Some("master"), reply))
    }

    fn set_monitoring(&self, is_on: bool) {
        let profile = self.client().profile.clone();
        self.view().accounts.monitors.set(&profile, is_on);
    }

    fn reset(&self, reply: &mut Reply) -> Replied {
        self.set_monitoring(false);
        self.end_transaction();
        self.replace_tracking(None);
        let user = self.view().accounts.users.read().default_user().clone();
        self.client().session = Session::new(user);
        self.client().profile.details.lock().name.clear();
        self.close_idle_feeds();
        reply.simple("RESET")
    }

    pub(super) async fn select(&self, index: &[u8], reply: &mut Reply) -> Outcome {
        let (view, lane) = (self.view(), self.lane());
        let database = i32::try_from(integer(index)?)
            .or(Err("ERR value is out of range, value must between -2147483648 and 2147483647"))?;
        let database = u32::try_from(database).or(Err("ERR DB index is out of range"))?;
        if database != 0 && database != lane.database {
            if !view.has_databases() {
                return Err("ERR SELECT is not allowed, since a back end is a cluster or is \
                            confined to one database"
                    .into());
            }
            // A server knows how many it has. Nothing can come between these two on the link.
            let node =
                view.home().spokesman().ok_or_else(|| Fault::unrouted("no server is known"))?;
            let link = self.worker.core().links.try_shared(node, lane)?;
            let tried = self.worker.send(Ok(link), &[b"SELECT", index]);
            self.worker.tell(link, &["SELECT", &lane.database.to_string()]);
            let tried = tried.await?;
            if frame::is_error(&tried) {
                return Ok(reply.raw(&tried));
            }
        }
        self.client().session.lane.database = database;
        Ok(reply.ok())
    }
}
