//! The options of a sentinel and of its groups, as both sentinel.conf and commands spell them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use topology::sentinel::{Options, Settings, Timings, is_plain_word};

type Word = Vec<u8>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// The name, or the number of values.
    Name,
    Value,
    /// The script does not exist, or cannot be run.
    Script,
}

pub fn word(value: impl ToString) -> Word {
    value.to_string().into()
}

pub fn lower(word: &[u8]) -> String {
    String::from_utf8_lossy(word).to_ascii_lowercase()
}

pub fn number<T: TryFrom<i64>>(text: &[u8], least: i64) -> Result<T, Invalid> {
    let number = resp::parse_i64(text).filter(|number| *number >= least);
    number.and_then(|number| number.try_into().ok()).ok_or(Invalid::Value)
}

pub fn millis(text: &[u8], least: i64) -> Result<Duration, Invalid> {
    number(text, least).map(Duration::from_millis)
}

pub fn yes_or_no(text: &[u8]) -> Result<bool, Invalid> {
    match lower(text).as_str() {
        "yes" => Ok(true),
        "no" => Ok(false),
        _ => Err(Invalid::Value),
    }
}

pub fn spell(flag: bool) -> Word {
    word(if flag { "yes" } else { "no" })
}

pub fn plain_word(text: &[u8]) -> Result<String, Invalid> {
    str::from_utf8(text)
        .ok()
        .filter(|text| is_plain_word(text))
        .map(String::from)
        .ok_or(Invalid::Value)
}

/// The name of a group, or the error reply.
pub fn group_name(name: &[u8]) -> Result<&str, &'static str> {
    match str::from_utf8(name) {
        _ if name.iter().any(u8::is_ascii_control) => {
            Err("Master name must not contain control characters")
        }
        // A comma would break up the hello, and the sentinels would never find each other.
        Ok(name) if !name.contains(',') => Ok(name),
        _ => Err("Master name must be UTF-8 text without commas"),
    }
}

fn unless_empty(value: &[u8]) -> Option<Word> {
    (!value.is_empty()).then(|| value.to_vec())
}

fn script(path: &[u8]) -> Result<Option<String>, Invalid> {
    let path = str::from_utf8(path).map_err(|_| Invalid::Script)?;
    let is_runnable = |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    match path {
        "" => Ok(None),
        _ if fs::metadata(path).is_ok_and(is_runnable) => Ok(Some(path.into())),
        _ => Err(Invalid::Script),
    }
}

/// `name` is in lower case.
pub fn set_option(options: &mut Options, name: &str, values: &[&[u8]]) -> Result<(), Invalid> {
    match (name, values) {
        ("down-after-milliseconds", [value]) => options.down_after = millis(value, 1)?,
        ("failover-timeout", [value]) => options.failover_timeout = millis(value, 1)?,
        ("parallel-syncs", [value]) => options.parallel_syncs = number(value, 1)?,
        ("quorum", [value]) => options.quorum = number(value, 1)?,
        ("master-reboot-down-after-period" | "primary-reboot-down-after-period", [value]) => {
            options.reboot_down_after = millis(value, 0)?;
        }
        ("auth-user", [value]) => options.login.user = unless_empty(value),
        ("auth-pass", [value]) => options.login.password = unless_empty(value),
        ("notification-script", [path]) => options.notification_script = script(path)?,
        ("client-reconfig-script", [path]) => options.client_reconfig_script = script(path)?,
        ("rename-command", [old, new]) => {
            let (old, new) = (plain_word(old)?.to_ascii_uppercase(), plain_word(new)?);
            match old.eq_ignore_ascii_case(&new) {
                true => options.renamed_commands.remove(&old),
                false => options.renamed_commands.insert(old, new),
            };
        }
        _ => return Err(Invalid::Name),
    }
    Ok(())
}

/// What [`set_option`] needs to give these options, but for the quorum.
pub fn option_lines(options: &Options) -> Vec<(&'static str, Vec<Word>)> {
    let single = [
        ("down-after-milliseconds", Some(word(options.down_after.as_millis()))),
        ("failover-timeout", Some(word(options.failover_timeout.as_millis()))),
        ("parallel-syncs", Some(word(options.parallel_syncs))),
        (
            "master-reboot-down-after-period",
            Some(options.reboot_down_after.as_millis()).filter(|period| *period > 0).map(word),
        ),
        ("auth-user", options.login.user.clone()),
        ("auth-pass", options.login.password.clone()),
        ("notification-script", options.notification_script.as_ref().map(word)),
        ("client-reconfig-script", options.client_reconfig_script.as_ref().map(word)),
    ];
    let renamed = options.renamed_commands.iter();
    let renamed = renamed.map(|(old, new)| ("rename-command", vec![word(old), word(new)]));
    single
        .into_iter()
        .filter_map(|(name, value)| Some((name, vec![value?])))
        .chain(renamed)
        .collect()
}

/// `name` is in lower case.
pub fn set_setting(settings: &mut Settings, name: &str, value: &[u8]) -> Result<(), Invalid> {
    match name {
        "resolve-hostnames" => settings.resolve_hostnames = yes_or_no(value)?,
        "announce-hostnames" => settings.announce_hostnames = yes_or_no(value)?,
        "announce-ip" => {
            settings.announce_ip = unless_empty(value).map(|ip| plain_word(&ip)).transpose()?
        }
        "announce-port" => {
            settings.announce_port = Some(number(value, 0)?).filter(|port| *port != 0)
        }
        "sentinel-user" => settings.login.user = unless_empty(value),
        "sentinel-pass" => settings.login.password = unless_empty(value),
        _ => return Err(Invalid::Name),
    }
    Ok(())
}

pub fn setting_values(settings: &Settings) -> [(&'static str, Word); 6] {
    [
        ("resolve-hostnames", spell(settings.resolve_hostnames)),
        ("announce-hostnames", spell(settings.announce_hostnames)),
        ("announce-ip", word(settings.announce_ip.as_deref().unwrap_or_default())),
        ("announce-port", word(settings.announce_port.unwrap_or(0))),
        ("sentinel-user", settings.login.user.clone().unwrap_or_default()),
        ("sentinel-pass", settings.login.password.clone().unwrap_or_default()),
    ]
}

/// By the names that SENTINEL DEBUG gives them.
pub fn periods(timings: &mut Timings) -> [(&'static str, &mut Duration); 13] {
    [
        ("INFO-PERIOD", &mut timings.info_period),
        ("PING-PERIOD", &mut timings.ping_period),
        ("ASK-PERIOD", &mut timings.ask_period),
        ("PUBLISH-PERIOD", &mut timings.publish_period),
        ("DEFAULT-DOWN-AFTER", &mut timings.default_down_after),
        ("DEFAULT-FAILOVER-TIMEOUT", &mut timings.default_failover_timeout),
        ("TILT-TRIGGER", &mut timings.tilt_trigger),
        ("TILT-PERIOD", &mut timings.tilt_period),
        ("SLAVE-RECONF-TIMEOUT", &mut timings.replica_reconf_timeout),
        ("MIN-LINK-RECONNECT-PERIOD", &mut timings.min_link_reconnect_period),
        ("ELECTION-TIMEOUT", &mut timings.election_timeout),
        ("SCRIPT-MAX-RUNTIME", &mut timings.script_max_runtime),
        ("SCRIPT-RETRY-DELAY", &mut timings.script_retry_delay),
    ]
}
