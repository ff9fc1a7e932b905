//! The tokens of an expression.

use crate::error::{Error, invalid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Word,
    /// `#name`
    Alias,
    /// `:name`
    Placeholder,
    Digits,
    /// An operator, a bracket, or a character that means nothing.
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    start: usize,
}

pub struct Lexer<'a> {
    source: &'a str,
    previous_start: Option<usize>,
    pub token: Token<'a>,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str) -> Lexer<'a> {
        Lexer { source, previous_start: None, token: scan(source, 0) }
    }

    pub fn following(&self) -> Token<'a> {
        scan(self.source, self.token.end())
    }

    pub fn advance(&mut self) -> Token<'a> {
        self.previous_start = Some(self.token.start);
        let next = self.following();
        std::mem::replace(&mut self.token, next)
    }

    /// Takes the next token if it is this symbol, or this keyword in any case.
    pub fn take(&mut self, text: &str) -> bool {
        let found = self.token.text.eq_ignore_ascii_case(text);
        if found {
            self.advance();
        }
        found
    }

    /// Blames the next token, and quotes it with its neighbours.
    pub fn unexpected(&self) -> Error {
        let token = if self.token.class == Class::End { "<EOF>" } else { self.token.text };
        let from = self.previous_start.unwrap_or(self.token.start);
        let near = self.source[from..self.following().end()].trim_end();
        invalid!("Syntax error; token: \"{token}\", near: \"{near}\"")
    }
}

impl Token<'_> {
    fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn scan(source: &str, from: usize) -> Token<'_> {
    let rest = source[from..].trim_ascii_start();
    let run = |test: fn(u8) -> bool| 1 + rest.bytes().skip(1).take_while(|&it| test(it)).count();
    let (class, length) = match *rest.as_bytes() {
        [] => (Class::End, 0),
        [first, ..] if first.is_ascii_alphabetic() => (Class::Word, run(is_word_byte)),
        [b'0', ..] => (Class::Digits, 1),
        [b'1'..=b'9', ..] => (Class::Digits, run(|byte| byte.is_ascii_digit())),
        [b'#', next, ..] if is_word_byte(next) => (Class::Alias, run(is_word_byte)),
        [b':', next, ..] if is_word_byte(next) => (Class::Placeholder, run(is_word_byte)),
        [b'<', b'>' | b'=', ..] | [b'>', b'=', ..] => (Class::Symbol, 2),
        _ => (Class::Symbol, rest.ceil_char_boundary(1)),
    };
    Token { class, text: &rest[..length], start: source.len() - rest.len() }
}
