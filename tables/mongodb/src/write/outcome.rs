//! What a statement did, and the receipt from which a retry gets the same answer.

use documents::{Builder, Doc, Document, Error, OwnedValue, Value};

#[derive(Default)]
pub struct Outcome {
    /// The documents inserted, matched or deleted.
    pub count: i64,
    pub modified: i64,
    pub upserted: Option<OwnedValue>,
    /// What `findAndModify` returns.
    pub image: Option<Document>,
    /// The documents of an insert that were refused, by their places in it.
    pub refusals: Vec<(usize, Error)>,
}

impl Outcome {
    pub fn to_receipt(&self, number: i64) -> Vec<u8> {
        let mut out = Builder::with_capacity(32);
        out.push("txn", number).push("n", Value::integer(self.count));
        out.push("modified", (self.modified > 0).then_some(self.modified));
        out.push("upserted", self.upserted.as_ref()).push("image", self.image.as_ref());
        for (place, error) in &self.refusals {
            out.document("refusal", |out| {
                out.push("place", *place as i64).push("code", error.code());
                out.push("message", error.message()).push("extra", error.extra());
            });
        }
        out.into_bytes()
    }

    pub fn from_receipt(receipt: Doc) -> (i64, Self) {
        let number = |doc: Doc, name| doc.get(name).exact_i64().unwrap_or(0);
        let refusal = |refusal: Doc| {
            let error = Error::new(
                number(refusal, "code") as i32,
                refusal.get("message").as_str().unwrap_or_default(),
            );
            let extra = refusal.get("extra").as_document().unwrap_or(Doc::EMPTY);
            (number(refusal, "place") as usize, error.with_extra(extra.to_owned()))
        };
        let refusals = receipt
            .iter()
            .filter(|(name, _)| *name == "refusal")
            .filter_map(|(_, it)| it.as_document());
        let outcome = Self {
            count: number(receipt, "n"),
            modified: number(receipt, "modified"),
            upserted: receipt.get("upserted").present().map(Value::to_owned),
            image: receipt.get("image").as_document().map(Doc::to_owned),
            refusals: refusals.map(refusal).collect(),
        };
        (number(receipt, "txn"), outcome)
    }
}
