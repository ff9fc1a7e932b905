//! The description of an option, and the macro that turns the table into them.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::Config;
use crate::syntax::{Refusal, Syntax, WRONG_COUNT, Words};

/// What an option does in larder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Works,
    /// It is checked and stored, and changes nothing, for this reason.
    None(&'static str),
    /// Ignoring it would be unsafe, so only its default is accepted, for this reason.
    DefaultOnly(&'static str),
}

/// One row of the table of options.
pub struct OptionSpec {
    pub name: String,
    pub aliases: Vec<&'static str>,
    pub effect: Effect,
    /// The manual's heading for a working option.
    pub topic: &'static str,
    pub meaning: &'static str,
    /// Words for a default that depends on the machine.
    pub varying_default: Option<&'static str>,
    /// CONFIG SET cannot change it.
    pub is_fixed: bool,
    /// CONFIG GET shows it only when asked by name.
    pub is_hidden: bool,
    /// CONFIG SET needs `enable-protected-configs`.
    pub(crate) is_protected: bool,
    pub(crate) is_sensitive: bool,
    pub(crate) field: Box<dyn Field>,
}

impl OptionSpec {
    pub(crate) fn new(
        field_name: &str,
        effect: Effect,
        meaning: &'static str,
        field: impl Field + 'static,
    ) -> Self {
        Self {
            name: field_name.replace('_', "-"),
            aliases: Vec::new(),
            effect,
            topic: "",
            meaning: meaning.trim(),
            varying_default: None,
            is_fixed: false,
            is_hidden: false,
            is_protected: false,
            is_sensitive: false,
            field: Box::new(field),
        }
    }

    pub(crate) fn alias(mut self, name: &'static str) -> Self {
        self.aliases.push(name);
        self
    }

    pub(crate) fn default_is(self, words: &'static str) -> Self {
        Self { varying_default: Some(words), ..self }
    }

    pub(crate) fn fixed(self) -> Self {
        Self { is_fixed: true, ..self }
    }

    pub(crate) fn hidden(self) -> Self {
        Self { is_hidden: true, ..self }
    }

    pub(crate) fn protected(self) -> Self {
        Self { is_protected: true, ..self }
    }

    pub(crate) fn sensitive(self) -> Self {
        Self { is_sensitive: true, ..self }
    }

    /// The name, then the aliases.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter().chain(self.aliases.iter().copied())
    }

    /// The value as CONFIG GET shows it.
    pub fn value(&self, config: &Config) -> Vec<u8> {
        self.field.show(config)
    }

    /// Why larder cannot run with the value that `config` has for this.
    pub(crate) fn unsupported(&self, config: &Config) -> Option<Refusal> {
        let Effect::DefaultOnly(reason) = self.effect else { return None };
        (self.value(config) != self.value(&DEFAULTS))
            .then(|| format!("{reason}, and ignoring this option would be unsafe"))
    }
}

static DEFAULTS: LazyLock<Config> = LazyLock::new(Config::default);

/// Every option, in the order of the table.
pub fn options() -> &'static [OptionSpec] {
    static OPTIONS: LazyLock<Vec<OptionSpec>> = LazyLock::new(crate::table::describe);
    &OPTIONS
}

/// Looks up a name or an alias, in any letter case.
pub(crate) fn find(name: &[u8]) -> Option<&'static OptionSpec> {
    static BY_NAME: LazyLock<HashMap<&[u8], &OptionSpec>> = LazyLock::new(|| {
        let entries =
            |option: &'static OptionSpec| option.names().map(move |n| (n.as_bytes(), option));
        options().iter().flat_map(entries).collect()
    });
    BY_NAME.get(&name.to_ascii_lowercase()[..]).copied()
}

/// Whether the option's value is a secret, to be kept out of logs, MONITOR and SLOWLOG.
pub fn is_sensitive(name: impl AsRef<[u8]>) -> bool {
    find(name.as_ref()).is_some_and(|option| option.is_sensitive)
}

/// A field of [`Config`] with its type erased; see [`Syntax`].
pub(crate) trait Field: Send + Sync {
    fn is_list(&self) -> bool;
    fn read(&self, config: &mut Config, words: &[Vec<u8>]) -> Result<(), Refusal>;
    fn write(&self, config: &Config) -> Vec<Words>;
    fn show(&self, config: &Config) -> Vec<u8>;
}

pub(crate) struct TypedField<T, S> {
    pub syntax: S,
    pub get: fn(&Config) -> &T,
    pub get_mut: fn(&mut Config) -> &mut T,
}

impl<T, S: Syntax<T> + Send + Sync> Field for TypedField<T, S> {
    fn is_list(&self) -> bool {
        S::IS_LIST
    }

    fn read(&self, config: &mut Config, words: &[Vec<u8>]) -> Result<(), Refusal> {
        if !S::IS_LIST && words.len() != 1 {
            return Err(WRONG_COUNT.into());
        }
        self.syntax.read(words, (self.get_mut)(config))
    }

    fn write(&self, config: &Config) -> Vec<Words> {
        self.syntax.write((self.get)(config))
    }

    fn show(&self, config: &Config) -> Vec<u8> {
        self.syntax.show((self.get)(config))
    }
}

/// Declares [`Config`], its defaults and `describe` from groups of rows with the same [`Effect`]:
/// `field: Type = default, syntax, marks…;`. A mark is a method of [`OptionSpec`].
macro_rules! table {
    ($($effect:expr $(, $topic:literal)? => {$(
        $(#[doc = $doc:literal])*
        $field:ident: $type:ty = $default:expr, $syntax:expr $(, $mark:ident $($arg:literal)?)*;
    )*})*) => {
        /// The server's options, each named as in redis.conf.
        #[derive(Clone, PartialEq)]
        pub struct Config {
            $($($(#[doc = $doc])* pub $field: $type,)*)*
            /// The words after `user` on each such line: a name, then ACL rules.
            pub users: Vec<Vec<Vec<u8>>>,
            /// Pairs of a command's name and its new name. An empty new name removes the command.
            pub rename_command: Vec<(String, String)>,
            /// The absolute path of the file that the options came from.
            pub file: Option<PathBuf>,
            /// The working directory at start, where the file's relative paths begin.
            pub start_dir: PathBuf,
        }

        impl Default for Config {
            fn default() -> Self {
                Self {
                    $($($field: $default,)*)*
                    users: Vec::new(),
                    rename_command: Vec::new(),
                    file: None,
                    start_dir: ".".into(),
                }
            }
        }

        pub(crate) fn describe() -> Vec<OptionSpec> {
            let groups = [$((concat!($($topic)?), vec![$(
                OptionSpec::new(stringify!($field), $effect, concat!($($doc),*), TypedField::<$type, _> {
                    syntax: $syntax,
                    get: |config| &config.$field,
                    get_mut: |config| &mut config.$field,
                })$(.$mark($($arg)?))*,
            )*]),)*];
            let under = |(topic, rows): (_, Vec<_>)| {
                rows.into_iter().map(move |row| OptionSpec { topic, ..row })
            };
            groups.into_iter().flat_map(under).collect()
        }
    };
}
pub(crate) use table;
