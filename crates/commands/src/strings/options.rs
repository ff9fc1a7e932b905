//! The options that SET, MSETEX, GETEX and INCREX share.

use keyspace::Expiry;

use super::condition::Comparison;
use crate::deadline::TimeForm;
use crate::{Args, CommandError};

/// What a command asks of its key's deadline, before the time has been checked.
#[derive(Clone, Copy)]
pub enum Lifetime<'a> {
    Keep,
    Persist,
    Ends(TimeForm, &'a [u8]),
}

impl<'a> Lifetime<'a> {
    /// Reads the option that `word` starts, if it is one of these.
    #[inline]
    pub fn parse(word: &[u8], args: &mut Args<'a>) -> Option<Self> {
        match word {
            b"KEEPTTL" => Some(Self::Keep),
            b"PERSIST" => Some(Self::Persist),
            _ => Some(Self::Ends(TimeForm::from_keyword(word)?, args.optional()?)),
        }
    }

    #[inline]
    pub fn expiry(self, now: i64, command: &str) -> Result<Expiry, CommandError> {
        match self {
            Self::Keep => Ok(Expiry::Keep),
            Self::Persist => Ok(Expiry::Clear),
            Self::Ends(form, amount) => form.parse_positive(amount, now, command).map(Expiry::At),
        }
    }

    fn is_same_option(self, other: Self) -> bool {
        match (self, other) {
            (Self::Keep, Self::Keep) | (Self::Persist, Self::Persist) => true,
            (Self::Ends(form, _), Self::Ends(other, _)) => form == other,
            _ => false,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grammar {
    Set,
    Msetex,
    Getex,
}

#[derive(Default)]
pub struct Options<'a> {
    /// True after XX, and false after NX.
    pub must_exist: Option<bool>,
    pub comparison: Option<(Comparison, &'a [u8])>,
    pub get: bool,
    pub lifetime: Option<Lifetime<'a>>,
}

impl<'a> Options<'a> {
    /// An option may be repeated, and then its last value counts. NX and XX may follow a
    /// comparison but not come before one, as in Redis.
    pub fn parse(mut args: Args<'a>, grammar: Grammar) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(word) = args.keyword() {
            let is_allowed = match &*word {
                b"NX" | b"XX" => {
                    let must_exist = &*word == b"XX";
                    let before = options.must_exist.replace(must_exist);
                    grammar != Grammar::Getex && before != Some(!must_exist)
                }
                b"GET" => {
                    options.get = true;
                    grammar == Grammar::Set
                }
                word if let Some(comparison) = Comparison::from_keyword(word) => {
                    let before = options.comparison.replace((comparison, args.bytes()?));
                    grammar == Grammar::Set
                        && options.must_exist.is_none()
                        && before.is_none_or(|(before, _)| before == comparison)
                }
                word => {
                    let lifetime = Lifetime::parse(word, &mut args).ok_or(CommandError::SYNTAX)?;
                    let before = options.lifetime.replace(lifetime);
                    let belongs = match lifetime {
                        Lifetime::Keep => grammar != Grammar::Getex,
                        Lifetime::Persist => grammar == Grammar::Getex,
                        Lifetime::Ends(..) => true,
                    };
                    belongs && before.is_none_or(|before| before.is_same_option(lifetime))
                }
            };
            if !is_allowed {
                return Err(CommandError::SYNTAX);
            }
        }
        Ok(options)
    }

    /// The expiry of a string that replaces another.
    #[inline]
    pub fn expiry(&self, now: i64, command: &str) -> Result<Expiry, CommandError> {
        self.lifetime.unwrap_or(Lifetime::Persist).expiry(now, command)
    }
}
