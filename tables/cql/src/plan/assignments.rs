//! What a statement does to one column, and the cells that say so.

use super::expr::{Expr, Scope};
use super::typing::Typing;
use crate::data::{Cell, Life, RowRef, RowWriter, Stamp};
use crate::error::{Result, invalid, require};
use crate::schema::Column;
use crate::syntax::ast::{self, Arithmetic};
use crate::types::{Type, number, order, value};

pub struct Assignment {
    pub column: Column,
    operation: Operation,
    operand: Expr,
}

/// Deleting is setting to null.
enum Operation {
    Set,
    /// At this key of a map or set, or position in a list.
    SetElement(Expr),
    SetField(usize),
    Append,
    Prepend,
    Remove,
    /// By the operand times this sign.
    Count(i64),
}

/// Collects the cells of one row's change.
pub struct Cells<'a> {
    pub writer: RowWriter,
    pub stamp: Stamp,
    pub scope: &'a Scope<'a>,
    /// The live cells of the row, if some assignment [`Assignment::reads`].
    pub current: RowRef<'a>,
    /// Gives a number that is greater than all that it gave before.
    pub next_tick: &'a dyn Fn() -> i64,
}

impl Assignment {
    pub fn set(column: &Column, operand: Expr) -> Self {
        Self { column: column.clone(), operation: Operation::Set, operand }
    }

    /// `target = value`, or for `None`, `DELETE target`.
    pub fn new(target: &ast::Expr, value: Option<&ast::Expr>, typing: &mut Typing) -> Result<Self> {
        let whole = match target {
            ast::Expr::Element(whole, _) | ast::Expr::Field(whole, _) => whole,
            whole => whole,
        };
        let ast::Expr::Column(name) = whole else {
            return Err(invalid!("{target} cannot be set or deleted"));
        };
        let column = typing.table.column(name)?.clone();
        let ty = &column.ty;
        require!(
            !column.is_key(),
            "PRIMARY KEY part {name} found in SET part or among the columns to delete"
        );
        let mut value = value;
        let (operation, operand_type, role) = match (target, ty) {
            (ast::Expr::Column(_), _) => {
                let operation = whole_column(&column, &mut value)?;
                let operand_type = match (&operation, ty) {
                    (Operation::Remove, Type::Map(key, _)) => Type::Set(key.clone()),
                    _ => ty.clone(),
                };
                (operation, operand_type, name.clone())
            }
            (ast::Expr::Element(_, key), Type::List(_) | Type::Map(..) | Type::Set(_)) => {
                require!(
                    value.is_none() || !matches!(ty, Type::Set(_)),
                    "Invalid operation ({target} = …) for set column {name}"
                );
                let (key, element_type) = typing.element_key(ty, key, name)?;
                (Operation::SetElement(key), element_type, format!("value({name})"))
            }
            (ast::Expr::Field(_, field), Type::User(user)) => {
                let position = user.position(field).ok_or_else(|| {
                    invalid!("UDT column {name} does not have a field named {field}")
                })?;
                (Operation::SetField(position), user.fields[position].1.clone(), target.to_string())
            }
            _ => {
                return Err(invalid!(
                    "Invalid operation on {target} for column {name} of type {ty}"
                ));
            }
        };
        let operand =
            value.map_or(Ok(Expr::NULL), |value| typing.term(value, &operand_type, &role))?;
        Ok(Self { column, operation, operand })
    }

    pub fn replaces_column(&self) -> bool {
        matches!(self.operation, Operation::Set)
    }

    /// Whether its cells depend on those that the row has.
    pub fn reads(&self) -> bool {
        matches!(
            (&self.operation, &self.column.ty),
            (Operation::Count(_), _)
                | (Operation::SetElement(_) | Operation::Remove, Type::List(_))
        )
    }

    pub fn write(&self, cells: &mut Cells) -> Result<()> {
        let scope = cells.scope;
        if self.operand.is_unset(scope) {
            return Ok(());
        }
        let (column, operand) = (&self.column, self.operand.eval(scope)?);
        let existing = cells.current.cells_of(column.id);
        match (&self.operation, operand.as_deref()) {
            (Operation::Set, Some(value)) if column.ty.is_multi_cell() => {
                // Just before the new elements, so that it hides the old ones and not them.
                cells.put_at(cells.stamp.timestamp - 1, column, None, None);
                cells.add_elements(column, value, 1);
            }
            (Operation::Set, value) => cells.put(column, None, value),
            (Operation::SetField(position), value) => {
                cells.put(column, Some(&field_path(*position)), value)
            }
            (Operation::SetElement(key), value) => {
                let key = key.required(scope, "for an element of", &column.name)?;
                let path = if let Type::List(_) = column.ty {
                    list_path(existing, &key)?
                } else {
                    Some(&*key)
                };
                cells.put(column, path, value);
            }
            (Operation::Count(_), None) => {
                return Err(invalid!("Invalid null value for counter increment"));
            }
            (Operation::Count(sign), Some(step)) => {
                let (before, last) = existing
                    .first()
                    .map_or((0, i64::MIN), |c| (number::integer(c.value), c.stamp.timestamp));
                let after = before.wrapping_add(number::integer(step).wrapping_mul(*sign));
                let timestamp = cells.stamp.timestamp.max(last.saturating_add(1));
                cells.put_at(timestamp, column, None, Some(&after.to_be_bytes()));
            }
            (_, None) => {}
            (Operation::Append, Some(value)) => cells.add_elements(column, value, 1),
            (Operation::Prepend, Some(value)) => cells.add_elements(column, value, -1),
            (Operation::Remove, Some(value)) => match &column.ty {
                Type::List(ty) => {
                    let unwanted: foldhash::HashSet<_> =
                        value::elements(value).map(|e| order::sort_key(ty, e)).collect();
                    let found = existing
                        .iter()
                        .filter(|cell| unwanted.contains(&order::sort_key(ty, cell.value)));
                    found.for_each(|cell| cells.put(column, cell.path, None));
                }
                _ => value::elements(value).for_each(|key| cells.put(column, Some(key), None)),
            },
        }
        Ok(())
    }
}

/// Recognises `c = c + x`, `c = c - x` and `c = x + c`, and leaves only `x` in `value`.
fn whole_column(column: &Column, value: &mut Option<&ast::Expr>) -> Result<Operation> {
    use Arithmetic::{Add, Subtract};
    let Column { name, ty, .. } = column;
    let is_own = |expr: &ast::Expr| matches!(expr, ast::Expr::Column(other) if other == name);
    let (operation, operand) = match (*value, ty) {
        (Some(ast::Expr::Binary(left, op @ (Add | Subtract), right)), _) if is_own(left) => {
            match (ty, op) {
                (Type::Counter, _) => (Operation::Count(if *op == Add { 1 } else { -1 }), right),
                (Type::List(_) | Type::Set(_) | Type::Map(..), Add) => (Operation::Append, right),
                (Type::List(_) | Type::Set(_) | Type::Map(..), _) => (Operation::Remove, right),
                _ => {
                    return Err(invalid!(
                        "Invalid operation ({name} = {left} {} {right}) for non counter column {name}",
                        op.symbol()
                    ));
                }
            }
        }
        (Some(ast::Expr::Binary(left, Add, right)), Type::List(_)) if is_own(right) => {
            (Operation::Prepend, left)
        }
        (Some(_), Type::Counter) => {
            return Err(invalid!(
                "Cannot set the value of counter column {name} (counters can only be incremented/decremented, not set)"
            ));
        }
        _ => return Ok(Operation::Set),
    };
    *value = Some(operand);
    Ok(operation)
}

fn field_path(position: usize) -> [u8; 2] {
    (position as u16).to_be_bytes()
}

fn list_path<'a>(list: &[Cell<'a>], position: &[u8]) -> Result<Option<&'a [u8]>> {
    let position = number::integer(position);
    require!(!list.is_empty(), "Attempted to set or delete an element on a list which is null");
    let cell = usize::try_from(position).ok().and_then(|position| list.get(position));
    cell.map(|cell| cell.path)
        .ok_or_else(|| invalid!("List index {position} out of bound, list has size {}", list.len()))
}

impl Cells<'_> {
    fn put(&mut self, column: &Column, path: Option<&[u8]>, value: Option<&[u8]>) {
        self.put_at(self.stamp.timestamp, column, path, value);
    }

    fn put_at(
        &mut self,
        timestamp: i64,
        column: &Column,
        path: Option<&[u8]>,
        value: Option<&[u8]>,
    ) {
        let life = if value.is_some() {
            self.stamp.life
        } else {
            Life::Deleted { at: self.scope.seconds() }
        };
        let (stamp, value) = (Stamp { timestamp, life }, value.unwrap_or_default());
        self.writer.push(&Cell { column: column.id, path, value, stamp });
    }

    /// A list's elements go at its end, or for a `side` of -1, at its start.
    fn add_elements(&mut self, column: &Column, value: &[u8], side: i64) {
        match column.ty {
            Type::Set(_) => {
                value::elements(value).for_each(|key| self.put(column, Some(key), Some(&[])))
            }
            Type::Map(..) => value::entries(value)
                .for_each(|(key, value)| self.put(column, Some(key), Some(value))),
            Type::User(_) => {
                for (position, field) in
                    value::fields(value).enumerate().filter(|(_, field)| field.is_some())
                {
                    self.put(column, Some(&field_path(position)), field);
                }
            }
            _ => {
                let mut path = store::KeyBuf::new();
                let len = path.int((self.next_tick)() * side).len();
                for (element, position) in value::elements(value).zip(0_u32..) {
                    path.truncate(len);
                    self.put(column, Some(path.raw(&position.to_be_bytes())), Some(element));
                }
            }
        }
    }
}
