// The Node driver, on the loopback port that CQL_PORT names.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import cassandra from "cassandra-driver";

const port = process.env.CQL_PORT;
assert.ok(port, "CQL_PORT is not set");

const { TimeUuid, consistencies, responseErrorCodes } = cassandra.types;
const client = new cassandra.Client({
  contactPoints: [`127.0.0.1:${port}`],
  localDataCenter: "datacenter1",
  socketOptions: { connectTimeout: 60_000, readTimeout: 60_000 },
  queryOptions: { prepare: true },
});
after(() => client.shutdown());

for (const statement of [
  "CREATE KEYSPACE node WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
  "USE node",
  "CREATE TYPE place (city text, floor int)",
  `CREATE TABLE visits (site text, id timeuuid, n int, at frozen<place>, tags map<text, int>,
    PRIMARY KEY (site, id)) WITH CLUSTERING ORDER BY (id DESC)`,
]) {
  await client.execute(statement, [], { prepare: false });
}

test("a batch is read back in pages, newest first", async () => {
  const query = "INSERT INTO visits (site, id, n, at, tags) VALUES ('a', ?, ?, ?, ?)";
  const numbers = Array.from({ length: 40 }, (_, n) => n);
  const at = { city: "Kyōto", floor: null };
  await client.batch(
    numbers.map((n) => ({ query, params: [TimeUuid.fromDate(new Date(n * 1e9)), n, at, { n }] })),
  );
  const select = "SELECT n, at, tags FROM visits WHERE site = :site";
  const rows = [];
  for await (const row of await client.execute(select, { site: "a" }, { fetchSize: 7 })) {
    rows.push({ ...row });
  }
  assert.deepEqual(
    rows,
    numbers.reverse().map((n) => ({ n, at, tags: { n } })),
  );
});

test("the mapper, which reads the table's metadata, writes conditionally", async () => {
  const models = { Visit: { tables: ["visits"], keyspace: "node" } };
  const visits = new cassandra.mapping.Mapper(client, { models }).forModel("Visit");
  const visit = { site: "b", id: TimeUuid.now(), n: 1 };
  assert.ok((await visits.insert(visit, { ifNotExists: true })).wasApplied());
  assert.ok(!(await visits.update({ ...visit, n: 2 }, { when: { n: 5 } })).wasApplied());
  assert.equal((await visits.find({ site: "b" })).first()?.n, 1);
});

test("named values work unprepared, and errors have their codes", async () => {
  const select = "SELECT count(*) FROM visits WHERE site = :site";
  const result = await client.execute(select, { site: "none" }, { prepare: false });
  assert.equal(result.first().count.toNumber(), 0);
  await assert.rejects(client.execute("SELECT * FROM visits WHERE n = 1"), {
    code: responseErrorCodes.invalid,
  });
  await assert.rejects(
    client.execute("SELECT * FROM visits", [], { consistency: consistencies.two }),
    /Not enough replicas/,
  );
});
