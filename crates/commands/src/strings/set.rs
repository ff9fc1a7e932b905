//! SET and its relatives.

use keyspace::{Db, Expiry};
use resp::Reply;

use crate::deadline::TimeForm;
use crate::{Args, CommandError, Outcome};

pub fn set(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, value) = (args.bytes()?, args.bytes()?);
    let expiry = match args.keyword() {
        None => Expiry::Clear,
        Some(word) => {
            let form = TimeForm::from_keyword(&word).ok_or(CommandError::SYNTAX)?;
            Expiry::At(form.parse_positive(args.bytes()?, db.now(), "set")?)
        }
    };
    args.finish()?;
    store(db, key, value, expiry);
    Ok(reply.ok())
}

/// A deadline is logged as a point in time, so that replaying it later gives the same one.
#[inline(always)]
fn store(db: &mut Db, key: &[u8], value: &[u8], expiry: Expiry) {
    db.set_string(key, value, expiry);
    if let Expiry::At(deadline) = expiry
        && db.is_logging()
    {
        db.log(&[b"SET", key, value, b"PXAT", itoa::Buffer::new().format(deadline).as_bytes()]);
    }
}
