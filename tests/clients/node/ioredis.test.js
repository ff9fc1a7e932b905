import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Redis } from "ioredis";
import { url } from "./server.js";

function connect(t, options = {}) {
  const client = new Redis(url, options);
  t.after(() => client.disconnect());
  return client;
}

test("values, binary ones too", async (t) => {
  const client = connect(t, { db: 3, connectionName: "tester" });
  const bytes = Buffer.from([0, 255, 13, 10]);
  await client.set("bytes", bytes, "EX", 1000);
  await client.hset("hash", { a: 1, b: "two" });
  assert.deepEqual(await client.getBuffer("bytes"), bytes);
  assert.deepEqual(await client.hgetall("hash"), { a: "1", b: "two" });
  assert.match(await client.client("INFO"), /name=tester .* db=3 /);
});

test("automatic pipelining and a scan stream", async (t) => {
  const client = connect(t, { enableAutoPipelining: true });
  const keys = Array.from({ length: 3000 }, (_, index) => `key:${index}`);
  await Promise.all(keys.map((key) => client.set(key, key)));
  const pages = await client.scanStream({ match: "key:*", count: 100 }).toArray();
  assert.deepEqual(new Set(pages.flat()), new Set(keys));
});

test("a transaction reports each command's own error", async (t) => {
  const [set, push] = await connect(t).multi().set("text", "a").lpush("text", "b").exec();
  assert.deepEqual(set, [null, "OK"]);
  assert.match(push[0].message, /^WRONGTYPE/);
});

test("a command defined in Lua", async (t) => {
  const client = connect(t);
  client.defineCommand("add", { numberOfKeys: 1, lua: "return redis.call('INCRBY', KEYS[1], ARGV[1])" });
  assert.equal(await client.add("count", 2), 2);
  await client.script("FLUSH");
  assert.equal(await client.add("count", 3), 5);
});

test("a subscriber that was killed subscribes again", async (t) => {
  const [subscriber, publisher] = [connect(t), connect(t)];
  await subscriber.subscribe("news");
  const reconnected = once(subscriber, "ready");
  assert.equal(await publisher.client("KILL", "TYPE", "pubsub"), 1);
  await reconnected;
  await subscriber.ping();
  const message = once(subscriber, "message");
  assert.equal(await publisher.publish("news", "hello"), 1);
  assert.deepEqual(await message, ["news", "hello"]);
});

test("a monitor sees commands", async (t) => {
  const client = connect(t);
  await client.ping();
  const monitor = await client.monitor();
  t.after(() => monitor.disconnect());
  const seen = once(monitor, "monitor");
  await client.echo("a b");
  assert.deepEqual((await seen)[1], ["echo", "a b"]);
});
