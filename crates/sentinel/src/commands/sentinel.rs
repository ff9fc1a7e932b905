//! The SENTINEL subcommands that ask about groups, and those that act on them.

use std::net::IpAddr;

use commands::{Args, CommandError, Outcome};
use resp::{Replied, Reply};
use topology::Address;
use topology::sentinel::{Fields, GroupState, GroupView, Refusal};

use super::{Handlers, error};
use crate::clients::Client;
use crate::driver::Driver;
use crate::{links, options};

pub const HANDLERS: Handlers = &[
    ("sentinel|is-master-down-by-addr", is_down),
    ("sentinel|get-master-addr-by-name", primary_address),
    ("sentinel|ckquorum", check_quorum),
    ("sentinel|failover", failover),
    ("sentinel|flushconfig", |driver, _, _, reply| driver.saved().map(|()| reply.ok())),
    ("sentinel|info-cache", info_cache),
    ("sentinel|master", |driver, _, args, reply| {
        Ok(write_one(&driver.group(args)?.primary(), reply))
    }),
    ("sentinel|masters", |driver, _, _, reply| {
        Ok(write_all(driver.sentinel.groups().map(GroupView::primary).collect(), reply))
    }),
    ("sentinel|monitor", monitor),
    ("sentinel|myid", |driver, _, _, reply| Ok(reply.bulk(driver.sentinel.id()))),
    ("sentinel|pending-scripts", |driver, _, _, reply| Ok(driver.scripts.write(reply))),
    ("sentinel|remove", remove),
    ("sentinel|replicas", |driver, _, args, reply| {
        Ok(write_all(driver.group(args)?.replicas(), reply))
    }),
    ("sentinel|reset", reset),
    ("sentinel|sentinels", |driver, _, args, reply| {
        Ok(write_all(driver.group(args)?.sentinels(), reply))
    }),
    ("sentinel|slaves", |driver, _, args, reply| {
        Ok(write_all(driver.group(args)?.replicas(), reply))
    }),
];

impl Driver {
    /// The group that the next argument names.
    pub(super) fn group(&self, mut args: Args) -> Result<GroupView<'_>, CommandError> {
        let name = str::from_utf8(args.bytes()?).map_err(|_| Refusal::NoSuchGroup);
        name.and_then(|name| self.sentinel.group(name)).map_err(error)
    }

    pub(super) fn saved(&mut self) -> Result<(), CommandError> {
        self.save()
            .map_err(|_| CommandError::fixed("ERR Failed to save config file. Check server logs."))
    }
}

fn write_one(fields: &Fields, reply: &mut Reply) -> Replied {
    let replied = reply.map(fields.len());
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
    replied
}

fn write_all(all: Vec<Fields>, reply: &mut Reply) -> Replied {
    all.iter().fold(reply.array(all.len()), |_, fields| write_one(fields, reply))
}

fn primary_address(driver: &mut Driver, _: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    Ok(match driver.group(args).map(GroupView::primary_address) {
        Ok(Address { host, port }) => reply.bulks([host, port.to_string()]),
        Err(_) => reply.null_array(),
    })
}

fn is_down(driver: &mut Driver, _: &mut Client, mut args: Args, reply: &mut Reply) -> Outcome {
    let (host, port, epoch) =
        (String::from_utf8_lossy(args.bytes()?), args.parse::<i64>()?, args.parse::<i64>()?);
    let candidate = Some(args.bytes()?).filter(|id| *id != b"*").map(String::from_utf8_lossy);
    let primary = u16::try_from(port).ok().map(|port| Address::new(host, port));
    if let (Some(primary), Some(candidate), Ok(epoch)) = (&primary, &candidate, epoch.try_into()) {
        driver.sentinel.handle_candidacy(primary, candidate, epoch);
        if driver.sentinel.unsaved().is_some() {
            // If this fails, the verdict leaves the vote out.
            _ = driver.save();
        }
    }
    let verdict = primary.map(|primary| driver.sentinel.verdict(&primary)).unwrap_or_default();
    let (leader, epoch) = verdict.vote.filter(|_| candidate.is_some()).unwrap_or(("*".into(), 0));
    reply.array(3);
    reply.flag(verdict.is_down);
    reply.bulk(leader);
    Ok(reply.integer(epoch.cast_signed()))
}

fn check_quorum(driver: &mut Driver, _: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let group = driver.group(args)?;
    let usable = group.usable_sentinels();
    let needs = [
        (group.options().quorum, "the specified quorum for this master"),
        (group.majority(), "the majority and authorize a failover"),
    ];
    let unmet = needs.into_iter().filter(|(needed, _)| usable < *needed);
    match Vec::from_iter(
        unmet.map(|(_, what)| format!("Not enough available Sentinels to reach {what}")),
    ) {
        none if none.is_empty() => Ok(reply.simple(format!(
            "OK {usable} usable Sentinels. Quorum and failover authorization can be reached"
        ))),
        lacks => {
            Err(error(format_args!("NOQUORUM {usable} usable Sentinels. {}", lacks.join(". "))))
        }
    }
}

fn info_cache(driver: &mut Driver, _: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let is_named = |group: &GroupView| args.rest().contains(&group.name().as_bytes());
    let groups = Vec::from_iter(driver.sentinel.groups().filter(is_named));
    let replied = reply.array(groups.len() * 2);
    for group in groups {
        let nodes = group.cached_info();
        reply.bulk(group.name());
        reply.array(nodes.len());
        for info in nodes {
            reply.array(2);
            reply.count(info.map_or(0, |(age, _)| age.as_millis() as usize));
            reply.bulk_or_null(info.map(|(_, text)| text));
        }
    }
    Ok(replied)
}

fn failover(driver: &mut Driver, _: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let name = driver.group(args)?.name().to_owned();
    driver.sentinel.force_failover(&name).map_err(error)?;
    tracing::info!("A client has asked for a failover of '{name}'");
    Ok(reply.ok())
}

fn monitor(driver: &mut Driver, _: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let [name, host, port, quorum] = *args.rest() else { return Err(CommandError::SYNTAX) };
    let quorum = resp::parse_i64(quorum).ok_or(CommandError::fixed("ERR Invalid quorum"))?;
    let port = resp::parse_i64(port).ok_or(CommandError::fixed("ERR Invalid port"))?;
    let quorum = usize::try_from(quorum).ok().filter(|quorum| *quorum > 0);
    let quorum = quorum.ok_or(CommandError::fixed("ERR Quorum must be 1 or greater."))?;
    let name = options::group_name(name).map_err(|why| error(format_args!("ERR {why}")))?;
    let host = options::plain_word(host).ok().filter(|host| is_usable_host(driver, host));
    let host = host.ok_or(CommandError::fixed("ERR Invalid IP address or hostname specified"))?;
    let port = u16::try_from(port).map_err(|_| CommandError::fixed("ERR Invalid port number."))?;
    let state = GroupState::new(Address::new(host, port), quorum, driver.sentinel.timings());
    driver.sentinel.monitor(name, state).map_err(error)?;
    driver.saved().map(|()| reply.ok())
}

/// A name is looked up on the spot, so that the operator hears of a mistake.
fn is_usable_host(driver: &mut Driver, host: &str) -> bool {
    if host.parse::<IpAddr>().is_ok() {
        return true;
    }
    let ip = driver.sentinel.settings().resolve_hostnames.then(|| links::look_up(host)).flatten();
    ip.inspect(|ip| driver.sentinel.handle_resolved(host, Some(*ip))).is_some()
}

fn remove(driver: &mut Driver, _: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let name = driver.group(args)?.name().to_owned();
    driver.sentinel.remove(&name).map_err(error)?;
    driver.saved().map(|()| reply.ok())
}

fn reset(driver: &mut Driver, _: &mut Client, mut args: Args, reply: &mut Reply) -> Outcome {
    let pattern = args.bytes()?;
    let mut names = Vec::from_iter(driver.sentinel.groups().map(|group| group.name().to_owned()));
    names.retain(|name| spec::glob::matches(pattern, name.as_bytes(), false));
    names.iter().try_for_each(|name| driver.sentinel.reset(name)).map_err(error)?;
    Ok(reply.count(names.len()))
}
