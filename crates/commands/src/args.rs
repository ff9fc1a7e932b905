//! A command's arguments, read from left to right.

use std::ops::{Deref, RangeInclusive};

use resp::{parse_f64, parse_i64};

use crate::CommandError;

/// Borrows the request's bytes. The arity has been checked, and the name has been read.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    all: &'a [&'a [u8]],
    at: usize,
}

impl<'a> Args<'a> {
    /// `name_len` is 2 for a subcommand, and otherwise 1.
    #[inline]
    pub fn new(all: &'a [&'a [u8]], name_len: usize) -> Self {
        Self { all, at: name_len }
    }

    /// The whole request, with the command's name.
    #[inline]
    pub fn all(&self) -> &'a [&'a [u8]] {
        self.all
    }

    /// What has not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [&'a [u8]] {
        &self.all[self.at..]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.all.len() - self.at
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn optional(&mut self) -> Option<&'a [u8]> {
        let arg = self.all.get(self.at)?;
        self.at += 1;
        Some(arg)
    }

    /// The next argument. Running out is a syntax error.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], CommandError> {
        let Some(arg) = self.optional() else { return Err(CommandError::SYNTAX) };
        Ok(arg)
    }

    /// The next `count` arguments, if there are that many.
    #[inline]
    pub fn take(&mut self, count: usize) -> Option<&'a [&'a [u8]]> {
        let taken = self.rest().get(..count)?;
        self.at += count;
        Some(taken)
    }

    #[inline]
    pub fn parse<T: FromArg>(&mut self) -> Result<T, CommandError> {
        T::from_arg(self.bytes()?)
    }

    /// An integer in a range, with Redis's usual error for one outside it.
    pub fn integer_in(&mut self, range: RangeInclusive<i64>) -> Result<i64, CommandError> {
        let number = self.parse()?;
        range.contains(&number).then_some(number).ok_or_else(|| {
            let (min, max) = range.into_inner();
            CommandError::new(format!(
                "ERR value is out of range, value must between {min} and {max}"
            ))
        })
    }

    /// An integer in a range, with one error for anything else.
    #[inline]
    pub fn integer_or(
        &mut self,
        range: RangeInclusive<i64>,
        error: CommandError,
    ) -> Result<i64, CommandError> {
        parse_i64(self.bytes()?).filter(|number| range.contains(number)).ok_or(error)
    }

    /// The next argument in capitals, to `match &*word { b"NX" => … }`.
    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword> {
        self.optional().map(Keyword::new)
    }

    /// Reads the next argument only if it is this word, in any case.
    #[inline]
    pub fn eat(&mut self, word: &str) -> bool {
        let found =
            self.rest().first().is_some_and(|arg| arg.eq_ignore_ascii_case(word.as_bytes()));
        self.at += usize::from(found);
        found
    }

    /// A syntax error if anything is left.
    #[inline]
    pub fn finish(&self) -> Result<(), CommandError> {
        if self.is_empty() { Ok(()) } else { Err(CommandError::SYNTAX) }
    }
}

/// An argument as Redis sees it where it takes it for a C string, as in most error texts.
pub fn up_to_nul(arg: &[u8]) -> &[u8] {
    &arg[..memchr::memchr(0, arg).unwrap_or(arg.len())]
}

pub trait FromArg: Sized {
    fn from_arg(arg: &[u8]) -> Result<Self, CommandError>;
}

impl FromArg for i64 {
    #[inline]
    fn from_arg(arg: &[u8]) -> Result<Self, CommandError> {
        let Some(number) = parse_i64(arg) else { return Err(CommandError::NOT_AN_INTEGER) };
        Ok(number)
    }
}

impl FromArg for f64 {
    #[inline]
    fn from_arg(arg: &[u8]) -> Result<Self, CommandError> {
        parse_f64(arg).ok_or(CommandError::NOT_A_FLOAT)
    }
}

/// An argument in capitals. One too long to be any option reads as empty.
pub struct Keyword {
    bytes: [u8; 24],
    len: usize,
}

impl Keyword {
    #[inline]
    pub fn new(arg: &[u8]) -> Self {
        let mut bytes = [0; 24];
        let len = if arg.len() <= bytes.len() { arg.len() } else { 0 };
        bytes.iter_mut().zip(arg).for_each(|(to, from)| *to = from.to_ascii_uppercase());
        Self { bytes, len }
    }
}

impl Deref for Keyword {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
