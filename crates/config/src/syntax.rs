//! How values are read from words and written back. The error texts are Redis's.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub(crate) type Words = Vec<Vec<u8>>;

/// Why a value was refused.
pub(crate) type Refusal = String;

pub(crate) const WRONG_COUNT: &str = "wrong number of arguments";

/// The spelling of a `T`.
pub(crate) trait Syntax<T> {
    /// Whether the value is several words, which CONFIG SET receives joined by spaces.
    const IS_LIST: bool = false;

    /// Unless [`Self::IS_LIST`], there is exactly one word.
    fn read(&self, words: &[Vec<u8>], value: &mut T) -> Result<(), Refusal>;

    /// The values on each line of a file that sets this.
    fn write(&self, value: &T) -> Vec<Words>;

    /// What CONFIG GET answers.
    fn show(&self, value: &T) -> Vec<u8> {
        self.write(value).concat().join(&b' ')
    }
}

/// The spelling of a `T` that is a single word.
pub(crate) trait Word<T> {
    fn parse(&self, word: &[u8]) -> Result<T, Refusal>;
    fn format(&self, value: &T) -> Vec<u8>;
}

/// Makes a [`Word`] usable wherever a [`Syntax`] is.
macro_rules! single_word {
    ($(impl$(<$generic:ident>)? $syntax:ident => $value:ty;)*) => {$(
        impl$(<$generic>)? $crate::syntax::Syntax<$value> for $syntax
        where
            Self: $crate::syntax::Word<$value>,
        {
            fn read(&self, words: &[Vec<u8>], value: &mut $value) -> Result<(), Refusal> {
                *value = self.parse(&words[0])?;
                Ok(())
            }

            fn write(&self, value: &$value) -> Vec<$crate::syntax::Words> {
                vec![vec![self.format(value)]]
            }
        }
    )*};
}
pub(crate) use single_word;

single_word! {
    impl YesNo => bool;
    impl<T> Int => T;
    impl<T> Bytes => T;
    impl Fraction => f64;
    impl Octal => u32;
    impl Hertz => u32;
    impl BacklogBytes => u64;
    impl<T> Text => T;
    impl FileName => PathBuf;
    impl NodeName => Option<String>;
    impl<T> Named => T;
    impl OneOf => &'static str;
}

pub(crate) fn word(value: impl ToString) -> Vec<u8> {
    value.to_string().into_bytes()
}

pub(crate) struct YesNo;

impl Word<bool> for YesNo {
    fn parse(&self, word: &[u8]) -> Result<bool, Refusal> {
        match &word.to_ascii_lowercase()[..] {
            b"yes" => Ok(true),
            b"no" => Ok(false),
            _ => Err("argument must be 'yes' or 'no'".into()),
        }
    }

    fn format(&self, value: &bool) -> Vec<u8> {
        word(if *value { "yes" } else { "no" })
    }
}

/// A whole number between two bounds, inclusive.
pub(crate) struct Int(pub i128, pub i128);

impl Int {
    fn admit<T: TryFrom<i128>>(&self, number: i128) -> Result<T, Refusal> {
        let Self(min, max) = *self;
        T::try_from(number)
            .ok()
            .filter(|_| (min..=max).contains(&number))
            .ok_or_else(|| format!("argument must be between {min} and {max} inclusive"))
    }
}

impl<T: TryFrom<i128> + ToString + Copy> Word<T> for Int {
    fn parse(&self, word: &[u8]) -> Result<T, Refusal> {
        let number = resp::parse_i64(word).ok_or("argument couldn't be parsed into an integer")?;
        self.admit(number.into())
    }

    fn format(&self, value: &T) -> Vec<u8> {
        word(*value)
    }
}

/// A number between zero and one, exclusive.
pub(crate) struct Fraction;

impl Word<f64> for Fraction {
    fn parse(&self, word: &[u8]) -> Result<f64, Refusal> {
        let number = resp::parse_f64(word).filter(|number| *number > 0.0 && *number < 1.0);
        number.ok_or_else(|| "argument must be a number between 0 and 1 exclusive".into())
    }

    fn format(&self, value: &f64) -> Vec<u8> {
        word(value)
    }
}

const UNITS: [(&str, u64); 8] = [
    ("gb", 1 << 30),
    ("mb", 1 << 20),
    ("kb", 1 << 10),
    ("", 1),
    ("b", 1),
    ("k", 1_000),
    ("m", 1_000_000),
    ("g", 1_000_000_000),
];

/// Reads a size such as `64mb`. As in Redis, no digits mean zero and too many mean the largest.
pub fn parse_size(word: &[u8]) -> Option<u64> {
    let (digits, unit) = word.split_at(word.iter().take_while(|b| b.is_ascii_digit()).count());
    let (_, scale) = UNITS.iter().find(|(name, _)| unit.eq_ignore_ascii_case(name.as_bytes()))?;
    let append =
        |sum: u64, digit: &u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
    Some(digits.iter().fold(0, append).saturating_mul(*scale))
}

/// A size with an optional unit, between two bounds, inclusive.
pub(crate) struct Bytes(pub i128, pub i128);

impl<T: TryFrom<i128> + ToString + Copy> Word<T> for Bytes {
    fn parse(&self, word: &[u8]) -> Result<T, Refusal> {
        let size = parse_size(word).ok_or("argument must be a memory value")?;
        Int(self.0, self.1).admit(size.into())
    }

    fn format(&self, value: &T) -> Vec<u8> {
        word(*value)
    }
}

/// A backlog's size, which Redis raises to 16 KB without complaint.
pub(crate) struct BacklogBytes;

impl Word<u64> for BacklogBytes {
    fn parse(&self, word: &[u8]) -> Result<u64, Refusal> {
        Bytes(1, i64::MAX.into()).parse(word).map(|bytes: u64| bytes.max(16 * 1024))
    }

    fn format(&self, value: &u64) -> Vec<u8> {
        word(value)
    }
}

/// A file's permissions.
pub(crate) struct Octal;

impl Word<u32> for Octal {
    fn parse(&self, word: &[u8]) -> Result<u32, Refusal> {
        let mode = u32::from_str_radix(&String::from_utf8_lossy(word), 8)
            .map_err(|_| "argument couldn't be parsed as an octal number")?;
        if mode > 0o777 {
            Err("argument must be between 0 and 777 inclusive".into())
        } else {
            Ok(mode)
        }
    }

    fn format(&self, value: &u32) -> Vec<u8> {
        word(format_args!("{value:o}"))
    }
}

/// A frequency, which Redis brings into its range instead of refusing it.
pub(crate) struct Hertz;

impl Word<u32> for Hertz {
    fn parse(&self, word: &[u8]) -> Result<u32, Refusal> {
        Int(0, i32::MAX.into()).parse(word).map(|hertz: u32| hertz.clamp(1, 500))
    }

    fn format(&self, value: &u32) -> Vec<u8> {
        word(value)
    }
}

/// Any word. For an `Option`, the empty word is `None`.
pub(crate) struct Text;

impl Word<Vec<u8>> for Text {
    fn parse(&self, word: &[u8]) -> Result<Vec<u8>, Refusal> {
        Ok(word.to_vec())
    }

    fn format(&self, value: &Vec<u8>) -> Vec<u8> {
        value.clone()
    }
}

impl Word<String> for Text {
    fn parse(&self, word: &[u8]) -> Result<String, Refusal> {
        String::from_utf8(word.to_vec()).map_err(|_| "argument must be UTF-8 text".into())
    }

    fn format(&self, value: &String) -> Vec<u8> {
        word(value)
    }
}

impl Word<PathBuf> for Text {
    fn parse(&self, word: &[u8]) -> Result<PathBuf, Refusal> {
        Ok(OsStr::from_bytes(word).into())
    }

    fn format(&self, value: &PathBuf) -> Vec<u8> {
        value.as_os_str().as_bytes().to_vec()
    }
}

impl<T> Word<Option<T>> for Text
where
    Text: Word<T>,
{
    fn parse(&self, word: &[u8]) -> Result<Option<T>, Refusal> {
        (!word.is_empty()).then(|| Word::<T>::parse(self, word)).transpose()
    }

    fn format(&self, value: &Option<T>) -> Vec<u8> {
        value.as_ref().map(|value| Word::<T>::format(self, value)).unwrap_or_default()
    }
}

/// A name inside `dir`. Holds the option's name and what it names, for the error.
pub(crate) struct FileName(pub &'static str, pub &'static str);

impl Word<PathBuf> for FileName {
    fn parse(&self, word: &[u8]) -> Result<PathBuf, Refusal> {
        let Self(option, what) = self;
        if word.is_empty() {
            Err(format!("{option} can't be empty"))
        } else if word.contains(&b'/') || word.contains(&b'\\') {
            Err(format!("{option} can't be a path, just a {what}"))
        } else {
            Text.parse(word)
        }
    }

    fn format(&self, value: &PathBuf) -> Vec<u8> {
        Text.format(value)
    }
}

/// What a cluster node calls itself. It stands in other nodes' files, so few characters will do.
pub(crate) enum NodeName {
    Host,
    /// An IP address or a short host name.
    Address,
    Nickname,
}

impl Word<Option<String>> for NodeName {
    fn parse(&self, word: &[u8]) -> Result<Option<String>, Refusal> {
        const HOST: &str = "Hostnames may only contain alphanumeric characters, hyphens or dots";
        let (limit, marks, complaint): (_, &[u8], _) = match self {
            Self::Host => (256, b"-.", HOST),
            Self::Address => (46, b"-.:", HOST),
            Self::Nickname => {
                (256, b"-._/", "Announced human node name contained invalid character")
            }
        };
        if word.len() >= limit {
            Err(format!("Hostnames must be less than {limit} characters"))
        } else if word.iter().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(byte)) {
            Text.parse(word)
        } else {
            Err(complaint.into())
        }
    }

    fn format(&self, value: &Option<String>) -> Vec<u8> {
        Text.format(value)
    }
}

pub(crate) fn must_be_one_of(names: impl IntoIterator<Item = &'static str>) -> Refusal {
    format!("argument(s) must be one of the following: {}", Vec::from_iter(names).join(", "))
}

/// A word of a list, for an option that needs no enum of its own.
pub(crate) struct OneOf(pub &'static [&'static str]);

impl Word<&'static str> for OneOf {
    fn parse(&self, word: &[u8]) -> Result<&'static str, Refusal> {
        let mut names = self.0.iter().copied();
        let found = names.find(|name| word.eq_ignore_ascii_case(name.as_bytes()));
        found.ok_or_else(|| must_be_one_of(self.0.iter().copied()))
    }

    fn format(&self, value: &&'static str) -> Vec<u8> {
        word(value)
    }
}

/// An enum whose variants have names.
pub(crate) trait Choice: Copy + 'static {
    const ALL: &[Self];
    fn word(self) -> &'static str;
}

/// The name of a [`Choice`].
pub(crate) struct Named;

impl<T: Choice> Word<T> for Named {
    fn parse(&self, word: &[u8]) -> Result<T, Refusal> {
        let mut choices = T::ALL.iter().copied();
        let found = choices.find(|choice| word.eq_ignore_ascii_case(choice.word().as_bytes()));
        found.ok_or_else(|| must_be_one_of(T::ALL.iter().map(|choice| choice.word())))
    }

    fn format(&self, value: &T) -> Vec<u8> {
        word(value.word())
    }
}
