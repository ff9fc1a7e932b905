//! The arguments that LMPOP and ZMPOP share.

use crate::{Args, CommandError};

/// `numkeys key… side [COUNT count]`
pub struct MultiPop<'a, Side> {
    pub keys: &'a [&'a [u8]],
    pub side: Side,
    pub count: usize,
}

impl<'a, Side> MultiPop<'a, Side> {
    /// `sides` gives the word for each side.
    pub fn parse(mut args: Args<'a>, sides: [(&str, Side); 2]) -> Result<Self, CommandError> {
        let no_keys = CommandError::fixed("ERR numkeys should be greater than 0");
        let key_count = args.integer_or(1..=i64::MAX, no_keys)?;
        let keys = args.take(key_count as usize).ok_or(CommandError::SYNTAX)?;
        let (_, side) =
            sides.into_iter().find(|(word, _)| args.eat(word)).ok_or(CommandError::SYNTAX)?;
        let mut count = 1;
        if args.eat("COUNT") {
            let no_count = CommandError::fixed("ERR count should be greater than 0");
            count = args.integer_or(1..=i64::MAX, no_count)? as usize;
        }
        args.finish()?;
        Ok(Self { keys, side, count })
    }
}
