//! Prints a cached price whenever it changes, through any failover of the primary named `cache`.
//!
//!     cargo run --example watch_price redis://127.0.0.1:26379

use std::time::Duration;

use larder_cache::redis::RedisResult;
use larder_cache::{Cache, Policy, Server};

fn main() -> RedisResult<()> {
    let server = Server::sentinel(std::env::args().skip(1), "cache", "redis://primary")?;
    let cache = Cache::with_local_level(server, "price:", 100)?;
    let (policy, mut last) = (Policy::new(Duration::from_secs(3600)), None);
    loop {
        match cache.cached("price:7", &policy, || RedisResult::Ok(Some(12))) {
            Ok(price) if price == last => {}
            Ok(price) => {
                println!("{}", price.unwrap_or_default());
                last = price;
            }
            Err(error) => eprintln!("{error}"),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
