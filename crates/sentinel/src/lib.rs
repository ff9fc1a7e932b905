//! `larder sentinel`: one thread and one event loop around [`topology::sentinel::Sentinel`].
//!
//! Only name lookups and dials, which block, and the HTTP port have threads of their own.

mod clients;
mod commands;
mod driver;
mod file;
pub mod fuzzing;
mod http;
mod links;
mod options;
mod saving;
mod scripts;

use std::ffi::OsString;
use std::process;

use config::{Config, LoadError};
use server::role::{Process, log};

use crate::driver::Driver;

/// Runs a sentinel until it is told to stop, and then ends the process. Returns only if the
/// configuration is wrong. Must be called before any other thread starts.
pub fn run(args: &[OsString]) -> LoadError {
    let loaded = Config::load_sentinel(args)
        .and_then(|(config, lines)| Ok((file::read(&config, &lines)?, config)));
    let (file, config) = match loaded {
        Ok(loaded) => loaded,
        Err(error) => return error,
    };
    log::set_role(log::Role::Sentinel);
    let (mut process, mut driver) = Process::launch(config, |config| Driver::start(config, file));
    tracing::info!("Sentinel ID is {}", driver.sentinel.id());
    process.announce_ready(&driver.config, &driver.listeners, "as a sentinel");
    let outcome = driver.run();
    if let Err(error) = &outcome {
        tracing::warn!("The event loop has failed: {error}");
    }
    process.announce_stopping();
    process.clean_up(&driver.config);
    process::exit(outcome.is_err().into())
}
