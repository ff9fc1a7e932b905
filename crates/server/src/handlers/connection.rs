//! The small commands of a connection.

use commands::{Args, CommandError, Outcome};
use resp::Reply;

use crate::connection::State;
use crate::dispatch::{Binding, Call, bind};

pub const HANDLERS: &[Binding] =
    &[bind("echo", echo), bind("ping", ping), bind("quit", quit), bind("time", time)];

fn ping(_: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    match args.rest() {
        [] => Ok(reply.raw(b"+PONG\r\n")),
        [message] => Ok(reply.bulk(message)),
        _ => Err(CommandError::arity("ping")),
    }
}

fn echo(_: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.bulk(args.bytes()?))
}

fn quit(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    call.conn.state = State::Closing;
    Ok(reply.ok())
}

fn time(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let micros = call.shared().keyspace.clock().unix_micros();
    reply.array(2);
    reply.bulk_integer(micros / 1_000_000);
    Ok(reply.bulk_integer(micros % 1_000_000))
}
