//! Resume tokens. They sort as the events do.

use documents::{Doc, Document, Result, code, doc, fail};
use store::Position;

const FORMAT: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Token {
    pub position: Position,
    /// That of the `invalidate` event which follows the one at this position.
    pub is_invalidation: bool,
}

impl Token {
    pub fn at(position: Position) -> Self {
        Self { position, is_invalidation: false }
    }

    pub fn to_document(self) -> Document {
        let Position { seq, ordinal } = self.position;
        doc! { "_data": &format!("{FORMAT:02X}{seq:016X}{ordinal:08X}{:02X}", u8::from(self.is_invalidation)) }
    }

    pub fn parse(token: Doc) -> Result<Self> {
        let Some(text) = token.get("_data").as_str() else {
            fail!(40647, "A resume token must have a string named _data: {token}");
        };
        let bytes = hex::decode(text).ok();
        let parsed = bytes.as_deref().and_then(|bytes| {
            let (seq, rest) = bytes.strip_prefix(&[FORMAT])?.split_first_chunk()?;
            let (ordinal, [flag @ (0 | 1)]) = rest.split_first_chunk()? else { return None };
            let position =
                Position { seq: u64::from_be_bytes(*seq), ordinal: u32::from_be_bytes(*ordinal) };
            Some(Self { position, is_invalidation: *flag == 1 })
        });
        match parsed {
            Some(token) => Ok(token),
            None => {
                fail!(code::INVALID_RESUME_TOKEN, "{token} is not a resume token of this server's")
            }
        }
    }
}
