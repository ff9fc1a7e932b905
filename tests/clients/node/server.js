import assert from "node:assert/strict";

// Without an address, each library would fall back on whatever listens on port 6379.
export const url = process.env.REDIS_URL;
assert(url, "REDIS_URL must name the server to test");
