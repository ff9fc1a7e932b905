//! The command names that a worker has lately seen, exactly as they were spelled. Finding one here
//! takes a fifth of the work of folding its case and searching all commands.

use std::cell::Cell;

use super::{Route, Routes};

pub struct RecentNames([Cell<(Spelling, Option<&'static Route>)>; 64]);

/// A name of up to 16 bytes: its first eight and its last eight, and its length. A shorter one is in
/// the high bytes of the first word.
type Spelling = (u64, u64, u8);

impl Default for RecentNames {
    fn default() -> Self {
        Self([const { Cell::new(((0, 0, 0), None)) }; _])
    }
}

impl RecentNames {
    /// [`Routes::find`], for a request whose arguments lie in `input`.
    #[inline(always)]
    pub fn find(&self, routes: &Routes, input: &[u8], args: &[&[u8]]) -> Option<&'static Route> {
        let name = args.first()?;
        let from_name = input.get(name.as_ptr().addr().wrapping_sub(input.as_ptr().addr())..);
        let Some(first) = from_name.and_then(<[u8]>::first_chunk) else {
            return search(routes, args);
        };
        let (first, last) = match (name.len(), name.last_chunk()) {
            (len @ 1..=8, _) => (u64::from_le_bytes(*first) << (64 - 8 * len), 0),
            (..=16, Some(last)) => (u64::from_le_bytes(*first), u64::from_le_bytes(*last)),
            _ => return search(routes, args),
        };
        let spelling = (first, last, name.len() as u8);
        let slot =
            &self.0[(first.wrapping_add(last).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 58) as usize];
        match slot.get() {
            (known, route) if known == spelling => route,
            _ => search(routes, args).inspect(|route| {
                if route.name_len == 1 && !route.command.is_container() {
                    slot.set((spelling, Some(route)));
                }
            }),
        }
    }
}

#[inline(never)]
fn search(routes: &Routes, args: &[&[u8]]) -> Option<&'static Route> {
    routes.find(args).map(|id| routes.get(id))
}
