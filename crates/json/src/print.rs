//! From a tree to text.

use serde::Serialize;

use crate::minify::plain_len;
use crate::value::text_size;
use crate::{Json, JsonError, Number, Query};

/// The white space of JSON.GET. The default has none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Layout<'a> {
    pub indent: &'a [u8],
    pub newline: &'a [u8],
    pub space: &'a [u8],
}

#[derive(Default)]
pub struct Printer<'a> {
    layout: Layout<'a>,
    level: usize,
    text: Vec<u8>,
    /// How much of the text has been paid for.
    paid_len: usize,
}

type Printed = Result<(), JsonError>;

impl<'a> Printer<'a> {
    pub fn new(layout: Layout<'a>) -> Self {
        Self { layout, text: Vec::with_capacity(128), ..Self::default() }
    }

    pub fn into_text(self) -> Vec<u8> {
        self.text
    }

    pub fn value(&mut self, value: &Json, query: &mut Query) -> Printed {
        match value {
            Json::Null => self.scalar(()),
            Json::Bool(flag) => self.scalar(flag),
            Json::Number(Number::Integer(number)) => self.scalar(number),
            Json::Number(Number::Unsigned(number)) => self.scalar(number),
            Json::Number(Number::Float(number)) => self.scalar(number),
            Json::String(text) => self.string(text),
            Json::Array(items) => self.array(items, query)?,
            Json::Object(object) => self.object(object.iter(), query, Self::value)?,
        }
        self.pay(0, query)
    }

    pub fn array<'v>(
        &mut self,
        items: impl IntoIterator<Item = &'v Json>,
        query: &mut Query,
    ) -> Printed {
        self.enclosed(*b"[]", items, query, Self::value)
    }

    pub fn object<'n, T>(
        &mut self,
        members: impl IntoIterator<Item = (&'n str, T)>,
        query: &mut Query,
        mut print: impl FnMut(&mut Self, T, &mut Query) -> Printed,
    ) -> Printed {
        self.enclosed(*b"{}", members, query, |printer, (name, value), query| {
            printer.string(name);
            printer.text.push(b':');
            printer.text.extend_from_slice(printer.layout.space);
            print(printer, value, query)
        })
    }

    fn enclosed<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl IntoIterator<Item = T>,
        query: &mut Query,
        mut print: impl FnMut(&mut Self, T, &mut Query) -> Printed,
    ) -> Printed {
        self.text.push(open);
        self.level += 1;
        let mut is_empty = true;
        for item in items {
            if !std::mem::take(&mut is_empty) {
                self.text.push(b',');
            }
            self.start_line(query)?;
            print(self, item, query)?;
        }
        self.level -= 1;
        if !is_empty {
            self.start_line(query)?;
        }
        self.text.push(close);
        Ok(())
    }

    fn start_line(&mut self, query: &mut Query) -> Printed {
        let Layout { indent, newline, .. } = self.layout;
        if !(indent.is_empty() && newline.is_empty()) {
            self.pay(newline.len() + self.level * indent.len(), query)?;
            self.text.extend_from_slice(newline);
            (0..self.level).for_each(|_| self.text.extend_from_slice(indent));
        }
        Ok(())
    }

    fn string(&mut self, text: &str) {
        if plain_len(text.as_bytes()) < text.len() {
            return self.scalar(text);
        }
        self.text.reserve(text.len() + 2);
        self.text.push(b'"');
        self.text.extend_from_slice(text.as_bytes());
        self.text.push(b'"');
    }

    fn scalar(&mut self, scalar: impl Serialize) {
        serde_json::to_writer(&mut self.text, &scalar).expect("writing to memory cannot fail");
    }

    fn pay(&mut self, coming_len: usize, query: &mut Query) -> Printed {
        let len = self.text.len() + coming_len;
        query.spend(1 + text_size(len - std::mem::replace(&mut self.paid_len, len)))
    }
}

impl Json {
    /// The value as text without white space.
    pub fn to_text(&self) -> Vec<u8> {
        let mut printer = Printer::new(Layout::default());
        let printed = printer.value(self, &mut crate::Budget::unlimited().query(self));
        printed.expect("the budget has no limit");
        printer.text
    }
}
