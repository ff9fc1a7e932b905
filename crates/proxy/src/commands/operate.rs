//! PROXY, the operator's command.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures_channel::oneshot;
use resp::{Replied, Reply};

use super::{Args, Call, Outcome, Refusal, SYNTAX, integer, is, lower};
use crate::control::{Fields, Order, Receipt};
use crate::routing::{MoveRequest, Site};
use crate::shared::Mail;

const DEFAULT_HOT_KEYS: i64 = 10;

const HELP: &[&str] = &[
    "PROXY <subcommand> [<arg> ...]. Subcommands are:",
    "BACKENDS",
    "    Describes every server behind the proxy.",
    "ROUTES",
    "    Gives the routing table.",
    "WHERE <key>",
    "    Gives the back end and the server that a key is routed to.",
    "HOTKEYS [<count>]",
    "    Gives the busiest keys, each with its requests a second.",
    "RELOAD",
    "    Reads the configuration file again.",
    "MOVE START TO <backend> [FROM <backend>] [PREFIX <prefix>] [SLOTS <ranges>] [RATE <keys>]",
    "    Starts to move keys to another back end.",
    "MOVE STATUS|PAUSE|RESUME|UNDO",
    "    Reports on the latest move, stops or continues its copying, or turns it round.",
    "MOVE FORGET-ABSENT",
    "    Lets moves go ahead without the proxies that have lost etcd, which must have stopped.",
];

impl Call {
    pub(super) async fn operate(&self, args: Args<'_>, reply: &mut Reply) -> Outcome {
        let subcommand = lower(args.get(1).copied().unwrap_or(b"help"));
        let rest = args.get(2..).unwrap_or_default();
        // PROXY is in no server's table, so a command of like power stands in for it in ACL rules.
        let stand_in: Args = match subcommand.as_str() {
            "reload" | "move" => &[b"CONFIG", b"REWRITE"],
            "hotkeys" => &[b"SLOWLOG", b"GET"],
            _ => &[b"INFO"],
        };
        self.admit(stand_in).map_err(|refusal| self.spoil_transaction(args, refusal))?;
        if self.client().session.transaction.is_some() {
            return Err(
                self.spoil_transaction(args, "ERR Command not allowed inside a transaction".into())
            );
        }
        let order = match (subcommand.as_str(), rest) {
            ("reload", []) => Order::Reload,
            ("move", [verb, options @ ..]) if is(verb, "start") => {
                Order::Move(parse_move(options)?)
            }
            ("move", [verb]) if is(verb, "status") => Order::Status,
            ("move", [verb]) if is(verb, "pause") => Order::Pause,
            ("move", [verb]) if is(verb, "resume") => Order::Resume,
            ("move", [verb]) if is(verb, "undo") => Order::Undo,
            ("move", [verb]) if is(verb, "forget-absent") => Order::ForgetAbsent,
            _ => return report(&self.view(), &subcommand, rest, reply),
        };
        let ((sender, receiver), mailbox) =
            (oneshot::channel(), self.worker.core().mailbox.clone());
        self.worker.shared.control.post(Mail::Order(order, Receipt { sender, mailbox }));
        let fields = receiver.await.or(Err("ERR the proxy is stopping"))??;
        Ok(if fields.is_empty() { reply.ok() } else { write_fields(&fields, reply) })
    }
}

fn report(site: &Site, subcommand: &str, args: Args, reply: &mut Reply) -> Outcome {
    let rows: Vec<Fields> = match (subcommand, args) {
        ("help", []) => {
            return Ok(HELP.iter().fold(reply.array(HELP.len()), |_, it| reply.simple(it)));
        }
        ("where", [key]) => {
            let backend = &site.backends[site.owner(key).backend()];
            let server =
                backend.primary(key).map_or(String::new(), |node| node.address.to_string());
            return Ok(reply.bulks([backend.name(), &server]));
        }
        ("hotkeys", [] | [_]) => {
            let count = args.first().map_or(Ok(DEFAULT_HOT_KEYS), |count| integer(count))?;
            let top = site.accounts.hot_keys.lock().top(count.max(0) as usize, Instant::now());
            return Ok(top.iter().fold(reply.map(top.len()), |_, (key, rate)| {
                reply.bulk(key);
                reply.integer(rate.cast_signed())
            }));
        }
        ("routes", []) => Vec::from_iter(site.table.routes.iter().map(|route| {
            let (prefix, backend) = (route.prefix.clone(), route.backend.clone());
            vec![("prefix", prefix), ("slots", route.slots.to_string()), ("backend", backend)]
        })),
        ("backends", []) => Vec::from_iter(site.servers().map(|(backend, node)| {
            vec![
                ("backend", backend.name().into()),
                ("address", node.address.to_string()),
                ("role", backend.role_of(node).into()),
                ("state", if node.is_up() { "up" } else { "down" }.into()),
                ("reason", node.outage().map_or(String::new(), |outage| outage.reason)),
                ("requests", node.counts.requests.load(Relaxed).to_string()),
                ("failures", node.counts.failures.load(Relaxed).to_string()),
                ("timeouts", node.counts.timeouts.load(Relaxed).to_string()),
                ("ping_usec", node.counts.ping_micros.load(Relaxed).to_string()),
            ]
        })),
        _ => {
            let problem = "unknown subcommand or wrong number of arguments";
            return Err(format!("ERR {problem} for '{subcommand}'. Try PROXY HELP.").into());
        }
    };
    Ok(rows.iter().fold(reply.array(rows.len()), |_, row| write_fields(row, reply)))
}

fn write_fields(fields: &Fields, reply: &mut Reply) -> Replied {
    fields.iter().fold(reply.map(fields.len()), |_, (name, value)| {
        reply.bulk(name);
        reply.bulk(value)
    })
}

fn parse_move(options: Args) -> Result<MoveRequest, Refusal> {
    let mut request = MoveRequest::default();
    for pair in options.chunks(2) {
        let [option, value] = pair else { return Err(SYNTAX.into()) };
        let text =
            String::from_utf8(value.to_vec()).or(Err("ERR a move's options must be UTF-8"))?;
        match lower(option).as_str() {
            "to" => request.to = text,
            "from" => request.from = Some(text),
            "prefix" => request.prefix = text,
            "slots" => request.slots = text.try_into()?,
            "rate" => request.rate = text.parse().or(Err(super::NOT_AN_INTEGER))?,
            _ => return Err(SYNTAX.into()),
        }
    }
    if request.to.is_empty() { Err("ERR a move needs TO <backend>".into()) } else { Ok(request) }
}
