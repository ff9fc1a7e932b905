//! Idempotent producers: XADD's IDMP options, and the commands that configure and restore them.

use collections::stream::{Field, Stream, Window};
use keyspace::{Db, Edit};
use resp::Reply;
use smallvec::SmallVec;
use twox_hash::{XxHash3_64, XxHash3_128};

use crate::{Args, CommandError, Outcome};

#[derive(Clone, Copy)]
pub struct Idempotence<'a> {
    pub producer: &'a [u8],
    /// With IDMPAUTO there is none, and the message's content stands for it.
    token: Option<&'a [u8]>,
}

impl<'a> Idempotence<'a> {
    /// Reads the option that `word` starts into `slot`, and says whether it was one of these.
    pub fn read(
        word: &[u8],
        args: &mut Args<'a>,
        slot: &mut Option<Self>,
    ) -> Result<bool, CommandError> {
        let (name, given) = match word {
            b"IDMP" => ("IDMP", args.take(2)),
            b"IDMPAUTO" => ("IDMPAUTO", args.take(1)),
            _ => return Ok(false),
        };
        let Some(given) = given else { return Ok(false) };
        if slot.is_some() {
            return Err(CommandError::fixed(
                "ERR syntax error, IDMP/IDMPAUTO specified multiple times",
            ));
        }
        if let Some(empty) = given.iter().position(|arg| arg.is_empty()) {
            let what = ["producer", "idempotent"][empty];
            return Err(CommandError::new(format!(
                "ERR syntax error, {name} requires a non-empty {what} ID"
            )));
        }
        *slot = Some(Self { producer: given[0], token: given.get(1).copied() });
        Ok(true)
    }

    /// The digest is a sum, so that the order of the fields does not matter. It is unseeded because
    /// replicas and data files must agree on it.
    pub fn token(self, fields: &[Field]) -> SmallVec<[u8; 64]> {
        self.token.map(SmallVec::from_slice).unwrap_or_else(|| {
            let digests = fields.iter().map(|[name, value]| {
                XxHash3_128::oneshot_with_seed(XxHash3_64::oneshot(name), value)
            });
            SmallVec::from_slice(&digests.fold(0, u128::wrapping_add).to_le_bytes())
        })
    }

    /// For IDMPAUTO: the place in `command` just after the producer, and the token.
    pub fn derived(
        self,
        command: &[&[u8]],
        fields: &[Field],
    ) -> Option<(usize, SmallVec<[u8; 64]>)> {
        let at = command.iter().position(|word| std::ptr::eq(*word, self.producer))?;
        self.token.is_none().then(|| (at + 1, self.token(fields)))
    }
}

/// A stream takes the server's settings when it is created, and keeps them.
#[inline]
pub fn adopt_default_window(stream: &mut Stream, edit: &Edit) {
    if edit.is_new() {
        let config = edit.config();
        let window =
            Window { seconds: config.stream_idmp_duration, size: config.stream_idmp_maxsize };
        stream.producers.set_window(window);
    }
}

pub fn xcfgset(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    db.update::<Stream, _, _>(args.bytes()?, |stream, edit| {
        if args.is_empty() {
            return Err(CommandError::fixed("ERR At least one parameter must be specified"));
        }
        let (mut seconds, mut size) = (None, None);
        while let Some(option) = args.keyword() {
            let (slot, name, most, unit) = match &*option {
                _ if args.is_empty() => return Err(CommandError::SYNTAX),
                b"IDMP-DURATION" => (&mut seconds, "IDMP-DURATION", 86_400, "seconds"),
                b"IDMP-MAXSIZE" => (&mut size, "IDMP-MAXSIZE", 10_000, "entries"),
                _ => return Err(CommandError::SYNTAX),
            };
            if slot.is_some() {
                return Err(CommandError::new(format!("ERR {name} specified multiple times")));
            }
            let value: i64 = args.parse()?;
            if !(1..=most).contains(&value) {
                return Err(CommandError::new(format!(
                    "ERR {name} must be between 1 and {most} {unit}"
                )));
            }
            *slot = Some(value.cast_unsigned());
        }
        let old = stream.producers.window();
        let size = size.map_or(old.size, |size| size as usize);
        if stream.producers.set_window(Window { seconds: seconds.unwrap_or(old.seconds), size }) {
            edit.changed_unseen(1);
        }
        Ok(reply.ok())
    })?
    .ok_or(CommandError::NO_SUCH_KEY)
}

pub fn xidmprecord(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, producer, token, id) = (args.bytes()?, args.bytes()?, args.bytes()?, args.parse()?);
    if producer.is_empty() {
        return Err(CommandError::fixed("ERR producer ID must be non-empty"));
    }
    if token.is_empty() {
        return Err(CommandError::fixed("ERR idempotent ID must be non-empty"));
    }
    db.update::<Stream, _, _>(key, |stream, edit| {
        if stream.messages.get(id).is_none() {
            return Err(CommandError::fixed("ERR No such message in stream"));
        }
        match stream.producers.find(producer, token, edit.now()) {
            Some(known) if known == id => {}
            Some(_) => {
                return Err(CommandError::fixed(
                    "ERR IID already exists for this producer with a different stream ID",
                ));
            }
            None => {
                stream.producers.record(producer, token, id, edit.now());
                edit.changed_unseen(1);
            }
        }
        Ok(reply.ok())
    })?
    .ok_or(CommandError::NO_SUCH_KEY)
}
