//! Checks commands against their connection's user, and logs the refusals.

use std::sync::Arc;

use acl::{Denial, Reason, Refusal, User};
use commands::{Args, CommandError};
use spec::{CommandId, Flags};

use crate::client::Client;
use crate::connection::{Modes, State};
use crate::dispatch::{Call, Context, Route};
use crate::shared::Shared;

const NO_LOGIN: CommandError = CommandError::fixed("NOAUTH Authentication required.");
const SORTS: [CommandId; 2] = [spec::id("sort"), spec::id("sort_ro")];

impl Call<'_> {
    /// The checks that come before those of the user's rules.
    pub fn check_login(&mut self, route: &Route) -> Result<(), CommandError> {
        if route.flags.contains(Flags::PROTECTED) {
            self.check_enabled(route)?;
        }
        self.refresh_user()?;
        if self.conn.modes.contains(Modes::STRANGER) && !route.flags.contains(Flags::NO_AUTH) {
            return Err(NO_LOGIN);
        }
        Ok(())
    }

    /// Whether [`Call::check_rules`] is sure to pass. Unlike that, it changes and logs nothing.
    #[inline(always)]
    pub fn passes_rules(&self, route: &Route, args: &[&[u8]]) -> bool {
        self.conn.user.is_unrestricted() || self.passes_restrictions(route, args)
    }

    #[inline(never)]
    fn passes_restrictions(&self, route: &Route, args: &[&[u8]]) -> bool {
        let user = &self.conn.user;
        !user.is_stale() && !SORTS.contains(&route.id) && user.check(route.id, args).is_ok()
    }

    /// Checks a command against the user's rules, wherever it runs.
    #[inline]
    pub fn check_rules(&mut self, route: &Route, args: &[&[u8]]) -> Result<(), CommandError> {
        if self.conn.user.is_unrestricted() { Ok(()) } else { self.check_restricted(route, args) }
    }

    /// [`Call::check_rules`] for a command inside another, with the error as
    /// [`Call::run_nested`] gives it.
    #[inline]
    pub fn check_nested(&mut self, route: &Route, args: &[&[u8]]) -> Result<(), Vec<u8>> {
        match self.check_rules(route, args) {
            Err(CommandError::Refused(message)) => Err(message.into_owned()),
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn check_restricted(&mut self, route: &Route, args: &[&[u8]]) -> Result<(), CommandError> {
        self.refresh_user()?;
        if let Err(denial) = self.conn.user.check(route.id, args) {
            self.log_denial(denial.reason, denial.object(args));
            return Err(CommandError::new(self.denial_text(denial)));
        }
        // Redis finds this only when the command runs, so it does not spoil a transaction.
        if SORTS.contains(&route.id) && !self.conn.modes.contains(Modes::IN_MULTI) {
            check_sort(&self.conn.user, route, args)?;
        }
        Ok(())
    }

    fn denial_text(&self, denial: Denial) -> Vec<u8> {
        match self.context {
            Context::Alone => denial.error(&self.conn.user),
            Context::Transaction => denial.exec_error(),
            Context::Script => denial.script_error(&self.conn.user),
        }
    }

    fn refresh_user(&mut self) -> Result<(), CommandError> {
        if self.conn.refresh_user(&self.worker.shared) {
            return Ok(());
        }
        self.conn.state = State::Closing;
        Err(NO_LOGIN)
    }

    fn check_enabled(&mut self, route: &Route) -> Result<(), CommandError> {
        let config = self.worker.db.config();
        let (name, access) = match route.command.name {
            "debug" => ("debug", config.enable_debug_command),
            _ => ("module", config.enable_module_command),
        };
        if access.allows(self.conn.client.peer.is_local()) {
            return Ok(());
        }
        Err(CommandError::new(format!(
            "ERR {} command not allowed. If the enable-{name}-command option is set to \"local\", \
             you can run it from a local connection, otherwise you need to set this option in the \
             configuration file, and then restart the server.",
            name.to_uppercase()
        )))
    }

    fn log_denial(&mut self, reason: Reason, object: &[u8]) {
        let user = self.conn.user.clone();
        self.log_refusal(reason, object, user.name());
    }

    /// Adds to ACL LOG.
    pub fn log_refusal(&mut self, reason: Reason, object: &[u8], username: &[u8]) {
        let context = match self.context {
            Context::Alone if !self.conn.modes.contains(Modes::IN_MULTI) => acl::Context::TopLevel,
            Context::Alone | Context::Transaction => acl::Context::Multi,
            Context::Script => acl::Context::Lua,
        };
        let client_info = &self.describe_client();
        let refusal = Refusal { reason, context, object, username, client_info };
        let (max_len, now) = (self.db().config().acllog_max_len, self.db().now());
        self.shared().acl_log.lock().record(refusal, max_len, now.cast_unsigned());
    }
}

impl Shared {
    /// Checks a blocked command again before it is served, on whichever thread serves it.
    pub fn check_waiter(
        &self,
        client: &Client,
        route: &Route,
        args: &[&[u8]],
    ) -> Result<(), CommandError> {
        let mut user = Arc::clone(&client.profile.lock().user);
        if user.is_stale() {
            // A deleted user's connection is about to be closed, and must take nothing with it.
            user = self.latest_user(&user).ok_or(CommandError::Retry)?;
        }
        user.check(route.id, args).map_err(|denial| {
            let object = denial.object(args).to_vec();
            self.visit(client, move |worker, conn| {
                Call::new(worker, conn).log_denial(denial.reason, &object);
            });
            CommandError::new(denial.error(&user))
        })
    }
}

/// SORT's patterns reach keys that the request does not name, so they need leave to read all.
fn check_sort(user: &User, route: &Route, request: &[&[u8]]) -> Result<(), CommandError> {
    if user.may_read_any_key_in(route.id, request) {
        return Ok(());
    }
    let mut args = Args::new(request, 2);
    while let Some(word) = args.keyword() {
        let width = match &*word {
            b"LIMIT" => 2,
            b"BY" | b"GET" | b"STORE" => 1,
            _ => 0,
        };
        let option = match (&*word, args.take(width)) {
            (b"BY", Some([pattern])) if pattern.contains(&b'*') => "BY",
            (b"GET", Some(_)) => "GET",
            _ => continue,
        };
        return Err(CommandError::new(format!(
            "ERR {option} option of SORT denied due to insufficient ACL permissions."
        )));
    }
    Ok(())
}
