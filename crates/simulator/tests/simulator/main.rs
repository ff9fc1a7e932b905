mod cluster;
mod migration;
mod sentinel;
mod tokens;
