//! CONFIG.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fs, io};

use commands::{Args, CommandError, Outcome};
use config::{Config, SetError};
use resp::Reply;

use crate::dispatch::{Binding, Call, Locking, bind};
use crate::shared::Shared;
use crate::{listen, process, security};

pub const HANDLERS: &[Binding] = &[
    bind("config|get", get),
    bind("config|resetstat", resetstat),
    bind("config|rewrite", rewrite),
    bind("config|set", set).locking(Locking::Roam),
];

fn get(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let found = call.shared().live_config().get(args.rest());
    let replied = reply.map(found.len());
    for (name, value) in found {
        reply.bulk(name);
        reply.bulk(value);
    }
    Ok(replied)
}

fn set(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let (pairs, []) = args.rest().as_chunks() else { return Err(CommandError::SYNTAX) };
    let is_local = call.conn.client.peer.is_local();
    let outcome = call.shared().reconfigure(pairs, is_local);
    outcome.map_err(|error| CommandError::new(error.to_string()))?;
    call.db().refresh_config();
    call.worker.shared.reconfigure_replication(&mut call.worker.db);
    call.worker.shared.reconfigure_cluster(&mut call.worker.db);
    Ok(reply.ok())
}

impl Shared {
    /// Sets all the pairs of name and value, or none.
    fn reconfigure(&self, pairs: &[[&[u8]; 2]], is_local: bool) -> Result<(), SetError> {
        let _one_at_a_time = self.configuring.lock();
        let old = self.keyspace.config();
        let allow_protected = old.enable_protected_configs.allows(is_local);
        let mut new = old.with(pairs.iter().map(|[name, value]| (name, value)), allow_protected)?;
        let names = Vec::from_iter(pairs.iter().map(|[name, _]| *name));

        // What can fail comes first, and last of that the one step that would need undoing.
        if new.dir != old.dir {
            // The trailing dot makes a path that is not a directory fail.
            new.dir = fs::canonicalize(old.dir.join(&new.dir).join("."))
                .map_err(|error| SetError::refused("dir", without_code(&error)))?;
        }
        if new.maxclients > old.maxclients
            && let possible = process::fit_open_files(&new)
            && possible < new.maxclients
        {
            let reason = format!(
                "The operating system is not able to handle the specified number of clients, try with {possible}"
            );
            return Err(SetError::refused("maxclients", reason));
        }
        listen::reconfigure(self, &new, &names)
            .map_err(|refusal| SetError::refused(refusal.option, refusal.reason))?;

        let new = Arc::new(new);
        self.keyspace.set_config(new.clone());
        if new.bind != old.bind {
            self.rebind_http(&new);
        }
        self.observer.reconfigure(&new, &self.ticker);
        process::log::reconfigure(&new);
        self.reconfigure_users(&old, &new);
        self.reconfigure_persistence(&old, &new);
        self.review_slot_stats();
        if new.maxmemory != old.maxmemory
            && (1..self.keyspace.counted_bytes() as u64).contains(&new.maxmemory)
        {
            tracing::warn!(
                "The new maxmemory is below the memory in use: keys will be evicted, or writes refused"
            );
        }
        Ok(())
    }

    /// The `user` lines that give today's users. One who has not changed keeps the line as written.
    fn user_lines_for(&self, config: &Config) -> Vec<Vec<Vec<u8>>> {
        let mut current =
            BTreeMap::from_iter(self.user_lines().into_iter().map(|line| (line[0].clone(), line)));
        let configured =
            config.aclfile.is_none().then(|| security::load_users(config).ok()).flatten();
        let is_as_configured = |line: &Vec<Vec<u8>>| {
            configured
                .as_ref()
                .and_then(|users| users.get(&line[0]))
                .is_some_and(|user| user.words() == *line)
        };
        let mut lines = Vec::new();
        for written in &config.users {
            if let Some(line) = current.remove(&written[0]) {
                lines.push(if is_as_configured(&line) { written.clone() } else { line });
            }
        }
        lines.extend(current.into_values().filter(|line| !is_as_configured(line)));
        lines
    }
}

/// The system's words for an error, without Rust's "(os error 2)".
pub fn without_code(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

fn rewrite(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let shared = call.shared();
    let _one_at_a_time = shared.configuring.lock();
    let mut config = shared.live_config();
    config.users = shared.user_lines_for(&config);
    config.rewrite().map_err(|error| CommandError::new(error.to_string()))?;
    tracing::info!("CONFIG REWRITE has updated the configuration file");
    Ok(reply.ok())
}

fn resetstat(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    call.shared().reset_stats();
    call.shared().slot_stats.reset_all();
    Ok(reply.ok())
}
