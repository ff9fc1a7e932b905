//! The commands of a connection, and SHUTDOWN.

use commands::{Args, CommandError, Outcome};
use identity::{Facts, Greeting, Kill, Kind, LibraryField, Listing};
use resp::Reply;

use super::Handlers;
use crate::clients::Client;
use crate::driver::Driver;
use crate::options::lower;

pub const HANDLERS: Handlers = &[
    ("ping", ping),
    ("client|getname", |_, client, _, reply| {
        Ok(reply.bulk_or_null(Some(&client.name).filter(|name| !name.is_empty())))
    }),
    ("client|id", |_, client, _, reply| Ok(reply.integer(client.id.cast_signed()))),
    ("client|info", |_, client, _, reply| Ok(reply.text(client.describe() + "\n"))),
    ("client|kill", kill),
    ("client|list", list),
    ("client|setinfo", set_info),
    ("client|setname", |_, client, mut args, reply| {
        client.name = identity::client_name(args.bytes()?).map_err(CommandError::new)?;
        Ok(reply.ok())
    }),
    ("hello", hello),
    ("quit", |_, client, _, reply| {
        client.is_closing = true;
        Ok(reply.ok())
    }),
    ("shutdown", shutdown),
];

fn ping(_: &mut Driver, client: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    match args.rest() {
        [_, _, ..] => Err(CommandError::arity("ping")),
        words if client.subscriptions() > 0 && !reply.is_resp3() => {
            Ok(reply.bulks([b"pong", words.first().copied().unwrap_or_default()]))
        }
        [message] => Ok(reply.bulk(message)),
        [] => Ok(reply.simple("PONG")),
    }
}

fn hello(driver: &mut Driver, client: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let greeting = Greeting::parse(args.rest()).map_err(CommandError::new)?;
    if let Some((user, password)) = greeting.login {
        driver.log_in(client, b"HELLO", user, password)?;
    }
    if !client.is_logged_in {
        return Err(CommandError::fixed(Greeting::NO_LOGIN));
    }
    if let Some(name) = greeting.name {
        client.name = name;
    }
    client.protocol = greeting.protocol.unwrap_or(client.protocol);
    reply.protocol = client.protocol;
    Ok(Greeting::answer(client.id, "sentinel", None, reply))
}

fn set_info(_: &mut Driver, client: &mut Client, mut args: Args, reply: &mut Reply) -> Outcome {
    match identity::library_info(args.bytes()?, args.bytes()?).map_err(CommandError::new)? {
        (LibraryField::Name, text) => client.library_name = text,
        (LibraryField::Version, text) => client.library_version = text,
    }
    Ok(reply.ok())
}

fn kind_of(client: &Client) -> Kind {
    Kind::of_client(client.subscriptions() > 0)
}

fn list(driver: &mut Driver, caller: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let listing = Listing::parse(args.rest()).map_err(CommandError::new)?;
    let mut all = Vec::from_iter(driver.clients.values().chain([&*caller]));
    all.sort_by_key(|client| client.id);
    let listed = listing.select(all, |client| (client.id, kind_of(client)));
    Ok(reply.text(String::from_iter(listed.iter().map(|client| client.describe() + "\n"))))
}

fn kill(driver: &mut Driver, caller: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let order = Kill::parse(args.rest(), caller.id, &driver.users).map_err(CommandError::new)?;
    let selects = |client: &Client| {
        order.selects(&Facts {
            id: client.id,
            kind: kind_of(client),
            peer: &client.peer,
            local: &client.local,
            user: client.user.name(),
            age_seconds: client.connected_at.elapsed().as_secs(),
        })
    };
    caller.is_closing = selects(caller);
    let killed = driver.kill_clients(|_, _, client| selects(client));
    order.answer(killed + usize::from(caller.is_closing), reply).map_err(CommandError::new)
}

/// A sentinel has no data to save, so the flags change nothing.
fn shutdown(driver: &mut Driver, client: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    match &Vec::from_iter(args.rest().iter().map(|flag| lower(flag)))[..] {
        [flag] if flag == "abort" => {
            return Err(CommandError::fixed("ERR No shutdown in progress."));
        }
        flags
            if flags
                .iter()
                .all(|flag| matches!(flag.as_str(), "nosave" | "save" | "now" | "force")) => {}
        _ => return Err(CommandError::SYNTAX),
    }
    tracing::warn!("A client has asked for a shutdown");
    (driver.is_stopping, client.is_closing) = (true, true);
    Ok(reply.later())
}
