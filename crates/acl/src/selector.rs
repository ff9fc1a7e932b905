//! One set of commands, keys and channels. A request must fit wholly within one of a user's.

use indexmap::{IndexMap, IndexSet};
use resp::{Replied, Reply};
use spec::{CommandId, Flags, KeyFlags, glob};

use crate::commands::CommandRules;
use crate::{Denial, Reason, RuleError};

#[derive(Clone)]
pub(crate) struct Selector {
    commands: CommandRules,
    /// `None` is every key.
    keys: Option<IndexMap<Vec<u8>, Access>>,
    /// `None` is every channel.
    channels: Option<IndexSet<Vec<u8>>>,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    struct Access: u8 {
        const READ = 1;
        const WRITE = 2;
    }
}

impl Access {
    /// A command that sees only a key's type, length or presence needs neither, but still needs
    /// some pattern to match.
    fn needed_for(flags: KeyFlags) -> Self {
        let writes = KeyFlags::UPDATE | KeyFlags::INSERT | KeyFlags::DELETE;
        let mut access = Self::empty();
        access.set(Self::READ, flags.contains(KeyFlags::ACCESS));
        access.set(Self::WRITE, flags.intersects(writes));
        access
    }
}

impl Selector {
    /// Allows no command and no key.
    pub fn new(all_channels: bool) -> Self {
        Self {
            commands: CommandRules::new(false),
            keys: Some(IndexMap::new()),
            channels: (!all_channels).then(IndexSet::new),
        }
    }

    pub fn check(&self, id: CommandId, args: &[&[u8]]) -> Result<(), Denial> {
        let command = id.command();
        if !self.commands.allows(id, args) && !command.flags.contains(Flags::NO_AUTH) {
            return Err(Denial { reason: Reason::Command, index: 0, id });
        }
        let mut denial = None;
        if self.keys.is_some() {
            command.for_each_key(args, |index, flags| {
                if denial.is_none() && !self.allows_key(args[index], flags) {
                    denial = Some(Denial { reason: Reason::Key, index, id });
                }
            });
        }
        if self.channels.is_some() {
            command.for_each_channel(args, |index, is_pattern| {
                if denial.is_none() && !self.allows_channel(args[index], is_pattern) {
                    denial = Some(Denial { reason: Reason::Channel, index, id });
                }
            });
        }
        denial.map_or(Ok(()), Err)
    }

    pub fn allows_key(&self, key: &[u8], flags: KeyFlags) -> bool {
        let needed = Access::needed_for(flags);
        self.keys.as_ref().is_none_or(|patterns| {
            patterns.iter().any(|(pattern, access)| {
                access.contains(needed) && glob::matches(pattern, key, false)
            })
        })
    }

    pub fn reads_every_key(&self) -> bool {
        self.keys.as_ref().is_none_or(|patterns| {
            patterns.get(&b"*"[..]).is_some_and(|access| access.contains(Access::READ))
        })
    }

    /// A subscription to a pattern needs that very pattern.
    pub fn allows_channel(&self, channel: &[u8], is_pattern: bool) -> bool {
        match &self.channels {
            None => true,
            Some(patterns) if is_pattern => patterns.contains(channel),
            Some(patterns) => patterns.iter().any(|pattern| glob::matches(pattern, channel, false)),
        }
    }

    pub fn allows_everything(&self) -> bool {
        self.keys.is_none() && self.channels.is_none() && self.commands.allows_all()
    }

    pub fn apply(&mut self, rule: &[u8]) -> Result<(), RuleError> {
        match (&rule.to_ascii_lowercase()[..], rule) {
            (b"allkeys" | b"~*", _) => self.keys = None,
            (b"resetkeys", _) => self.keys = Some(IndexMap::new()),
            (b"allchannels" | b"&*", _) => self.channels = None,
            (b"resetchannels", _) => self.channels = Some(IndexSet::new()),
            (b"allcommands", _) => self.commands = CommandRules::new(true),
            (b"nocommands", _) => self.commands = CommandRules::new(false),
            (_, [b'~' | b'%', ..]) => {
                let patterns = self.keys.as_mut().ok_or(RuleError::AfterAllKeys)?;
                let (access, pattern) = parse_key_rule(rule).ok_or(RuleError::Syntax)?;
                *patterns.entry(pattern.to_vec()).or_default() |= access;
            }
            (_, [b'&', pattern @ ..]) => {
                let patterns = self.channels.as_mut().ok_or(RuleError::AfterAllChannels)?;
                if !is_one_word(pattern) {
                    return Err(RuleError::Syntax);
                }
                patterns.insert(pattern.to_vec());
            }
            (_, [sign @ (b'+' | b'-'), name @ ..]) => self.commands.apply(*sign == b'+', name)?,
            _ => return Err(RuleError::Syntax),
        }
        Ok(())
    }

    /// Rules that recreate this selector, whatever `acl-pubsub-default` is.
    pub fn words(&self) -> Vec<Vec<u8>> {
        let reset = self.channels.iter().map(|_| b"resetchannels".to_vec()).collect();
        [self.key_words(), reset, self.channel_words(), self.commands.words()].concat()
    }

    /// Three fields of a map.
    pub fn write_fields(&self, reply: &mut Reply) -> Replied {
        reply.bulk("commands");
        reply.bulk(self.commands.words().join(&b' '));
        reply.bulk("keys");
        reply.bulk(self.key_words().join(&b' '));
        reply.bulk("channels");
        reply.bulk(self.channel_words().join(&b' '))
    }

    fn key_words(&self) -> Vec<Vec<u8>> {
        let Some(patterns) = &self.keys else { return vec![b"~*".to_vec()] };
        let word = |(index, (pattern, access)): (usize, (&Vec<u8>, &Access))| {
            let prefix = match *access {
                Access::READ => "%R~",
                Access::WRITE => "%W~",
                // No pattern may follow `~*`, so that spelling would not load again.
                _ if pattern == b"*" && index + 1 < patterns.len() => "%RW~",
                _ => "~",
            };
            [prefix.as_bytes(), pattern].concat()
        };
        patterns.iter().enumerate().map(word).collect()
    }

    fn channel_words(&self) -> Vec<Vec<u8>> {
        let Some(patterns) = &self.channels else { return vec![b"&*".to_vec()] };
        patterns.iter().map(|pattern| [b"&", &pattern[..]].concat()).collect()
    }
}

/// Reads `~pattern`, or `%` and some of `R` and `W` before that.
fn parse_key_rule(rule: &[u8]) -> Option<(Access, &[u8])> {
    let mut parts = rule.splitn(2, |byte| *byte == b'~');
    let access = match &parts.next()?.to_ascii_uppercase()[..] {
        b"%R" => Access::READ,
        b"%W" => Access::WRITE,
        b"" | b"%RW" | b"%WR" => Access::all(),
        _ => return None,
    };
    let pattern = parts.next().unwrap_or_default();
    is_one_word(pattern).then_some((access, pattern))
}

/// Whether `text` would come back whole from an ACL file.
pub(crate) fn is_one_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| matches!(byte, 0 | b'\t'..=b'\r' | b' '))
}
