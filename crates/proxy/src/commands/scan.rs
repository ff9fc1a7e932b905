//! SCAN over one shard after another.
//!
//! A cursor is the shard's own, followed by 11 bits that say which shard it is and hold a digest of
//! the layout. A shard's cursor means nothing after a failover, and keys change shards in a move,
//! so a cursor from another layout starts again. That repeats keys, as SCAN may, but misses none.

use resp::Reply;

use super::keyless::succeeded;
use super::{Args, Call, Outcome};
use crate::chase::{Aim, Chase};
use crate::frame;

/// Servers keep their cursors below 2^53, for JavaScript's sake.
const MARKS: u64 = 1 << 11;

impl Call {
    pub(super) async fn scan(&self, args: Args<'_>, reply: &mut Reply) -> Outcome {
        let view = self.view();
        if view.is_one_server() {
            return Ok(reply.raw(&self.chase(&view, &[], true).ask(self.lane(), args).await?));
        }
        let shards =
            view.holders().flat_map(|it| (0..it.shards.len().max(1)).map(move |n| (it, n)));
        let shards = Vec::from_iter(shards);
        let count = shards.len() as u64;
        if count > MARKS {
            return Err(format!("ERR SCAN reaches at most {MARKS} shards").into());
        }
        let first_mark = view.layout % (MARKS / count) * count;
        let cursor = str::from_utf8(args[1]).ok().and_then(|text| text.parse::<u64>().ok());
        let cursor = cursor.ok_or("ERR invalid cursor")?;
        let (index, inner) = match (cursor % MARKS).checked_sub(first_mark) {
            Some(index) if index < count => (index, cursor / MARKS),
            _ => (0, 0),
        };

        let (backend, shard) = shards[index as usize];
        let chase = Chase {
            backend: backend.clone(),
            aim: Aim::Shard(shard),
            ..self.chase(&view, &[], true)
        };
        let inner = inner.to_string();
        let page =
            chase.ask(self.lane(), &[&[args[0], inner.as_bytes()], &args[2..]].concat()).await?;
        let mut items = frame::items(succeeded(&page)?);
        let inner = items.next().and_then(frame::bulk).and_then(resp::parse_u64);
        let next = match inner.and_then(|inner| inner.checked_mul(MARKS)) {
            Some(0) if index + 1 == count => 0,
            Some(0) => first_mark + index + 1,
            Some(inner) => inner + first_mark + index,
            None => return Err("ERR a server's cursor is too large to pass on".into()),
        };
        reply.array(2);
        reply.bulk_integer(next);
        Ok(reply.raw(items.next().unwrap_or(b"*0\r\n")))
    }
}
