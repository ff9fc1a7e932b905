//! `cjson.decode`.

use std::borrow::Cow;

use super::{ARRAY_METATABLE, JsonSettings, Setting, check_one_argument};
use crate::vm::{Exit, Fault, Frame, Result, Table, Value, parse_number_prefix};

pub fn decode(lua: &mut Frame<'_>) -> Result<Exit> {
    check_one_argument(lua)?;
    let text = lua.text_arg(1)?.bytes();
    if matches!(text, [0, _, ..] | [_, 0, ..]) {
        return Err(Fault::new("JSON parser does not support UTF-16 or UTF-32"));
    }
    let settings = JsonSettings::current(lua)?;
    let mut decoder = Decoder { settings, text, at: 0, token_start: 0, depth: 0 };
    let first = decoder.token();
    let value = decoder.value(lua, first)?;
    match decoder.token() {
        Token::End => lua.give(value),
        other => Err(decoder.unexpected("the end", &other)),
    }
}

enum Token<'t> {
    /// One of `{}[]:,`.
    Mark(u8),
    String(Cow<'t, [u8]>),
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token<'_> {
    /// What cjson's errors call it.
    fn name(&self) -> &'static str {
        match self {
            Self::Mark(b'{') => "T_OBJ_BEGIN",
            Self::Mark(b'}') => "T_OBJ_END",
            Self::Mark(b'[') => "T_ARR_BEGIN",
            Self::Mark(b']') => "T_ARR_END",
            Self::Mark(b':') => "T_COLON",
            Self::Mark(_) => "T_COMMA",
            Self::String(_) => "T_STRING",
            Self::Number(_) => "T_NUMBER",
            Self::Boolean(_) => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid(reason) => reason,
        }
    }
}

struct Decoder<'t> {
    settings: JsonSettings,
    text: &'t [u8],
    at: usize,
    /// Where the latest token starts, or where it went wrong.
    token_start: usize,
    depth: usize,
}

impl<'t> Decoder<'t> {
    fn value<'v, 's: 'v>(&mut self, lua: &mut Frame<'s>, token: Token<'t>) -> Result<Value<'v>>
    where
        't: 'v,
    {
        match token {
            Token::String(Cow::Borrowed(text)) => Ok(text.into()),
            Token::String(Cow::Owned(text)) => lua.string(&text),
            Token::Number(number) => Ok(number.into()),
            Token::Boolean(flag) => Ok(flag.into()),
            Token::Null => Ok(Value::Null),
            Token::Mark(b'[') => self.table(lua, b']').map(Value::from),
            Token::Mark(b'{') => self.table(lua, b'}').map(Value::from),
            other => Err(self.unexpected("value", &other)),
        }
    }

    fn table<'s>(&mut self, lua: &mut Frame<'s>, closer: u8) -> Result<Table<'s>> {
        self.depth += 1;
        if self.depth > self.settings.max_depth(Setting::DecodeDepth) {
            let Self { depth, at, .. } = self;
            return Err(Fault::new(format!(
                "Found too many nested data structures ({depth}) at character {at}"
            )));
        }
        let (table, is_array) = (lua.table(0, 0)?, closer == b']');
        if is_array && self.settings[Setting::MarkArrays] == 1 {
            let metatable = lua.anchored_table(ARRAY_METATABLE)?;
            lua.set_metatable(table, metatable)?;
        }
        for position in 1.. {
            let token = match self.token() {
                Token::Mark(mark) if mark == closer && position == 1 => break,
                token => token,
            };
            lua.scope(|lua| match is_array {
                true => self.value(lua, token).and_then(|it| lua.set_item(table, position, it)),
                false => self.member(lua, table, token),
            })?;
            match self.token() {
                Token::Mark(b',') => {}
                Token::Mark(mark) if mark == closer => break,
                other if is_array => return Err(self.unexpected("comma or array end", &other)),
                other => return Err(self.unexpected("comma or object end", &other)),
            }
        }
        self.depth -= 1;
        Ok(table)
    }

    fn member(&mut self, lua: &mut Frame<'_>, object: Table<'_>, first: Token<'t>) -> Result<()> {
        let Token::String(name) = first else {
            return Err(self.unexpected("object key string", &first));
        };
        let token = match self.token() {
            Token::Mark(b':') => self.token(),
            other => return Err(self.unexpected("colon", &other)),
        };
        let value = self.value(lua, token)?;
        lua.set(object, &*name, value)
    }

    fn unexpected(&self, expected: &str, found: &Token<'_>) -> Fault {
        let (found, position) = (found.name(), self.token_start + 1);
        Fault::new(format!("Expected {expected} but found {found} at character {position}"))
    }

    fn token(&mut self) -> Token<'t> {
        let is_blank = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\n' | b'\r');
        self.at += self.text[self.at..].iter().take_while(is_blank).count();
        self.token_start = self.at;
        let (token, len) = match &self.text[self.at..] {
            [] | [0, ..] => (Token::End, 0),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Mark(*mark), 1),
            [b'"', ..] => return self.string().map_or_else(Token::Invalid, Token::String),
            [b't', b'r', b'u', b'e', ..] => (Token::Boolean(true), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Token::Boolean(false), 5),
            [b'n', b'u', b'l', b'l', ..] => (Token::Null, 4),
            rest => match self.number(rest) {
                Ok((number, len)) => (Token::Number(number), len),
                Err(reason) => (Token::Invalid(reason), 0),
            },
        };
        self.at += len;
        token
    }

    /// By default, whatever `strtod` reads is a number: hexadecimal, `inf` and a plus sign too.
    fn number(&self, rest: &[u8]) -> std::result::Result<(f64, usize), &'static str> {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = &rest[..rest.iter().take_while(is_part).count()];
        let unsigned = word.strip_prefix(b"-").unwrap_or(word);
        let names = |name: &[u8]| unsigned.get(..3).is_some_and(|it| it.eq_ignore_ascii_case(name));
        let is_outside_json = names(b"inf")
            || names(b"nan")
            || matches!(unsigned, [b'+', ..] | [b'0', b'0'..=b'9' | b'x' | b'X', ..]);
        let is_refused = is_outside_json && self.settings[Setting::DecodeInvalid] == 0;
        match word {
            [b'-' | b'0'..=b'9', ..] if is_refused => Err("invalid number"),
            [b'-' | b'0'..=b'9', ..] => parse_number_prefix(word).ok_or("invalid number"),
            _ if is_outside_json && !is_refused => {
                parse_number_prefix(word).ok_or("invalid number")
            }
            _ => Err("invalid token"),
        }
    }

    fn string(&mut self) -> std::result::Result<Cow<'t, [u8]>, &'static str> {
        let mut unescaped = Vec::new();
        self.at += 1;
        loop {
            let rest = &self.text[self.at..];
            let len = memchr::memchr3(b'"', b'\\', 0, rest).unwrap_or(rest.len());
            let (plain, rest) = rest.split_at(len);
            self.at += len;
            if rest.starts_with(b"\"") {
                self.at += 1;
                return Ok(match unescaped.is_empty() {
                    true => plain.into(),
                    false => [&unescaped, plain].concat().into(),
                });
            }
            let (character, len) = unescape(rest).inspect_err(|_| self.token_start = self.at)?;
            unescaped.extend_from_slice(plain);
            unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            self.at += len;
        }
    }
}

/// The character that an escape stands for, and the escape's length.
fn unescape(text: &[u8]) -> std::result::Result<(char, usize), &'static str> {
    let character = match text {
        [b'\\', b'u', ..] => {
            let units = text.chunks(6).take(2).map_while(|escape| {
                let digits = escape.strip_prefix(b"\\u").filter(|digits| digits.len() == 4)?;
                let add = |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16);
                digits.iter().try_fold(0, add)
            });
            let character = char::decode_utf16(units).next().and_then(|decoded| decoded.ok());
            let character = character.ok_or("invalid unicode escape code")?;
            return Ok((character, 6 * character.len_utf16()));
        }
        [b'\\', byte @ (b'"' | b'\\' | b'/'), ..] => char::from(*byte),
        [b'\\', b'b', ..] => '\x08',
        [b'\\', b'f', ..] => '\x0c',
        [b'\\', b'n', ..] => '\n',
        [b'\\', b'r', ..] => '\r',
        [b'\\', b't', ..] => '\t',
        [b'\\', ..] => return Err("invalid escape code"),
        _ => return Err("unexpected end of string"),
    };
    Ok((character, 2))
}
