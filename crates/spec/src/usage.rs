//! The notation for a command's arguments, and the tree that it stands for.
//!
//! | notation | meaning |
//! |---|---|
//! | `NX`, `*` | a token: any word without a lower-case letter |
//! | `member`, `key` | a string; a key |
//! | `count:int` | a value of another type: `int`, `float`, `time`, `pattern` or `key` |
//! | `destination:key2` | a key of key spec 2; otherwise keys take the specs in order |
//! | `(a b)`, `[a b]` | a group, required or optional; a token at its start introduces the rest |
//! | `a\|b` | one of several |
//! | `a...` | one or more |

use crate::Command;

#[derive(Debug, Default)]
pub(crate) struct Argument {
    pub name: String,
    pub kind: Kind,
    pub token: Option<&'static str>,
    pub optional: bool,
    pub multiple: bool,
    /// The token comes again with each repetition.
    pub multiple_token: bool,
    pub children: Vec<Argument>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Of this type, as COMMAND DOCS names it.
    Value(&'static str),
    /// Of this key spec.
    Key(usize),
    PureToken,
    OneOf,
    #[default]
    Block,
}

impl Command {
    pub(crate) fn arguments(&self) -> Vec<Argument> {
        let last_spec = self.key_specs.len().saturating_sub(1);
        let mut parser = Parser { rest: self.usage, keys_seen: 0, last_spec };
        let mut choices = parser.choices();
        assert!(parser.rest.is_empty(), "unbalanced usage of {}", self.name);
        if choices.len() == 1 { choices.remove(0) } else { vec![one_of(choices)] }
    }

    /// The arguments for people to read, such as `<key> [SAMPLES <count>]`.
    pub fn synopsis(&self) -> String {
        let mut text = String::new();
        let mut rest = self.usage;
        while let Some(first) = rest.chars().next() {
            match take_word(&mut rest) {
                "" => {
                    text.push(first);
                    rest = &rest[first.len_utf8()..];
                }
                token if is_token(token) => text += token,
                value => text += &format!("<{}>", split_type(value).0),
            }
        }
        text
    }
}

struct Parser {
    rest: &'static str,
    keys_seen: usize,
    last_spec: usize,
}

impl Parser {
    /// Sequences separated by bars.
    fn choices(&mut self) -> Vec<Vec<Argument>> {
        let mut choices = vec![std::iter::from_fn(|| self.item()).collect()];
        while self.skip("|") {
            choices.push(std::iter::from_fn(|| self.item()).collect());
        }
        choices
    }

    fn item(&mut self) -> Option<Argument> {
        self.skip(" ");
        let mut item = if self.skip("[") {
            Argument { optional: true, ..self.group("]") }
        } else if self.skip("(") {
            self.group(")")
        } else {
            self.word()?
        };
        if self.skip("...") {
            item.multiple = true;
            item.multiple_token = item.token.is_some();
        }
        Some(item)
    }

    fn group(&mut self, close: &str) -> Argument {
        let mut choices = self.choices();
        assert!(self.skip(close), "a usage lacks {close} before {:?}", self.rest);
        if choices.len() == 1 { sequence(choices.remove(0)) } else { one_of(choices) }
    }

    fn word(&mut self) -> Option<Argument> {
        let word = take_word(&mut self.rest);
        if is_token(word) {
            let token = Argument { kind: Kind::PureToken, token: Some(word), ..named(word) };
            return (!word.is_empty()).then_some(token);
        }
        let (name, type_name) = split_type(word);
        let kind = match type_name {
            "" if name != "key" => Kind::Value("string"),
            "int" => Kind::Value("integer"),
            "float" => Kind::Value("double"),
            "time" => Kind::Value("unix-time"),
            "pattern" => Kind::Value("pattern"),
            "" | "key" => {
                self.keys_seen += 1;
                Kind::Key((self.keys_seen - 1).min(self.last_spec))
            }
            _ => {
                let spec = type_name.strip_prefix("key").and_then(|spec| spec.parse().ok());
                Kind::Key(spec.expect("a usage names an unknown type"))
            }
        };
        Some(Argument { kind, ..named(name) })
    }

    fn skip(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }
}

fn sequence(mut items: Vec<Argument>) -> Argument {
    let is_bare = |item: &Argument| item.token.is_none() && !item.optional;
    match &items[..] {
        [_] => items.remove(0),
        [first, second, ..]
            if first.kind == Kind::PureToken && !first.optional && is_bare(second) =>
        {
            let Argument { name, token, .. } = items.remove(0);
            let rest = sequence(items);
            let name = if rest.children.is_empty() { rest.name } else { name };
            Argument { name, token, ..rest }
        }
        _ => parent(Kind::Block, "-", items),
    }
}

fn one_of(choices: Vec<Vec<Argument>>) -> Argument {
    parent(Kind::OneOf, "-or-", choices.into_iter().map(sequence).collect())
}

/// A group is named after its first two members.
fn parent(kind: Kind, separator: &str, children: Vec<Argument>) -> Argument {
    let names: Vec<_> = children.iter().take(2).map(|child| child.name.as_str()).collect();
    let name = names.join(separator);
    Argument { kind, children, ..named(&name) }
}

fn named(name: &str) -> Argument {
    Argument { name: name.to_lowercase(), ..Argument::default() }
}

fn take_word(text: &mut &'static str) -> &'static str {
    let end = text.find([' ', '|', '(', ')', '[', ']', '.']).unwrap_or(text.len());
    let (word, rest) = text.split_at(end);
    *text = rest;
    word
}

fn is_token(word: &str) -> bool {
    !word.contains(char::is_lowercase)
}

fn split_type(word: &str) -> (&str, &str) {
    word.split_once(':').unwrap_or((word, ""))
}
