//! Logging in, permissions and ACL. Users are the proxy's own; servers see only the proxy's login.

use std::time::{SystemTime, UNIX_EPOCH};

use acl::{AclError, Context, Reason, Users};
use resp::Reply;
use spec::{Categories, CommandId, Flags};

use super::clients::describe;
use super::keyed::sort_patterns;
use super::{Args, Call, Outcome, Refusal, SYNTAX, integer, is, keyless, lower};
use crate::class::TRAITS;
use crate::shared::Mail;

const LOG_LEN: usize = 128;
const DEFAULT_LOG_COUNT: usize = 10;
const DEFAULT_PASSWORD_BITS: i64 = 256;

impl Call {
    pub(super) fn log_in(
        &self,
        command: &str,
        name: &[u8],
        password: &[u8],
    ) -> Result<(), Refusal> {
        let user = self.view().accounts.users.read().authenticate(name, password).cloned();
        let Some(user) = user else {
            self.log_refusal(Reason::Auth, command.as_bytes(), name);
            return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
        };
        let session = &mut self.client().session;
        (session.user, session.is_logged_in) = (user, true);
        Ok(())
    }

    pub(super) fn authorize(&self, id: CommandId, args: Args) -> Result<(), Refusal> {
        if !self.client().session.is_logged_in {
            return Err("NOAUTH Authentication required.".into());
        }
        let command = id.command();
        let only_looks = matches!(command.name, "config|get" | "client|list" | "slowlog|get");
        if self.view().settings.withholds_admin
            && command.flags.contains(Flags::ADMIN)
            && !only_looks
        {
            return Err(
                "NOPERM the pools of a nutcracker.yml take no administrative commands".into()
            );
        }
        let user = self.client().session.user.clone();
        if let Err(denial) = user.check(id, args) {
            self.log_refusal(denial.reason, denial.object(args), user.name());
            return Err(Refusal(denial.error(&user)));
        }
        // These reach further keys inside the server, where the proxy's users are unknown.
        let is_script = TRAITS[id.index()].is_script && !self.view().settings.trust_scripts;
        let roams = is_script || sort_patterns(id, args).next().is_some();
        if roams && !user.may_read_any_key_in(id, args) {
            return Err(
                "NOPERM this command could reach keys beyond the user's patterns, which the \
                        proxy cannot check"
                    .into(),
            );
        }
        Ok(())
    }

    fn log_refusal(&self, reason: Reason, object: &[u8], username: &[u8]) {
        let line = describe(&self.client().profile, &self.worker.shared);
        let (context, client_info) = (Context::TopLevel, line.trim_end().as_bytes());
        let refusal = acl::Refusal { reason, context, object, username, client_info };
        self.view().accounts.refusals.lock().record(refusal, LOG_LEN, unix_millis());
    }

    pub(super) fn acl_command(&self, name: &str, args: Args, reply: &mut Reply) -> Outcome {
        let view = self.view();
        let (users, log) = (&view.accounts.users, &view.accounts.refusals);
        let exists = |id| keyless::refusal(id).is_none();
        let file = || view.settings.acl_file.as_ref().ok_or("ERR the proxy has no acl_file");
        Ok(match (name, args) {
            ("whoami", _) => reply.bulk(self.client().session.user.name()),
            ("users", _) => reply.bulks(users.read().iter().map(|user| user.name())),
            ("list", _) => reply.bulks(users.read().iter().map(|user| user.line())),
            ("getuser", [name]) => match users.read().get(name) {
                Some(user) => user.write(reply),
                None => reply.null(),
            },
            ("setuser", [name, rules @ ..]) => {
                self.change_users(|it| it.set(name, rules)).map(|()| reply.ok())?
            }
            ("deluser", names) => reply.count(self.change_users(|it| it.delete(names))?),
            ("load", _) => {
                let path = file()?;
                self.change_users(|users| users.load_file(path)).map(|()| reply.ok())?
            }
            ("save", _) => {
                let saved = config::replace_file(file()?, &users.read().file_text());
                saved
                    .map(|()| reply.ok())
                    .map_err(|error| format!("ERR cannot save the users: {error}"))?
            }
            ("dryrun", [name, request @ ..]) => {
                match users.read().dry_run(name, request, exists)? {
                    Some(explanation) => reply.bulk(explanation),
                    None => reply.ok(),
                }
            }
            ("genpass", []) => reply.bulk(acl::generate_password(DEFAULT_PASSWORD_BITS)?),
            ("genpass", [bits]) => reply.bulk(acl::generate_password(integer(bits)?)?),
            ("cat", []) => reply.bulks(Vec::from_iter(Categories::all().names())),
            ("cat", [name]) => {
                let category = Categories::named(name);
                let category =
                    category.ok_or_else(|| format!("ERR Unknown category '{}'", lower(name)))?;
                let members = spec::all()
                    .filter(|id| id.command().categories.contains(category) && exists(*id));
                reply.bulks(Vec::from_iter(members.map(|id| id.command().name)))
            }
            ("log", [word]) if is(word, "reset") => {
                log.lock().clear();
                reply.ok()
            }
            ("log", []) => log.lock().write(DEFAULT_LOG_COUNT, unix_millis(), reply),
            ("log", [count]) => {
                log.lock().write(integer(count)?.max(0) as usize, unix_millis(), reply)
            }
            _ => return Err(SYNTAX.into()),
        })
    }

    fn change_users<R>(
        &self,
        change: impl FnOnce(&mut Users) -> Result<R, AclError>,
    ) -> Result<R, Refusal> {
        let result = change(&mut self.view().accounts.users.write())?;
        self.worker.shared.tell_workers(|| Mail::UsersChanged);
        Ok(result)
    }
}

fn unix_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

impl From<AclError> for Refusal {
    fn from(error: AclError) -> Self {
        error.to_string().into()
    }
}
