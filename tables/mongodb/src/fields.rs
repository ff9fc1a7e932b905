//! Reads the fields of a command. Whatever is not taken is refused, so no option is ever ignored.

use std::ops::RangeInclusive;

use documents::{Builder, Doc, Document, Error, Result, Value, code, fail};
use smallvec::SmallVec;

/// No command has nearly so many.
const MAX_FIELDS: usize = 100;

pub const NOT_NEGATIVE: RangeInclusive<i64> = 0..=i64::MAX;

pub struct Fields<'a> {
    owner: &'a str,
    untaken: SmallVec<[(&'a str, Value<'a>); 6]>,
}

impl<'a> Fields<'a> {
    /// `owner` names the document in messages.
    pub fn new(owner: &'a str, fields: impl Iterator<Item = (&'a str, Value<'a>)>) -> Self {
        Self { owner, untaken: fields.take(MAX_FIELDS).collect() }
    }

    pub fn of(owner: &'a str, doc: Doc<'a>) -> Self {
        Self::new(owner, doc.iter())
    }

    /// One field, such as a command's first.
    pub fn only(name: &'a str, value: Value<'a>) -> Self {
        Self::new(name, [(name, value)].into_iter())
    }

    pub fn take(&mut self, name: &str) -> Value<'a> {
        let place = self.untaken.iter().position(|(field, _)| *field == name);
        place.map_or(Value::Missing, |place| self.untaken.remove(place).1)
    }

    /// Null stands for an absent field.
    pub fn typed<T>(
        &mut self,
        name: &str,
        wanted: &str,
        convert: impl FnOnce(Value<'a>) -> Option<T>,
    ) -> Result<Option<T>> {
        match self.take(name) {
            Value::Missing | Value::Null | Value::Undefined => Ok(None),
            value => {
                convert(value).map(Some).ok_or_else(|| wrong_type(self.owner, name, value, wanted))
            }
        }
    }

    pub fn document(&mut self, name: &str) -> Result<Option<Doc<'a>>> {
        self.typed(name, "object", Value::as_document)
    }

    pub fn array(&mut self, name: &str) -> Result<Option<Doc<'a>>> {
        self.typed(name, "array", Value::as_array)
    }

    /// An array whose elements are all documents.
    pub fn documents(&mut self, name: &str) -> Result<Option<Doc<'a>>> {
        let array = self.array(name)?;
        match array.into_iter().flat_map(Doc::iter).find(|(_, it)| it.as_document().is_none()) {
            Some((place, value)) => {
                Err(wrong_type(self.owner, &format!("{name}.{place}"), value, "object"))
            }
            None => Ok(array),
        }
    }

    pub fn string(&mut self, name: &str) -> Result<Option<&'a str>> {
        self.typed(
            name,
            "string",
            |value| if let Value::String(text) = value { Some(text) } else { None },
        )
    }

    pub fn choice(&mut self, name: &str, choices: &[&str]) -> Result<Option<&'a str>> {
        match self.string(name)? {
            Some(other) if !choices.contains(&other) => {
                fail!(
                    code::BAD_VALUE,
                    "'{other}' is not a valid value for '{}.{name}': use one of {}",
                    self.owner,
                    choices.join(", ")
                );
            }
            choice => Ok(choice),
        }
    }

    pub fn boolean(&mut self, name: &str) -> Result<Option<bool>> {
        self.typed(name, "bool", Value::as_bool)
    }

    /// A boolean that may not be null.
    pub fn switch(&mut self, name: &str) -> Result<Option<bool>> {
        match self.take(name) {
            Value::Missing => Ok(None),
            Value::Bool(is_on) => Ok(Some(is_on)),
            other => Err(wrong_type(self.owner, name, other, "bool")),
        }
    }

    /// A boolean that may be given as a number.
    pub fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        self.typed(name, "[bool, long, int, decimal, double]", |value| {
            (value.is_number() || value.as_bool().is_some()).then(|| value.truthy())
        })
    }

    /// Any number, made whole.
    pub fn integer(&mut self, name: &str, range: RangeInclusive<i64>) -> Result<Option<i64>> {
        self.typed(name, "[long, int, decimal, double]", whole)?
            .map(|it| within(name, it, range))
            .transpose()
    }

    pub fn count(&mut self, name: &str) -> Result<Option<u64>> {
        Ok(self.integer(name, NOT_NEGATIVE)?.map(i64::unsigned_abs))
    }

    pub fn timestamp(&mut self, name: &str) -> Result<Option<u64>> {
        match self.take(name) {
            Value::Missing => Ok(None),
            Value::Timestamp(time) => Ok(Some(time)),
            other => Err(wrong_type(self.owner, name, other, "timestamp")),
        }
    }

    pub fn uuid(&mut self, name: &str) -> Result<Option<[u8; 16]>> {
        let bytes = self.typed(name, "UUID", |value| {
            if let Value::Binary(4, bytes) = value { Some(bytes) } else { None }
        })?;
        let uuid = bytes.map(<[u8; 16]>::try_from).transpose();
        uuid.map_err(|_| {
            Error::new(code::INVALID_UUID, format!("'{}.{name}' must have 16 bytes", self.owner))
        })
    }

    /// `fields.required("q", Fields::document)`.
    pub fn required<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Self, &str) -> Result<Option<T>>,
    ) -> Result<T> {
        match read(self, name)? {
            Some(value) => Ok(value),
            None => fail!(
                code::IDL_FAILED_TO_PARSE,
                "BSON field '{}.{name}' is missing but a required field",
                self.owner
            ),
        }
    }

    pub fn any(&mut self, name: &str) -> Result<Option<Value<'a>>> {
        Ok(self.take(name).present())
    }

    /// For options of MongoDB's that larder lacks. One that is switched off asks for nothing.
    pub fn unsupported(&mut self, names: &[&str]) -> Result<()> {
        match names.iter().find(|name| self.take(name).truthy()) {
            Some(name) => fail!(
                code::COMMAND_NOT_SUPPORTED,
                "larder does not support the option '{}.{name}'",
                self.owner
            ),
            None => Ok(()),
        }
    }

    /// The fields that have not been taken.
    pub fn rest(&self) -> Document {
        let mut rest = Builder::new();
        self.untaken.iter().for_each(|(name, value)| _ = rest.push(name, *value));
        rest.finish()
    }

    pub fn finish(&self) -> Result<()> {
        match self.untaken.first() {
            Some((name, _)) => fail!(
                code::IDL_UNKNOWN_FIELD,
                "BSON field '{}.{name}' is an unknown field.",
                self.owner
            ),
            None => Ok(()),
        }
    }
}

pub fn wrong_type(owner: &str, name: &str, value: Value, wanted: &str) -> Error {
    let found = value.type_name();
    Error::new(
        code::TYPE_MISMATCH,
        format!(
            "BSON field '{owner}.{name}' is the wrong type '{found}', expected type '{wanted}'"
        ),
    )
}

pub fn as_uuid(value: Value) -> Option<[u8; 16]> {
    if let Value::Binary(4, bytes) = value { bytes.try_into().ok() } else { None }
}

/// Doubles are truncated and decimals rounded, as MongoDB does it.
pub fn whole(value: Value) -> Option<i64> {
    match value {
        Value::Int(number) => Some(number.into()),
        Value::Long(number) => Some(number),
        Value::Decimal(_) => {
            value.exact_i64().or(value.as_f64().map(|it| it.round_ties_even() as i64))
        }
        _ => value.as_f64().map(|number| number as i64),
    }
}

pub fn within(name: &str, number: i64, range: RangeInclusive<i64>) -> Result<i64> {
    let (least, most) = range.into_inner();
    match number {
        _ if number < least => fail!(
            code::BAD_VALUE,
            "BSON field '{name}' value must be >= {least}, actual value '{number}'"
        ),
        _ if number > most => fail!(
            code::BAD_VALUE,
            "BSON field '{name}' value must be <= {most}, actual value '{number}'"
        ),
        _ => Ok(number),
    }
}
