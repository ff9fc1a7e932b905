import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { test } from "node:test";
import { createClient, WatchError } from "redis";
import { url } from "./server.js";

async function connect(t, options) {
  const client = await createClient({ url, ...options }).connect();
  t.after(() => client.destroy());
  return client;
}

for (const RESP of [2, 3]) {
  const options = { RESP, database: RESP };

  test(`RESP${RESP}: typed replies`, async (t) => {
    const client = await connect(t, options);
    await client.hSet("hash", { a: 1 });
    await client.zAdd("zset", { value: "a", score: 1.5 });
    const id = await client.xAdd("stream", "*", { job: "mail" });
    assert.deepEqual({ ...(await client.hGetAll("hash")) }, { a: "1" });
    assert.deepEqual(await client.zRangeWithScores("zset", 0, -1), [{ value: "a", score: 1.5 }]);
    assert.equal((await client.xInfoStream("stream"))["last-generated-id"], id);
    assert.equal(await client.get("missing"), null);
  });

  test(`RESP${RESP}: a watched key aborts the transaction`, async (t) => {
    const [client, other] = [await connect(t, options), await connect(t, options)];
    await client.watch("count");
    await other.set("count", "1");
    await assert.rejects(client.multi().incr("count").exec(), WatchError);
    assert.deepEqual(await client.multi().incr("count").get("count").exec(), [2, "2"]);
  });

  test(`RESP${RESP}: a blocking pop and a message`, async (t) => {
    const [client, other] = [await connect(t, options), await connect(t, options)];
    const popped = client.blPop("queue", 0);
    await other.rPush("queue", "job");
    assert.deepEqual(await popped, { key: "queue", element: "job" });

    const inbox = new EventEmitter();
    const message = once(inbox, "message");
    await client.pSubscribe("news.*", (...args) => inbox.emit("message", ...args));
    await other.publish("news.tech", "hello");
    assert.deepEqual(await message, ["hello", "news.tech"]);
  });
}

test("the client-side cache is invalidated", async (t) => {
  const reader = await connect(t, { RESP: 3, clientSideCache: { maxEntries: 100 } });
  const writer = await connect(t);
  await writer.set("price", "10");
  assert.deepEqual([await reader.get("price"), await reader.get("price")], ["10", "10"]);
  assert.equal(reader.clientSideCache.stats().hitCount, 1);
  const invalidated = once(reader.clientSideCache, "invalidate");
  await writer.set("price", "12");
  await invalidated;
  assert.equal(await reader.get("price"), "12");
});
