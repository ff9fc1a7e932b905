//! A stored form for schemas and settings: the number of their format, and then JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Every map in the definition must have text for keys.
pub fn encode(format: u8, definition: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![format];
    serde_json::to_writer(&mut bytes, definition).expect("definitions have only text for keys");
    bytes
}

pub fn decode<T: DeserializeOwned>(format: u8, bytes: &[u8]) -> Result<T, String> {
    match bytes.strip_prefix(&[format]) {
        Some(json) => serde_json::from_slice(json).map_err(|error| error.to_string()),
        None => Err(format!("its definition is not of format {format}: a later version wrote it")),
    }
}
