import assert from "node:assert/strict";

import { client, refuses, test } from "../support.js";

const { store } = client;

test("an item is put, read and deleted", async () => {
  const [namespace, value] = [["notes", "ann"], { text: "hi", count: 2, tags: [null, 1.5] }];
  await store.putItem(namespace, "a/b", value, { ttl: 5, index: false });
  const item = await store.getItem(namespace, "a/b", { refreshTtl: true });
  assert.deepEqual([item.namespace, item.key, item.value], [namespace, "a/b", value]);
  assert.ok(Date.parse(item.createdAt));
  await store.deleteItem(namespace, "a/b");
  assert.equal(await store.getItem(namespace, "a/b"), null);
  await refuses(store.putItem(namespace, "k", value, { index: ["text"] }), 422, /index/);
});

test("items are searched, and their namespaces listed", async () => {
  await store.putItem(["food", "ann", "likes"], "tea", { text: "green tea", stars: 5 });
  await store.putItem(["food", "bob", "likes"], "pie", { text: "apple pie", stars: 3 });
  const keys = async (options) => (await store.searchItems(["food"], options)).items.map((item) => item.key);
  assert.deepEqual((await keys()).sort(), ["pie", "tea"]);
  assert.deepEqual(await keys({ filter: { stars: 5 } }), ["tea"]);
  assert.deepEqual(await keys({ query: "apple" }), ["pie"]);
  assert.deepEqual(await keys({ limit: 1, offset: 1 }), (await keys()).slice(1));
  const { namespaces } = await store.listNamespaces({ prefix: ["food"], maxDepth: 2 });
  assert.deepEqual(namespaces, [["food", "ann"], ["food", "bob"]]);
});
