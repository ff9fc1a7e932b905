//! Reads memory that another thread may be changing, or may have freed, to guess what to prefetch.

use std::ptr::NonNull;

use super::page::Page;

/// The aligned word around `address`, if that is on this heap. It may be anything at all.
#[inline(always)]
pub(crate) fn peek(address: *const u8) -> Option<u64> {
    let address = NonNull::new(address.map_addr(|address| address & !7).cast_mut())?;
    Page::find(address)?;
    let word: u64;
    // SAFETY: the heap's chunks stay mapped and readable for good. In Rust such a read could be a
    // data race; in assembly it is one load, of whose value the compiler assumes nothing.
    unsafe {
        cfg_select! {
            target_arch = "x86_64" => std::arch::asm!("mov {}, [{}]", lateout(reg) word, in(reg) address.as_ptr(), options(nostack, readonly, preserves_flags)),
            target_arch = "aarch64" => std::arch::asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address.as_ptr(), options(nostack, readonly, preserves_flags)),
            _ => word = 0,
        }
    }
    Some(word)
}
