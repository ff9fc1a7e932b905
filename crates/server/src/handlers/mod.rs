//! The commands that concern the server or the connection, a module for each family.

mod acl;
pub mod auth;
mod command;
mod client;
pub mod connection;
mod databases;
pub mod transactions;

use crate::dispatch::Binding;

const FAMILIES: &[&[Binding]] = &[
    // One line for each family.
    acl::HANDLERS,
    auth::HANDLERS,
    command::HANDLERS,
    client::HANDLERS,
    connection::HANDLERS,
    crate::monitor::HANDLERS,
    crate::pause::HANDLERS,
    crate::pubsub::HANDLERS,
    crate::tracking::HANDLERS,
    databases::HANDLERS,
    transactions::HANDLERS,
];

pub fn bindings() -> impl Iterator<Item = &'static Binding> {
    FAMILIES.iter().copied().flatten()
}
