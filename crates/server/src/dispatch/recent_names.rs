//! The command names that a worker has lately seen, exactly as they were spelled. Finding one here
//! takes a fifth of the work of folding its case and searching all commands.

use spec::CommandId;

use super::Routes;

pub struct RecentNames([Option<(u64, CommandId)>; 64]);

impl Default for RecentNames {
    fn default() -> Self {
        Self([None; _])
    }
}

impl RecentNames {
    /// [`Routes::find`], for a request whose arguments lie in `input`.
    #[inline(always)]
    pub fn find(&mut self, routes: &Routes, input: &[u8], args: &[&[u8]]) -> Option<CommandId> {
        let name = args.first()?;
        let from_name = input.get(name.as_ptr().addr().wrapping_sub(input.as_ptr().addr())..);
        let (Some(word), ..8) = (from_name.and_then(<[u8]>::first_chunk), name.len()) else {
            return routes.find_slowly(args);
        };
        // The name in the high bytes, and its length in the lowest.
        let word = (u64::from_le_bytes(*word) << 8 << (56 - 8 * name.len())) | name.len() as u64;
        let slot = &mut self.0[(word.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 58) as usize];
        match *slot {
            Some((known, id)) if known == word => Some(id),
            _ => routes.find_slowly(args).inspect(|id| {
                if id.parent().is_none() && !id.command().is_container() {
                    *slot = Some((word, *id));
                }
            }),
        }
    }
}
