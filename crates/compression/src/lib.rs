//! String values kept under zstd. The compressed form never leaves the process's memory.
//!
//! It is one byte that names a dictionary, and then a zstd frame. The dictionaries belong to the
//! process, as the heap does, so that any thread can read any entry with nothing else at hand.

mod dictionaries;
mod training;

use std::cell::RefCell;

use collections::{Entry, Kind};
pub use dictionaries::dictionary_count;
use dictionaries::{Dictionary, NO_DICTIONARY};
pub use training::Samples;
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx};

/// Shorter values have too little to gain, and may be numbers.
pub const MIN_LEN: usize = 64;
/// A longer value would hold up its shard for more than some tens of milliseconds.
pub const MAX_LEN: usize = 16 << 20;
const LEVEL: i32 = 1;
/// A value that is longer has enough of a past of its own.
const MAX_LEN_FOR_DICTIONARY: usize = 32 << 10;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static INFLATER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Whether [`compress`] may make the entry smaller. A string that was edited in place is left
/// alone, since it probably will be again.
pub fn may_shrink(entry: &Entry, longer_than: usize) -> bool {
    let is_eligible = |len| len > longer_than && (MIN_LEN..=MAX_LEN).contains(&len);
    match entry.as_compressed() {
        Some([slot, frame @ ..]) => {
            *slot == NO_DICTIONARY && dictionary_count() > 0 && takes_dictionary(len_of(frame))
        }
        _ => entry.kind() == Kind::String && entry.as_str().is_some_and(|it| is_eligible(it.len())),
    }
}

/// Compresses an entry that [may shrink](may_shrink), if that saves an eighth of its value.
pub fn compress(entry: &mut Entry) {
    let inflated = inflate(entry);
    let Some(value) = inflated.as_deref().or(entry.as_str().map(|it| it.bytes())) else { return };
    let mut dictionary = None;
    if takes_dictionary(value.len()) {
        training::offer(value);
        dictionary = dictionaries::newest();
    }
    let mut packed = pack(value, dictionary.as_deref());
    let limit = entry.as_compressed().map_or(value.len() - value.len() / 8, <[u8]>::len);
    if packed.len() < limit {
        packed.insert(0, dictionary.map_or(NO_DICTIONARY, |dictionary| dictionary.slot));
        entry.set_compressed(&packed);
    }
}

/// The value, if the entry is compressed.
pub fn inflate(entry: &Entry) -> Option<Vec<u8>> {
    let (&slot, frame) = entry.as_compressed()?.split_first()?;
    let mut value = Vec::with_capacity(len_of(frame));
    let inflated = INFLATER.with_borrow_mut(|context| match dictionaries::for_reading(slot) {
        Some(dictionary) => context.decompress_using_ddict(&mut value, frame, dictionary),
        None => context.decompress(&mut value, frame),
    });
    inflated.expect("this process made the frame");
    Some(value)
}

/// The value's length, if the entry is compressed.
pub fn inflated_len(entry: &Entry) -> Option<usize> {
    entry.as_compressed().map(|packed| len_of(&packed[1..]))
}

fn takes_dictionary(len: usize) -> bool {
    len <= MAX_LEN_FOR_DICTIONARY
}

fn len_of(frame: &[u8]) -> usize {
    let len = zstd_safe::get_frame_content_size(frame).ok().flatten();
    len.expect("every frame states its length") as usize
}

fn pack(value: &[u8], dictionary: Option<&Dictionary>) -> Vec<u8> {
    let mut frame = Vec::with_capacity(1 + zstd_safe::compress_bound(value.len()));
    let packed = COMPRESSOR.with_borrow_mut(|context| match dictionary {
        Some(dictionary) => {
            context.set_parameter(CParameter::DictIdFlag(false))?;
            context.ref_cdict(&dictionary.for_writing)?;
            let packed = context.compress2(&mut frame, value);
            context.disable_dictionary().and(packed)
        }
        None => context.compress(&mut frame, value, LEVEL),
    });
    packed.expect("the buffer has room for any frame");
    frame
}
