//! Updates, applied by merging their paths with the stored bytes in one pass.
//!
//! Every operand and every list index refers to the item as it was before the update.

use std::collections::BTreeMap;

use super::path::Branch;
use super::{Name, Path, PathTree};
use crate::error::{Error, Result, invalid};
use crate::value::{
    Item, ItemBuf, Kind, Literal, MAX_ITEM_SIZE, MAX_NESTING, Number, Value, close_value,
    put_bytes, put_set,
};

#[derive(Debug, Default)]
pub struct Update {
    pub actions: PathTree<Action>,
    /// From `AttributeUpdates`, whose errors are worded differently.
    pub legacy: bool,
}

#[derive(Debug)]
pub enum Action {
    Set(Source),
    Remove,
    /// Adds to a number, a set or a list, or sets it if it is missing.
    Add(Literal),
    /// Takes elements from a set, and removes it if none is left.
    Delete(Literal),
}

#[derive(Debug)]
pub enum Source {
    Path(Path),
    Literal(Literal),
    IfNotExists(Path, Box<Source>),
    Plus(Box<[Source; 2]>),
    Minus(Box<[Source; 2]>),
    ListAppend(Box<[Source; 2]>),
}

impl Update {
    pub fn apply(&self, item: Item) -> Result<ItemBuf> {
        let mut pass = Pass { item, legacy: self.legacy, assigned: 0 };
        let updated = ItemBuf::build(item.as_bytes().len() + 64, |out| {
            pass.members(&self.actions.attributes, item.as_map(), out)
        })?;
        if updated.as_item().size() > MAX_ITEM_SIZE {
            return Err(too_large());
        }
        if updated.as_item().as_map().nesting() > MAX_NESTING + 1 {
            return Err(Error::nested_too_deeply());
        }
        Ok(updated)
    }

    /// What the update wrote, given its result.
    pub fn written(&self, updated: Item) -> ItemBuf {
        self.actions.project_where(updated, &|action| !matches!(action, Action::Remove))
    }
}

struct Pass<'a> {
    item: Item<'a>,
    legacy: bool,
    /// The size of the values set so far. A short expression can copy a large value hundreds of
    /// times, which is refused before it is done.
    assigned: usize,
}

impl Pass<'_> {
    fn members(
        &mut self,
        branches: &BTreeMap<Name, Branch<Action>>,
        map: Value,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let keep = |(name, value): (&[u8], Value), out: &mut Vec<u8>| {
            put_bytes(name, out);
            value.write(out);
        };
        let mut members = map.members().peekable();
        for (name, branch) in branches {
            while let Some(member) = members.next_if(|member| member.0 < name.as_bytes()) {
                keep(member, out);
            }
            let old = members.next_if(|member| member.0 == name.as_bytes()).map(|it| it.1);
            let start = out.len();
            put_bytes(name.as_bytes(), out);
            let named = out.len();
            self.branch(branch, old, out)?;
            if out.len() == named {
                out.truncate(start);
            }
        }
        members.for_each(|member| keep(member, out));
        Ok(())
    }

    fn elements(
        &mut self,
        branches: &BTreeMap<usize, Branch<Action>>,
        list: Value,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut length = 0;
        for element in list.elements() {
            match branches.get(&length) {
                Some(branch) => self.branch(branch, Some(element), out)?,
                None => element.write(out),
            }
            length += 1;
        }
        // What is set past the end is appended, without gaps.
        branches.range(length..).try_for_each(|(_, branch)| self.branch(branch, None, out))
    }

    /// Appends the value that replaces `old`, or nothing to remove it.
    fn branch(
        &mut self,
        branch: &Branch<Action>,
        old: Option<Value>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let start = out.len();
        match (branch, old) {
            (Branch::Leaf(action), _) => return self.action(action, old, out),
            (Branch::Members(branches), Some(map @ Value { kind: Kind::M, .. })) => {
                self.members(branches, map, out)?;
                close_value(Kind::M, start, out);
            }
            (Branch::Elements(branches), Some(list @ Value { kind: Kind::L, .. })) => {
                self.elements(branches, list, out)?;
                close_value(Kind::L, start, out);
            }
            _ => {
                return Err(invalid!(
                    "The document path provided in the update expression is invalid for update"
                ));
            }
        }
        Ok(())
    }

    fn action(&mut self, action: &Action, old: Option<Value>, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        match (action, old) {
            (Action::Set(source), _) => self.assign(self.evaluate(source)?.value(), out)?,
            (Action::Add(operand), None) => self.assign(operand.value(), out)?,
            (Action::Remove, _) | (Action::Delete(_), None) => {}
            (Action::Add(operand) | Action::Delete(operand), Some(old))
                if operand.kind != old.kind =>
            {
                return Err(self.wrong_type());
            }
            (Action::Add(operand), Some(old)) => match old.kind {
                Kind::N => Value::number(&Number::sum(old.body, operand.value().body)?).write(out),
                Kind::L => self.assign(concatenate(old, operand.value())?.value(), out)?,
                kind => {
                    let both = old.elements().chain(operand.value().elements());
                    let mut body = Vec::new();
                    put_set(&mut both.map(|element| element.body).collect(), &mut body);
                    self.assign(Value { kind, body: &body }, out)?;
                }
            },
            (Action::Delete(operand), Some(old)) => {
                let mut unwanted = operand.value().elements().map(|it| it.body).peekable();
                for element in old.elements() {
                    while unwanted.next_if(|&other| other < element.body).is_some() {}
                    if unwanted.peek() != Some(&element.body) {
                        put_bytes(element.body, out);
                    }
                }
                if out.len() > start {
                    close_value(old.kind, start, out);
                }
            }
        }
        Ok(())
    }

    fn assign(&mut self, value: Value, out: &mut Vec<u8>) -> Result<()> {
        self.assigned += value.size();
        if self.assigned > MAX_ITEM_SIZE {
            return Err(too_large());
        }
        value.write(out);
        Ok(())
    }

    fn evaluate(&self, source: &Source) -> Result<Literal> {
        match source {
            Source::Literal(literal) => Ok(literal.clone()),
            Source::Path(path) => path.find(self.item).map(Literal::from).ok_or_else(|| {
                invalid!(
                    "The provided expression refers to an attribute that does not exist in the item"
                )
            }),
            Source::IfNotExists(path, fallback) => match path.find(self.item) {
                Some(value) => Ok(value.into()),
                None => self.evaluate(fallback),
            },
            Source::Plus(operands) => self.arithmetic(operands, Number::sum),
            Source::Minus(operands) => self.arithmetic(operands, Number::difference),
            Source::ListAppend(operands) => {
                let (left, right) = self.operands(operands, Kind::L)?;
                concatenate(left.value(), right.value())
            }
        }
    }

    fn arithmetic(
        &self,
        operands: &[Source; 2],
        operation: fn(&[u8], &[u8]) -> Result<Number>,
    ) -> Result<Literal> {
        let (left, right) = self.operands(operands, Kind::N)?;
        Ok(Value::number(&operation(left.value().body, right.value().body)?).into())
    }

    fn operands(&self, [left, right]: &[Source; 2], kind: Kind) -> Result<(Literal, Literal)> {
        let operand = |source| match self.evaluate(source)? {
            value if value.kind == kind => Ok(value),
            _ => Err(self.wrong_type()),
        };
        Ok((operand(left)?, operand(right)?))
    }

    fn wrong_type(&self) -> Error {
        if self.legacy {
            invalid!("Type mismatch for attribute to update")
        } else {
            invalid!("An operand in the update expression has an incorrect data type")
        }
    }
}

fn concatenate(left: Value, right: Value) -> Result<Literal> {
    let joined = Value { kind: Kind::L, body: &[left.body, right.body].concat() };
    if joined.size() > MAX_ITEM_SIZE { Err(too_large()) } else { Ok(joined.into()) }
}

fn too_large() -> Error {
    invalid!("Item size to update has exceeded the maximum allowed size")
}
