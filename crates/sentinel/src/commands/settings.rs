//! The SENTINEL subcommands that change options. One bad argument leaves all as they were.

use std::sync::Arc;

use commands::{Args, CommandError, Outcome};
use config::Config;
use resp::Reply;

use super::{Handlers, error};
use crate::clients::Client;
use crate::driver::{CRASH_POINTS, Driver};
use crate::options::{self, Invalid, lower};

pub const HANDLERS: Handlers = &[
    ("sentinel|config", config),
    ("sentinel|debug", debug),
    ("sentinel|set", set),
    ("sentinel|simulate-failure", simulate_failure),
];

const SCRIPTS_ARE_FIXED: CommandError = CommandError::fixed(
    "ERR Reconfiguration of scripts path is denied for security reasons. Check the \
     deny-scripts-reconfig configuration directive in your Sentinel configuration",
);

/// The error for an option of SET or DEBUG.
fn refusal(invalid: Invalid, subcommand: &str, option: &[u8], value: &[u8]) -> CommandError {
    let [option, value] = [option, value].map(String::from_utf8_lossy);
    error(match invalid {
        Invalid::Name => format!(
            "ERR Unknown option or number of arguments for SENTINEL {subcommand} '{option}'"
        ),
        Invalid::Value => {
            format!("ERR Invalid argument '{value}' for SENTINEL {subcommand} '{option}'")
        }
        Invalid::Script if option.eq_ignore_ascii_case("notification-script") => {
            "ERR Notification script seems non existing or non executable".into()
        }
        Invalid::Script => {
            "ERR Client reconfiguration script seems non existing or non executable".into()
        }
    })
}

fn set(driver: &mut Driver, _: &mut Client, mut args: Args, reply: &mut Reply) -> Outcome {
    let group = driver.group(args)?;
    let (group, mut options, mut changes) =
        (group.name().to_owned(), group.options().clone(), Vec::new());
    args.bytes()?;
    while let Some(option) = args.optional() {
        let name = lower(option);
        let values = args.take(if name == "rename-command" { 2 } else { 1 }).unwrap_or_default();
        let is_script = matches!(name.as_str(), "notification-script" | "client-reconfig-script");
        if is_script && !values.is_empty() && !driver.allows_script_changes {
            return Err(SCRIPTS_ARE_FIXED);
        }
        options::set_option(&mut options, &name, values).map_err(|why| {
            refusal(why, "SET", option, values.first().copied().unwrap_or_default())
        })?;
        let shown = if name == "auth-pass" { b"******".into() } else { values.join(&b' ') };
        changes.push(format!("{name} {}", String::from_utf8_lossy(&shown)));
    }
    driver.sentinel.set_options(&group, options, &changes).map_err(error)?;
    driver.saved().map(|()| reply.ok())
}

fn config(driver: &mut Driver, _: &mut Client, mut args: Args, reply: &mut Reply) -> Outcome {
    if args.eat("get") {
        return config_get(driver, args.rest(), reply);
    }
    if args.eat("set") && args.len() >= 2 {
        return config_set(driver, args, reply);
    }
    Err(CommandError::fixed(
        "ERR Only SENTINEL CONFIG GET <param> [<param> <param> ...] / SET <param> <value> [<param> \
         <value> ...] are supported.",
    ))
}

fn config_get(driver: &Driver, patterns: &[&[u8]], reply: &mut Reply) -> Outcome {
    let mut left = options::setting_values(driver.sentinel.settings()).to_vec();
    left.push(("loglevel", options::word(driver.config.loglevel.name())));
    let mut found = Vec::new();
    for pattern in patterns {
        found.extend(
            left.extract_if(.., |(name, _)| spec::glob::matches(pattern, name.as_bytes(), true)),
        );
    }
    let replied = reply.map(found.len());
    for (name, value) in found {
        reply.bulk(name);
        reply.bulk(value);
    }
    Ok(replied)
}

fn config_set(driver: &mut Driver, mut args: Args, reply: &mut Reply) -> Outcome {
    let (mut settings, mut config, mut seen) =
        (driver.sentinel.settings().clone(), driver.config.clone(), Vec::new());
    let known = options::setting_values(&settings).map(|(name, _)| name);
    while let Some(option) = args.optional() {
        let (name, option) = (lower(option), String::from_utf8_lossy(option));
        if name != "loglevel" && !known.contains(&name.as_str()) {
            return Err(error(format_args!(
                "ERR Invalid argument '{option}' to SENTINEL CONFIG SET"
            )));
        }
        if seen.contains(&name) {
            return Err(error(format_args!(
                "ERR Duplicate argument '{option}' to SENTINEL CONFIG SET"
            )));
        }
        let value = args
            .optional()
            .ok_or_else(|| error(format_args!("ERR Missing argument '{option}' value")))?;
        if name == "announce-ip" && value.iter().any(u8::is_ascii_control) {
            return Err(CommandError::fixed(
                "ERR 'announce-ip' must not contain control characters",
            ));
        }
        let outcome = match name.as_str() {
            "loglevel" => set_loglevel(&mut config, value),
            _ => options::set_setting(&mut settings, &name, value),
        };
        let value = String::from_utf8_lossy(value);
        outcome.map_err(|_| {
            error(format_args!("ERR Invalid value '{value}' to SENTINEL CONFIG SET '{option}'"))
        })?;
        seen.push(name);
    }
    server::role::log::reconfigure(&Arc::new(config.clone()));
    driver.config = config;
    driver.sentinel.set_settings(settings);
    driver.saved().map(|()| reply.ok())
}

fn set_loglevel(config: &mut Config, value: &[u8]) -> Result<(), Invalid> {
    *config = config.with([("loglevel", value)], false).map_err(|_| Invalid::Value)?;
    Ok(())
}

fn debug(driver: &mut Driver, _: &mut Client, mut args: Args, reply: &mut Reply) -> Outcome {
    let mut timings = driver.sentinel.timings().clone();
    let mut periods = options::periods(&mut timings);
    if args.is_empty() {
        return Ok(periods.iter().fold(reply.map(periods.len()), |_, (name, period)| {
            reply.bulk(name);
            reply.bulk(period.as_millis().to_string())
        }));
    }
    while let Some(option) = args.optional() {
        let period =
            periods.iter_mut().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(option));
        let (Some((_, period)), Some(value)) = (period, args.optional()) else {
            return Err(refusal(Invalid::Name, "DEBUG", option, b""));
        };
        **period = options::millis(value, 1).map_err(|why| refusal(why, "DEBUG", option, value))?;
    }
    driver.sentinel.set_timings(timings);
    Ok(reply.ok())
}

fn simulate_failure(driver: &mut Driver, _: &mut Client, args: Args, reply: &mut Reply) -> Outcome {
    let names = CRASH_POINTS.map(|(name, _)| name);
    driver.crash_points = 0;
    for word in args.rest().iter().map(|word| lower(word)) {
        match names.iter().position(|name| *name == word) {
            Some(bit) => driver.crash_points |= 1 << bit,
            None if word == "help" => return Ok(reply.bulks(names)),
            None => return Err(CommandError::fixed("ERR Unknown failure simulation specified")),
        }
    }
    Ok(reply.ok())
}
