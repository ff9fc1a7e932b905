//! A response body, written straight from stored bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::value::{Item, Kind, Value, number};

/// The members of one JSON object. Commas are placed by looking at the last byte written.
pub struct Writer(Vec<u8>);

impl Default for Writer {
    fn default() -> Writer {
        let mut body = Vec::with_capacity(1024);
        body.push(b'{');
        Writer(body)
    }
}

impl Writer {
    pub fn finish(mut self) -> Vec<u8> {
        self.0.push(b'}');
        self.0
    }

    /// Begins a member, whose value is the next thing written.
    pub fn key(&mut self, name: &str) -> &mut Writer {
        self.name(name.as_bytes());
        self
    }

    pub fn text(&mut self, text: &str) {
        self.separate();
        self.quoted(text.as_bytes());
    }

    pub fn count(&mut self, count: usize) {
        self.raw(itoa::Buffer::new().format(count));
    }

    /// For what is rare enough to be built as a tree first.
    pub fn tree(&mut self, tree: &serde_json::Value) {
        self.separate();
        self.raw(&tree.to_string());
    }

    pub fn object<T>(&mut self, members: impl FnOnce(&mut Writer) -> T) -> T {
        self.enclose(b'{', members, b'}')
    }

    pub fn list<T>(&mut self, elements: impl FnOnce(&mut Writer) -> T) -> T {
        self.enclose(b'[', elements, b']')
    }

    /// A list with an object for each of `sources`.
    pub fn objects<T>(
        &mut self,
        sources: impl IntoIterator<Item = T>,
        mut members: impl FnMut(&mut Writer, T),
    ) {
        self.list(|out| sources.into_iter().for_each(|it| out.object(|out| members(out, it))));
    }

    pub fn item(&mut self, item: Item) {
        self.0.reserve(item.as_bytes().len() * 2);
        self.attributes(item.as_map().members());
    }

    pub fn attributes<'a>(&mut self, attributes: impl Iterator<Item = (&'a [u8], Value<'a>)>) {
        self.object(|out| {
            for (name, value) in attributes {
                out.name(name);
                out.value(value);
            }
        });
    }

    fn value(&mut self, value: Value) {
        match value.kind {
            Kind::S => {
                self.raw(r#"{"S":"#);
                self.quoted(value.body);
            }
            Kind::N => {
                self.raw(r#"{"N":"#);
                self.scalar(Kind::N, value.body);
            }
            kind => {
                self.raw("{");
                self.key(kind.name()).rarer_value(value);
            }
        }
        self.0.push(b'}');
    }

    fn rarer_value(&mut self, value: Value) {
        match value.kind {
            Kind::S | Kind::N | Kind::B => self.scalar(value.kind, value.body),
            Kind::Bool => self.raw(if value == Value::flag(true) { "true" } else { "false" }),
            Kind::Null => self.raw("true"),
            Kind::M => self.attributes(value.members()),
            Kind::L => self.list(|out| {
                for element in value.elements() {
                    out.separate();
                    out.value(element);
                }
            }),
            Kind::SS | Kind::NS | Kind::BS => self.list(|out| {
                for element in value.elements() {
                    out.separate();
                    out.scalar(element.kind, element.body);
                }
            }),
        }
    }

    fn scalar(&mut self, kind: Kind, body: &[u8]) {
        if kind == Kind::S {
            return self.quoted(body);
        }
        self.0.push(b'"');
        if kind == Kind::N {
            number::print(body, &mut self.0);
        } else {
            self.raw(&STANDARD.encode(body));
        }
        self.0.push(b'"');
    }

    fn enclose<T>(&mut self, open: u8, inside: impl FnOnce(&mut Writer) -> T, close: u8) -> T {
        self.separate();
        self.0.push(open);
        let result = inside(self);
        self.0.push(close);
        result
    }

    fn name(&mut self, name: &[u8]) {
        self.separate();
        self.quoted(name);
        self.0.push(b':');
    }

    fn separate(&mut self) {
        if !matches!(self.0.last(), Some(b'{' | b'[' | b':')) {
            self.0.push(b',');
        }
    }

    fn raw(&mut self, json: &str) {
        self.0.extend_from_slice(json.as_bytes());
    }

    fn quoted(&mut self, text: &[u8]) {
        // No early exit, so that the search compiles to vector instructions.
        let needs_escapes = text
            .iter()
            .fold(false, |found, &byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'));
        if needs_escapes {
            return self.raw(&serde_json::Value::from(String::from_utf8_lossy(text)).to_string());
        }
        self.0.push(b'"');
        self.0.extend_from_slice(text);
        self.0.push(b'"');
    }
}
