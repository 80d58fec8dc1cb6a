import { describe, expect, test } from "vitest";
import { postgres } from "../support/databases.js";
import { client, start, tick } from "./support.js";

const rowsOn = (day, count) =>
  `SELECT timestamptz '2025-${day} 10:00Z' + i * interval '1 minute', 1 FROM generate_series(1, ${count}) i`;
const total = (db) => db.rows("e_1m", "sum(n), sum(s)");

describe.skipIf(!postgres.available)("the next tick by xid counts", () => {
  test("rows that are inserted with no id, an old one or another server's", async () => {
    const db = await postgres.open();
    await db.table("e");
    const tidemark = await start(db);
    await client(
      db,
      "CREATE TEMP TABLE s (LIKE e)",
      `INSERT INTO s ${rowsOn("02-10", 100)}`,
      "INSERT INTO s VALUES ('2025-02-10 10:00Z', 1, '3'), ('2025-02-10 10:00Z', 1, '999999999999')",
      "INSERT INTO e SELECT * FROM s",
    );
    await tick(tidemark);
    expect(await total(db)).toEqual(["102 102"]);
  });

  test("a partition that is attached, changed by its own name before apply, or split off the default one", async () => {
    const db = await postgres.open();
    await client(
      db,
      "CREATE TABLE e (ts timestamptz, v bigint) PARTITION BY RANGE (ts)",
      "CREATE TABLE rest PARTITION OF e DEFAULT",
      `INSERT INTO e ${rowsOn("03-10", 101)}`,
    );
    const tidemark = await start(db);
    const attach = (table, from, to) => `ALTER TABLE e ATTACH PARTITION ${table} FOR VALUES FROM (${from}) TO (${to})`;

    await client(
      db,
      "CREATE TABLE old (LIKE e)",
      `INSERT INTO old ${rowsOn("01-10", 1000)}`,
      attach("old", "MINVALUE", "'2025-02-01'"),
    );
    await tick(tidemark);
    expect(await total(db)).toEqual(["1101 1101"]);

    await client(db, "UPDATE old SET v = 2", `INSERT INTO old ${rowsOn("01-20", 49)}`);
    expect((await tidemark.apply()).errors).toBeUndefined();
    await tick(tidemark);
    expect(await total(db)).toEqual(["1150 2150"]);

    await client(
      db,
      "CREATE TABLE march (LIKE e)",
      "WITH moved AS (DELETE FROM rest RETURNING *) INSERT INTO march TABLE moved",
    );
    await tidemark.run({ kind: "tick" });
    await client(db, "BEGIN", "SAVEPOINT nested", attach("march", "'2025-03-01'", "'2025-04-01'"), "COMMIT");
    await tick(tidemark);
    expect(await total(db)).toEqual(["1150 2150"]);
  });

  test("a filled partition of a table that is not partitioned by time", async () => {
    const db = await postgres.open();
    await db.sql("CREATE TABLE e (ts timestamptz, v bigint) PARTITION BY LIST (v)");
    const tidemark = await start(db);
    await client(
      db,
      "CREATE TABLE ones (LIKE e)",
      `INSERT INTO ones ${rowsOn("01-10", 10)}`,
      "ALTER TABLE e ATTACH PARTITION ones FOR VALUES IN (1)",
    );
    await tick(tidemark);
    expect(await total(db)).toEqual(["10 10"]);
  });

  test("what changed while the triggers were switched off between two ticks", async () => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "01-10 10:00=1");
    const tidemark = await start(db);
    await client(db, "ALTER TABLE e DISABLE TRIGGER USER", "UPDATE e SET v = 2", "ALTER TABLE e ENABLE TRIGGER USER");
    await tick(tidemark);
    expect(await total(db)).toEqual(["1 2"]);
    expect(await tick(tidemark)).toMatchObject([{ from: null }]);
  });
});
