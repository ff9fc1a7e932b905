//! A stored JSON value, in its small or its large form.

use std::borrow::Cow;
use std::io;

use collections::module::{Damaged, Field, Fields, Module, Sink};
use collections::{Blob, prefetch_bytes};

use crate::minify::minified;
use crate::{Json, JsonError, Tree};

/// A read by path parses the whole text, which must stay cheap.
const MAX_TEXT_LEN: usize = 1024;

/// A small document is kept as its text until something changes it in place. That takes a fraction
/// of a tree's memory, and is what a read of the whole document sends.
#[derive(Clone, Debug)]
pub struct Document(Form);

#[derive(Clone, Debug)]
enum Form {
    Text(Blob),
    Tree(Tree),
}

impl From<Json> for Document {
    fn from(root: Json) -> Self {
        // Each step of a value's size stands for at least a byte of its text.
        let text = (root.size() <= MAX_TEXT_LEN as u64).then(|| root.to_text());
        match text.filter(|text| text.len() <= MAX_TEXT_LEN) {
            Some(text) => Self(Form::Text(text[..].into())),
            None => Self(Form::Tree(root.into())),
        }
    }
}

impl Document {
    pub fn parse(text: &[u8]) -> Result<Self, JsonError> {
        let is_short = text.len() <= MAX_TEXT_LEN;
        match is_short.then(|| minified(text, |text| Blob::from(text))).flatten() {
            Some(text) => Ok(Self(Form::Text(text))),
            None => Json::parse(text).map(Self::from),
        }
    }

    /// The document without white space.
    pub fn text(&self) -> Cow<'_, [u8]> {
        match &self.0 {
            Form::Text(text) => Cow::Borrowed(&text[..]),
            Form::Tree(tree) => Cow::Owned(tree.root().to_text()),
        }
    }

    pub fn root(&self) -> Cow<'_, Json> {
        match &self.0 {
            Form::Text(text) => Cow::Owned(Json::parse(text).expect("a tree printed this text")),
            Form::Tree(tree) => Cow::Borrowed(tree.root()),
        }
    }

    pub fn tree_mut(&mut self) -> &mut Tree {
        if let Form::Text(_) = self.0 {
            self.0 = Form::Tree(self.root().into_owned().into());
        }
        let Form::Tree(tree) = &mut self.0 else { unreachable!("the text has become a tree") };
        tree
    }
}

/// Version 3 of the saved form is one string of JSON text, as valkey-json also writes and reads it.
impl Module for Document {
    const TYPE_NAME: &'static str = "ReJSON-RL";
    const SAVED_AS: (&'static str, u16) = (Self::TYPE_NAME, 3);

    fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Text(text) => text.len(),
            Form::Tree(tree) => tree.memory_usage(),
        }
    }

    fn save(&self, out: Sink) -> io::Result<()> {
        out(Field::Bytes(&self.text()))
    }

    fn load(version: u16, input: &mut dyn Fields) -> Result<Self, Damaged> {
        if version != Self::SAVED_AS.1 {
            return Err(Damaged("a JSON document is in a form older than version 3"));
        }
        Self::parse(&input.bytes()?)
            .map_err(|_| Damaged("a JSON document is invalid or nests too deeply"))
    }

    fn prefetch(&self, _member: &[u8], _stage: u8) -> bool {
        if let Form::Text(text) = &self.0 {
            prefetch_bytes(text, MAX_TEXT_LEN);
        }
        false
    }

    fn compact(&mut self) {
        if let Form::Text(text) = &mut self.0 {
            text.compact();
        }
    }

    fn command(&self, key: &[u8]) -> Option<Vec<Vec<u8>>> {
        Some(vec![b"JSON.SET".into(), key.into(), b"$".into(), self.text().into()])
    }
}
