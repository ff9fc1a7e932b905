import assert from "node:assert/strict";
import { once } from "node:events";
import { Redis } from "ioredis";

const { SENTINEL_PORTS, PRIMARY_PID } = process.env;
assert(SENTINEL_PORTS && PRIMARY_PID, "SENTINEL_PORTS and PRIMARY_PID must name the deployment");

const sentinels = SENTINEL_PORTS.split(",").map((port) => ({ host: "127.0.0.1", port: +port }));
const client = new Redis({ sentinels, name: "cache", failoverDetector: true });
assert.equal(await client.incr("visits"), 1);
const first = client.stream.remotePort;

const closed = once(client.stream, "close");
client.on("error", () => {});
process.kill(Number(PRIMARY_PID), "SIGKILL");
await closed;

assert.equal(await client.get("visits"), "1");
assert.notEqual(client.stream.remotePort, first);
client.disconnect();
