// The JavaScript SDK and its document client, on the server that AWS_ENDPOINT_URL names.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  ConditionalCheckFailedException,
  CreateTableCommand,
  DynamoDBClient,
  TransactionCanceledException,
} from "@aws-sdk/client-dynamodb";
import { DynamoDBDocument, paginateQuery } from "@aws-sdk/lib-dynamodb";

const endpoint = process.env.AWS_ENDPOINT_URL;
assert.ok(endpoint, "AWS_ENDPOINT_URL is not set");

const client = DynamoDBDocument.from(new DynamoDBClient({ endpoint }));
const TableName = "javascript";
await client.send(
  new CreateTableCommand({
    TableName,
    BillingMode: "PAY_PER_REQUEST",
    AttributeDefinitions: [
      { AttributeName: "pk", AttributeType: "S" },
      { AttributeName: "sk", AttributeType: "N" },
    ],
    KeySchema: [
      { AttributeName: "pk", KeyType: "HASH" },
      { AttributeName: "sk", KeyType: "RANGE" },
    ],
  }),
);

test("documents are written, updated and paged through", async () => {
  const items = [1, 2, 3, 4, 5].map((sk) => ({ pk: "list", sk, tags: new Set(["a"]) }));
  const puts = items.map((Item) => ({ PutRequest: { Item } }));
  await client.batchWrite({ RequestItems: { [TableName]: puts } });
  const { Attributes } = await client.update({
    TableName,
    Key: { pk: "list", sk: 1 },
    UpdateExpression: "ADD tags :more SET big = :big",
    ExpressionAttributeValues: { ":more": new Set(["b"]), ":big": 2n ** 100n },
    ReturnValues: "UPDATED_NEW",
  });
  assert.deepEqual(Attributes, { tags: new Set(["a", "b"]), big: 2n ** 100n });

  const query = {
    TableName,
    KeyConditionExpression: "pk = :pk",
    ExpressionAttributeValues: { ":pk": "list" },
    ScanIndexForward: false,
  };
  const pages = [];
  for await (const page of paginateQuery({ client, pageSize: 2 }, query)) {
    pages.push(page.Items?.map((item) => item.sk));
  }
  assert.deepEqual(pages, [[5, 4], [3, 2], [1]]);
});

test("errors become the SDK's exceptions", async () => {
  const Item = { pk: "once", sk: 1 };
  const Put = { TableName, Item, ConditionExpression: "attribute_not_exists(pk)" };
  await client.put(Put);
  await assert.rejects(client.put(Put), ConditionalCheckFailedException);
  await assert.rejects(client.transactWrite({ TransactItems: [{ Put }] }), (error) => {
    assert.ok(error instanceof TransactionCanceledException);
    return error.CancellationReasons?.[0]?.Code === "ConditionalCheckFailed";
  });
});
