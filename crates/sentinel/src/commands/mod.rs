//! Finds, admits and runs a client's command.

mod connection;
mod info;
mod pubsub;
mod sentinel;
mod settings;
mod users;

use commands::{Args, CommandError, Outcome};
use resp::Reply;
use spec::{CommandId, Flags, ResolveError};

pub use self::info::info_text;
pub use self::users::unix_millis;
use crate::clients::Client;
use crate::driver::Driver;

/// While a command runs, its client is not among the driver's.
type Handler = fn(&mut Driver, &mut Client, Args, &mut Reply) -> Outcome;
type Handlers = &'static [(&'static str, Handler)];

const FAMILIES: [Handlers; 6] = [
    sentinel::HANDLERS,
    connection::HANDLERS,
    info::HANDLERS,
    pubsub::HANDLERS,
    settings::HANDLERS,
    users::HANDLERS,
];

fn handler(id: CommandId) -> Option<Handler> {
    let mut all = FAMILIES.into_iter().flatten();
    all.find(|(name, _)| *name == id.command().name).map(|(_, handler)| *handler)
}

/// Whether a sentinel has the command. A container, and its HELP, come with any subcommand.
fn exists(id: CommandId) -> bool {
    match id.parent() {
        Some(container) if id.own_name() == "help" => exists(container),
        _ => id.subcommands().chain([id]).any(|id| handler(id).is_some()),
    }
}

fn error(message: impl ToString) -> CommandError {
    CommandError::new(message.to_string())
}

impl Driver {
    pub fn execute(&mut self, client: &mut Client, request: &[&[u8]], reply: &mut Reply) {
        if request.is_empty() {
            return;
        }
        if identity::is_http(request[0]) {
            tracing::warn!("Closing client addr={}: it speaks HTTP", client.peer);
            client.is_closing = true;
        } else if let Err(CommandError::Refused(message)) =
            self.admit_and_run(client, request, reply)
        {
            self.totals.errors += 1;
            reply.error_bytes(&message);
        }
    }

    fn admit_and_run(
        &mut self,
        client: &mut Client,
        request: &[&[u8]],
        reply: &mut Reply,
    ) -> Outcome {
        let id =
            self.resolve_command(request).map_err(|error| CommandError::new(error.as_bytes()))?;
        let command = id.command();
        client.last_command = command.name;
        if !command.accepts(request.len()) {
            return Err(CommandError::arity(command.name));
        }
        if !client.is_logged_in && !command.flags.contains(Flags::NO_AUTH) {
            return Err(CommandError::fixed("NOAUTH Authentication required."));
        }
        if let Err(denial) = client.user.check(id, request) {
            self.log_refusal(client, denial.reason, denial.object(request), client.user.name());
            return Err(CommandError::new(denial.error(&client.user)));
        }
        let suits_subscribers =
            command.name.ends_with("subscribe") || matches!(command.name, "ping" | "quit");
        if client.subscriptions() > 0 && !reply.is_resp3() && !suits_subscribers {
            return Err(CommandError::new(identity::only_listening(command.name)));
        }
        self.totals.commands += 1;
        match handler(id) {
            Some(run) => {
                run(self, client, Args::new(request, 1 + usize::from(id.parent().is_some())), reply)
            }
            None => Ok(spec::help(id, exists, reply)),
        }
    }

    fn resolve_command(&self, request: &[&[u8]]) -> Result<CommandId, ResolveError> {
        let is = |name: &String| name.as_bytes().eq_ignore_ascii_case(request[0]);
        let renames = &self.config.rename_command;
        let name = match renames.iter().find(|(_, new)| !new.is_empty() && is(new)) {
            Some((old, _)) => old.as_bytes(),
            None if renames.iter().any(|(old, _)| is(old)) => b"",
            None => request[0],
        };
        let top = spec::resolve(&[name]).ok().filter(|top| exists(*top));
        let top = top.ok_or_else(|| ResolveError::unknown_command(request))?;
        let Some(second) = request.get(1) else { return Ok(top) };
        let id = spec::resolve(&[name, second]).ok().filter(|id| exists(*id));
        id.ok_or_else(|| ResolveError::unknown_subcommand(top, second))
    }
}
