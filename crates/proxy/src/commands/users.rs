//! Logging in, permissions and ACL. Users are the proxy's own; servers see only the proxy's login.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use acl::{AclError, Context, Log, Reason, User, Users};
use identity::{Accounts, WRONG_PASSWORD};
use resp::Reply;
use spec::{CommandId, Flags};

use super::clients::describe;
use super::keyed::sort_patterns;
use super::{Args, Call, Outcome, Refusal, keyless};
use crate::class::TRAITS;
use crate::shared::Mail;
use crate::worker::View;

const LOG_LEN: usize = 128;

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
            return Err(WRONG_PASSWORD.into());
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

    pub(super) fn acl_command(&self, request: Args, reply: &mut Reply) -> Outcome {
        Ok(identity::acl_command(&mut Asker { call: self, view: self.view() }, request, reply)?)
    }
}

struct Asker<'a> {
    call: &'a Call,
    view: View,
}

impl Accounts for Asker<'_> {
    fn caller(&self) -> Arc<User> {
        self.call.client().session.user.clone()
    }

    fn users(&self) -> impl Deref<Target = Users> {
        self.view.accounts.users.read()
    }

    fn change_users<R>(
        &mut self,
        change: impl FnOnce(&mut Users) -> Result<R, AclError>,
    ) -> Result<R, AclError> {
        let result = change(&mut self.view.accounts.users.write())?;
        self.call.worker.shared.tell_workers(|| Mail::UsersChanged);
        Ok(result)
    }

    fn refusals(&mut self) -> impl DerefMut<Target = Log> {
        self.view.accounts.refusals.lock()
    }

    fn file(&self) -> Option<PathBuf> {
        self.view.settings.acl_file.clone()
    }

    fn has_command(&self, id: CommandId) -> bool {
        keyless::refusal(id).is_none()
    }

    fn unix_millis(&self) -> u64 {
        unix_millis()
    }
}

fn unix_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
