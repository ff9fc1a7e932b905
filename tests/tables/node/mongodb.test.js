// The Node driver and Mongoose, on the replica set that MONGODB_URL names.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Decimal128, Long, MongoClient } from "mongodb";
import mongoose from "mongoose";

const url = process.env.MONGODB_URL;
assert.ok(url, "MONGODB_URL is not set");

const client = await new MongoClient(url).connect();
const db = client.db("node");
await mongoose.connect(url, { dbName: "mongoose" });
after(() => Promise.all([client.close(), mongoose.disconnect()]));

test("the driver writes, pages through a cursor and aggregates", async () => {
  const items = db.collection("items");
  await items.createIndex({ n: -1 }, { unique: true });
  await items.insertMany(Array.from({ length: 250 }, (_, n) => ({ n, odd: n % 2 })));
  await assert.rejects(items.insertOne({ n: Long.fromInt(3) }), { code: 11000 });
  await items.bulkWrite([
    { updateOne: { filter: { n: 0 }, update: { $set: { price: new Decimal128("1.50") } } } },
    { deleteMany: { filter: { n: { $gte: 240 } } } },
  ]);
  assert.equal((await items.find().sort({ n: 1 }).batchSize(50).toArray()).length, 240);
  assert.equal(String((await items.findOne({ n: 0 }))?.price), "1.50");
  const groups = items.aggregate([{ $sortByCount: "$odd" }, { $sort: { _id: 1 } }]);
  assert.deepEqual(await groups.toArray(), [
    { _id: 0, count: 120 },
    { _id: 1, count: 120 },
  ]);
});

test("the driver sees a transaction in a change stream", async () => {
  const orders = await db.createCollection("orders");
  const stream = orders.watch([], { maxAwaitTimeMS: 10 });
  assert.equal(await stream.tryNext(), null);
  await client.withSession((session) =>
    session.withTransaction(() => orders.insertOne({ total: 3 }, { session })),
  );
  const event = await stream.next();
  assert.ok(event.operationType === "insert");
  assert.equal(event.fullDocument.total, 3);
  await stream.close();
});

test("Mongoose builds indexes, saves, populates and rolls back", async () => {
  const { Schema } = mongoose;
  const Author = mongoose.model("Author", new Schema({ name: { type: String, unique: true } }));
  const author = { type: Schema.Types.ObjectId, ref: "Author" };
  const Post = mongoose.model("Post", new Schema({ author, tags: [String] }, { timestamps: true }));
  await Promise.all([Author.init(), Post.init()]);
  assert.deepEqual(await Author.syncIndexes(), []);

  const ada = await Author.create({ name: "Ada" });
  await assert.rejects(Author.create({ name: "Ada" }), { code: 11000 });
  const post = await Post.create({ author: ada._id, tags: ["a"] });
  post.tags.push("b");
  await post.save();
  const found = await Post.findOne({ tags: "b" }).populate("author").orFail();
  assert.equal(found.get("author.name"), "Ada");

  const failing = mongoose.connection.transaction(async (session) => {
    await Post.deleteMany({}, { session });
    throw new Error("changed my mind");
  });
  await assert.rejects(failing, /changed my mind/);
  assert.equal(await Post.countDocuments(), 1);
});
