//! An intset: the width and the count, then ascending integers of that width.

use collections::list::Item;

use super::{signed, within_string};
use crate::error::{Result, require};
use crate::read::{Cursor, Source};

pub fn read<'a>(bytes: &'a [u8], mut visit: impl FnMut(Item<'a>)) -> Result<()> {
    within_string(|| {
        let mut input = Cursor::new(bytes);
        let (width, count) = (input.u32()? as usize, input.u32()? as usize);
        let is_whole = matches!(width, 2 | 4 | 8) && count.checked_mul(width) == Some(input.len());
        require(is_whole, "an intset has the wrong size")?;
        let integers = input.rest().chunks_exact(width).map(signed);
        require(integers.clone().is_sorted_by(|a, b| a < b), "an intset is out of order")?;
        integers.for_each(|integer| visit(Item::Integer(integer)));
        Ok(())
    })
}

/// `integers` ascend.
pub fn write(integers: &[i64], out: &mut Vec<u8>) {
    let width_of = |&integer: &i64| match integer {
        -0x8000..0x8000 => 2,
        -0x8000_0000..0x8000_0000 => 4,
        _ => 8,
    };
    let width: u32 = integers.iter().map(width_of).max().unwrap_or(2);
    out.extend_from_slice(&width.to_le_bytes());
    out.extend_from_slice(&(integers.len() as u32).to_le_bytes());
    for integer in integers {
        out.extend_from_slice(&integer.to_le_bytes()[..width as usize]);
    }
}
