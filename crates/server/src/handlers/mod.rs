//! The commands that concern the server or the connection, a module for each family.

pub mod acl;
pub mod auth;
pub mod client;
mod command;
mod command_log;
pub mod config;
pub mod connection;
pub mod databases;
mod debug;
mod latency;
mod lolwut;
mod memory;
pub mod shutdown;
pub mod transactions;

use crate::dispatch::Binding;

const FAMILIES: &[&[Binding]] = &[
    // One line for each family.
    acl::HANDLERS,
    auth::HANDLERS,
    command::HANDLERS,
    client::HANDLERS,
    connection::HANDLERS,
    crate::cache::HANDLERS,
    crate::cluster::HANDLERS,
    crate::cluster::REPORTS,
    crate::durability::HANDLERS,
    crate::hotkeys::HANDLERS,
    crate::migrate::HANDLERS,
    crate::monitor::HANDLERS,
    crate::persistence::HANDLERS,
    crate::pause::HANDLERS,
    crate::pubsub::HANDLERS,
    crate::replication::HANDLERS,
    crate::scripts::HANDLERS,
    crate::slots::HANDLERS,
    crate::slots::MOVE_HANDLERS,
    crate::tracking::HANDLERS,
    crate::info::HANDLERS,
    command_log::HANDLERS,
    config::HANDLERS,
    databases::HANDLERS,
    debug::HANDLERS,
    latency::HANDLERS,
    lolwut::HANDLERS,
    memory::HANDLERS,
    shutdown::HANDLERS,
    transactions::HANDLERS,
];

pub fn bindings() -> impl Iterator<Item = &'static Binding> {
    FAMILIES.iter().copied().flatten()
}
