//! The commands that concern the server or the connection, a module for each family.

mod connection;
mod databases;
pub mod transactions;

use crate::dispatch::Binding;

const FAMILIES: &[&[Binding]] = &[
    // One line for each family.
    connection::HANDLERS,
    databases::HANDLERS,
    transactions::HANDLERS,
];

pub fn bindings() -> impl Iterator<Item = &'static Binding> {
    FAMILIES.iter().copied().flatten()
}
