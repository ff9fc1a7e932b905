//! The commands of a connection, and SHUTDOWN.

use commands::{Args, CommandError, Outcome};
use resp::Reply;
use server::role::{Greeting, client_name, library_label};

use super::{Handlers, error};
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
        client.name = client_name(args.bytes()?)?;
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
    let greeting = Greeting::parse(args)?;
    if let Some((user, password)) = greeting.login {
        driver.log_in(client, b"HELLO", user, password)?;
    }
    if !client.is_logged_in {
        return Err(Greeting::NO_LOGIN);
    }
    if let Some(name) = greeting.name {
        client.name = name;
    }
    client.protocol = greeting.protocol.unwrap_or(client.protocol);
    reply.protocol = client.protocol;
    Ok(Greeting::answer(client.id, "sentinel", None, reply))
}

fn set_info(_: &mut Driver, client: &mut Client, mut args: Args, reply: &mut Reply) -> Outcome {
    let (option, value) = (args.bytes()?, args.bytes()?);
    let field = match lower(option).as_str() {
        "lib-name" => &mut client.library_name,
        "lib-ver" => &mut client.library_version,
        _ => return Err(CommandError::new([b"ERR Unrecognized option '", option, b"'"].concat())),
    };
    *field = library_label(option, value)?;
    Ok(reply.ok())
}

type Filter<'a> = Box<dyn Fn(&Client) -> bool + 'a>;

fn filter<'a>(name: &[u8], value: &'a [u8]) -> Result<Filter<'a>, CommandError> {
    let number = || resp::parse_u64(value).ok_or(CommandError::NOT_AN_INTEGER);
    Ok(match (lower(name).as_str(), lower(value).as_str()) {
        ("id", _) => number().map(|id| Box::new(move |client: &Client| client.id == id))?,
        ("maxage", _) => number().map(|age| {
            Box::new(move |client: &Client| client.connected_at.elapsed().as_secs() >= age)
        })?,
        ("addr", _) => Box::new(move |client| client.peer.to_string().as_bytes() == value),
        ("laddr", _) => Box::new(move |client| client.local.to_string().as_bytes() == value),
        ("user", _) => Box::new(move |client| client.user.name() == value),
        ("type", "normal") => Box::new(|client| client.subscriptions() == 0),
        ("type", "pubsub") => Box::new(|client| client.subscriptions() > 0),
        ("type", "master" | "primary" | "slave" | "replica") => Box::new(|_| false),
        ("type", kind) => return Err(error(format_args!("ERR Unknown client type '{kind}'"))),
        _ => return Err(CommandError::SYNTAX),
    })
}

fn list(driver: &mut Driver, caller: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let mut all = Vec::from_iter(driver.clients.values().chain([&*caller]));
    match args.rest() {
        [] => {}
        [name, ids @ ..] if lower(name) == "id" && !ids.is_empty() => {
            let ids: Option<Vec<u64>> = ids.iter().map(|id| resp::parse_u64(id)).collect();
            let mut ids = ids.ok_or(CommandError::fixed("ERR Invalid client ID"))?;
            ids.sort_unstable();
            all.retain(|client| ids.binary_search(&client.id).is_ok());
        }
        [name, kind] if lower(name) == "type" => {
            let selects = filter(name, kind)?;
            all.retain(|client| selects(client));
        }
        _ => return Err(CommandError::SYNTAX),
    }
    all.sort_by_key(|client| client.id);
    Ok(reply.text(String::from_iter(all.iter().map(|client| client.describe() + "\n"))))
}

fn kill(driver: &mut Driver, caller: &mut Client, mut args: Args, reply: &mut Reply) -> Outcome {
    let is_old_form = args.len() == 1;
    let (mut filters, mut spares_caller) = (Vec::new(), !is_old_form);
    while let Some(word) = args.optional() {
        match lower(word).as_str() {
            _ if is_old_form => filters.push(filter(b"addr", word)?),
            "skipme" => {
                spares_caller =
                    crate::options::yes_or_no(args.bytes()?).or(Err(CommandError::SYNTAX))?
            }
            _ => filters.push(filter(word, args.bytes()?)?),
        }
    }
    let selects = |client: &Client| filters.iter().all(|selects| selects(client));
    caller.is_closing = !spares_caller && selects(caller);
    match driver.kill_clients(|_, _, client| selects(client)) + usize::from(caller.is_closing) {
        0 if is_old_form => Err(CommandError::fixed("ERR No such client")),
        _ if is_old_form => Ok(reply.ok()),
        killed => Ok(reply.count(killed)),
    }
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
