//! Gives each expression its type, and each marker the name and type that clients are told.

use super::aggregates::{Aggregate, Fold};
use super::expr::Expr;
use super::functions::{self, Function, Signature};
use crate::error::{Result, invalid, require};
use crate::protocol::response::ColumnSpec;
use crate::schema::{Keyspace, TableDef};
use crate::syntax::ast::{self, Arithmetic, LiteralKind};
use crate::types::{Type, number, text};

/// Plans the expressions of one statement on one table.
pub struct Typing<'a> {
    pub keyspace: &'a Keyspace,
    pub table: &'a TableDef,
    pub markers: &'a mut [Option<ColumnSpec>],
    pub rows: Rows,
    pub aggregates: Vec<Aggregate>,
}

/// What the expression being planned may read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rows {
    None,
    One,
    Group,
}

type Typed = (Expr, Type);

impl Typing<'_> {
    /// An expression that must give a value of type `ty`, for the column or purpose `name`.
    pub fn term(&mut self, expr: &ast::Expr, ty: &Type, name: &str) -> Result<Expr> {
        let (planned, found) = self.typed(expr, Some(ty), name)?;
        require!(
            ty.accepts(&found),
            "Type error: cannot assign {expr} (type {found}) to {name} (type {ty})"
        );
        Ok(planned)
    }

    /// What follows IN: items of type `ty`.
    pub fn candidates(&mut self, expr: &ast::Expr, ty: &Type, name: &str) -> Result<Expr> {
        match expr {
            ast::Expr::List(items) => self.terms(items, ty, name).map(Expr::Candidates),
            _ => self.term(expr, &Type::list(ty.clone()), &format!("in({name})")),
        }
    }

    fn terms(&mut self, exprs: &[ast::Expr], ty: &Type, name: &str) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.term(expr, ty, name)).collect()
    }

    /// Literals and markers take the type that is `wanted`. Everything else has its own.
    pub fn typed(&mut self, expr: &ast::Expr, wanted: Option<&Type>, name: &str) -> Result<Typed> {
        let known = || {
            let hint = "try using a cast to force a type";
            wanted.cloned().ok_or_else(|| invalid!("Cannot infer type for term {expr} ({hint})"))
        };
        match expr {
            ast::Expr::Null => Ok((Expr::NULL, known()?)),
            ast::Expr::Literal(kind, text) => literal(*kind, text, wanted, name),
            ast::Expr::Marker(position, own_name) => {
                let (keyspace, table) = (self.table.keyspace.clone(), self.table.name.clone());
                let name = own_name.as_deref().unwrap_or(name).into();
                self.markers[*position] = Some(ColumnSpec { keyspace, table, name, ty: known()? });
                Ok((Expr::Marker(*position), known()?))
            }
            ast::Expr::Column(column) => {
                require!(
                    self.rows != Rows::None,
                    "Invalid value {column} for {name}: expected a term"
                );
                let column = self.table.column(column)?;
                Ok(self.of_row(Expr::Column(column.clone()), column.ty.clone()))
            }
            ast::Expr::Tuple(items)
                if items.len() == 1 && !matches!(wanted, Some(Type::Tuple(_))) =>
            {
                self.typed(&items[0], wanted, name)
            }
            ast::Expr::List(_) | ast::Expr::Set(_) | ast::Expr::Map(_) | ast::Expr::Tuple(_) => {
                match wanted {
                    Some(ty) => Ok((self.composite(expr, ty, name)?, ty.clone())),
                    None => self.inferred_composite(expr, name),
                }
            }
            ast::Expr::Hinted(ty, value) => {
                let ty = self.keyspace.resolve(ty)?;
                Ok((self.term(value, &ty, name)?, ty))
            }
            ast::Expr::Cast(value, to) => {
                let (planned, from) = self.typed(value, None, name)?;
                require!(functions::can_cast(&from, to), "{value} cannot be cast to {to}");
                Ok((Expr::Call(Function::Cast { from, to: to.clone() }, vec![planned]), to.clone()))
            }
            ast::Expr::Negated(value) => {
                let (planned, ty) = self.typed(value, wanted, name)?;
                let result = Function::result_of(&ty, Arithmetic::Multiply, &Type::TinyInt)?;
                Ok((Expr::Call(Function::Negate(ty), vec![planned]), result))
            }
            ast::Expr::Binary(left, op, right) => self.operation([left, right], *op, wanted, name),
            ast::Expr::CountRows => {
                self.aggregate(Fold::Count, &ast::Expr::Literal(LiteralKind::Integer, "1".into()))
            }
            ast::Expr::Call(function, args) => self.call(function, args, wanted),
            ast::Expr::Field(..) | ast::Expr::Element(..) | ast::Expr::Slice(..) => {
                self.part(expr, name)
            }
        }
    }

    fn of_row(&mut self, argument: Expr, ty: Type) -> Typed {
        if self.rows != Rows::Group {
            return (argument, ty);
        }
        self.aggregates.push(Aggregate { fold: Fold::First, argument, ty: ty.clone() });
        (Expr::Aggregate(self.aggregates.len() - 1), ty)
    }

    fn composite(&mut self, expr: &ast::Expr, ty: &Type, name: &str) -> Result<Expr> {
        let (key_name, value_name) = (format!("key({name})"), format!("value({name})"));
        let elements = match (expr, ty.bare()) {
            (ast::Expr::List(items), Type::List(element))
            | (ast::Expr::Set(items), Type::Set(element)) => {
                self.terms(items, element, &value_name)?
            }
            (ast::Expr::Set(items), Type::Map(..)) if items.is_empty() => Vec::new(),
            (ast::Expr::Map(entries), Type::Map(key_type, value_type)) => {
                let mut elements = Vec::new();
                for (key, value) in entries {
                    elements.push(self.term(key, key_type, &key_name)?);
                    elements.push(self.term(value, value_type, &value_name)?);
                }
                elements
            }
            (ast::Expr::Tuple(items), Type::Tuple(types)) if items.len() <= types.len() => {
                let field = |(i, (item, ty))| self.term(item, ty, &format!("{name}[{i}]"));
                return items
                    .iter()
                    .zip(types)
                    .enumerate()
                    .map(field)
                    .collect::<Result<_>>()
                    .map(Expr::Fields);
            }
            (ast::Expr::Map(entries), Type::User(user)) => {
                let mut fields = vec![Expr::NULL; user.fields.len()];
                for (key, value) in entries {
                    let position = if let ast::Expr::Column(field) = key {
                        user.position(field)
                    } else {
                        None
                    };
                    let position = position.ok_or_else(|| {
                        invalid!(
                            "Unknown field '{key}' in value of user defined type {}",
                            user.name
                        )
                    })?;
                    fields[position] =
                        self.term(value, &user.fields[position].1, &format!("{name}.{key}"))?;
                }
                return Ok(Expr::Fields(fields));
            }
            _ => return Err(invalid!("Invalid literal {expr} for {name} of type {ty}")),
        };
        Ok(Expr::Collection(ty.clone(), elements))
    }

    /// In a selector, a collection has the type of its first element.
    fn inferred_composite(&mut self, expr: &ast::Expr, name: &str) -> Result<Typed> {
        let mut alike = |items: Vec<&ast::Expr>| -> Result<(Vec<Expr>, Type)> {
            let first =
                items.first().ok_or_else(|| invalid!("Cannot infer type for term {expr}"))?;
            let (first, ty) = self.typed(first, None, name)?;
            let rest = items[1..].iter().map(|item| self.term(item, &ty, name));
            Ok(([Ok(first)].into_iter().chain(rest).collect::<Result<_>>()?, ty.frozen()))
        };
        let (elements, ty) = match expr {
            ast::Expr::List(items) => {
                alike(items.iter().collect()).map(|(e, ty)| (e, Type::list(ty)))?
            }
            ast::Expr::Set(items) => {
                alike(items.iter().collect()).map(|(e, ty)| (e, Type::set(ty)))?
            }
            ast::Expr::Map(entries) => {
                let (keys, key_type) = alike(entries.iter().map(|entry| &entry.0).collect())?;
                let (values, value_type) = alike(entries.iter().map(|entry| &entry.1).collect())?;
                let elements = keys.into_iter().zip(values).flat_map(<[Expr; 2]>::from);
                (elements.collect(), Type::map(key_type, value_type))
            }
            ast::Expr::Tuple(items) => {
                require!(items.len() <= u16::MAX.into(), "A tuple has too many fields");
                let typed = items.iter().map(|item| self.typed(item, None, name));
                let (fields, types) = typed.collect::<Result<(Vec<_>, Vec<_>)>>()?;
                return Ok((Expr::Fields(fields), Type::Tuple(types)));
            }
            _ => return self.typed(expr, None, name),
        };
        Ok((Expr::Collection(ty.clone(), elements), ty))
    }

    /// A field of a user type, or an element or a slice of a collection.
    fn part(&mut self, expr: &ast::Expr, name: &str) -> Result<Typed> {
        let (ast::Expr::Field(whole, _)
        | ast::Expr::Element(whole, _)
        | ast::Expr::Slice(whole, ..)) = expr
        else {
            return self.typed(expr, None, name);
        };
        let (planned, ty) = self.typed(whole, None, name)?;
        let key_name = format!("key({whole})");
        match (expr, ty.bare()) {
            (ast::Expr::Field(_, field), Type::User(user)) => {
                let position = user
                    .position(field)
                    .ok_or_else(|| invalid!("{whole} of type {ty} has no field {field}"))?;
                Ok((Expr::Field(planned.into(), position), user.fields[position].1.clone()))
            }
            (ast::Expr::Element(_, key), _) if ty.is_collection() => {
                let (key, value_type) = self.element_key(&ty, key, &whole.to_string())?;
                Ok((Expr::Element(ty, [planned, key].into()), value_type))
            }
            (ast::Expr::Slice(_, from, to), Type::Set(key_type) | Type::Map(key_type, _)) => {
                let mut bound = |bound: &Option<Box<ast::Expr>>| {
                    bound
                        .as_ref()
                        .map_or(Ok(Expr::NULL), |bound| self.term(bound, key_type, &key_name))
                };
                let parts = [planned, bound(from)?, bound(to)?];
                Ok((Expr::Slice(ty.clone(), parts.into()), ty))
            }
            _ => Err(invalid!("Invalid selection {expr}: {whole} is of type {ty}")),
        }
    }

    /// What stands in `collection[key]`, and the type of the element there.
    pub fn element_key(&mut self, ty: &Type, key: &ast::Expr, collection: &str) -> Result<Typed> {
        let (key_type, role, value_type) = match ty.bare() {
            Type::List(element) => (&Type::Int, "idx", element),
            Type::Set(element) => (&**element, "key", element),
            Type::Map(key, value) => (&**key, "key", value),
            _ => {
                return Err(invalid!(
                    "Invalid element access for non-collection column {collection}"
                ));
            }
        };
        Ok((self.term(key, key_type, &format!("{role}({collection})"))?, Type::clone(value_type)))
    }

    fn operation(
        &mut self,
        operands: [&ast::Expr; 2],
        op: Arithmetic,
        wanted: Option<&Type>,
        name: &str,
    ) -> Result<Typed> {
        let is_marker = |expr: &ast::Expr| matches!(expr, ast::Expr::Marker(..));
        let (left, right);
        if wanted.is_none() && is_marker(operands[0]) {
            right = self.typed(operands[1], None, name)?;
            left = self.typed(operands[0], Some(&right.1), name)?;
        } else {
            left = self.typed(operands[0], wanted, name)?;
            let other = is_marker(operands[1]).then_some(&left.1);
            let wanted = if functions::is_moment(&left.1) {
                Some(&Type::Duration)
            } else {
                wanted.or(other)
            };
            right = self.typed(operands[1], wanted, name)?;
        }
        let ty = Function::result_of(&left.1, op, &right.1)?;
        Ok((Expr::Call(Function::Arithmetic(left.1, op, right.1), vec![left.0, right.0]), ty))
    }

    fn aggregate(&mut self, fold: Fold, argument: &ast::Expr) -> Result<Typed> {
        require!(
            self.rows == Rows::Group,
            "Aggregate functions are only allowed as selectors, not nested"
        );
        self.rows = Rows::One;
        let (argument, ty) = self.typed(argument, None, "arg0")?;
        self.rows = Rows::Group;
        require!(
            !matches!(fold, Fold::Sum | Fold::Avg) || number::is_numeric(&ty),
            "Invalid call to an aggregate function: values of type {ty} cannot be added"
        );
        let result = if fold == Fold::Count { Type::BigInt } else { ty.clone() };
        self.aggregates.push(Aggregate { fold, argument, ty });
        Ok((Expr::Aggregate(self.aggregates.len() - 1), result))
    }

    fn call(&mut self, name: &str, args: &[ast::Expr], wanted: Option<&Type>) -> Result<Typed> {
        let plain = name.replace('_', "");
        let first = format!("arg0(system.{name})");
        let signature = match (plain.as_str(), args, Fold::named(name)) {
            (_, [argument], Some(fold)) => return self.aggregate(fold, argument),
            ("writetime" | "ttl", [ast::Expr::Column(column)], _) if self.rows != Rows::None => {
                return self.of_cell(name, column);
            }
            ("tojson", [argument], _) => {
                let (planned, ty) = self.typed(argument, None, &first)?;
                return Ok((Expr::Call(Function::ToJson(ty), vec![planned]), Type::Text));
            }
            ("fromjson", ..) => {
                let ty = wanted
                    .ok_or_else(|| invalid!("fromJson() cannot be used in the selection clause"))?;
                Signature::Fixed(Function::FromJson(ty.clone()), vec![Type::Text], ty.clone())
            }
            ("token", ..) => {
                let types = self.table.partition_key().iter().map(|column| column.ty.clone());
                Signature::Fixed(Function::Token, types.collect(), Type::BigInt)
            }
            _ => Signature::of(&plain).ok_or_else(|| {
                invalid!("Unknown function {name} called with {} arguments", args.len())
            })?,
        };
        match (signature, args) {
            (Signature::Fixed(function, types, result), _) if types.len() == args.len() => {
                let arg = |(i, (arg, ty))| self.term(arg, ty, &format!("arg{i}(system.{name})"));
                let args = args.iter().zip(&types).enumerate().map(arg).collect::<Result<_>>()?;
                Ok((Expr::Call(function, args), result))
            }
            (Signature::Moment(to), [argument]) => {
                let is_uuid = matches!(argument, ast::Expr::Literal(LiteralKind::Uuid, _))
                    || name.ends_with("of");
                let wanted = if is_uuid { Type::TimeUuid } else { Type::Timestamp };
                let (planned, from) = self.typed(argument, Some(&wanted), &first)?;
                require!(
                    functions::is_moment(&from),
                    "Invalid call to function {name}: {argument} is of type {from}"
                );
                Ok((Expr::Call(Function::Cast { from, to: to.clone() }, vec![planned]), to))
            }
            _ => Err(invalid!("Invalid number of arguments in call to function system.{name}")),
        }
    }

    fn of_cell(&mut self, function: &str, name: &str) -> Result<Typed> {
        let column = self.table.column(name)?.clone();
        require!(
            !column.is_key(),
            "Cannot use selection function {function} on PRIMARY KEY part {name}"
        );
        require!(
            !column.ty.is_multi_cell(),
            "Cannot use selection function {function} on non-frozen collection or UDT {name}"
        );
        Ok(match function {
            "ttl" => self.of_row(Expr::Ttl(column), Type::Int),
            _ => self.of_row(Expr::WriteTime(column), Type::BigInt),
        })
    }
}

fn literal(kind: LiteralKind, text: &str, wanted: Option<&Type>, name: &str) -> Result<Typed> {
    use Type::{Date, Decimal, Double, Duration, Float, Inet, Time, TimeUuid, Timestamp, Uuid};
    let ty = wanted.cloned().unwrap_or_else(|| match kind {
        LiteralKind::String => Type::Text,
        LiteralKind::Integer if text.parse::<i32>().is_ok() => Type::Int,
        LiteralKind::Integer if text.parse::<i64>().is_ok() => Type::BigInt,
        LiteralKind::Integer => Type::VarInt,
        LiteralKind::Float => Double,
        LiteralKind::Boolean => Type::Boolean,
        LiteralKind::Uuid => Uuid,
        LiteralKind::Hex => Type::Blob,
        LiteralKind::Duration => Duration,
    });
    let fits = match kind {
        LiteralKind::String => {
            ty.is_string() || matches!(ty, Inet | Date | Time | Timestamp | Duration)
        }
        LiteralKind::Integer => number::is_numeric(&ty) || matches!(ty, Date | Time | Timestamp),
        LiteralKind::Float => matches!(ty, Float | Double | Decimal),
        LiteralKind::Boolean => ty == Type::Boolean,
        LiteralKind::Uuid => matches!(ty, Uuid | TimeUuid),
        LiteralKind::Hex => ty == Type::Blob,
        LiteralKind::Duration => ty == Duration,
    };
    let kind = || format!("{kind:?}").to_uppercase();
    require!(fits, "Invalid {} constant ({text}) for \"{name}\" of type {ty}", kind());
    Ok((Expr::Constant(Some(text::parse(&ty, text)?)), ty))
}
