//! Text with `${column}` in it.

use anyhow::{Context, Result, ensure};

use super::reach::{Piece, Reach, escape};
use crate::change::{Cell, Row, Table};
use crate::text::write_key_part;

pub struct Template {
    parts: Vec<Part>,
    /// Its own text is a glob, as SCAN reads it.
    is_pattern: bool,
}

enum Part {
    Text(String),
    Column(String),
}

pub enum Expansion {
    Exact(Vec<u8>),
    Many(Reach),
    /// A NULL names no key.
    Nothing,
}

impl Template {
    pub fn tag(text: &str) -> Result<Template> {
        ensure!(!text.is_empty(), "a template cannot be empty");
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let (column, after) = after.split_once('}').context("a ${ has no }")?;
            ensure!(!column.trim().is_empty(), "${{}} names no column");
            parts.extend([Part::Text(before.into()), Part::Column(column.trim().into())]);
            rest = after;
        }
        parts.push(Part::Text(rest.into()));
        Ok(Template { parts, is_pattern: false })
    }

    pub fn key(text: &str) -> Result<Template> {
        let template = Template::tag(text)?;
        ensure!(
            template.texts().any(|text| text.contains(|letter| letter != '*')),
            "a key needs some fixed text, or invalidating its rule would empty the cache"
        );
        Ok(template)
    }

    pub fn pattern(text: &str) -> Result<Template> {
        let template = Template { is_pattern: true, ..Template::key(text)? };
        for text in template.texts() {
            let (mut is_in_class, mut is_escaped) = (false, false);
            for byte in text.bytes() {
                if !is_escaped && matches!(byte, b'[' | b']') {
                    is_in_class = byte == b'[';
                }
                is_escaped = byte == b'\\' && !is_escaped;
            }
            // Either would give a value's first letter a meaning.
            ensure!(!is_in_class && !is_escaped, "a pattern has an open [ or a dangling backslash");
        }
        Ok(template)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            Part::Column(_) => None,
        })
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Column(name) => Some(name.as_str()),
            Part::Text(_) => None,
        })
    }

    /// A column that the table or the row lacks is unknown.
    pub fn expand(&self, table: &Table, row: &Row) -> Expansion {
        let (mut pieces, mut text, mut is_blind) = (Vec::new(), Vec::with_capacity(32), false);
        for part in &self.parts {
            let index = match part {
                Part::Text(own) => {
                    text.extend_from_slice(own.as_bytes());
                    continue;
                }
                Part::Column(name) => table.find(name),
            };
            match index.and_then(|index| row.get(index)).unwrap_or(&Cell::Unknown) {
                Cell::Null => return Expansion::Nothing,
                Cell::Unknown => {
                    is_blind = true;
                    if self.is_pattern {
                        text.push(b'*');
                    } else {
                        let is_integer = index.is_some_and(|index| table.columns[index].is_integer);
                        pieces.push(Piece::Text(std::mem::take(&mut text)));
                        pieces.push(if is_integer { Piece::Integer } else { Piece::Any });
                    }
                }
                cell if self.is_pattern => {
                    let mut value = Vec::new();
                    write_key_part(cell, &mut value);
                    text.extend(escape(&value));
                }
                cell => write_key_part(cell, &mut text),
            }
        }
        if self.is_pattern {
            Expansion::Many(Reach::Glob(text))
        } else if is_blind {
            pieces.push(Piece::Text(text));
            Expansion::Many(Reach::Pieces(pieces))
        } else {
            Expansion::Exact(text)
        }
    }
}
