//! A ziplist, which came before the listpack: its size, the offset of its last item and its count,
//! then items, then an end mark. An item starts with the size of the one before it.

use collections::list::Item;

use super::{END, UNCOUNTED, signed, within_string};
use crate::error::{Problem, Result, require};
use crate::read::{Cursor, Source};

/// Announces a size in four bytes.
const LONG_SIZE: u8 = 0xFE;

pub fn read<'a>(bytes: &'a [u8], mut visit: impl FnMut(Item<'a>)) -> Result<()> {
    within_string(|| {
        let mut input = Cursor::new(bytes);
        require(input.u32()? as usize == bytes.len(), "a ziplist has the wrong size")?;
        let (tail, stated) = (input.u32()? as usize, u16::from_le_bytes(input.array()?));
        let (mut last, mut count) = (input.position(), 0_usize);
        while input.rest() != [END] {
            let start = input.position();
            let previous_size = match input.byte()? {
                END => return Err(Problem::Damaged("a ziplist ends early")),
                LONG_SIZE => input.u32()? as usize,
                size => size.into(),
            };
            require(previous_size == start - last, "an item has the wrong size")?;
            visit(read_item(&mut input)?);
            (last, count) = (start, count + 1);
        }
        require(count == 0 || tail == last, "a ziplist has the wrong tail")?;
        require(
            stated == UNCOUNTED || count == usize::from(stated),
            "a ziplist has the wrong count",
        )
    })
}

fn read_item<'a>(input: &mut Cursor<'a>) -> Result<Item<'a>> {
    let form = input.byte()?;
    let mut integer = |width| input.slice(width).map(|bytes| Item::Integer(signed(bytes)));
    let text_len = match form {
        0xFE => return integer(1),
        0xC0 => return integer(2),
        0xF0 => return integer(3),
        0xD0 => return integer(4),
        0xE0 => return integer(8),
        0xF1..=0xFD => return Ok(Item::Integer((form - 0xF1).into())),
        0x00..0x40 => form.into(),
        0x40..0x80 => u16::from_be_bytes([form - 0x40, input.byte()?]).into(),
        0x80..0xC0 => u32::from_be_bytes(input.array()?) as usize,
        _ => return Err(Problem::Damaged("a ziplist has an unknown item")),
    };
    input.slice(text_len).map(Item::Text)
}
