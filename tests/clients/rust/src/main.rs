//! Uses the server at REDIS_URL through redis-rs, in both protocols.

use std::collections::{HashMap, HashSet};
use std::error::Error;

use redis::streams::{StreamReadOptions, StreamReadReply};
use redis::{Client, Commands, Connection, RedisResult, Script};

fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::var("REDIS_URL")?;
    for version in [2, 3] {
        let client = Client::open(format!("{url}/{version}?protocol=resp{version}"))?;
        let connection = &mut client.get_connection()?;
        typed_values(connection)?;
        transactions_and_scripts(connection)?;
        consumer_group(connection)?;
        messages(connection, &mut client.get_connection()?)?;
    }
    Ok(())
}

fn typed_values(connection: &mut Connection) -> RedisResult<()> {
    let members: HashSet<u32> = (0..1000).collect();
    redis::pipe()
        .set_ex("bytes", b"\x00\xff", 1000)
        .hset_multiple("hash", &[("a", 1), ("b", 2)])
        .zadd("zset", "member", 1.5)
        .sadd("set", &members)
        .exec(connection)?;
    assert_eq!(connection.get::<_, Vec<u8>>("bytes")?, b"\x00\xff");
    assert_eq!(connection.get::<_, Option<String>>("missing")?, None);
    let hash: HashMap<String, u8> = connection.hgetall("hash")?;
    assert_eq!(hash, HashMap::from([("a".into(), 1), ("b".into(), 2)]));
    let scores: Vec<(String, f64)> = connection.zrange_withscores("zset", 0, -1)?;
    assert_eq!(scores, [("member".into(), 1.5)]);
    assert_eq!(connection.sscan("set")?.collect::<RedisResult<HashSet<u32>>>()?, members);
    assert_eq!(connection.llen::<_, u8>("hash").unwrap_err().code(), Some("WRONGTYPE"));
    Ok(())
}

fn transactions_and_scripts(connection: &mut Connection) -> RedisResult<()> {
    let (count,): (i64,) = redis::transaction(connection, &["count"], |connection, pipe| {
        let before: Option<i64> = connection.get("count")?;
        pipe.set("count", before.unwrap_or(0) + 2).ignore().get("count").query(connection)
    })?;
    assert_eq!(count, 2);
    let add = Script::new("return redis.call('INCRBY', KEYS[1], ARGV[1])");
    assert_eq!(add.key("count").arg(3).invoke::<i64>(connection)?, 5);
    Ok(())
}

fn consumer_group(connection: &mut Connection) -> RedisResult<()> {
    let () = connection.xgroup_create_mkstream("jobs", "workers", "$")?;
    let id: String = connection.xadd("jobs", "*", &[("job", "mail")])?;
    let options = StreamReadOptions::default().group("workers", "ann").block(0);
    let reply: StreamReadReply = connection.xread_options(&["jobs"], &[">"], &options)?;
    assert_eq!(reply.keys[0].ids[0].id, id);
    assert_eq!(connection.xack::<_, _, _, u8>("jobs", "workers", &[id])?, 1);
    Ok(())
}

fn messages(publisher: &mut Connection, subscriber: &mut Connection) -> RedisResult<()> {
    let mut subscriber = subscriber.as_pubsub();
    subscriber.subscribe("news")?;
    assert_eq!(publisher.publish::<_, _, u8>("news", "hello")?, 1);
    assert_eq!(subscriber.get_message()?.get_payload::<String>()?, "hello");
    Ok(())
}
