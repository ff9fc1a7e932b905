//! `struct`: values to and from C's binary layouts.

use super::Buffer;
use crate::vm::{Exit, Fault, Frame, Native, Result, Value, c_integer};

pub const FUNCTIONS: &[(&str, Native)] = &[("pack", pack), ("size", size), ("unpack", unpack)];

const MAX_INTEGER_SIZE: usize = 32;

#[derive(Clone, Copy)]
enum Field {
    Integer {
        size: usize,
        signed: bool,
    },
    Float,
    Double,
    Padding,
    /// So many bytes. Zero means a whole string, or as many as the value before says.
    Chars(usize),
    Terminated,
}

impl Field {
    fn size(self) -> usize {
        match self {
            Self::Integer { size, .. } | Self::Chars(size) => size,
            Self::Float => 4,
            Self::Double => 8,
            Self::Padding => 1,
            Self::Terminated => 0,
        }
    }
}

/// The part of a format string that has not been read, and the settings that it has made so far.
struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(lua: &mut Frame<'a>) -> Result<Self> {
        let rest = crate::failure::before_nul(lua.text_arg(1)?.bytes());
        Ok(Self { rest, is_big_endian: cfg!(target_endian = "big"), alignment: 1 })
    }

    fn next_field(&mut self) -> Result<Option<Field>> {
        while let Some(&letter) = self.rest.split_off_first() {
            let integer = |size| Field::Integer { size, signed: letter.is_ascii_lowercase() };
            return Ok(Some(match letter {
                b'b' | b'B' => integer(1),
                b'h' | b'H' => integer(2),
                b'l' | b'L' | b'T' => integer(8),
                b'i' | b'I' => integer(self.integer_size()?),
                b'f' => Field::Float,
                b'd' => Field::Double,
                b'x' => Field::Padding,
                b'c' => Field::Chars(self.number(1)?),
                b's' => Field::Terminated,
                _ => {
                    self.apply_setting(letter)?;
                    continue;
                }
            }));
        }
        Ok(None)
    }

    fn apply_setting(&mut self, letter: u8) -> Result<()> {
        match letter {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = letter == b'>',
            b'!' => match self.number(8)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                other => return Err(Fault::new(format!("alignment {other} is not a power of 2"))),
            },
            _ => {
                let letter = char::from(letter);
                return Err(Fault::argument(1, format!("invalid format option '{letter}'")));
            }
        }
        Ok(())
    }

    fn number(&mut self, default: usize) -> Result<usize> {
        let len = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let Some(digits @ [_, ..]) = self.rest.split_off(..len) else { return Ok(default) };
        let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse::<i32>().ok());
        number.map(|number| number as usize).ok_or_else(|| Fault::new("integral size overflow"))
    }

    fn integer_size(&mut self) -> Result<usize> {
        match self.number(4)? {
            size @ ..=MAX_INTEGER_SIZE => Ok(size),
            size => Err(Fault::new(format!(
                "integral size {size} is larger than limit of {MAX_INTEGER_SIZE}"
            ))),
        }
    }

    /// The zeros that go before a field at this offset.
    fn padding(&self, field: Field, offset: usize) -> usize {
        match (field, field.size().min(self.alignment)) {
            (Field::Chars(_), _) | (_, 0) => 0,
            (_, size) => (size - (offset & (size - 1))) & (size - 1),
        }
    }

    /// Writes the lowest `size` bytes, with zeros beyond the eighth.
    fn write(&self, out: &mut Buffer, bits: u64, size: usize) -> Result<()> {
        let mut bytes = [0; MAX_INTEGER_SIZE];
        bytes[..8].copy_from_slice(&bits.to_le_bytes());
        if self.is_big_endian {
            bytes[..size].reverse();
        }
        out.append(&bytes[..size])
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.is_big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
    }
}

fn pack(lua: &mut Frame<'_>) -> Result<Exit> {
    let (mut format, mut out) = (Format::new(lua)?, Buffer::default());
    let mut position = 1;
    while let Some(field) = format.next_field()? {
        out.append(&[0; MAX_INTEGER_SIZE][..format.padding(field, out.len())])?;
        position += usize::from(!matches!(field, Field::Padding));
        lua.scope(|lua| pack_field(lua, &format, field, position, &mut out))?;
    }
    lua.give(&out[..])
}

fn pack_field(
    lua: &mut Frame<'_>,
    format: &Format,
    field: Field,
    position: usize,
    out: &mut Buffer,
) -> Result<()> {
    if position == lua.arg_count() + 1 && !matches!(field, Field::Padding) {
        let is_text = matches!(field, Field::Chars(_) | Field::Terminated);
        let expected = if is_text { "string" } else { "number" };
        return Err(Fault::argument(position, format!("{expected} expected, got nil")));
    }
    match field {
        Field::Integer { size, .. } => {
            let number = lua.number_arg(position)?;
            let bits = if number < 0.0 { c_integer(number) as u64 } else { number as u64 };
            format.write(out, bits, size)
        }
        Field::Float => format.write(out, (lua.number_arg(position)? as f32).to_bits().into(), 4),
        Field::Double => format.write(out, lua.number_arg(position)?.to_bits(), 8),
        Field::Padding => out.append(&[0]),
        Field::Chars(0) => out.append(&lua.text_arg(position)?),
        Field::Chars(len) => {
            // Redis blames the argument after the one that is too short.
            let too_short = || Fault::argument(position + 1, "string too short");
            out.append(lua.text_arg(position)?.get(..len).ok_or_else(too_short)?)
        }
        Field::Terminated => out.append(&lua.text_arg(position)?).and_then(|()| out.append(&[0])),
    }
}

fn unpack(lua: &mut Frame<'_>) -> Result<Exit> {
    let (mut format, data) = (Format::new(lua)?, lua.text_arg(2)?.bytes());
    let mut offset = match lua.optional_integer_arg(3)?.unwrap_or(1) {
        0 => return Err(Fault::argument(3, "offset must be 1 or greater")),
        start => usize::try_from(start).map_err(|_| too_short())? - 1,
    };
    let mut values = Vec::new();
    while let Some(mut field) = format.next_field()? {
        offset += format.padding(field, offset);
        let rest = data.get(offset..).ok_or_else(too_short)?;
        match field {
            Field::Chars(0) => field = Field::Chars(previous_size(lua, values.pop())?),
            Field::Terminated => {
                let len = memchr::memchr(0, rest);
                field = Field::Chars(len.ok_or_else(|| Fault::new("unfinished string in data"))?);
                offset += 1;
            }
            _ => {}
        }
        let bytes = rest.get(..field.size()).ok_or_else(too_short)?;
        offset += bytes.len();
        values.extend(unpack_field(&format, field, bytes));
        if values.len() > Frame::MAX_VALUES {
            return Err(Fault::new("stack overflow (too many results)"));
        }
    }
    values.push(Value::Number(offset as f64 + 1.0));
    lua.give_all(&values)
}

fn too_short() -> Fault {
    Fault::argument(2, "data string too short")
}

fn previous_size(lua: &mut Frame<'_>, value: Option<Value<'_>>) -> Result<usize> {
    let size = lua.number_in(value.unwrap_or(Value::Nil))?;
    let size = size.ok_or_else(|| Fault::new("format 'c0' needs a previous size"))?;
    usize::try_from(c_integer(size)).map_err(|_| too_short())
}

fn unpack_field<'d>(format: &Format, field: Field, bytes: &'d [u8]) -> Option<Value<'d>> {
    Some(Value::Number(match field {
        Field::Integer { signed: false, .. } => format.read(bytes) as f64,
        Field::Integer { size, .. } => {
            let unused_bits = 64 - 8 * size.clamp(1, 8);
            ((format.read(bytes) << unused_bits) as i64 >> unused_bits) as f64
        }
        Field::Float => f32::from_bits(format.read(bytes) as u32).into(),
        Field::Double => f64::from_bits(format.read(bytes)),
        Field::Chars(_) | Field::Terminated => return Some(bytes.into()),
        Field::Padding => return None,
    }))
}

fn size(lua: &mut Frame<'_>) -> Result<Exit> {
    let (mut format, mut size) = (Format::new(lua)?, 0);
    while let Some(field) = format.next_field()? {
        size += match field {
            Field::Terminated => return Err(Fault::argument(1, "option 's' has no fixed size")),
            Field::Chars(0) => return Err(Fault::argument(1, "option 'c0' has no fixed size")),
            _ => format.padding(field, size) + field.size(),
        };
    }
    lua.give(size as f64)
}
