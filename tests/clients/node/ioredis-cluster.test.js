import assert from "node:assert/strict";
import { test } from "node:test";
import { Cluster } from "ioredis";
import { url } from "./server.js";

// The caller reshards and fails over meanwhile, and then sets `done`.
test("counts stay exact", async (t) => {
  const client = new Cluster([url]);
  t.after(() => client.disconnect());
  const keys = Array.from({ length: 200 }, (_, index) => `counter:${index}`);
  for (let round = 1, isLast = false; !isLast; round++) {
    isLast = (await client.exists("done")) === 1;
    const counts = await Promise.all(keys.map((key) => client.incr(key)));
    assert.deepEqual(new Set(counts), new Set([round]));
  }
});
