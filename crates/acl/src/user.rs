//! One version of one user.

use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering};

use indexmap::IndexSet;
use resp::{Replied, Reply};
use spec::{CommandId, KeyFlags};

use crate::error::lossy;
use crate::password::PasswordHash;
use crate::selector::Selector;
use crate::{AclError, Denial, RuleError};

/// A user's rules never change: [`Users`](crate::Users) makes a new version and marks this one
/// stale. So a connection checks requests against its own `Arc<User>` without a lock, and still
/// obeys a change from the moment that it is acknowledged.
// Every request reads `state`, so it must not share a cache line with the `Arc`'s counts.
#[repr(align(64))]
pub struct User {
    state: AtomicU8,
    name: Vec<u8>,
    /// Tells this user from a namesake that was created after it was deleted.
    pub(crate) serial: u64,
    pub(crate) rules: Rules,
}

const UNRESTRICTED: u8 = 0;
const RESTRICTED: u8 = 1;
const STALE: u8 = 2;

impl User {
    pub(crate) fn new(name: &[u8], serial: u64, rules: Rules) -> Self {
        let is_free = rules.all_selectors().any(Selector::allows_everything);
        let state = AtomicU8::new(if is_free { UNRESTRICTED } else { RESTRICTED });
        Self { state, name: name.to_vec(), serial, rules }
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// Whether this is the current version, and allows every request.
    #[inline]
    pub fn is_unrestricted(&self) -> bool {
        self.state.load(Ordering::Acquire) == UNRESTRICTED
    }

    /// Whether the user has been changed or deleted; see [`Users::latest`](crate::Users::latest).
    #[inline]
    pub fn is_stale(&self) -> bool {
        self.state.load(Ordering::Acquire) == STALE
    }

    pub(crate) fn mark_stale(&self) {
        self.state.store(STALE, Ordering::SeqCst);
    }

    pub fn is_enabled(&self) -> bool {
        self.rules.is_enabled
    }

    /// Whether any password will do.
    pub fn is_nopass(&self) -> bool {
        self.rules.is_nopass
    }

    /// Whether a connection may be this user without logging in.
    pub fn is_open(&self) -> bool {
        self.is_enabled() && self.is_nopass()
    }

    /// `args` is the whole request, which must satisfy the command's arity.
    pub fn check(&self, id: CommandId, args: &[&[u8]]) -> Result<(), Denial> {
        let Err(mut nearest) = self.rules.root.check(id, args) else { return Ok(()) };
        for selector in &self.rules.selectors {
            let Err(denial) = selector.check(id, args) else { return Ok(()) };
            nearest = nearest.max(denial);
        }
        Err(nearest)
    }

    /// Whether one selector allows both the request and reading any key, as the patterns of
    /// SORT's BY and GET need.
    pub fn may_read_any_key_in(&self, id: CommandId, args: &[&[u8]]) -> bool {
        let mut selectors = self.rules.all_selectors();
        selectors.any(|selector| selector.reads_every_key() && selector.check(id, args).is_ok())
    }

    /// By its key patterns alone, whatever commands it may run.
    pub fn may_read_key(&self, key: &[u8]) -> bool {
        self.rules.all_selectors().any(|selector| selector.allows_key(key, KeyFlags::ACCESS))
    }

    pub fn may_read_every_key(&self) -> bool {
        self.rules.all_selectors().any(Selector::reads_every_key)
    }

    pub fn may_use_channel(&self, channel: &[u8], is_pattern: bool) -> bool {
        self.rules.all_selectors().any(|selector| selector.allows_channel(channel, is_pattern))
    }

    /// The name, then rules that recreate the user.
    pub fn words(&self) -> Vec<Vec<u8>> {
        let rules = &self.rules;
        let mut words = vec![self.name.clone()];
        words.extend(rules.flags().map(Vec::from));
        words.extend(rules.passwords.iter().map(|hash| format!("#{}", hash.to_hex()).into()));
        words.extend(rules.root.words());
        let enclose =
            |selector: &Selector| [b"(", &selector.words().join(&b' ')[..], b")"].concat();
        words.extend(rules.selectors.iter().map(enclose));
        words
    }

    /// The user as a line of ACL LIST or of the ACL file.
    pub fn line(&self) -> Vec<u8> {
        [b"user ", &self.words().join(&b' ')[..]].concat()
    }

    /// The reply of ACL GETUSER.
    pub fn write(&self, reply: &mut Reply) -> Replied {
        let rules = &self.rules;
        reply.map(6);
        reply.bulk("flags");
        reply.counted(Reply::set, |reply| rules.flags().map(|flag| reply.bulk(flag)).count());
        reply.bulk("passwords");
        reply.bulks(rules.passwords.iter().map(|hash| hash.to_hex()));
        rules.root.write_fields(reply);
        reply.bulk("selectors");
        rules.selectors.iter().fold(reply.array(rules.selectors.len()), |_, selector| {
            reply.map(3);
            selector.write_fields(reply)
        })
    }
}

/// Leaves out the password hashes.
impl fmt::Debug for User {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("User").field(&lossy(&self.name)).finish()
    }
}

/// What a user's rules add up to.
#[derive(Clone)]
pub(crate) struct Rules {
    is_enabled: bool,
    is_nopass: bool,
    sanitizes_payloads: bool,
    passwords: IndexSet<PasswordHash>,
    root: Selector,
    selectors: Vec<Selector>,
}

impl Rules {
    /// A new user, who is off and may do nothing. `all_channels` is `acl-pubsub-default`.
    pub fn new(all_channels: bool) -> Self {
        Self {
            is_enabled: false,
            is_nopass: false,
            sanitizes_payloads: true,
            passwords: IndexSet::new(),
            root: Selector::new(all_channels),
            selectors: Vec::new(),
        }
    }

    pub fn accept(&self, password: PasswordHash) -> bool {
        self.is_enabled & (self.is_nopass | password.is_among(&self.passwords))
    }

    pub fn apply(&mut self, rule: &[u8], all_channels: bool) -> Result<(), RuleError> {
        match (&rule.to_ascii_lowercase()[..], rule) {
            (b"", _) => {}
            (word @ (b"on" | b"off"), _) => self.is_enabled = word == b"on",
            (b"sanitize-payload", _) => self.sanitizes_payloads = true,
            (b"skip-sanitize-payload", _) => self.sanitizes_payloads = false,
            (word @ (b"nopass" | b"resetpass"), _) => {
                self.is_nopass = word == b"nopass";
                self.passwords.clear();
            }
            (b"clearselectors", _) => self.selectors.clear(),
            (b"reset", _) => *self = Self::new(all_channels),
            (_, [b'>', password @ ..]) => self.add_password(PasswordHash::of(password)),
            (_, [b'#', hash @ ..]) => self.add_password(PasswordHash::from_hex(hash)?),
            (_, [b'<', password @ ..]) => self.remove_password(PasswordHash::of(password))?,
            (_, [b'!', hash @ ..]) => self.remove_password(PasswordHash::from_hex(hash)?)?,
            (_, [b'(', rules @ .., b')']) => {
                // A saved selector is not quoted, and a pattern in it may hold a lone quote.
                let words = resp::split_words(rules).unwrap_or_else(|_| split_at_spaces(rules));
                let mut selector = Selector::new(all_channels);
                words.iter().try_for_each(|rule| selector.apply(rule))?;
                if selector.words().iter().any(|word| word.ends_with(b")")) {
                    return Err(RuleError::EndsSelector);
                }
                self.selectors.push(selector);
            }
            _ => self.root.apply(rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: PasswordHash) {
        self.passwords.insert(hash);
        self.is_nopass = false;
    }

    fn remove_password(&mut self, hash: PasswordHash) -> Result<(), RuleError> {
        self.passwords.shift_remove(&hash).then_some(()).ok_or(RuleError::NoSuchPassword)
    }

    fn all_selectors(&self) -> impl Iterator<Item = &Selector> {
        [&self.root].into_iter().chain(&self.selectors)
    }

    fn flags(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            Some(if self.is_enabled { "on" } else { "off" }),
            self.is_nopass.then_some("nopass"),
            Some(if self.sanitizes_payloads {
                "sanitize-payload"
            } else {
                "skip-sanitize-payload"
            }),
        ];
        flags.into_iter().flatten()
    }
}

/// Makes one rule of each selector that arrived as several words, such as `(+get` and `~a)`.
pub(crate) fn join_selectors(words: &[impl AsRef<[u8]>]) -> Result<Vec<Vec<u8>>, AclError> {
    let mut words = words.iter().map(AsRef::as_ref);
    let mut rules = Vec::new();
    while let Some(first) = words.next() {
        let mut rule = first.to_vec();
        while rule.starts_with(b"(") && !rule.ends_with(b")") {
            rule.push(b' ');
            rule.extend(words.next().ok_or_else(|| AclError::UnclosedSelector(lossy(first)))?);
        }
        rules.push(rule);
    }
    Ok(rules)
}

fn split_at_spaces(text: &[u8]) -> Vec<Vec<u8>> {
    text.split(|byte| *byte == b' ').filter(|word| !word.is_empty()).map(Vec::from).collect()
}
