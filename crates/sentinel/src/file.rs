//! The `sentinel …` lines of sentinel.conf, which are both configuration and saved state.

use std::net::IpAddr;

use config::{Config, LoadError, Place, SentinelLine};
use topology::Address;
use topology::sentinel::{GroupState, Settings, State, Timings};

use crate::options::{self, Invalid, lower, number, word};

pub struct File {
    pub state: State,
    /// Whether SENTINEL SET may name scripts, which lets any client run any program.
    pub allows_script_changes: bool,
}

/// Lines may come in any order: the settings are read first, then `monitor`, then the rest.
pub fn read(config: &Config, lines: &[SentinelLine]) -> Result<File, LoadError> {
    let mut file = File { state: State::default(), allows_script_changes: false };
    let mut monitors = Vec::new();
    let mut others = Vec::new();
    for line in lines {
        let words = Vec::from_iter(line.words.iter().map(Vec::as_slice));
        let name = lower(words.first().copied().unwrap_or_default());
        let values = words.get(1..).unwrap_or_default().to_vec();
        match (name.as_str(), &values[..]) {
            ("monitor", _) => monitors.push((line, values)),
            (_, [value]) => file.set(&name, value).map_err(|why| refuse(line, explain(why)))?,
            _ => others.push((line, name, values)),
        }
    }

    // The main file's `monitor` lines follow failovers, so they win over those that cannot be rewritten.
    let is_rewritable = |line: &SentinelLine| matches!(&line.place, Place::Line { file, .. } if Some(file) == config.file.as_ref());
    monitors.sort_by_key(|(line, _)| !is_rewritable(line));
    for (line, values) in monitors {
        if !file.monitor(&values).map_err(|why| refuse(line, why))? && is_rewritable(line) {
            return Err(refuse(line, "another line monitors a primary by this name"));
        }
    }
    for (line, name, values) in others {
        file.describe_group(&name, &values).map_err(|why| refuse(line, why))?;
    }
    Ok(file)
}

/// The values are left out, since one may be a password.
fn refuse(line: &SentinelLine, why: &str) -> LoadError {
    let name = line.words.first().map_or(&[][..], Vec::as_slice).escape_ascii();
    LoadError { place: line.place.clone(), problem: format!("'sentinel {name}': {why}") }
}

fn explain(invalid: Invalid) -> &'static str {
    match invalid {
        Invalid::Name => "no such directive, or the wrong number of values",
        Invalid::Value => "a value is not valid",
        Invalid::Script => "the script does not exist or is not executable",
    }
}

fn address(settings: &Settings, host: &[u8], port: &[u8]) -> Result<Address, &'static str> {
    let host = options::plain_word(host).map_err(|_| "the host is not valid")?;
    if !settings.resolve_hostnames && host.parse::<IpAddr>().is_err() {
        return Err("a host name needs 'sentinel resolve-hostnames yes'");
    }
    Ok(Address::new(host, number(port, 0).map_err(|_| "the port is not valid")?))
}

impl File {
    fn set(&mut self, name: &str, value: &[u8]) -> Result<(), Invalid> {
        match name {
            "myid" if value.len() == 40 => self.state.id = options::plain_word(value)?,
            "myid" => return Err(Invalid::Value),
            "current-epoch" => self.state.current_epoch = number(value, 0)?,
            "deny-scripts-reconfig" => self.allows_script_changes = !options::yes_or_no(value)?,
            _ => options::set_setting(&mut self.state.settings, name, value)?,
        }
        Ok(())
    }

    /// Returns false, and changes nothing, if the name is taken.
    fn monitor(&mut self, values: &[&[u8]]) -> Result<bool, &'static str> {
        let [name, host, port, quorum] = values else { return Err(explain(Invalid::Name)) };
        let (name, primary) =
            (options::group_name(name)?, address(&self.state.settings, host, port)?);
        let quorum = number(quorum, 1).map_err(|_| "the quorum must be 1 or greater")?;
        let is_new = !self.state.groups.contains_key(name);
        self.state.groups.entry(name.into()).or_insert(GroupState::new(
            primary,
            quorum,
            &Timings::default(),
        ));
        Ok(is_new)
    }

    fn describe_group(&mut self, name: &str, values: &[&[u8]]) -> Result<(), &'static str> {
        let [group, values @ ..] = values else { return Err(explain(Invalid::Name)) };
        let State { groups, settings, .. } = &mut self.state;
        let group = groups.get_mut(options::group_name(group)?);
        let group = group.ok_or("no 'sentinel monitor' line has this name")?;
        match (name, values) {
            ("config-epoch", [epoch]) => group.config_epoch = number(epoch, 0).map_err(explain)?,
            ("leader-epoch", [epoch]) => group.leader_epoch = number(epoch, 0).map_err(explain)?,
            ("known-replica" | "known-slave", [host, port]) => {
                group.replicas.push(address(settings, host, port)?)
            }
            ("known-sentinel", [host, port, id]) => {
                let id = options::plain_word(id).map_err(explain)?;
                group.sentinels.push((address(settings, host, port)?, id));
            }
            // Very old files have no ID. Such a sentinel is found again by its hello.
            ("known-sentinel", [_, _]) => {}
            _ => options::set_option(&mut group.options, name, values).map_err(explain)?,
        }
        Ok(())
    }

    /// The words after `sentinel` on each line.
    pub fn lines(&self) -> Vec<Vec<Vec<u8>>> {
        let State { id, current_epoch, settings, groups } = &self.state;
        let mut lines = vec![vec![word("myid"), word(id)]];
        if self.allows_script_changes {
            lines.push(vec![word("deny-scripts-reconfig"), options::spell(false)]);
        }
        let defaults = options::setting_values(&Settings::default());
        let set =
            options::setting_values(settings).into_iter().filter(|pair| !defaults.contains(pair));
        lines.extend(set.map(|(name, value)| vec![word(name), value]));

        for (name, group) in groups {
            let place = |address: &Address| vec![word(&address.host), word(address.port)];
            let mut own = vec![(
                "monitor",
                [place(&group.primary), vec![word(group.options.quorum)]].concat(),
            )];
            own.extend(options::option_lines(&group.options));
            own.push(("config-epoch", vec![word(group.config_epoch)]));
            own.push(("leader-epoch", vec![word(group.leader_epoch)]));
            own.extend(group.replicas.iter().map(|replica| ("known-replica", place(replica))));
            let known =
                |(address, id): &(Address, String)| [place(address), vec![word(id)]].concat();
            own.extend(group.sentinels.iter().map(|sentinel| ("known-sentinel", known(sentinel))));
            lines.extend(
                own.into_iter()
                    .map(|(what, values)| [vec![word(what), word(name)], values].concat()),
            );
        }
        lines.push(vec![word("current-epoch"), word(current_epoch)]);
        lines
    }
}
