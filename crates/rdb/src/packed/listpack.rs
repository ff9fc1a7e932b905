//! A listpack: its size and count, then items, then an end mark. An item starts with a byte that
//! gives its form, and ends with its own size, for readers that go backward.

use collections::list::{Item, Run};
use collections::varint;
use resp::{append_between, copy_short, parse_i64};

use super::{END, UNCOUNTED, signed, within_string};
use crate::error::{Problem, Result, require};
use crate::read::{Cursor, Source};

const HEADER_LEN: usize = 6;
const SHORT_TEXT: u8 = 0x80;
const INTEGER_13_BITS: u8 = 0xC0;
const MEDIUM_TEXT: u8 = 0xE0;
const LONG_TEXT: u8 = 0xF0;
/// The four forms from here on are integers of these widths.
const WIDE_INTEGER: u8 = 0xF1;
const WIDTHS: [usize; 4] = [2, 3, 4, 8];

pub fn read<'a>(bytes: &'a [u8], mut visit: impl FnMut(Item<'a>)) -> Result<()> {
    within_string(|| {
        let mut input = Cursor::new(bytes);
        require(input.u32()? as usize == bytes.len(), "a listpack has the wrong size")?;
        let (stated, mut count) = (u16::from_le_bytes(input.array()?), 0_usize);
        while input.rest() != [END] {
            // With one call for both, the item would pass through memory, at twice the cost.
            match read_short_text(&mut input) {
                Some(text) => visit(Item::Text(text)),
                None => visit(read_other(&mut input)?),
            }
            count += 1;
        }
        require(
            stated == UNCOUNTED || count == usize::from(stated),
            "a listpack has the wrong count",
        )
    })
}

/// The items of a sound listpack, if they are all short texts of one length, and none spells an
/// integer. Such a listpack is read without a walk from each item to the next.
pub fn alike_texts(bytes: &[u8]) -> Option<(u8, impl ExactSizeIterator<Item = &[u8]>)> {
    let (header, [body @ .., END]) = bytes.split_first_chunk::<HEADER_LEN>()? else { return None };
    let len = body.first()?.checked_sub(SHORT_TEXT).filter(|len| (1..64).contains(len))?;
    let records = body.chunks_exact(usize::from(len) + 2);
    let is_alike = |record: &[u8]| {
        matches!(record, [form, text @ .., trailer]
            if (*form, *trailer) == (SHORT_TEXT | len, len + 1) && parse_i64(text).is_none())
    };
    let is_sound = *header == header_of(bytes.len().try_into().ok()?, records.len())
        && records.remainder().is_empty()
        && records.clone().all(is_alike);
    is_sound.then(|| (len, records.map(move |record| &record[1..=len.into()])))
}

fn header_of(size: u32, count: usize) -> [u8; HEADER_LEN] {
    let mut header = [0; HEADER_LEN];
    header[..4].copy_from_slice(&size.to_le_bytes());
    header[4..].copy_from_slice(&u16::try_from(count).unwrap_or(UNCOUNTED).to_le_bytes());
    header
}

/// The commonest item, with its trailer.
#[inline(always)]
fn read_short_text<'a>(input: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let (&form @ SHORT_TEXT..INTEGER_13_BITS, rest) = input.rest().split_first()? else {
        return None;
    };
    let len = form - SHORT_TEXT;
    let (text, [size, ..]) = rest.split_at_checked(len.into())? else { return None };
    (*size == len + 1 && input.slice(text.len() + 2).is_ok()).then_some(text)
}

fn read_other<'a>(input: &mut Cursor<'a>) -> Result<Item<'a>> {
    let before = input.len();
    let item = read_item(input)?;
    read_trailer(before - input.len(), input).map(|()| item)
}

#[inline]
fn read_item<'a>(input: &mut Cursor<'a>) -> Result<Item<'a>> {
    let form = input.byte()?;
    let text_len = match form {
        ..SHORT_TEXT => return Ok(Item::Integer(form.into())),
        SHORT_TEXT..INTEGER_13_BITS => usize::from(form - SHORT_TEXT),
        INTEGER_13_BITS..MEDIUM_TEXT => {
            return Ok(Item::Integer((i16::from_be_bytes([form, input.byte()?]) << 3 >> 3).into()));
        }
        MEDIUM_TEXT..LONG_TEXT => u16::from_be_bytes([form - MEDIUM_TEXT, input.byte()?]).into(),
        LONG_TEXT => input.u32()? as usize,
        WIDE_INTEGER.. => {
            let width = WIDTHS.get(usize::from(form - WIDE_INTEGER));
            let width = width.ok_or(Problem::Damaged("a listpack has an unknown item"))?;
            return Ok(Item::Integer(signed(input.slice(*width)?)));
        }
    };
    input.slice(text_len).map(Item::Text)
}

/// Older versions give a size that just fills its bytes, such as 16,383, a leading zero as well.
#[inline]
fn read_trailer(size: usize, input: &mut Cursor) -> Result<()> {
    if size < 0x80 && input.rest().first() == Some(&(size as u8)) {
        return input.byte().map(drop);
    }
    let len = varint::len(size as u64) + usize::from(input.rest().first() == Some(&0));
    require(trailer(size, len).eq(input.slice(len)?.iter().copied()), "an item has the wrong size")
}

/// Seven bits a byte, highest first. The top bit is set on all but the first.
#[inline]
fn trailer(size: usize, len: usize) -> impl Iterator<Item = u8> {
    (0..len).map(move |at| (size >> (7 * (len - 1 - at))) as u8 & 0x7F | u8::from(at > 0) << 7)
}

/// Builds one listpack after another, each under 4 GB.
#[derive(Default)]
pub struct Builder {
    bytes: Vec<u8>,
    count: usize,
}

impl Builder {
    pub fn start(&mut self) {
        self.bytes.clear();
        self.bytes.reserve(crate::USUAL_BYTES);
        self.bytes.resize(HEADER_LEN, 0);
        self.count = 0;
    }

    #[inline]
    pub fn text(&mut self, text: &[u8]) {
        self.push(text.into());
    }

    #[inline]
    pub fn integer(&mut self, integer: i64) {
        self.push(Item::Integer(integer));
    }

    /// Redis finds a member only if it is an integer wherever it can be, as [`Item::from`] makes it.
    #[inline(always)]
    pub fn push(&mut self, item: Item) {
        match item {
            Item::Text(text) if text.len() < 64 => {
                let len = text.len() as u8;
                append_between(&mut self.bytes, [SHORT_TEXT | len], text, [len + 1]);
            }
            _ => self.push_other(item),
        }
        self.count += 1;
    }

    pub fn push_all(&mut self, items: Run) {
        let Some((len @ ..64, texts)) = items.alike_texts() else {
            return items.for_each(
                #[inline(always)]
                |item| self.push(item),
            );
        };
        let (start, size) = (self.bytes.len(), usize::from(len) + 2);
        self.count += texts.len();
        self.bytes.resize(start + texts.len() * size, 0);
        for (record, text) in self.bytes[start..].chunks_exact_mut(size).zip(texts) {
            let [form, place @ .., trailer] = record else { unreachable!("it has room for both") };
            (*form, *trailer) = (SHORT_TEXT | len, len + 1);
            copy_short(place, text);
        }
    }

    fn push_other(&mut self, item: Item) {
        let out = &mut self.bytes;
        let before = out.len();
        match item {
            Item::Integer(integer @ 0..0x80) => out.push(integer as u8),
            Item::Integer(integer @ -0x1000..0x1000) => {
                let [high, low] = (integer as u16 & 0x1FFF).to_be_bytes();
                out.extend_from_slice(&[INTEGER_13_BITS | high, low]);
            }
            Item::Integer(integer) => {
                let fits = |width: &usize| matches!(integer >> (8 * width - 1), 0 | -1);
                let form = WIDTHS.iter().position(fits).expect("eight bytes hold any");
                out.push(WIDE_INTEGER + form as u8);
                out.extend_from_slice(&integer.to_le_bytes()[..WIDTHS[form]]);
            }
            Item::Text(text) => {
                match text.len() {
                    len @ ..4096 => out.extend([MEDIUM_TEXT | (len >> 8) as u8, len as u8]),
                    len => out.extend([LONG_TEXT].into_iter().chain((len as u32).to_le_bytes())),
                }
                out.extend_from_slice(text);
            }
        }
        let size = out.len() - before;
        match size {
            ..0x80 => out.push(size as u8),
            _ => out.extend(trailer(size, varint::len(size as u64))),
        }
    }

    pub fn finish(&mut self) -> &[u8] {
        self.bytes.push(END);
        let size = u32::try_from(self.bytes.len()).expect("callers bound a listpack's size");
        self.bytes[..HEADER_LEN].copy_from_slice(&header_of(size, self.count));
        &self.bytes
    }
}
