mod bitmap;
mod geo;
mod hash;
mod hyperloglog;
mod set;
mod zset;
