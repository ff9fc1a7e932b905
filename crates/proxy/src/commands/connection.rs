//! What a client says about its own connection, which the proxy answers itself.

use acl::DEFAULT_USER;
use resp::{Protocol, Replied, Reply};

use super::clients::client_name;
use super::{Args, Call, Outcome, REDIS_VERSION, Refusal, SYNTAX, integer, lower, wrong_arity};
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
            ("auth", [_]) if self.view().accounts.users.read().default_user().is_nopass() => {
                return Err("ERR AUTH <password> called without any password configured for the \
                            default user. Are you sure your configuration is correct?"
                    .into());
            }
            ("auth", [password]) => {
                self.log_in("AUTH", DEFAULT_USER, password).map(|()| reply.ok())?
            }
            ("auth", [user, password]) => {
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
        let protocol = match args.first().map(|version| resp::parse_i64(version)) {
            None => self.lane().protocol,
            Some(Some(2)) => Protocol::Resp2,
            Some(Some(3)) => Protocol::Resp3,
            Some(Some(_)) => return Err("NOPROTO unsupported protocol version".into()),
            Some(None) => {
                return Err("ERR Protocol version is not an integer or out of range".into());
            }
        };
        let (mut options, mut login, mut name) = (args.get(1..).unwrap_or_default(), None, None);
        while let [option, rest @ ..] = options {
            options = match (lower(option).as_str(), rest) {
                ("auth", [user, password, rest @ ..]) => {
                    login = Some((user, password));
                    rest
                }
                ("setname", [text, rest @ ..]) => {
                    name = Some(client_name(text)?);
                    rest
                }
                _ => {
                    return Err(Refusal(
                        [b"ERR Syntax error in HELLO option '", *option, b"'"].concat(),
                    ));
                }
            };
        }
        login.map_or(Ok(()), |(user, password)| self.log_in("HELLO", user, password))?;
        let mut client = self.client();
        if !client.session.is_logged_in {
            return Err("NOAUTH HELLO must be called with the client already authenticated, \
                        otherwise the HELLO <proto> AUTH <user> <pass> option can be used to \
                        authenticate the client and select the RESP protocol version at the same time"
                .into());
        }
        name.into_iter().for_each(|name| client.profile.details.lock().name = name);
        (client.session.lane.protocol, reply.protocol) = (protocol, protocol);
        reply.map(7);
        ["server", "redis", "version", REDIS_VERSION, "proto"]
            .iter()
            .for_each(|it| _ = reply.bulk(it));
        reply.count(protocol as usize);
        reply.bulk("id");
        reply.integer(client.profile.id.cast_signed());
        ["mode", "standalone", "role", "master", "modules"]
            .iter()
            .for_each(|it| _ = reply.bulk(it));
        Ok(reply.array(0))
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
