//! The ACL command, on the server's users.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::Arc;

use ::acl::{AclError, Log, User, Users};
use commands::{Args, CommandError, Outcome};
use identity::Accounts;
use resp::Reply;
use spec::CommandId;

use crate::connection::State;
use crate::dispatch::{Binding, Call, bind};

pub const HANDLERS: &[Binding] = &[
    bind("acl|cat", run),
    bind("acl|deluser", run),
    bind("acl|dryrun", run),
    bind("acl|genpass", run),
    bind("acl|getuser", run),
    bind("acl|list", run),
    bind("acl|load", run),
    bind("acl|log", run),
    bind("acl|save", run),
    bind("acl|setuser", run),
    bind("acl|users", run),
    bind("acl|whoami", run),
];

fn run(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    identity::acl_command(call, args.all(), reply).map_err(CommandError::new)
}

impl Accounts for Call<'_> {
    fn caller(&self) -> Arc<User> {
        self.conn.user.clone()
    }

    fn users(&self) -> impl Deref<Target = Users> {
        self.shared().users.read()
    }

    /// If the change is to the caller's own cost, its connection closes after the reply.
    fn change_users<R>(
        &mut self,
        change: impl FnOnce(&mut Users) -> Result<R, AclError>,
    ) -> Result<R, AclError> {
        let result = self.shared().change_users(change)?;
        if !self.conn.refresh_user(&self.worker.shared) {
            self.conn.state = State::Closing;
        }
        Ok(result)
    }

    fn refusals(&mut self) -> impl DerefMut<Target = Log> {
        self.worker.shared.acl_log.lock()
    }

    fn file(&self) -> Option<PathBuf> {
        self.worker.db.config().aclfile.clone()
    }

    fn has_command(&self, id: CommandId) -> bool {
        self.shared().routes.is_implemented(id)
    }

    fn unix_millis(&self) -> u64 {
        self.worker.db.now().cast_unsigned()
    }
}
