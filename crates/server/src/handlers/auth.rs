//! Logging in and out.

use acl::Reason;
use commands::{Args, CommandError, Outcome};
use resp::Reply;

use crate::connection::Modes;
use crate::dispatch::{Binding, Call, bind};

pub const HANDLERS: &[Binding] = &[bind("auth", auth)];

fn auth(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let credentials = identity::credentials(args.rest(), &call.shared().users.read());
    let (name, password) = credentials.map_err(CommandError::new)?;
    log_in_by(args.all()[0], call, name, password)?;
    Ok(reply.ok())
}

/// HELLO's AUTH option. After a failure the connection is who it was before.
pub fn log_in(call: &mut Call, name: &[u8], password: &[u8]) -> Result<(), CommandError> {
    log_in_by(b"HELLO", call, name, password)
}

/// Goes back to the default user, as a new connection would be.
pub fn log_out(call: &mut Call) {
    let user = call.shared().users.read().default_user().clone();
    call.conn.modes.set(Modes::STRANGER, !user.is_open());
    call.conn.set_user(user);
}

fn log_in_by(
    command: &[u8],
    call: &mut Call,
    name: &[u8],
    password: &[u8],
) -> Result<(), CommandError> {
    let Some(user) = call.shared().users.read().authenticate(name, password).cloned() else {
        call.log_refusal(Reason::Auth, command, name);
        return Err(CommandError::fixed(identity::WRONG_PASSWORD));
    };
    call.conn.modes.remove(Modes::STRANGER);
    call.conn.set_user(user);
    Ok(())
}
