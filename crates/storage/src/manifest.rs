//! The list of an AOF's files, in Redis's format: `file NAME seq N type b|i|h` on each line.

use resp::{parse_u64, quote, split_words};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: String,
    pub seq: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Manifest {
    pub base: Option<Part>,
    pub increments: Vec<Part>,
}

impl Manifest {
    /// The error names the line.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let mut manifest = Self::default();
        let text = text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text);
        for (line, number) in text.split(|&byte| byte == b'\n').zip(1..) {
            if !line.trim_ascii().is_empty() && !line.trim_ascii().starts_with(b"#") {
                manifest.add(line).map_err(|problem| format!("line {number} {problem}"))?;
            }
        }
        if manifest.parts().next().is_none() {
            Err("it names no files".into())
        } else {
            Ok(manifest)
        }
    }

    fn add(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let words = split_words(line).or(Err("has unbalanced quotes"))?;
        // Later versions of Redis add further pairs.
        let value = |key: &str| {
            let pairs = words.as_chunks().0.iter();
            pairs
                .filter(|[name, _]| name.eq_ignore_ascii_case(key.as_bytes()))
                .map(|[_, value]| value)
                .next()
        };
        let name = value("file")
            .and_then(|name| String::from_utf8(name.clone()).ok())
            .ok_or("has no file name")?;
        if name.contains('/') {
            return Err("names a path, not a file");
        }
        let part = Part {
            name,
            seq: value("seq")
                .and_then(|seq| parse_u64(seq))
                .filter(|seq| *seq < 1 << 62)
                .ok_or("has no valid seq")?,
        };
        match value("type").map(|kind| kind.to_ascii_lowercase()).as_deref() {
            Some(b"b") if self.base.is_some() => return Err("names a second base"),
            Some(b"b") => self.base = Some(part),
            Some(b"i") if self.increments.last().is_some_and(|last| last.seq >= part.seq) => {
                return Err("names an increment out of order");
            }
            Some(b"i") => self.increments.push(part),
            Some(b"h") => {}
            _ => return Err("has no valid type"),
        }
        Ok(())
    }

    /// In the order in which they are loaded.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.base.iter().chain(&self.increments)
    }

    pub fn to_text(&self) -> String {
        let line = |Part { name, seq }: &Part, kind: char| {
            let is_plain =
                name.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"'\\".contains(&byte));
            let name = if is_plain { name.clone() } else { quote(name.as_bytes()) };
            format!("file {name} seq {seq} type {kind}\n")
        };
        let increments = self.increments.iter().map(|part| line(part, 'i'));
        self.base.iter().map(|part| line(part, 'b')).chain(increments).collect()
    }
}
