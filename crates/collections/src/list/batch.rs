//! Items gathered in the form that a list keeps them in, so that it can take them all at once.

use resp::{append_short, copy_short};

use super::item::{FIRST_INTEGER_TAG, Item};
use super::run::Run;

#[derive(Default)]
pub struct Batch {
    tags: Vec<u8>,
    payloads: Vec<u8>,
}

impl Batch {
    /// Empties it, and makes room for items that take this many bytes in a packed string.
    pub fn restart(&mut self, bytes: usize) {
        self.tags.clear();
        self.payloads.clear();
        self.tags.reserve(bytes / 2);
        self.payloads.reserve(bytes + 64);
    }

    #[inline(always)]
    pub fn push(&mut self, item: Item) {
        match item {
            Item::Text(text) if text.len() < FIRST_INTEGER_TAG.into() => {
                self.tags.push(text.len() as u8);
                append_short(&mut self.payloads, text);
            }
            _ => self.push_other(item),
        }
    }

    /// Adds texts of `len` bytes each, none of which spells an integer.
    #[inline(always)]
    pub fn push_alike<'a>(&mut self, len: u8, texts: impl ExactSizeIterator<Item = &'a [u8]>) {
        assert!((1..FIRST_INTEGER_TAG).contains(&len));
        let start = self.payloads.len();
        self.tags.resize(self.tags.len() + texts.len(), len);
        self.payloads.resize(start + texts.len() * usize::from(len), 0);
        let places = self.payloads[start..].chunks_exact_mut(len.into());
        places.zip(texts).for_each(|(to, text)| copy_short(to, text));
    }

    fn push_other(&mut self, item: Item) {
        let start = self.payloads.len();
        self.tags.push(item.tag());
        self.payloads.resize(start + item.width(), 0);
        item.write(&mut self.payloads[start..]);
    }

    pub(super) fn run(&self) -> Run<'_> {
        Run { tags: &self.tags, len: self.tags.len(), payloads: &self.payloads }
    }
}
