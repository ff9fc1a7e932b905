//! The command names that a worker has lately seen, exactly as they were spelled. Finding one here
//! takes a fifth of the work of folding its case and searching all commands.

use std::cell::Cell;

use super::{Route, Routes};

/// Each name is in the high bytes of a word.
pub struct RecentNames([Cell<(u64, u8, Option<&'static Route>)>; 64]);

impl Default for RecentNames {
    fn default() -> Self {
        Self([const { Cell::new((0, 0, None)) }; _])
    }
}

impl RecentNames {
    /// [`Routes::find`], for a request whose arguments lie in `input`.
    #[inline(always)]
    pub fn find(&self, routes: &Routes, input: &[u8], args: &[&[u8]]) -> Option<&'static Route> {
        let name = args.first()?;
        let from_name = input.get(name.as_ptr().addr().wrapping_sub(input.as_ptr().addr())..);
        let (Some(word), len @ 1..=8) = (from_name.and_then(<[u8]>::first_chunk), name.len())
        else {
            return search(routes, args);
        };
        let word = u64::from_le_bytes(*word) << (64 - 8 * len);
        let slot = &self.0[(word.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 58) as usize];
        match slot.get() {
            (known, known_len, route) if (known, known_len) == (word, len as u8) => route,
            _ => search(routes, args).inspect(|route| {
                if route.name_len == 1 && !route.command.is_container() {
                    slot.set((word, len as u8, Some(route)));
                }
            }),
        }
    }
}

#[inline(never)]
fn search(routes: &Routes, args: &[&[u8]]) -> Option<&'static Route> {
    routes.find(args).map(|id| routes.get(id))
}
