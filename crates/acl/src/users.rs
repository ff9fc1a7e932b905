//! All the users, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use spec::CommandId;

use crate::error::lossy;
use crate::password::PasswordHash;
use crate::selector::is_one_word;
use crate::user::{Rules, join_selectors};
use crate::{AclError, User};

/// The user of a connection that has not logged in. It always exists.
pub const DEFAULT_USER: &[u8] = b"default";

/// Every change is applied whole or not at all.
pub struct Users {
    by_name: BTreeMap<Vec<u8>, Arc<User>>,
    next_serial: u64,
    /// The rule that `requirepass` stands for.
    default_password: Vec<u8>,
    /// `acl-pubsub-default`: whether new users and selectors start with every channel.
    pub all_channels_by_default: bool,
}

impl Default for Users {
    fn default() -> Self {
        let mut users = Self {
            by_name: BTreeMap::new(),
            next_serial: 0,
            default_password: b"nopass".into(),
            all_channels_by_default: false,
        };
        users.replace_all(BTreeMap::new());
        users
    }
}

impl Users {
    pub fn get(&self, name: &[u8]) -> Option<&Arc<User>> {
        self.by_name.get(name)
    }

    pub fn default_user(&self) -> &Arc<User> {
        &self.by_name[DEFAULT_USER]
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<User>> {
        self.by_name.values()
    }

    /// The current version of a user, or `None` if it was deleted, even if its name is back.
    pub fn latest(&self, user: &User) -> Option<&Arc<User>> {
        self.get(user.name()).filter(|latest| latest.serial == user.serial)
    }

    pub fn authenticate(&self, name: &[u8], password: &[u8]) -> Option<&Arc<User>> {
        // Hashing first keeps the time taken from telling which names exist.
        let hash = std::hint::black_box(PasswordHash::of(password));
        self.get(name).filter(|user| user.rules.accept(hash))
    }

    /// ACL SETUSER.
    pub fn set(&mut self, name: &[u8], words: &[impl AsRef<[u8]>]) -> Result<(), AclError> {
        if !is_one_word(name) {
            return Err(AclError::BadUsername);
        }
        let mut rules = match self.get(name) {
            Some(user) => user.rules.clone(),
            None => Rules::new(self.all_channels_by_default),
        };
        for rule in join_selectors(words)? {
            let applied = rules.apply(&rule, self.all_channels_by_default);
            applied.map_err(|error| AclError::Rule { rule: lossy(&rule), error })?;
        }
        self.install(name, rules);
        Ok(())
    }

    /// `requirepass`: makes this the default user's only password, or lets it in without one.
    pub fn set_default_password(&mut self, password: Option<&[u8]>) {
        let rule = password.map_or(b"nopass".to_vec(), |password| [b">", password].concat());
        self.set(DEFAULT_USER, &[b"resetpass", &rule[..]]).expect("any password is valid");
        self.default_password = rule;
    }

    /// ACL DELUSER. Says how many of the users existed.
    pub fn delete(&mut self, names: &[&[u8]]) -> Result<usize, AclError> {
        if names.contains(&DEFAULT_USER) {
            return Err(AclError::DefaultIsPermanent);
        }
        let deleted = names.iter().filter_map(|name| self.by_name.remove(*name));
        Ok(deleted.inspect(|user| user.mark_stale()).count())
    }

    /// ACL DRYRUN: why the user may not send `request`, or `None` if it may. `exists` tells which
    /// commands the server has.
    pub fn dry_run(
        &self,
        name: &[u8],
        request: &[&[u8]],
        exists: impl Fn(CommandId) -> bool,
    ) -> Result<Option<Vec<u8>>, AclError> {
        let user = self.get(name).ok_or_else(|| AclError::NoSuchUser(lossy(name)))?;
        let Some(id) = spec::resolve(request).ok().filter(|id| exists(*id)) else {
            return Err(AclError::NoSuchCommand(lossy(request.first().unwrap_or(&&[][..]))));
        };
        if !id.command().accepts(request.len()) {
            return Err(AclError::WrongArity(id.command().name));
        }
        Ok(user.check(id, request).err().map(|denial| denial.explain(user, request)))
    }

    /// Users that keep their names keep their connections. If `default` is not among the new
    /// ones, it may do everything, with the password of `requirepass` if there is one.
    pub(crate) fn replace_all(&mut self, mut new: BTreeMap<Vec<u8>, Rules>) {
        new.entry(DEFAULT_USER.to_vec()).or_insert_with(|| {
            let mut rules = Rules::new(true);
            for rule in [&b"on"[..], &self.default_password, b"allkeys", b"allcommands"] {
                rules.apply(rule, true).expect("a valid rule");
            }
            rules
        });
        let deleted = self.by_name.extract_if(.., |name, _| !new.contains_key(name));
        deleted.for_each(|(_, user)| user.mark_stale());
        new.into_iter().for_each(|(name, rules)| self.install(&name, rules));
    }

    pub(crate) fn install(&mut self, name: &[u8], rules: Rules) {
        let serial = self.get(name).map_or(self.next_serial, |user| user.serial);
        self.next_serial += 1;
        let user = Arc::new(User::new(name, serial, rules));
        if let Some(old) = self.by_name.insert(name.to_vec(), user) {
            old.mark_stale();
        }
    }
}
