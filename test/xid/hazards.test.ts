import { sum } from "tidemark";
import { describe, expect, test } from "vitest";
import { postgres } from "../support/databases.js";
import { expectClean, held, succeeds } from "../support/world.js";
import { client, start, tick, tracked } from "./support.js";

describe.skipIf(!postgres.available)("tracking by xid, among ordinary hazards", () => {
  test("a local time that the clocks skipped is counted, and so is a change to it", async () => {
    const db = await postgres.open();
    await db.sql("CREATE TABLE e (ts timestamp, v bigint)");
    const tidemark = await start(db, tracked({ source: { timeZone: "America/New_York" } }));
    await db.sql("INSERT INTO e VALUES ('2025-03-09 02:30', 1)");
    await tick(tidemark);
    expect(await db.rows("e_1m", "n, s")).toEqual(["1 1"]);
    await db.sql("UPDATE e SET v = 2");
    await tick(tidemark);
    expect(await db.rows("e_1m", "n, s")).toEqual(["1 2"]);
  });

  test("a target that may round a sum takes exact values, and fails the tick at the first that is not", async () => {
    const db = await postgres.open();
    await db.sql("CREATE TABLE e (ts timestamptz, v numeric)");
    await db.sql("CREATE TABLE e_1m (ts timestamptz PRIMARY KEY, s numeric(9, 2))");
    const tidemark = await start(db, tracked({ measures: { s: sum("v") } }));
    await db.sql("INSERT INTO e VALUES ('2025-03-10 10:00Z', 0.25)");
    await tick(tidemark);
    await expectClean(tidemark);
    await db.sql("INSERT INTO e VALUES ('2025-03-10 10:00Z', 0.004)");
    expect((await tidemark.run({ kind: "tick" })).passes[0].error).toContain('does not fit the column "s"');
    expect(await db.rows("e_1m", "s")).toEqual(["0.25"]);
  });

  test("a late row does not erase a coarse level whose finest level was pruned", async () => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "01-05 08:00=1", "01-06 08:00=2", "10:00=4");
    const tidemark = await start(db, tracked({ source: { retention: undefined }, levels: { "1mo": "e_1mo" } }));
    await db.sql("DELETE FROM e WHERE ts < '2025-02-01'");
    await held(tidemark.run({ kind: "tick" }));
    await db.sql("DELETE FROM e_1m WHERE ts < '2025-02-01'");
    await db.insert("e", "01-07 08:00=8");
    await held(tidemark.run({ kind: "tick" }));
    expect(await db.rows("e_1mo")).toEqual(["01-01 00:00 2 3", "03-01 00:00 1 4"]);
  });

  test.each([
    ["its triggers are disabled", "ALTER TABLE e DISABLE TRIGGER USER"],
    ["its default is dropped", "ALTER TABLE e ALTER tidemark_xid DROP DEFAULT"],
  ])("running jobs stop when %s, and apply rebuilds each", async (_, harm) => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "10:00=1");
    const tidemark = await start(db, tracked(), tracked({ name: "second", target: "second" }));
    await client(db, harm, "UPDATE e SET v = 2", "INSERT INTO e VALUES ('2025-03-10 10:00Z', 4)");
    expect((await tidemark.run({ jobs: ["e"], kind: "tick" })).passes).toMatchObject([
      { errorCode: "BAD_JOB", error: expect.stringContaining("tidemark apply e") },
    ]);
    for (const job of ["e", "second"]) await tidemark.apply({ jobs: [job] });
    await succeeds(tidemark.run());
    await tick(tidemark);
    for (const table of ["e_1m", "second"]) expect(await db.rows(table)).toEqual(["10:00 2 6"]);
  });

  test("a partition or child table is refused, since changes through its parent fire none of its triggers", async () => {
    const db = await postgres.open();
    await client(db, "CREATE TABLE whole (ts timestamptz, v bigint)", "CREATE TABLE e () INHERITS (whole)");
    expect((await (await db.tidemark(tracked())).apply()).errors).toMatchObject([
      { error: expect.stringMatching(/by xid, because .* part of public.whole/) },
    ]);
  });

  test("a table that takes the name of a rotated source gets an index of its own", async () => {
    const db = await postgres.open();
    await db.table("e");
    await start(db);
    await db.sql("ALTER TABLE e RENAME TO e_old");
    await db.table("e");
    await start(db);
    expect(await db.query("SELECT tablename FROM pg_indexes WHERE indexname LIKE 'tidemark_xid%'")).toEqual([
      "e",
      "e_old",
    ]);
  });
});
