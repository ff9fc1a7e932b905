//! What a comparison with mongod cannot show: limits, spilling, keys and malformed input.

mod bson;
mod keys;
mod language;
mod limits;
mod pipelines;

use documents::{ArrayBuilder, Builder, Context, Document, Filter, OwnedValue, Result, Value};

/// A document or an array, from JSON with single quotes.
fn json(text: &str) -> Document {
    let value = from_json(&serde_json::from_str(&text.replace('\'', "\"")).unwrap());
    value.get().as_container().unwrap().to_owned()
}

fn from_json(json: &serde_json::Value) -> OwnedValue {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null.to_owned(),
        Json::Bool(flag) => Value::Bool(*flag).to_owned(),
        Json::Number(number) => {
            number.as_i64().map_or(number.as_f64().into(), Value::integer).to_owned()
        }
        Json::String(text) => Value::String(text).to_owned(),
        Json::Array(items) => {
            let items: Vec<_> = items.iter().map(from_json).collect();
            OwnedValue::array(items.iter().collect::<ArrayBuilder>().finish())
        }
        Json::Object(fields) => {
            let mut out = Builder::new();
            for (name, value) in fields {
                out.push(name, &from_json(value));
            }
            Value::from(&out.finish()).to_owned()
        }
    }
}

fn filter(text: &str) -> Result<Filter> {
    Filter::parse(json(text).as_doc(), &Context::default())
}

fn code_of<T>(result: Result<T>) -> i32 {
    result.err().expect("an error").code()
}
