//! The native scalar functions, casts and operators.

use store::Micros;
use uuid::Uuid;

use crate::data::keys;
use crate::error::{Error, Result, invalid};
use crate::syntax::ast::Arithmetic;
use crate::types::duration::Duration;
use crate::types::value::{self, Value};
use crate::types::{Type, json, number, temporal, text};

#[derive(Clone)]
pub enum Function {
    Token,
    RandomUuid,
    /// The present, as a value of this type.
    Current(Type),
    /// `minTimeuuid`, or else `maxTimeuuid`.
    BoundingUuid {
        last: bool,
    },
    Cast {
        from: Type,
        to: Type,
    },
    /// The same bytes, checked as a value of this type.
    Reinterpret(Type),
    ToJson(Type),
    FromJson(Type),
    Negate(Type),
    Arithmetic(Type, Arithmetic, Type),
}

/// How a call by name is planned.
pub enum Signature {
    /// The types of the parameters, and of the result.
    Fixed(Function, Vec<Type>, Type),
    /// Converts its one argument, a timestamp, date or timeuuid, to this type.
    Moment(Type),
}

impl Signature {
    /// Cassandra 5 spells `toTimestamp` as `to_timestamp`, so `name` comes without underscores.
    pub fn of(name: &str) -> Option<Self> {
        let current = |ty: Type| Self::Fixed(Function::Current(ty.clone()), Vec::new(), ty);
        let reinterpret =
            |from, to: Type| Self::Fixed(Function::Reinterpret(to.clone()), vec![from], to);
        Some(match name {
            "uuid" => Self::Fixed(Function::RandomUuid, Vec::new(), Type::Uuid),
            "now" | "currenttimeuuid" => current(Type::TimeUuid),
            "currenttimestamp" => current(Type::Timestamp),
            "currentdate" => current(Type::Date),
            "currenttime" => current(Type::Time),
            "mintimeuuid" | "maxtimeuuid" => {
                let function = Function::BoundingUuid { last: name == "maxtimeuuid" };
                Self::Fixed(function, vec![Type::Timestamp], Type::TimeUuid)
            }
            "todate" => Self::Moment(Type::Date),
            "totimestamp" | "dateof" => Self::Moment(Type::Timestamp),
            "tounixtimestamp" | "unixtimestampof" => Self::Moment(Type::BigInt),
            _ => match (name.strip_prefix("blobas"), name.strip_suffix("asblob")) {
                (Some(to), _) => reinterpret(Type::Blob, Type::native(to)?),
                (_, from) => reinterpret(Type::native(from?)?, Type::Blob),
            },
        })
    }
}

pub fn is_moment(ty: &Type) -> bool {
    matches!(ty, Type::Timestamp | Type::Date | Type::TimeUuid)
}

pub fn can_cast(from: &Type, to: &Type) -> bool {
    from == to
        || number::is_numeric(from) && number::is_numeric(to) && *to != Type::Counter
        || is_moment(from) && matches!(to, Type::Timestamp | Type::Date)
        || to.is_string() && from.children().is_empty() && !matches!(from, Type::Blob | Type::Text)
}

impl Function {
    pub fn call(&self, args: &[Value], now: Micros) -> Result<Option<Vec<u8>>> {
        if let Self::ToJson(ty) = self {
            return Ok(Some(json::to_json(ty, args[0].as_deref()).into()));
        }
        let Some(args) = args.iter().map(Option::as_deref).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let takes_empty = matches!(self, Self::Token | Self::Reinterpret(_) | Self::FromJson(_))
            || matches!(self, Self::Cast { to: ty, .. } | Self::Arithmetic(ty, ..) if ty.is_string());
        if !takes_empty && args.iter().any(|arg| arg.is_empty()) {
            return Ok(None);
        }
        Ok(Some(match self {
            Self::Token => store::key::token(&keys::serialize(&args)?).to_be_bytes().into(),
            Self::RandomUuid => Uuid::new_v4().into_bytes().into(),
            Self::Current(Type::TimeUuid) => temporal::new_time_uuid(now),
            Self::Current(Type::Time) => {
                (now.rem_euclid(86_400_000_000) * 1000).to_be_bytes().into()
            }
            Self::Current(ty) => temporal::from_millis(ty, now / 1000)?,
            Self::BoundingUuid { last } => {
                temporal::bounding_time_uuid(number::integer(args[0]), *last)
            }
            Self::Cast { from, to } if from == to => args[0].into(),
            Self::Cast { from, to } if to.is_string() => text::format(from, args[0]).into(),
            Self::Cast { from, to } if is_moment(from) => {
                temporal::from_millis(to, temporal::millis(from, args[0]))?
            }
            Self::Cast { from, to } => number::convert(from, to, args[0])?,
            Self::Reinterpret(ty) => value::checked(ty, args[0])?.into(),
            Self::FromJson(ty) => return json::from_json(ty, &String::from_utf8_lossy(args[0])),
            Self::Negate(ty) => {
                number::compute(Arithmetic::Multiply, (ty, args[0]), (&Type::TinyInt, &[0xff]))?
            }
            Self::Arithmetic(left, ..) if left.is_string() => args.concat(),
            Self::Arithmetic(left, op, Type::Duration) => shift(left, args[0], *op, args[1])?,
            Self::Arithmetic(left, op, right) => {
                number::compute(*op, (left, args[0]), (right, args[1]))?
            }
            Self::ToJson(_) => return Ok(None),
        }))
    }

    /// The type of `left op right`, if there is such an operation.
    pub fn result_of(left: &Type, op: Arithmetic, right: &Type) -> Result<Type, Error> {
        match (left, op, right) {
            _ if number::is_numeric(left) && number::is_numeric(right) => {
                Ok(number::common_type(left, right))
            }
            (
                Type::Timestamp | Type::Date,
                Arithmetic::Add | Arithmetic::Subtract,
                Type::Duration,
            ) => Ok(left.clone()),
            (_, Arithmetic::Add, _) if left.is_string() && right.is_string() => Ok(Type::Text),
            _ => Err(invalid!(
                "the '{}' operation is not supported between {left} and {right}",
                op.symbol()
            )),
        }
    }
}

fn shift(ty: &Type, moment: &[u8], op: Arithmetic, duration: &[u8]) -> Result<Vec<u8>> {
    let duration = Duration::decode(duration)?;
    if *ty == Type::Date && duration.nanos != 0 {
        return Err(invalid!("The duration must have a day precision. Was: {duration}"));
    }
    let sign = if op == Arithmetic::Add { 1 } else { -1 };
    temporal::from_millis(ty, temporal::shifted(temporal::millis(ty, moment), duration, sign)?)
}
