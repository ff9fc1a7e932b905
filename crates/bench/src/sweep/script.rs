//! Turns a workload's text and a batch of picks into requests.
//!
//! The text is commands with `;` between them. The words between `((` and `))` stand ten times, for
//! ten members in a row, or ten keys where those have no members. A word may hold these fields:
//!
//! | field | stands for |
//! |---|---|
//! | `<k>`, `<k+1>` | the picked key, and the next one |
//! | `<t>`, `<u>` | two keys that are not in the data, and belong to the picked one |
//! | `<m>`, `<e>`, `<x>` | the picked member; the same, as long as a value; one that is absent |
//! | `<i>`, `<int>`, `<s>`, `<id>`, `<lon>`, `<lat>` | its index, number, score, stream ID and place |
//! | `<m@0>` to `<m@9>` | a member of the range of ten at the picked one; so too for `<i@0>` and others |
//! | `<m^>`, `<m$>` | the member that this request would pop from the start, or from the end |
//! | `<v>`, `<n>` | a value, and the size of a collection |
//! | `<byte>`, `<bit>` | an offset in a value, at least 16 bytes from its end |
//! | `<#>` | a number that no other request has |
//! | `<reply>`, `<reply.2>` | the answer to the workload's question, and an item of it |

use std::io::Write;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use resp::Value;

use super::shape::{Layout, Pick};
use crate::load::Requests;

/// How often a group of words stands, and the members in a range.
pub const GROUP: usize = 10;

#[derive(Clone, Copy)]
enum Which {
    Picked,
    InRange(usize),
    First,
    Last,
}

#[derive(Clone, Copy)]
enum Aspect {
    Name,
    Element,
    Absent,
    Index,
    Integer,
    Score,
    Id,
    Longitude,
    Latitude,
}

#[derive(Clone)]
enum Part {
    Text(Vec<u8>),
    Key { initial: u8, offset: usize },
    Member { aspect: Aspect, which: Which, step: usize },
    Offset { per_byte: usize },
    Serial,
    Reply(Option<usize>),
}

pub struct Script {
    /// Commands, of words, of parts.
    commands: Vec<Vec<Vec<Part>>>,
    layout: Layout,
    filler: Vec<u8>,
}

impl Script {
    pub fn parse(text: &str, layout: Layout) -> Result<Self> {
        let mut rng = Rng::with_seed(1);
        let filler_len = layout.value_len.max(layout.name_len);
        let filler = (0..filler_len).map(|_| rng.alphanumeric() as u8).collect();
        let mut script = Self { commands: vec![Vec::new()], layout, filler };
        let mut words = text.split_whitespace();
        while let Some(word) = words.next() {
            if word == "((" {
                let group = Vec::from_iter(words.by_ref().take_while(|word| *word != "))"));
                for step in 0..GROUP {
                    group.iter().try_for_each(|word| script.add(word, step))?;
                }
            } else {
                script.add(word, 0)?;
            }
        }
        script.commands.retain(|words| !words.is_empty());
        Ok(script)
    }

    fn add(&mut self, word: &str, step: usize) -> Result<()> {
        if word == ";" {
            self.commands.push(Vec::new());
            return Ok(());
        }
        let mut pieces = word.split('<');
        let mut parts = vec![Part::Text(pieces.next().unwrap_or_default().into())];
        for piece in pieces {
            let (field, after) = piece.split_once('>').context("a field is not closed")?;
            parts.extend([self.field(field, step)?, Part::Text(after.into())]);
        }
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        self.commands.last_mut().context("there is no command")?.push(parts);
        Ok(())
    }

    fn field(&self, field: &str, step: usize) -> Result<Part> {
        let (name, suffix) =
            field.split_at(field.find(['+', '@', '^', '$', '.']).unwrap_or(field.len()));
        let number = suffix.get(1..).and_then(|digits| digits.parse().ok());
        let aspect = match name {
            "k" | "t" | "u" => {
                let offset = number.unwrap_or(0) + if self.layout.size == 1 { step } else { 0 };
                return Ok(Part::Key { initial: name.as_bytes()[0], offset });
            }
            "v" => return Ok(Part::Text(self.filler[..self.layout.value_len].into())),
            "n" => return Ok(Part::Text(self.layout.size.to_string().into())),
            "byte" => return Ok(Part::Offset { per_byte: 1 }),
            "bit" => return Ok(Part::Offset { per_byte: 8 }),
            "#" => return Ok(Part::Serial),
            "reply" => return Ok(Part::Reply(number)),
            "m" => Aspect::Name,
            "e" => Aspect::Element,
            "x" => Aspect::Absent,
            "i" => Aspect::Index,
            "int" => Aspect::Integer,
            "s" => Aspect::Score,
            "id" => Aspect::Id,
            "lon" => Aspect::Longitude,
            "lat" => Aspect::Latitude,
            _ => bail!("there is no field <{field}>"),
        };
        let which = match suffix {
            "" => Which::Picked,
            "^" => Which::First,
            "$" => Which::Last,
            _ => Which::InRange(number.with_context(|| format!("<{field}> lacks a number"))?),
        };
        Ok(Part::Member { aspect, which, step })
    }

    /// `replies` has one for each pick, or none.
    pub fn encode(&self, picks: &[Pick], replies: &[Value]) -> Result<Batch> {
        let (mut bytes, mut starts, mut word) = (Vec::new(), vec![0], Vec::new());
        for (at, pick) in picks.iter().enumerate() {
            for command in &self.commands {
                write_header(&mut bytes, b'*', command.len());
                for parts in command {
                    word.clear();
                    for part in parts {
                        self.write(&mut word, part, pick, replies.get(at))?;
                    }
                    write_header(&mut bytes, b'$', word.len());
                    bytes.extend_from_slice(&word);
                    bytes.extend_from_slice(b"\r\n");
                }
            }
            starts.push(bytes.len());
        }
        let commands = self.commands.len();
        Ok(Batch { bytes: Rc::new(bytes), starts: Rc::new(starts), commands, sent: 0 })
    }

    fn write(
        &self,
        out: &mut Vec<u8>,
        part: &Part,
        pick: &Pick,
        reply: Option<&Value>,
    ) -> Result<()> {
        let Layout { keys, size, name_len, value_len, .. } = self.layout;
        match *part {
            Part::Text(ref text) => out.extend_from_slice(text),
            Part::Key { initial, offset } => {
                self.write_name(out, initial, (pick.key + offset) % keys, name_len);
            }
            Part::Member { aspect, which, step } => {
                let index = match which {
                    Which::Picked => (pick.member + step) % size,
                    Which::InRange(at) => pick.member.min(size.saturating_sub(GROUP)) + at,
                    Which::First => pick.nth,
                    Which::Last => size - 1 - pick.nth,
                };
                self.write_member(out, aspect, pick.key, index)?;
            }
            Part::Offset { per_byte } => {
                write_number(out, pick.serial * 7919 % ((value_len - 15) * per_byte));
            }
            Part::Serial => write_number(out, pick.serial),
            Part::Reply(at) => {
                let item = match (reply, at) {
                    (Some(Value::Array(items)), Some(at)) => items.get(at),
                    _ => reply,
                };
                match item {
                    Some(Value::Bulk(bytes)) => out.extend_from_slice(bytes),
                    Some(Value::Integer(number)) => write!(out, "{number}")?,
                    _ => bail!("the question was answered with {reply:?}"),
                }
            }
        }
        Ok(())
    }

    fn write_member(
        &self,
        out: &mut Vec<u8>,
        aspect: Aspect,
        key: usize,
        index: usize,
    ) -> Result<()> {
        let Layout { size, name_len, value_len, .. } = self.layout;
        // Each collection shares half of its members with the next.
        let number = index + key % 2 * (size / 2);
        // Places lie on a rough grid, some 300 m apart.
        let degrees = |line: usize| 100_000 + line * 3000 + index * 7919 % 1000;
        match aspect {
            Aspect::Name => self.write_name(out, b'm', number, name_len),
            Aspect::Element => self.write_name(out, b'm', number, value_len),
            Aspect::Absent => self.write_name(out, b'x', number, name_len),
            Aspect::Index => write_number(out, index),
            Aspect::Integer => write_number(out, 100_000 + number * 37),
            Aspect::Score => write_number(out, 1_700_000_000 + index * 60),
            Aspect::Id => write!(out, "{}-0", 1_700_000_000_000 + index * 60)?,
            Aspect::Longitude => write!(out, "13.{}", degrees(index % 100))?,
            Aspect::Latitude => write!(out, "38.{}", degrees(index / 100))?,
        }
        Ok(())
    }

    /// Names differ only at their ends, as real ones do, and sort by their numbers.
    fn write_name(&self, out: &mut Vec<u8>, initial: u8, number: usize, len: usize) {
        out.push(initial);
        out.extend_from_slice(&self.filler[..len - 9]);
        write_number(out, 10_000_000 + number);
    }
}

fn write_header(out: &mut Vec<u8>, kind: u8, len: usize) {
    out.push(kind);
    write_number(out, len);
    out.extend_from_slice(b"\r\n");
}

fn write_number(out: &mut Vec<u8>, number: usize) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Encoded requests. A copy shares them, so every server gets the same bytes.
#[derive(Clone)]
pub struct Batch {
    bytes: Rc<Vec<u8>>,
    starts: Rc<Vec<usize>>,
    commands: usize,
    sent: usize,
}

impl Batch {
    pub fn requests(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }
}

impl Requests for Batch {
    fn commands(&self) -> usize {
        self.commands
    }

    fn next(&mut self, count: usize) -> &[u8] {
        self.sent += count;
        &self.bytes[self.starts[self.sent - count]..self.starts[self.sent]]
    }
}
