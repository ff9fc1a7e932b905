//! Inserts documents, several to a commit.

use std::borrow::Cow;

use documents::{Doc, Document, Error, Result, code, prepare_insert};
use smallvec::SmallVec;
use store::Table;

use super::unit::new_key;
use super::{Outcome, Scope, Writer};
use crate::collection::{Collection, Shape};

const MAX_CHUNK_DOCUMENTS: usize = 64;
const MAX_CHUNK_BYTES: usize = 256 << 10;

type KeyAndBytes<'a> = (Vec<u8>, Cow<'a, [u8]>);

/// How many of the first documents go in one commit. A retry must cut them in the same places.
pub fn chunk_length(collection: &Collection, documents: &[Doc]) -> usize {
    if matches!(collection.shape, Shape::Capped(_)) {
        return 1;
    }
    let mut bytes = 0;
    let fits = |doc: &&Doc| {
        bytes += doc.bytes().len();
        bytes <= MAX_CHUNK_BYTES
    };
    documents.iter().take(MAX_CHUNK_DOCUMENTS).take_while(fits).count().max(1)
}

impl Writer<'_> {
    /// Fails at the first document that is refused. It leaves no receipts.
    pub fn insert_all(&self, table: &Table<Collection>, documents: &[Document]) -> Result<()> {
        let mut writer = Writer { scope: Scope::Alone, ..*self };
        let documents: Vec<Doc> = documents.iter().map(Document::as_doc).collect();
        let mut rest = documents.as_slice();
        while !rest.is_empty() {
            let chunk;
            (chunk, rest) = rest.split_at(chunk_length(table.schema(), rest));
            writer
                .insert(table, chunk, 0, true)?
                .refusals
                .into_iter()
                .try_for_each(|(_, error)| Err(error))?;
        }
        Ok(())
    }

    /// Inserts one chunk, whose first document is the command's statement number `statement`.
    pub fn insert(
        &mut self,
        table: &Table<Collection>,
        chunk: &[Doc],
        statement: u32,
        is_ordered: bool,
    ) -> Result<Outcome> {
        if let Some(outcome) = self.recall(statement)? {
            return Ok(outcome);
        }
        self.check_writable(table)?;
        let prepared: SmallVec<[Result<KeyAndBytes>; 1]> = chunk
            .iter()
            .map(|doc| {
                let bytes = prepare_insert(*doc)?;
                Ok((new_key(table.schema(), Doc::trusted(&bytes))?, bytes))
            })
            .collect();
        let stops_at_error = is_ordered || self.is_in_transaction();
        let mut unit =
            self.begin(table, prepared.iter().flatten().map(|(key, _)| key.as_slice()), statement)?;
        let mut outcome = Outcome::default();
        for (place, row) in prepared.iter().enumerate() {
            match row
                .as_ref()
                .map_err(Error::clone)
                .and_then(|(key, bytes)| unit.insert(key, Doc::trusted(bytes)))
            {
                Ok(()) => outcome.count += 1,
                Err(error)
                    if matches!(error.code(), code::WRITE_CONFLICT | code::NAMESPACE_NOT_FOUND) =>
                {
                    return Err(error);
                }
                Err(error) => outcome.refusals.push((place, error)),
            }
            if stops_at_error && !outcome.refusals.is_empty() {
                break;
            }
        }
        if outcome.count == 0 {
            return Ok(outcome);
        }
        if unit.commit(&outcome)? {
            Ok(outcome)
        } else {
            self.insert(table, chunk, statement, is_ordered)
        }
    }
}
