//! The digests of DEBUG DIGEST and DEBUG DIGEST-VALUE, which equal Redis's for equal data.
//!
//! They cover whether a key or a field has a deadline, but not which, and of a stream only its
//! messages. Valkey's leave out the deadlines of fields. Those of module types are larder's own.

use std::collections::BTreeMap;

use collections::Entry;
use collections::module::Field;
use resp::DoubleText;
use sha1_smol::Sha1;

use crate::value::Value;

pub type Digest = [u8; 20];

pub fn value(entry: &Entry) -> Digest {
    let mut state = State::default();
    state.mix_value(entry);
    state.0
}

/// The digest of all keys, which may be added in any order.
#[derive(Default)]
pub struct Dataset(BTreeMap<u32, State>);

impl Dataset {
    pub fn add(&mut self, database: u32, entry: &Entry) {
        let mut state = State::default();
        state.mix(entry.key());
        state.mix_value(entry);
        self.0.entry(database).or_default().add(&state.0);
    }

    pub fn finish(&self) -> Digest {
        let mut state = State::default();
        for (database, keys) in &self.0 {
            state.mix(&database.to_be_bytes());
            state.xor(keys.0);
        }
        state.0
    }
}

#[derive(Default)]
struct State(Digest);

impl State {
    fn xor(&mut self, other: Digest) {
        self.0.iter_mut().zip(other).for_each(|(byte, other)| *byte ^= other);
    }

    /// Takes in something whose place among the others does not matter.
    fn add(&mut self, bytes: &[u8]) {
        self.xor(Sha1::from(bytes).digest().bytes());
    }

    /// Takes in something whose place matters.
    fn mix(&mut self, bytes: &[u8]) {
        self.add(bytes);
        self.0 = Sha1::from(self.0).digest().bytes();
    }

    fn of_pair(first: &[u8], second: &[u8]) -> Self {
        let mut state = Self::default();
        state.mix(first);
        state.mix(second);
        state
    }

    fn mix_value(&mut self, entry: &Entry) {
        let value = Value::of(entry);
        let type_number: u32 = match value {
            Value::String(_) => 0,
            Value::List(_) => 1,
            Value::Set(_) => 2,
            Value::SortedSet(_) => 3,
            Value::Hash(_) => 4,
            Value::Module(_) => 5,
            Value::Stream(_) => 6,
        };
        self.mix(&type_number.to_be_bytes());
        match value {
            Value::String(string) => self.mix(&string),
            Value::List(list) => list.iter().for_each(|item| item.with_bytes(|it| self.mix(it))),
            Value::Set(set) => set.iter().for_each(|member| self.add(&member)),
            Value::SortedSet(set) => set.iter().for_each(|item| {
                let score = DoubleText::shortest(item.score);
                self.add(&Self::of_pair(item.member, score.as_bytes()).0);
            }),
            Value::Hash(hash) => hash.iter().for_each(|field| {
                let mut state = Self::of_pair(field.name, field.value);
                if field.deadline.is_some() {
                    state.add(b"!!hexpire!!");
                }
                self.add(&state.0);
            }),
            Value::Stream(stream) => stream.messages.blocks().flatten().for_each(|message| {
                self.mix(format!("{}.{}", message.id.ms, message.id.seq).as_bytes());
                message.fields.flatten().for_each(|text| self.mix(text));
            }),
            Value::Module(value) => {
                self.mix(value.type_name().as_bytes());
                let mixed = value.save(&mut |field| {
                    match field {
                        Field::Number(number) => self.mix(&number.to_be_bytes()),
                        Field::Double(double) => self.mix(&double.to_be_bytes()),
                        Field::Bytes(bytes) => self.mix(bytes),
                    }
                    Ok(())
                });
                mixed.expect("only the sink can fail");
            }
        }
        if entry.deadline().is_some() {
            self.add(b"!!expire!!");
        }
    }
}
