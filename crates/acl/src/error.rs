//! What can be wrong with a request to change or inspect users.

/// Displays as the error reply.
#[derive(Debug, thiserror::Error)]
pub enum AclError {
    #[error("ERR Error in ACL SETUSER modifier '{rule}': {error}")]
    Rule { rule: String, error: RuleError },
    #[error("ERR Unmatched parenthesis in acl selector starting at '{0}'.")]
    UnclosedSelector(String),
    #[error("ERR Usernames can't contain spaces or null characters")]
    BadUsername,
    #[error("ERR The 'default' user cannot be removed")]
    DefaultIsPermanent,
    #[error("ERR User '{0}' not found")]
    NoSuchUser(String),
    #[error("ERR Command '{0}' not found")]
    NoSuchCommand(String),
    #[error("ERR wrong number of arguments for '{0}' command")]
    WrongArity(&'static str),
    #[error(
        "ERR ACL GENPASS argument must be the number of bits for the output password, a positive \
         number up to 4096"
    )]
    PasswordBits,
    #[error("ERR the system gave no random bytes: {0}")]
    NoRandomness(getrandom::Error),
    /// The text is safe to log: it repeats no rule that could hold a password.
    #[error("ERR {0}")]
    Load(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error("Syntax error")]
    Syntax,
    #[error("Unknown command or category name in ACL")]
    UnknownName,
    #[error(
        "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not \
         have any effect. Try 'resetkeys' to start with an empty list of patterns"
    )]
    AfterAllKeys,
    #[error(
        "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does \
         not have any effect. Try 'resetchannels' to start with an empty list of channels"
    )]
    AfterAllChannels,
    #[error(
        "A pattern in a selector cannot end with ')', which would end it in the ACL file. Write '[)]'"
    )]
    EndsSelector,
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal \
         characters"
    )]
    BadHash,
    #[error("Allowing first-arg of a subcommand is not supported")]
    FirstArgOfSubcommand,
}

pub(crate) fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
