//! Why a request was refused, and the ways of saying so.

use spec::CommandId;

use crate::User;

/// When no selector allows a request, the greatest denial is reported, since that selector came
/// nearest to allowing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial {
    pub reason: Reason,
    /// The argument at fault.
    pub index: usize,
    pub id: CommandId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Command,
    Key,
    Channel,
    /// A wrong name or password.
    Auth,
    /// A client's certificate names no enabled user.
    TlsCert,
}

impl Reason {
    pub(crate) const COUNT: usize = Self::TlsCert as usize + 1;

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Key => "key",
            Self::Channel => "channel",
            Self::Auth => "auth",
            Self::TlsCert => "tls-cert",
        }
    }
}

impl Denial {
    /// The name of the command, key or channel.
    pub fn object<'a>(&self, args: &[&'a [u8]]) -> &'a [u8] {
        match self.reason {
            Reason::Command => self.id.command().name.as_bytes(),
            _ => args[self.index],
        }
    }

    /// The error for a command that a client sent.
    pub fn error(&self, user: &User) -> Vec<u8> {
        [b"NOPERM ", &self.brief(user)[..]].concat()
    }

    /// The error for a command that a script called.
    pub fn script_error(&self, user: &User) -> Vec<u8> {
        [b"ERR ACL failure in script: ", &self.brief(user)[..]].concat()
    }

    /// The error for a command that was allowed when queued, but is not when EXEC comes.
    pub fn exec_error(&self) -> Vec<u8> {
        let action = match self.reason {
            Reason::Key => "touch the specified keys",
            Reason::Channel => "access one of the channels used as arguments",
            _ => "execute the command or subcommand",
        };
        format!(
            "NOPERM ACLs rules changed between the moment the transaction was accumulated and the \
             EXEC call. This command is no longer allowed for the following reason: no permission \
             to {action}"
        )
        .into()
    }

    /// The answer of ACL DRYRUN, which alone names the key or channel.
    pub fn explain(&self, user: &User, args: &[&[u8]]) -> Vec<u8> {
        let verb = if self.reason == Reason::Command { "run" } else { "access" };
        let middle = format!(" has no permissions to {verb} the '");
        let kind = self.reason.name().as_bytes();
        [b"User ", user.name(), middle.as_bytes(), self.object(args), b"' ", kind].concat()
    }

    fn brief(&self, user: &User) -> Vec<u8> {
        match self.reason {
            Reason::Command => self.explain(user, &[]),
            reason => format!("No permissions to access a {}", reason.name()).into(),
        }
    }
}
