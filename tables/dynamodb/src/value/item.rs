//! A stored item: the format's version, the item's size in three bytes, then the body of a map.

use super::{Kind, Value, put_bytes};
use crate::error::{Fault, Result};

pub const MAX_ITEM_SIZE: usize = 400 * 1024;

const VERSION: u8 = 1;
const HEADER: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item<'a>(&'a [u8]);

#[derive(Clone, Debug)]
pub struct ItemBuf(Vec<u8>);

impl<'a> Item<'a> {
    /// What a condition sees where there is no item.
    pub const EMPTY: Item<'static> = Item(&[VERSION, 0, 0, 0]);

    pub fn stored(row: &'a [u8]) -> Result<Item<'a>> {
        match row {
            [VERSION, _, _, _, ..] => Ok(Item(row)),
            _ => Err(Fault::InternalServerError.saying("An item is stored in an unknown format")),
        }
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn as_map(self) -> Value<'a> {
        Value { kind: Kind::M, body: &self.0[HEADER..] }
    }

    pub fn get(self, name: &str) -> Option<Value<'a>> {
        self.as_map().member(name)
    }

    pub fn is_empty(self) -> bool {
        self.0.len() == HEADER
    }

    /// The bytes that DynamoDB counts against its limits and capacity.
    pub fn size(self) -> usize {
        u32::from_be_bytes([0, self.0[1], self.0[2], self.0[3]]) as usize
    }

    /// The attributes whose names are `wanted`.
    pub fn only(self, wanted: impl Fn(&[u8]) -> bool) -> ItemBuf {
        ItemBuf::from_sorted(self.as_map().members().filter(|member| wanted(member.0)))
    }

    pub fn to_buf(self) -> ItemBuf {
        ItemBuf(self.0.to_vec())
    }
}

impl ItemBuf {
    /// `write` appends the body of a map.
    pub fn build(capacity: usize, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Self> {
        let mut row = ItemBuf::start(capacity);
        write(&mut row)?;
        Ok(ItemBuf::seal(row))
    }

    /// The names must differ.
    pub fn from_attributes<'a>(attributes: impl Iterator<Item = (&'a str, Value<'a>)>) -> ItemBuf {
        let mut attributes: Vec<_> = attributes.collect();
        attributes.sort_unstable_by_key(|attribute| attribute.0);
        ItemBuf::from_sorted(attributes.into_iter().map(|(name, value)| (name.as_bytes(), value)))
    }

    pub fn from_map(map: Value) -> ItemBuf {
        let mut row = ItemBuf::start(map.body.len());
        row.extend_from_slice(map.body);
        ItemBuf::seal(row)
    }

    pub fn as_item(&self) -> Item<'_> {
        Item(&self.0)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    fn from_sorted<'a>(attributes: impl Iterator<Item = (&'a [u8], Value<'a>)>) -> ItemBuf {
        let mut row = ItemBuf::start(124);
        for (name, value) in attributes {
            put_bytes(name, &mut row);
            value.write(&mut row);
        }
        ItemBuf::seal(row)
    }

    fn start(capacity: usize) -> Vec<u8> {
        let mut row = Vec::with_capacity(HEADER + capacity);
        row.extend_from_slice(Item::EMPTY.0);
        row
    }

    fn seal(mut row: Vec<u8>) -> ItemBuf {
        let members = Item(&row).as_map().members();
        let size: usize = members.map(|(name, value)| name.len() + value.size()).sum();
        // An item too large for the field is far too large to be stored.
        let size = size.min(0xff_ffff) as u32;
        row[1..HEADER].copy_from_slice(&size.to_be_bytes()[1..]);
        ItemBuf(row)
    }
}
