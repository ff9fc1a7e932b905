//! A document of named options, with the errors that MongoDB gives for any of them.

use crate::{Doc, Result, Value, code, fail};

pub(crate) struct Options<'a> {
    owner: &'static str,
    fields: Doc<'a>,
}

impl<'a> Options<'a> {
    /// `known` lists the names, with spaces between them.
    pub fn new(owner: &'static str, fields: Doc<'a>, known: &str) -> Result<Options<'a>> {
        for (index, (name, _)) in fields.iter().enumerate() {
            if !known.split(' ').any(|known| known == name) {
                fail!(code::IDL_UNKNOWN_FIELD, "BSON field '{owner}.{name}' is an unknown field.");
            }
            if fields.iter().take(index).any(|earlier| earlier.0 == name) {
                fail!(
                    code::IDL_DUPLICATE_FIELD,
                    "BSON field '{owner}.{name}' is a duplicate field"
                );
            }
        }
        Ok(Options { owner, fields })
    }

    pub fn any(&self, name: &str) -> Result<Option<Value<'a>>> {
        Ok(self.fields.get(name).present())
    }

    /// Null counts as absent.
    fn typed<T>(
        &self,
        name: &str,
        wanted: &str,
        read: fn(Value<'a>) -> Option<T>,
    ) -> Result<Option<T>> {
        let value = self.fields.get(name);
        match read(value) {
            None if !value.is_nullish() => fail!(
                code::TYPE_MISMATCH,
                "BSON field '{}.{name}' is the wrong type '{}', expected type '{wanted}'",
                self.owner,
                value.type_name()
            ),
            found => Ok(found),
        }
    }

    pub fn string(&self, name: &str) -> Result<Option<&'a str>> {
        self.typed(name, "string", Value::as_str)
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.typed(name, "bool", Value::as_bool)
    }

    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        self.typed(name, "long", Value::truncated_i64)
    }

    pub fn document(&self, name: &str) -> Result<Option<Doc<'a>>> {
        self.typed(name, "object", Value::as_document)
    }

    pub fn array(&self, name: &str) -> Result<Option<Doc<'a>>> {
        self.typed(name, "array", Value::as_array)
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(given) = self.string(name)? else { return Ok(None) };
        match choices.iter().find(|choice| choice.0 == given) {
            Some(choice) => Ok(Some(choice.1)),
            None => fail!(
                code::BAD_VALUE,
                "Enumeration value '{given}' for field '{}.{name}' is not a valid value.",
                self.owner
            ),
        }
    }

    pub fn required<T>(&self, name: &str, read: fn(&Self, &str) -> Result<Option<T>>) -> Result<T> {
        match read(self, name)? {
            Some(value) => Ok(value),
            None => fail!(
                code::IDL_FAILED_TO_PARSE,
                "BSON field '{}.{name}' is missing but a required field",
                self.owner
            ),
        }
    }
}
