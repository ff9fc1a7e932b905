//! `larder sentinel`, as real processes.

mod commands;
mod failover;

use testkit::failover::Program;

fn larder() -> Program {
    Program::Larder(env!("CARGO_BIN_EXE_larder").into())
}
