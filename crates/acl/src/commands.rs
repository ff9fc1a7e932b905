//! The commands that a selector allows.

use spec::{Categories, CommandId};

use crate::RuleError;
use crate::selector::is_one_word;

/// Redis's commands that `spec` does not describe. A rule may name one, so that Redis's ACL files
/// load; it is kept, and has no effect.
const ABSENT: &str = "arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems \
                      arlen armget armset arnext arop arring arscan arseek arset vadd vcard vdim \
                      vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim";

#[derive(Clone)]
pub(crate) struct CommandRules {
    allowed: [bool; spec::count()],
    /// Commands that are allowed only with a certain first argument, as by `+select|0`.
    first_args: Vec<(CommandId, Vec<u8>)>,
    /// Whether the rules start from `+@all` rather than `-@all`.
    from_all: bool,
    /// The rules since then, in lower case, less those that a later one made pointless. They are
    /// kept because `+@read` means more than today's reading commands.
    history: Vec<Vec<u8>>,
}

impl CommandRules {
    pub fn new(allow_all: bool) -> Self {
        Self {
            allowed: [allow_all; spec::count()],
            first_args: Vec::new(),
            from_all: allow_all,
            history: Vec::new(),
        }
    }

    #[inline]
    pub fn allows(&self, id: CommandId, args: &[&[u8]]) -> bool {
        let is_first = |word: &[u8]| args.get(1).is_some_and(|arg| arg.eq_ignore_ascii_case(word));
        self.allowed[id.index()]
            || self.first_args.iter().any(|(command, word)| *command == id && is_first(word))
    }

    pub fn allows_all(&self) -> bool {
        !self.allowed.contains(&false)
    }

    /// Applies `+name` or `-name`, where the name is of a command, subcommand or `@category`.
    pub fn apply(&mut self, allow: bool, name: &[u8]) -> Result<(), RuleError> {
        let name = name.to_ascii_lowercase();
        if name == b"@all" {
            *self = Self::new(allow);
            return Ok(());
        }
        if let Some(category) = name.strip_prefix(b"@") {
            let category = Categories::named(category).ok_or(RuleError::UnknownName)?;
            let members = spec::all().filter(|id| id.command().categories.contains(category));
            members.for_each(|id| self.set(id, allow));
        } else if let Some(id) = spec::find(&name) {
            self.set(id, allow);
        } else if !ABSENT.split(' ').any(|absent| absent.as_bytes() == name) {
            if !allow {
                return Err(RuleError::UnknownName);
            }
            self.allow_first_arg(&name)?;
        }

        let is_overruled =
            |rule: &[u8]| matches!(rule[1..].strip_prefix(&name[..]), Some([] | [b'|', ..]));
        self.history.retain(|rule| !is_overruled(rule));
        self.history.push([if allow { b"+" } else { b"-" }, &name[..]].concat());
        Ok(())
    }

    /// Rules that recreate these.
    pub fn words(&self) -> Vec<Vec<u8>> {
        let start = if self.from_all { b"+@all" } else { b"-@all" };
        [start.to_vec()].into_iter().chain(self.history.iter().cloned()).collect()
    }

    fn set(&mut self, id: CommandId, allow: bool) {
        self.first_args.retain(|(command, _)| *command != id);
        for id in id.subcommands().chain([id]) {
            self.allowed[id.index()] = allow;
        }
    }

    fn allow_first_arg(&mut self, rule: &[u8]) -> Result<(), RuleError> {
        let bar = rule.iter().rposition(|byte| *byte == b'|').ok_or(RuleError::UnknownName)?;
        let id = spec::find(&rule[..bar]).ok_or(RuleError::UnknownName)?;
        let word = &rule[bar + 1..];
        if id.parent().is_some() {
            return Err(RuleError::FirstArgOfSubcommand);
        }
        if word.is_empty() || !is_one_word(word) {
            return Err(RuleError::Syntax);
        }
        if id.command().is_container() {
            return Err(RuleError::UnknownName);
        }
        let entry = (id, word.to_vec());
        if !self.first_args.contains(&entry) {
            self.first_args.push(entry);
        }
        Ok(())
    }
}
