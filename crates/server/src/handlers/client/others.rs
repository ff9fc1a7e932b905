//! CLIENT LIST, KILL and UNBLOCK.

use std::sync::Arc;

use commands::{Args, CommandError, Keyword, Outcome};
use resp::{Reply, parse_i64};

use crate::client::Client;
use crate::connection::{Modes, State};
use crate::dispatch::Call;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Normal,
    PubSub,
    Replica,
    Primary,
}

impl Type {
    fn parse(name: &[u8]) -> Result<Self, CommandError> {
        match &*Keyword::new(name) {
            b"NORMAL" => Ok(Self::Normal),
            b"PUBSUB" => Ok(Self::PubSub),
            b"REPLICA" | b"SLAVE" => Ok(Self::Replica),
            b"MASTER" | b"PRIMARY" => Ok(Self::Primary),
            _ => Err(CommandError::new([b"ERR Unknown client type '", name, b"'"].concat())),
        }
    }

    fn of(client: &Client) -> Self {
        let modes = client.profile.lock().status.modes;
        let marks = [
            (Modes::PRIMARY, Self::Primary),
            (Modes::REPLICA, Self::Replica),
            (Modes::SUBSCRIBED, Self::PubSub),
        ];
        marks
            .into_iter()
            .find(|(mode, _)| modes.contains(*mode))
            .map_or(Self::Normal, |(_, kind)| kind)
    }
}

pub fn list(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    call.worker.publish_status(call.conn);
    let all = &call.shared().clients;
    let clients = match (args.keyword().as_deref(), args.rest()) {
        (None, _) => all.all(),
        (Some(b"TYPE"), [name]) => {
            let wanted = Type::parse(name)?;
            all.all().into_iter().filter(|client| Type::of(client) == wanted).collect()
        }
        (Some(b"ID"), ids @ [_, ..]) => {
            let ids: Option<Vec<i64>> = ids.iter().map(|id| parse_i64(id)).collect();
            let ids = ids.ok_or(CommandError::fixed("ERR Invalid client ID"))?;
            ids.into_iter().filter_map(|id| all.get(id as u64)).collect()
        }
        _ => return Err(CommandError::SYNTAX),
    };
    let line =
        |client: &Arc<Client>| client.describe(call.worker.db.now()).into_iter().chain([b'\n']);
    Ok(reply.text(Vec::from_iter(clients.iter().flat_map(line))))
}

#[derive(Default)]
struct Filter<'a> {
    id: Option<u64>,
    kind: Option<Type>,
    peer: Option<&'a [u8]>,
    local: Option<&'a [u8]>,
    user: Option<&'a [u8]>,
    min_age_seconds: i64,
    spares_caller: bool,
}

impl<'a> Filter<'a> {
    fn parse(call: &Call, mut args: Args<'a>) -> Result<Self, CommandError> {
        let mut filter = Self { spares_caller: true, ..Self::default() };
        while let Some(word) = args.keyword() {
            match &*word {
                b"ID" => {
                    let invalid = CommandError::fixed("ERR client-id should be greater than 0");
                    filter.id = Some(args.integer_or(1..=i64::MAX, invalid)? as u64);
                }
                b"MAXAGE" => {
                    let invalid =
                        CommandError::fixed("ERR maxage is not an integer or out of range");
                    filter.min_age_seconds = args.integer_or(i64::MIN..=i64::MAX, invalid)?;
                    if filter.min_age_seconds <= 0 {
                        return Err(CommandError::fixed("ERR maxage should be greater than 0"));
                    }
                }
                b"TYPE" => filter.kind = Some(Type::parse(args.bytes()?)?),
                b"ADDR" => filter.peer = Some(args.bytes()?),
                b"LADDR" => filter.local = Some(args.bytes()?),
                b"USER" => {
                    let name = args.bytes()?;
                    if call.shared().users.read().get(name).is_none() {
                        return Err(CommandError::new(
                            [b"ERR No such user '", name, b"'"].concat(),
                        ));
                    }
                    filter.user = Some(name);
                }
                b"SKIPME" if args.eat("yes") => filter.spares_caller = true,
                b"SKIPME" if args.eat("no") => filter.spares_caller = false,
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(filter)
    }

    fn selects(&self, client: &Client, caller: u64, now: i64) -> bool {
        let is = |wanted: Option<&[u8]>, address: &net::Address| {
            wanted.is_none_or(|wanted| wanted == address.to_string().as_bytes())
        };
        !(self.spares_caller && client.id == caller)
            && self.id.is_none_or(|id| id == client.id)
            && self.kind.is_none_or(|kind| kind == Type::of(client))
            && is(self.peer, &client.peer)
            && is(self.local, &client.local)
            && self.user.is_none_or(|name| name == client.profile.lock().user.name())
            && (now / 1000 - client.connected_at / 1000).max(0) >= self.min_age_seconds
    }
}

pub fn kill(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let filter = match args.rest() {
        [address] => Filter { peer: Some(address), ..Filter::default() },
        _ => Filter::parse(call, args)?,
    };
    let (caller, now) = (call.conn.client.id, call.db().now());
    let mut killed = 0;
    for client in
        call.shared().clients.all().iter().filter(|client| filter.selects(client, caller, now))
    {
        if client.id == caller {
            call.conn.state = State::Closing;
        }
        killed += usize::from(client.id == caller || call.shared().kill(client));
    }
    match (args.len(), killed) {
        (1, 0) => Err(CommandError::fixed("ERR No such client")),
        (1, _) => Ok(reply.ok()),
        _ => Ok(reply.count(killed)),
    }
}

pub fn unblock(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 2 {
        return Err(CommandError::subcommand_syntax(args.all()));
    }
    let id = args.bytes()?;
    let error = match args.keyword().as_deref() {
        None | Some(b"TIMEOUT") => None,
        Some(b"ERROR") => Some(b"UNBLOCKED client unblocked via CLIENT UNBLOCK".as_slice()),
        Some(_) => {
            return Err(CommandError::fixed(
                "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR",
            ));
        }
    };
    let client =
        call.shared().clients.get(parse_i64(id).ok_or(CommandError::NOT_AN_INTEGER)? as u64);
    Ok(reply.flag(client.is_some_and(|client| call.shared().unblock(&client, error))))
}
