//! A zipmap, the small hash of Redis 2.4: a count, then names and values, then an end mark. A value
//! may have unused bytes behind it.

use collections::list::Item;

use super::{END, within_string};
use crate::error::{Problem, Result, require};
use crate::read::{Cursor, Source};

/// Announces a length in four bytes, or says that the fields must be counted.
const LONG: u8 = 0xFE;

pub fn read<'a>(bytes: &'a [u8], mut visit: impl FnMut(Item<'a>)) -> Result<()> {
    within_string(|| {
        let mut input = Cursor::new(bytes);
        let (stated, mut count) = (input.byte()?, 0_usize);
        while input.rest() != [END] {
            let name_len = read_len(&mut input)?;
            visit(Item::Text(input.slice(name_len)?));
            let (value_len, unused) = (read_len(&mut input)?, input.byte()?);
            visit(Item::Text(input.slice(value_len)?));
            input.slice(unused.into())?;
            count += 1;
        }
        require(stated == LONG || count == usize::from(stated), "a zipmap has the wrong count")
    })
}

fn read_len(input: &mut Cursor) -> Result<usize> {
    match input.byte()? {
        END => Err(Problem::Damaged("a zipmap ends early")),
        LONG => Ok(input.u32()? as usize),
        len => Ok(len.into()),
    }
}
