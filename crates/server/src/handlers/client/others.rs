//! CLIENT LIST, KILL and UNBLOCK.

use std::sync::Arc;

use commands::{Args, CommandError, Outcome};
use identity::{Facts, Kill, Kind, Listing};
use resp::{Reply, parse_i64};

use crate::client::Client;
use crate::connection::{Modes, State};
use crate::dispatch::Call;

fn kind_of(client: &Client) -> Kind {
    match client.profile.lock().status.modes {
        modes if modes.contains(Modes::PRIMARY) => Kind::Primary,
        modes if modes.contains(Modes::REPLICA) => Kind::Replica,
        modes => Kind::of_client(modes.contains(Modes::SUBSCRIBED)),
    }
}

pub fn list(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    call.worker.publish_status(call.conn);
    let listing = Listing::parse(args.rest()).map_err(CommandError::new)?;
    let clients = listing.select(call.shared().clients.all(), |it| (it.id, kind_of(it)));
    let line =
        |client: &Arc<Client>| client.describe(call.worker.db.now()).into_iter().chain([b'\n']);
    Ok(reply.text(Vec::from_iter(clients.iter().flat_map(line))))
}

pub fn kill(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let (caller, now) = (call.conn.client.id, call.db().now());
    let order = Kill::parse(args.rest(), caller, &call.shared().users.read());
    let order = order.map_err(CommandError::new)?;
    let is_selected = |client: &&Arc<Client>| {
        let user = client.profile.lock().user.clone();
        order.selects(&Facts {
            id: client.id,
            kind: kind_of(client),
            peer: &client.peer,
            local: &client.local,
            user: user.name(),
            age_seconds: (now / 1000 - client.connected_at / 1000).max(0).cast_unsigned(),
        })
    };
    let mut killed = 0;
    for client in call.shared().clients.all().iter().filter(is_selected) {
        if client.id == caller {
            call.conn.state = State::Closing;
        }
        killed += usize::from(client.id == caller || call.shared().kill(client));
    }
    order.answer(killed, reply).map_err(CommandError::new)
}

pub fn unblock(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 2 {
        return Err(CommandError::subcommand_syntax(args.all()));
    }
    let id = args.bytes()?;
    let error = identity::unblocks_with_error(args.rest()).map_err(CommandError::new)?;
    let error = error.then_some(b"UNBLOCKED client unblocked via CLIENT UNBLOCK".as_slice());
    let client =
        call.shared().clients.get(parse_i64(id).ok_or(CommandError::NOT_AN_INTEGER)? as u64);
    Ok(reply.flag(client.is_some_and(|client| call.shared().unblock(&client, error))))
}
