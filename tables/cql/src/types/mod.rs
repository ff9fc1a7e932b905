//! CQL's types. A value is always its bytes on the wire, so reads and writes convert nothing.

pub mod duration;
pub mod json;
pub mod number;
pub mod order;
pub mod temporal;
pub mod text;
pub mod value;

use std::fmt;

use bytes::BufMut;
use serde::{Deserialize, Serialize};

use crate::protocol::wire::Writer;
use crate::syntax::Name;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Type {
    Ascii,
    BigInt,
    Blob,
    Boolean,
    Counter,
    Date,
    Decimal,
    Double,
    Duration,
    Float,
    Inet,
    Int,
    SmallInt,
    Text,
    Time,
    Timestamp,
    TimeUuid,
    TinyInt,
    Uuid,
    VarInt,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Tuple(Vec<Type>),
    User(Box<UserType>),
    /// A collection or user type that is stored as one cell. Never nested directly in itself.
    Frozen(Box<Type>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UserType {
    pub keyspace: String,
    pub name: String,
    pub fields: Vec<(String, Type)>,
}

/// Version 4 has no code for a duration, and sends it as a custom type.
const CUSTOM: u16 = 0x0000;
const DURATION_CLASS: &str = "org.apache.cassandra.db.marshal.DurationType";

/// Each native type's name, its name in Cassandra's Java classes, and its code in the protocol.
static NATIVE: [(Type, &str, &str, u16); 20] = [
    (Type::Ascii, "ascii", "AsciiType", 0x01),
    (Type::BigInt, "bigint", "LongType", 0x02),
    (Type::Blob, "blob", "BytesType", 0x03),
    (Type::Boolean, "boolean", "BooleanType", 0x04),
    (Type::Counter, "counter", "CounterColumnType", 0x05),
    (Type::Decimal, "decimal", "DecimalType", 0x06),
    (Type::Double, "double", "DoubleType", 0x07),
    (Type::Float, "float", "FloatType", 0x08),
    (Type::Int, "int", "Int32Type", 0x09),
    (Type::Timestamp, "timestamp", "TimestampType", 0x0b),
    (Type::Uuid, "uuid", "UUIDType", 0x0c),
    (Type::Text, "text", "UTF8Type", 0x0d),
    (Type::VarInt, "varint", "IntegerType", 0x0e),
    (Type::TimeUuid, "timeuuid", "TimeUUIDType", 0x0f),
    (Type::Inet, "inet", "InetAddressType", 0x10),
    (Type::Date, "date", "SimpleDateType", 0x11),
    (Type::Time, "time", "TimeType", 0x12),
    (Type::SmallInt, "smallint", "ShortType", 0x13),
    (Type::TinyInt, "tinyint", "ByteType", 0x14),
    (Type::Duration, "duration", "DurationType", CUSTOM),
];

impl Type {
    pub fn native(name: &str) -> Option<Self> {
        let name = if name == "varchar" { "text" } else { name };
        NATIVE.iter().find(|native| native.1 == name).map(|native| native.0.clone())
    }

    /// A native type that is written as a string with its class in Cassandra.
    pub fn of_class(class: &str) -> Option<Self> {
        let class = class.strip_prefix("org.apache.cassandra.db.marshal.").unwrap_or(class);
        NATIVE.iter().find(|native| native.2 == class).map(|native| native.0.clone())
    }

    pub fn list(element: Self) -> Self {
        Self::List(element.into())
    }

    pub fn set(element: Self) -> Self {
        Self::Set(element.into())
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(key.into(), value.into())
    }

    /// This type, with it and all that it holds stored as one cell.
    pub fn frozen(self) -> Self {
        match self {
            Self::List(element) => Self::Frozen(Self::list(element.frozen()).into()),
            Self::Set(element) => Self::Frozen(Self::set(element.frozen()).into()),
            Self::Map(key, value) => Self::Frozen(Self::map(key.frozen(), value.frozen()).into()),
            Self::User(_) => Self::Frozen(self.into()),
            other => other,
        }
    }

    /// Without `frozen`, which changes how a value is stored but not its bytes.
    pub fn bare(&self) -> &Self {
        match self {
            Self::Frozen(inner) => inner,
            other => other,
        }
    }

    /// Whether each element or field is a cell with its own timestamp and TTL.
    pub fn is_multi_cell(&self) -> bool {
        matches!(self, Self::List(_) | Self::Set(_) | Self::Map(..) | Self::User(_))
    }

    pub fn is_collection(&self) -> bool {
        matches!(self.bare(), Self::List(_) | Self::Set(_) | Self::Map(..))
    }

    pub fn is_string(&self) -> bool {
        matches!(self, Self::Ascii | Self::Text)
    }

    /// The types directly inside this one.
    pub fn children(&self) -> Vec<&Self> {
        match self.bare() {
            Self::List(element) | Self::Set(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            Self::Tuple(fields) => fields.iter().collect(),
            Self::User(user) => user.fields.iter().map(|(_, ty)| ty).collect(),
            _ => Vec::new(),
        }
    }

    /// The type of a tuple's or user type's field.
    pub fn field(&self, position: usize) -> Option<&Self> {
        match self.bare() {
            Self::Tuple(fields) => fields.get(position),
            Self::User(user) => user.fields.get(position).map(|(_, ty)| ty),
            _ => None,
        }
    }

    pub fn contains(&self, wanted: &impl Fn(&Self) -> bool) -> bool {
        wanted(self.bare()) || self.children().iter().any(|child| child.contains(wanted))
    }

    /// Durations have no order, so they cannot be keys, nor be compared.
    pub fn has_duration(&self) -> bool {
        self.contains(&|ty| *ty == Self::Duration)
    }

    pub fn uses(&self, user_type: &str) -> bool {
        self.contains(&|ty| matches!(ty, Self::User(user) if user.name == user_type))
    }

    /// Puts a user type's new definition wherever its old one stands.
    pub fn redefine(&mut self, new: &UserType) {
        match self {
            Self::User(user) if user.name == new.name => **user = new.clone(),
            Self::User(user) => user.fields.iter_mut().for_each(|(_, ty)| ty.redefine(new)),
            Self::List(inner) | Self::Set(inner) | Self::Frozen(inner) => inner.redefine(new),
            Self::Map(key, value) => [key, value].into_iter().for_each(|ty| ty.redefine(new)),
            Self::Tuple(fields) => fields.iter_mut().for_each(|ty| ty.redefine(new)),
            _ => {}
        }
    }

    /// Whether the bytes of any value of `other` mean the same as a value of this type.
    pub fn accepts(&self, other: &Self) -> bool {
        use Type::{Ascii, BigInt, Blob, Counter, Int, Text, TimeUuid, Timestamp, Uuid, VarInt};
        match (self.bare(), other.bare()) {
            (Blob, _) | (Text, Ascii) | (Uuid, TimeUuid) | (VarInt, Int | BigInt) => true,
            (BigInt, Counter | Timestamp) | (Counter | Timestamp, BigInt) => true,
            (Self::List(a), Self::List(b)) | (Self::Set(a), Self::Set(b)) => a.bare() == b.bare(),
            (a, b) => a == b,
        }
    }

    /// Writes the protocol's `[option]` for this type.
    pub fn write_option(&self, out: &mut Vec<u8>) {
        match self.bare() {
            Self::List(_) => out.put_u16(0x20),
            Self::Map(..) => out.put_u16(0x21),
            Self::Set(_) => out.put_u16(0x22),
            Self::Tuple(fields) => {
                out.put_u16(0x31);
                out.put_u16(fields.len() as u16);
            }
            Self::User(user) => {
                out.put_u16(0x30);
                out.string(&user.keyspace);
                out.string(&user.name);
                out.put_u16(user.fields.len() as u16);
                for (name, ty) in &user.fields {
                    out.string(name);
                    ty.write_option(out);
                }
                return;
            }
            Self::Duration => {
                out.put_u16(CUSTOM);
                out.string(DURATION_CLASS);
            }
            native => out.put_u16(native.entry().3),
        }
        self.children().iter().for_each(|child| child.write_option(out));
    }

    fn entry(&self) -> &'static (Type, &'static str, &'static str, u16) {
        NATIVE.iter().find(|native| native.0 == *self).expect("every native type is listed")
    }
}

impl UserType {
    pub fn position(&self, field: &str) -> Option<usize> {
        self.fields.iter().position(|(name, _)| name == field)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(element) => write!(f, "list<{element}>"),
            Self::Set(element) => write!(f, "set<{element}>"),
            Self::Map(key, value) => write!(f, "map<{key}, {value}>"),
            Self::Tuple(fields) => write!(f, "frozen<tuple<{}>>", text::joined(fields)),
            Self::User(user) => Name(&user.name).fmt(f),
            Self::Frozen(inner) => write!(f, "frozen<{inner}>"),
            native => f.write_str(native.entry().1),
        }
    }
}
