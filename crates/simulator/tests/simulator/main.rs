mod cluster;
mod migration;
mod sentinel;
