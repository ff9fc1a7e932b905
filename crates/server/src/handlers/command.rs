//! COMMAND, which admits only to the commands that have a handler.

use commands::{CommandError, Outcome};
use resp::Replied;
use spec::describe::Catalog;

use crate::dispatch::{Binding, Call, bind};

pub const HANDLERS: &[Binding] = &[
    bind("command", |call, _, reply| answer(call, |all| all.info(&[], reply))),
    bind("command|count", |call, _, reply| answer(call, |all| Ok(all.count(reply)))),
    bind("command|docs", |call, args, reply| answer(call, |all| all.docs(args.rest(), reply))),
    bind("command|getkeys", |call, args, reply| answer(call, |all| all.keys(args.rest(), reply))),
    bind("command|getkeysandflags", |call, args, reply| {
        answer(call, |all| all.keys_and_flags(args.rest(), reply))
    }),
    bind("command|info", |call, args, reply| answer(call, |all| all.info(args.rest(), reply))),
    bind("command|list", |call, args, reply| answer(call, |all| all.list(args.rest(), reply))),
];

fn answer(call: &Call, write: impl FnOnce(Catalog) -> Result<Replied, &'static str>) -> Outcome {
    write(Catalog(&|id| call.shared().routes.is_listed(id))).map_err(CommandError::fixed)
}
