import { sql } from "tidemark";
import { expect, test } from "vitest";
import { embedded, postgres } from "../support/databases.js";
import { drain, listen, queue } from "./support.js";

const rule = { channel: "big", where: sql`v > 1` };

async function open(database, ...notify) {
  const world = await database.open();
  await world.table("q", { ts: "time", v: "bigint", email: "text" });
  await world.insert("q", ...[1, 2, 3].map((v) => ["10:00", v, "ann@example.com"]));
  const tidemark = await world.tidemark(queue({ notify }));
  await tidemark.apply();
  return { world, tidemark };
}

test.skipIf(!postgres.available)("with no payload, a batch announces only its job and a count", async () => {
  const { world, tidemark } = await open(postgres, rule, { channel: "big", where: sql`v < 3` });
  const heard = await listen(world.url, "big");
  await drain(tidemark);
  await world.insert("q", ["10:00", 9, "bob@example.com"]);
  await drain(tidemark);
  await drain(tidemark);
  expect((await heard()).map((payload) => JSON.parse(payload))).toEqual(
    [2, 2, 1].map((count) => ({ job: "q", count })),
  );
});

const local = embedded();

test("a row that is too long for a payload is counted when the rule has none, on the embedded database", async () => {
  const { world, tidemark } = await open(local, rule);
  await world.insert("q", ["10:00", 4, "x".repeat(9000)]);
  await drain(tidemark);
  expect(await world.rows("q_1m")).toEqual(["10:00 4 10"]);
});
