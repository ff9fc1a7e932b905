//! Typed views of a tape. A value of the wrong type is a `SerializationException`.

use std::fmt;

use super::tape::Node;
use crate::error::{Error, Fault, Result};

/// One value: its node, then the nodes that it holds.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a>(&'a [Node<'a>]);

#[derive(Clone, Copy, Debug, Default)]
pub struct Object<'a> {
    nodes: &'a [Node<'a>],
    len: usize,
}

/// A list, as an iterator over its elements.
#[derive(Clone, Debug, Default)]
pub struct List<'a> {
    nodes: &'a [Node<'a>],
    len: usize,
}

impl<'a> Json<'a> {
    pub(super) fn first_of(nodes: &'a [Node<'a>]) -> Json<'a> {
        match nodes[0] {
            Node::List { span, .. } | Node::Object { span, .. } => Json(&nodes[..span]),
            _ => Json(&nodes[..1]),
        }
    }

    pub fn is_null(self) -> bool {
        matches!(self.0[0], Node::Null)
    }

    pub fn text(self) -> Result<&'a str> {
        match &self.0[0] {
            Node::Text(text) => Ok(text),
            _ => Err(self.is_not("String")),
        }
    }

    pub fn flag(self) -> Result<bool> {
        match self.0[0] {
            Node::Flag(flag) => Ok(flag),
            _ => Err(self.is_not("Boolean")),
        }
    }

    pub fn integer(self) -> Result<i64> {
        match self.0[0] {
            Node::Integer(number) => Ok(number),
            Node::Decimal(number) => Ok(number as i64),
            _ => Err(self.is_not("Integer")),
        }
    }

    pub fn object(self) -> Result<Object<'a>> {
        match self.0[0] {
            Node::Object { len, .. } => Ok(Object { nodes: &self.0[1..], len }),
            _ => Err(self.is_not("Structure")),
        }
    }

    pub fn list(self) -> Result<List<'a>> {
        match self.0[0] {
            Node::List { len, .. } => Ok(List { nodes: &self.0[1..], len }),
            _ => Err(self.is_not("List")),
        }
    }

    /// The characters of a string, or the entries of a list or an object.
    pub fn length(self) -> Result<usize> {
        match &self.0[0] {
            Node::List { len, .. } | Node::Object { len, .. } => Ok(*len),
            _ => Ok(self.text()?.chars().count()),
        }
    }

    #[cold]
    fn is_not(self, wanted: &str) -> Error {
        let found = match self.0[0] {
            Node::Object { .. } => {
                let message = "Start of structure or map found where not expected";
                return Fault::Serialization.saying(message);
            }
            Node::List { .. } => {
                return Fault::Serialization.saying("Start of list found where not expected");
            }
            Node::Null => "NULL_VALUE",
            Node::Flag(true) => "TRUE_VALUE",
            Node::Flag(false) => "FALSE_VALUE",
            Node::Integer(_) => "NUMBER_VALUE",
            Node::Decimal(_) => "DECIMAL_VALUE",
            Node::Text(_) => "STRING_VALUE",
        };
        Fault::Serialization.saying(format!("{found} cannot be converted to {wanted}"))
    }
}

impl<'a> Object<'a> {
    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    pub fn members(self) -> impl Iterator<Item = (&'a str, Json<'a>)> {
        let mut rest = self.nodes;
        std::iter::from_fn(move || {
            let (Node::Text(name), after) = rest.split_first()? else { return None };
            let value = Json::first_of(after);
            rest = &after[value.0.len()..];
            Some((&**name, value))
        })
    }

    /// A member that is null counts as absent.
    pub fn get(self, name: &str) -> Option<Json<'a>> {
        self.members().find(|member| member.0 == name).map(|it| it.1).filter(|it| !it.is_null())
    }

    pub fn has(self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn text(self, name: &str) -> Result<Option<&'a str>> {
        self.get(name).map(Json::text).transpose()
    }

    pub fn flag(self, name: &str) -> Result<Option<bool>> {
        self.get(name).map(Json::flag).transpose()
    }

    pub fn integer(self, name: &str) -> Result<Option<i64>> {
        self.get(name).map(Json::integer).transpose()
    }

    pub fn object(self, name: &str) -> Result<Option<Object<'a>>> {
        self.get(name).map(Json::object).transpose()
    }

    // These three read an absent member as an empty one. Whether it may be absent is for the
    // operation's constraints to say.

    pub fn text_or_empty(self, name: &str) -> Result<&'a str> {
        Ok(self.text(name)?.unwrap_or_default())
    }

    pub fn object_or_empty(self, name: &str) -> Result<Object<'a>> {
        Ok(self.object(name)?.unwrap_or_default())
    }

    pub fn list_or_empty(self, name: &str) -> Result<List<'a>> {
        self.get(name).map_or(Ok(List::default()), Json::list)
    }
}

impl<'a> Iterator for List<'a> {
    type Item = Json<'a>;

    fn next(&mut self) -> Option<Json<'a>> {
        self.len = self.len.checked_sub(1)?;
        let element = Json::first_of(self.nodes);
        self.nodes = &self.nodes[element.0.len()..];
        Some(element)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl ExactSizeIterator for List<'_> {}

/// As DynamoDB quotes a parameter in an error, which is as Java prints it.
impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let separator = |index| if index == 0 { "" } else { ", " };
        match &self.0[0] {
            Node::Null => f.write_str("null"),
            Node::Flag(flag) => flag.fmt(f),
            Node::Integer(number) => number.fmt(f),
            Node::Decimal(number) => number.fmt(f),
            Node::Text(text) => f.write_str(text),
            &Node::List { len, .. } => {
                f.write_str("[")?;
                for (index, element) in (List { nodes: &self.0[1..], len }).enumerate() {
                    write!(f, "{}{element}", separator(index))?;
                }
                f.write_str("]")
            }
            &Node::Object { len, .. } => {
                let object = Object { nodes: &self.0[1..], len };
                if let (Some(name), Some(role)) =
                    (object.get("AttributeName"), object.get("KeyType"))
                {
                    return write!(f, "KeySchemaElement(attributeName={name}, keyType={role})");
                }
                f.write_str("{")?;
                for (index, (name, value)) in object.members().enumerate() {
                    write!(f, "{}{name}={value}", separator(index))?;
                }
                f.write_str("}")
            }
        }
    }
}

/// For handing a part of a request back, and for comparing two requests.
impl From<Json<'_>> for serde_json::Value {
    fn from(json: Json) -> Self {
        match &json.0[0] {
            Node::Null => Self::Null,
            Node::Flag(flag) => (*flag).into(),
            Node::Integer(number) => (*number).into(),
            Node::Decimal(number) => (*number).into(),
            Node::Text(text) => text.as_ref().into(),
            &Node::List { len, .. } => List { nodes: &json.0[1..], len }.collect(),
            &Node::Object { len, .. } => Object { nodes: &json.0[1..], len }.members().collect(),
        }
    }
}
