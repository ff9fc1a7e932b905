//! The store, through the interface that its front ends use.

mod backups;
mod catalog;
mod concurrency;
mod crashes;
mod expiry;
mod feeds;
mod folders;
mod keys;
mod model;
mod rig;
mod service;
mod space;
mod transactions;
