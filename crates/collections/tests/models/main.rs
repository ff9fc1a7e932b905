mod bitmap;
mod geo;
mod hash;
mod hyperloglog;
mod list;
mod set;
mod stream;
mod zset;
