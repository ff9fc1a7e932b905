import assert from "node:assert/strict";
import { test } from "node:test";
import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";
import { url } from "./server.js";

const { hostname: host, port } = new URL(url);
const options = { connection: { host, port: Number(port) } };

async function open(t, resource) {
  t.after(() => resource.close());
  await resource.waitUntilReady();
  return resource;
}

test("plain, delayed and prioritised jobs each run once, on three workers", async (t) => {
  const runs = [];
  const square = async ({ data }) => {
    runs.push(data);
    return data * data;
  };
  const queue = await open(t, new Queue("squares", options));
  const events = await open(t, new QueueEvents("squares", options));
  events.setMaxListeners(0);
  queue.setMaxListeners(0);
  for (let count = 0; count < 3; count++) {
    await open(t, new Worker("squares", square, { ...options, concurrency: 4 }));
  }
  const numbers = Array.from({ length: 200 }, (_, index) => index + 1);
  const kinds = [{}, { delay: 50 }, { priority: 5 }];
  const jobs = await queue.addBulk(numbers.map((data) => ({ name: "square", data, opts: kinds[data % 3] })));
  const results = await Promise.all(jobs.map((job) => job.waitUntilFinished(events)));
  assert.deepEqual(results, numbers.map((number) => number * number));
  assert.deepEqual(runs.sort((a, b) => a - b), numbers);
  assert.equal(await queue.getCompletedCount(), numbers.length);
});

test("a parent waits for its children, one of which is retried", async (t) => {
  const runs = [];
  const work = async (job) => {
    runs.push(job.name);
    if (job.name === "flaky" && job.attemptsMade === 0) throw new Error("try again");
    return Object.values(await job.getChildrenValues()).reduce((sum, value) => sum + value, 1);
  };
  const events = await open(t, new QueueEvents("tree", options));
  await open(t, new Worker("tree", work, options));
  const flows = await open(t, new FlowProducer(options));
  const children = ["steady", "flaky"].map((name) => ({ name, queueName: "tree", opts: { attempts: 2 } }));
  const { job } = await flows.add({ name: "parent", queueName: "tree", children });
  assert.equal(await job.waitUntilFinished(events), 3);
  assert.deepEqual(runs.sort(), ["flaky", "flaky", "parent", "steady"]);
});
